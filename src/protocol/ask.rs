//! Questions for the user. The first answer from any front end wins; with nobody to ask, the answer is no.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AskId, CallId, FileDiff, Mode, Rejection};

/// What the user types to confirm a high-risk call.
pub const CONFIRMATION_WORD: &str = "confirm";

/// Stands in for a tool's name when the work of a worktree comes back.
pub const MERGE: &str = "Merge";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub id: AskId,
    /// The calls that wait for the answer. Several edits of one reply share a question.
    pub calls: Vec<CallId>,
    pub question: Question,
}

/// Any question can be answered with [`Answer::Deny`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Question {
    /// Takes `Allow`, and `Try` or `Revise` where offered.
    Approval(Approval),
    /// Takes `Plan`.
    Plan { plan: String },
    /// Takes `Chosen`.
    Choices { choices: Vec<Choice> },
    /// The sandbox stopped a command. Takes `Grant` if there is one to give, or `Unconfined`.
    Blocked { command: String, what: String, grant: Option<Grant> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub tool: String,
    pub title: String,
    pub preview: Preview,
    pub reasons: Vec<Reason>,
    /// What "always" proposes to save. If empty, it is not offered.
    pub rules: Vec<String>,
    /// Why the call takes [`CONFIRMATION_WORD`] as well.
    pub risk: Option<String>,
    pub can_try: bool,
}

/// Exactly what will happen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "shape", rename_all = "snake_case")]
pub enum Preview {
    Text {
        text: String,
    },
    Command {
        command: String,
        cwd: PathBuf,
    },
    Changes {
        files: Arc<[FileDiff]>,
        /// For each file, its proposed text, if the user may edit that.
        proposals: Vec<Option<Arc<str>>>,
        /// For each file, the group with which it is taken or left, if any.
        #[serde(default)]
        groups: Vec<Option<String>>,
        /// What a tried command printed.
        output: Option<String>,
    },
}

/// Why a call is asked about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub text: String,
    /// The bytes of the command that it is about.
    pub span: Option<(usize, usize)>,
    /// It says only that no rule allows something ordinary: a command, or a file of the workspace.
    pub is_routine: bool,
}

impl Reason {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), span: None, is_routine: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub question: String,
    pub options: Vec<ChoiceOption>,
    pub multiple: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChoiceOption {
    pub label: String,
    pub description: String,
}

/// A hole in the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    Write(PathBuf),
    Host(String),
    Port(u16),
}

impl Grant {
    /// What it lets a command do.
    pub fn words(&self) -> String {
        match self {
            Self::Write(path) => format!("write to {}", path.display()),
            Self::Host(host) => format!("reach {host}"),
            Self::Port(port) => format!("reach port {port} of this machine"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    Allow(Consent),
    Deny {
        comment: Option<String>,
    },
    /// Runs the command on an overlay, then asks about what it changed.
    Try,
    /// Replaces one file's proposed text, then asks again with the new diff.
    Revise {
        file: usize,
        text: String,
    },
    /// Approves a plan, perhaps edited, and leaves plan mode for `mode`.
    Plan {
        plan: String,
        mode: Mode,
    },
    /// For each choice, the chosen labels or the user's own words.
    Chosen {
        answers: Vec<Vec<String>>,
    },
    Grant {
        always: bool,
    },
    Unconfined,
}

/// The terms of a yes. The default takes everything, once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consent {
    pub rejected: Vec<Rejection>,
    /// Allow rules to save.
    pub rules: Vec<String>,
    /// What the user typed for a high-risk call.
    pub confirmation: Option<String>,
}
