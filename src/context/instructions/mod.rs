//! User and project instruction files: `AGENTS.md`, `CLAUDE.md`, rules and their imports.
//!
//! They are reread at each turn, and whenever the agent touches a new file. Only new or changed text is sent.

mod imports;
mod loader;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use self::loader::{Document, Loader};
use super::{ContextQuery, ContextSource};
use crate::config::Config;
use crate::policy::Policy;
use crate::protocol::{AgentId, Notice, Record};
use crate::sys::{self, lock};

/// Shared by all agents of a session.
pub struct Instructions {
    config: Arc<Config>,
    policy: Arc<Policy>,
    /// How many files each agent had touched at its last scan.
    seen_counts: Mutex<HashMap<AgentId, usize>>,
    reported: Mutex<Vec<String>>,
}

impl Instructions {
    pub fn new(config: Arc<Config>, policy: Arc<Policy>) -> Self {
        Self { config, policy, seen_counts: Mutex::default(), reported: Mutex::default() }
    }

    /// The names of the files that apply at startup, and warnings about those that failed to load. Blocks.
    pub fn scan(&self) -> (Vec<String>, Vec<Notice>) {
        let loader = Loader::of(&self.config.paths, &self.policy, self.config.trusted, &[]);
        (loader.documents.into_iter().map(|document| document.name).collect(), self.unreported(loader.problems))
    }

    /// Each problem is reported once.
    fn unreported(&self, mut problems: Vec<String>) -> Vec<Notice> {
        let mut reported = lock(&self.reported);
        problems.retain(|problem| !reported.contains(problem));
        reported.extend(problems.iter().cloned());
        problems.into_iter().map(Notice::warning).collect()
    }
}

#[async_trait]
impl ContextSource for Instructions {
    async fn gather(&self, query: &ContextQuery) -> Vec<Record> {
        let seen_before = lock(&self.seen_counts).insert(query.agent.clone(), query.seen.len());
        if !query.fresh && seen_before == Some(query.seen.len()) {
            return Vec::new();
        }
        let paths = query.paths.clone();
        let policy = self.policy.clone();
        let trusted = self.config.trusted;
        let mut touched: Vec<_> = query.seen.keys().cloned().collect();
        touched.sort_unstable();
        let read = move || {
            let Loader { documents, problems, .. } = Loader::of(&paths, &policy, trusted, &touched);
            (documents, problems)
        };
        let (documents, problems) = sys::blocking(read).await;
        let records = documents.iter().filter_map(|Document { name, scope, text }| {
            query.record_if_changed(name, &format!("Follow these instructions{scope}:\n\n{text}"))
        });
        records.chain(self.unreported(problems).into_iter().map(Record::Notice)).collect()
    }
}
