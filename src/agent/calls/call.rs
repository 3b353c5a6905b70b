//! A call before and after it has run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::protocol::{CallId, CallResult, Decision, Effect, Outcome, ToolCall};
use crate::tools::Output;

pub const NO_OUTPUT: &str = "(no output)";

/// A call on its way through the gate. It has a title and effects once it is prepared.
pub struct PendingCall {
    /// Its arguments include any rewrite by hooks.
    pub call: ToolCall,
    pub caller: Caller,
    pub title: String,
    pub effects: Vec<Effect>,
    /// What hooks want the model to know.
    pub hook_context: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Model,
    /// Needs no approval, but deny rules still apply. Hooks do not see it, and undo does not record it.
    User,
}

/// Why a call did not run or its changes were not written, for the model.
#[derive(Clone)]
pub struct Refusal {
    pub output: Output,
    /// `None` unless the user was asked.
    pub decision: Option<Decision>,
}

pub struct FinishedCall {
    pub call: ToolCall,
    pub output: Output,
    pub decision: Option<Decision>,
    pub elapsed: Duration,
    /// From the hooks that ran before it.
    pub hook_context: Vec<String>,
    /// Whether `PostToolUse` hooks are due.
    pub needs_post_hooks: bool,
}

impl PendingCall {
    pub fn new(call: ToolCall, caller: Caller) -> Self {
        Self { call, caller, title: String::new(), effects: Vec::new(), hook_context: Vec::new() }
    }

    pub fn refused(self, Refusal { output, decision }: Refusal) -> FinishedCall {
        let Self { call, hook_context, .. } = self;
        FinishedCall { call, output, decision, elapsed: Duration::ZERO, hook_context, needs_post_hooks: false }
    }

    pub fn ran(self, output: Output, started: Instant) -> FinishedCall {
        let Self { call, hook_context, caller, .. } = self;
        let needs_post_hooks = caller == Caller::Model;
        FinishedCall { call, output, decision: None, elapsed: started.elapsed(), hook_context, needs_post_hooks }
    }
}

impl Refusal {
    pub fn denied(text: impl Into<String>) -> Self {
        Self { output: Output::plain(Outcome::Denied, text), decision: None }
    }

    pub fn failed(text: impl Into<String>) -> Self {
        Self { output: Output::plain(Outcome::Failed, text), decision: None }
    }
}

pub fn call_result(call: CallId, tool: Arc<str>, output: Output) -> CallResult {
    let Output { outcome, text, view, images, blob, seen } = output;
    let text = if text.trim().is_empty() { NO_OUTPUT.into() } else { text.into() };
    CallResult { call, tool, outcome, text, images, view, blob, seen, decision: None, duration_ms: 0 }
}
