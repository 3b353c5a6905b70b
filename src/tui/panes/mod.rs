//! The four panes.

mod call_row;
mod calls;
mod conversation;
mod diff;
#[cfg(test)]
mod harness;
mod lookups;
mod todos;
mod tools;
mod wording;

pub use conversation::Conversation;
pub use diff::DiffPane;
pub use todos::{OldTasks, Todos};
pub use tools::Tools;
