//! Choosing which recorded changes a restore is about, and carrying it out.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::change::{Change, FileClass, StoredNode};
use super::discard::{self, DISCARD_NOTE};
use super::git::{self, Repository};
use super::last_copy::Losses;
use super::listing::ListedDiffs;
use super::log::{CheckpointLog, LineNumber, LogRecord, Move, Origin, RestoreEntry, Step};
use super::reversal::{AttributedChange, FileRevert, Reversal};
use super::{Storage, join_truncated};
use crate::protocol::{ChangeKind, DiffScope, FileChange, FileDiff, Restore, RestorePlan, RestoredFile};
use crate::sys::paths;
use crate::sys::text::counted;
use crate::workspace::diff::{Comparison, HunkBudget};
use crate::workspace::{diff, writer};

/// Past this many, paths that were not recorded are only counted.
const MAX_LISTED: usize = 20;
const OVERLAPPED: &str = "another session had a command running when it changed";

/// One session's log and storage, while the log is locked.
pub struct History<'a> {
    pub log: &'a mut CheckpointLog,
    pub storage: &'a Storage,
    pub root: &'a Path,
    /// How many commands are running in this process.
    pub running: usize,
}

impl History<'_> {
    /// The net diff of the agent's changes that remain in the current files.
    pub fn changes(&self, extent: DiffScope, listed: &mut ListedDiffs) -> Vec<FileDiff> {
        listed.list(self.within(extent).shown(), self.root)
    }

    pub fn plan(&self, restore: &Restore) -> Result<RestorePlan> {
        self.choose(restore).map(|(steps, reversal)| self.describe(restore, &steps, &reversal))
    }

    /// Also returns the paths that it wrote.
    pub fn restore(&mut self, restore: &Restore, leave_out: &[String]) -> Result<(BTreeSet<PathBuf>, RestorePlan)> {
        let (steps, mut reversal) = self.choose(restore)?;
        let left_out: BTreeSet<&String> = leave_out.iter().collect();
        let is_taken = |path: &Path| !left_out.contains(&paths::shown(path, self.root));
        reversal
            .files
            .retain(|path, file| is_taken(if file.class == FileClass::Git { git::folder_of(path) } else { path }));
        reversal.moves.retain(|rename| is_taken(&rename.to));
        reversal.discards.retain(|path, _| is_taken(path));
        let plan = self.describe(restore, &steps, &reversal);
        let conflict = |file: &RestoredFile| Some(format!("{} ({})", file.diff.path, file.conflict.as_ref()?));
        let conflicts: Vec<String> = plan.files.iter().filter_map(conflict).collect();
        ensure!(
            conflicts.is_empty(),
            "Cannot restore {}. Nothing was changed. Leave that out to restore the rest.",
            join_truncated(conflicts.into_iter(), MAX_LISTED)
        );
        // First, since the rest needs the room.
        for (path, before) in reversal.discards.iter().filter(|(path, _)| writer::is_own_name(path)) {
            discard::apply(path, *before, &self.storage.store)
                .with_context(|| format!("Cannot restore {}", path.display()))?;
        }
        let news = restore_notice(restore, &plan);
        if *restore == Restore::Redo {
            self.log.append(LogRecord::Redoing)?;
            let outcome = write(&reversal);
            self.log.append(if outcome.is_ok() { LogRecord::Redone { news } } else { LogRecord::Restored })?;
            return outcome.map(|written| (written, plan));
        }
        self.apply_reversal(steps, &reversal, news).map(|written| (written, plan))
    }

    /// Logs and applies `reversal` so that it can be redone. Returns the paths written.
    pub fn apply_reversal(
        &mut self,
        steps: Vec<LineNumber>,
        reversal: &Reversal,
        news: String,
    ) -> Result<BTreeSet<PathBuf>> {
        if steps.is_empty() && reversal.files.is_empty() && reversal.moves.is_empty() {
            return Ok(BTreeSet::new());
        }
        // What is about to be overwritten is kept even if that takes the store over its limit.
        let keep = |node| self.storage.store.put_lazy(node);
        let stored =
            reversal.files.iter().map(|(path, it)| Ok(Change::new(path, keep(&it.now)?, keep(&it.wanted)?, it.class)));
        let stored =
            stored.collect::<std::io::Result<Vec<_>>>().and_then(|stored| self.storage.store.sync().map(|()| stored));
        let changes = stored.context("Nothing was changed, since the files as they are now could not be saved")?;
        self.storage.recent.add(&changes);
        self.log.append(LogRecord::Restoring { steps, changes, moves: reversal.moves.clone(), news })?;
        let outcome = write(reversal);
        // One that could not be rolled back stays unfinished, to be run again or redone.
        match outcome.as_ref().map_err(|error| error.downcast_ref::<writer::WriteError>()) {
            Ok(_) => drop(self.log.append(LogRecord::Restored)?),
            Err(Some(failure)) if !failure.changed_nothing() => {}
            Err(_) => drop(self.log.append(LogRecord::Abandoned)?),
        }
        outcome
    }

    /// Removes the temporary files that a killed edit or restore left.
    fn remove_temp_files(&self) {
        let interrupted = self.log.restores.last().filter(|last| last.unfinished).map(|last| &last.changes);
        let last_step = self.log.steps.values().next_back().filter(|step| !step.uncertain).map(|step| &step.changes);
        let folders = interrupted.into_iter().chain(last_step).flatten().filter_map(|change| change.path.parent());
        folders.collect::<BTreeSet<_>>().into_iter().for_each(writer::remove_temp_files);
    }

    /// The steps that would count as undone, and what would become of the files.
    fn choose(&self, restore: &Restore) -> Result<(Vec<LineNumber>, Reversal)> {
        self.remove_temp_files();
        let last = self.log.restores.last();
        let latest = self.log.active_steps().next_back().map(|(number, _)| number);
        match restore {
            Restore::Undo | Restore::UndoWithGit => {
                let was_this = |last: &&RestoreEntry| latest.is_some() && last.steps.last() == latest.as_ref();
                if let Some(interrupted) = last.filter(|last| last.unfinished).filter(was_this) {
                    // Reverting the inverse of its changes completes the restore, wherever it stopped.
                    let opposite = |it: &Change| Change { before: it.after, after: it.before, ..it.clone() };
                    let opposites: Vec<Change> = interrupted.changes.iter().rev().map(opposite).collect();
                    let reversal = self.reverse_restore(&opposites, interrupted.moves.iter().cloned());
                    return Ok((interrupted.steps.clone(), reversal));
                }
                let with_git = *restore == Restore::UndoWithGit;
                self.last_turn(with_git).with_context(|| self.nothing_to_undo())
            }
            Restore::Redo => {
                let last = last.context("There is nothing to redo.")?;
                Ok((Vec::new(), self.reverse_restore(&last.changes, last.moves.iter().map(Move::reversed))))
            }
            Restore::Since { turn } => {
                let steps = self.log.active_steps().filter(|(_, step)| step.turn >= *turn);
                let steps: Vec<LineNumber> = steps.map(|(number, _)| number).collect();
                let reversal = self.reverse(&steps, false);
                Ok((steps, reversal))
            }
            Restore::Part { extent, shown, hunk } => Ok((Vec::new(), self.part(*extent, shown, *hunk)?)),
        }
    }

    /// What the Diff pane shows.
    fn within(&self, extent: DiffScope) -> Reversal {
        let listed = |steps: &[LineNumber]| {
            let changes = self.attributed(steps, false).into_iter().filter(|it| it.change.is_listed());
            Reversal::of(changes.map(|it| AttributedChange { not_ours: None, ..it }), self.storage)
        };
        let active_steps = self.active_steps();
        match extent {
            DiffScope::Turn => {
                self.turns(&active_steps).map(listed).find(|it| !it.files.is_empty()).unwrap_or_default()
            }
            DiffScope::Session => listed(&active_steps),
        }
    }

    fn active_steps(&self) -> Vec<LineNumber> {
        self.log.active_steps().map(|(number, _)| number).collect()
    }

    /// Groups `steps` by turn, the latest first.
    fn turns<'s>(&self, steps: &'s [LineNumber]) -> impl Iterator<Item = &'s [LineNumber]> {
        steps.chunk_by(|a, b| self.log.steps[a].turn == self.log.steps[b].turn).rev()
    }

    /// The last turn in which the agent changed anything that is left in the files, and the steps since it began.
    fn last_turn(&self, with_git: bool) -> Option<(Vec<LineNumber>, Reversal)> {
        let active_steps = self.active_steps();
        let mut start = active_steps.len();
        let mut with_changes_of_others = None;
        for turn in self.turns(&active_steps) {
            start -= turn.len();
            let reversal = self.reverse(turn, with_git);
            let is_ours = |it: &AttributedChange| it.not_ours.is_none() && reversal.files.contains_key(&it.change.path);
            // Going on to an earlier turn would hide that this one cannot be undone.
            let counts = reversal.skipped.values().any(|why| why.needs_warning())
                || !reversal.moves.is_empty()
                || !reversal.discards.is_empty()
                || self.attributed(turn, with_git).iter().any(is_ours);
            if counts {
                let steps = active_steps[start..].to_vec();
                let reversal = if steps.len() == turn.len() { reversal } else { self.reverse(&steps, with_git) };
                return Some((steps, reversal));
            }
            if !reversal.files.is_empty() {
                with_changes_of_others.get_or_insert(start);
            }
        }
        let steps = active_steps[with_changes_of_others?..].to_vec();
        let reversal = self.reverse(&steps, with_git);
        Some((steps, reversal))
    }

    fn steps<'s>(&'s self, numbers: &'s [LineNumber]) -> impl Iterator<Item = &'s Step> {
        numbers.iter().filter_map(|number| self.log.steps.get(number))
    }

    fn attributed<'s>(&'s self, steps: &'s [LineNumber], with_git: bool) -> Vec<AttributedChange<'s>> {
        let changes = self.steps(steps).filter(|step| step.origin != Origin::Server).flat_map(|step| {
            step.changes.iter().map(|change| {
                let by_job = (step.origin == Origin::Job).then_some("it changed while only a background job ran");
                let not_ours = (change.foreign && !change.overlapped).then_some("another session wrote it").or(by_job);
                AttributedChange { change, uncertain: step.uncertain, not_ours }
            })
        });
        filter_git_changes(changes.collect(), with_git)
    }

    fn reverse(&self, steps: &[LineNumber], with_git: bool) -> Reversal {
        let changes = self.attributed(steps, with_git);
        let mut reversal = Reversal::of(changes.iter().copied(), self.storage);
        let losses = Losses::of(&changes, &reversal);
        let overlapped = changes.iter().filter(|it| it.change.overlapped && it.not_ours.is_none());
        let overlapped = overlapped.map(|it| (it.change.path.clone(), OVERLAPPED.to_owned()));
        for (path, why) in overlapped.chain(losses.last_copies(&reversal, self.root)) {
            reversal.files.entry(path).and_modify(|file| file.unselected = Some(why));
        }
        if let Some(recorded) = self.log.last_written() {
            reversal.discards = discard::candidates(&reversal, &changes, recorded);
            reversal.discards.retain(|path, _| losses.reason(path, self.root).is_none());
            reversal.skipped.retain(|path, _| !reversal.discards.contains_key(path));
        }
        reversal
    }

    fn reverse_restore(&self, changes: &[Change], moves: impl Iterator<Item = Move>) -> Reversal {
        let mut reversal = Reversal::default();
        reversal.add_moves(moves);
        reversal.and(changes.iter().map(AttributedChange::certain), self.storage)
    }

    fn part(&self, extent: DiffScope, shown: &FileDiff, hunk: Option<usize>) -> Result<Reversal> {
        let outdated = || format!("{} has changed since it was shown. Look at the changes again.", shown.path);
        let mut files = self.within(extent).files.into_iter();
        let (path, mut file) =
            files.find(|(path, _)| paths::shown(path, self.root) == shown.path).with_context(outdated)?;
        let mut comparison = Comparison::new(file.forward(&path), self.root);
        if HunkBudget::has_refused(shown) {
            comparison.diff = HunkBudget::refuse(comparison.diff);
        }
        let lines = |diff: &FileDiff| {
            let lines = diff.hunks.iter().map(|hunk| hunk.lines.iter().map(|line| (line.kind, line.text.clone())));
            (diff.kind, diff.added, diff.removed, lines.map(Iterator::collect).collect::<Vec<Vec<_>>>())
        };
        if file.conflict.is_none() && (lines(&comparison.diff) != lines(shown) || comparison.diff.notes != shown.notes)
        {
            bail!(outdated());
        }
        if let Some(hunk) = hunk {
            ensure!(hunk < shown.hunks.len(), outdated());
            file.wanted = comparison.load()?.select(|other| other != hunk).into();
        }
        Ok(Reversal { files: [(path, file)].into(), ..Reversal::default() })
    }

    fn describe(&self, restore: &Restore, steps: &[LineNumber], reversal: &Reversal) -> RestorePlan {
        let row = |file: &FileRevert, diff| RestoredFile {
            diff,
            uncertain: file.uncertain,
            conflict: file.conflict.clone(),
            unselected: file.unselected.clone(),
        };
        let mut budget = HunkBudget::default();
        let mut files: Vec<_> =
            reversal.shown().map(|(path, it)| row(it, budget.admit(diff(&it.backward(path), self.root)))).collect();
        for (folder, inside) in reversal.git_folders() {
            let note = format!("git's branches, index and objects: {}", counted(inside.len(), "file"));
            let worst =
                inside.iter().map(|(_, file)| *file).max_by_key(|it| (it.conflict.is_some(), it.unselected.is_some()));
            files.extend(worst.map(|file| row(file, summary_row(paths::shown(folder, self.root), note))));
        }
        for Move { from, to } in &reversal.moves {
            let note = format!("moved back from {}", paths::shown(from, self.root));
            let diff = summary_row(paths::shown(to, self.root), note);
            files.push(RestoredFile { diff, uncertain: true, conflict: None, unselected: None });
        }
        for (path, before) in &reversal.discards {
            let kind = if *before == StoredNode::Absent { ChangeKind::Deleted } else { ChangeKind::Modified };
            let diff = FileDiff { kind, ..summary_row(paths::shown(path, self.root), DISCARD_NOTE.to_owned()) };
            files.push(RestoredFile { diff, uncertain: true, conflict: None, unselected: None });
        }
        let other_branch = self.other_branch(restore, steps);
        for file in files.iter_mut().filter(|_| other_branch.is_some()) {
            file.unselected = Some("it was changed on another branch".to_owned());
        }
        let mut skipped: Vec<_> = reversal.skipped.iter().collect();
        skipped.sort_by_key(|(_, why)| !why.needs_warning());
        let mut not_covered: Vec<_> =
            skipped.iter().take(MAX_LISTED).map(|(path, why)| why.explain(path, self.root)).collect();
        not_covered.extend((skipped.len() > MAX_LISTED).then(|| format!("{} more paths", skipped.len() - MAX_LISTED)));
        not_covered.extend(steps.first().into_iter().flat_map(|first| self.unrecorded_since(*first)));
        let turn = steps.first().and_then(|first| self.log.steps.get(first)).map(|step| step.turn);
        RestorePlan { turn, files, not_covered, other_branch }
    }

    /// A warning if `steps` were made on a branch other than the current one.
    fn other_branch(&self, restore: &Restore, steps: &[LineNumber]) -> Option<String> {
        let now = Repository::at(self.root)?.branch()?;
        let then = self.steps(steps).filter(|step| step.origin != Origin::Server).last()?.branch.as_ref()?;
        if *then != now {
            return Some(format!("The branch has changed: these changes were made on {then}, and you are on {now}."));
        }
        let is_head = |it: &Change| it.class == FileClass::Git && it.path.ends_with("HEAD") && git::is_ref(&it.path);
        let switches = self.steps(steps).filter(|step| step.changes.iter().any(|it| it.class == FileClass::Source));
        let switches = switches.filter(|step| !step.changes.iter().any(starts_branch_at_head));
        let heads =
            switches.filter_map(|step| step.changes.iter().find(|it| is_head(it) && it.kind() == ChangeKind::Modified));
        let heads: Vec<&Change> = heads.collect();
        (heads.first()?.before != heads.last()?.after && *restore != Restore::UndoWithGit).then(|| {
            format!(
                "The branch has changed: a command switched to {now}. `/undo git` or `undo --git` switches back too."
            )
        })
    }

    /// What may have changed since line `first` without being recorded.
    fn unrecorded_since(&self, first: LineNumber) -> Vec<String> {
        // A command begins before its first step.
        let earlier = self.log.steps.range(..first).next_back().map_or(0, |(number, _)| *number);
        let unended = self.log.unended.iter().rev().skip(self.running).any(|began| *began > earlier);
        let unended = unended
            .then(|| "the last moments of a command that is still running, or was when longrein stopped".to_owned());
        let damaged = self.log.is_damaged.then(|| "a step whose record is damaged".to_owned());
        self.log.gaps.iter().cloned().chain(unended).chain(damaged).collect()
    }

    fn nothing_to_undo(&self) -> String {
        let mut not_covered =
            self.describe(&Restore::Undo, &[], &self.reverse(&self.active_steps(), false)).not_covered;
        not_covered.extend(self.unrecorded_since(0));
        match not_covered.is_empty() {
            true => "There is nothing to undo.".to_owned(),
            false => format!("There is nothing to undo. Not recorded: {}.", not_covered.join("; ")),
        }
    }
}

