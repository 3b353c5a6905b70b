//! Changes that await the user's approval, with the exact diffs that the user is shown.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::slice;

use anyhow::{Context, Result, bail};

use super::diff::{Comparison, diff, unified};
use super::text::Text;
use super::{Checkpoints, MAX_EDITABLE_BYTES, lines, notebook, read_node};
use crate::protocol::{ChangeKind, FileChange, FileDiff, Node, Outcome, Preview, Rejection, Seq};
use crate::sys::paths;
use crate::sys::text::counted;

/// The most of one file's rejected, revised or outdated text that is sent to the model.
pub const MAX_FEEDBACK_BYTES: usize = 10_000;

pub struct Review {
    root: PathBuf,
    files: Vec<Proposed>,
    /// What is accepted is written together or not at all.
    is_atomic: bool,
    /// The old and new path of each file that moves.
    moves: Vec<(PathBuf, PathBuf)>,
}

struct Proposed {
    shown: Comparison,
    /// What was proposed, if the user has edited it since.
    original: Option<Node>,
}

/// The result of writing one file of a review.
pub struct WriteResult {
    pub path: PathBuf,
    /// `Done` if any of it was written, `Denied` if all was rejected.
    pub outcome: Outcome,
    pub is_partial: bool,
    /// The user edited the proposal first.
    pub is_revised: bool,
    /// For the model.
    pub text: String,
    /// What was written.
    pub diff: Option<FileDiff>,
    pub written: Option<Node>,
    /// For the user: why the change cannot be undone.
    pub warning: Option<String>,
    pub before: Node,
    /// Whether `text` leaves the model knowing all that was written.
    pub(super) is_text_complete: bool,
}

impl Review {
    /// Successive changes of one path are joined into one file.
    pub fn new(changes: Vec<FileChange>, root: &Path) -> Self {
        let mut joined = Vec::<FileChange>::new();
        let mut indices = HashMap::new();
        for change in changes {
            match *indices.entry(change.path.clone()).or_insert(joined.len()) {
                index if index < joined.len() => joined[index].after = change.after,
                _ => joined.push(change),
            }
        }
        let files = joined.into_iter().map(|change| Proposed { shown: Comparison::new(change, root), original: None });
        Self { root: root.to_owned(), files: files.collect(), is_atomic: false, moves: Vec::new() }
    }

    /// For changes that come from one patch. A moved file is removed only if it is written in its new place.
    pub fn make_atomic(&mut self, moves: &[(PathBuf, PathBuf)]) {
        self.is_atomic = true;
        for (from, to) in moves {
            for Comparison { change, diff, .. } in self.files.iter_mut().map(|file| &mut file.shown) {
                let other = [(from, "to", to), (to, "from", from)].into_iter().find(|(path, ..)| **path == change.path);
                diff.notes
                    .extend(other.map(|(_, word, other)| format!("moved {word} {}", paths::shown(other, &self.root))));
            }
        }
        self.moves.extend_from_slice(moves);
    }

    pub fn changes(&self) -> Vec<FileChange> {
        self.files.iter().map(|file| file.shown.change.clone()).collect()
    }

    pub fn preview(&self, output: Option<String>) -> Preview {
        let proposal = |file: &Proposed| Some(lines::with_lf(&file.editable()?.0.string).into());
        Preview::Changes {
            files: self.files.iter().map(|file| file.shown.diff.clone()).collect(),
            proposals: self.files.iter().map(proposal).collect(),
            groups: self.files.iter().map(|file| file.shown.change.group.clone()).collect(),
            output,
        }
    }

    /// Takes the user's edit of a proposal, in the file's encoding and line endings.
    pub fn revise(&mut self, file: usize, text: &str) -> Result<()> {
        let file = self.files.get_mut(file).context("There is no such file in this review.")?;
        let (proposed, mode) = file.editable().context("Only a text file can be edited here.")?;
        let after = Node::File { bytes: proposed.rewritten(text)?.into(), mode };
        file.original.get_or_insert_with(|| file.shown.change.after.clone());
        file.shown = Comparison::new(FileChange { after, ..file.shown.change.clone() }, &self.root);
        Ok(())
    }

