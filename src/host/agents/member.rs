//! One running sub-agent or teammate, as the crew knows it.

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
    /// Where it sits now, if not where its parent does.
    pub worktree: tokio::sync::Mutex<Option<Worktree>>,
    /// Its own container, if it has one.
    pub container: Option<Arc<dyn Runner>>,
    /// Ends it for good.
    pub stop_token: CancellationToken,
    pub(super) wake: WakeSignal,
}

/// What an idle teammate waits on.
#[derive(Default)]
pub struct WakeSignal {
    /// Open from being roused until it rests again, and whether it was roused since it last looked.
    work: Mutex<(Option<WorkGuard>, bool)>,
    woken: Notify,
    /// It was interrupted, or failed, and takes no task until somebody writes to it.
    held: AtomicBool,
}

/// How an agent's last turn went.
pub struct Answer {
    pub end: TurnEnd,
    pub text: String,
    pub at: Option<Timestamp>,
}

impl Member {
    pub fn name(&self) -> &AgentId {
        &self.roster_entry.name
    }

    /// Waits until it has nothing to do.
    pub async fn answer(&self) -> Answer {
        let end = self.agent.idle().await.unwrap_or(TurnEnd::Interrupted);
        let said = self.agent.inspect(|state| (state.history.last_words(), state.last_reply_at)).await;
        let (text, at) = said.unwrap_or_default();
        Answer { end, text, at }
    }

    pub fn wake_up(&self, workload: &Workload) {
        let mut work = lock(&self.wake.work);
        *work = (Some(workload.begin()), true);
        self.wake.woken.notify_one();
    }

    /// Called before it looks for work, so that a call that comes while it looks is not missed.
    pub fn clear_wake_up(&self) {
        lock(&self.wake.work).1 = false;
    }

    /// Returns when it is roused.
    pub async fn rest(&self) {
        {
            let mut work = lock(&self.wake.work);
            if work.1 {
                return;
            }
            work.0 = None;
        }
        self.wake.woken.notified().await;
    }

    pub fn hold(&self) {
        self.wake.held.store(true, Ordering::Relaxed);
    }

    pub fn release(&self) {
        self.wake.held.store(false, Ordering::Relaxed);
    }

    pub fn is_held(&self) -> bool {
        self.wake.held.load(Ordering::Relaxed)
    }

    /// Its work, if any was still counted, is over.
    pub fn end_work(&self) {
        lock(&self.wake.work).0 = None;
    }
}

impl Answer {
    /// For its parent.
    pub fn report(&self) -> String {
        let trouble = match &self.end {
            TurnEnd::Done if self.text.trim().is_empty() => return "It finished without a word.".to_owned(),
            TurnEnd::Done => return self.text.clone(),
            TurnEnd::Interrupted => "It was interrupted before it had finished.".to_owned(),
            TurnEnd::MaxTurns => "It reached its turn limit before it had finished.".to_owned(),
            TurnEnd::MaxBudget => "It reached the spending limit before it had finished.".to_owned(),
            TurnEnd::Failed { message } => format!("It failed: {message}"),
        };
        if self.text.trim().is_empty() { trouble } else { format!("{trouble} The last that it said:\n{}", self.text) }
    }
}