/// Filters out the changes to git's own files that must not be reverted.
///
/// Without `with_git`, that is all but those of a repository that was deleted. New objects stay in any case, unless
/// their whole repository is new: they harm nothing, and other refs may have come to need them.
pub fn filter_git_changes(mut changes: Vec<AttributedChange<'_>>, with_git: bool) -> Vec<AttributedChange<'_>> {
    let folders =
        changes.iter().map(|it| it.change).filter(|it| it.class == FileClass::Git && it.path.ends_with(".git"));
    let with_kind = |kind| folders.clone().filter(|it| it.kind() == kind).map(|it| it.path.as_path()).collect();
    let created: HashSet<&Path> = with_kind(ChangeKind::Created);
    let mut deleted: HashSet<&Path> = with_kind(ChangeKind::Deleted);
    // In the sandbox `.git` is a mount, which can only be emptied. Git itself never deletes its `HEAD`.
    let heads = changes.iter().map(|it| it.change).filter(|it| it.path.ends_with(".git/HEAD"));
    deleted.extend(heads.filter(|it| it.kind() == ChangeKind::Deleted).filter_map(|it| it.path.parent()));
    changes.retain(|AttributedChange { change, .. }| match change.class {
        FileClass::Git if created.contains(git::folder_of(&change.path)) => with_git,
        FileClass::Git if with_git => change.before != StoredNode::Absent || !git::is_object(&change.path),
        FileClass::Git => deleted.contains(git::folder_of(&change.path)),
        _ => true,
    });
    changes
}

/// A row that stands for more than one file.
pub fn summary_row(path: String, note: String) -> FileDiff {
    FileDiff {
        path,
        kind: ChangeKind::Modified,
        notes: vec![note],
        hunks: Vec::new(),
        added: 0,
        removed: 0,
        errors: Vec::new(),
    }
}

/// Applies all of `reversal` or none of it. Returns the paths written.
fn write(reversal: &Reversal) -> Result<BTreeSet<PathBuf>> {
    let changes: Vec<FileChange<_>> = reversal.files.iter().map(|(path, file)| file.backward(path)).collect();
    let linked = |path: &Path| reversal.files.get(path).is_some_and(|file| file.linked);
    let mut moved = Vec::new();
    let outcome = reversal
        .moves
        .iter()
        .try_for_each(|it| rename(it).map(|()| moved.push(it)))
        .and_then(|()| Ok(writer::commit(&changes, true, linked)?));
    match outcome {
        Ok(done) => {
            let renamed = moved.into_iter().flat_map(|it| [it.from.clone(), it.to.clone()]);
            Ok(done.into_iter().map(|change| change.path).chain(renamed).collect())
        }
        Err(error) => moved.into_iter().rev().try_for_each(|it| rename(&it.reversed())).and(Err(error)),
    }
}

fn rename(Move { from, to }: &Move) -> Result<()> {
    let failure = || format!("Cannot move {} to {}", from.display(), to.display());
    ensure!(
        writer::has_no_symlink_parent(from) && writer::has_no_symlink_parent(to),
        "{}: a folder on the way has become a link",
        failure()
    );
    to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to)).with_context(failure)
}

