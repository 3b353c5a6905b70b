//! What every part of a running turn or idle task needs: the agent's log, its checkout, and the interrupt.

use std::borrow::Cow;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::budget::{Budget, BudgetError};
use super::log::AgentLog;
use super::{Agent, CurrentCheckout, Profile, Publisher, Services};
use crate::config::{AidSettings, Paths};
use crate::context::compaction::ContextWindow;
use crate::protocol::{Activity, AgentId, Input, Live, Notice, Record, Seq, TurnEnd};
use crate::session::SessionDir;
use crate::sys::keys::Redactor;
use crate::sys::{self, files};
use crate::workspace::Checkpoints;

pub struct TurnContext {
    pub id: AgentId,
    pub agent: Agent,
    pub current_checkout: CurrentCheckout,
    pub folder: SessionDir,
    pub redactor: Arc<Redactor>,
    pub cancel: CancellationToken,
    pub aids: AidSettings,
    pub budget: Arc<Budget>,
    lead_turn: Arc<AtomicU64>,
    publisher: Arc<dyn Publisher>,
}

/// Ends the turn early. A tool that fails is not one of these: that is a result for the model.
#[derive(Debug)]
pub struct TurnExit(pub TurnEnd);

impl TurnExit {
    pub fn failed(message: impl Into<String>) -> Self {
        Self(TurnEnd::Failed { message: message.into() })
    }
}

impl From<anyhow::Error> for TurnExit {
    fn from(error: anyhow::Error) -> Self {
        Self::failed(format!("{error:#}"))
    }
}

impl TurnContext {
    pub fn new(agent: Agent, services: &Services, profile: &Profile) -> Self {
        Self {
            id: profile.id.clone(),
            agent,
            current_checkout: profile.current_checkout.clone(),
            folder: services.folder.clone(),
            redactor: services.redactor.clone(),
            cancel: CancellationToken::new(),
            aids: services.config.settings.aids,
            budget: services.budget.clone(),
            lead_turn: services.lead_turn.clone(),
            publisher: services.publisher.clone(),
        }
    }

    /// Has the actor run `work`, with nothing else touching the log meanwhile.
    pub async fn with_log<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut AgentLog) -> T + Send + 'static,
    ) -> Result<T, TurnExit> {
        self.agent.with_log(work).await.ok_or(TurnExit(TurnEnd::Interrupted))
    }

    pub async fn commit(&self, record: Record) -> Result<Seq, TurnExit> {
        Ok(self.with_log(|log| log.commit(record)).await??)
    }

    pub async fn notice(&self, notice: Notice) -> Result<(), TurnExit> {
        self.commit(Record::Notice(notice)).await.map(drop)
    }

    /// Adds text for the model that is marked as not the user's.
    pub async fn add_context(&self, label: &str, text: impl Into<Arc<str>>) -> Result<(), TurnExit> {
        self.commit(Record::Input { input: Input::context(label, text), queued: None }).await.map(drop)
    }

    /// Makes the log durable, so that after a crash nothing that is about to happen can happen twice.
    pub async fn sync(&self) -> Result<(), TurnExit> {
        let syncer = self.with_log(|log| log.syncer()).await?;
        Ok(sys::blocking(|| syncer.sync()).await.context("cannot save the session")?)
    }

    /// Live events bypass the log, so they are redacted here.
    pub fn live(&self, mut live: Live) {
        if let Live::Text(text) | Live::Thinking(text) | Live::Output { text, .. } | Live::Notice(Notice { text, .. }) =
            &mut live
            && let Cow::Owned(clean) = self.redactor.redact(text)
        {
            *text = clean;
        }
        self.publisher.live(&self.id, live);
    }

    pub fn activity(&self, activity: Activity) {
        self.live(Live::Activity(activity));
    }

    pub fn paths(&self) -> Arc<Paths> {
        self.current_checkout.get().paths
    }

    pub fn checkpoints(&self) -> Arc<Checkpoints> {
        self.current_checkout.get().checkpoints
    }

    /// The turn that changes are recorded under.
    pub fn turn(&self) -> Seq {
        self.lead_turn.load(Ordering::Relaxed)
    }

    /// From now on, what any agent changes is recorded under `turn`.
    pub fn record_changes_under(&self, turn: Seq) {
        self.lead_turn.fetch_max(turn, Ordering::Relaxed);
    }

    pub fn check_budget(&self) -> Result<(), TurnExit> {
        self.budget.check().map_err(|error| match error {
            BudgetError::Spent => TurnExit(TurnEnd::MaxBudget),
            BudgetError::UnknownPrice => TurnExit::failed(format!(
                "The budget cannot be kept, because the price of {0} is unknown. Set input_price and output_price under [models.\"{0}\"], or drop the budget.",
                self.agent.status().model
            )),
        })
    }

    pub fn window(&self) -> ContextWindow {
        ContextWindow(self.agent.status().context_window)
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, TurnExit> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(TurnExit(TurnEnd::Interrupted)),
            done = work => Ok(done),
        }
    }

    /// Names the file beside the log that holds an entry's text, where the model can read it once it has left the window.
    pub fn blob_path_fn(&self) -> impl Fn(Seq) -> PathBuf + Send + use<> {
        let folder = self.folder.clone();
        let id = self.id.clone();
        move |seq| folder.blob(&id, seq)
    }

    /// The file for any other text of this agent's.
    pub fn named_blob(&self, name: &str) -> PathBuf {
        self.folder.blobs().join(format!("{}-{name}.txt", self.id))
    }
}

/// Writes blobs. One that exists may be linked from a fork, so it is replaced and not written into.
pub async fn write_blobs(copies: Vec<(PathBuf, Arc<str>)>) -> anyhow::Result<()> {
    sys::blocking(|| {
        copies.into_iter().try_for_each(|(path, text)| {
            let _ = std::fs::remove_file(&path);
            let written = files::open_append(&path).and_then(|mut file| file.write_all(text.as_bytes()));
            written.with_context(|| format!("cannot write {}", path.display()))
        })
    })
    .await
}
