//! The agents of a session that are running, and the tasks that supervise them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::member::Member;
use super::workload::Workload;
use crate::agent::Agent;
use crate::protocol::{AgentId, Input, Record, TurnEnd, When};
use crate::sys::lock;
use crate::tools::Jobs;

pub struct Members {
    pub(super) lead: OnceLock<Agent>,
    /// All but the lead.
    pub(super) running: Mutex<BTreeMap<AgentId, Arc<Member>>>,
    pub(super) workload: Workload,
    pub(super) tasks: TaskTracker,
    pub(super) closing: CancellationToken,
    jobs: Arc<Jobs>,
}

impl Members {
    pub fn new(jobs: Arc<Jobs>) -> Self {
        Self {
            lead: OnceLock::new(),
            running: Mutex::default(),
            workload: Workload::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            jobs,
        }
    }

    pub fn agent(&self, id: &AgentId) -> Result<Agent> {
        match self.lead.get().filter(|_| id.is_lead()) {
            Some(lead) => Ok(lead.clone()),
            None => Ok(self.member(id)?.agent.clone()),
        }
    }

    /// Ends the agent's turn, and those of all that it started.
    pub fn interrupt(&self, id: &AgentId) {
        let descendants: Vec<_> = self.all().into_iter().filter(|member| member.ancestors.contains(id)).collect();
        // All are paused first, so that none claims a task when another's turn ends.
        descendants.iter().for_each(|member| member.pause());
        self.agent(id)
            .into_iter()
            .chain(descendants.iter().map(|member| member.agent.clone()))
            .for_each(|agent| agent.interrupt());
    }

    /// Returns once nobody is working or about to, or the lead's turn has ended badly.
    pub async fn until_idle(&self) {
        let Some(lead) = self.lead.get() else { return };
        let mut changes = self.workload.watch();
        loop {
            let before = *changes.borrow_and_update();
            if lead.idle().await.is_none_or(|end| end != TurnEnd::Done)
                || (before.is_idle() && *changes.borrow() == before)
            {
                return;
            }
            // Mail wakes the lead without changing the workload, and its turn may fail.
            tokio::select! {
                _ = changes.changed() => {}
                () = lead.next_turn_end() => {}
            }
        }
    }

    /// Says whether any of them is at work, without keeping them alive.
    pub fn activity_probe(&self) -> Arc<dyn Fn() -> bool + Send + Sync> {
        let load = self.workload.watch();
        Arc::new(move || !load.borrow().is_idle())
    }

    pub fn member(&self, id: &AgentId) -> Result<Arc<Member>> {
        lock(&self.running).get(id).cloned().with_context(|| format!("No agent called {id} is running."))
    }

    pub fn all(&self) -> Vec<Arc<Member>> {
        lock(&self.running).values().cloned().collect()
    }

    /// Queues input for an agent, unpauses it, and wakes it if it is a teammate.
    pub fn submit(&self, to: &AgentId, input: Input, when: When) -> Result<()> {
        self.agent(to)?.submit(input, when);
        if let Ok(member) = self.member(to) {
            member.unpause();
            if member.roster_entry.teammate {
                member.wake_up(&self.workload);
            }
        }
        Ok(())
    }

    /// Tells an agent something about another without waking it.
    pub fn add_note(&self, reader: &AgentId, about: &AgentId, text: &str) {
        if let Ok(agent) = self.agent(reader) {
            agent.record(Record::Input { input: Input::context(format!("agent {about}"), text), queued: None });
        }
    }

    /// Stops the actor and those below it. The caller cleans up its worktree and roster entry.
    pub async fn stop(&self, member: &Member) {
        self.all()
            .iter()
            .filter(|other| other.ancestors.contains(member.name()))
            .for_each(|other| other.stop_token.cancel());
        member.agent.stop().await;
        self.jobs.stop_for_agent(member.name()).await;
        if let Some(container) = &member.container {
            container.shut_down().await;
        }
        lock(&self.running).remove(member.name());
    }

    pub fn request_stop(&self, agent: &AgentId) -> Result<()> {
        self.member(agent).map(|member| member.stop_token.cancel())
    }
}