    /// Writes what was shown and not rejected, and records it for undo. Returns a result for each file, in order.
    pub fn apply(self, rejected: &[Rejection], checkpoints: &Checkpoints, turn: Seq) -> Vec<WriteResult> {
        let mut by_file = vec![Vec::new(); self.files.len()];
        for rejection in rejected.iter().filter(|rejection| rejection.file < self.files.len()) {
            by_file[rejection.file].push(rejection);
        }
        let accepted = self.accepted(&by_file);
        // Files that depend on each other are written together or not at all.
        let is_folder = |node: &Node| matches!(node, Node::Folder { .. });
        let is_atomic = self.is_atomic
            || accepted
                .values()
                .any(|change| change.group.is_some() || is_folder(&change.before) || is_folder(&change.after));
        let (numbers, changes): (Vec<usize>, Vec<FileChange>) = accepted.into_iter().unzip();
        let size = if is_atomic { changes.len().max(1) } else { 1 };
        let mut outcomes = HashMap::new();
        for (numbers, changes) in numbers.chunks(size).zip(changes.chunks(size)) {
            let check = || {
                changes.iter().try_for_each(|change| {
                    ensure_unchanged(change, &self.root)?;
                    // Some of a notebook's hunks may not be valid without the others.
                    if notebook::is_notebook(&change.path) && self.is_altered(change) {
                        notebook::ensure_valid(change)
                    } else {
                        Ok(())
                    }
                })
            };
            let mut outcome = checkpoints.write(changes, turn, check).map_err(|error| format!("{error:#}"));
            for (number, change) in numbers.iter().zip(changes) {
                let warning = outcome.as_mut().map(Option::take).map_err(|error| error.clone());
                outcomes.insert(*number, warning.map(|warning| (change, warning)));
            }
        }
        let result = |(number, file): (usize, &Proposed)| {
            file.write_result(outcomes.remove(&number), &by_file[number], &self.root)
        };
        self.files.iter().enumerate().map(result).collect()
    }

    /// Whether the user has edited the proposal, or taken only a part of it.
    fn is_altered(&self, accepted: &FileChange) -> bool {
        let file = || self.files.iter().find(|file| file.shown.change.path == accepted.path);
        file().is_some_and(|file| file.original.is_some() || file.shown.change.after != accepted.after)
    }

    /// Each file's change without its rejected hunks, by file index.
    fn accepted(&self, rejected: &[Vec<&Rejection>]) -> BTreeMap<usize, FileChange> {
        let files = || self.files.iter().map(|file| &file.shown).zip(rejected).enumerate();
        let refused = files().filter(|(_, (_, rejected))| !rejected.is_empty());
        let refused_groups: HashSet<&String> =
            refused.filter_map(|(_, (file, _))| file.change.group.as_ref()).collect();
        let mut accepted = BTreeMap::new();
        for (number, (file, rejected)) in files() {
            let whole = rejected.iter().any(|rejection| rejection.hunk.is_none() || file.diff.hunks.is_empty())
                || file.change.group.as_ref().is_some_and(|group| refused_groups.contains(group));
            let hunks: HashSet<usize> = rejected.iter().filter_map(|rejection| rejection.hunk).collect();
            let after = file.select(|hunk| !hunks.contains(&hunk));
            if !whole && (rejected.is_empty() || after != file.change.before) {
                accepted.insert(number, FileChange { after, ..file.change.clone() });
            }
        }
        for (from, to) in self.moves.iter().rev() {
            let is_superseded =
                self.files.iter().any(|it| it.shown.change.path == *to && it.shown.change.after == Node::Absent);
            if !is_superseded && !accepted.values().any(|change| change.path == *to) {
                accepted.retain(|_, change| change.path != *from);
            }
        }
        // A new folder is not made for the sake of files that were all rejected.
        let all: HashSet<&Path> = files().flat_map(|(_, (file, _))| file.change.path.ancestors().skip(1)).collect();
        let leaves = accepted.keys().map(|number| self.files[*number].shown.change.path.as_path());
        let needed: HashSet<&Path> = leaves.filter(|path| !all.contains(path)).flat_map(Path::ancestors).collect();
        accepted.retain(|_, change| change.before != Node::Absent || needed.contains(change.path.as_path()));
        accepted
    }
}

