//! Working out what taking changes back would do to the files as they are now. Nothing is written here.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::kept::{Change, Class, Kept, Why};
use super::ledger::Move;
use super::{Shelf, git};
use crate::protocol::{FileChange, Node};
use crate::workspace::{MAX_EDITABLE_BYTES, merge, read_node};

#[derive(Default)]
pub struct Reversal {
    pub files: BTreeMap<PathBuf, Reversed>,
    /// The renames that put back what has no copy.
    pub moves: Vec<Move>,
    /// Files that have no copy and go all the same, since they have filled the disk. Each has what was there before.
    pub discards: BTreeMap<PathBuf, Kept>,
    pub missed: BTreeMap<PathBuf, Why>,
}

#[derive(Clone)]
pub struct Reversed {
    pub now: Node,
    /// After a conflict, what was there before the first change.
    pub wanted: Node,
    pub class: Class,
    pub uncertain: bool,
    pub linked: bool,
    pub conflict: Option<String>,
    /// Why it is restored only if the user asks for that.
    pub unselected: Option<String>,
}

/// A change, with what is known of who made it.
#[derive(Clone, Copy)]
pub struct Attributed<'a> {
    pub change: &'a Change,
    pub uncertain: bool,
    /// Why it is likely not the agent's.
    pub not_ours: Option<&'static str>,
}

impl<'a> Attributed<'a> {
    pub fn certain(change: &'a Change) -> Self {
        Self { change, uncertain: false, not_ours: None }
    }
}

