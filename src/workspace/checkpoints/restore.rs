//! Choosing which recorded changes a restore is about, and carrying it out.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::discard::{self, DISCARD_NOTE};
use super::git::{self, Repository};
use super::kept::{Change, Class, Kept};
use super::last_copy::Losses;
use super::ledger::{Ledger, Line, LineNumber, Move, Origin, Restoration, Step};
use super::reversal::{Attributed, Reversal, Reversed};
use super::{Shelf, some_of};
use crate::protocol::{ChangeKind, Extent, FileChange, FileDiff, Restore, RestorePlan, RestoredFile};
use crate::sys::paths;
use crate::sys::text::counted;
use crate::workspace::diff::Comparison;
use crate::workspace::{diff, writer};

/// Past this many, paths that were not recorded are only counted.
const MAX_LISTED: usize = 20;
const OVERLAPPED: &str = "another session had a command running when it changed";

/// The recorded past of one session, held still.
pub struct History<'a> {
    pub ledger: &'a mut Ledger,
    pub shelf: &'a Shelf,
    pub root: &'a Path,
    /// How many commands are running in this process.
    pub running: usize,
}

impl History<'_> {
    /// What the agent's changes still amount to in the files as they are now.
    pub fn changes(&self, extent: Extent) -> Vec<FileDiff> {
        let diff = |(path, file): (&PathBuf, &Reversed)| {
            let mut diff = diff(&file.forward(path), self.root);
            diff.notes.extend(file.conflict.as_ref().map(|_| "with later changes by others".to_owned()));
            diff
        };
        self.within(extent).shown().map(diff).collect()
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
            .retain(|path, file| is_taken(if file.class == Class::Git { git::folder_of(path) } else { path }));
        reversal.moves.retain(|rename| is_taken(&rename.to));
        reversal.discards.retain(|path, _| is_taken(path));
        let plan = self.describe(restore, &steps, &reversal);
        let conflict = |file: &RestoredFile| Some(format!("{} ({})", file.diff.path, file.conflict.as_ref()?));
        let conflicts: Vec<String> = plan.files.iter().filter_map(conflict).collect();
        ensure!(
            conflicts.is_empty(),
            "Cannot restore {}. Nothing was changed. Leave that out to restore the rest.",
            some_of(conflicts.into_iter(), MAX_LISTED)
        );
        // First, since the rest needs the room.
        for (path, before) in reversal.discards.iter().filter(|(path, _)| writer::is_direct(path)) {
            discard::apply(path, *before, &self.shelf.store)
                .with_context(|| format!("Cannot restore {}", path.display()))?;
        }
        let news = news(restore, &plan);
        if *restore == Restore::Redo {
            self.ledger.append(Line::Redoing)?;
            let outcome = write(&reversal);
            self.ledger.append(if outcome.is_ok() { Line::Redone { news } } else { Line::Restored })?;
            return outcome.map(|written| (written, plan));
        }
        self.take_back(steps, &reversal, news).map(|written| (written, plan))
    }

    /// Writes `reversal` so that a redo can take that back, and returns the paths that it wrote.
    pub fn take_back(
        &mut self,
        steps: Vec<LineNumber>,
        reversal: &Reversal,
        news: String,
    ) -> Result<BTreeSet<PathBuf>> {
        if steps.is_empty() && reversal.files.is_empty() && reversal.moves.is_empty() {
            return Ok(BTreeSet::new());
        }
        // What is about to be overwritten is kept even if that takes the store over its limit.
        let keep = |node| self.shelf.store.keep(node, u64::MAX);
        let kept =
            reversal.files.iter().map(|(path, it)| Ok(Change::new(path, keep(&it.now)?, keep(&it.wanted)?, it.class)));
        let kept = kept.collect::<std::io::Result<Vec<_>>>().and_then(|kept| self.shelf.store.sync().map(|()| kept));
        let changes = kept.context("Nothing was changed, since the files as they are now could not be saved")?;
        self.shelf.recent.add(&changes);
        self.ledger.append(Line::Restoring { steps, changes, moves: reversal.moves.clone(), news })?;
        let outcome = write(reversal);
        // One that could not be rolled back stays unfinished, to be run again or redone.
        match outcome.as_ref().map_err(|error| error.downcast_ref::<writer::Failure>()) {
            Ok(_) => drop(self.ledger.append(Line::Restored)?),
            Err(Some(failure)) if !failure.changed_nothing() => {}
            Err(_) => drop(self.ledger.append(Line::Abandoned)?),
        }
        outcome
    }

    /// Removes the drafts that a killed edit or restore left.
    fn remove_drafts(&self) {
        let cut_short = self.ledger.restorations.last().filter(|last| last.unfinished).map(|last| &last.changes);
        let last_step = self.ledger.steps.values().next_back().filter(|step| !step.uncertain).map(|step| &step.changes);
        let folders = cut_short.into_iter().chain(last_step).flatten().filter_map(|change| change.path.parent());
        folders.collect::<BTreeSet<_>>().into_iter().for_each(writer::sweep);
    }

    /// The steps that would count as undone, and what would become of the files.
    fn choose(&self, restore: &Restore) -> Result<(Vec<LineNumber>, Reversal)> {
        self.remove_drafts();
        let last = self.ledger.restorations.last();
        let latest = self.ledger.standing().next_back().map(|(number, _)| number);
        match restore {
            Restore::Undo | Restore::UndoWithGit => {
                let was_this = |last: &&Restoration| latest.is_some() && last.steps.last() == latest.as_ref();
                if let Some(cut_short) = last.filter(|last| last.unfinished).filter(was_this) {
                    // Taking back the opposite of what it set out to do finishes it, wherever it stopped.
                    let opposite = |it: &Change| Change { before: it.after, after: it.before, ..it.clone() };
                    let opposites: Vec<Change> = cut_short.changes.iter().rev().map(opposite).collect();
                    let reversal = self.reverse_restore(&opposites, cut_short.moves.iter().cloned());
                    return Ok((cut_short.steps.clone(), reversal));
                }
                let with_git = *restore == Restore::UndoWithGit;
                self.last_turn(with_git).with_context(|| self.nothing_to_undo())
            }
            Restore::Redo => {
                let last = last.context("There is nothing to redo.")?;
                Ok((Vec::new(), self.reverse_restore(&last.changes, last.moves.iter().map(Move::reversed))))
            }
            Restore::Since { turn } => {
                let steps = self.ledger.standing().filter(|(_, step)| step.turn >= *turn);
                let steps: Vec<LineNumber> = steps.map(|(number, _)| number).collect();
                let reversal = self.reverse(&steps, false);
                Ok((steps, reversal))
            }
            Restore::Part { extent, shown, hunk } => Ok((Vec::new(), self.part(*extent, shown, *hunk)?)),
        }
    }

    /// What the Diff pane shows.
    fn within(&self, extent: Extent) -> Reversal {
        let listed = |steps: &[LineNumber]| {
            let changes = self.attributed(steps, false).into_iter().filter(|it| it.change.is_listed());
            Reversal::of(changes.map(|it| Attributed { not_ours: None, ..it }), self.shelf)
        };
        let standing = self.standing();
        match extent {
            Extent::Turn => self.turns(&standing).map(listed).find(|it| !it.files.is_empty()).unwrap_or_default(),
            Extent::Session => listed(&standing),
        }
    }

    fn standing(&self) -> Vec<LineNumber> {
        self.ledger.standing().map(|(number, _)| number).collect()
    }

    /// The latest first.
    fn turns<'s>(&self, steps: &'s [LineNumber]) -> impl Iterator<Item = &'s [LineNumber]> {
        steps.chunk_by(|a, b| self.ledger.steps[a].turn == self.ledger.steps[b].turn).rev()
    }

    /// The last turn in which the agent changed anything that is left in the files, and the steps since it began.
    fn last_turn(&self, with_git: bool) -> Option<(Vec<LineNumber>, Reversal)> {
        let standing = self.standing();
        let mut start = standing.len();
        let mut with_changes_of_others = None;
        for turn in self.turns(&standing) {
            start -= turn.len();
            let reversal = self.reverse(turn, with_git);
            let is_ours = |it: &Attributed| it.not_ours.is_none() && reversal.files.contains_key(&it.change.path);
            // Going on to an earlier turn would hide that this one cannot be undone.
            let counts = reversal.missed.values().any(|why| why.is_surprising())
                || !reversal.moves.is_empty()
                || !reversal.discards.is_empty()
                || self.attributed(turn, with_git).iter().any(is_ours);
            if counts {
                let steps = standing[start..].to_vec();
                let reversal = if steps.len() == turn.len() { reversal } else { self.reverse(&steps, with_git) };
                return Some((steps, reversal));
            }
            if !reversal.files.is_empty() {
                with_changes_of_others.get_or_insert(start);
            }
        }
        let steps = standing[with_changes_of_others?..].to_vec();
        let reversal = self.reverse(&steps, with_git);
        Some((steps, reversal))
    }

    fn steps<'s>(&'s self, numbers: &'s [LineNumber]) -> impl Iterator<Item = &'s Step> {
        numbers.iter().filter_map(|number| self.ledger.steps.get(number))
    }

    fn attributed<'s>(&'s self, steps: &'s [LineNumber], with_git: bool) -> Vec<Attributed<'s>> {
        let changes = self.steps(steps).filter(|step| step.origin != Origin::Server).flat_map(|step| {
            step.changes.iter().map(|change| {
                let by_job = (step.origin == Origin::Job).then_some("it changed while only a background job ran");
                let not_ours = (change.foreign && !change.overlapped).then_some("another session wrote it").or(by_job);
                Attributed { change, uncertain: step.uncertain, not_ours }
            })
        });
        to_take_back(changes.collect(), with_git)
    }

    fn reverse(&self, steps: &[LineNumber], with_git: bool) -> Reversal {
        let changes = self.attributed(steps, with_git);
        let mut reversal = Reversal::of(changes.iter().copied(), self.shelf);
        let losses = Losses::of(&changes, &reversal);
        let overlapped = changes.iter().filter(|it| it.change.overlapped && it.not_ours.is_none());
        let overlapped = overlapped.map(|it| (it.change.path.clone(), OVERLAPPED.to_owned()));
        for (path, why) in overlapped.chain(losses.last_copies(&reversal, self.root)) {
            reversal.files.entry(path).and_modify(|file| file.unselected = Some(why));
        }
        if let Some(recorded) = self.ledger.last_written() {
            reversal.discards = discard::candidates(&reversal, &changes, recorded);
            reversal.discards.retain(|path, _| losses.reason(path, self.root).is_none());
            reversal.missed.retain(|path, _| !reversal.discards.contains_key(path));
        }
        reversal
    }

    fn reverse_restore(&self, changes: &[Change], moves: impl Iterator<Item = Move>) -> Reversal {
        let mut reversal = Reversal::default();
        reversal.add_moves(moves);
        reversal.and(changes.iter().map(Attributed::certain), self.shelf)
    }

    fn part(&self, extent: Extent, shown: &FileDiff, hunk: Option<usize>) -> Result<Reversal> {
        let outdated = || format!("{} has changed since it was shown. Look at the changes again.", shown.path);
        let mut files = self.within(extent).files.into_iter();
        let (path, mut file) =
            files.find(|(path, _)| paths::shown(path, self.root) == shown.path).with_context(outdated)?;
        let comparison = Comparison::new(file.forward(&path), self.root);
        let lines = |diff: &FileDiff| {
            let lines = diff.hunks.iter().map(|hunk| hunk.lines.iter().map(|line| (line.kind, line.text.clone())));
            (diff.kind, lines.map(Iterator::collect).collect::<Vec<Vec<_>>>())
        };
        if file.conflict.is_none() && (lines(&comparison.diff) != lines(shown) || comparison.diff.notes != shown.notes)
        {
            bail!(outdated());
        }
        if let Some(hunk) = hunk {
            ensure!(hunk < shown.hunks.len(), outdated());
            file.wanted = comparison.select(|other| other != hunk);
        }
        Ok(Reversal { files: [(path, file)].into(), ..Reversal::default() })
    }

    fn describe(&self, restore: &Restore, steps: &[LineNumber], reversal: &Reversal) -> RestorePlan {
        let row = |file: &Reversed, diff| RestoredFile {
            diff,
            uncertain: file.uncertain,
            conflict: file.conflict.clone(),
            unselected: file.unselected.clone(),
        };
        let mut files: Vec<_> =
            reversal.shown().map(|(path, it)| row(it, diff(&it.backward(path), self.root))).collect();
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
            let kind = if *before == Kept::Absent { ChangeKind::Deleted } else { ChangeKind::Modified };
            let diff = FileDiff { kind, ..summary_row(paths::shown(path, self.root), DISCARD_NOTE.to_owned()) };
            files.push(RestoredFile { diff, uncertain: true, conflict: None, unselected: None });
        }
        let other_branch = self.other_branch(restore, steps);
        for file in files.iter_mut().filter(|_| other_branch.is_some()) {
            file.unselected = Some("it was changed on another branch".to_owned());
        }
        let mut missed: Vec<_> = reversal.missed.iter().collect();
        missed.sort_by_key(|(_, why)| !why.is_surprising());
        let mut not_covered: Vec<_> =
            missed.iter().take(MAX_LISTED).map(|(path, why)| why.explain(path, self.root)).collect();
        not_covered.extend((missed.len() > MAX_LISTED).then(|| format!("{} more paths", missed.len() - MAX_LISTED)));
        not_covered.extend(steps.first().into_iter().flat_map(|first| self.blind_spots(*first)));
        let turn = steps.first().and_then(|first| self.ledger.steps.get(first)).map(|step| step.turn);
        RestorePlan { turn, files, not_covered, other_branch }
    }

    /// Says so if the files of `steps` belong to another branch than the one that is checked out.
    fn other_branch(&self, restore: &Restore, steps: &[LineNumber]) -> Option<String> {
        let now = Repository::at(self.root)?.branch()?;
        let then = self.steps(steps).filter(|step| step.origin != Origin::Server).last()?.branch.as_ref()?;
        if *then != now {
            return Some(format!("The branch has changed: these changes were made on {then}, and you are on {now}."));
        }
        let is_head = |it: &Change| it.class == Class::Git && it.path.ends_with("HEAD") && git::is_ref(&it.path);
        let switches = self.steps(steps).filter(|step| step.changes.iter().any(|it| it.class == Class::Source));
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
    fn blind_spots(&self, first: LineNumber) -> Vec<String> {
        // A command begins before its first step.
        let earlier = self.ledger.steps.range(..first).next_back().map_or(0, |(number, _)| *number);
        let unended = self.ledger.unended.iter().rev().skip(self.running).any(|began| *began > earlier);
        let unended = unended
            .then(|| "the last moments of a command that is still running, or was when longrein stopped".to_owned());
        let damaged = self.ledger.is_damaged.then(|| "a step whose record is damaged".to_owned());
        self.ledger.gaps.iter().cloned().chain(unended).chain(damaged).collect()
    }

    fn nothing_to_undo(&self) -> String {
        let mut not_covered = self.describe(&Restore::Undo, &[], &self.reverse(&self.standing(), false)).not_covered;
        not_covered.extend(self.blind_spots(0));
        match not_covered.is_empty() {
            true => "There is nothing to undo.".to_owned(),
            false => format!("There is nothing to undo. Not recorded: {}.", not_covered.join("; ")),
        }
    }
}

