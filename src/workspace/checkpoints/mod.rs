//! Checkpoints record what each tool call changed, so that it can be shown, reviewed and undone.
//!
//! **Snapshot.** At the start, `tracker` walks the workspace and copies every file but build output. It keeps each
//! path's hash and metadata in memory (`tree`), and rereads a file only if that may be stale (`stamps`).
//!
//! **Store.** File contents go to a content-addressed `store`, which all sessions of a project share.
//!
//! **Log.** Each session appends its changes to its own `log`, as steps: a turn, and each path's hash before and after.
//!
//! **Watching.** File tools report exactly what they write. A command runs under a [`Watch`], with a `scan` before and
//! after it: differences found before are the user's and are not logged, and those found after count as the command's.
//! Long commands are also scanned periodically (`interim`). On Linux, inotify says which paths to scan (`watcher`).
//!
//! **Restore.** Files are never reset to a snapshot. `restore` picks the steps, and `reversal` undoes each change by a
//! three-way merge into the current file, so the user's later edits survive. A restore is logged too, for redo.

mod change;
mod command_changes;
mod discard;
mod git;
mod git_operation;
mod interim;
mod last_copy;
mod lazy;
mod listing;
mod log;
mod overlap;
mod prune;
mod recent;
mod recorder;
mod reserve;
mod restore;
mod reversal;
mod rules;
mod scan;
mod stamps;
mod storage;
mod store;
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

use self::change::{Change, FileClass, SkipReason, StoredNode};
pub use self::command_changes::{CommandChanges, ReviewOutcome};
pub use self::discard::DISCARD_NOTE;
use self::interim::InterimScanner;
use self::listing::ListedDiffs;
pub use self::log::Origin;
use self::log::{CheckpointLog, LineNumber, LogRecord, PendingReview};
use self::overlap::RunningCommand;
use self::recorder::{Recorder, WatchedCommand};
use self::restore::History;
use self::storage::{Storage, StorageOptions};
use self::tracker::Tracker;
use super::writer;
use crate::config::Config;
use crate::protocol::{ChangedFile, DiffScope, FileChange, FileDiff, Node, Restore, RestorePlan, Seq, SessionId};
use crate::sys::{lock, paths};

/// One for each session and root. Its locks are taken in the order of the fields.
pub struct Checkpoints {
    options: StorageOptions,
    storage: OnceLock<Result<Storage, String>>,
    recorder: Mutex<Recorder>,
    tracker: Mutex<Option<Tracker>>,
    log: Mutex<CheckpointLog>,
    listed: Mutex<ListedDiffs>,
}

/// While one exists, changes count as the agent's.
pub struct Watch {
    watched: Arc<WatchedCommand>,
    claim: Option<ReviewClaim>,
    _interim: Option<InterimScanner>,
    _running: Option<RunningCommand>,
}

/// The exclusive right to review one command's changes. Once it is dropped, [`Checkpoints::claim_review`] can return it
/// again.
#[derive(Debug)]
pub struct ReviewClaim(Arc<LineNumber>);

#[derive(Debug, Default)]
pub struct Recorded {
    pub files: Vec<ChangedFile>,
    pub warnings: Vec<String>,
    /// Set if the command is to be reviewed and changed anything.
    pub review: Option<ReviewClaim>,
    pub contents: RecordedContents,
}

/// The changes of a command to files that git does not ignore. Their contents stay in the store until they are wanted.
#[derive(Debug, Default)]
pub struct RecordedContents(Vec<Change>);

impl RecordedContents {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|change| change.path.as_path())
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.0.retain(|change| is_wanted(&change.path));
    }

    /// Leaves out those of which the store has no copy.
    pub fn load(self, checkpoints: &Checkpoints) -> Vec<FileChange> {
        let Ok(storage) = checkpoints.storage() else { return Vec::new() };
        let loaded = |change: Change| {
            let [before, after] = [change.before, change.after].map(|node| storage.store.get_node(node).ok());
            Some(FileChange { path: change.path, before: before?, after: after?, group: None })
        };
        self.0.into_iter().filter_map(loaded).collect()
    }
}

