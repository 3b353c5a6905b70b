//! An agent: an actor that owns a log, and a turn that runs as its child task.
//!
//! The actor always handles messages, because it never does anything slow. The turn does the slow things, and reaches
//! the log only by sending the actor a closure. The loop knows no feature: they come in as tools,
//! context sources, turn steps or queued input. `parts` shows what a turn is made of.

mod actor;
mod answer_check;
mod asks;
mod budget;
mod calls;
mod changes;
mod closing;
mod context_builder;
mod goal;
mod guards;
mod hook_runner;
mod limits;
mod log;
mod model;
mod new_errors;
mod parts;
mod profile;
mod progress;
mod step;
mod test_reminder;
mod turn;
mod turn_context;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, ensure};
use tokio::sync::{mpsc, oneshot, watch};

use actor::Actor;
pub use actor::IdleTask;
pub use asks::OpenQuestions;
pub use budget::Budget;
pub use closing::close_abandoned;
pub use guards::ActiveGuards;
use log::AgentLog;
use parts::TurnParts;
pub use profile::{ChildProfile, CurrentCheckout, Profile};

use crate::config::Config;
use crate::hooks::Hooks;
use crate::lsp::LanguageServers;
use crate::policy::Policy;
use crate::protocol::{AgentId, Body, Event, Input, Live, Mode, Record, Seq, Status, TurnEnd, When};
use crate::provider::Models;
use crate::sandbox::Runner;
use crate::session::{Journal, SessionDir, SessionOptions, State};
use crate::sys::clock::Clock;
use crate::sys::keys::Redactor;
use crate::tools::{Jobs, Proposal, Proposed};

/// Pins are repeated in every window, so they must leave room for the work.
const MAX_PIN_BYTES: usize = 4_000;

/// A handle to a running agent. Once it has stopped, messages are ignored and queries return `None`.
#[derive(Clone)]
pub struct Agent {
    mailbox: mpsc::UnboundedSender<ActorMessage>,
    status: watch::Receiver<Arc<Status>>,
    parent: Option<Arc<Agent>>,
    pub guards: Arc<ActiveGuards>,
    runner: Arc<dyn Runner>,
    reviews_by_default: bool,
}

type ActorMessage = Box<dyn FnOnce(&mut Actor) + Send>;

/// What all the agents of a session share.
pub struct Services {
    pub config: Arc<Config>,
    pub clock: Clock,
    pub folder: SessionDir,
    pub models: Arc<Models>,
    /// Redacts the providers' API keys and memory's secrets.
    pub redactor: Arc<Redactor>,
    pub policy: Arc<Policy>,
    pub hooks: Arc<Hooks>,
    pub jobs: Arc<Jobs>,
    pub language_servers: Arc<LanguageServers>,
    /// The turn of the user's latest prompt. Every agent's changes are undone with it, even in turns that mail started.
    pub lead_turn: Arc<AtomicU64>,
    pub asks: Arc<OpenQuestions>,
    pub budget: Arc<Budget>,
    pub publisher: Arc<dyn Publisher>,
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
    pub fn spawn(services: Arc<Services>, profile: Profile, journal: Journal, options: SessionOptions) -> Self {
        let (mailbox, messages) = mpsc::unbounded_channel();
        let log = AgentLog::new(services.clone(), &profile, journal, options);
        let parent = profile.child.as_ref().map(|child| Arc::new(child.parent.clone()));
        let guards = profile.child.as_ref().map(|child| child.guards.clone()).unwrap_or_default();
        let agent = Self {
            mailbox,
            status: log.watch_status(),
            parent,
            guards,
            runner: profile.runner.clone(),
            reviews_by_default: profile.reviews_by_default,
        };
        tokio::spawn(Actor::new(agent.clone(), services, profile, log).run(messages));
        agent
    }

    /// Logs the input at once, and starts a turn if there is none.
    pub fn submit(&self, input: Input, when: When) {
        self.send(move |actor| actor.submit(input, when));
    }

    pub fn withdraw(&self, queued: Seq) {
        self.send(move |actor| {
            if actor.log.state().queue.iter().any(|waiting| waiting.seq == queued) {
                actor.log.commit_or_warn(Record::Withdrawn { queued });
            }
        });
    }

