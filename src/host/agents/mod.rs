//! The agents of one session beyond the lead.
//!
//! Every one is the same actor as the lead, with its own log. What makes it a sub-agent or a teammate is the task
//! that supervises it here. Whatever matters is on disk before it is acted on, so after a crash all is rebuilt from the
//! roster, the inboxes, the board and the logs.
//!
//! Each part uses only those listed before it: `members`, `mail`, `merger`, `board`, `spawner`, `sub_agents`, `teammates`.

mod board;
mod mail;
mod member;
mod members;
mod merger;
mod report;
mod spawner;
mod sub_agents;
mod team_handle;
mod teammates;
mod workload;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::SetOnce;

use board::SharedTasks;
use mail::Mail;
use member::Member;
use members::Members;
use merger::Merger;
use spawner::Spawner;
use sub_agents::SubAgents;
pub use team_handle::TeamHandle;
use teammates::Teammates;

use super::bus::EventBus;
use super::project::Project;
use crate::agent::{Agent, Services};
use crate::protocol::{AgentId, Input, Notice, TurnEnd, When};
use crate::sys;
use crate::sys::event_log::ProjectEventLog;
use crate::tasks::Board;
use crate::team::{Mailboxes, Roster};
use crate::tools::{Call, Checkout, DelegateRequest, Output};

/// Starts agents for a parent, brings them back after a resume, and stops them when the session ends.
pub struct AgentSupervisor {
    pub members: Arc<Members>,
    pub merger: Arc<Merger>,
    pub spawner: Spawner,
    bus: Arc<EventBus>,
    mail: Arc<Mail>,
    board: Arc<SharedTasks>,
    sub_agents: Arc<SubAgents>,
    teammates: Arc<Teammates>,
    /// Set once all agents that were brought back are in their checkouts. Until then, mail could wake one in the wrong one.
    started: SetOnce<()>,
}

impl AgentSupervisor {
    pub fn new(
        project: Arc<Project>,
        services: Arc<Services>,
        bus: Arc<EventBus>,
        main_checkout: Checkout,
    ) -> Result<Arc<Self>> {
        let state = &project.config.paths.project;
        let settings = &project.config.settings.agents;
        let session = &services.folder.id;
        let members = Arc::new(Members::new(services.jobs.clone()));
        let mail = Arc::new(Mail {
            members: members.clone(),
            bus: bus.clone(),
            mailboxes: Mailboxes::open(&services.folder.team())?,
            roster: Roster::open(&services.folder.team())?,
            event_log: ProjectEventLog::of(state),
            request_timeout: Duration::from_secs(settings.request_timeout_seconds),
        });
        let merger = Arc::new(Merger {
            project: project.clone(),
            session: session.clone(),
            bus: bus.clone(),
            members: members.clone(),
            main_checkout,
            merge_lock: Default::default(),
        });
        let board = Arc::new(SharedTasks {
            board: Board::new(state, session.clone()),
            bus: bus.clone(),
            members: members.clone(),
            mail: mail.clone(),
            merger: merger.clone(),
            uses_worktrees: settings.worktrees,
        });
        let sub_agents = Arc::new(SubAgents {
            members: members.clone(),
            mail: mail.clone(),
            merger: merger.clone(),
            board: board.clone(),
        });
        let teammates = Arc::new(Teammates {
            members: members.clone(),
            mail: mail.clone(),
            merger: merger.clone(),
            board: board.clone(),
            session: session.clone(),
            idle_timeout: Duration::from_secs(settings.idle_seconds),
        });
        Ok(Arc::new_cyclic(|supervisor| {
            let spawner = Spawner {
                supervisor: supervisor.clone(),
                project,
                services,
                bus: bus.clone(),
                members: members.clone(),
                mail: mail.clone(),
                merger: merger.clone(),
                kinds: OnceLock::new(),
            };
            Self { members, merger, spawner, bus, mail, board, sub_agents, teammates, started: SetOnce::new() }
        }))
    }

    /// Registers the lead, and resumes the agents on the roster in the background.
    pub fn start(self: &Arc<Self>, lead: Agent) {
        let _ = self.members.lead.set(lead);
        self.report_abandoned_worktrees();
        let supervisor = self.clone();
        let work = self.members.workload.begin();
        self.members.tasks.spawn(async move {
            supervisor.board.publish_board().await;
            supervisor.resume_agents().await;
            let _ = supervisor.started.set(());
            drop(work);
        });
    }

