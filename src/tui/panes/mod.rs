//! The four panes.

mod calls;
mod conversation;
mod diff;
#[cfg(test)]
mod rig;
mod todos;
mod tools;

pub use conversation::Conversation;
pub use diff::DiffPane;
pub use todos::{OldTasks, Todos};
pub use tools::Tools;
