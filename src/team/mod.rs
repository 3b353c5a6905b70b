//! A team's state on disk: its members and their messages.
//!
//! It lives in the session's folder, so the session's lock makes one process its only writer. Everything here blocks.

mod kinds;
mod mailboxes;
mod roster;

pub use kinds::{AgentKind, AgentKinds, name_stem};
pub use mailboxes::{Mailboxes, read_messages};
pub use roster::Roster;
