//! The lines of a session log. This is a stored format: add fields with defaults, and never rename one.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CallId, CallResult, ChangedFile, Effort, Input, Mode, ModelName, Reply, RequestMetrics, Seq, ToolSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Entry {
    pub seq: Seq,
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// The system prompt and tools of every later request.
    Prefix {
        system: Arc<str>,
        tools: Arc<[ToolSpec]>,
    },
    Configured {
        model: ModelName,
        effort: Option<Effort>,
        mode: Mode,
        /// If the mode is `review`, nobody chose it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        review_by_default: bool,
    },
    /// Input that waits until `when`.
    Queued {
        input: Input,
        when: When,
    },
    Withdrawn {
        queued: Seq,
    },
    TurnStarted,
    /// Input that entered the history, and the `Queued` entry that it came from.
    Input {
        input: Input,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        queued: Option<Seq>,
    },
    Reply(Reply),
    /// The call passed the gate and is about to run. `title` says on what: a path, a pattern, the command.
    /// A command that the user typed has such an entry and a result, but no call in any reply.
    CallStarted {
        call: CallId,
        tool: Arc<str>,
        title: String,
    },
    /// Files that a call changed, as recorded for undo.
    Changed {
        call: CallId,
        files: Vec<ChangedFile>,
    },
    Result(CallResult),
    Hook(HookRun),
    TurnEnded {
        end: TurnEnd,
    },
    /// A model request that added nothing to the conversation: a summary, or a try that broke off.
    Aside(RequestMetrics),
    /// A request failed and is tried again, on another model if `fallback` names one.
    Retried {
        model: ModelName,
        cause: String,
        fallback: Option<ModelName>,
    },
    /// Long results before this entry are sent as pointers to their copies on disk.
    Pruned {
        before: Seq,
    },
    /// Messages before `keep_from` are replaced by the progress note and the summary.
    Compacted {
        keep_from: Seq,
        progress: Arc<str>,
        summary: Arc<str>,
    },
    /// The service refused an image; those sent so far are replaced by notes.
    ImagesDropped,
    /// The service refused a request, and took it once these entries were replaced by the note.
    Withheld {
        entries: Vec<Seq>,
        note: Arc<str>,
    },
    Pinned {
        text: String,
    },
    Unpinned {
        text: String,
    },
    /// Turns go on until this command passes. `None` ends that.
    Goal {
        command: Option<String>,
    },
    /// The conversation goes on as if this turn and all after it had not happened.
    Rewound {
        turn: Seq,
    },
    /// For the user alone.
    Notice(Notice),
    /// Written by a later version.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// Before the next step.
    Steer,
    AfterTurn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum TurnEnd {
    Done,
    Interrupted,
    MaxTurns,
    MaxBudget,
    /// `message` names the cause and the way out.
    Failed {
        message: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HookRun {
    pub event: String,
    pub command: String,
    pub outcome: super::Outcome,
    pub output: String,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Notice {
    pub tone: Tone,
    pub text: String,
}

impl Notice {
    pub fn info(text: impl Into<String>) -> Self {
        Self { tone: Tone::Plain, text: text.into() }
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Self { tone: Tone::Warning, text: text.into() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { tone: Tone::Error, text: text.into() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Error,
}
