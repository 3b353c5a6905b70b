//! What the server answers to a [`Request`](super::Request).

use serde::{Deserialize, Serialize};

use super::{
    ArchivedSession, Candidate, Compared, CustomCommand, FileDiff, Image, Inventory, LogPage, ModelChoice, Overview,
    ProjectFolder, Report, RestorePlan, SessionInfo, SessionPage, SessionSummary, SettingsPage, TaskBoard, TeamRecord,
    TerminalScreen,
};

/// Each type of data has one variant, so that a caller names only the type that it expects.
macro_rules! responses {
    ($($(#[$doc:meta])* $variant:ident($data:ty)),+ $(,)?) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(rename_all = "snake_case")]
        pub enum Response {
            $($(#[$doc])* $variant($data)),+
        }

        $(impl From<$data> for Response {
            fn from(data: $data) -> Self {
                Self::$variant(data)
            }
        }

        impl FromResponse for $data {
            fn from_response(response: Response) -> Option<Self> {
                if let Response::$variant(data) = response { Some(data) } else { None }
            }
        })+
    };
}

responses! {
    Done(()),
    /// For the user: an answer, or a line that says what was done.
    Text(String),
    Session(Box<SessionInfo>),
    Sessions(Vec<SessionSummary>),
    Changes(Vec<FileDiff>),
    Compared(Compared),
    Restore(RestorePlan),
    Report(Report),
    Branch(Option<String>),
    Files(Vec<String>),
    Models(Vec<ModelChoice>),
    Inventory(Box<Inventory>),
    Commands(Vec<CustomCommand>),
    Picture(Image),
    Terminal(TerminalScreen),
    Candidate(Candidate),
    Projects(Vec<ProjectFolder>),
    SessionPage(SessionPage),
    ArchivedSession(Box<ArchivedSession>),
    LogPage(LogPage),
    Team(TeamRecord),
    TaskBoard(TaskBoard),
    Overview(Box<Overview>),
    Settings(SettingsPage),
}

pub trait FromResponse: Sized {
    fn from_response(response: Response) -> Option<Self>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RequestError {
    pub code: ErrorCode,
    /// For the user: the cause, and the way out.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The session is open in another process.
    InUse,
    /// The client is not attached to that session.
    NotAttached,
    /// There is no key for the model, or no model.
    NoModel,
    Disconnected,
    Failed,
}

impl RequestError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}
