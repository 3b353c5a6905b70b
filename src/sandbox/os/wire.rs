//! What longrein, the server and the reapers say to each other. All are one program, so nothing has a version.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

pub use crate::sandbox::passing::{receive, send};

use super::intercept::Intercepted;
use crate::sandbox::direct::Variables;
use crate::sandbox::plan::Mount;

/// The name that the helper is started under.
pub const HELPER_NAME: &str = "longrein-sandbox";
/// The helper's arguments after the scratch folder.
pub const WITH_NAMESPACES: &str = "--namespaces";
pub const WITH_NETWORK: &str = "--network";

/// From the server, once. Anything else is the reason why it could not start.
pub const READY: &[u8] = b"ready";
/// To the server, with a reaper's two sockets and a command's three streams.
pub const RUN: &[u8] = b"run";
/// To the server, which answers with a new socket of the sandbox's network.
pub const SOCKET_V4: &[u8] = b"4";
pub const SOCKET_V6: &[u8] = b"6";

/// To a reaper, after its [`SpawnRequest`]. The end of the stream means "kill".
pub const TERMINATE: u8 = b't';
pub const LIST_PORTS: u8 = b'p';
/// From a reaper on its second socket, with the file through which the command's paused calls are answered.
pub const CALLS: &[u8] = b"calls";

/// A reaper's first line.
#[derive(Serialize, Deserialize)]
pub struct SpawnRequest {
    pub shell: OsString,
    pub script: String,
    pub variables: Variables,
    pub cwd: OsString,
    /// Its standard output is a pseudo-terminal, which is to be its controlling one.
    pub has_terminal: bool,
    pub isolation: Isolation,
    pub intercepted: Option<Intercepted>,
}

#[derive(Serialize, Deserialize)]
pub enum Isolation {
    Mounts(MountView),
    Landlock {
        readable: Vec<OsString>,
        writable: Vec<OsString>,
        hidden: Vec<OsString>,
        /// `None` if the network is open.
        ports: Option<Vec<u16>>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct MountView {
    pub mounts: Vec<Mount>,
    pub reserved: Vec<OsString>,
    pub has_own_network: bool,
    /// For a try run: writable sources, each with the folder that holds the layers of its overlay.
    pub overlays: Vec<(OsString, OsString)>,
}

/// A line from a reaper. The end of the stream means that all of the command's processes have gone.
#[derive(Serialize, Deserialize)]
pub enum ReaperEvent {
    Ended { status: i32, has_running_children: bool },
    Failed(String),
    Ports(Vec<u16>),
}
