//! Recording what each call changed, so that it can be shown and taken back.
//!
//! File tools say exactly what they wrote. For commands, a picture of the workspace (`tree`) is brought up to date
//! before and after: what differs before is the user's and is not recorded, and what differs after is the command's,
//! as far as anyone can tell. A long command is also looked at on the way (`interim`). Contents go to the project's
//! `store`, and changes to the session's `ledger`.
//!
//! Nothing is ever reset to a snapshot. Taking back is a three-way merge of each change into the file as it is now
//! (`reversal`), which is why the user's own work survives it.

mod interim;
mod kept;
mod ledger;
mod prune;
mod restore;
mod reversal;
mod rules;
mod stamps;
mod store;
mod survey;
mod terms;
#[cfg(test)]
mod tests;
mod tracker;
mod tree;
#[cfg_attr(not(target_os = "linux"), path = "no_watcher.rs")]
mod watcher;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, anyhow};

use self::interim::Interim;
use self::kept::{Change, Kept};
use self::ledger::{Ledger, Line, LineNumber};
use self::restore::History;
use self::terms::{Shelf, Terms};
use self::tracker::Tracker;
use super::writer;
use crate::config::Config;
use crate::protocol::{Extent, FileChange, FileDiff, Restore, RestorePlan, Seq, SessionId, Touched};
use crate::sys::{lock, paths};

/// One for each session and root. Its locks are taken in the order of the fields.
pub struct Checkpoints {
    terms: Terms,
    shelf: OnceLock<Result<Shelf, String>>,
    recorder: Mutex<Recorder>,
    tracker: Mutex<Option<Tracker>>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Recorder {
    /// Every [`Watch`] holds a clone.
    watching: Arc<()>,
    /// What changed under a watch, and has not been reported.
    pending: Vec<Change>,
    /// How many of those are in the ledger already.
    saved: usize,
    /// What file tools wrote in this run, also while nothing is recorded.
    by_tools: BTreeSet<PathBuf>,
    /// What file tools wrote since the tracker last heard. `None` until it has heard of earlier runs.
    to_follow: Option<Vec<PathBuf>>,
    turn: Seq,
    /// Warnings about the session as a whole are given once.
    warned: HashSet<String>,
}

/// While one exists, changes count as the agent's.
pub struct Watch {
    _counted: Arc<()>,
    began: Option<LineNumber>,
    _interim: Option<Interim>,
}

#[derive(Debug, Default)]
pub struct Recorded {
    pub files: Vec<Touched>,
    pub warnings: Vec<String>,
}

impl Checkpoints {
    /// Touches no file.
    pub fn open(config: &Config, root: &Path, session: &SessionId) -> Arc<Self> {
        let terms = Terms::new(config, root, session);
        let (ledger, (shelf, recorder, tracker)) = (Ledger::new(terms.ledger.clone(), root).into(), Default::default());
        Arc::new(Self { terms, shelf, recorder, tracker, ledger })
    }

    /// Gives the session `to` a copy of the recorded changes of `from`.
    pub fn fork(config: &Config, root: &Path, from: &SessionId, to: &SessionId) -> Result<()> {
        let [from, to] = [from, to].map(|session| Terms::new(config, root, session).ledger);
        match fs::copy(&from, to) {
            Err(error) if !writer::is_absence(&error) => Err(error).context(format!("cannot copy {}", from.display())),
            _ => Ok(()),
        }
    }

    /// Prunes and takes the first snapshot, on a thread that then ends.
    pub fn warm_up(self: &Arc<Self>) {
        let this = self.clone();
        // If no thread can be had, the first command takes the snapshot.
        let _ = std::thread::Builder::new().name("snapshot".into()).spawn(move || {
            if let Ok(shelf) = this.shelf.get_or_init(|| Shelf::open(&this.terms, true)) {
                lock(&this.tracker).get_or_insert_with(|| Tracker::start(&this.terms, shelf));
            }
        });
    }

    /// All changes until now are the user's, unless another watch is open. Waits for the first snapshot.
    pub fn before_command(self: &Arc<Self>, turn: Seq) -> Watch {
        let mut recorder = lock(&self.recorder);
        recorder.turn = turn;
        let began = self.shelf().and_then(|shelf| {
            self.survey(&mut recorder, shelf, false);
            lock(&self.ledger).locked(|ledger| ledger.append(Line::Began))
        });
        let interim = began.is_ok().then(|| Interim::start(self));
        Watch { _counted: recorder.watching.clone(), began: began.ok(), _interim: interim }
    }

