//! The events on which hooks run, and the JSON input for each.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::protocol::{AgentId, CallResult, Mode, Outcome, SessionId, ToolCall, ToolView};
use crate::sys::paths;

pub struct Caller {
    pub session: SessionId,
    pub agent: AgentId,
    pub transcript: PathBuf,
    pub cwd: PathBuf,
    pub mode: Mode,
}

pub enum HookEvent<'a> {
    PreToolUse(&'a ToolCall),
    PermissionRequest(&'a ToolCall),
    /// `PostToolUseFailure` unless the call succeeded.
    PostToolUse(&'a ToolCall, &'a CallResult),
    UserPromptSubmit(&'a str),
    /// `active` means that the agent is going on only because a hook blocked its last stop.
    Stop {
        active: bool,
    },
    SubagentStart {
        agent_type: &'a str,
    },
    SubagentStop {
        agent_type: &'a str,
        active: bool,
    },
    SessionStart {
        source: &'a str,
        /// Where hooks may write variables for the session's commands.
        env_file: &'a Path,
    },
    SessionEnd {
        reason: &'a str,
    },
    PreCompact {
        manual: bool,
        focus: &'a str,
    },
    Notification {
        kind: &'a str,
        message: &'a str,
    },
}

impl HookEvent<'_> {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::PreToolUse(_) => "PreToolUse",
            Self::PermissionRequest(_) => "PermissionRequest",
            Self::PostToolUse(_, result) if result.outcome == Outcome::Done => "PostToolUse",
            Self::PostToolUse(..) => "PostToolUseFailure",
            Self::UserPromptSubmit(_) => "UserPromptSubmit",
            Self::Stop { .. } => "Stop",
            Self::SubagentStart { .. } => "SubagentStart",
            Self::SubagentStop { .. } => "SubagentStop",
            Self::SessionStart { .. } => "SessionStart",
            Self::SessionEnd { .. } => "SessionEnd",
            Self::PreCompact { .. } => "PreCompact",
            Self::Notification { .. } => "Notification",
        }
    }

    /// What a matcher is tried on. Without one, every hook of the event runs.
    pub(super) fn subject(&self) -> Option<&str> {
        match self {
            Self::PreToolUse(call) | Self::PermissionRequest(call) | Self::PostToolUse(call, _) => Some(&call.name),
            Self::SubagentStart { agent_type } | Self::SubagentStop { agent_type, .. } => Some(agent_type),
            Self::SessionStart { source: it, .. }
            | Self::SessionEnd { reason: it }
            | Self::Notification { kind: it, .. } => Some(it),
            Self::PreCompact { manual, .. } => Some(if *manual { "manual" } else { "auto" }),
            Self::UserPromptSubmit(_) | Self::Stop { .. } => None,
        }
    }

    pub fn call(&self) -> Option<&ToolCall> {
        match self {
            Self::PreToolUse(call) | Self::PermissionRequest(call) | Self::PostToolUse(call, _) => Some(call),
            _ => None,
        }
    }

    pub(super) fn env_file(&self) -> Option<&Path> {
        match self {
            Self::SessionStart { env_file, .. } => Some(env_file),
            _ => None,
        }
    }

    pub(super) fn can_block(&self) -> bool {
        use HookEvent::{Notification, PreCompact, SessionEnd, SessionStart, SubagentStart};
        !matches!(
            self,
            SessionStart { .. } | SessionEnd { .. } | SubagentStart { .. } | PreCompact { .. } | Notification { .. }
        )
    }

    pub(super) fn input(&self, caller: &Caller, home: &Path) -> Value {
        let mut input = match self {
            Self::PreToolUse(call) | Self::PermissionRequest(call) => call_input(call, caller, home),
            Self::PostToolUse(call, result) => result_input(call_input(call, caller, home), result),
            Self::UserPromptSubmit(prompt) => json!({"prompt": prompt}),
            Self::Stop { active } => json!({"stop_hook_active": active}),
            Self::SubagentStart { agent_type } => json!({"agent_type": agent_type}),
            Self::SubagentStop { agent_type, active } => json!({"agent_type": agent_type, "stop_hook_active": active}),
            Self::SessionStart { source, .. } => json!({"source": source}),
            Self::SessionEnd { reason } => json!({"reason": reason}),
            Self::PreCompact { focus, .. } => json!({"trigger": self.subject(), "custom_instructions": focus}),
            Self::Notification { kind, message } => json!({"notification_type": kind, "message": message}),
        };
        input["hook_event_name"] = self.name().into();
        input["session_id"] = caller.session.as_str().into();
        input["transcript_path"] = caller.transcript.to_string_lossy().into();
        input["cwd"] = caller.cwd.to_string_lossy().into();
        input["permission_mode"] = caller.mode.name().into();
        if !caller.agent.is_lead() {
            input["agent_id"] = caller.agent.as_str().into();
        }
        input
    }
}

/// Hooks compare paths as text, so paths are made absolute. An MCP tool's arguments are left as they are.
fn call_input(call: &ToolCall, caller: &Caller, home: &Path) -> Value {
    let mut arguments = call.input.clone();
    for key in
        ["file_path", "filePath", "notebook_path", "path"].into_iter().filter(|_| !call.name.starts_with("mcp__"))
    {
        if let Some(Value::String(path)) = arguments.get_mut(key) {
            *path = paths::absolute(&*path, &caller.cwd, home).to_string_lossy().into_owned();
        }
    }
    json!({"tool_name": call.name, "tool_input": arguments, "tool_use_id": call.id})
}

fn result_input(mut input: Value, result: &CallResult) -> Value {
    let is_done = result.outcome == Outcome::Done;
    let is_interrupted = result.outcome == Outcome::Interrupted;
    let mut response = match result.view {
        // A command's two streams are read as one.
        ToolView::Command { exit_code, .. } => {
            json!({"stdout": result.text, "stderr": "", "exit_code": exit_code, "interrupted": is_interrupted})
        }
        _ => json!({"content": result.text}),
    };
    response["success"] = is_done.into();
    if let Some(path) = input["tool_input"].get("file_path") {
        response["filePath"] = path.clone();
    }
    input["tool_response"] = response;
    if !is_done {
        input["error"] = (*result.text).into();
        input["is_interrupt"] = is_interrupted.into();
    }
    input
}
