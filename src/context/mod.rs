//! What a model is sent: the system prompt, the history as a valid request, text added along the way, and
//! compaction when it no longer fits.

pub mod compaction;
mod git;
mod instructions;
mod mode_note;
mod outside_changes;
mod overview;
mod progress_note;
mod project_commands;
mod prompt;
mod rejection;
mod reminders;
mod request;
mod source;
mod summary;
mod transcript;
mod usage;

pub use instructions::Instructions;
pub use mode_note::ModeNote;
pub use outside_changes::OutsideChanges;
pub use progress_note::progress_note;
pub use project_commands::{ProjectCommands, is_source_file};
pub use prompt::SystemPrompt;
pub use rejection::omission_candidates;
pub use reminders::Reminders;
pub use request::request;
pub use source::{ContextQuery, ContextSource, Expansion, UserCall};
pub use summary::Summary;
pub use transcript::transcript;
pub use usage::usage_report;

#[cfg(test)]
mod tests;