    /// Where watches overlap, a change is recorded once, for whichever ends first.
    pub fn after_command(&self, watch: Watch, turn: Seq) -> Recorded {
        let mut recorder = lock(&self.recorder);
        // An old job that ends must not draw the changes of a command that still runs into its own turn.
        recorder.turn = if recorder.running() > 1 { recorder.turn.max(turn) } else { turn };
        let outcome = self.shelf().and_then(|shelf| {
            self.survey(&mut recorder, shelf, false);
            let gaps = lock(&self.tracker).as_ref().map(|tracker| tracker.gaps(&self.terms.root)).unwrap_or_default();
            let mut recorded = self.summary(&net(&recorder.pending));
            let warnings = gaps.iter().map(|gap| format!("Undo does not cover what commands change in {gap}."));
            recorded.warnings.extend(warnings.filter(|warning| recorder.warned.insert(warning.clone())));
            lock(&self.ledger).locked(|ledger| {
                recorder.flush(ledger)?;
                let gaps = (gaps != ledger.gaps).then_some(Line::Gaps(gaps));
                gaps.into_iter().chain(watch.began.map(Line::Ended)).try_for_each(|line| ledger.append(line).map(drop))
            })?;
            Ok(recorded)
        });
        // Before the lock is let go, so that the next survey does not count this watch.
        drop(watch);
        outcome.unwrap_or_else(|error| Recorded {
            files: Vec::new(),
            warnings: Vec::from_iter(self.alarm(&mut recorder, &error)),
        })
    }

    /// Lands `changes` if `check` passes, and returns a warning if they cannot be undone.
    pub(super) fn write(
        &self,
        changes: &[FileChange],
        turn: Seq,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<Option<String>> {
        let mut recorder = lock(&self.recorder);
        recorder.turn = turn;
        let shelf = self.shelf();
        let write = || check().and_then(|()| writer::commit(changes, |_| false));
        let done = match &shelf {
            Ok(shelf) => self.unobserved(&mut recorder, shelf, || {
                write().map(|done| (done.iter().map(|change| change.path.clone()).collect(), done))
            })?,
            Err(_) => write()?,
        };
        recorder.by_tools.extend(changes.iter().filter(|it| it.group.is_none()).map(|it| it.path.clone()));
        let outcome = shelf.and_then(|shelf| {
            let changes: Vec<Change> =
                done.iter().filter(|change| change.before != change.after).map(|change| shelf.keep(change)).collect();
            let warning = self.summary(&changes).warnings.pop();
            recorder.to_follow.iter_mut().for_each(|paths| paths.extend(followed(&changes)));
            lock(&self.ledger).locked(|ledger| recorder.record(ledger, changes, false))?;
            if recorder.is_watching() {
                // The tracker has to know an ignored file before a job can change it.
                self.survey(&mut recorder, shelf, false);
            }
            Ok(warning)
        });
        Ok(outcome.unwrap_or_else(|error| self.alarm(&mut recorder, &error)))
    }

    pub fn written_by_tools(&self) -> Vec<PathBuf> {
        lock(&self.recorder).by_tools.iter().cloned().collect()
    }

    /// The turns of which anything has been taken back.
    pub fn undone_turns(&self) -> Result<BTreeSet<Seq>> {
        self.history(0, |history| Ok(history.ledger.steps.values().filter(|it| it.undone).map(|it| it.turn).collect()))
    }

    pub fn changes(&self, extent: Extent) -> Result<Vec<FileDiff>> {
        if !lock(&self.ledger).exists() {
            return Ok(Vec::new());
        }
        self.history(0, |history| Ok(history.changes(extent)))
    }

    pub fn plan(&self, restore: &Restore) -> Result<RestorePlan> {
        let mut recorder = lock(&self.recorder);
        self.catch_up(&mut recorder, self.shelf()?)?;
        self.history(recorder.running(), |history| history.plan(restore))
    }

    /// Restores all the files of the plan but those in `leave_out`, or none.
    pub fn restore(&self, restore: &Restore, leave_out: &[String]) -> Result<RestorePlan> {
        let mut recorder = lock(&self.recorder);
        let running = recorder.running();
        self.unobserved(&mut recorder, self.shelf()?, || {
            self.history(running, |history| history.restore(restore, leave_out))
        })
    }

    /// What the model should know of the restores since it was last told, by any process.
    pub fn take_news(&self) -> Option<String> {
        let mut ledger = Some(lock(&self.ledger)).filter(|ledger| ledger.exists())?;
        let news = ledger.locked(|ledger| {
            let news: Vec<String> = ledger.news.iter().filter(|news| !news.is_empty()).cloned().collect();
            if !ledger.news.is_empty() {
                ledger.append(Line::Told)?;
            }
            Ok(news)
        });
        let news = news.ok().filter(|news| !news.is_empty())?.join("\n");
        Some(format!(
            "{news}\nRead these files again before changing them. Do not redo a reverted change unless asked."
        ))
    }

    fn shelf(&self) -> Result<&Shelf> {
        self.shelf.get_or_init(|| Shelf::open(&self.terms, false)).as_ref().map_err(|error| anyhow!("{error}"))
    }

    fn history<T>(&self, running: usize, work: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
        let (shelf, root) = (self.shelf()?, &self.terms.root);
        lock(&self.ledger).locked(|ledger| work(&mut History { ledger, shelf, root, running }))
    }

    /// Brings the picture of the workspace up to date. Under a watch, what has changed is kept for the ledger.
    fn survey(&self, recorder: &mut Recorder, shelf: &Shelf, is_interim: bool) {
        let written = recorder.to_follow.replace(Vec::new()).unwrap_or_else(|| {
            let by_tools = |ledger: &mut Ledger| {
                let steps = ledger.steps.values().filter(|step| !step.uncertain);
                Ok(steps.flat_map(|step| followed(&step.changes)).collect())
            };
            lock(&self.ledger).locked(by_tools).unwrap_or_default()
        });
        let changes = lock(&self.tracker)
            .get_or_insert_with(|| Tracker::start(&self.terms, shelf))
            .changes(shelf, written, is_interim);
        if recorder.is_watching() {
            recorder.pending.extend(changes);
        }
    }

    /// Records what running commands have changed so far.
    fn catch_up(&self, recorder: &mut Recorder, shelf: &Shelf) -> Result<()> {
        if recorder.is_watching() {
            self.survey(recorder, shelf, false);
        }
        lock(&self.ledger).locked(|ledger| recorder.flush(ledger))
    }

    /// Runs `write`, which also returns the paths that it wrote, so that no running command is blamed for them.
    fn unobserved<T>(
        &self,
        recorder: &mut Recorder,
        shelf: &Shelf,
        write: impl FnOnce() -> Result<(BTreeSet<PathBuf>, T)>,
    ) -> Result<T> {
        // If the ledger cannot be written, what follows says so.
        let _ = self.catch_up(recorder, shelf);
        let (written, value) = write()?;
        if recorder.is_watching() {
            self.survey(recorder, shelf, false);
            recorder.pending.retain(|change| !written.contains(&change.path));
        }
        Ok(value)
    }

    fn summary(&self, changes: &[Change]) -> Recorded {
        let root = &self.terms.root;
        let folders: HashSet<&Path> = changes.iter().filter_map(|change| change.path.parent()).collect();
        let implied = |change: &Change| change.adds_or_removes_folder() && folders.contains(change.path.as_path());
        let listed = changes.iter().filter(|change| change.missed().is_none() && !implied(change));
        let mut files: Vec<Touched> =
            listed.map(|change| Touched { path: paths::shown(&change.path, root), kind: change.kind() }).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        let explain =
            |change: &Change| Some(change.missed().filter(|why| why.is_surprising())?.explain(&change.path, root));
        let missed: Vec<String> = changes.iter().filter_map(explain).collect();
        let warning = (!missed.is_empty()).then(|| format!("Undo does not cover {}.", some_of(missed.into_iter(), 3)));
        Recorded { files, warnings: Vec::from_iter(warning) }
    }

    fn alarm(&self, recorder: &mut Recorder, error: &anyhow::Error) -> Option<String> {
        let warning = format!("Changes are not being recorded for undo: {error:#}");
        (self.terms.settings.enabled && recorder.warned.insert(warning.clone())).then_some(warning)
    }
}

impl Recorder {
    fn running(&self) -> usize {
        Arc::strong_count(&self.watching) - 1
    }

