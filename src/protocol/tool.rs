//! How tools are described to a model, and their results to a user.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallId, FileDiff, Image};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema whose top level is an object.
    pub schema: Value,
    /// For a tool with the one argument [`Self::FREEFORM_ARGUMENT`]: a Lark grammar of that text. A service that has
    /// custom tools lets the model write it bare, without JSON around it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grammar: Option<String>,
}

impl ToolSpec {
    pub const FREEFORM_ARGUMENT: &str = "input";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CallResult {
    pub call: CallId,
    pub tool: Arc<str>,
    pub outcome: Outcome,
    /// What the model is told.
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    pub view: ToolView,
    /// The whole output on disk, when `text` is only part of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob: Option<PathBuf>,
    /// The files whose content the model knows from this call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<SeenFile>,
    /// What the user said, if the call was put to them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    pub duration_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed,
    /// The gate, a hook or the user refused it. It did not run.
    Denied,
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allowed,
    AllowedInPart,
    Denied,
}

/// The few shapes in which front ends show a result, so that a new tool needs no change in any of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "shape", rename_all = "snake_case")]
pub enum ToolView {
    /// One line, such as "120 lines", that expands to the result's text.
    Text {
        summary: String,
    },
    /// Expands to the result's text. There is no exit code while it runs on, or when a signal ended it.
    Command {
        exit_code: Option<i32>,
        /// The code of a command that failed ahead of a pipe, as in `make | tail`, when the whole exited with 0.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failed_in_pipe: Option<i32>,
    },
    Diff {
        files: Arc<[FileDiff]>,
    },
    Checklist {
        todos: Vec<Todo>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Todo {
    pub content: String,
    pub status: WorkStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkStatus {
    Pending,
    InProgress,
    Completed,
}

impl WorkStatus {
    pub fn words(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::InProgress => "in progress",
            Self::Completed => "completed",
        }
    }
}

/// What an agent knows of one file. Kept in the log, so that a stale write is also caught after resume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SeenFile {
    /// With links resolved.
    pub path: PathBuf,
    /// Of the file's whole content at the time.
    pub hash: String,
    /// The lines that were shown in full, counting from 0, each range without its end.
    pub shown: Vec<(usize, usize)>,
    pub total_lines: usize,
}

impl SeenFile {
    /// Counts more lines as shown. The ranges stay in order, and apart.
    pub fn add(&mut self, shown: &[(usize, usize)]) {
        self.shown.extend(shown.iter().filter(|(start, end)| start < end));
        self.shown.sort_unstable();
        self.shown.dedup_by(|next, so_far| {
            let touches = next.0 <= so_far.1;
            if touches {
                so_far.1 = so_far.1.max(next.1);
            }
            touches
        });
    }
}
