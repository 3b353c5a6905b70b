//! The agents of one session beyond the lead: starting them, their mail, their tasks and their worktrees.
//!
//! Every one is the same actor as the lead, with its own log. What makes it a sub-agent or a teammate is the task
//! that looks after it here. Whatever matters is on disk before it is acted on, so after a crash the crew is rebuilt
//! from the roster, the inboxes, the board and the logs.

mod board;
mod colleague;
mod mail;
mod member;
mod merging;
mod report;
mod starting;
mod sub_agent;
mod teammate;
mod workload;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use colleague::Colleague;
use member::Member;
use workload::Workload;

use super::hub::Hub;
use super::project::Project;
use crate::agent::{Agent, Publisher, Services};
use crate::protocol::{AgentId, Live, Notice, TurnEnd};
use crate::sys::chronicle::Chronicle;
use crate::sys::{self, lock};
use crate::tasks::Board;
use crate::team::{AgentKinds, Post, Roster};
use crate::tools::Site;

pub struct Crew {
    pub services: Arc<Services>,
    project: Arc<Project>,
    hub: Arc<Hub>,
    /// Where the lead works, and work comes back to.
    home: Site,
    lead: OnceLock<Agent>,
    /// Those that are alive.
    members: Mutex<BTreeMap<AgentId, Arc<Member>>>,
    kinds: OnceLock<AgentKinds>,
    board: Board,
    post: Post,
    roster: Roster,
    chronicle: Chronicle,
    workload: Workload,
    /// Two merges that were worked out against the same files could not both land.
    merging: tokio::sync::Mutex<()>,
    /// Set once all who were brought back sit where they sat. Until then, a letter could wake one in the wrong place.
    assembled: SetOnce<()>,
    minders: TaskTracker,
    closing: CancellationToken,
}

impl Crew {
    pub fn new(project: Arc<Project>, services: Arc<Services>, hub: Arc<Hub>, home: Site) -> Result<Arc<Self>> {
        let (state, team) = (&project.config.places.project, services.folder.team());
        Ok(Arc::new(Self {
            board: Board::new(state, services.folder.id.clone()),
            chronicle: Chronicle::of(state),
            post: Post::open(&team)?,
            roster: Roster::open(&team)?,
            project,
            services,
            hub,
            home,
            lead: OnceLock::new(),
            members: Mutex::default(),
            kinds: OnceLock::new(),
            workload: Workload::default(),
            merging: Default::default(),
            assembled: SetOnce::new(),
            minders: TaskTracker::new(),
            closing: CancellationToken::new(),
        }))
    }

    /// Takes the lead on, and in the background brings back whoever was with it.
    pub fn assemble(self: &Arc<Self>, lead: Agent) {
        self.report_abandoned_worktrees(self.lead.get_or_init(|| lead));
        let (crew, shift) = (self.clone(), self.workload.begin());
        self.minders.spawn(async move {
            crew.show_board().await;
            crew.bring_back().await;
            let _ = crew.assembled.set(());
            drop(shift);
        });
    }

    pub fn agent(&self, id: &AgentId) -> Result<Agent> {
        match self.lead.get().filter(|_| id.is_lead()) {
            Some(lead) => Ok(lead.clone()),
            None => Ok(self.member(id)?.agent.clone()),
        }
    }

    /// Ends the agent's turn, and those of all that it started.
    pub fn interrupt(&self, id: &AgentId) {
        let below: Vec<_> = self.members().into_iter().filter(|member| member.lineage.contains(id)).collect();
        // All are held first, so that none takes the end of another's turn as its cue to work.
        below.iter().for_each(|member| member.hold());
        self.agent(id)
            .into_iter()
            .chain(below.iter().map(|member| member.agent.clone()))
            .for_each(|agent| agent.interrupt());
    }

    /// Returns once nobody is working or about to, or the lead's turn has ended badly.
    pub async fn until_quiet(&self) {
        let Some(lead) = self.lead.get() else { return };
        let mut changes = self.workload.watch();
        loop {
            let before = *changes.borrow_and_update();
            if lead.idle().await.is_none_or(|end| end != TurnEnd::Done)
                || (before.is_none() && *changes.borrow() == before)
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

    /// Stops everyone where they are. The roster stays, for `--continue`.
    pub async fn close(self: &Arc<Self>) {
        self.closing.cancel();
        self.minders.close();
        self.minders.wait().await;
        self.claim_own_work().await;
        self.sign_off(&AgentId::lead()).await;
    }

    pub fn kinds(&self) -> &AgentKinds {
        self.kinds.get_or_init(|| {
            let kinds = self.project.agent_kinds();
            kinds.problems.iter().for_each(|problem| self.warn(problem.clone()));
            kinds
        })
    }

    fn member(&self, id: &AgentId) -> Result<Arc<Member>> {
        lock(&self.members).get(id).cloned().with_context(|| format!("No agent called {id} is running."))
    }

    fn members(&self) -> Vec<Arc<Member>> {
        lock(&self.members).values().cloned().collect()
    }

    fn warn(&self, text: String) {
        self.hub.live(&AgentId::lead(), Live::Notice(Notice::warning(text)));
    }

    /// For the stores, which block.
    async fn on_disk<T: Send + 'static>(self: &Arc<Self>, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let crew = self.clone();
        sys::blocking(move || work(&crew)).await
    }
}
