//! Listings such as `/permissions` and `/cost`, in one shape that every front end can show.

use serde::{Deserialize, Serialize};

use super::{AgentId, Grant, Tone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum ReportKind {
    Agents,
    Config,
    Context,
    Cost,
    Doctor,
    Hooks,
    Jobs,
    Mcp,
    Memory,
    Permissions,
    Sandbox,
    Skills,
    Status,
    Tasks,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Report {
    pub title: String,
    pub rows: Vec<Row>,
    /// Shown in place of rows when there are none: how to get some.
    pub empty: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Row {
    /// A heading, shown where it differs from that of the row before.
    pub section: String,
    pub label: String,
    pub value: String,
    pub tone: Tone,
    /// Drawn as a bar, from 0 to 1.
    pub share: Option<f32>,
    /// Longer text, shown when the row is opened.
    pub detail: Option<String>,
    pub offers: Vec<RowOption>,
}

impl Row {
    pub fn new(section: impl Into<String>, label: impl Into<String>, value: impl Into<String>) -> Self {
        Self { section: section.into(), label: label.into(), value: value.into(), ..Self::default() }
    }

    pub fn with_tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}

/// Something that the user can do with a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RowOption {
    pub key: char,
    pub label: String,
    /// If set, the user first edits this text, and the result goes with the action.
    pub draft: Option<String>,
    pub act: RowAction,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RowAction {
    /// `list` is one of `[sandbox]`, such as `hosts`, and the draft is the item.
    AddGrant {
        list: String,
    },
    RemoveGrant {
        grant: Grant,
    },
    /// `list` is `allow`, `ask` or `deny`, and the draft is the rule.
    AddRule {
        list: String,
    },
    RemoveRule {
        list: String,
        rule: String,
    },
    EditSummary,
    Unpin {
        text: String,
    },
    ChooseMemory {
        backend: String,
    },
    Dream,
    EditFact {
        id: String,
    },
    /// A fact, or a day by its digest.
    Forget {
        id: String,
    },
    /// Brings back a fact that this process has forgotten.
    RestoreFact {
        id: String,
    },
    RevertDream {
        id: String,
    },
    Merge {
        worktree: String,
    },
    MessageAgent {
        agent: AgentId,
    },
    /// For the front end itself, which has every agent's events.
    OpenTranscript {
        agent: AgentId,
    },
    /// For the front end too, which has the keyboard.
    OpenTerminal {
        id: String,
    },
    StopAgent {
        agent: AgentId,
    },
    ReconnectServer {
        name: String,
    },
    SignIn {
        name: String,
    },
    StopJob {
        id: String,
    },
}
