//! What the running turn or chore has in hand, and the few moves that all its parts share.

use std::sync::{Arc, Mutex};

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use super::step::Streaming;
use super::{Agent, Profile, Services};
use crate::context::compaction::Window;
use crate::hooks::{Caller, Heard, Moment};
use crate::protocol::{Activity, Input, Live, Notice, Record, Reply, Seq, TurnEnd};
use crate::sys::{self, lock};

#[derive(Clone)]
pub struct Worker {
    pub agent: Agent,
    pub services: Arc<Services>,
    pub profile: Arc<Profile>,
    pub turn: Seq,
    pub cancel: CancellationToken,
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
    pub fn new(agent: Agent, services: Arc<Services>, profile: Arc<Profile>, turn: Seq) -> Self {
        Self { agent, services, profile, turn, cancel: CancellationToken::new(), streaming: Arc::default() }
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

    pub fn live(&self, live: Live) {
        self.services.publisher.live(&self.profile.id, live);
    }

    pub fn activity(&self, activity: Activity) {
        self.live(Live::Activity(activity));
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

    pub fn take_partial_reply(&self) -> Option<Reply> {
        lock(&self.streaming).take()?.into_partial_reply()
    }

    pub fn caller(&self) -> Caller {
        Caller {
            session: self.services.folder.id.clone(),
            agent: self.profile.id.clone(),
            transcript: self.services.folder.log(&self.profile.id),
            cwd: self.profile.places.cwd.clone(),
            mode: self.agent.status().mode,
        }
    }

    /// Runs the hooks of a moment and logs what they did. One that says to stop ends the turn.
    pub async fn hear(&self, moment: Moment<'_>) -> Result<Heard, Halt> {
        let mut heard = self.unless_interrupted(self.services.hooks.run(&self.caller(), moment)).await?;
        for mut run in std::mem::take(&mut heard.runs) {
            run.output = self.services.without_keys(&run.output).into_owned();
            self.commit(Record::Hook(run)).await?;
        }
        for notice in std::mem::take(&mut heard.notices) {
            self.notice(notice).await?;
        }
        if let Some(reason) = &heard.halt {
            self.notice(Notice::warning(format!("A hook ended the turn. {reason}").trim_end())).await?;
            return Err(Halt(TurnEnd::Done));
        }
        Ok(heard)
    }

    pub async fn greet(&self, source: &str) -> Result<(), Halt> {
        for text in self.hear(Moment::SessionStart { source }).await?.context {
            self.tell("SessionStart hook", text).await?;
        }
        Ok(())
    }
}