impl Checkpoints {
    /// Touches no file.
    pub fn open(config: &Config, root: &Path, session: &SessionId) -> Arc<Self> {
        let options = StorageOptions::new(config, root, session);
        let log = CheckpointLog::new(options.log.clone(), root).into();
        let recorder = Recorder::new(root.to_owned()).into();
        Arc::new(Self {
            options,
            storage: OnceLock::new(),
            recorder,
            tracker: Mutex::default(),
            log,
            listed: Mutex::default(),
        })
    }

    /// Gives the session `to` a copy of the recorded changes of `from`.
    pub fn fork(config: &Config, root: &Path, from: &SessionId, to: &SessionId) -> Result<()> {
        let [from, to] = [from, to].map(|session| StorageOptions::new(config, root, session).log);
        match fs::copy(&from, to) {
            Err(error) if !writer::is_not_found(&error) => {
                Err(error).context(format!("cannot copy {}", from.display()))
            }
            _ => Ok(()),
        }
    }

    /// Prunes and takes the first snapshot, on a thread that then ends.
    pub fn warm_up(self: &Arc<Self>) {
        let this = self.clone();
        // If no thread can be had, the first command takes the snapshot.
        let _ = std::thread::Builder::new().name("snapshot".into()).spawn(move || {
            if let Ok(storage) = this.storage.get_or_init(|| Storage::open(&this.options, true)) {
                lock(&this.tracker).get_or_insert_with(|| Tracker::start(&this.options, storage));
            }
        });
    }

    /// Watches a command that outlives its call. It is reviewed if the call is. A server is watched only if it is
    /// reviewed.
    pub fn watch_job(self: &Arc<Self>, turn: Seq, origin: Origin, command: String) -> Option<Watch> {
        let is_reviewed = lock(&self.recorder).running().any(|it| it.origin == Origin::Call && it.is_reviewed);
        (is_reviewed || origin != Origin::Server).then(|| self.watch(turn, origin, is_reviewed.then_some(command)))
    }

    /// Starts attributing changes to a command. Earlier ones count as the user's, unless another watch is open. Blocks
    /// until the first snapshot is done.
    ///
    /// If `review` holds the command's text, its changes need the user's review.
    pub fn watch(self: &Arc<Self>, turn: Seq, origin: Origin, review: Option<String>) -> Watch {
        let mut recorder = lock(&self.recorder);
        let is_reviewed = review.is_some();
        let position = self.storage().map_or(0, |storage| storage.recent.position());
        let began = self.storage().and_then(|storage| {
            self.scan(&mut recorder, storage, false);
            let call = recorder.running().rfind(|watch| watch.origin == Origin::Call).and_then(|watch| watch.began);
            let continues = call.filter(|_| origin == Origin::Job);
            let line = review
                .map(|command| LogRecord::BeganForReview(PendingReview { command, origin, continues, ended: None }));
            lock(&self.log).locked(|log| {
                recorder.save(log, storage)?;
                log.append(line.unwrap_or(LogRecord::Began))
            })
        });
        let began = began.ok();
        recorder.turn = turn;
        let claim = began.filter(|_| is_reviewed).map(|began| ReviewClaim::new(began, &mut recorder));
        let interim = began.map(|_| InterimScanner::start(self));
        // A job may run all day, and must not mark every change of other sessions as overlapped.
        let running = self.storage().ok().filter(|_| origin == Origin::Call).and_then(|it| it.command_times.begin());
        let watched = recorder.add(WatchedCommand { origin, is_reviewed, began, position });
        Watch { watched, claim, _interim: interim, _running: running }
    }

