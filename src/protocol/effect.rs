//! What a call would do, in the terms that the gate judges.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A call without effects touches only longrein's own state. Paths are absolute and as the model spelt them:
/// the gate also judges where their links lead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Read(PathBuf),
    Write(PathBuf),
    Exec {
        command: String,
        cwd: PathBuf,
        /// The `NAME=value` that earlier commands have left for it. A zero byte stands for unknown text.
        exported: Vec<String>,
        /// The model asks to have it run outside the sandbox.
        unconfined: bool,
    },
    Fetch {
        host: String,
    },
    WebSearch,
    Mcp {
        server: String,
        tool: String,
    },
    /// Lists or reads a server's resources.
    McpResource {
        server: String,
    },
    Spawn {
        agent_type: String,
    },
    Skill {
        name: String,
    },
}

impl Effect {
    /// A command that runs as usual, with no variables from earlier ones.
    pub fn command(command: &str, cwd: &Path) -> Self {
        Self::Exec { command: command.to_owned(), cwd: cwd.to_owned(), exported: Vec::new(), unconfined: false }
    }

    /// Whether calls with only such effects may run side by side.
    pub fn is_concurrent(&self) -> bool {
        matches!(
            self,
            Self::Read(_) | Self::Fetch { .. } | Self::WebSearch | Self::McpResource { .. } | Self::Spawn { .. }
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Default,
    Review,
    AcceptEdits,
    Sandboxed,
    /// Stands for `Sandboxed` or `AcceptEdits`, and is replaced by one of them when it is chosen.
    Auto,
    Plan,
    DontAsk,
    BypassPermissions,
}

impl Mode {
    /// The mode that asks as this one does, but not about changes to files.
    pub fn accepting_edits(self) -> Self {
        if self == Self::Review { Self::Sandboxed } else { Self::AcceptEdits }
    }

    pub const ALL: [Self; 8] = [
        Self::Default,
        Self::Review,
        Self::AcceptEdits,
        Self::Sandboxed,
        Self::Auto,
        Self::Plan,
        Self::DontAsk,
        Self::BypassPermissions,
    ];

    /// As spelt in flags and settings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Review => "review",
            Self::Auto => "auto",
            Self::AcceptEdits => "acceptEdits",
            Self::Sandboxed => "sandboxed",
            Self::Plan => "plan",
            Self::DontAsk => "dontAsk",
            Self::BypassPermissions => "bypassPermissions",
        }
    }
}

/// How far commands are confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    /// Namespaces: everything that the sandbox promises.
    Full,
    /// Landlock and seccomp: paths inside the workspace are not protected.
    Partial,
    Container,
    None,
}
