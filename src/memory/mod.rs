//! What longrein knows of the user and the project from one session to the next.
//!
//! A [`Store`] only keeps entries. Everything else is done here, and so is the same on every store: conversations are
//! archived by day and digested (`days`), digests are distilled into facts (`dream`), and a session starts with a
//! selection of all three (`recall`). Entries are few enough to be loaded whole for each question, so nothing is
//! cached, and what a person or another process has changed counts at once.
//!
//! A change for a database goes to an outbox on disk first. So neither an outage nor an exit has to wait for it.

mod days;
mod dream;
mod embedder;
mod entry;
mod facts;
mod notes;
mod outbox;
mod recall;
mod search;
mod secrets;
mod store;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use jiff::civil::Date;

pub use days::DigestOutcome;
pub use entry::{Entry, Kind, Scope};
pub use notes::Notes;
pub use recall::RecallScope;
pub use secrets::{SECRET_VARIABLES, secrets_in};

use self::embedder::Embedder;
use self::entry::Change;
use self::outbox::Outbox;
use self::store::{Loaded, Store};
use crate::config::{Config, MemoryBackend};
use crate::sys::clock::Clock;
use crate::sys::keys::Redactor;
use crate::sys::lock;

/// How long a database has to answer.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to skip a database after it fails, so that an outage does not cost a timeout at every step.
const OUTAGE_RETRY_DELAY: Duration = Duration::from_secs(60);

pub struct Memory {
    pub backend: MemoryBackend,
    store: Box<dyn Store>,
    /// Only a database has one.
    outbox: Option<Outbox>,
    embedder: Option<Embedder>,
    keys: Redactor,
    clock: Clock,
    retention_days: u32,
    /// Held by the one process that is digesting this project's days.
    digest_lock: PathBuf,
    warn: Warn,
    warned: Mutex<HashSet<String>>,
    /// When the database last failed, and how.
    outage: Mutex<Option<(Instant, String)>>,
}

pub type Warn = Arc<dyn Fn(String) + Send + Sync>;

/// The model that writes digests and dreams.
#[async_trait]
pub trait Summarizer: Send + Sync {
    /// The most input that one request may hold.
    fn max_input_bytes(&self) -> usize;

    async fn write(&self, instructions: &str, input: String) -> Result<String>;
}

impl Memory {
    /// Touches neither disk nor network. `keys` are texts that must never be stored.
    pub fn new(config: &Config, backend: MemoryBackend, keys: Vec<String>, clock: Clock, warn: Warn) -> Self {
        let is_database = matches!(backend, MemoryBackend::Postgres | MemoryBackend::Redis);
        let folder = &config.paths.project;
        Self {
            backend,
            store: store::open(config, backend, config.env.get(secrets::URL_VARIABLE)),
            outbox: is_database.then(|| Outbox::new(folder.join(format!("memory-outbox-{}", backend.name())))),
            embedder: Embedder::new(config),
            keys: Redactor::new(keys.into_iter().chain(secrets_in(&config.env))),
            clock,
            retention_days: config.settings.memory.retention_days,
            digest_lock: folder.join("memory-upkeep.lock"),
            warn,
            warned: Mutex::default(),
            outage: Mutex::default(),
        }
    }

    /// The store in a few words, without any password.
    pub fn location(&self) -> String {
        self.store.location()
    }

    /// Loads all entries. If the store is unreadable, it loads only those in the outbox.
    pub async fn notes(&self) -> Notes {
        self.notes_with_timeout(STORE_TIMEOUT).await
    }

    /// Why the store cannot be used, if it cannot. Nobody is warned.
    pub async fn check(&self) -> Option<anyhow::Error> {
        self.with_store(STORE_TIMEOUT, self.store.load()).await.err()
    }

    /// Changes no entry.
    pub async fn check_writable(&self) -> Result<()> {
        self.with_store(STORE_TIMEOUT, self.store.append(&[])).await
    }

    /// Erases the user's facts, and all of this project's memory.
    pub async fn reset(&self) -> Result<()> {
        self.with_store(STORE_TIMEOUT, async {
            self.deliver().await?;
            self.store.reset().await
        })
        .await
    }

    /// Adds all that is here to another store, and returns the number of entries.
    pub async fn copy_to(&self, config: &Config, backend: MemoryBackend) -> Result<usize> {
        let address = config.env.get(secrets::COPY_URL_VARIABLE).or(config.env.get(secrets::URL_VARIABLE));
        let target = store::open(config, backend, address);
        let ours = self.notes().await.checked()?.entries;
        let failed = |error| self.describe_error(&*target, &error);
        let theirs = with_timeout(STORE_TIMEOUT, target.load()).await.map_err(failed)?.entries;
        // A fact that either store has forgotten must not come back from the other.
        let gone_here = notes::forgotten_ids(&ours);
        let gone_there = notes::forgotten_ids(&theirs);
        let removals = theirs.iter().filter(|entry| gone_here.contains(entry.id.as_str())).cloned().map(Change::Remove);
        let copies = ours.iter().filter(|entry| !gone_there.contains(entry.id.as_str())).cloned().map(Change::Put);
        let changes: Vec<_> = removals.chain(copies).collect();
        for batch in changes.chunks(1_000) {
            with_timeout(STORE_TIMEOUT * 6, target.append(batch)).await.map_err(failed)?;
        }
        Ok(changes.iter().filter_map(Change::put).count())
    }

