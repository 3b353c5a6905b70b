//! What one session changed and took back: an append-only file of JSON lines, and the state that they add up to.
//!
//! It is also the journal of a restore. `Restoring` is synced before the first file is written and `Restored` follows
//! the last, so that after a kill in between, the restore can be finished or taken back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::git::Repository;
use super::kept::{Blob, Change};
use super::store::{Held, open_private};
use crate::protocol::Seq;

/// Version 1 recorded neither ignored files nor git's own, and had no reviews.
const VERSION: u32 = 2;

/// The number of a line in the ledger, from 0.
pub type LineNumber = u64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Version(u32),
    /// A command is about to run.
    Began,
    /// The same for one whose changes the user is to review.
    BeganForReview(Reviewable),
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
    /// The model has had the news.
    Told,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub turn: Seq,
    pub uncertain: bool,
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Origin::is_call")]
    pub origin: Origin,
    /// What was checked out afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// It is what the last restore did: the take-back of a review. A redo of that removes it.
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

/// What was running when a change came about. Where several were, the first in this order counts.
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

/// A command whose changes wait for the user.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reviewable {
    pub command: String,
    pub origin: Origin,
    /// For a job that began as a call: the line at which the call did. Its review is part of this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<LineNumber>,
    #[serde(skip)]
    pub ended: Option<LineNumber>,
}

/// A rename of something of which there is no copy.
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

/// A restore that has not been taken back.
pub struct Restoration {
    pub steps: Vec<LineNumber>,
    pub changes: Vec<Change>,
    pub moves: Vec<Move>,
    /// It, or the taking back of it, may have stopped halfway.
    pub unfinished: bool,
    /// An earlier attempt may have written some of the files.
    resumed: bool,
    /// The step that stands for it, if one does.
    own_step: Option<LineNumber>,
}

#[derive(Default)]
pub struct Ledger {
    path: PathBuf,
    root: PathBuf,
    file: Option<Arc<File>>,
    read_to: u64,
    lines: LineNumber,
    version: u32,
    pub steps: BTreeMap<LineNumber, Step>,
    pub restorations: Vec<Restoration>,
    /// Commands that are still running, or whose process died.
    pub unended: Vec<LineNumber>,
    /// By the line at which each began.
    pub unreviewed: BTreeMap<LineNumber, Reviewable>,
    pub gaps: Vec<String>,
    pub news: Vec<String>,
    pub is_damaged: bool,
}

impl Ledger {
    pub fn new(path: PathBuf, root: &Path) -> Self {
        Self { path, root: root.to_owned(), ..Self::default() }
    }

    pub fn exists(&self) -> bool {
        self.file.is_some() || self.path.exists()
    }

    pub fn last_written(&self) -> Option<SystemTime> {
        self.file.as_ref()?.metadata().ok()?.modified().ok()
    }

