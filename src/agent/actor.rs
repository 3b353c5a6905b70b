//! The task that owns an agent's log and queue, and decides what runs next.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::closing::close;
use super::log::AgentLog;
use super::model::ModelStream;
use super::parts::TurnParts;
use super::turn_context::{TurnContext, TurnExit};
use super::{ActorMessage, Agent, Profile, Services};
use crate::context::UserCall;
use crate::protocol::{Activity, Input, Live, Notice, Record, Seq, Source, TurnEnd, When};
use crate::sys;
use crate::tools::{ModelFacts, Proposal, Proposed};

/// The size limit of one message.
const MAX_INPUT_BYTES: usize = 16 << 20;

pub struct Actor {
    pub log: AgentLog,
    pub when_idle: Vec<oneshot::Sender<TurnEnd>>,
    pub when_turn_ends: Vec<oneshot::Sender<()>>,
    pub services: Arc<Services>,
    agent: Agent,
    profile: Arc<Profile>,
    running: Option<Running>,
    idle_tasks: VecDeque<IdleTask>,
    /// The last turn did not end well, so the queue waits until more input comes.
    paused: bool,
    busy: bool,
    stopping: bool,
}

/// Work that needs exclusive use of the history, and so waits for the turn to end.
pub enum IdleTask {
    /// Runs the hooks for the start of a session.
    StartHooks {
        source: &'static str,
    },
    Compact {
        focus: Option<String>,
    },
    Call(UserCall),
    Rewind {
        turn: Seq,
    },
    Propose(Proposal, oneshot::Sender<Proposed>),
    /// Reviews the changes of commands that ended unreviewed.
    Review,
    /// Only reports that the tasks before it are done.
    Signal(oneshot::Sender<()>),
}

struct Running {
    cx: Arc<TurnContext>,
    stream: Arc<ModelStream>,
    task: JoinHandle<TurnEnd>,
}

impl Actor {
    pub fn new(agent: Agent, services: Arc<Services>, profile: Profile, log: AgentLog) -> Self {
        Self {
            log,
            agent,
            services,
            profile: Arc::new(profile),
            running: None,
            idle_tasks: VecDeque::new(),
            when_idle: Vec::new(),
            when_turn_ends: Vec::new(),
            paused: true,
            busy: false,
            stopping: false,
        }
    }