impl Proposed {
    fn editable(&self) -> Option<(Text<'_>, u32)> {
        match &self.shown.change {
            FileChange { after: Node::File { bytes, mode }, group: None, .. } => Some((Text::of(bytes)?, *mode)),
            _ => None,
        }
    }

    fn write_result(
        &self,
        outcome: Option<Result<(&FileChange, Option<String>), String>>,
        rejected: &[&Rejection],
        root: &Path,
    ) -> WriteResult {
        let Comparison { change: proposed, diff: shown, .. } = &self.shown;
        let mut result = WriteResult {
            path: proposed.path.clone(),
            outcome: Outcome::Denied,
            is_partial: false,
            is_revised: self.original.is_some(),
            text: format!("The user rejected the change to {}, so it was not made.\n", shown.path),
            diff: None,
            written: None,
            warning: None,
            before: proposed.before.clone(),
            is_text_complete: true,
        };
        match outcome {
            None => {}
            Some(Err(error)) => (result.outcome, result.text) = (Outcome::Failed, error + "\n"),
            Some(Ok((change, warning))) => {
                result.is_partial = change.after != proposed.after;
                let written = if result.is_partial { diff(change, root) } else { shown.clone() };
                result.text = summary(&written);
                (result.outcome, result.warning) = (Outcome::Done, warning);
                (result.diff, result.written) = (Some(written), Some(change.after.clone()));
            }
        }
        if let Some(original) = self.original.as_ref().filter(|original| **original != proposed.after)
            && result.written.is_some()
        {
            let edit = diff(&FileChange { before: original.clone(), ..proposed.clone() }, root);
            let text = unified(&edit.hunks, MAX_FEEDBACK_BYTES);
            result.is_text_complete = text.len() <= MAX_FEEDBACK_BYTES;
            result.text += &format!("The user first edited your proposal like this:\n{text}");
        }
        if result.is_partial {
            result.text += "The user took only part of the change. Do not make the rest again unless asked.\n";
        }
        for rejection in rejected {
            let hunks = rejection.hunk.and_then(|hunk| shown.hunks.get(hunk)).map_or(&shown.hunks[..], slice::from_ref);
            if !hunks.is_empty() {
                let share = MAX_FEEDBACK_BYTES / rejected.len();
                let text = unified(hunks, MAX_FEEDBACK_BYTES / rejected.len());
                result.is_text_complete &= text.len() <= share;
                result.text += &format!("Rejected, and not in the file:\n{text}");
            }
            if let Some(comment) = &rejection.comment {
                result.text += &format!("The user's comment: {comment}\n");
            }
        }
        result.text.truncate(result.text.trim_end_matches('\n').len());
        result
    }
}

fn summary(written: &FileDiff) -> String {
    let verb = match written.kind {
        ChangeKind::Created => "Created",
        ChangeKind::Modified => "Changed",
        ChangeKind::Deleted => "Deleted",
    };
    let counts = format!("{} added, {} removed", counted(written.added, "line"), written.removed);
    let details = (written.added + written.removed > 0).then_some(counts).into_iter().chain(written.notes.clone());
    match details.collect::<Vec<_>>().join("; ") {
        none if none.is_empty() => format!("{} is as it was.\n", written.path),
        details => format!("{verb} {} ({details}).\n", written.path),
    }
}

fn ensure_unchanged(change: &FileChange, root: &Path) -> Result<()> {
    let expected = if let Node::File { bytes, .. } = &change.before { bytes.len() as u64 } else { 0 };
    let now = read_node(&change.path, expected.max(MAX_EDITABLE_BYTES))
        .with_context(|| format!("Nothing was written, since {} cannot be checked", change.path.display()))?;
    if now != change.before {
        let since = diff(&FileChange { after: now, ..change.clone() }, root);
        bail!(
            "Nothing was written: {} changed while the edit was waiting.\n{}Read it again, and redo the edit.",
            since.path,
            unified(&since.hunks, MAX_FEEDBACK_BYTES)
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests;