    /// Ends a watch and logs its changes. If watches overlap, a change is recorded once, for whichever ends first.
    pub fn after_command(&self, mut watch: Watch, turn: Seq) -> Recorded {
        let mut recorder = lock(&self.recorder);
        // When an old job ends, the changes of a command that is still running must not move to the job's turn.
        recorder.turn = if recorder.running().count() > 1 { recorder.turn.max(turn) } else { turn };
        let outcome = self.storage().and_then(|storage| {
            storage.reserve.release_if_needed();
            self.scan(&mut recorder, storage, false);
            let root = &self.options.root;
            let limits = lock(&self.tracker).as_mut().map(|tracker| (tracker.gaps(root), tracker.take_uncopied()));
            let (gaps, uncopied) = limits.unwrap_or_default();
            let mut recorded = self.summary(&net_changes(&recorder.pending), uncopied);
            let warnings = gaps.iter().map(|gap| format!("Undo does not cover what commands change in {gap}."));
            recorded.warnings.extend(warnings.filter(|warning| recorder.warned.insert(warning.clone())));
            lock(&self.log).locked(|log| {
                recorder.flush(log, storage)?;
                let gaps = (gaps != log.gaps).then_some(LogRecord::Gaps(gaps));
                let mut lines = gaps.into_iter().chain(watch.watched.began.map(LogRecord::Ended));
                lines.try_for_each(|line| log.append(line).map(drop))?;
                recorded.review = watch.claim.take().filter(|claim| log.unreviewed.contains_key(&claim.0));
                Ok(recorded)
            })
        });
        // Dropped under the lock, so that the next scan does not count this watch.
        drop(watch);
        outcome.unwrap_or_else(|error| Recorded {
            warnings: Vec::from_iter(self.warn_once(&mut recorder, &error)),
            ..Recorded::default()
        })
    }

    /// Claims an ended command that is neither reviewed nor claimed: a job, or one that was interrupted. With
    /// `from_earlier_runs`, also one that was left unreviewed when longrein exited.
    pub fn claim_review(&self, from_earlier_runs: bool) -> Option<ReviewClaim> {
        let mut recorder = lock(&self.recorder);
        let mut log = Some(lock(&self.log)).filter(|log| log.exists())?;
        let is_free = |(began, command): &(&LineNumber, &PendingReview)| match recorder.claims.get(began) {
            Some(claim) => claim.strong_count() == 0,
            // Changes made while a server ran until exit are mostly the user's own.
            None => from_earlier_runs && command.origin != Origin::Server,
        };
        let began = log.locked(|log| Ok(log.unreviewed.iter().find(is_free).map(|(began, _)| *began))).ok()??;
        Some(ReviewClaim::new(began, &mut recorder))
    }

    /// Whether the changes of a try run need approval in review mode.
    pub fn needs_review(&self, changes: &[FileChange]) -> bool {
        changes.iter().any(|change| {
            let is_file = |node: &Node| matches!(node, Node::File { .. } | Node::Link { .. });
            match storage::class_of(change, &self.options.root) {
                Some(FileClass::Source) => is_file(&change.before) || is_file(&change.after),
                Some(FileClass::Ignored) => is_file(&change.before) && change.after == Node::Absent,
                _ => false,
            }
        })
    }

    /// Stores `changes` before they are written. Returns a message if the disk or the store is too full.
    pub fn check_space(&self, changes: &[FileChange]) -> Option<String> {
        let storage = self.storage().ok()?;
        let mut stored = changes.iter().map(|change| storage.store_change(change, &self.options.root));
        let skipped = stored.find(|change| change.skip_reason() == Some(SkipReason::NoRoom))?;
        Some(format!("This could not be undone. {}.", SkipReason::NoRoom.explain(&skipped.path, &self.options.root)))
    }

