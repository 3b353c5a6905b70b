//! Tells the lead what is remembered: chosen once for a session, and repeated from its log when it leaves the window.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::MemoryHandle;
use crate::context::{ContextQuery, ContextSource};
use crate::memory::RecallScope;
use crate::protocol::{AgentId, Input, Record, Source};
use crate::session::SessionDir;
use crate::sys;

const LABEL: &str = "memory";

pub struct Recall {
    handle: Arc<MemoryHandle>,
    folder: SessionDir,
    reach: RecallScope,
    had_nothing: AtomicBool,
}

/// How a session began.
enum InitialRecall {
    NotYet,
    WithoutNotes,
    With(Date, Arc<str>),
}

impl Recall {
    pub fn new(handle: Arc<MemoryHandle>, folder: SessionDir, after_clear: bool) -> Arc<Self> {
        let reach = if after_clear { RecallScope::FactsAndDigests } else { RecallScope::Everything };
        Arc::new(Self { handle, folder, reach, had_nothing: AtomicBool::new(false) })
    }
}

#[async_trait]
impl ContextSource for Recall {
    async fn gather(&self, query: &ContextQuery) -> Vec<Record> {
        let is_due = query.fresh && !query.has(LABEL) && !self.had_nothing.load(Ordering::Relaxed);
        let Some(memory) = self.handle.in_use().filter(|_| is_due) else { return Vec::new() };
        let folder = self.folder.clone();
        let notes = match sys::blocking(move || initial_recall(&folder)).await {
            InitialRecall::NotYet => memory.recall(self.reach).await,
            InitialRecall::WithoutNotes => {
                self.had_nothing.store(true, Ordering::Relaxed);
                None
            }
            InitialRecall::With(day, notes) => Some(memory.recall_again(day, &notes).await),
        };
        notes.map(|notes| ContextQuery::record(LABEL, notes)).into_iter().collect()
    }
}

fn initial_recall(folder: &SessionDir) -> InitialRecall {
    let mut entries = folder.entries(&AgentId::lead()).into_iter().flatten().map_while(Result::ok);
    let start = entries.find_map(|entry| match entry.record {
        Record::Input { input: Input { source: Source::Context { label }, text, .. }, .. } if label == LABEL => {
            Some(InitialRecall::With(entry.at.to_zoned_datetime(TimeZone::system()).date(), text))
        }
        Record::Reply(_) => Some(InitialRecall::WithoutNotes),
        _ => None,
    });
    start.unwrap_or(InitialRecall::NotYet)
}
