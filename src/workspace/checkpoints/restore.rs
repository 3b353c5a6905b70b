//! Choosing which recorded changes a restore is about, and carrying it out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::kept::Change;
use super::ledger::{Ledger, Line, LineNumber};
use super::reversal::{Reversal, Reversed};
use super::{Shelf, some_of};
use crate::protocol::{Extent, FileChange, FileDiff, Restore, RestorePlan, RestoredFile};
use crate::sys::paths;
use crate::workspace::diff::Comparison;
use crate::workspace::{diff, writer};

/// Past this many, paths that were not recorded are only counted.
const MAX_LISTED: usize = 20;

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
        self.choose(restore).map(|(steps, reversal)| self.describe(&steps, &reversal))
    }

    /// Also returns the paths that it wrote.
    pub fn restore(&mut self, restore: &Restore, leave_out: &[String]) -> Result<(BTreeSet<PathBuf>, RestorePlan)> {
        if let Some(last) = self.ledger.restorations.last().filter(|last| last.unfinished) {
            let folders: BTreeSet<&Path> = last.changes.iter().filter_map(|change| change.path.parent()).collect();
            folders.into_iter().for_each(writer::sweep);
        }
        let (steps, mut reversal) = self.choose(restore)?;
        let left_out: BTreeSet<&String> = leave_out.iter().collect();
        reversal.files.retain(|path, _| !left_out.contains(&paths::shown(path, self.root)));
        let plan = self.describe(&steps, &reversal);
        let conflict = |file: &RestoredFile| Some(format!("{} ({})", file.diff.path, file.conflict.as_ref()?));
        let conflicts: Vec<String> = plan.files.iter().filter_map(conflict).collect();
        ensure!(
            conflicts.is_empty(),
            "Cannot restore {}. Nothing was changed. Leave that out to restore the rest.",
            some_of(conflicts.into_iter(), MAX_LISTED)
        );
        if steps.is_empty() && reversal.files.is_empty() && *restore != Restore::Redo {
            return Ok((BTreeSet::new(), plan));
        }
        let changes: Vec<FileChange> = reversal.files.iter().map(|(path, file)| file.backward(path)).collect();
        let linked = |path: &Path| reversal.files.get(path).is_some_and(|file| file.linked);
        let write =
            || writer::commit(&changes, linked).map(|done| done.into_iter().map(|change| change.path).collect());
        let news = news(restore, &plan);
        if *restore == Restore::Redo {
            self.ledger.append(Line::Redoing)?;
            let outcome = write();
            self.ledger.append(if outcome.is_ok() { Line::Redone { news } } else { Line::Restored })?;
            return outcome.map(|written| (written, plan));
        }
        // What is about to be overwritten is kept even if that takes the store over its limit.
        let keep = |node| self.shelf.store.keep(node, u64::MAX);
        let kept = changes.iter().map(|FileChange { path, before, after, .. }| {
            Ok(Change { path: path.clone(), before: keep(before)?, after: keep(after)?, linked: false })
        });
        let kept = kept.collect::<std::io::Result<Vec<_>>>().and_then(|kept| self.shelf.store.sync().map(|()| kept));
        let changes = kept.context("Nothing was changed, since the files as they are now could not be saved")?;
        self.ledger.append(Line::Restoring { steps, changes, news })?;
        let outcome = write();
        self.ledger.append(if outcome.is_ok() { Line::Restored } else { Line::Abandoned })?;
        outcome.map(|written| (written, plan))
    }

    /// The steps that would count as undone, and what would become of the files.
    fn choose(&self, restore: &Restore) -> Result<(Vec<LineNumber>, Reversal)> {
        let last = self.ledger.restorations.last();
        let latest = self.ledger.standing().next_back().map(|(number, _)| number);
        match restore {
            Restore::Undo => {
                match last.filter(|last| last.unfinished && latest.is_some() && last.steps.last() == latest.as_ref()) {
                    Some(cut_short) => {
                        // Taking back the opposite of what it set out to do finishes it, wherever it stopped.
                        let opposite =
                            |change: &Change| Change { before: change.after, after: change.before, ..change.clone() };
                        let opposites: Vec<Change> = cut_short.changes.iter().rev().map(opposite).collect();
                        Ok((
                            cut_short.steps.clone(),
                            Reversal::of(opposites.iter().map(|change| (change, false)), self.shelf),
                        ))
                    }
                    // Going on to an earlier turn would hide that this one cannot be undone.
                    None => self
                        .last_turn(|reversal| reversal.missed.values().any(|why| why.is_surprising()))
                        .with_context(|| self.nothing_to_undo()),
                }
            }
            Restore::Redo => {
                let changes = last.context("There is nothing to redo.")?.changes.iter();
                Ok((Vec::new(), Reversal::of(changes.map(|change| (change, false)), self.shelf)))
            }
            Restore::Since { turn } => {
                let steps = self.ledger.standing().filter(|(_, step)| step.turn >= *turn);
                let steps: Vec<LineNumber> = steps.map(|(number, _)| number).collect();
                let reversal = self.reverse(&steps);
                Ok((steps, reversal))
            }
            Restore::Part { extent, shown, hunk } => Ok((Vec::new(), self.part(*extent, shown, *hunk)?)),
        }
    }

    fn within(&self, extent: Extent) -> Reversal {
        match extent {
            Extent::Turn => self.last_turn(|_| false).map(|(_, reversal)| reversal).unwrap_or_default(),
            Extent::Session => self.reverse(&self.ledger.standing().map(|(number, _)| number).collect::<Vec<_>>()),
        }
    }

    /// The last turn of which anything is left in the files, or that `counts` anyway, and the steps since it began.
    fn last_turn(&self, counts: impl Fn(&Reversal) -> bool) -> Option<(Vec<LineNumber>, Reversal)> {
        let standing: Vec<LineNumber> = self.ledger.standing().map(|(number, _)| number).collect();
        let (mut start, mut passed_over) = (standing.len(), Vec::new());
        for turn in standing.chunk_by(|a, b| self.ledger.steps[a].turn == self.ledger.steps[b].turn).rev() {
            let mut reversal = self.reverse(turn);
            start -= turn.len();
            if !reversal.files.is_empty() || counts(&reversal) {
                reversal.missed.extend(passed_over);
                return Some((standing[start..].to_vec(), reversal));
            }
            passed_over.extend(reversal.missed);
        }
        None
    }

    fn reverse(&self, steps: &[LineNumber]) -> Reversal {
        let steps = steps.iter().filter_map(|number| self.ledger.steps.get(number));
        Reversal::of(steps.flat_map(|step| step.changes.iter().map(|change| (change, step.uncertain))), self.shelf)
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

    fn describe(&self, steps: &[LineNumber], reversal: &Reversal) -> RestorePlan {
        let files = reversal.shown().map(|(path, file)| RestoredFile {
            diff: diff(&file.backward(path), self.root),
            uncertain: file.uncertain,
            conflict: file.conflict.clone(),
        });
        let mut missed: Vec<_> = reversal.missed.iter().collect();
        missed.sort_by_key(|(_, why)| !why.is_surprising());
        let mut not_covered: Vec<_> =
            missed.iter().take(MAX_LISTED).map(|(path, why)| why.explain(path, self.root)).collect();
        not_covered.extend((missed.len() > MAX_LISTED).then(|| format!("{} more paths", missed.len() - MAX_LISTED)));
        not_covered.extend(steps.first().into_iter().flat_map(|first| self.blind_spots(*first)));
        let turn = steps.first().and_then(|first| self.ledger.steps.get(first)).map(|step| step.turn);
        RestorePlan { turn, files: files.collect(), not_covered }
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
        let standing: Vec<LineNumber> = self.ledger.standing().map(|(number, _)| number).collect();
        let mut not_covered = self.describe(&[], &self.reverse(&standing)).not_covered;
        not_covered.extend(self.blind_spots(0));
        match not_covered.is_empty() {
            true => "There is nothing to undo.".to_owned(),
            false => format!("There is nothing to undo. Not recorded: {}.", not_covered.join("; ")),
        }
    }
}

/// For the model. Empty if no file changes.
fn news(restore: &Restore, plan: &RestorePlan) -> String {
    let files = some_of(plan.files.iter().map(|file| file.diff.path.clone()), 50);
    match restore {
        _ if plan.files.is_empty() => String::new(),
        Restore::Undo => format!("The user undid one turn's changes. These files were reverted: {files}."),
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