impl Reversal {
    /// `changes` come oldest first.
    pub fn of<'a>(changes: impl IntoIterator<Item = Attributed<'a>>, shelf: &Shelf) -> Self {
        Self::default().and(changes, shelf)
    }

    pub fn and<'a>(mut self, changes: impl IntoIterator<Item = Attributed<'a>>, shelf: &Shelf) -> Self {
        let mut by_path = BTreeMap::<&Path, Vec<Attributed>>::new();
        let mut origins = BTreeMap::<&Path, &Path>::new();
        for attributed @ Attributed { change, not_ours, .. } in changes {
            by_path.entry(&change.path).or_default().push(attributed);
            if let Some(from) = change.moved_from.as_deref().filter(|_| not_ours.is_none()) {
                let origin = origins.remove(from).unwrap_or(from);
                origins.insert(&change.path, origin);
            }
        }
        for (path, history) in &by_path {
            self.add(path, history, shelf);
        }
        self.add_moves(origins.into_iter().map(|(now, origin)| Move { from: now.into(), to: origin.into() }));
        self.respect_folders();
        self
    }

    /// Takes the agent's changes out of one path. Those of others go too only if the two cannot be parted.
    fn add(&mut self, path: &Path, history: &[Attributed], shelf: &Shelf) {
        let ours: Vec<Attributed> = history.iter().filter(|it| it.not_ours.is_none()).copied().collect();
        let not_ours = history.iter().find_map(|it| it.not_ours);
        let mut file = self.reverse(path, &ours, shelf);
        if let Some(why) = not_ours.filter(|_| ours.is_empty() || file.as_ref().is_some_and(|it| it.conflict.is_some()))
        {
            file = self.reverse(path, history, shelf).map(|file| Reversed { unselected: Some(why.to_owned()), ..file });
        }
        self.files.extend(file.map(|file| (path.to_owned(), file)));
    }

    fn reverse(&mut self, path: &Path, history: &[Attributed], shelf: &Shelf) -> Option<Reversed> {
        let changes: Vec<&Change> = history.iter().map(|it| it.change).collect();
        let runs = runs_of(&changes);
        // What came before an unrecorded change is out of reach. What came after it is not.
        let gap = runs.iter().rposition(|run| run.missed().is_some());
        self.missed.extend(gap.and_then(|gap| Some((path.to_owned(), runs[gap].missed()?))));
        let runs: Vec<&Change> = runs[gap.map_or(0, |gap| gap + 1)..].iter().collect();
        let first = runs.first()?;
        let (now, wanted) = match read_now(path, shelf) {
            // The user may have taken back the later changes of a run already.
            Ok(now) => {
                let wanted = without(&now, &runs, shelf).or_else(|error| without(&now, &changes, shelf).or(Err(error)));
                (now, wanted)
            }
            Err(error) => (Node::Absent, Err(error)),
        };
        let class = changes.iter().map(|change| change.class).min()?;
        let conflict = wanted.as_ref().err().filter(|_| !is_overwritten(path, class)).map(|error| format!("{error:#}"));
        let wanted = wanted.or_else(|_| shelf.store.node(first.before)).unwrap_or_else(|_| now.clone());
        (now != wanted || conflict.is_some()).then(|| Reversed {
            now,
            wanted,
            class,
            uncertain: history.iter().any(|it| it.uncertain),
            linked: changes.iter().any(|change| change.linked),
            // A log or a database that has moved on must not hold up the rest.
            unselected: conflict.clone().filter(|_| class == Class::Ignored),
            conflict,
        })
    }

    /// Adds those that can still be made.
    pub fn add_moves(&mut self, moves: impl Iterator<Item = Move>) {
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        for rename in moves.filter(|rename| exists(&rename.from) && !exists(&rename.to)) {
            self.missed.retain(|path, _| *path != rename.from && *path != rename.to);
            self.moves.push(rename);
        }
    }

    /// The files worth showing one by one. Git's own are not, and a folder goes without saying if something inside
    /// it is listed.
    pub fn shown(&self) -> impl Iterator<Item = (&PathBuf, &Reversed)> {
        let following = self.files.keys().skip(1).map(Some).chain([None]);
        let worth_showing = |((path, file), next): &((&PathBuf, &Reversed), Option<&PathBuf>)| {
            let holds_next = next.is_some_and(|next| next.starts_with(path));
            file.class != Class::Git && (!file.adds_or_removes_folder() || file.conflict.is_some() || !holds_next)
        };
        self.files.iter().zip(following).filter(worth_showing).map(|(file, _)| file)
    }

    /// Git's own files, by the git folder that they are in.
    pub fn git_folders(&self) -> BTreeMap<&Path, Vec<(&PathBuf, &Reversed)>> {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for (path, file) in self.files.iter().filter(|(_, file)| file.class == Class::Git) {
            folders.entry(git::folder_of(path)).or_default().push((path, file));
        }
        folders
    }

    /// A folder that holds anything else stays, and nothing can be put inside what is no longer a folder.
    pub fn respect_folders(&mut self) {
        for path in self.files.keys().rev().cloned().collect::<Vec<_>>() {
            let file = &self.files[&path];
            let is_folder = |node: &Node| matches!(node, Node::Folder { .. });
            let goes = |inner: PathBuf| {
                self.files.get(&inner).is_some_and(|inner| inner.wanted == Node::Absent)
                    || self.discards.get(&inner) == Some(&Kept::Absent)
                    || self.moves.iter().any(|rename| rename.from == inner)
            };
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
        // An ignored file may hold secrets, and one in a group is shown without its lines.
        let group = (self.class != Class::Source).then(String::new);
        FileChange { path: path.to_owned(), before: self.now.clone(), after: self.wanted.clone(), group }
    }

    pub fn forward(&self, path: &Path) -> FileChange {
        FileChange { before: self.wanted.clone(), after: self.now.clone(), ..self.backward(path) }
    }

    pub fn adds_or_removes_folder(&self) -> bool {
        matches!((&self.now, &self.wanted), (Node::Absent, Node::Folder { .. }) | (Node::Folder { .. }, Node::Absent))
    }

    /// The same change, for the file as it is by now. `None` if it has been changed in the same place since.
    pub fn brought_up_to_date(&self, path: &Path, shelf: &Shelf) -> Option<Self> {
        let now = read_now(path, shelf).ok().filter(|_| self.conflict.is_none())?;
        let merged = merge(&self.now, &now, &self.wanted);
        let wanted = merged.or_else(|| is_overwritten(path, self.class).then(|| self.wanted.clone()))?;
        Some(Self { now, wanted, ..self.clone() })
    }
}

fn read_now(path: &Path, shelf: &Shelf) -> Result<Node> {
    read_node(path, shelf.max_file.max(MAX_EDITABLE_BYTES)).map_err(|error| anyhow!("{error}"))
}

/// Any `git status` rewrites the index, so a later change to such a file is no conflict.
fn is_overwritten(path: &Path, class: Class) -> bool {
    class == Class::Git && !git::is_ref(path)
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
