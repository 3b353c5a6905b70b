//! Which commands are running, and what they have changed that is not in the log yet.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use anyhow::Result;

use super::Storage;
use super::change::Change;
use super::log::{CheckpointLog, LineNumber, LogRecord, Origin, Step};
use crate::protocol::Seq;

#[derive(Default)]
pub struct Recorder {
    root: PathBuf,
    watches: Vec<Weak<WatchedCommand>>,
    /// The review claims of this run, by the line at which each command began. A live reference means that it is held.
    pub claims: HashMap<LineNumber, Weak<LineNumber>>,
    /// What changed under a watch, and has not been reported.
    pub pending: Vec<Change>,
    /// How many of those are in the log already.
    saved: usize,
    /// What file tools wrote in this run, also while nothing is recorded.
    pub by_tools: BTreeSet<PathBuf>,
    /// Files that file tools wrote, to pass to the tracker at the next scan. `None` until those of earlier runs are
    /// loaded.
    pub newly_written: Option<Vec<PathBuf>>,
    pub turn: Seq,
    /// When the last scan began.
    pub last_scan: Option<SystemTime>,
    /// The session-wide warnings already given, so that each appears once.
    pub warned: HashSet<String>,
}

/// A running command.
pub struct WatchedCommand {
    pub origin: Origin,
    pub is_reviewed: bool,
    /// `None` if the log could not be written.
    pub began: Option<LineNumber>,
    /// The length of [`Storage::recent`] when it began.
    pub position: u64,
}

impl Recorder {
    pub fn new(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    /// The command counts as running for as long as the result is kept.
    pub fn add(&mut self, watched: WatchedCommand) -> Arc<WatchedCommand> {
        let watched = Arc::new(watched);
        self.watches.retain(|watch| watch.strong_count() > 0);
        self.watches.push(Arc::downgrade(&watched));
        watched
    }

    /// The oldest first.
    pub fn running(&self) -> impl DoubleEndedIterator<Item = Arc<WatchedCommand>> {
        self.watches.iter().filter_map(Weak::upgrade)
    }

    pub fn is_watching(&self) -> bool {
        self.running().next().is_some()
    }

    /// Puts the pending changes in the log. They are still to be reported if a call made them.
    pub fn save(&mut self, log: &mut CheckpointLog, storage: &Storage) -> Result<()> {
        let origin = self.running().map(|watch| watch.origin).min().unwrap_or_default();
        let changes = self.pending.get(self.saved..).unwrap_or_default().to_vec();
        self.record(log, storage, changes, Some(origin))?;
        if origin != Origin::Call {
            self.pending.clear();
        }
        self.saved = self.pending.len();
        Ok(())
    }

    /// Like [`Self::save`], and marks the changes as reported.
    pub fn flush(&mut self, log: &mut CheckpointLog, storage: &Storage) -> Result<()> {
        self.save(log, storage)?;
        self.pending.clear();
        self.saved = 0;
        Ok(())
    }

    /// Adds a step, unless there are no changes. `seen_under` is `None` for what a file tool writes.
    pub fn record(
        &self,
        log: &mut CheckpointLog,
        storage: &Storage,
        changes: Vec<Change>,
        seen_under: Option<Origin>,
    ) -> Result<Option<LineNumber>> {
        if changes.is_empty() {
            return Ok(None);
        }
        storage.recent.add(&changes);
        // A job that outlives its turn must not log changes under a turn earlier than the last logged one.
        let turn = self.turn.max(log.last_turn());
        let step = Step {
            uncertain: seen_under.is_some(),
            ..Step::new(turn, changes, seen_under.unwrap_or_default(), &self.root)
        };
        log.append(LogRecord::Step(step)).map(Some)
    }
}
