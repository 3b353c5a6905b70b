//! What a team keeps on disk: who is in it, and what they have written to each other.
//!
//! It lives in the session's folder, so the session's lock makes one process its only writer. Everything here blocks.

mod kinds;
mod post;
mod roster;

pub use kinds::{AgentKind, AgentKinds};
pub use post::{Mailboxes, read_letters};
pub use roster::Roster;
