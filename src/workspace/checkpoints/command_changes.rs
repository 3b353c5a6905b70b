//! The review of what one command changed on disk: rows that the user accepts or rejects, and reverting the rejected.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::change::{Change, FileClass, SkipReason, StoredNode};
use super::git::Repository;
use super::git_operation::{self, GitOperation};
use super::last_copy::Losses;
use super::lazy::LazyContent;
use super::log::{LineNumber, LogRecord, Origin, Step};
use super::restore::{History, filter_git_changes, summary_row};
use super::reversal::{AttributedChange, FileRevert, Reversal};
use super::{Checkpoints, ReviewClaim, join_truncated};
use crate::protocol::{ChangeKind, FileChange, FileDiff, Node, Rejection};
use crate::sys::paths;
use crate::sys::text::counted;
use crate::workspace::content;
use crate::workspace::diff::Comparison;

/// A created or deleted folder with more files than this is one row.
const MAX_LISTED_IN_FOLDER: usize = 200;
/// The most files that one message names.
const MAX_NAMED: usize = 20;

pub struct CommandChanges {
    pub command: String,
    pub origin: Origin,
    /// The command made a commit, which is reverted only if every row is rejected.
    pub has_committed: bool,
    /// The changes that cannot be reverted, each with the reason.
    pub irreversible: Vec<String>,
    checkpoints: Arc<Checkpoints>,
    claim: ReviewClaim,
    steps: Vec<LineNumber>,
    reversal: Reversal,
    /// The files that stay even if they are rejected, each with the reason.
    last_copies: BTreeMap<PathBuf, String>,
    rows: Vec<Row>,
}

enum Row {
    File(Comparison<LazyContent>),
    /// Several files that are accepted or rejected together.
    Whole {
        diff: FileDiff,
        paths: BTreeSet<PathBuf>,
    },
}

/// The result of a review. The numbers are row indices.
#[derive(Default)]
pub struct ReviewOutcome {
    pub reverted: BTreeSet<usize>,
    /// Rejected, but not reverted, because a later change conflicts.
    pub conflicted: BTreeSet<usize>,
    /// Rejected, but left since it may be the last copy of something. Each has the reason, which starts with "it".
    pub last_copies: BTreeMap<usize, String>,
    /// The names of the files that have none of the command's changes left.
    pub fully_reverted: HashSet<String>,
}

impl Checkpoints {
    /// Reverts all unreviewed commands, at the end of an unattended run. Returns the names of the reverted files, and
    /// fails if one was kept as a last copy.
    pub fn revert_unreviewed(self: &Arc<Self>) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let mut left = Vec::new();
        while let Some(claim) = self.claim_review(false) {
            let Some(changes) = self.command_changes(claim)? else { continue };
            let outcome = changes.resolve(&changes.reject_all())?;
            for (row, diff) in changes.diffs().enumerate() {
                names.extend(outcome.reverted.contains(&row).then(|| diff.path.clone()));
                left.extend(outcome.last_copies.get(&row).map(|why| format!("{} ({why})", diff.path)));
            }
        }
        match (join_truncated(left.into_iter(), MAX_NAMED), names.is_empty()) {
            (left, _) if left.is_empty() => Ok(names),
            (left, true) => bail!("{left}."),
            (left, false) => bail!("{left}. These were taken back: {}.", join_truncated(names.into_iter(), MAX_NAMED)),
        }
    }

    /// `None` if the command changed nothing that calls for a review.
    pub fn command_changes(self: &Arc<Self>, claim: ReviewClaim) -> Result<Option<CommandChanges>> {
        let began = *claim.0;
        let (command, steps, (mut reversal, last_copies)) = self.history(0, |history| {
            let command = history.log.unreviewed.get(&began).cloned().context("it has been reviewed")?;
            let steps = history.log.steps_to_review(began);
            let reversal = reverse(history, &steps);
            Ok((command, steps, reversal))
        })?;
        let root = &self.options.root;
        let repositories = repositories(root, &reversal);
        let mut rows = git_rows(&repositories, &reversal, root);
        // The user may run git while a job runs, so only the git changes that have a row may be reverted.
        if command.origin != Origin::Call {
            let is_named = |path: &Path| !rows.is_empty() && !path.ends_with("config");
            reversal.files.retain(|path, file| file.class != FileClass::Git || is_named(path));
        }
        let needs_review = |file: &FileRevert| match file.class {
            FileClass::Source => !file.adds_or_removes_folder(),
            FileClass::Ignored => !file.adds_or_removes_folder() && file.now == Node::Absent,
            FileClass::Git => false,
        };
        if rows.is_empty() && !reversal.files.values().any(needs_review) {
            return self.history(0, |history| history.log.append(LogRecord::Reviewed { began, steps }).map(|_| None));
        }
        add_file_rows(&mut rows, &reversal, root);
        let skipped = reversal.skipped.iter().filter(|(_, why)| why.needs_warning());
        let staying = last_copies.iter().map(|(path, why)| format!("{}: {why}", paths::shown(path, root)));
        Ok(Some(CommandChanges {
            command: command.command,
            origin: command.origin,
            has_committed: repositories.iter().any(|it| git_operation::has_committed(it, &reversal)),
            irreversible: staying.chain(skipped.map(|(path, why)| why.explain(path, root))).collect(),
            checkpoints: self.clone(),
            claim,
            steps,
            reversal,
            last_copies,
            rows,
        }))
    }
}