    async fn notes_with_timeout(&self, limit: Duration) -> Notes {
        let loading = self.with_store(limit, async {
            let refusal = self.deliver().await.err();
            let mut loaded = self.store.load().await?;
            if let Some(error) = refusal {
                self.warn_of_delay(&self.describe_error(&*self.store, &error));
                self.add_undelivered(&mut loaded).await;
            }
            Ok(loaded)
        });
        let (loaded, failure) = match loading.await {
            Ok(loaded) => (loaded, None),
            Err(error) => {
                let consequence = match self.outbox {
                    Some(_) => "Work goes on, and what is saved meanwhile is delivered later",
                    None => "Work goes on without it",
                };
                self.warn_once("store", format!("Memory: {error}. {consequence}."));
                let mut loaded = Loaded::default();
                self.add_undelivered(&mut loaded).await;
                (loaded, Some(error.to_string()))
            }
        };
        if let Some(first) = loaded.damage.first() {
            let more =
                if loaded.damage.len() > 1 { format!(", and {} more", loaded.damage.len() - 1) } else { "".into() };
            self.warn_once(first, format!("Memory: skipped {first}{more}."));
        }
        Notes::new(loaded, failure, self.today(), self.retention_days)
    }

    /// Applies the outbox's pending changes to `loaded`.
    async fn add_undelivered(&self, loaded: &mut Loaded) {
        let Some(outbox) = &self.outbox else { return };
        let waiting = outbox.waiting().await;
        let changed: HashSet<_> = waiting.changes.iter().map(|change| &change.entry().id).collect();
        loaded.entries.retain(|entry| !changed.contains(&entry.id));
        loaded.entries.extend(Change::last_of_each(&waiting.changes).filter_map(Change::put).cloned());
        loaded.damage.extend(waiting.damage);
    }

    /// Returns whether the store has the changes. If not, they are safe in the outbox.
    async fn apply(&self, changes: Vec<Change>) -> Result<bool> {
        self.persist(changes).await?;
        Ok(self.flush().await)
    }

    /// Writes changes to disk, without waiting for the network.
    async fn persist(&self, changes: Vec<Change>) -> Result<()> {
        match &self.outbox {
            _ if changes.is_empty() => Ok(()),
            Some(outbox) => outbox.add(changes).await,
            None => self.with_store(STORE_TIMEOUT, self.store.append(&changes)).await,
        }
    }

    /// Delivers what waits in the outbox, and returns whether that worked.
    pub async fn flush(&self) -> bool {
        // A rejected write is not an outage: the store may still be readable.
        let answered = self.with_store(STORE_TIMEOUT, async { Ok(self.deliver().await) }).await;
        let delivered = answered.and_then(|answer| answer.map_err(|error| self.describe_error(&*self.store, &error)));
        delivered.inspect_err(|error| self.warn_of_delay(error)).is_ok()
    }

    fn warn_of_delay(&self, error: &anyhow::Error) {
        self.warn_once("store", format!("Memory: {error}. What is saved meanwhile is delivered later."));
    }

    async fn deliver(&self) -> Result<()> {
        let Some(outbox) = &self.outbox else { return Ok(()) };
        for damage in outbox.deliver(&*self.store).await? {
            self.warn_once(&damage, format!("Memory: skipped {damage}."));
        }
        Ok(())
    }

    /// Runs a store operation. For a database it applies the timeout and tracks outages. Errors name the store, and
    /// hold no secret.
    async fn with_store<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.outbox.is_none() {
            return work.await.map_err(|error| self.describe_error(&*self.store, &error));
        }
        let outage = lock(&self.outage).clone();
        if let Some((_, failure)) = outage.filter(|(since, _)| since.elapsed() < OUTAGE_RETRY_DELAY) {
            return Err(anyhow!(failure));
        }
        let done = with_timeout(limit, work).await.map_err(|error| self.describe_error(&*self.store, &error));
        *lock(&self.outage) = done.as_ref().err().map(|failure| (Instant::now(), failure.to_string()));
        done
    }

    fn describe_error(&self, store: &dyn Store, error: &anyhow::Error) -> anyhow::Error {
        anyhow!("cannot use {}: {}", store.location(), self.keys.redact(&format!("{error:#}")))
    }

    fn redact(&self, text: &str) -> String {
        secrets::redact(&self.keys.redact(text)).into_owned()
    }

    fn warn_once(&self, about: &str, warning: String) {
        if lock(&self.warned).insert(about.to_owned()) {
            (self.warn)(warning);
        }
    }

    fn today(&self) -> Date {
        self.clock.now().date()
    }

    /// A new entry dated today, with an id that sorts by time.
    fn event(&self, kind: Kind, text: String) -> Entry {
        let now = self.clock.now();
        let id = format!("{:011x}{:05x}", now.timestamp().as_millisecond(), fastrand::u32(..1 << 20));
        Entry { id, kind, scope: Scope::Project, day: now.date(), text, dream: None }
    }
}

async fn with_timeout<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow!("no answer in {limit:?}")))
}
