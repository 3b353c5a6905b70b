//! Recording what each call changed, so that it can be shown and taken back.
//!
//! File tools say exactly what they wrote. For commands, a picture of the workspace (`tree`) is brought up to date
//! before and after: what differs before is the user's and is not recorded, and what differs after is the command's,
//! as far as anyone can tell. A long command is also looked at on the way (`interim`). Contents go to the project's
//! `store`, and changes to the session's `ledger`.
//!
//! Nothing is ever reset to a snapshot. Taking back is a three-way merge of each change into the file as it is now
//! (`reversal`), which is why the user's own work survives it.

mod command_changes;
mod discard;
mod git;
mod git_operation;
mod interim;
mod kept;
mod last_copy;
mod ledger;
mod overlap;
mod prune;
mod recent;
mod recorder;
mod reserve;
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
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};

pub use self::command_changes::{CommandChanges, Settled};
pub use self::discard::DISCARD_NOTE;
use self::interim::Interim;
use self::kept::{Change, Class, Kept, Why};
pub use self::ledger::Origin;
use self::ledger::{Ledger, Line, LineNumber, Reviewable};
use self::overlap::Running;
use self::recorder::{Recorder, Watched};
use self::restore::History;
use self::terms::{Shelf, Terms};
use self::tracker::Tracker;
use super::writer;
use crate::config::Config;
use crate::protocol::{Extent, FileChange, FileDiff, Node, Restore, RestorePlan, Seq, SessionId, Touched};
use crate::sys::{lock, paths};

/// One for each session and root. Its locks are taken in the order of the fields.
pub struct Checkpoints {
    terms: Terms,
    shelf: OnceLock<Result<Shelf, String>>,
    recorder: Mutex<Recorder>,
    tracker: Mutex<Option<Tracker>>,
    ledger: Mutex<Ledger>,
}

/// While one exists, changes count as the agent's.
pub struct Watch {
    watched: Arc<Watched>,
    claim: Option<Claim>,
    _interim: Option<Interim>,
    _running: Option<Running>,
}

/// The task of having one command's changes reviewed. Once it is dropped, [`Checkpoints::claim_review`] offers it.
#[derive(Debug)]
pub struct Claim(Arc<LineNumber>);

#[derive(Debug, Default)]
pub struct Recorded {
    pub files: Vec<Touched>,
    pub warnings: Vec<String>,
    /// Set if the command is to be reviewed and changed anything.
    pub review: Option<Claim>,
}

