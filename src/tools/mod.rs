//! What a model can do. One file a tool.
//!
//! A call has two halves. [`Tool::prepare`] checks the arguments and says what would happen, changing nothing.
//! The [`Work`] that it returns is carried out only with the gate's permit. Descriptions and errors are the model's
//! interface, so each error says what to try next.

mod agent;
mod apart;
mod ask_user_question;
mod bash;
mod calculate;
mod current_time;
mod edit;
mod exit_plan_mode;
mod glob;
mod grep;
mod introspect;
mod mcp;
mod memory;
mod read;
mod send_message;
mod skill;
mod tasks;
mod team;
mod todo_write;
mod tool;
mod tool_search;
mod toolbox;
mod walk;
mod web_fetch;
mod word_count;
mod write;

pub use agent::Agent;
pub use ask_user_question::AskUserQuestion;
pub use bash::{Bash, Job, Jobs};
pub use calculate::Calculate;
pub use current_time::CurrentTime;
pub use edit::Edit;
pub use exit_plan_mode::ExitPlanMode;
pub use glob::Glob;
pub use grep::Grep;
pub use introspect::Introspect;
pub use mcp::{CheckedContent, McpTools, checked_content};
pub use memory::Memory;
pub use read::Read;
pub use send_message::SendMessage;
pub use skill::Skill;
pub use tasks::{TaskCreate, TaskList, TaskUpdate};
pub use team::{Assignment, Outgoing, Team};
pub use todo_write::TodoWrite;
pub use tool::*;
pub use toolbox::{Admits, ToolSet, ToolSource, Toolbox};
pub use web_fetch::WebFetch;
pub use word_count::WordCount;
pub use write::Write;
