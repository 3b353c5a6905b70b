//! The four panes.

mod call_row;
mod calls;
mod conversation;
mod diff;
mod lookups;
#[cfg(test)]
mod rig;
mod todos;
mod tools;
mod wording;

pub use conversation::Conversation;
pub use diff::DiffPane;
pub use todos::{OldTasks, Todos};
pub use tools::Tools;