    /// Writes `changes` if `check` passes, and returns a warning if they cannot be undone.
    ///
    /// They are recorded first, so that a kill leaves either no change or one that can be undone.
    pub(super) fn write(
        &self,
        changes: &[FileChange],
        turn: Seq,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<Option<String>> {
        let mut recorder = lock(&self.recorder);
        let storage = self.storage();
        if let Ok(storage) = storage {
            // If the log cannot be written, the code below reports it.
            let _ = self.flush_running(&mut recorder, storage);
        }
        recorder.turn = turn;
        let changes = [writer::missing_folders(changes), changes.to_vec()].concat();
        let recorded = storage.and_then(|storage| {
            let real = changes.iter().filter(|change| change.before != change.after);
            let stored: Vec<Change> = real.map(|change| storage.store_change(change, &self.options.root)).collect();
            storage.store.sync()?;
            let step = lock(&self.log).locked(|log| recorder.record(log, storage, stored.clone(), None))?;
            Ok((storage, stored, step))
        });
        if let Err(error) = check().and_then(|()| Ok(writer::commit(&changes, false, |_| false)?)) {
            let changed_nothing = error.downcast_ref().is_none_or(writer::WriteError::changed_nothing);
            if let Some((.., Some(step))) = recorded.ok().filter(|_| changed_nothing) {
                // If this fails, the step names a change that is not in the files, which undo passes over.
                let _ = lock(&self.log).locked(|log| log.append(LogRecord::Void(step)));
            }
            return Err(error);
        }
        let files = changes.iter().filter(|it| it.group.is_none() && !matches!(it.after, Node::Folder { .. }));
        recorder.by_tools.extend(files.map(|change| change.path.clone()));
        Ok(match recorded {
            Ok((storage, stored, _)) => {
                recorder.newly_written.iter_mut().for_each(|paths| paths.extend(written_files(&stored)));
                self.drop_pending(&mut recorder, storage, &changes.into_iter().map(|change| change.path).collect());
                self.summary(&stored, BTreeMap::new()).warnings.pop()
            }
            Err(error) => self.warn_once(&mut recorder, &error),
        })
    }

    pub fn written_by_tools(&self) -> Vec<PathBuf> {
        lock(&self.recorder).by_tools.iter().cloned().collect()
    }

    /// The turns that have an undone step.
    pub fn undone_turns(&self) -> Result<BTreeSet<Seq>> {
        self.history(0, |history| Ok(history.log.steps.values().filter(|it| it.undone).map(|it| it.turn).collect()))
    }

    pub fn can_redo(&self) -> bool {
        let mut log = lock(&self.log);
        log.exists() && log.locked(|log| Ok(!log.restores.is_empty())).unwrap_or(false)
    }

    pub fn changes(&self, extent: DiffScope) -> Result<Vec<FileDiff>> {
        if !lock(&self.log).exists() {
            return Ok(Vec::new());
        }
        self.history(0, |history| Ok(history.changes(extent, &mut lock(&self.listed))))
    }

    pub fn plan(&self, restore: &Restore) -> Result<RestorePlan> {
        let mut recorder = lock(&self.recorder);
        self.flush_running(&mut recorder, self.storage()?)?;
        self.history(recorder.running().count(), |history| history.plan(restore))
    }

    /// Restores all the files of the plan but those in `leave_out`, or none.
    pub fn restore(&self, restore: &Restore, leave_out: &[String]) -> Result<RestorePlan> {
        self.write_unattributed(|history| history.restore(restore, leave_out))
    }

    /// A notice for the model of the restores since the last notice, including those of other processes.
    pub fn take_restore_notice(&self) -> Option<String> {
        let mut log = Some(lock(&self.log)).filter(|log| log.exists())?;
        let news = log.locked(|log| {
            let news: Vec<String> = log.news.iter().filter(|news| !news.is_empty()).cloned().collect();
            if !log.news.is_empty() {
                log.append(LogRecord::Told)?;
            }
            Ok(news)
        });
        let news = news.ok().filter(|news| !news.is_empty())?.join("\n");
        Some(format!(
            "{news}\nRead these files again before changing them. Do not redo a reverted change unless asked."
        ))
    }

    fn storage(&self) -> Result<&Storage> {
        self.storage.get_or_init(|| Storage::open(&self.options, false)).as_ref().map_err(|error| anyhow!("{error}"))
    }

    fn history<T>(&self, running: usize, work: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
        let storage = self.storage()?;
        let root = &self.options.root;
        let outcome = lock(&self.log).locked(|log| work(&mut History { log, storage, root, running }));
        // A diff that ran out of time is refused as outdated, and must not be listed again.
        outcome.inspect_err(|_| *lock(&self.listed) = ListedDiffs::default())
    }

    /// Updates the snapshot. If a watch is open, the changes found are queued for the log.
    fn scan(&self, recorder: &mut Recorder, storage: &Storage, is_interim: bool) {
        let written = recorder.newly_written.replace(Vec::new()).unwrap_or_else(|| {
            let by_tools = |log: &mut CheckpointLog| {
                let steps = log.steps.values().filter(|step| !step.uncertain);
                Ok(steps.flat_map(|step| written_files(&step.changes)).collect())
            };
            lock(&self.log).locked(by_tools).unwrap_or_default()
        });
        let mut tracker = lock(&self.tracker);
        let tracker = tracker.get_or_insert_with(|| Tracker::start(&self.options, storage));
        let since = recorder.last_scan.replace(SystemTime::now()).unwrap_or(SystemTime::UNIX_EPOCH);
        let mut changes = tracker.changes(storage, written, is_interim);
        let oldest = recorder.running().next();
        if let Some(oldest) = oldest.filter(|_| !changes.is_empty()) {
            storage.recent.mark_foreign(oldest.position, &mut changes);
            storage.command_times.mark_overlapped(since, &mut changes);
            recorder.pending.extend(changes);
        }
    }

    /// Records what running commands have changed so far.
    fn flush_running(&self, recorder: &mut Recorder, storage: &Storage) -> Result<()> {
        if recorder.is_watching() {
            self.scan(recorder, storage, false);
        }
        lock(&self.log).locked(|log| recorder.flush(log, storage))
    }

    /// Runs `write`, which also returns the paths that it wrote. Those are not attributed to any running command.
    fn write_unattributed<T>(&self, write: impl FnOnce(&mut History) -> Result<(BTreeSet<PathBuf>, T)>) -> Result<T> {
        let mut recorder = lock(&self.recorder);
        let storage = self.storage()?;
        storage.reserve.release_if_needed();
        // If the log cannot be written, the code below reports it.
        let _ = self.flush_running(&mut recorder, storage);
        let (written, value) = self.history(recorder.running().count(), write)?;
        self.drop_pending(&mut recorder, storage, &written);
        Ok(value)
    }

    /// Keeps what longrein itself has just written out of the changes of running commands.
    fn drop_pending(&self, recorder: &mut Recorder, storage: &Storage, written: &BTreeSet<PathBuf>) {
        if recorder.is_watching() {
            self.scan(recorder, storage, false);
            recorder.pending.retain(|change| !written.contains(&change.path));
        }
    }

    /// Lists the changed files, and warns of those without a stored copy, including `uncopied`.
    fn summary(&self, changes: &[Change], mut uncopied: BTreeMap<PathBuf, SkipReason>) -> Recorded {
        let root = &self.options.root;
        let folders: HashSet<&Path> = changes.iter().filter_map(|change| change.path.parent()).collect();
        let implied = |change: &Change| change.adds_or_removes_folder() && folders.contains(change.path.as_path());
        let listed =
            changes.iter().filter(|change| change.is_listed() && change.skip_reason().is_none() && !implied(change));
        let mut files: Vec<ChangedFile> =
            listed.map(|change| ChangedFile { path: paths::shown(&change.path, root), kind: change.kind() }).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        let surprise =
            |change: &Change| Some((change.path.clone(), change.skip_reason().filter(|why| why.needs_warning())?));
        uncopied.extend(changes.iter().filter(|change| change.class != FileClass::Git).filter_map(surprise));
        let skipped = uncopied.iter().map(|(path, why)| why.explain(path, root));
        let warning = (!uncopied.is_empty()).then(|| format!("Undo does not cover {}.", join_truncated(skipped, 3)));
        let sources = changes.iter().filter(|change| change.class.is_source() && !change.adds_or_removes_folder());
        let contents = RecordedContents(sources.cloned().collect());
        Recorded { files, warnings: Vec::from_iter(warning), review: None, contents }
    }

    fn warn_once(&self, recorder: &mut Recorder, error: &anyhow::Error) -> Option<String> {
        let warning = format!("Changes are not being recorded for undo: {error:#}");
        (self.options.settings.enabled && recorder.warned.insert(warning.clone())).then_some(warning)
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

impl ReviewClaim {
    fn new(began: LineNumber, recorder: &mut Recorder) -> Self {
        let claim = Arc::new(began);
        recorder.claims.insert(began, Arc::downgrade(&claim));
        Self(claim)
    }
}

/// Collapses successive changes into one for each path.
fn net_changes(changes: &[Change]) -> Vec<Change> {
    let mut by_path = BTreeMap::<&Path, Change>::new();
    for change in changes {
        by_path.entry(&change.path).or_insert_with(|| change.clone()).after = change.after;
    }
    by_path.into_values().filter(|change| change.before != change.after || change.skip_reason().is_some()).collect()
}

fn written_files(changes: &[Change]) -> impl Iterator<Item = PathBuf> {
    changes.iter().filter(|change| matches!(change.after, StoredNode::File { .. })).map(|change| change.path.clone())
}

/// "a, b and 3 more".
fn join_truncated(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let first = names.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}

fn files_in(folder: &Path, extension: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|found| found == extension))
}
