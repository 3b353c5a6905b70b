//! The one path of a tool call: hooks, prepare, the gate, run or write, record.
//!
//! `runner` takes each call along it, whoever made the call. Each module uses only those listed before it: `call`,
//! `prompter`, `gate`, `overrides`, `results`, `command_review`, `edit_review`, `preparer`, `tool_context`, `runner`.

mod call;
mod call_approver;
mod command_review;
mod edit_review;
mod gate;
mod overrides;
mod preparer;
mod prompter;
mod results;
mod runner;
mod tool_context;

pub use call::call_result;
pub use command_review::CommandReviewer;
pub use edit_review::EditReviewer;
pub use gate::Gate;
pub use overrides::Overrides;
pub use preparer::Preparer;
pub use prompter::Prompter;
pub use results::ResultWriter;
pub use runner::ToolRunner;