/// Leaves out the changes to git's own files that are not to be taken back.
///
/// Without `with_git`, that is all but those of a repository that was deleted. New objects stay in any case, unless
/// their whole repository is new: they harm nothing, and other refs may have come to need them.
pub fn to_take_back(mut changes: Vec<Attributed<'_>>, with_git: bool) -> Vec<Attributed<'_>> {
    let folders = changes.iter().map(|it| it.change).filter(|it| it.class == Class::Git && it.path.ends_with(".git"));
    let with_kind = |kind| folders.clone().filter(|it| it.kind() == kind).map(|it| it.path.as_path()).collect();
    let created: HashSet<&Path> = with_kind(ChangeKind::Created);
    let deleted: HashSet<&Path> = with_kind(ChangeKind::Deleted);
    changes.retain(|Attributed { change, .. }| match change.class {
        Class::Git if created.contains(git::folder_of(&change.path)) => with_git,
        Class::Git if with_git => change.before != Kept::Absent || !git::is_object(&change.path),
        Class::Git => deleted.contains(git::folder_of(&change.path)),
        _ => true,
    });
    changes
}

/// A row that stands for more than one file.
pub fn summary_row(path: String, note: String) -> FileDiff {
    FileDiff { path, kind: ChangeKind::Modified, notes: vec![note], hunks: Vec::new(), added: 0, removed: 0 }
}

/// All of it or nothing. Returns the paths that it wrote.
fn write(reversal: &Reversal) -> Result<BTreeSet<PathBuf>> {
    let changes: Vec<FileChange> = reversal.files.iter().map(|(path, file)| file.backward(path)).collect();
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
    ensure!(writer::is_direct(from) && writer::is_direct(to), "{}: a folder on the way has become a link", failure());
    to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to)).with_context(failure)
}

/// For the model. Empty if no file changes.
fn news(restore: &Restore, plan: &RestorePlan) -> String {
    let files = some_of(plan.files.iter().map(|file| file.diff.path.clone()), 50);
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
    change.class == Class::Git
        && change.kind() == ChangeKind::Created
        && change.path.iter().any(|name| name == "logs")
        && std::fs::read_to_string(&change.path).is_ok_and(says_so)
}