    pub async fn delegate(
        self: &Arc<Self>,
        parent: &AgentId,
        mut assignment: DelegateRequest,
        call: Call,
    ) -> Result<Output> {
        // Only the lead is sure to be there still when a background agent reports.
        let outlives_call = assignment.name.is_some() || (assignment.in_background && parent.is_lead());
        let skill = assignment.skill.take();
        let roster_entry = self.spawner.reserve_name(parent, assignment)?;
        let name = roster_entry.name.clone();
        let member = self.spawner.start(roster_entry.clone(), skill).await?;
        if !outlives_call {
            self.spawner.send_prompt(&member);
            // On a task of its own, so that it is cleaned up even if this call is dropped.
            let supervisor = self.clone();
            let stop_token = member.stop_token.clone();
            let mut work = self.members.tasks.spawn(async move { supervisor.sub_agents.run_to_end(&member).await });
            let _stop_on_drop = stop_token.clone().drop_guard();
            if let Some(output) = call.cancel.run_until_cancelled(&mut work).await {
                return output.context("The sub-agent was lost.");
            }
            stop_token.cancel();
            return work.await.context("The sub-agent was lost.");
        }

        if let Err(error) = run_blocking(self, |supervisor| supervisor.mail.roster.add_agent(roster_entry)).await {
            self.members.stop(&member).await;
            return Err(error);
        }
        self.spawner.send_prompt(&member);
        let text = if member.roster_entry.teammate {
            let fields = json!({ "teammate": name, "role": member.roster_entry.role, "session": self.merger.session });
            self.mail.event_log.note("teammate.started", fields);
            self.teammates.supervise(member);
            format!(
                "{name} has started. It reports by mail, which wakes you: end your reply rather than wait. \
                 SendMessage writes to it."
            )
        } else {
            self.sub_agents.supervise_in_background(member);
            format!("{name} is at work in the background. Its summary comes by mail, which wakes you.")
        };
        Ok(Output::new(format!("{name} started"), text))
    }

    /// Stops everyone where they are. The roster stays, for `--continue`.
    pub async fn close(self: &Arc<Self>) {
        self.members.closing.cancel();
        self.members.tasks.close();
        self.members.tasks.wait().await;
        self.merger.add_own_written_files().await;
        self.board.release_claims(&AgentId::lead()).await;
    }

    /// Tells the user and the lead of the worktrees whose agents do not come back, as after a kill.
    pub fn report_abandoned_worktrees(&self) {
        let worktrees = &self.merger.project.worktrees;
        let roster = self.mail.roster.agents();
        for agent in self.bus.agents().into_keys().filter(|agent| !roster.iter().any(|it| it.name == *agent)) {
            let name = self.spawner.worktree_name(&agent);
            if worktrees.path(&name).exists() {
                let text = merger::unmerged_notice(&agent, &worktrees.location(&name));
                self.members.add_note(&AgentId::lead(), &agent, &text);
                self.bus.publish_sticky(Notice::warning(text));
            }
        }
    }

    /// Closes the turns that a crash left open, restarts those on the roster, and delivers what mail is still due.
    pub async fn resume_agents(self: &Arc<Self>) {
        let roster = self.mail.roster.agents();
        let mut resumed = Vec::new();
        for agent in roster {
            let name = agent.name.clone();
            match self.spawner.start(agent, None).await {
                Ok(member) => resumed.push(member),
                Err(error) => self.bus.warn(format!("{name} could not be brought back: {error:#}")),
            }
        }
        for member in &resumed {
            self.resume_work(member).await;
        }
        self.mail.deliver_pending().await;
        for member in resumed {
            if member.roster_entry.teammate {
                self.mail
                    .event_log
                    .note("teammate.resumed", json!({ "teammate": member.name(), "session": self.merger.session }));
                self.teammates.supervise(member);
            } else {
                self.sub_agents.supervise_in_background(member);
            }
        }
    }

    /// Has an agent go on from where the session ended.
    async fn resume_work(self: &Arc<Self>, member: &Arc<Member>) {
        let end = member.agent.idle().await;
        let since = member.roster_entry.since;
        let prompt = member.roster_entry.prompt.clone();
        let found = member.agent.inspect(move |state| {
            let has_prompt = state
                .requests
                .iter()
                .map(|(_, text)| text)
                .chain(state.queue.iter().map(|queued| &queued.input.text))
                .any(|text| **text == *prompt);
            (has_prompt || state.last_reply_at.is_some_and(|at| at >= since), state.queue.is_empty())
        });
        let found = found.await;
        let has_task = member.roster_entry.teammate && self.board.return_to_task(member).await;
        match found {
            Some((false, _)) => self.spawner.send_prompt(member),
            Some((true, nothing_queued)) if !has_task && (!nothing_queued || end == Some(TurnEnd::Interrupted)) => {
                member.agent.submit(
                    Input::context("resumed", "The session was interrupted, and is back. Go on with your work."),
                    When::Steer,
                );
            }
            _ => {}
        }
    }
}

/// Runs file I/O of `part` on the blocking pool.
async fn run_blocking<P, T>(part: &Arc<P>, work: impl FnOnce(&P) -> T + Send + 'static) -> T
where
    P: Send + Sync + 'static,
    T: Send + 'static,
{
    let part = part.clone();
    sys::blocking(move || work(&part)).await
}
