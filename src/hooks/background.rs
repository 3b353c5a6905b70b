//! `async` hooks, which nothing waits for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::process::Ending;
use super::{Caller, Due, HookEvent, HookOutcome, Hooks, distinct};
use crate::protocol::{AgentId, Notice, SessionId};
use crate::sys::lock;

/// In one session.
const MAX_RUNNING: usize = 32;
/// Between two prompts of the user's, so that a hook that always objects cannot keep an agent at work.
const MAX_WAKES: u32 = 8;
/// Enough for one that the last stop started to send a notification.
const GRACE_AT_END: Duration = Duration::from_secs(1);

/// Those of one session.
#[derive(Default)]
pub(super) struct Background {
    running: JoinSet<()>,
    /// What they said for each agent's next request.
    context: HashMap<AgentId, Vec<String>>,
    wakes: u32,
}

impl Hooks {
    /// `on_end` gets what each one said, without its context. A `block` there is to wake the agent.
    pub fn start_in_background(
        self: &Arc<Self>,
        due: Vec<Due>,
        caller: &Caller,
        moment: &HookEvent<'_>,
        on_end: impl Fn(HookOutcome) + Clone + Send + 'static,
    ) {
        let mut sessions = lock(&self.background);
        let background = sessions.entry(caller.session.clone()).or_default();
        if matches!(moment, HookEvent::UserPromptSubmit(_)) {
            background.wakes = 0;
        }
        while background.running.try_join_next().is_some() {}
        for Due { hook, .. } in distinct(due) {
            if background.running.len() >= MAX_RUNNING {
                let problem = format!("was not run, because {MAX_RUNNING} background hooks are running");
                on_end(HookOutcome::of_background(&hook, Ending::unstarted(problem)));
                continue;
            }
            self.spend(caller, &hook);
            let hooks = self.clone();
            let launch = self.launch(caller, moment);
            let session = caller.session.clone();
            let agent = caller.agent.clone();
            let on_end = on_end.clone();
            background.running.spawn(async move {
                let mut heard = HookOutcome::of_background(&hook, hooks.start(&hook, &launch).await);
                if let Some(background) = lock(&hooks.background).get_mut(&session) {
                    background.take_in(agent, &mut heard);
                }
                on_end(heard);
            });
        }
    }

    /// What background hooks have said for this agent since it last asked.
    pub fn take_context(&self, session: &SessionId, agent: &AgentId) -> Vec<String> {
        lock(&self.background).get_mut(session).and_then(|it| it.context.remove(agent)).unwrap_or_default()
    }

    pub(super) async fn end_background(&self, session: &SessionId) {
        let ended = lock(&self.background).remove(session);
        if let Some(background) = ended {
            let _ = tokio::time::timeout(GRACE_AT_END, background.running.join_all()).await;
        }
    }
}

impl Background {
    fn take_in(&mut self, agent: AgentId, heard: &mut HookOutcome) {
        self.context.entry(agent).or_default().append(&mut heard.context);
        self.wakes += u32::from(heard.block.is_some());
        if let Some(reason) = heard.block.take_if(|_| self.wakes > MAX_WAKES) {
            let text = format!("Hooks woke the agent {MAX_WAKES} times in a row, and one still objects: {reason}");
            heard.notices.push(Notice::warning(text));
        }
    }
}
