//! What the running turn or chore has in hand, and the few moves that all its parts share.

use std::borrow::Cow;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use super::streaming::Streaming;
use super::{Agent, Profile, Seat, Services};
use crate::config::Places;
use crate::context::compaction::Window;
use crate::hooks::{Caller, Moment};
use crate::protocol::{Activity, Input, Live, Notice, Record, Seq, TurnEnd};
use crate::session::JOBS_GONE;
use crate::sys;
use crate::workspace::Checkpoints;

#[derive(Clone)]
pub struct Worker {
    pub agent: Agent,
    pub services: Arc<Services>,
    pub profile: Arc<Profile>,
    pub seat: Seat,
    pub cancel: CancellationToken,
    /// Allow rules that skills have lent to this turn.
    pub lent: Arc<Mutex<Vec<String>>>,
    /// Shared with the actor, so that it is kept even if the turn panics.
    pub streaming: Arc<Mutex<Option<Streaming>>>,
}

/// Ends the turn early. A tool that fails is not one of these: that is a result for the model.
#[derive(Debug)]
pub struct Halt(pub TurnEnd);

impl Halt {
    pub fn failed(message: impl Into<String>) -> Self {
        Self(TurnEnd::Failed { message: message.into() })
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::failed(format!("{error:#}"))
    }
}

impl Worker {
    pub fn new(agent: Agent, services: Arc<Services>, profile: Arc<Profile>) -> Self {
        Self {
            agent,
            services,
            seat: profile.seat.clone(),
            profile,
            cancel: CancellationToken::new(),
            lent: Arc::default(),
            streaming: Arc::default(),
        }
    }

    /// Has the actor run `work`, with nothing else touching the log meanwhile.
    pub async fn visit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Ledger) -> T + Send + 'static,
    ) -> Result<T, Halt> {
        self.agent.visit(work).await.ok_or(Halt(TurnEnd::Interrupted))
    }

    pub async fn commit(&self, record: Record) -> Result<Seq, Halt> {
        Ok(self.visit(|ledger| ledger.commit(record)).await??)
    }

    pub async fn notice(&self, notice: Notice) -> Result<(), Halt> {
        self.commit(Record::Notice(notice)).await.map(drop)
    }

    /// Adds text for the model that is marked as not the user's.
    pub async fn tell(&self, label: &str, text: impl Into<Arc<str>>) -> Result<(), Halt> {
        self.commit(Record::Input { input: Input::context(label, text), queued: None }).await.map(drop)
    }

    /// Makes the log durable, so that after a crash nothing that is about to happen can happen twice.
    pub async fn sync(&self) -> Result<(), Halt> {
        let syncer = self.visit(|ledger| ledger.syncer()).await?;
        Ok(sys::blocking(|| syncer.sync()).await.context("cannot save the session")?)
    }

    /// A preview does not pass the log, which withholds the keys in all else.
    pub fn live(&self, mut live: Live) {
        if let Live::Text(text) | Live::Thinking(text) | Live::Output { text, .. } | Live::Notice(Notice { text, .. }) =
            &mut live
            && let Cow::Owned(clean) = self.services.keys.withhold(text)
        {
            *text = clean;
        }
        self.services.publisher.live(&self.profile.id, live);
    }

    pub fn activity(&self, activity: Activity) {
        self.live(Live::Activity(activity));
    }

    pub fn places(&self) -> Arc<Places> {
        self.seat.get().places
    }

    pub fn checkpoints(&self) -> Arc<Checkpoints> {
        self.seat.get().checkpoints
    }

    /// The turn that changes are recorded under.
    pub fn turn(&self) -> Seq {
        self.services.lead_turn.load(Ordering::Relaxed)
    }

    pub fn window(&self) -> Window {
        Window(self.agent.status().context_window)
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Halt(TurnEnd::Interrupted)),
            done = work => Ok(done),
        }
    }

    pub fn caller(&self) -> Caller {
        Caller {
            session: self.services.folder.id.clone(),
            agent: self.profile.id.clone(),
            transcript: self.services.folder.log(&self.profile.id),
            cwd: self.places().cwd.clone(),
            mode: self.agent.mode(),
        }
    }

    /// Lets `Notification` hooks know that the user is needed, without waiting for them.
    pub fn call_user(&self, message: String) {
        let (worker, kind) = (self.clone(), "permission_prompt");
        tokio::spawn(async move { worker.hear(Moment::Notification { kind, message: &message }).await.map(drop) });
    }

    pub async fn greet(&self, source: &str) -> Result<(), Halt> {
        let env_file = self.services.folder.env_file();
        let moment = match &self.profile.child {
            Some(child) => Moment::SubagentStart { agent_type: &child.agent_type },
            None => Moment::SessionStart { source, env_file: &env_file },
        };
        if source == "resume" && self.visit(|ledger| ledger.state().expects_jobs).await? {
            self.tell(JOBS_GONE, "The session was closed and reopened. No earlier job is still running.").await?;
        }
        for text in self.hear(moment).await?.context {
            self.tell("start hook", text).await?;
        }
        Ok(())
    }
}
