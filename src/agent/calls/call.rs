//! A call before and after it has run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::protocol::{CallId, CallResult, Decision, Effect, Outcome, ToolCall};
use crate::tools::{self, Output};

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
    /// Added to its result.
    pub note: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Model,
    /// Needs no approval, but deny rules still apply. Hooks do not see it, and undo does not record it.
    User,
    /// A command that the user set to check the work. It is confined and recorded as the model's are, but needs no
    /// approval, and hooks do not see it.
    Check,
    /// A command in a skill's text. It is in no reply, but passes hooks and the gate as the model's do.
    Skill,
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
    /// Whether `PostToolUse` hooks are due for the call itself.
    pub needs_post_hooks: bool,
    /// The edit of each file that it wrote, where hooks know those by another tool's name.
    pub file_calls: Vec<ToolCall>,
}

impl PendingCall {
    pub fn new(call: ToolCall, caller: Caller) -> Self {
        Self { call, caller, title: String::new(), effects: Vec::new(), hook_context: Vec::new(), note: None }
    }

    pub fn refused(self, Refusal { output, decision }: Refusal) -> FinishedCall {
        let Self { call, hook_context, .. } = self;
        FinishedCall {
            call,
            output,
            decision,
            elapsed: Duration::ZERO,
            hook_context,
            needs_post_hooks: false,
            file_calls: Vec::new(),
        }
    }

    /// Whether hooks see the call itself.
    pub fn is_hooked(&self) -> bool {
        matches!(self.caller, Caller::Model | Caller::Skill)
            && !tools::catalog().traits(&self.call.name).has_hooks_per_file
    }

    pub fn ran(self, mut output: Output, started: Instant) -> FinishedCall {
        let needs_post_hooks = self.is_hooked();
        let Self { call, hook_context, note, .. } = self;
        if let Some(note) = note {
            output.text = with_note(&output.text, &note);
        }
        FinishedCall {
            call,
            output,
            decision: None,
            elapsed: started.elapsed(),
            hook_context,
            needs_post_hooks,
            file_calls: Vec::new(),
        }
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

pub fn with_note(text: &str, note: &str) -> String {
    match text.trim_end() {
        "" => note.to_owned(),
        text => format!("{text}\n\n{note}"),
    }
}
