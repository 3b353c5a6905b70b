//! A session's checkpoint log: an append-only file of JSON lines, and the state that replaying them gives. This is a
//! stored format.
//!
//! It is also the write-ahead log of a restore. `Restoring` is synced before the first file is written and `Restored`
//! follows the last, so that after a kill in between, the restore can be finished or rolled back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::change::{Blob, Change};
use super::git::Repository;
use super::store::{FileLock, open_private};
use crate::protocol::Seq;

/// Version 1 recorded neither ignored files nor git's own, and had no reviews.
const VERSION: u32 = 2;

/// The index of a record in the log, from 0.
pub type LineNumber = u64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogRecord {
    Version(u32),
    /// A command is about to run.
    Began,
    /// The same for one whose changes the user is to review.
    BeganForReview(PendingReview),
    Ended(LineNumber),
    /// The user has decided on these steps of the command that began there.
    Reviewed {
        began: LineNumber,
        steps: Vec<LineNumber>,
    },
    Step(Step),
    /// The step was recorded ahead of a write that then failed.
    Void(LineNumber),
    /// Where commands' changes are not recorded.
    Gaps(Vec<String>),
    Restoring {
        steps: Vec<LineNumber>,
        changes: Vec<Change>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        moves: Vec<Move>,
        news: String,
    },
    Restored,
    /// The restore failed, and nothing was changed.
    Abandoned,
    Redoing,
    Redone {
        news: String,
    },
    /// The model has been sent all earlier `news`, which are the notices of restores.
    Told,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub turn: Seq,
    /// The changes were found by a scan and not reported by a file tool, so they may not be the agent's.
    pub uncertain: bool,
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Origin::is_call")]
    pub origin: Origin,
    /// The branch that was checked out after the changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The step records the last restore, which reverted what a review rejected. Redoing that restore removes the step.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_restore: bool,
    #[serde(skip)]
    pub undone: bool,
    #[serde(skip)]
    pub reviewed: bool,
}

impl Step {
    /// For changes that have just been made, or are about to be, in the checkout at `root`.
    pub fn new(turn: Seq, changes: Vec<Change>, origin: Origin, root: &Path) -> Self {
        let branch = Repository::at(root).and_then(|repository| repository.branch());
        Self { turn, uncertain: false, changes, origin, branch, is_restore: false, undone: false, reviewed: false }
    }
}

/// What was running at the time of a change. If several were, the earliest variant applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A call that the agent waited for.
    #[default]
    Call,
    Job,
    /// A job that does not end by itself. It outlives many of the user's own edits, so undo leaves its steps out.
    Server,
}

impl Origin {
    fn is_call(&self) -> bool {
        *self == Self::Call
    }
}

/// A command whose changes the user has yet to review.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingReview {
    pub command: String,
    pub origin: Origin,
    /// For a job that began as a call: the line at which the call did. Its review is part of this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<LineNumber>,
    #[serde(skip)]
    pub ended: Option<LineNumber>,
}

/// A rename of a file or folder that has no stored copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub from: PathBuf,
    pub to: PathBuf,
}

impl Move {
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }
}

/// A restore that has not been redone.
pub struct RestoreEntry {
    pub steps: Vec<LineNumber>,
    pub changes: Vec<Change>,
    pub moves: Vec<Move>,
    /// The restore, or its redo, may have been interrupted.
    pub unfinished: bool,
    /// An earlier attempt may have written some of the files.
    resumed: bool,
    /// The step that records this restore, if any.
    own_step: Option<LineNumber>,
}

#[derive(Default)]
pub struct CheckpointLog {
    path: PathBuf,
    root: PathBuf,
    file: Option<Arc<File>>,
    read_to: u64,
    lines: LineNumber,
    version: u32,
    pub steps: BTreeMap<LineNumber, Step>,
    pub restores: Vec<RestoreEntry>,
    /// Commands that are still running, or whose process died.
    pub unended: Vec<LineNumber>,
    /// By the line at which each began.
    pub unreviewed: BTreeMap<LineNumber, PendingReview>,
    pub gaps: Vec<String>,
    pub news: Vec<String>,
    pub is_damaged: bool,
}

impl CheckpointLog {
    pub fn new(path: PathBuf, root: &Path) -> Self {
        Self { path, root: root.to_owned(), ..Self::default() }
    }

    pub fn exists(&self) -> bool {
        self.file.is_some() || self.path.exists()
    }

    pub fn last_written(&self) -> Option<SystemTime> {
        self.file.as_ref()?.metadata().ok()?.modified().ok()
    }