    pub fn interrupt(&self) {
        self.send(Actor::interrupt);
    }

    /// Takes effect at the next step, or for the mode, the next call.
    pub fn set_options(&self, change: impl FnOnce(&mut SessionOptions) + Send + 'static) {
        self.send(move |actor| actor.log.set_options(change));
    }

    /// Runs the task as soon as no turn is running.
    pub fn schedule(&self, idle_task: IdleTask) {
        self.send(move |actor| actor.schedule(idle_task));
    }

    /// Logs a record from outside a turn, without waiting.
    pub fn record(&self, record: Record) {
        self.send(move |actor| actor.log.commit_or_warn(record));
    }

    /// Keeps a text through every compaction.
    pub fn pin(&self, text: String) -> anyhow::Result<()> {
        ensure!(
            text.len() <= MAX_PIN_BYTES,
            "A pin holds {MAX_PIN_BYTES} bytes. Put that in a file, and pin its name."
        );
        self.send(move |actor| actor.log.commit_or_warn(Record::Pinned { text }));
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

    /// Whether it is in plan mode where commands would otherwise run unasked. Its own then do too, read-only.
    pub fn runs_read_only_unasked(&self) -> bool {
        self.status().mode == Mode::Plan
            && self.parent.as_ref().map_or(self.reviews_by_default, |parent| {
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

    /// Checks, reviews and writes a worktree's changes as a call of this agent's, once it is between turns.
    pub async fn propose(&self, proposal: Proposal) -> anyhow::Result<Proposed> {
        let proposed = self.wait_for(|actor, done| actor.schedule(IdleTask::Propose(proposal, done)));
        proposed.await.context("it was interrupted")
    }

    pub async fn inspect<T: Send + 'static>(&self, read: impl FnOnce(&State) -> T + Send + 'static) -> Option<T> {
        self.with_log(|log| read(log.state())).await
    }

    /// The state that the next request starts from. Before the first turn, it includes the context that the turn will add.
    pub async fn next_state(&self) -> Option<State> {
        self.parts().await?.context.next_state().await.ok()
    }

    /// Has the model answer from the conversation so far, which keeps neither the question nor the answer.
    pub async fn ask_side_question(&self, question: &str) -> anyhow::Result<String> {
        self.parts().await.context("the session is closed")?.side_question.ask(question).await
    }

    pub async fn options(&self) -> Option<SessionOptions> {
        self.with_log(|log| log.options().clone()).await
    }

    /// Replaces the summary that the last compaction wrote.
    pub async fn edit_summary(&self, summary: String) -> anyhow::Result<()> {
        let edited = self.with_log(move |log| {
            let (progress, _) = log.state().history.compacted.clone()?;
            Some(log.commit(Record::Compacted { keep_from: 0, progress, summary: summary.into() }))
        });
        edited.await.flatten().context("There is no summary to edit.")?.map(drop)
    }

    /// Interrupts the turn, and returns once it is closed.
    pub async fn interrupt_and_wait(&self) {
        self.interrupt();
        self.wait_for(|actor, done| actor.schedule(IdleTask::Signal(done))).await;
    }

    /// Interrupts the turn, and returns once the log is saved and unlocked.
    pub async fn stop(&self) {
        self.send(Actor::stop);
        self.mailbox.closed().await;
    }

    async fn parts(&self) -> Option<TurnParts> {
        self.wait_for(|actor, done| drop(done.send(actor.parts()))).await
    }

    async fn with_log<T: Send + 'static>(&self, work: impl FnOnce(&mut AgentLog) -> T + Send + 'static) -> Option<T> {
        self.wait_for(|actor, done| drop(done.send(work(&mut actor.log)))).await
    }

    async fn wait_for<T: Send + 'static>(
        &self,
        message: impl FnOnce(&mut Actor, oneshot::Sender<T>) + Send + 'static,
    ) -> Option<T> {
        let (done, answer) = oneshot::channel();
        self.send(move |actor| message(actor, done));
        answer.await.ok()
    }

    fn send(&self, message: impl FnOnce(&mut Actor) + Send + 'static) {
        let _ = self.mailbox.send(Box::new(message));
    }
}
