//! The append-only log that is an agent's only history.
//!
//! A session is a folder: one JSONL file for each agent, and `blobs/` for output too large for a line. [`State`] is a
//! fold over one such file, and changes one way only: [`Journal::append`] writes an entry, then applies it. Resuming
//! applies the same entries with the same code.

mod claude;
mod folder;
mod history;
mod log;
mod state;

use std::path::Path;
use std::sync::Arc;

pub use claude::ClaudeSessions;
pub use folder::{SessionDir, Sessions};
pub use history::{History, Item, Part, estimate_tokens, spec_tokens};
pub use log::{InUse, Syncer};
pub use state::{JOBS_ENDED, Queued, RUN_BY_USER, SessionOptions, State};

use crate::config::Paths;
use crate::protocol::{AgentId, Entry, Notice, Record, SessionSummary, ToolCatalog};
use crate::sys::clock::Clock;
use log::Log;

/// The project's sessions and the folder's Claude Code sessions, the last written first.
pub fn resumable(paths: &Paths) -> Vec<SessionSummary> {
    let mut all: Vec<_> = Sessions::of(&paths.project).list().chain(ClaudeSessions::of(paths).list()).collect();
    all.sort_by_key(|session| std::cmp::Reverse(session.updated));
    all
}

/// One agent's log, open for writing, and the state derived from it.
pub struct Journal {
    log: Log,
    state: State,
    clock: Clock,
    tools: ToolCatalog,
}

impl Journal {
    /// Locks and loads the agent's log, repairing a partial last line. A missing log is created by the first append.
    /// The notices say what was damaged. Fails with [`InUse`] if another process has it open.
    pub fn open(
        folder: &SessionDir,
        agent: &AgentId,
        cwd: &Path,
        clock: Clock,
        tools: ToolCatalog,
    ) -> anyhow::Result<(Self, Vec<Notice>)> {
        let header = log::Header::new(cwd, clock.timestamp());
        let (log, contents) = Log::open(folder.log(agent), header)?;
        Ok((Self { log, state: State::fold(&contents.entries, tools), clock, tools }, contents.damage))
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// On an error neither the file nor the state has changed, and a later append may succeed.
    pub fn append(&mut self, record: Record) -> anyhow::Result<Arc<Entry>> {
        let entry = Entry { seq: self.state.last_seq + 1, at: self.clock.timestamp(), record };
        // A rewind may return to items that were compacted out of memory, so the state is rebuilt from the file.
        let earlier = matches!(entry.record, Record::Rewound { .. }).then(|| self.log.entries()).transpose()?;
        self.log.append(&entry)?;
        match earlier {
            Some(mut entries) => {
                entries.push(entry.clone());
                self.state = State::fold(&entries, self.tools);
            }
            None => self.state.apply(&entry),
        }
        Ok(Arc::new(entry))
    }

    /// A handle that syncs the log to disk from any thread.
    pub fn syncer(&self) -> Syncer {
        self.log.syncer()
    }
}