    /// Locks the file, reads any new records and runs `work`. Creates the file if it is missing.
    pub fn locked<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => Arc::new(open_private(&self.path).with_context(|| format!("cannot open {}", self.path.display()))?),
        };
        self.file = Some(file.clone());
        let _guard = FileLock::take(&file)?;
        if file.metadata()?.len() > self.read_to {
            self.read_new_records(&file)?;
        }
        work(self)
    }

    /// Only within [`Self::locked`].
    pub fn append(&mut self, mut line: LogRecord) -> Result<LineNumber> {
        if self.version < VERSION && !matches!(line, LogRecord::Version(_)) {
            self.append(LogRecord::Version(VERSION))?;
        }
        let file = self.file.as_ref().context("the ledger is not open")?;
        for change in line.changes() {
            if let Ok(inside) = change.path.strip_prefix(&self.root) {
                change.path = inside.to_owned();
            }
        }
        let mut bytes = serde_json::to_vec(&line)?;
        bytes.push(b'\n');
        file.write_all_at(&bytes, self.read_to).with_context(|| format!("cannot write {}", self.path.display()))?;
        if matches!(
            line,
            LogRecord::Restoring { .. } | LogRecord::Redoing | LogRecord::Step(Step { uncertain: false, .. })
        ) {
            crate::sys::open_file::sync(file)?;
        }
        self.apply(Some(line), bytes.len());
        Ok(self.lines - 1)
    }

    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        let changes = self.steps.values().flat_map(|step| &step.changes);
        changes
            .flat_map(|change| [change.before, change.after])
            .filter_map(|stored| stored.blob())
            .chain(self.redo_blobs())
    }

    /// What a redo needs.
    pub fn redo_blobs(&self) -> impl Iterator<Item = Blob> {
        let changes = self.restores.iter().flat_map(|restore| &restore.changes);
        changes.flat_map(|change| [change.before, change.after]).filter_map(|stored| stored.blob())
    }

    pub fn last_turn(&self) -> Seq {
        self.steps.values().next_back().map_or(0, |last| last.turn)
    }

    /// The steps that are not undone, oldest first.
    pub fn active_steps(&self) -> impl DoubleEndedIterator<Item = (LineNumber, &Step)> {
        self.steps.iter().filter(|(_, step)| !step.undone).map(|(number, step)| (*number, step))
    }

    /// The steps that wait for the review of the command that began at this line.
    pub fn steps_to_review(&self, began: LineNumber) -> Vec<LineNumber> {
        let Some(command) = self.unreviewed.get(&began) else { return Vec::new() };
        let steps = self.steps.range(command.continues.unwrap_or(began)..command.ended.unwrap_or(LineNumber::MAX));
        steps.filter(|(_, step)| step.uncertain && !step.reviewed && !step.undone).map(|(number, _)| *number).collect()
    }

    fn read_new_records(&mut self, mut file: &File) -> Result<()> {
        file.seek(SeekFrom::Start(self.read_to))?;
        let mut reader = BufReader::new(file);
        let mut bytes = Vec::new();
        while reader.read_until(b'\n', &mut bytes)? > 0 {
            if !bytes.ends_with(b"\n") {
                return Ok(file.set_len(self.read_to)?);
            }
            let line = serde_json::from_slice(&bytes).ok();
            ensure!(
                !matches!(line, Some(LogRecord::Version(version)) if version > VERSION),
                "the checkpoints were written by a newer longrein; upgrade it"
            );
            self.apply(line, bytes.len());
            bytes.clear();
        }
        Ok(())
    }

    fn apply(&mut self, line: Option<LogRecord>, length: usize) {
        let number = self.lines;
        (self.lines, self.read_to) = (number + 1, self.read_to + length as u64);
        let Some(mut line) = line else {
            self.is_damaged = true;
            return;
        };
        for change in line.changes() {
            change.path = self.root.join(&change.path);
        }
        match line {
            LogRecord::Version(version) => self.version = version,
            LogRecord::Began => self.unended.push(number),
            LogRecord::BeganForReview(command) => {
                self.unended.push(number);
                self.unreviewed.retain(|began, _| Some(*began) != command.continues);
                self.unreviewed.insert(number, command);
            }
            LogRecord::Ended(began) => {
                self.unended.retain(|line| *line != began);
                self.unreviewed.entry(began).and_modify(|command| command.ended = Some(number));
                if self.steps_to_review(began).is_empty() {
                    self.unreviewed.remove(&began);
                }
            }
            LogRecord::Reviewed { began, steps } => {
                self.unreviewed.remove(&began);
                for step in steps {
                    self.steps.entry(step).and_modify(|step| step.reviewed = true);
                }
            }
            LogRecord::Step(step) => {
                if let Some(last) = self.restores.last_mut().filter(|_| step.is_restore) {
                    last.own_step = Some(number);
                }
                self.steps.insert(number, step);
            }
            LogRecord::Void(step) => drop(self.steps.remove(&step)),
            LogRecord::Gaps(gaps) => self.gaps = gaps,
            LogRecord::Restoring { steps, changes, moves, news } => {
                self.news.push(news);
                match self.restores.last_mut().filter(|last| last.unfinished && last.steps == steps) {
                    Some(last) => {
                        last.changes.extend(changes);
                        last.moves.extend(moves);
                        last.resumed = true;
                    }
                    None => self.restores.push(RestoreEntry {
                        steps,
                        changes,
                        moves,
                        unfinished: true,
                        resumed: false,
                        own_step: None,
                    }),
                }
            }
            LogRecord::Restored => self.mark_last(true),
            LogRecord::Abandoned => {
                self.news.pop();
                self.restores.pop_if(|last| !last.resumed);
            }
            LogRecord::Redoing => self.mark_last(false),
            LogRecord::Redone { news } => {
                self.news.push(news);
                if let Some(step) = self.restores.pop().and_then(|last| last.own_step) {
                    self.steps.remove(&step);
                }
            }
            LogRecord::Told => self.news.clear(),
        }
    }

    fn mark_last(&mut self, undone: bool) {
        let Some(last) = self.restores.last_mut() else { return };
        last.unfinished = !undone;
        for number in &last.steps {
            self.steps.entry(*number).and_modify(|step| step.undone = undone);
        }
    }
}

impl LogRecord {
    fn changes(&mut self) -> &mut [Change] {
        match self {
            Self::Step(Step { changes, .. }) | Self::Restoring { changes, .. } => changes,
            _ => &mut [],
        }
    }
}
