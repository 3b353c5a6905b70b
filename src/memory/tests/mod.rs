mod files;
mod formats;
mod reading;
mod suite;

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{Kind, Memory, RecallScope, Summarizer};
use crate::config::{Config, MemoryBackend};
use crate::sys::clock::Clock;
use crate::sys::lock;

const MONDAY: &str = "2026-03-02";
const WEDNESDAY: &str = "2026-03-04";

/// A test user with one project, on any store.
struct Fixture {
    config: Config,
    memory: Memory,
    warnings: Arc<Mutex<Vec<String>>>,
    _folder: Arc<tempfile::TempDir>,
}

impl Fixture {
    fn new(backend: MemoryBackend) -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let mut config = Config::for_test(folder.path());
        config.settings.memory.user = Some(format!("o'tester:{}", uuid::Uuid::new_v4()));
        if matches!(backend, MemoryBackend::Postgres | MemoryBackend::Redis) {
            let address = given(&format!("LONGREIN_TEST_{}_URL", backend.name().to_uppercase()));
            config.env = [("LONGREIN_MEMORY_URL", address)].into_iter().collect();
        }
        Self::open(config, backend, folder)
    }

    /// As another process would open it, after `change`.
    fn reopen(&self, change: impl FnOnce(&mut Config)) -> Self {
        let mut config = self.config.clone();
        change(&mut config);
        Self::open(config, self.memory.backend, self._folder.clone())
    }

    fn open(config: Config, backend: MemoryBackend, folder: Arc<tempfile::TempDir>) -> Self {
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let received = warnings.clone();
        let warn = Arc::new(move |warning: String| lock(&received).push(warning));
        let memory = Memory::new(&config, backend, vec!["the-providers-own-key".to_owned()], at(MONDAY), warn);
        Self { config, memory, warnings, _folder: folder }
    }

    fn on(&mut self, day: &str) -> &Memory {
        self.memory.clock = at(day);
        &self.memory
    }

    fn project_file(&self, name: impl AsRef<Path>) -> std::path::PathBuf {
        self.config.paths.project.join("memory").join(name)
    }

    async fn recalled(&self) -> String {
        self.memory.recall(RecallScope::Everything).await.unwrap_or_default()
    }

    async fn facts(&self) -> Vec<String> {
        let mut facts: Vec<_> = self.memory.notes().await.of(Kind::Fact).map(|fact| fact.text.clone()).collect();
        facts.sort();
        facts
    }

    async fn found(&self, query: &str) -> Vec<String> {
        let found = self.memory.search(&self.memory.notes().await, query, 10).await;
        found.into_iter().map(|entry| entry.text).collect()
    }

    fn warnings(&self) -> Vec<String> {
        lock(&self.warnings).clone()
    }
}

/// Late in the evening, when it is already the next day in UTC.
fn at(day: &str) -> Clock {
    Clock::fixed(&format!("{day}T23:30:00-08:00[-08:00]"))
}

fn given(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; .ci/suites/memory runs this test"))
}

/// Gives its answers in order, then fails, and keeps what it was sent.
#[derive(Default)]
struct ScriptedModel {
    answers: Vec<String>,
    sent: Mutex<Vec<String>>,
}

impl ScriptedModel {
    fn of(answers: &[&str]) -> Self {
        Self { answers: answers.iter().map(|&answer| answer.to_owned()).collect(), ..Self::default() }
    }

    fn sent(&self) -> String {
        lock(&self.sent).join("\n")
    }
}

#[async_trait]
impl Summarizer for ScriptedModel {
    fn max_input_bytes(&self) -> usize {
        8_000
    }

    async fn write(&self, _: &str, input: String) -> Result<String> {
        let mut sent = lock(&self.sent);
        sent.push(input);
        self.answers.get(sent.len() - 1).cloned().context("there is no model")
    }
}

#[track_caller]
fn check(text: &str, has: &[&str], lacks: &[&str]) {
    has.iter().for_each(|part| assert!(text.contains(part), "{part:?} is missing from:\n{text}"));
    lacks.iter().for_each(|part| assert!(!text.contains(part), "{part:?} is in:\n{text}"));
}
