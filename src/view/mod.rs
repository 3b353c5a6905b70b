//! The one fold from an agent's events to what a person sees of it.
//!
//! A prompt, a reply or a call is drawn from its own entry. Whatever depends on earlier events comes from here: the
//! agent's state, what a rewind leaves, the todo list, and the notices about a turn.

mod history;
mod state;

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

pub use history::History;
pub use state::AgentState;

use crate::protocol::{Body, Live, Notice, Seq, Todo};

#[derive(Default)]
pub struct AgentView {
    pub state: AgentState,
    pub history: History,
}

/// What an event means, besides what it holds itself.
#[derive(Clone, Debug, PartialEq, Serialize)]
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
}

impl AgentView {
    pub fn apply(&mut self, body: &Body, now: Instant) -> Vec<ViewChange> {
        self.state.apply(body, now);
        match body {
            Body::Committed(entry) => self.history.apply(entry),
            Body::Live(Live::Notice(notice)) => vec![ViewChange::Notice(notice.clone())],
            Body::Live(_) => Vec::new(),
        }
    }
}
