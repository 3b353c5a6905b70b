//! Where entries are kept.

mod files;
mod inmem;
mod none;
mod postgres;
mod redis;

use anyhow::{Context, Result};
use async_trait::async_trait;
use reqwest::Url;

use super::entry::{Change, Entry, Scope};
use super::secrets::URL_VARIABLE;
use crate::config::{Config, MemoryBackend};
use crate::sys::text;

/// One user's global entries, and their entries for one project. Other processes may use the store concurrently.
#[async_trait]
pub trait Store: Send + Sync {
    /// A short description, without any password.
    fn location(&self) -> String;

    async fn append(&self, changes: &[Change]) -> Result<()>;

    /// In any order.
    async fn load(&self) -> Result<Loaded>;

    async fn reset(&self) -> Result<()>;

    async fn vector_keys(&self) -> Result<Vec<String>>;

    /// Vectors are normalised, stored by project, and can always be recomputed.
    async fn put_vectors(&self, vectors: &[(String, Vec<f32>)]) -> Result<()>;

    async fn remove_vectors(&self, keys: &[String]) -> Result<()>;

    /// The keys of the vectors most like this one, with their cosines, the best first.
    async fn nearest(&self, to: &[f32], limit: usize) -> Result<Vec<(String, f32)>>;
}

#[derive(Default)]
pub struct Loaded {
    pub entries: Vec<Entry>,
    /// Unreadable entries, each with its location.
    pub damage: Vec<String>,
}

/// Connects to nothing yet.
pub fn open(config: &Config, backend: MemoryBackend, address: Option<&str>) -> Box<dyn Store> {
    match backend {
        MemoryBackend::Files => Box::new(files::FileStore::new(&config.paths)),
        MemoryBackend::Postgres => Box::new(postgres::Postgres::new(Account::new(config, address))),
        MemoryBackend::Redis => Box::new(self::redis::Redis::new(Account::new(config, address))),
        MemoryBackend::Inmem => Box::new(inmem::InMemory::default()),
        MemoryBackend::None => Box::new(none::NullStore),
    }
}

impl Loaded {
    fn add(&mut self, json: &[u8], location: impl FnOnce() -> String) {
        match serde_json::from_slice(json) {
            Ok(entry) => self.entries.push(entry),
            Err(error) => self.damage.push(text::one_line(&format!("{}, which is damaged ({error})", location()), 400)),
        }
    }
}

/// The database address, user and project. It holds a password, so it has no `Debug`.
struct Account {
    address: Option<String>,
    user: String,
    project: String,
}

impl Account {
    fn new(config: &Config, address: Option<&str>) -> Self {
        let name = |path: &std::path::Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let login = || config.env.get("USER").map_or_else(|| name(&config.paths.home), str::to_owned);
        Self {
            address: address.map(str::to_owned),
            user: config.settings.memory.user.clone().unwrap_or_else(login),
            project: name(&config.paths.project),
        }
    }

    fn address(&self, example: &str) -> Result<&str> {
        self.address.as_deref().with_context(|| format!("it has no address; set {URL_VARIABLE}, such as to {example}"))
    }

    fn location(&self, kind: &str) -> String {
        // With a stray slash in the password, what parses as the host and port is part of the password.
        let url = self.address.as_deref().and_then(|address| Url::parse(address).ok());
        let url = url.filter(|url| !url.as_str().contains('@') || url.authority().contains('@'));
        let host = url.as_ref().and_then(|url| url.authority().rsplit('@').next()).filter(|host| !host.is_empty());
        host.map_or_else(|| kind.to_owned(), |host| format!("{kind} at {host}"))
    }

    /// The user's own entries are filed under no project.
    fn project_of(&self, scope: Scope) -> &str {
        if scope == Scope::User { "" } else { &self.project }
    }
}

/// [`Store::nearest`], for a store that cannot compare vectors itself.
fn nearest_of(vectors: impl Iterator<Item = (String, Vec<f32>)>, to: &[f32], limit: usize) -> Vec<(String, f32)> {
    let cosine = |vector: Vec<f32>| vector.iter().zip(to).map(|(one, other)| one * other).sum::<f32>();
    let comparable = vectors.filter(|(_, vector)| vector.len() == to.len());
    let mut found: Vec<_> = comparable.map(|(key, vector)| (key, cosine(vector))).collect();
    found.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    found.truncate(limit);
    found
}

fn vector_bytes(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|part| part.to_le_bytes()).collect()
}

fn vector_of(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|part| f32::from_le_bytes(*part)).collect()
}