impl Checkpoints {
    /// Touches no file.
    pub fn open(config: &Config, root: &Path, session: &SessionId) -> Arc<Self> {
        let terms = Terms::new(config, root, session);
        let ledger = Ledger::new(terms.ledger.clone(), root).into();
        let recorder = Recorder::new(root.to_owned()).into();
        Arc::new(Self { terms, shelf: OnceLock::new(), recorder, tracker: Mutex::default(), ledger })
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

    /// For a command that goes on after its call, and is reviewed if that is. A server is watched for nothing else.
    pub fn watch_job(self: &Arc<Self>, turn: Seq, origin: Origin, command: String) -> Option<Watch> {
        let is_reviewed = lock(&self.recorder).running().any(|it| it.origin == Origin::Call && it.is_reviewed);
        (is_reviewed || origin != Origin::Server).then(|| self.watch(turn, origin, is_reviewed.then_some(command)))
    }

    /// All changes until now are the user's, unless another watch is open. Waits for the first snapshot.
    ///
    /// With `review`, which is the command's text, its changes wait for the user's verdict from now on.
    pub fn watch(self: &Arc<Self>, turn: Seq, origin: Origin, review: Option<String>) -> Watch {
        let mut recorder = lock(&self.recorder);
        let is_reviewed = review.is_some();
        let position = self.shelf().map_or(0, |shelf| shelf.recent.position());
        let began = self.shelf().and_then(|shelf| {
            self.survey(&mut recorder, shelf, false);
            let call = recorder.running().rfind(|watch| watch.origin == Origin::Call).and_then(|watch| watch.began);
            let continues = call.filter(|_| origin == Origin::Job);
            let line =
                review.map(|command| Line::BeganForReview(Reviewable { command, origin, continues, ended: None }));
            lock(&self.ledger).locked(|ledger| {
                recorder.save(ledger, shelf)?;
                ledger.append(line.unwrap_or(Line::Began))
            })
        });
        let began = began.ok();
        recorder.turn = turn;
        let claim = began.filter(|_| is_reviewed).map(|began| Claim::new(began, &mut recorder));
        let interim = began.map(|_| Interim::start(self));
        // A job may run all day, and must not put every change of other sessions in doubt.
        let running = self.shelf().ok().filter(|_| origin == Origin::Call).and_then(|it| it.command_times.begin());
        let watched = recorder.add(Watched { origin, is_reviewed, began, position });
        Watch { watched, claim, _interim: interim, _running: running }
    }

    /// Where watches overlap, a change is recorded once, for whichever ends first.
    pub fn after_command(&self, mut watch: Watch, turn: Seq) -> Recorded {
        let mut recorder = lock(&self.recorder);
        // An old job that ends must not draw the changes of a command that still runs into its own turn.
        recorder.turn = if recorder.running().count() > 1 { recorder.turn.max(turn) } else { turn };
        let outcome = self.shelf().and_then(|shelf| {
            shelf.reserve.release_if_needed();
            self.survey(&mut recorder, shelf, false);
            let root = &self.terms.root;
            let limits = lock(&self.tracker).as_mut().map(|tracker| (tracker.gaps(root), tracker.take_uncopied()));
            let (gaps, uncopied) = limits.unwrap_or_default();
            let mut recorded = self.summary(&net(&recorder.pending), uncopied);
            let warnings = gaps.iter().map(|gap| format!("Undo does not cover what commands change in {gap}."));
            recorded.warnings.extend(warnings.filter(|warning| recorder.warned.insert(warning.clone())));
            lock(&self.ledger).locked(|ledger| {
                recorder.flush(ledger, shelf)?;
                let gaps = (gaps != ledger.gaps).then_some(Line::Gaps(gaps));
                let mut lines = gaps.into_iter().chain(watch.watched.began.map(Line::Ended));
                lines.try_for_each(|line| ledger.append(line).map(drop))?;
                recorded.review = watch.claim.take().filter(|claim| ledger.unreviewed.contains_key(&claim.0));
                Ok(recorded)
            })
        });
        // Before the lock is let go, so that the next survey does not count this watch.
        drop(watch);
        outcome.unwrap_or_else(|error| Recorded {
            warnings: Vec::from_iter(self.alarm(&mut recorder, &error)),
            ..Recorded::default()
        })
    }

    /// A command that has ended unreviewed, and that nobody is seeing to: a job, or one that was interrupted.
    /// With `from_earlier_runs`, also one that longrein's own end cut off.
    pub fn claim_review(&self, from_earlier_runs: bool) -> Option<Claim> {
        let mut recorder = lock(&self.recorder);
        let mut ledger = Some(lock(&self.ledger)).filter(|ledger| ledger.exists())?;
        let is_free = |(began, command): &(&LineNumber, &Reviewable)| match recorder.claims.get(began) {
            Some(claim) => claim.strong_count() == 0,
            // What changed under a server that ran until the end is mostly the user's own day's work.
            None => from_earlier_runs && command.origin != Origin::Server,
        };
        let began =
            ledger.locked(|ledger| Ok(ledger.unreviewed.iter().find(is_free).map(|(began, _)| *began))).ok()??;
        Some(Claim::new(began, &mut recorder))
    }

    /// Whether the changes of a tried command are such as the review mode asks about.
    pub fn calls_for_review(&self, changes: &[FileChange]) -> bool {
        changes.iter().any(|change| {
            let is_file = |node: &Node| matches!(node, Node::File { .. } | Node::Link { .. });
            match terms::class_of(change, &self.terms.root) {
                Some(Class::Source) => is_file(&change.before) || is_file(&change.after),
                Some(Class::Ignored) => is_file(&change.before) && change.after == Node::Absent,
                _ => false,
            }
        })
    }

    /// Copies `changes` to the store ahead of their write, and says so if the disk or the store is too full for that.
    pub fn lacks_room_for(&self, changes: &[FileChange]) -> Option<String> {
        let shelf = self.shelf().ok()?;
        let mut kept = changes.iter().map(|change| shelf.keep(change, &self.terms.root));
        let missed = kept.find(|change| change.missed() == Some(Why::NoRoom))?;
        Some(format!("This could not be undone. {}.", Why::NoRoom.explain(&missed.path, &self.terms.root)))
    }

    /// Lands `changes` if `check` passes, and returns a warning if they cannot be undone.
    ///
    /// They are recorded first, so that a kill leaves either no change or one that can be undone.
    pub(super) fn write(
        &self,
        changes: &[FileChange],
        turn: Seq,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<Option<String>> {
        let mut recorder = lock(&self.recorder);
        let shelf = self.shelf();
        if let Ok(shelf) = shelf {
            // If the ledger cannot be written, what follows says so.
            let _ = self.catch_up(&mut recorder, shelf);
        }
        recorder.turn = turn;
        let changes = [writer::missing_folders(changes), changes.to_vec()].concat();
        let recorded = shelf.and_then(|shelf| {
            let real = changes.iter().filter(|change| change.before != change.after);
            let kept: Vec<Change> = real.map(|change| shelf.keep(change, &self.terms.root)).collect();
            shelf.store.sync()?;
            let step = lock(&self.ledger).locked(|ledger| recorder.record(ledger, shelf, kept.clone(), None))?;
            Ok((shelf, kept, step))
        });
        if let Err(error) = check().and_then(|()| Ok(writer::commit(&changes, false, |_| false)?)) {
            let changed_nothing = error.downcast_ref().is_none_or(writer::Failure::changed_nothing);
            if let Some((.., Some(step))) = recorded.ok().filter(|_| changed_nothing) {
                // If this fails, the step names a change that is not in the files, which undo passes over.
                let _ = lock(&self.ledger).locked(|ledger| ledger.append(Line::Void(step)));
            }
            return Err(error);
        }
        let files = changes.iter().filter(|it| it.group.is_none() && !matches!(it.after, Node::Folder { .. }));
        recorder.by_tools.extend(files.map(|change| change.path.clone()));
        Ok(match recorded {
            Ok((shelf, kept, _)) => {
                recorder.to_follow.iter_mut().for_each(|paths| paths.extend(followed(&kept)));
                self.disregard(&mut recorder, shelf, &changes.into_iter().map(|change| change.path).collect());
                self.summary(&kept, BTreeMap::new()).warnings.pop()
            }
            Err(error) => self.alarm(&mut recorder, &error),
        })
    }

    pub fn written_by_tools(&self) -> Vec<PathBuf> {
        lock(&self.recorder).by_tools.iter().cloned().collect()
    }

    /// The turns of which anything has been taken back.
    pub fn undone_turns(&self) -> Result<BTreeSet<Seq>> {
        self.history(0, |history| Ok(history.ledger.steps.values().filter(|it| it.undone).map(|it| it.turn).collect()))
    }

    pub fn can_redo(&self) -> bool {
        let mut ledger = lock(&self.ledger);
        ledger.exists() && ledger.locked(|ledger| Ok(!ledger.restorations.is_empty())).unwrap_or(false)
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
        self.history(recorder.running().count(), |history| history.plan(restore))
    }

    /// Restores all the files of the plan but those in `leave_out`, or none.
    pub fn restore(&self, restore: &Restore, leave_out: &[String]) -> Result<RestorePlan> {
        self.unobserved(|history| history.restore(restore, leave_out))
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
        let mut tracker = lock(&self.tracker);
        let tracker = tracker.get_or_insert_with(|| Tracker::start(&self.terms, shelf));
        let since = recorder.surveyed.replace(SystemTime::now()).unwrap_or(SystemTime::UNIX_EPOCH);
        let mut changes = tracker.changes(shelf, written, is_interim);
        let oldest = recorder.running().next();
        if let Some(oldest) = oldest.filter(|_| !changes.is_empty()) {
            shelf.recent.mark_foreign(oldest.position, &mut changes);
            shelf.command_times.mark_overlapped(since, &mut changes);
            recorder.pending.extend(changes);
        }
    }

    /// Records what running commands have changed so far.
    fn catch_up(&self, recorder: &mut Recorder, shelf: &Shelf) -> Result<()> {
        if recorder.is_watching() {
            self.survey(recorder, shelf, false);
        }
        lock(&self.ledger).locked(|ledger| recorder.flush(ledger, shelf))
    }

    /// Runs `write`, which also returns the paths that it wrote, so that no running command is blamed for them.
    fn unobserved<T>(&self, write: impl FnOnce(&mut History) -> Result<(BTreeSet<PathBuf>, T)>) -> Result<T> {
        let mut recorder = lock(&self.recorder);
        let shelf = self.shelf()?;
        shelf.reserve.release_if_needed();
        // If the ledger cannot be written, what follows says so.
        let _ = self.catch_up(&mut recorder, shelf);
        let (written, value) = self.history(recorder.running().count(), write)?;
        self.disregard(&mut recorder, shelf, &written);
        Ok(value)
    }

    /// Keeps what longrein itself has just written out of the changes of running commands.
    fn disregard(&self, recorder: &mut Recorder, shelf: &Shelf, written: &BTreeSet<PathBuf>) {
        if recorder.is_watching() {
            self.survey(recorder, shelf, false);
            recorder.pending.retain(|change| !written.contains(&change.path));
        }
    }

    /// `uncopied` is named with what `changes` left unrecorded.
    fn summary(&self, changes: &[Change], mut uncopied: BTreeMap<PathBuf, Why>) -> Recorded {
        let root = &self.terms.root;
        let folders: HashSet<&Path> = changes.iter().filter_map(|change| change.path.parent()).collect();
        let implied = |change: &Change| change.adds_or_removes_folder() && folders.contains(change.path.as_path());
        let listed =
            changes.iter().filter(|change| change.is_listed() && change.missed().is_none() && !implied(change));
        let mut files: Vec<Touched> =
            listed.map(|change| Touched { path: paths::shown(&change.path, root), kind: change.kind() }).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        let surprise =
            |change: &Change| Some((change.path.clone(), change.missed().filter(|why| why.is_surprising())?));
        uncopied.extend(changes.iter().filter(|change| change.class != Class::Git).filter_map(surprise));
        let missed = uncopied.iter().map(|(path, why)| why.explain(path, root));
        let warning = (!uncopied.is_empty()).then(|| format!("Undo does not cover {}.", some_of(missed, 3)));
        Recorded { files, warnings: Vec::from_iter(warning), review: None }
    }

    fn alarm(&self, recorder: &mut Recorder, error: &anyhow::Error) -> Option<String> {
        let warning = format!("Changes are not being recorded for undo: {error:#}");
        (self.terms.settings.enabled && recorder.warned.insert(warning.clone())).then_some(warning)
    }
}

impl Watch {
    pub fn is_reviewed(&self) -> bool {
        self.watched.is_reviewed
    }

    /// Whether what the command changes will be recorded.
    pub fn is_recording(&self) -> bool {
        self.watched.began.is_some()
    }
}

impl Claim {
    fn new(began: LineNumber, recorder: &mut Recorder) -> Self {
        let claim = Arc::new(began);
        recorder.claims.insert(began, Arc::downgrade(&claim));
        Self(claim)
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
