//! What a model is sent: the system prompt, the history as a valid request, text added along the way, and
//! compaction when it no longer fits.

pub mod compaction;
mod instructions;
mod progress_note;
mod prompt;
mod rejection;
mod reminders;
mod request;
mod source;
mod summary;
mod transcript;
mod usage;

pub use instructions::Instructions;
pub use progress_note::progress_note;
pub use prompt::system_prompt;
pub use rejection::omission_candidates;
pub use reminders::Reminders;
pub use request::request;
pub use source::{ContextQuery, ContextSource, Expansion, UserCall};
pub use summary::Summary;
pub use transcript::transcript;
pub use usage::usage_report;

#[cfg(test)]
mod tests;
