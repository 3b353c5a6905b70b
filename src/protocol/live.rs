//! Sessions that are open in some process, and devices that reach one through a gateway.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{SessionId, Spend};

/// It is read by other versions too, so add fields with a default, and rename none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LiveSession {
    pub id: SessionId,
    pub title: String,
    pub cwd: PathBuf,
    /// The id of its project in the archive.
    pub project: String,
    pub state: SessionState,
    pub spend: Spend,
    pub process: u32,
    /// Not so for a run of a script or an editor.
    pub takes_clients: bool,
    /// A terminal shows it, or a script or an editor runs it.
    pub is_held: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum SessionState {
    Waiting,
    Working,
    Idle,
    Closed,
}

impl SessionState {
    pub fn words(self) -> &'static str {
        match self {
            Self::Waiting => "waiting for you",
            Self::Working => "working",
            Self::Idle => "done",
            Self::Closed => "closed",
        }
    }
}

/// What a browser may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum DeviceAccess {
    /// One session, and nothing that runs outside its sandbox.
    Session,
    /// All that the terminal can, in every session.
    Full,
}

impl DeviceAccess {
    pub fn words(self) -> &'static str {
        match self {
            Self::Session => "this session, within its sandbox",
            Self::Full => "all sessions, and any command",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PairingRequest {
    /// Answered with a link, which replaces any earlier one.
    Offer(DeviceAccess),
    /// Answered once a device has used the link.
    NextDevice,
    /// A no also withdraws a link that is unused.
    Decide(bool),
}

/// A device that has used a link, and waits for a yes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Candidate {
    pub name: String,
    /// The device shows the same digits.
    pub code: String,
}
