//! Working out what taking changes back would do to the files as they are now. Nothing is written here.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::Shelf;
use super::kept::{Change, Kept, Why};
use crate::protocol::{FileChange, Node};
use crate::workspace::{MAX_EDITABLE_BYTES, merge, read_node};

#[derive(Default)]
pub struct Reversal {
    pub files: BTreeMap<PathBuf, Reversed>,
    pub missed: BTreeMap<PathBuf, Why>,
}

pub struct Reversed {
    pub now: Node,
    /// After a conflict, what was there before the first change.
    pub wanted: Node,
    pub uncertain: bool,
    pub linked: bool,
    pub conflict: Option<String>,
}

impl Reversal {
    /// `changes` come oldest first, each with whether it is uncertain.
    pub fn of<'a>(changes: impl IntoIterator<Item = (&'a Change, bool)>, shelf: &Shelf) -> Self {
        let mut by_path = BTreeMap::<&Path, (Vec<&Change>, bool)>::new();
        for (change, uncertain) in changes {
            let (history, any_uncertain) = by_path.entry(&change.path).or_default();
            history.push(change);
            *any_uncertain |= uncertain;
        }
        let mut reversal = Self::default();
        for (path, (history, uncertain)) in by_path {
            let runs = runs_of(&history);
            // What came before an unrecorded change is out of reach. What came after it is not.
            let gap = runs.iter().rposition(|run| run.missed().is_some());
            reversal.missed.extend(gap.and_then(|gap| Some((path.to_owned(), runs[gap].missed()?))));
            let runs: Vec<&Change> = runs[gap.map_or(0, |gap| gap + 1)..].iter().collect();
            if runs.is_empty() {
                continue;
            }
            let now = read_node(path, shelf.max_file.max(MAX_EDITABLE_BYTES)).map_err(|error| anyhow!("{error}"));
            let (now, wanted) = match now {
                // The user may have taken back the later changes of a run already.
                Ok(now) => {
                    let wanted =
                        without(&now, &runs, shelf).or_else(|error| without(&now, &history, shelf).or(Err(error)));
                    (now, wanted)
                }
                Err(error) => (Node::Absent, Err(error)),
            };
            let conflict = wanted.as_ref().err().map(|error| format!("{error:#}"));
            let wanted = wanted.or_else(|_| shelf.store.node(runs[0].before)).unwrap_or_else(|_| now.clone());
            if now != wanted || conflict.is_some() {
                let linked = history.iter().any(|change| change.linked);
                reversal.files.insert(path.to_owned(), Reversed { now, wanted, uncertain, linked, conflict });
            }
        }
        reversal.respect_folders();
        reversal
    }

    /// The files worth showing: a folder goes without saying if something inside it is listed.
    pub fn shown(&self) -> impl Iterator<Item = (&PathBuf, &Reversed)> {
        let following = self.files.keys().skip(1).map(Some).chain([None]);
        let worth_showing = |((path, file), next): &((&PathBuf, &Reversed), Option<&PathBuf>)| {
            let comes_or_goes = matches!(
                (&file.now, &file.wanted),
                (Node::Absent, Node::Folder { .. }) | (Node::Folder { .. }, Node::Absent)
            );
            !comes_or_goes || file.conflict.is_some() || !next.is_some_and(|next| next.starts_with(path))
        };
        self.files.iter().zip(following).filter(worth_showing).map(|(file, _)| file)
    }

    /// A folder that holds anything else stays, and nothing can be put inside what is no longer a folder.
    fn respect_folders(&mut self) {
        for path in self.files.keys().rev().cloned().collect::<Vec<_>>() {
            let file = &self.files[&path];
            let is_folder = |node: &Node| matches!(node, Node::Folder { .. });
            let goes = |inner: PathBuf| self.files.get(&inner).is_some_and(|inner| inner.wanted == Node::Absent);
            let emptied = || fs::read_dir(&path).into_iter().flatten().flatten().all(|inner| goes(inner.path()));
            let blocks = |outer: &Path| match self.files.get(outer) {
                Some(outer) => matches!(outer.wanted, Node::File { .. } | Node::Link { .. }),
                None => outer.symlink_metadata().is_ok_and(|found| !found.is_dir()),
            };
            let conflict = if is_folder(&file.now) && !is_folder(&file.wanted) && !emptied() {
                if file.wanted == Node::Absent {
                    self.files.remove(&path);
                    continue;
                }
                "it is now a folder with other files in it"
            } else if file.now == Node::Absent && path.ancestors().skip(1).any(blocks) {
                "its folder has been replaced by a file or a link"
            } else {
                continue;
            };
            self.files.entry(path).and_modify(|file| file.conflict = Some(conflict.to_owned()));
        }
    }
}

impl Reversed {
    pub fn backward(&self, path: &Path) -> FileChange {
        FileChange { path: path.to_owned(), before: self.now.clone(), after: self.wanted.clone(), group: None }
    }

    pub fn forward(&self, path: &Path) -> FileChange {
        FileChange { path: path.to_owned(), before: self.wanted.clone(), after: self.now.clone(), group: None }
    }
}

/// Joins changes that have none of the user's between them, and drops those that then come to nothing.
fn runs_of(history: &[&Change]) -> Vec<Change> {
    let join = |run: &[&Change]| Change { after: run[run.len() - 1].after, ..run[0].clone() };
    let mut runs = Vec::new();
    for run in history.chunk_by(|earlier, later| earlier.after == later.before) {
        let gap = run.iter().rposition(|change| change.missed().is_some()).filter(|_| join(run).missed().is_some());
        let (unrecorded, recorded) = run.split_at(gap.map_or(0, |gap| gap + 1));
        runs.extend([unrecorded, recorded].into_iter().filter(|part| !part.is_empty()).map(join));
    }
    runs.retain(|run| run.before != run.after || run.missed().is_some());
    runs
}

/// `now` with `changes` taken out, the latest first.
fn without(now: &Node, changes: &[&Change], shelf: &Shelf) -> Result<Node> {
    changes.iter().rev().try_fold(now.clone(), |now, change| {
        let (before, after) = (shelf.store.node(change.before)?, shelf.store.node(change.after)?);
        match (&now, merge(&after, &now, &before)) {
            (_, Some(merged)) => Ok(merged),
            (Node::Folder { .. }, _) if change.adds_or_removes_folder() => {
                Ok(if change.before == Kept::Absent { before } else { now })
            }
            (Node::Absent, _) => Err(anyhow!("it has been deleted since")),
            _ if after == Node::Absent => Err(anyhow!("it has been created anew since")),
            _ if before == Node::Absent => Err(anyhow!("it would be removed, but has been changed since")),
            _ => Err(anyhow!("it has been changed since, in the same place")),
        }
    })
}
