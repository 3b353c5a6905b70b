//! `async` hooks, which nothing waits for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::process::FinishedHook;
use super::{Caller, HookEvent, HookOutcome, Hooks, PendingHook, distinct};
use crate::protocol::{AgentId, Notice, SessionId};
use crate::sys::lock;

/// The most that may run at once in one session.
const MAX_RUNNING: usize = 32;
/// The most times that hooks may wake an agent between two prompts, so that one that always blocks cannot loop forever.
const MAX_WAKES: u32 = 8;
/// How long the end of a session waits for them: enough for a `Stop` hook to send a notification.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// The background hooks of one session.
#[derive(Default)]
pub(super) struct Background {
    running: JoinSet<()>,
    /// Their context for each agent's next request.
    context: HashMap<AgentId, Vec<String>>,
    wakes: u32,
}

impl Hooks {
    /// `on_end` gets each hook's outcome, without its context. A `block` in it asks to wake the agent.
    pub fn start_in_background(
        self: &Arc<Self>,
        due: Vec<PendingHook>,
        caller: &Caller,
        event: &HookEvent<'_>,
        on_end: impl Fn(HookOutcome) + Clone + Send + 'static,
    ) {
        let mut sessions = lock(&self.background);
        let background = sessions.entry(caller.session.clone()).or_default();
        if matches!(event, HookEvent::UserPromptSubmit(_)) {
            background.wakes = 0;
        }
        while background.running.try_join_next().is_some() {}
        for PendingHook { hook, .. } in distinct(due) {
            if background.running.len() >= MAX_RUNNING {
                let problem = format!("was not run, because {MAX_RUNNING} background hooks are running");
                on_end(HookOutcome::of_background(&hook, FinishedHook::not_started(problem)));
                continue;
            }
            self.mark_as_run(caller, &hook);
            let hooks = self.clone();
            let launch = self.launch(caller, event);
            let session = caller.session.clone();
            let agent = caller.agent.clone();
            let on_end = on_end.clone();
            background.running.spawn(async move {
                let mut outcome = HookOutcome::of_background(&hook, hooks.start(&hook, &launch).await);
                if let Some(background) = lock(&hooks.background).get_mut(&session) {
                    background.record(agent, &mut outcome);
                }
                on_end(outcome);
            });
        }
    }

    /// The context that background hooks produced for this agent since the last call.
    pub fn take_context(&self, session: &SessionId, agent: &AgentId) -> Vec<String> {
        lock(&self.background).get_mut(session).and_then(|it| it.context.remove(agent)).unwrap_or_default()
    }

    pub(super) async fn end_background(&self, session: &SessionId) {
        let ended = lock(&self.background).remove(session);
        if let Some(background) = ended {
            let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, background.running.join_all()).await;
        }
    }
}

impl Background {
    fn record(&mut self, agent: AgentId, outcome: &mut HookOutcome) {
        self.context.entry(agent).or_default().append(&mut outcome.context);
        self.wakes += u32::from(outcome.block.is_some());
        if let Some(reason) = outcome.block.take_if(|_| self.wakes > MAX_WAKES) {
            let text = format!("Hooks woke the agent {MAX_WAKES} times in a row, and one still objects: {reason}");
            outcome.notices.push(Notice::warning(text));
        }
    }
}