    /// Runs `work` on the latest state, with other processes kept out. Creates the file if need be.
    pub fn locked<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => Arc::new(open_private(&self.path).with_context(|| format!("cannot open {}", self.path.display()))?),
        };
        self.file = Some(file.clone());
        let _held = Held::take(&file)?;
        if file.metadata()?.len() > self.read_to {
            self.catch_up(&file)?;
        }
        work(self)
    }

    /// Only within [`Self::locked`].
    pub fn append(&mut self, mut line: Line) -> Result<LineNumber> {
        if self.version < VERSION && !matches!(line, Line::Version(_)) {
            self.append(Line::Version(VERSION))?;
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
        if matches!(line, Line::Restoring { .. } | Line::Redoing | Line::Step(Step { uncertain: false, .. })) {
            file.sync_data()?;
        }
        self.apply(Some(line), bytes.len());
        Ok(self.lines - 1)
    }

    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        let changes = self.steps.values().flat_map(|step| &step.changes);
        changes.flat_map(|change| [change.before, change.after]).filter_map(|kept| kept.blob()).chain(self.redo_blobs())
    }

    /// What a redo needs.
    pub fn redo_blobs(&self) -> impl Iterator<Item = Blob> {
        let changes = self.restorations.iter().flat_map(|restoration| &restoration.changes);
        changes.flat_map(|change| [change.before, change.after]).filter_map(|kept| kept.blob())
    }

    pub fn last_turn(&self) -> Seq {
        self.steps.values().next_back().map_or(0, |last| last.turn)
    }

    /// The steps that are not undone, oldest first.
    pub fn standing(&self) -> impl DoubleEndedIterator<Item = (LineNumber, &Step)> {
        self.steps.iter().filter(|(_, step)| !step.undone).map(|(number, step)| (*number, step))
    }

    /// The steps that wait for the review of the command that began at this line.
    pub fn steps_to_review(&self, began: LineNumber) -> Vec<LineNumber> {
        let Some(command) = self.unreviewed.get(&began) else { return Vec::new() };
        let steps = self.steps.range(command.continues.unwrap_or(began)..command.ended.unwrap_or(LineNumber::MAX));
        steps.filter(|(_, step)| step.uncertain && !step.reviewed && !step.undone).map(|(number, _)| *number).collect()
    }

    fn catch_up(&mut self, mut file: &File) -> Result<()> {
        file.seek(SeekFrom::Start(self.read_to))?;
        let (mut reader, mut bytes) = (BufReader::new(file), Vec::new());
        while reader.read_until(b'\n', &mut bytes)? > 0 {
            if !bytes.ends_with(b"\n") {
                return Ok(file.set_len(self.read_to)?);
            }
            let line = serde_json::from_slice(&bytes).ok();
            ensure!(
                !matches!(line, Some(Line::Version(version)) if version > VERSION),
                "the checkpoints were written by a newer longrein; upgrade it"
            );
            self.apply(line, bytes.len());
            bytes.clear();
        }
        Ok(())
    }

    fn apply(&mut self, line: Option<Line>, length: usize) {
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
            Line::Version(version) => self.version = version,
            Line::Began => self.unended.push(number),
            Line::BeganForReview(command) => {
                self.unended.push(number);
                self.unreviewed.retain(|began, _| Some(*began) != command.continues);
                self.unreviewed.insert(number, command);
            }
            Line::Ended(began) => {
                self.unended.retain(|line| *line != began);
                self.unreviewed.entry(began).and_modify(|command| command.ended = Some(number));
                if self.steps_to_review(began).is_empty() {
                    self.unreviewed.remove(&began);
                }
            }
            Line::Reviewed { began, steps } => {
                self.unreviewed.remove(&began);
                for step in steps {
                    self.steps.entry(step).and_modify(|step| step.reviewed = true);
                }
            }
            Line::Step(step) => {
                if let Some(last) = self.restorations.last_mut().filter(|_| step.is_restore) {
                    last.own_step = Some(number);
                }
                self.steps.insert(number, step);
            }
            Line::Void(step) => drop(self.steps.remove(&step)),
            Line::Gaps(gaps) => self.gaps = gaps,
            Line::Restoring { steps, changes, moves, news } => {
                self.news.push(news);
                match self.restorations.last_mut().filter(|last| last.unfinished && last.steps == steps) {
                    Some(last) => {
                        last.changes.extend(changes);
                        last.moves.extend(moves);
                        last.resumed = true;
                    }
                    None => self.restorations.push(Restoration {
                        steps,
                        changes,
                        moves,
                        unfinished: true,
                        resumed: false,
                        own_step: None,
                    }),
                }
            }
            Line::Restored => self.mark_last(true),
            Line::Abandoned => {
                self.news.pop();
                self.restorations.pop_if(|last| !last.resumed);
            }
            Line::Redoing => self.mark_last(false),
            Line::Redone { news } => {
                self.news.push(news);
                if let Some(step) = self.restorations.pop().and_then(|last| last.own_step) {
                    self.steps.remove(&step);
                }
            }
            Line::Told => self.news.clear(),
        }
    }

    fn mark_last(&mut self, undone: bool) {
        let Some(last) = self.restorations.last_mut() else { return };
        last.unfinished = !undone;
        for number in &last.steps {
            self.steps.entry(*number).and_modify(|step| step.undone = undone);
        }
    }
}

impl Line {
    fn changes(&mut self) -> &mut [Change] {
        match self {
            Self::Step(Step { changes, .. }) | Self::Restoring { changes, .. } => changes,
            _ => &mut [],
        }
    }
}
