//! One running sub-agent or teammate, as the supervisor tracks it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::workload::{WorkGuard, Workload};
use crate::agent::{Agent, CurrentCheckout};
use crate::protocol::{AgentId, RosterEntry, TurnEnd};
use crate::sandbox::Runner;
use crate::sys::lock;
use crate::tools::ToolFilter;
use crate::worktree::Worktree;

pub struct Member {
    pub roster_entry: RosterEntry,
    pub agent: Agent,
    /// The lead, and so on down to this agent itself.
    pub ancestors: Vec<AgentId>,
    pub tool_filter: ToolFilter,
    /// Its kind only reads, so no approved plan lets it write.
    pub is_read_only: bool,
    pub current_checkout: CurrentCheckout,
    /// Its own worktree, if it does not share its parent's checkout.
    pub worktree: tokio::sync::Mutex<Option<Worktree>>,
    /// Its own container, if it has one.
    pub container: Option<Arc<dyn Runner>>,
    /// Cancelling it stops the agent permanently.
    pub stop_token: CancellationToken,
    pub(super) wake: WakeSignal,
}

/// What an idle teammate waits on.
#[derive(Default)]
pub struct WakeSignal {
    state: Mutex<WakeState>,
    woken: Notify,
    /// It was interrupted, or failed, and takes no task until somebody writes to it.
    paused: AtomicBool,
}

#[derive(Default)]
struct WakeState {
    /// Held from a wake-up until the teammate is idle again.
    work: Option<WorkGuard>,
    /// A wake-up has come since it last checked for work.
    is_pending: bool,
}

/// How an agent's last turn went.
pub struct TurnOutcome {
    pub end: TurnEnd,
    pub text: String,
    pub at: Option<Timestamp>,
}

impl Member {
    pub fn name(&self) -> &AgentId {
        &self.roster_entry.name
    }

    /// Waits until it has nothing to do.
    pub async fn turn_outcome(&self) -> TurnOutcome {
        let end = self.agent.idle().await.unwrap_or(TurnEnd::Interrupted);
        let last_reply = self.agent.inspect(|state| (state.history.last_reply_text(), state.last_reply_at)).await;
        let (text, at) = last_reply.unwrap_or_default();
        TurnOutcome { end, text, at }
    }

    pub fn wake_up(&self, workload: &Workload) {
        let mut state = lock(&self.wake.state);
        *state = WakeState { work: Some(workload.begin()), is_pending: true };
        self.wake.woken.notify_one();
    }

    /// Called before it looks for work, so that a wake-up during the search is not missed.
    pub fn clear_wake_up(&self) {
        lock(&self.wake.state).is_pending = false;
    }

    /// Counts the teammate as idle until the next wake-up.
    pub async fn wait_for_wake_up(&self) {
        {
            let mut state = lock(&self.wake.state);
            if state.is_pending {
                return;
            }
            state.work = None;
        }
        self.wake.woken.notified().await;
    }

    pub fn pause(&self) {
        self.wake.paused.store(true, Ordering::Relaxed);
    }

    pub fn unpause(&self) {
        self.wake.paused.store(false, Ordering::Relaxed);
    }

    pub fn is_paused(&self) -> bool {
        self.wake.paused.load(Ordering::Relaxed)
    }

    /// Stops counting it in the workload.
    pub fn end_work(&self) {
        lock(&self.wake.state).work = None;
    }
}

impl TurnOutcome {
    /// For its parent.
    pub fn report(&self) -> String {
        let problem = match &self.end {
            TurnEnd::Done if self.text.trim().is_empty() => return "It finished without a word.".to_owned(),
            TurnEnd::Done => return self.text.clone(),
            TurnEnd::Interrupted => "It was interrupted before it had finished.".to_owned(),
            TurnEnd::MaxTurns => "It reached its turn limit before it had finished.".to_owned(),
            TurnEnd::MaxBudget => "It reached the spending limit before it had finished.".to_owned(),
            TurnEnd::Failed { message } => format!("It failed: {message}"),
        };
        if self.text.trim().is_empty() { problem } else { format!("{problem} The last that it said:\n{}", self.text) }
    }
}
