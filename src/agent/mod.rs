//! An agent: an actor that owns a log, and a turn that runs as its child task.
//!
//! The actor always hears commands, because it never does anything slow. The turn does the slow things, and reaches
//! the log only by sending the actor a closure. Features do not appear here: they come in as tools, context sources
//! or queued input.

mod actor;
mod approval;
mod asks;
mod blobs;
mod calls;
mod closing;
mod command_review;
mod desk;
mod edits;
mod guards;
mod hook_runs;
mod ledger;
mod opening;
mod profile;
mod progress;
mod refusals;
mod results;
mod room;
mod skills;
mod step;
mod streaming;
mod turn;
mod user_calls;
mod worker;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use tokio::sync::{mpsc, oneshot, watch};

use actor::Actor;
pub use actor::Chore;
pub use asks::Asks;
pub use closing::close_abandoned;
pub use guards::ActiveGuards;
use ledger::Ledger;
pub use profile::{Child, Profile, Seat};

use crate::config::Config;
use crate::hooks::Hooks;
use crate::policy::Policy;
use crate::protocol::{AgentId, Body, Event, Input, Live, Mode, Record, Seq, Spend, Status, TurnEnd, When};
use crate::provider::Models;
use crate::session::{Choice, Folder, Journal, State};
use crate::sys::clock::Clock;
use crate::sys::keys::Keys;
use crate::tools::{Jobs, Proposal, Proposed};

/// Pins are repeated in every window, so they must leave room for the work.
const MAX_PIN_BYTES: usize = 4_000;

/// The address of a running agent. Once it has stopped, orders are ignored and queries return `None`.
#[derive(Clone)]
pub struct Agent {
    mailbox: mpsc::UnboundedSender<Order>,
    status: watch::Receiver<Arc<Status>>,
    parent: Option<Arc<Agent>>,
    pub guards: Arc<ActiveGuards>,
}

type Order = Box<dyn FnOnce(&mut Actor) + Send>;

/// What all the agents of a session share.
pub struct Services {
    pub config: Arc<Config>,
    pub clock: Clock,
    pub folder: Folder,
    pub models: Arc<Models>,
    /// Those of the providers and of memory.
    pub keys: Keys,
    pub policy: Arc<Policy>,
    pub hooks: Arc<Hooks>,
    pub jobs: Arc<Jobs>,
    /// The turn of the user's latest prompt. Undo takes back with it what any agent changes, also when woken by mail.
    pub lead_turn: AtomicU64,
    pub asks: Asks,
    pub purse: Mutex<Purse>,
    pub publisher: Arc<dyn Publisher>,
}

/// What a session has spent, children included.
#[derive(Default)]
pub struct Purse {
    pub total: Spend,
    /// Since it was opened or its budget was renewed, which is what a budget limits.
    pub this_run: Spend,
}

/// Takes events to the front ends. It never waits for them.
pub trait Publisher: Send + Sync {
    fn publish(&self, event: Event);

    fn live(&self, agent: &AgentId, live: Live) {
        self.publish(Event { agent: agent.clone(), body: Body::Live(live) });
    }
}

impl Agent {
    /// Starts the actor, which first closes whatever turn a crash left open.
    pub fn spawn(services: Arc<Services>, profile: Profile, journal: Journal, choice: Choice) -> Self {
        let (mailbox, orders) = mpsc::unbounded_channel();
        let ledger = Ledger::new(services.clone(), &profile, journal, choice);
        let parent = profile.child.as_ref().map(|child| Arc::new(child.parent.clone()));
        let guards = profile.child.as_ref().map(|child| child.guards.clone()).unwrap_or_default();
        let agent = Self { mailbox, status: ledger.watch_status(), parent, guards };
        tokio::spawn(Actor::new(agent.clone(), services, profile, ledger).run(orders));
        agent
    }

    /// Logs the input at once, and starts a turn if there is none.
    pub fn submit(&self, input: Input, when: When) {
        self.order(move |actor| actor.submit(input, when));
    }

    pub fn withdraw(&self, queued: Seq) {
        self.order(move |actor| {
            if actor.ledger.state().queue.iter().any(|waiting| waiting.seq == queued) {
                actor.ledger.commit_or_warn(Record::Withdrawn { queued });
            }
        });
    }

    pub fn interrupt(&self) {
        self.order(Actor::interrupt);
    }

    /// Takes effect at the next step, or for the mode, the next call.
    pub fn choose(&self, change: impl FnOnce(&mut Choice) + Send + 'static) {
        self.order(move |actor| actor.ledger.choose(change));
    }

