//! The four panes.

mod calls;
mod conversation;
#[cfg(test)]
mod rig;
mod todos;
mod tools;

pub use conversation::Conversation;
pub use todos::Todos;
pub use tools::Tools;

mod diff;

pub use self::diff::DiffPane;
