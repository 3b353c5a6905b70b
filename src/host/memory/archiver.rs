//! What memory does beside an interactive session: it archives each turn, and catches up on earlier days.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{DigestWriter, MemoryHandle};
use crate::agent::{Agent, Services};
use crate::client::EventStream;
use crate::host::subscription::Subscription;
use crate::memory::{DigestOutcome, Memory};
use crate::protocol::{Body, Event, Notice, Record, RequestMetrics, Source};
use crate::sys::lock;
use crate::sys::text::counted;

/// Closing waits for the last turn to reach the disk, never for a network. This is for a disk that hangs.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

pub struct MemoryArchiver {
    handle: Arc<MemoryHandle>,
    services: Arc<Services>,
    lead: Agent,
    /// What was spent before the first prompt. Logging it at once would leave a session with nothing else in it.
    unlogged: Mutex<Vec<RequestMetrics>>,
    stop: CancellationToken,
    archiving: TaskTracker,
}

impl MemoryArchiver {
    pub fn new(handle: Arc<MemoryHandle>, services: Arc<Services>, lead: Agent) -> Arc<Self> {
        let stop = CancellationToken::new();
        let archiving = TaskTracker::new();
        Arc::new(Self { handle, services, lead, unlogged: Mutex::default(), stop, archiving })
    }

    pub fn start(self: &Arc<Self>, events: Subscription) {
        self.archiving.spawn(self.clone().archive(events));
        let archiver = self.clone();
        tokio::spawn(async move { archiver.stop.run_until_cancelled(archiver.catch_up()).await });
    }

    /// Once the lead has stopped.
    pub async fn close(&self) {
        self.stop.cancel();
        self.archiving.close();
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, self.archiving.wait()).await;
    }

    /// Returns a line that says what it did.
    pub async fn dream(&self) -> Result<String> {
        let memory = self.handle.memory();
        let writer = self.writer();
        let dreamed = async {
            memory.digest(&writer).await.failure.map_or(Ok(()), Err)?;
            memory.dream(&writer).await
        };
        let dreamed = dreamed.await;
        self.charge(&writer);
        Ok(dreamed?.map_or("The dream changed nothing.".to_owned(), |dream| format!("The dream {}.", dream.text)))
    }

    async fn catch_up(&self) {
        let Some(memory) = self.handle.in_use() else { return };
        self.handle.suggest_backend_once();
        let writer = self.writer();
        let notice = digest_and_dream(&memory, &writer).await;
        self.charge(&writer);
        notice.into_iter().for_each(|notice| self.handle.notice_sender.send(notice));
        memory.prepare_search().await;
    }

    async fn archive(self: Arc<Self>, mut events: Subscription) {
        let mut prompts = Vec::new();
        let mut answer = String::new();
        while let Some(Event { agent, body }) = events.next().await {
            let entry = match body {
                Body::Committed(entry) if agent.is_lead() => entry,
                _ => continue,
            };
            self.log_spending();
            match &entry.record {
                Record::Input { input, .. } if input.source == Source::User => prompts.push(input.text.clone()),
                Record::Reply(reply) if !reply.text().trim().is_empty() => answer = reply.text(),
                Record::TurnEnded { .. } => {
                    let prompt = std::mem::take(&mut prompts).join("\n");
                    let answer = std::mem::take(&mut answer);
                    if let Some(memory) = self.handle.in_use().filter(|_| !prompt.is_empty()) {
                        memory.archive(&prompt, &answer).await;
                        tokio::spawn(async move { memory.flush().await });
                    }
                }
                _ => {}
            }
        }
    }

    fn writer(&self) -> DigestWriter {
        let Services { models, budget, .. } = &*self.services;
        DigestWriter::new(models.clone(), self.lead.status().model.clone(), budget.remaining_usd())
    }

    fn charge(&self, writer: &DigestWriter) {
        lock(&self.unlogged).extend(writer.metrics());
        if self.services.lead_turn.load(Ordering::Relaxed) > 0 {
            self.log_spending();
        }
    }

    fn log_spending(&self) {
        lock(&self.unlogged).drain(..).for_each(|metrics| self.lead.record(Record::Aside(metrics)));
    }
}

async fn digest_and_dream(memory: &Memory, writer: &DigestWriter) -> Option<Notice> {
    let DigestOutcome { digests, dream_is_due, failure } = memory.digest(writer).await;
    let dreamed = match failure {
        Some(failure) => Err(failure),
        None if dream_is_due => memory.dream(writer).await,
        None => return None,
    };
    Some(match dreamed {
        Ok(dream) => {
            let digested = (digests > 0).then(|| format!("digested {}", counted(digests, "day")));
            let done = digested.into_iter().chain(dream.map(|dream| dream.text)).reduce(|a, b| format!("{a}, {b}"))?;
            Notice::info(format!("Memory: {done} ({}). /memory shows it.", writer.spend()))
        }
        Err(error) => Notice::info(format!("Memory: {error:#}")),
    })
}