    /// Done as soon as no turn is running.
    pub fn schedule(&self, chore: Chore) {
        self.order(move |actor| actor.schedule(chore));
    }

    /// Logs something that came about outside a turn.
    pub fn record(&self, record: Record) {
        self.order(move |actor| actor.ledger.commit_or_warn(record));
    }

    /// Keeps a text through every compaction.
    pub fn pin(&self, text: String) -> anyhow::Result<()> {
        ensure!(
            text.len() <= MAX_PIN_BYTES,
            "A pin holds {MAX_PIN_BYTES} bytes. Put that in a file, and pin its name."
        );
        self.order(move |actor| actor.ledger.commit_or_warn(Record::Pinned { text }));
        Ok(())
    }

    pub fn status(&self) -> Arc<Status> {
        self.status.borrow().clone()
    }

    /// A child is in whatever mode its parent is in now, unless it is held to a stricter one. So it never has more rights.
    pub fn mode(&self) -> Mode {
        self.guards.limit_mode(match (self.status().mode, &self.parent) {
            (own @ Mode::Plan, _) | (own, None) => own,
            (_, Some(parent)) => parent.mode(),
        })
    }

    /// Whether it is held to plan mode under an agent whose commands run unasked. Its own then do too, read-only.
    pub fn runs_read_only_unasked(&self) -> bool {
        self.status().mode == Mode::Plan
            && self.parent.as_ref().is_some_and(|parent| {
                matches!(parent.mode(), Mode::Review | Mode::Sandboxed | Mode::BypassPermissions)
                    || parent.runs_read_only_unasked()
            })
    }

    /// Waits until nothing is running or due, and says how the last turn ended.
    pub async fn idle(&self) -> Option<TurnEnd> {
        self.wait_for(|actor, done| actor.when_idle.push(done)).await
    }

    pub async fn next_turn_end(&self) {
        self.wait_for(|actor, done| actor.when_turn_ends.push(done)).await;
    }

    /// Has changes from elsewhere judged, reviewed and written in this agent's name, once it is between turns.
    pub async fn propose(&self, proposal: Proposal) -> anyhow::Result<Proposed> {
        let proposed = self.wait_for(|actor, done| actor.schedule(Chore::Propose(proposal, done)));
        proposed.await.context("it was interrupted")
    }

    pub async fn inspect<T: Send + 'static>(&self, look: impl FnOnce(&State) -> T + Send + 'static) -> Option<T> {
        self.visit(|ledger| look(ledger.state())).await
    }

    /// The state that the next request starts from. Before the first turn, that is with what the turn will add.
    pub async fn outlook(&self) -> Option<State> {
        self.wait_for(|actor, done| drop(done.send(actor.worker()))).await?.outlook().await.ok()
    }

    pub async fn choice(&self) -> Option<Choice> {
        self.visit(|ledger| ledger.choice().clone()).await
    }

    /// Replaces the summary that the last compaction wrote.
    pub async fn edit_summary(&self, summary: String) -> anyhow::Result<()> {
        let edited = self.visit(move |ledger| {
            let (progress, _) = ledger.state().history.opening.clone()?;
            Some(ledger.commit(Record::Compacted { keep_from: 0, progress, summary: summary.into() }))
        });
        edited.await.flatten().context("There is no summary to edit.")?.map(drop)
    }

    /// Interrupts the turn, and returns once it is closed.
    pub async fn settle(&self) {
        self.interrupt();
        self.wait_for(|actor, done| actor.schedule(Chore::Signal(done))).await;
    }

    /// Interrupts the turn, and returns once the log is saved and unlocked.
    pub async fn stop(&self) {
        self.order(Actor::stop);
        self.mailbox.closed().await;
    }

    async fn visit<T: Send + 'static>(&self, work: impl FnOnce(&mut Ledger) -> T + Send + 'static) -> Option<T> {
        self.wait_for(|actor, done| drop(done.send(work(&mut actor.ledger)))).await
    }

    async fn wait_for<T: Send + 'static>(
        &self,
        order: impl FnOnce(&mut Actor, oneshot::Sender<T>) + Send + 'static,
    ) -> Option<T> {
        let (done, answer) = oneshot::channel();
        self.order(move |actor| order(actor, done));
        answer.await.ok()
    }

    fn order(&self, order: impl FnOnce(&mut Actor) + Send + 'static) {
        let _ = self.mailbox.send(Box::new(order));
    }
}
