//! The diffs of a listing of changes. It is asked for after every step, when most of its files are as they were.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::change::Blob;
use super::reversal::FileRevert;
use crate::protocol::{FileChange, FileDiff, Node};
use crate::workspace::diff::{HunkBudget, diff};

/// Of the text before hunks, which [`HunkBudget`] does not count.
const MAX_CONTEXT_BYTES: usize = 8 << 20;

/// The last listing's diffs that have hunks. Their lines are shared with whoever shows them.
#[derive(Default)]
pub struct ListedDiffs(HashMap<PathBuf, (FileChange<Blob>, FileDiff)>);

impl ListedDiffs {
    pub fn list<'a>(
        &mut self,
        files: impl Iterator<Item = (&'a PathBuf, &'a FileRevert)>,
        root: &Path,
    ) -> Vec<FileDiff> {
        let mut last = std::mem::take(&mut self.0);
        let mut budget = HunkBudget::default();
        let mut context_bytes = 0;
        let list = |(path, file): (&PathBuf, &FileRevert)| {
            let change = file.forward(path);
            let [before, after] = [&change.before, &change.after].map(|node| match node {
                Node::Absent => Node::Absent,
                Node::File { bytes, mode } => Node::File { bytes: bytes.blob, mode: *mode },
                Node::Link { target } => Node::Link { target: target.clone() },
                Node::Folder { mode } => Node::Folder { mode: *mode },
            });
            let key = FileChange { path: path.clone(), before, after, group: change.group.clone() };
            let known = last.remove(path).filter(|(known, _)| *known == key);
            let mut listed = budget.admit(known.map_or_else(|| diff(&change, root), |(_, diff)| diff));
            let context = listed.hunks.first().map(|hunk| &hunk.preceding);
            context_bytes += context.map_or(0, |context| context.old.0.len() + context.new.0.len());
            if context.is_some() && context_bytes <= MAX_CONTEXT_BYTES {
                self.0.insert(path.clone(), (key, listed.clone()));
            }
            listed.notes.extend(file.conflict.as_ref().map(|_| "with later changes by others".to_owned()));
            listed
        };
        files.map(list).collect()
    }
}
