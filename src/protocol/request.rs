//! What a client can ask of the server. Each request gets exactly one [`Response`](super::Response) or one error.
//!
//! The protocol is internal: both ends are the same build, which [`VERSION`] makes sure of.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    AgentId, Answer, ArchiveRequest, AskId, DiffScope, Effort, Input, Mode, PairingRequest, ReportKind, Restore,
    RowAction, Seq, SessionId, SessionTarget, TerminalKey, When,
};

pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), ", protocol 2");

/// Requests start in the order in which they are sent. One that has nothing to return gets `Done`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Attaches to a session, opening it if need be. It is in the server's own project unless `project` names another.
    Open {
        opening: SessionTarget,
        project: Option<ProjectSpec>,
    },
    /// The sessions that were started in this folder, or in any. It needs no session, and loads no project.
    SessionsIn(Option<PathBuf>),
    /// Reads what is stored. It needs no session.
    Archive(ArchiveRequest),
    /// Opens another session of the project with this one's model and mode, and leaves this one.
    Switch(SessionTarget),
    /// Adds a folder, as the user wrote it, to the workspace. The session is opened anew, so subscriptions end.
    AddFolder(String),
    /// Attaches to a session only if it is open here.
    Join {
        id: SessionId,
        role: ClientRole,
    },
    /// Fails once the session has ended.
    Info,
    /// Lets the session go on without any client.
    Keep,
    /// Tells this process's terminals of another session. It needs no session.
    Alert(String),
    Pairing(PairingRequest),
    /// From a device that has [`DeviceAccess::Session`](super::DeviceAccess::Session).
    Limited(Box<Request>),
    /// Detaches from the session. Unless it is kept, it ends when its last holder has left.
    Leave,
    /// Ends turns, jobs and servers, and saves the session. What it recorded can still be read.
    End,

    /// Starts a turn, or queues the input if the agent is busy.
    Submit {
        agent: AgentId,
        input: Input,
        when: When,
    },
    /// Gives the model a document to go with the next prompt.
    Attach(String),
    /// Takes back input that is still queued.
    Withdraw {
        agent: AgentId,
        queued: Seq,
    },
    Answer {
        ask: AskId,
        answer: Answer,
    },
    /// Ends the agent's turn and those of its children, keeping the work so far.
    Interrupt {
        agent: AgentId,
    },
    /// Answered once no agent is working or about to, or the lead's turn has ended badly.
    WaitUntilIdle,
    /// As the user wrote it: `[provider/]id`.
    SetModel(String),
    /// `None` leaves it to the model.
    SetEffort(Option<Effort>),
    SetMode(Mode),
    Compact {
        focus: Option<String>,
    },
    /// Keeps a note word for word through every compaction.
    Pin {
        text: String,
    },
    /// Returns the conversation, todos included, to just before this turn. Files stay as they are.
    Rewind {
        turn: Seq,
    },
    /// Runs a command that the user typed. The model sees it and its output with the next prompt.
    Shell {
        command: String,
    },
    /// Brings back the work of a worktree that was left behind, or else of the session's own, through the review.
    Merge {
        worktree: Option<String>,
    },
    /// Moves the running command to the background.
    Background,
    /// Has turns go on until this command passes. `None` takes the goal back.
    SetGoal(Option<String>),
    /// The goal in force, in a sentence.
    Goal,
    /// The screen of a job's terminal, once it is newer than the version `after`. Without an id, the latest such job.
    Terminal {
        job: Option<String>,
        after: u64,
    },
    /// What the user types at a job's terminal. It is neither logged nor shown to the model.
    Type {
        job: String,
        key: TerminalKey,
    },
    /// Lets the session spend its budget once more.
    RenewBudget,
    Rename(String),
    /// Saves a setting for the next start. `value` is read as TOML, or else as a string.
    SaveSetting {
        key: String,
        value: String,
    },
    /// Answered from the conversation so far, which keeps neither the question nor the answer.
    SideQuestion(String),

    Changes(DiffScope),
    /// The files against a revision of git's.
    Compare(String),
    PlanRestore(Restore),
    Restore {
        restore: Restore,
        leave_out: Vec<String>,
    },

    Report(ReportKind),
    /// Does what a row of a report offers. `text` is the offer's draft as the user left it.
    RowAction {
        act: RowAction,
        text: Option<String>,
    },
    Branch,
    /// What the user's command for the status line prints now.
    StatusLine,
    Inventory,
    /// The project's sessions, the last written first.
    Sessions,
    /// The last few besides this one.
    RecentSessions,
    /// Those that can be mentioned, relative to the working directory.
    Files,
    Models,
    /// The slash commands of skills and servers that are known by now.
    Commands,
    /// Checks and scales an image.
    Picture {
        base64: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum ClientRole {
    /// A terminal, an editor or a script. The session stays open for it.
    Holder,
    /// A page, whose connections come and go.
    Visitor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProjectSpec {
    pub cwd: PathBuf,
    /// Further MCP servers, in the JSON of `--mcp-config`.
    pub mcp_config: String,
}

/// Where a subscription starts. Stored entries come first, then the live state, then `CaughtUp`, then whatever happens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Cursor {
    /// After this entry of each agent. An agent that is not named is read from its start.
    After(BTreeMap<AgentId, Seq>),
    /// After all that is stored by now.
    Now,
}

impl Cursor {
    pub const START: Self = Self::After(BTreeMap::new());
}
