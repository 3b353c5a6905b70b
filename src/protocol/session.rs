//! Sessions and models, as listed for the user to choose from.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Mode, ModelName, SessionId, ToolKinds};

/// Which session to open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum SessionTarget {
    New,
    Resume(SessionId),
    /// A copy of this one, under a new id.
    Fork(SessionId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SessionSummary {
    pub id: SessionId,
    /// What the user named it, or else the start of the first prompt.
    pub title: String,
    /// The start of each prompt, to search in. Only the recent sessions of a list have them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prompts: Vec<String>,
    pub cwd: PathBuf,
    #[cfg_attr(test, schemars(with = "String"))]
    pub created: Timestamp,
    #[cfg_attr(test, schemars(with = "String"))]
    pub updated: Timestamp,
    /// Why it cannot be opened, if it cannot.
    pub damage: Option<String>,
}

/// What does not change while a session is open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SessionInfo {
    pub id: SessionId,
    pub is_demo: bool,
    /// The modes that the user can cycle through. One that never prompts is included only if configured.
    pub modes: Vec<Mode>,
    /// The mode that a new session of the interface gets when none is set.
    pub default_mode: Mode,
    pub cwd: PathBuf,
    pub root: PathBuf,
    pub home: PathBuf,
    pub max_turns: u32,
    pub max_budget_usd: Option<f64>,
    pub tools: ToolKinds,
}

/// A command that goes on in the background.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RunningJob {
    pub id: String,
    /// The start of the command, on one line.
    pub title: String,
    /// Where it listens on this machine.
    pub ports: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TerminalScreen {
    pub job: String,
    pub title: String,
    /// It rises with each change, from 1.
    pub version: u64,
    pub rows: Vec<String>,
    /// The row and the column, unless it is hidden.
    pub cursor: Option<(u16, u16)>,
    pub is_running: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum TerminalKey {
    Text(String),
    /// Such as `Enter`, `Up` or `C-c`.
    Named(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModelChoice {
    pub name: ModelName,
    /// Its window and prices, in a few words.
    pub note: String,
    /// Its provider has a key, or needs none.
    pub ready: bool,
}

/// A provider as the set-up screen offers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderChoice {
    pub name: String,
    pub key_variable: String,
    pub default_model: ModelName,
}

/// A slash command that comes from a skill or a server. Submitting `/name arguments` as a prompt runs it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CustomCommand {
    pub name: String,
    pub description: String,
    pub argument_hint: Option<String>,
}

/// What a skill changes for the rest of the turn that uses it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SkillOverrides {
    /// Allow rules.
    pub allow: Vec<String>,
    /// As the skill wrote it.
    pub model: Option<String>,
    pub effort: Option<super::Effort>,
    pub guards: super::Guards,
    /// Shell commands whose output the skill wants before the next request.
    pub commands: Vec<String>,
}

/// What a session has to work with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Inventory {
    pub tools: Vec<String>,
    pub servers: Vec<ServerSummary>,
    pub commands: Vec<CustomCommand>,
    pub skills: Vec<String>,
    /// Each kind's name and description.
    pub agents: Vec<(String, String)>,
    /// Each one's name and folder.
    pub plugins: Vec<(String, PathBuf)>,
    pub output_style: Option<String>,
}

/// An MCP server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ServerSummary {
    pub name: String,
    /// `connected`, `pending`, `needs-auth`, `failed` or `disabled`.
    pub status: String,
    pub tools: Vec<String>,
}