/// The notice of a restore for the model. Empty if no file changes.
fn restore_notice(restore: &Restore, plan: &RestorePlan) -> String {
    let files = join_truncated(plan.files.iter().map(|file| file.diff.path.clone()), 50);
    match restore {
        _ if plan.files.is_empty() => String::new(),
        Restore::Undo | Restore::UndoWithGit => {
            format!("The user undid one turn's changes. These files were reverted: {files}.")
        }
        Restore::Since { .. } => {
            format!("The user reverted these files to how they were at an earlier prompt: {files}.")
        }
        Restore::Redo => {
            format!("The user took back their last revert, so these files have the changes again: {files}.")
        }
        Restore::Part { shown, hunk, .. } => match hunk.and_then(|hunk| shown.hunks.get(hunk)) {
            Some(hunk) => format!("The user reverted the change near line {} of {files}.", hunk.new_start),
            None => format!("The user reverted the changes to {files}."),
        },
    }
}

/// Whether this is the log of a branch made by `git switch -c NAME`, which checks out no file.
fn starts_branch_at_head(change: &Change) -> bool {
    let says_so = |log: String| log.lines().next().is_some_and(|line| line.ends_with("\tbranch: Created from HEAD"));
    change.class == FileClass::Git
        && change.kind() == ChangeKind::Created
        && change.path.iter().any(|name| name == "logs")
        && std::fs::read_to_string(&change.path).is_ok_and(says_so)
}
