//! The tools that a model can call, one in each file.
//!
//! A call has two phases. [`Tool::prepare`] validates the arguments and reports the effects, changing nothing. The
//! [`Work`] that it returns runs only with the permission gate's permit. The model reads descriptions and errors, so
//! each error says what to try next.

mod agent;
mod apply_patch;
mod arguments;
mod ask_user_question;
mod bash;
mod calculate;
mod current_time;
mod deep_stack;
mod definition;
mod edit;
mod exit_plan_mode;
mod file_edits;
mod glob;
mod grep;
mod introspect;
mod language_server;
mod mcp;
mod mcp_resources;
mod memory;
mod notebook_edit;
mod read;
mod send_message;
mod skill;
mod structured_output;
mod tasks;
mod team;
mod todo_write;
mod tool;
mod tool_search;
mod toolbox;
mod walk;
mod web_fetch;
mod web_search;
mod word_count;
mod write;

pub use arguments::{CheckedCall, check_call};
pub use bash::{Bash, Jobs, is_polling, shell_call, shell_command, untimed_shell_call};
pub use definition::{Definition, ToolServices, built_in, catalog};
pub use file_edits::{FileEdit, FileEdits};
pub use mcp::{CheckedContent, McpTools, checked_content};
pub use mcp_resources::{McpResources, resource_call};
pub use memory::Memory;
pub use read::{max_result_chars, read_call};
pub use skill::{Skill, skill_call};
pub use structured_output::check_schema;
pub use team::{DelegateRequest, OutgoingMessage, Team};
pub use tool::*;
pub use toolbox::{ToolFilter, ToolSet, ToolSource, Toolbox};

/// The most useful first, since a small context window gets only the first ones.
const BUILT_IN: &[Definition] = &[
    structured_output::DEFINITION,
    bash::DEFINITION,
    read::DEFINITION,
    write::DEFINITION,
    edit::DEFINITION,
    apply_patch::DEFINITION,
    grep::DEFINITION,
    glob::DEFINITION,
    todo_write::DEFINITION,
    exit_plan_mode::DEFINITION,
    bash::JOB,
    ask_user_question::DEFINITION,
    web_fetch::DEFINITION,
    web_search::DEFINITION,
    language_server::DEFINITION,
    agent::DEFINITION,
    calculate::DEFINITION,
    current_time::DEFINITION,
    word_count::DEFINITION,
    notebook_edit::DEFINITION,
    introspect::DEFINITION,
    tasks::CREATE,
    tasks::UPDATE,
    tasks::LIST,
    send_message::DEFINITION,
    memory::DEFINITION,
    skill::DEFINITION,
    mcp_resources::LIST,
    mcp_resources::READ,
    tool_search::DEFINITION,
];

/// The names of the tools that the host calls, or provides, itself.
pub mod names {
    pub use super::tool_search::WRAPPER_NAME as TOOL_CALL;

    pub const BASH: &str = super::bash::DEFINITION.traits.name;
    pub const MEMORY: &str = super::memory::DEFINITION.traits.name;
    pub const SKILL: &str = super::skill::DEFINITION.traits.name;
    pub const TASK_UPDATE: &str = super::tasks::UPDATE.traits.name;
    pub const WRITE: &str = super::write::DEFINITION.traits.name;
    pub const TODO_WRITE: &str = super::todo_write::DEFINITION.traits.name;
}
