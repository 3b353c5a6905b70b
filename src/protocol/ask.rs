//! Questions for the user. The first answer from any front end wins; with nobody to ask, the answer is no.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AskId, CallId, FileDiff, Mode, Rejection};

/// What the user types to confirm a high-risk call.
pub const CONFIRMATION_WORD: &str = "confirm";

/// Stands in for a tool's name when the work of a worktree comes back.
pub const MERGE: &str = "Merge";
/// The same for changes that a command has already made. What is rejected of them is taken back.
pub const REVIEW: &str = "Review";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Ask {
    pub id: AskId,
    /// The calls that wait for the answer. Several edits of one reply share a question.
    pub calls: Vec<CallId>,
    pub question: Question,
}

/// Any question can be answered with [`Answer::Deny`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Question {
    /// Takes `Allow`, and `Try` or `Revise` where offered.
    Approval(Approval),
    /// Takes `Plan`.
    Plan { plan: String },
    /// Takes `Chosen`.
    Choices { choices: Vec<Choice> },
    /// The sandbox stopped a command. Takes `Grant` if there is one to give, or `Unconfined` where offered.
    Blocked { command: String, what: String, grant: Option<Grant>, then: AfterGrant },
}

/// What becomes of a blocked command if the user says yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum AfterGrant {
    /// It is waiting for the answer.
    Continues,
    /// It has ended, and had no effects.
    RunsAgain,
    /// It has ended, and may have had effects. The grant is for the agent's next command.
    NextCommand,
}

impl AfterGrant {
    /// What a yes to `grant` does, in a sentence or two.
    pub fn describe_grant(self, grant: &Grant) -> String {
        let opening = grant.words();
        match self {
            Self::Continues => format!("The command is waiting. Allowing lets it {opening}, and it goes on."),
            Self::RunsAgain => format!("Allowing lets it {opening}, and runs it again."),
            Self::NextCommand => {
                format!(
                    "Part of it may have taken effect, so it is not run again. Allowing lets the model's next command {opening}."
                )
            }
        }
    }

    /// What [`Answer::Unconfined`] does, if it is offered.
    pub fn describe_unconfined(self) -> Option<&'static str> {
        match self {
            Self::Continues => None,
            Self::RunsAgain => Some("Unconfined, it runs again with all your rights and the network."),
            Self::NextCommand => Some(
                "Unconfined, it is not run again now, but the model may repeat it once with all your rights and the network.",
            ),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Reason {
    pub text: String,
    /// The bytes of the command that it is about.
    pub span: Option<(usize, usize)>,
    /// It warns of nothing: it describes the call, or says that no rule allows a command or a file of the workspace.
    pub is_routine: bool,
}

impl Reason {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), span: None, is_routine: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Choice {
    pub question: String,
    pub options: Vec<ChoiceOption>,
    pub multiple: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ChoiceOption {
    pub label: String,
    pub description: String,
}

/// Extra access that sandboxed commands are given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    Write(PathBuf),
    /// A hidden `.env` file.
    Read(PathBuf),
    /// In lower case. `*.example.com` stands for all below that name.
    Host(String),
    /// The hosts of one ecosystem, such as PyPI.
    Hosts {
        name: String,
        hosts: Vec<String>,
    },
    Port(u16),
}

impl Grant {
    /// What it lets a command do.
    pub fn words(&self) -> String {
        match self {
            Self::Write(path) => format!("write to {}", path.display()),
            Self::Read(path) => format!("read {}, with its values masked in the output", path.display()),
            Self::Host(host) => format!("reach {host}"),
            Self::Hosts { name, hosts } => format!("reach {name} ({})", hosts.join(", ")),
            Self::Port(port) => format!("reach port {port} of this machine"),
        }
    }

    /// The path, host or port alone.
    pub fn subject(&self) -> String {
        match self {
            Self::Write(path) | Self::Read(path) => path.display().to_string(),
            Self::Host(name) | Self::Hosts { name, .. } => name.clone(),
            Self::Port(port) => port.to_string(),
        }
    }

    /// What needs it. It completes "The sandbox blocked …".
    pub fn action(&self) -> String {
        match self {
            Self::Write(path) => format!("a write to {}", path.display()),
            Self::Read(path) => format!("a read of {}", path.display()),
            Self::Host(name) | Self::Hosts { name, .. } => format!("a connection to {name}"),
            Self::Port(port) => format!("a connection to port {port} of this machine"),
        }
    }

    /// Whether it allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let fits =
            |pattern: &str, host: &str| pattern.strip_prefix('*').map_or(pattern == host, |end| host.ends_with(end));
        match (self, other) {
            (Self::Host(pattern), Self::Host(host)) => fits(pattern, host),
            (Self::Hosts { hosts, .. }, Self::Host(host)) => hosts.iter().any(|pattern| fits(pattern, host)),
            _ => self == other,
        }
    }

    /// The list in the settings that holds it, and its items there.
    pub fn setting(&self) -> (&'static str, Vec<serde_json::Value>) {
        match self {
            Self::Write(path) => ("sandbox.writable", vec![path.to_string_lossy().into()]),
            Self::Read(path) => ("sandbox.readable", vec![path.to_string_lossy().into()]),
            Self::Host(host) => ("sandbox.hosts", vec![host.as_str().into()]),
            Self::Hosts { hosts, .. } => ("sandbox.hosts", hosts.iter().map(|host| host.as_str().into()).collect()),
            Self::Port(port) => ("sandbox.ports", vec![(*port).into()]),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    /// Allows a call with other arguments. Only a program is asked about a call's arguments, which it gets as JSON in
    /// a [`Preview::Text`].
    Rewrite {
        input: serde_json::Map<String, serde_json::Value>,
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

/// The details of an approval. The default accepts everything, once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Consent {
    pub rejected: Vec<Rejection>,
    /// Allow rules to save.
    pub rules: Vec<String>,
    /// What the user typed for a high-risk call.
    pub confirmation: Option<String>,
}