    pub async fn run(mut self, mut messages: mpsc::UnboundedReceiver<ActorMessage>) {
        if let Err(error) = close(&mut self.log, None, TurnEnd::Interrupted) {
            self.log.warn_unsaved(&error);
        }
        while !self.stopping || self.running.is_some() {
            let ended = async {
                match &mut self.running {
                    Some(running) => (&mut running.task).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                Some(message) = messages.recv() => message(&mut self),
                ended = ended => self.finish(ended).await,
            }
            self.advance();
        }
        // The lock must be free by the time that the closed mailbox tells `stop` to return.
        drop(self);
    }

    pub fn submit(&mut self, mut input: Input, when: When) {
        if !self.services.config.settings.aids.paste_marks {
            input.pasted.clear();
        }
        if input.text.len() > MAX_INPUT_BYTES {
            let text =
                format!("That message is over {} MiB. Put it in a file, and name the file.", MAX_INPUT_BYTES >> 20);
            return self.log.live(Live::Notice(Notice::error(text)));
        }
        if matches!(&input.source, Source::Mail { id, .. } if self.log.state().delivered_mail_ids.contains(id)) {
            return;
        }
        match self.log.commit(Record::Queued { input, when }) {
            Ok(_) => self.paused = false,
            Err(error) => self.log.warn_unsaved(&error),
        }
    }

    pub fn schedule(&mut self, idle_task: IdleTask) {
        self.idle_tasks.push_back(idle_task);
    }

    pub fn interrupt(&mut self) {
        self.idle_tasks.clear();
        if let Some(running) = &self.running {
            running.cx.cancel.cancel();
        }
    }

    pub fn stop(&mut self) {
        self.stopping = true;
        self.interrupt();
    }

    pub fn parts(&self) -> TurnParts {
        TurnParts::new(self.agent.clone(), &self.services, &self.profile)
    }

    /// Starts the next idle task or turn. If there is none, reports that the agent is idle.
    fn advance(&mut self) {
        while self.running.is_none() && !self.stopping {
            let started = match self.idle_tasks.pop_front() {
                Some(idle_task) => self.start_idle_task(idle_task),
                None if self.paused || self.log.state().queue.is_empty() => break,
                None => self.start_turn(),
            };
            if let Err(error) = started {
                self.paused = true;
                self.log.warn_unsaved(&error);
            }
        }
        if self.running.is_some() {
            return;
        }
        if std::mem::take(&mut self.busy) {
            self.log.live(Live::Activity(Activity::Idle));
        }
        // A turn that is still open could not be closed, or never began, because the log cannot be written.
        let end = self.log.state().last_end.clone().filter(|_| self.log.state().turn.is_none());
        for waiting in self.when_idle.drain(..) {
            let _ = waiting.send(end.clone().unwrap_or(TurnEnd::Interrupted));
        }
    }

    fn start_turn(&mut self) -> anyhow::Result<()> {
        // The last turn is still open if the log could not be written when it ended.
        close(&mut self.log, None, TurnEnd::Interrupted)?;
        self.log.commit_options()?;
        self.log.commit(Record::TurnStarted)?;
        self.set_busy(Activity::Thinking);
        self.launch(|parts| async move { parts.turn.run().await });
        Ok(())
    }

    fn start_idle_task(&mut self, idle_task: IdleTask) -> anyhow::Result<()> {
        close(&mut self.log, None, TurnEnd::Interrupted)?;
        match idle_task {
            IdleTask::StartHooks { source } => {
                self.launch(move |parts| async move { parts.hooks.session_started(source).await })
            }
            IdleTask::Compact { focus } => {
                self.set_busy(Activity::Compacting);
                self.launch(|parts| async move { parts.compactor.compact_on_request(focus.as_deref()).await });
            }
            IdleTask::Call(call) => {
                self.set_busy(Activity::Working);
                let profile = self.profile.clone();
                self.launch(|parts| async move {
                    let tools = parts
                        .cx
                        .unless_interrupted(
                            profile.toolbox.offer(ModelFacts { window: u64::MAX, ..ModelFacts::default() }),
                        )
                        .await?;
                    parts.tools.run_for_user(call, &tools).await
                });
            }
            IdleTask::Propose(proposal, done) => {
                self.set_busy(Activity::Working);
                self.launch(|parts| async move { parts.tools.run_proposal(proposal, done).await });
            }
            IdleTask::Review => self.launch(|parts| async move { parts.tools.commands.review_ended_commands().await }),
            IdleTask::Signal(done) => drop(done.send(())),
            IdleTask::Rewind { turn } if self.log.state().turns.contains(&turn) => {
                self.log.commit(Record::Rewound { turn })?;
            }
            IdleTask::Rewind { .. } => {
                self.log.live(Live::Notice(Notice::error("That prompt is no longer in the conversation.")))
            }
        }
        Ok(())
    }

    fn set_busy(&mut self, activity: Activity) {
        self.busy = true;
        self.log.live(Live::Activity(activity));
    }

    fn launch<F>(&mut self, work: impl FnOnce(TurnParts) -> F)
    where
        F: Future<Output = Result<(), TurnExit>> + Send + 'static,
    {
        let parts = self.parts();
        let cx = parts.cx.clone();
        let stream = parts.stream.clone();
        let work = work(parts);
        let task = tokio::spawn(async { work.await.map_or_else(|TurnExit(end)| end, |()| TurnEnd::Done) });
        self.running = Some(Running { cx, stream, task });
    }

    async fn finish(&mut self, ended: Result<TurnEnd, tokio::task::JoinError>) {
        let Some(Running { cx, stream, .. }) = self.running.take() else { return };
        cx.cancel.cancel();
        cx.agent.guards.end_turn();
        let end = ended.unwrap_or_else(|error| TurnEnd::Failed {
            message: format!("longrein has a bug: {error}. The session is saved, and you can go on."),
        });
        let in_turn = self.log.state().turn.is_some();
        if in_turn {
            self.when_turn_ends.drain(..).for_each(|waiting| _ = waiting.send(()));
            if end == TurnEnd::Interrupted && self.services.asks.attended {
                self.idle_tasks.push_back(IdleTask::Review);
            }
            // A correction typed just before Esc is what the user wants next.
            let corrected =
                self.log.state().queue.iter().any(|next| next.when == When::Steer && next.input.source == Source::User);
            self.paused = !(end == TurnEnd::Done || (end == TurnEnd::Interrupted && corrected));
        } else if let TurnEnd::Failed { message } = &end {
            self.log.live(Live::Notice(Notice::error(message)));
        }
        let closed = close(&mut self.log, stream.take_unfinished(), end);
        let syncer = self.log.syncer();
        let synced = sys::blocking(|| syncer.sync()).await;
        if let Err(error) =
            closed.and(synced.map_err(|error| anyhow::Error::new(error).context("cannot save the session")))
        {
            self.paused = true;
            self.log.warn_unsaved(&error);
        }
    }
}