impl CommandChanges {
    pub fn diffs(&self) -> impl ExactSizeIterator<Item = &FileDiff> {
        self.rows.iter().map(|row| match row {
            Row::File(Comparison { diff, .. }) | Row::Whole { diff, .. } => diff,
        })
    }

    /// The changes of the rows that are one file each.
    pub fn file_changes(&self) -> Vec<FileChange> {
        let change = |row: &Row| if let Row::File(file) = row { content::load_change(&file.change).ok() } else { None };
        self.rows.iter().filter_map(change).collect()
    }

    /// The rejection of every row.
    pub fn reject_all(&self) -> Vec<Rejection> {
        (0..self.rows.len()).map(|file| Rejection { file, hunk: None, comment: None }).collect()
    }

    /// Reverts what is `rejected`, by merging into the current files, and ends the review.
    pub fn resolve(&self, rejected: &[Rejection]) -> Result<ReviewOutcome> {
        self.checkpoints.write_unattributed(|history| {
            let mut outcome = ReviewOutcome::default();
            let mut reversal = Reversal::default();
            let wanted = self.wanted(rejected)?;
            for (number, files) in &wanted {
                if let Some(why) = files.iter().find_map(|(path, _)| self.last_copies.get(*path)) {
                    outcome.last_copies.insert(*number, why.clone());
                    continue;
                }
                let current = |(path, file): &(&PathBuf, FileRevert)| {
                    Some(((*path).clone(), file.rebased(path, history.storage)?))
                };
                match files.iter().map(current).collect::<Option<Vec<_>>>() {
                    Some(files) => {
                        reversal.files.extend(files);
                        outcome.reverted.insert(*number);
                    }
                    None => drop(outcome.conflicted.insert(*number)),
                }
            }
            let is_whole = |(path, file): &(&PathBuf, FileRevert)| file.wanted == self.reversal.files[*path].wanted;
            let is_all = outcome.reverted.len() == self.rows.len() && wanted.values().flatten().all(is_whole);
            self.add_implied_reverts(&mut reversal, is_all, history);
            let written = history.apply_reversal(Vec::new(), &reversal, String::new())?;
            // Log the revert as a step, so that it cancels the rejected changes in the Diff pane and in undo.
            if let Some(restore) = history.log.restores.last().filter(|_| !written.is_empty()) {
                let step = Step::new(history.log.last_turn(), restore.changes.clone(), self.origin, history.root);
                history.log.append(LogRecord::Step(Step { is_restore: true, ..step }))?;
            }
            let fully_reverted =
                wanted.iter().filter(|(row, _)| outcome.reverted.contains(row)).flat_map(|(_, files)| files);
            outcome.fully_reverted = fully_reverted
                .filter(|file| is_whole(file))
                .map(|(path, _)| paths::shown(path, history.root))
                .collect();
            history.log.append(LogRecord::Reviewed { began: *self.claim.0, steps: self.steps.clone() })?;
            Ok((written, outcome))
        })
    }

    /// For each rejected row, its files and their target contents.
    fn wanted(&self, rejected: &[Rejection]) -> Result<BTreeMap<usize, Vec<(&PathBuf, FileRevert)>>> {
        let mut hunks = BTreeMap::<usize, HashSet<Option<usize>>>::new();
        for rejection in rejected.iter().filter(|rejection| rejection.file < self.rows.len()) {
            hunks.entry(rejection.file).or_default().insert(rejection.hunk);
        }
        let files = |number: usize, hunks: HashSet<Option<usize>>| match &self.rows[number] {
            Row::Whole { paths, .. } => {
                anyhow::Ok(paths.iter().map(|path| (path, self.reversal.files[path].clone())).collect())
            }
            Row::File(shown) => {
                let mut file = self.reversal.files[&shown.change.path].clone();
                if !hunks.contains(&None) && !shown.diff.hunks.is_empty() {
                    file.wanted = shown.load()?.select(|hunk| !hunks.contains(&Some(hunk))).into();
                }
                Ok(vec![(&shown.change.path, file)])
            }
        };
        hunks.into_iter().map(|(number, hunks)| Ok((number, files(number, hunks)?))).collect()
    }