    fn is_watching(&self) -> bool {
        self.running() > 0
    }

    fn flush(&mut self, ledger: &mut Ledger) -> Result<()> {
        let changes = std::mem::take(&mut self.pending).into_iter().skip(std::mem::take(&mut self.saved));
        self.record(ledger, changes.collect(), true)
    }

    fn record(&self, ledger: &mut Ledger, changes: Vec<Change>, uncertain: bool) -> Result<()> {
        // A job that outlives its turn must not slip changes in beneath those of a later one.
        let turn = ledger.steps.values().next_back().map_or(self.turn, |last| last.turn.max(self.turn));
        if !changes.is_empty() {
            ledger.append(Line::Step { turn, uncertain, changes })?;
        }
        Ok(())
    }
}

/// What successive changes come to, with one for each path.
fn net(changes: &[Change]) -> Vec<Change> {
    let mut by_path = BTreeMap::<&Path, Change>::new();
    for change in changes {
        by_path.entry(&change.path).or_insert_with(|| change.clone()).after = change.after;
    }
    by_path.into_values().filter(|change| change.before != change.after || change.missed().is_some()).collect()
}

fn followed(changes: &[Change]) -> impl Iterator<Item = PathBuf> {
    changes.iter().filter(|change| matches!(change.after, Kept::File { .. })).map(|change| change.path.clone())
}

/// "a, b and 3 more".
fn some_of(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let first = names.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}

fn files_in(folder: &Path, extension: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|found| found == extension))
}
