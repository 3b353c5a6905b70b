//! What a view asks for. Effects are data, so the interface is tested without a host or a terminal.

use std::path::PathBuf;

use anyhow::Result;

use super::app::Task;
use super::keymap::Action;
use super::view::Modal;
use crate::protocol::{
    Candidate, Compared, CustomCommand, DeviceAccess, DiffScope, FileDiff, Image, LiveSession, ModelChoice, Notice,
    Report, ReportKind, Request, Restore, RestorePlan, RowAction, SessionId, SessionSummary, TerminalScreen,
};

pub enum Effect {
    /// A failure shows in the conversation, and a line that says what was done as a toast.
    Send(Request),
    /// Runs off the UI thread. The result goes to the view that asked, if that is still open.
    Fetch(Query),
    /// Opens the user's editor on a file called `name`. The view gets [`Fetched::Edited`], unless the editor fails.
    Edit {
        text: String,
        name: String,
    },
    /// Copies, and tells the user how that went.
    Copy(String),
    /// One line above the composer, until the next key.
    Toast(Notice),
    Open(Box<dyn Modal>),
    /// Closes the modal that asks. From a pane, it hands the keyboard back to the composer.
    Close,
    /// Puts text in the composer, before any that is there.
    Draft(String),
    /// Runs a slash command.
    Run(String),
    /// Does what the action's key does in the composer.
    Press(Action),
    /// Has the loop start a task that the user has confirmed.
    Start(Task),
    /// Shows a theme without saving it, or with `None` the saved one again.
    PreviewTheme(Option<String>),
}

/// What a view needs from the session, or from this machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    Changes(DiffScope),
    /// Compares with a git revision.
    Compare(String),
    Branch,
    StatusLine,
    RecentSessions,
    /// A side question.
    SideQuestion(String),
    PlanRestore(Restore),
    Restore {
        restore: Restore,
        leave_out: Vec<String>,
    },
    Report(ReportKind),
    RowAction {
        act: RowAction,
        text: Option<String>,
    },
    /// The screen of a job's terminal, once it is newer than the version `after`.
    Terminal {
        job: Option<String>,
        after: u64,
    },
    Sessions,
    LiveSessions,
    /// Lets this session go on, and then leaves it: for the shell, or for another live session.
    Detach(Option<SessionId>),
    PairingLink(DeviceAccess),
    NextDevice,
    Files,
    Models,
    Commands,
    History,
    /// From a file, or else the clipboard.
    Picture(Option<PathBuf>),
}

/// The result of the [`Query`] of the same name.
#[derive(Debug)]
pub enum Fetched {
    Changes(DiffScope, Result<Vec<FileDiff>>),
    Compare(String, Result<Compared>),
    Branch(Option<String>),
    StatusLine(anyhow::Result<String>),
    RecentSessions(Vec<SessionSummary>),
    SideQuestion(Result<String>),
    PlanRestore(Result<RestorePlan>),
    Restore(Result<RestorePlan>),
    Report(Report),
    RowAction(Result<String>),
    Terminal(Result<TerminalScreen>),
    Sessions(Vec<SessionSummary>),
    LiveSessions(Vec<LiveSession>),
    Detach(Option<SessionId>),
    PairingLink(Result<String>),
    NextDevice(Result<Candidate>),
    Files(Vec<String>),
    Models(Vec<ModelChoice>),
    Commands(Vec<CustomCommand>),
    History(Vec<String>),
    Picture(Result<Image>),
    /// The text that the editor saved.
    Edited(String),
}