    /// Adds the parent folders of the reverted files. With `is_all`, also adds what has no row: commits, and renamed
    /// build output.
    fn add_implied_reverts(&self, reversal: &mut Reversal, is_all: bool, history: &History) {
        let above: HashSet<PathBuf> = reversal.files.keys().flat_map(|it| it.ancestors()).map(Into::into).collect();
        let unlisted = self.reversal.files.iter().filter(|(path, _)| !reversal.files.contains_key(*path));
        let implied = unlisted.filter(|(path, file)| is_all || file.adds_or_removes_folder() && above.contains(*path));
        let implied: Vec<_> =
            implied.map(|(path, file)| (path, file.class, file.rebased(path, history.storage))).collect();
        // Reverting only some of git's files would corrupt the repository.
        let git_has_conflict = implied.iter().any(|(_, class, file)| *class == FileClass::Git && file.is_none());
        let implied = implied.into_iter().filter(|(_, class, _)| *class != FileClass::Git || !git_has_conflict);
        reversal.files.extend(implied.filter_map(|(path, _, file)| Some((path.clone(), file?))));
        let is_renamed_back = |to: &Path| is_all || to.parent().is_some_and(|it| reversal.files.contains_key(it));
        let moves: Vec<_> = self.reversal.moves.iter().filter(|rename| is_renamed_back(&rename.to)).cloned().collect();
        reversal.add_moves(moves.into_iter());
        reversal.files.retain(|_, file| file.now != file.wanted);
        reversal.check_folders();
    }
}

/// The reversal of `steps`, and those of its files that may be a last copy.
fn reverse(history: &History, steps: &[LineNumber]) -> (Reversal, BTreeMap<PathBuf, String>) {
    let changes = steps.iter().flat_map(|step| &history.log.steps[step].changes).filter(|change| !change.foreign);
    // Undo does not list a file that was moved in. Here it needs a row, since it is new to the user.
    let as_created = |change: &Change| match change.before {
        StoredNode::NotStored(SkipReason::MovedIn) => {
            Change { before: StoredNode::Absent, moved_in: true, ..change.clone() }
        }
        _ => change.clone(),
    };
    let changes: Vec<Change> = changes.map(as_created).collect();
    let changes = changes.iter().map(|change| AttributedChange { change, uncertain: true, not_ours: None });
    let changes = filter_git_changes(changes.collect(), true);
    let reversal = Reversal::of(changes.iter().copied(), history.storage);
    let last_copies = Losses::of(&changes, &reversal).last_copies(&reversal, history.root);
    (reversal, last_copies)
}

/// The repositories whose git folder changed.
fn repositories(root: &Path, reversal: &Reversal) -> Vec<Repository> {
    let folders = reversal.git_folders();
    let own = Repository::at(root).filter(|own| folders.keys().any(|folder| own.common.starts_with(folder)));
    let others = folders.keys().filter(|folder| own.as_ref().is_none_or(|own| !own.common.starts_with(folder)));
    let others: Vec<_> = others.filter_map(|folder| Repository::at(folder.parent()?)).collect();
    own.into_iter().chain(others).collect()
}

fn git_rows(repositories: &[Repository], reversal: &Reversal, root: &Path) -> Vec<Row> {
    let mut rows = Vec::new();
    for (folder, inside) in reversal.git_folders() {
        let operation = match repositories.iter().find(|repository| repository.common.starts_with(folder)) {
            Some(repository) => git_operation::operation(repository, reversal),
            None => git_operation::damage(folder, reversal).map(|what| GitOperation { what, files: BTreeSet::new() }),
        };
        let Some(GitOperation { what, files: mut paths }) = operation else { continue };
        let note = if paths.is_empty() { what } else { format!("{what}: {}", counted(paths.len(), "file")) };
        let name = folder.parent().filter(|tree| *tree != root && tree.starts_with(root));
        let name = name.map_or_else(|| "git".to_owned(), |tree| format!("git in {}", paths::shown(tree, root)));
        paths.extend(inside.into_iter().map(|(path, _)| path.clone()));
        rows.push(Row::Whole { diff: summary_row(name, note), paths });
    }
    rows
}

/// Adds a row for everything that no row stands for yet.
fn add_file_rows(rows: &mut Vec<Row>, reversal: &Reversal, root: &Path) {
    let wholes = rows.iter().filter_map(|row| if let Row::Whole { paths, .. } = row { Some(paths) } else { None });
    let mut listed: HashSet<PathBuf> = wholes.flatten().cloned().collect();
    let shown: HashSet<&PathBuf> = reversal.shown().map(|(path, _)| path).collect();
    for (path, file) in &reversal.files {
        if listed.contains(path) || file.class == FileClass::Git {
            continue;
        }
        let inside = reversal.files.range(path.clone()..).take_while(|(inner, _)| inner.starts_with(path));
        let inside = || inside.clone().filter(|(inner, _)| !listed.contains(*inner));
        let count = inside().filter(|(_, it)| it.class != FileClass::Git && !it.adds_or_removes_folder()).count();
        if file.adds_or_removes_folder() && count > MAX_LISTED_IN_FOLDER {
            let paths: BTreeSet<PathBuf> = inside().map(|(inner, _)| inner.clone()).collect();
            let kind = if file.now == Node::Absent { ChangeKind::Deleted } else { ChangeKind::Created };
            let diff = summary_row(paths::shown(path, root), format!("folder of {}", counted(count, "file")));
            listed.extend(paths.iter().cloned());
            rows.push(Row::Whole { diff: FileDiff { kind, ..diff }, paths });
        } else if shown.contains(path) {
            let mut comparison = Comparison::new(file.forward(path), root);
            comparison.diff.notes.extend((file.class == FileClass::Ignored).then(|| "ignored by git".to_owned()));
            rows.push(Row::File(comparison));
        }
    }
}
