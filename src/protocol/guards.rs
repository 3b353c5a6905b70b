//! Hooks and other restrictions, as they are written in settings and in front matter.

use std::ops::Not;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Mode;

/// The events whose hooks can keep something from happening, or from reaching the model.
pub const GUARD_EVENTS: [&str; 4] = ["PreToolUse", "PermissionRequest", "PostToolUse", "UserPromptSubmit"];

/// What the front matter of an agent or a skill restricts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guards {
    /// The file, as messages name it.
    pub file: String,
    /// The variables by which its hooks find the files of its skill or plugin.
    pub folders: Vec<(&'static str, PathBuf)>,
    /// Each group with its event.
    pub hooks: Vec<(String, HookGroup)>,
    /// Deny rules.
    pub denied: Vec<String>,
    /// The loosest mode that may be in force.
    pub mode: Option<Mode>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookGroup {
    pub matcher: String,
    pub hooks: Vec<HookCommand>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HookCommand {
    #[serde(rename = "type", default)]
    pub kind: HookKind,
    pub command: String,
    /// With these, even none, `command` is a program and no shell reads it.
    pub args: Option<Vec<String>>,
    pub shell: Option<HookShell>,
    /// In seconds.
    pub timeout: Option<f64>,
    /// A permission rule that the call must match.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    pub on_failure: Option<OnFailure>,
    /// Shown if it takes a while.
    pub status_message: Option<String>,
    /// It is not run again in a session once it has succeeded.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub once: bool,
    #[serde(rename = "async", default, skip_serializing_if = "Not::not")]
    pub is_async: bool,
    /// As `async`, and exit code 2 starts a turn.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub async_rewake: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HookKind {
    #[default]
    Command,
    /// A function of the program that drives the session. `command` is its id. No file can define one.
    #[serde(skip_deserializing)]
    Callback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HookShell {
    Bash,
    PowerShell,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Continue,
    Block,
}

impl HookCommand {
    pub fn is_background(&self) -> bool {
        self.is_async || self.async_rewake
    }
}
