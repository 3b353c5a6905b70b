//! The one fold from an agent's events to what a person sees of it.
//!
//! A prompt, a reply or a call is drawn from its own entry. Whatever depends on earlier events comes from here: the
//! agent's state, what a rewind leaves, the todo list, and the notices about a turn.

pub mod diagram;
pub mod highlight;
mod history;
mod state;
mod transcript;

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

pub use history::History;
pub use state::AgentState;
pub use transcript::{Transcript, patch};

use crate::protocol::{Body, Live, Notice, Seq, Todo};

#[derive(Default)]
pub struct AgentView {
    pub state: AgentState,
    pub history: History,
}

/// What an event means, besides what it holds itself.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum ViewChange {
    Notice(Notice),
    /// The whole list that is now in force.
    Todos {
        todos: Arc<[Todo]>,
    },
    /// The turn that began with the entry `from`, and all after it, have left the conversation.
    Rewound {
        from: Seq,
    },
    /// All of the user's input that now waits, oldest first.
    Queue {
        prompts: Vec<QueuedPrompt>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct QueuedPrompt {
    pub seq: Seq,
    pub text: Arc<str>,
}

impl AgentView {
    pub fn apply(&mut self, body: &Body, now: Instant) -> Vec<ViewChange> {
        let queued_before = self.state.queue.len();
        self.state.apply(body, now);
        let mut changes = match body {
            Body::Committed(entry) => self.history.apply(entry),
            Body::Live(Live::Notice(notice)) => vec![ViewChange::Notice(notice.clone())],
            Body::Live(_) => Vec::new(),
        };
        if self.state.queue.len() != queued_before {
            let prompts = self.state.queue.iter().map(|it| QueuedPrompt { seq: it.seq, text: it.input.text.clone() });
            changes.push(ViewChange::Queue { prompts: prompts.collect() });
        }
        changes
    }
}
