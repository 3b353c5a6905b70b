//! Which commands are running, and what they have changed that is not in the ledger yet.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use anyhow::Result;

use super::Shelf;
use super::kept::Change;
use super::ledger::{Ledger, Line, LineNumber, Origin, Step};
use crate::protocol::Seq;

#[derive(Default)]
pub struct Recorder {
    root: PathBuf,
    watches: Vec<Weak<Watched>>,
    /// The reviews of this run's commands, by the line at which each began. One that is alive is somebody's task.
    pub claims: HashMap<LineNumber, Weak<LineNumber>>,
    /// What changed under a watch, and has not been reported.
    pub pending: Vec<Change>,
    /// How many of those are in the ledger already.
    saved: usize,
    /// What file tools wrote in this run, also while nothing is recorded.
    pub by_tools: BTreeSet<PathBuf>,
    /// What file tools wrote since the tracker last heard. `None` until it has heard of earlier runs.
    pub to_follow: Option<Vec<PathBuf>>,
    pub turn: Seq,
    /// When the last survey began.
    pub surveyed: Option<SystemTime>,
    /// Warnings about the session as a whole are given once.
    pub warned: HashSet<String>,
}

/// A running command.
pub struct Watched {
    pub origin: Origin,
    pub is_reviewed: bool,
    /// `None` if the ledger could not be written.
    pub began: Option<LineNumber>,
    /// In [`Shelf::recent`], when it began.
    pub position: u64,
}

impl Recorder {
    pub fn new(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    /// The command counts as running for as long as the result is kept.
    pub fn add(&mut self, watched: Watched) -> Arc<Watched> {
        let watched = Arc::new(watched);
        self.watches.retain(|watch| watch.strong_count() > 0);
        self.watches.push(Arc::downgrade(&watched));
        watched
    }

    /// The oldest first.
    pub fn running(&self) -> impl DoubleEndedIterator<Item = Arc<Watched>> {
        self.watches.iter().filter_map(Weak::upgrade)
    }

    pub fn is_watching(&self) -> bool {
        self.running().next().is_some()
    }

    /// Puts the pending changes in the ledger. They are still to be reported if a call made them.
    pub fn save(&mut self, ledger: &mut Ledger, shelf: &Shelf) -> Result<()> {
        let origin = self.running().map(|watch| watch.origin).min().unwrap_or_default();
        let changes = self.pending.get(self.saved..).unwrap_or_default().to_vec();
        self.record(ledger, shelf, changes, Some(origin))?;
        if origin != Origin::Call {
            self.pending.clear();
        }
        self.saved = self.pending.len();
        Ok(())
    }

    /// The same, and they count as reported.
    pub fn flush(&mut self, ledger: &mut Ledger, shelf: &Shelf) -> Result<()> {
        self.save(ledger, shelf)?;
        self.pending.clear();
        self.saved = 0;
        Ok(())
    }

    /// Adds a step, unless there are no changes. `seen_under` is `None` for what a file tool writes.
    pub fn record(
        &self,
        ledger: &mut Ledger,
        shelf: &Shelf,
        changes: Vec<Change>,
        seen_under: Option<Origin>,
    ) -> Result<Option<LineNumber>> {
        if changes.is_empty() {
            return Ok(None);
        }
        shelf.recent.add(&changes);
        // A job that outlives its turn must not slip changes in beneath those of a later one.
        let turn = self.turn.max(ledger.last_turn());
        let step = Step {
            uncertain: seen_under.is_some(),
            ..Step::new(turn, changes, seen_under.unwrap_or_default(), &self.root)
        };
        ledger.append(Line::Step(step)).map(Some)
    }
}
