//! Computing what reverting changes would do to the current files. Nothing is written here.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::change::{Change, FileClass, SkipReason, StoredNode};
use super::lazy::{LazyContent, LazyNode};
use super::log::Move;
use super::{Storage, git};
use crate::protocol::{FileChange, Node};
use crate::sys::{open_file, paths};
use crate::workspace::{MAX_EDITABLE_BYTES, content, merge, read_node, writer};

#[derive(Default)]
pub struct Reversal {
    pub files: BTreeMap<PathBuf, FileRevert>,
    /// Renames that restore files without a stored copy.
    pub moves: Vec<Move>,
    /// Files without a stored copy that are reverted anyway, because they filled the disk. Each has its earlier state.
    pub discards: BTreeMap<PathBuf, StoredNode>,
    pub skipped: BTreeMap<PathBuf, SkipReason>,
}

#[derive(Clone)]
pub struct FileRevert {
    pub now: LazyNode,
    /// The content to write. On a conflict, the content before the first change.
    pub wanted: LazyNode,
    pub class: FileClass,
    pub uncertain: bool,
    pub linked: bool,
    pub conflict: Option<String>,
    /// Why it is restored only if the user asks for that.
    pub unselected: Option<String>,
}

/// A change, with what is known of who made it.
#[derive(Clone, Copy)]
pub struct AttributedChange<'a> {
    pub change: &'a Change,
    pub uncertain: bool,
    /// Why it is likely not the agent's.
    pub not_ours: Option<&'static str>,
}

impl<'a> AttributedChange<'a> {
    pub fn certain(change: &'a Change) -> Self {
        Self { change, uncertain: false, not_ours: None }
    }
}

impl Reversal {
    /// `changes` come oldest first.
    pub fn of<'a>(changes: impl IntoIterator<Item = AttributedChange<'a>>, storage: &Storage) -> Self {
        Self::default().and(changes, storage)
    }

    pub fn and<'a>(mut self, changes: impl IntoIterator<Item = AttributedChange<'a>>, storage: &Storage) -> Self {
        let mut by_path = BTreeMap::<&Path, Vec<AttributedChange>>::new();
        let mut origins = BTreeMap::<&Path, &Path>::new();
        for attributed @ AttributedChange { change, not_ours, .. } in changes {
            by_path.entry(&change.path).or_default().push(attributed);
            if let Some(from) = change.moved_from.as_deref().filter(|_| not_ours.is_none()) {
                let origin = origins.remove(from).unwrap_or(from);
                origins.insert(&change.path, origin);
            }
        }
        for (path, history) in &by_path {
            self.add(path, history, storage);
        }
        self.add_moves(origins.into_iter().map(|(now, origin)| Move { from: now.into(), to: origin.into() }));
        self.check_folders();
        self
    }

    /// Reverts the agent's changes to one path. Those of others are reverted too only if the two cannot be separated.
    fn add(&mut self, path: &Path, history: &[AttributedChange], storage: &Storage) {
        let ours: Vec<AttributedChange> = history.iter().filter(|it| it.not_ours.is_none()).copied().collect();
        let not_ours = history.iter().find_map(|it| it.not_ours);
        let mut file = self.reverse(path, &ours, storage);
        if let Some(why) = not_ours.filter(|_| ours.is_empty() || file.as_ref().is_some_and(|it| it.conflict.is_some()))
        {
            file = self
                .reverse(path, history, storage)
                .map(|file| FileRevert { unselected: Some(why.to_owned()), ..file });
        }
        self.files.extend(file.map(|file| (path.to_owned(), file)));
    }

    fn reverse(&mut self, path: &Path, history: &[AttributedChange], storage: &Storage) -> Option<FileRevert> {
        let changes: Vec<&Change> = history.iter().map(|it| it.change).collect();
        let runs = runs_of(&changes);
        // Only the changes after the last unrecorded one can be reverted.
        let gap = runs.iter().rposition(|run| run.skip_reason().is_some());
        self.skipped.extend(gap.and_then(|gap| Some((path.to_owned(), runs[gap].skip_reason()?))));
        let runs: Vec<&Change> = runs[gap.map_or(0, |gap| gap + 1)..].iter().collect();
        let first = runs.first()?;
        let (now, wanted) = match read_now(path, storage) {
            // The user may have reverted the later changes of a run already.
            Ok(now) => {
                let wanted = revert_changes(&now, &runs, storage)
                    .or_else(|error| revert_changes(&now, &changes, storage).or(Err(error)));
                (now, wanted)
            }
            Err(error) => (Node::Absent, Err(error)),
        };
        let class = changes.iter().map(|change| change.class).min()?;
        let conflict = wanted.as_ref().err().filter(|_| !is_overwritten(path, class)).map(|error| format!("{error:#}"));
        let wanted = wanted.or_else(|_| storage.store.get_lazy(first.before)).unwrap_or_else(|_| now.clone());
        (now != wanted || conflict.is_some()).then(|| FileRevert {
            now,
            wanted,
            class,
            uncertain: history.iter().any(|it| it.uncertain),
            linked: changes.iter().any(|change| change.linked),
            // A conflict in an ignored file, such as a log or a database, must not block the rest.
            unselected: conflict.clone().filter(|_| class == FileClass::Ignored),
            conflict,
        })
    }

    /// Adds the renames whose source exists and whose target does not.
    pub fn add_moves(&mut self, moves: impl Iterator<Item = Move>) {
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        let changes_spelling = |Move { from, to }: &Move| !to.is_symlink() && paths::resolve(to) == *from;
        for rename in
            moves.filter(|it| exists(&it.from) && (!exists(&it.to) || it.from != it.to && changes_spelling(it)))
        {
            self.skipped.retain(|path, _| *path != rename.from && *path != rename.to);
            self.moves.push(rename);
        }
    }

    /// The files to list one by one: not git's own, nor a folder whose contents are listed.
    pub fn shown(&self) -> impl Iterator<Item = (&PathBuf, &FileRevert)> {
        let following = self.files.keys().skip(1).map(Some).chain([None]);
        let worth_showing = |((path, file), next): &((&PathBuf, &FileRevert), Option<&PathBuf>)| {
            let holds_next = next.is_some_and(|next| next.starts_with(path));
            file.class != FileClass::Git && (!file.adds_or_removes_folder() || file.conflict.is_some() || !holds_next)
        };
        self.files.iter().zip(following).filter(worth_showing).map(|(file, _)| file)
    }

    /// Git's own files, by the git folder that they are in.
    pub fn git_folders(&self) -> BTreeMap<&Path, Vec<(&PathBuf, &FileRevert)>> {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for (path, file) in self.files.iter().filter(|(_, file)| file.class == FileClass::Git) {
            folders.entry(git::folder_of(path)).or_default().push((path, file));
        }
        folders
    }

    /// A folder that holds anything else stays, and nothing can be put inside what is no longer a folder.
    pub fn check_folders(&mut self) {
        for path in self.files.keys().rev().cloned().collect::<Vec<_>>() {
            let file = &self.files[&path];
            let is_folder = |node: &LazyNode| matches!(node, Node::Folder { .. });
            let is_removed = |inner: PathBuf| {
                self.files.get(&inner).is_some_and(|inner| inner.wanted == Node::Absent)
                    || self.discards.get(&inner) == Some(&StoredNode::Absent)
                    || self.moves.iter().any(|rename| rename.from == inner)
            };
            let emptied = || fs::read_dir(&path).into_iter().flatten().flatten().all(|inner| is_removed(inner.path()));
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

impl FileRevert {
    pub fn backward(&self, path: &Path) -> FileChange<LazyContent> {
        // An ignored file may hold secrets, and one in a group is shown without its lines.
        let group = (self.class != FileClass::Source).then(String::new);
        FileChange { path: path.to_owned(), before: self.now.clone(), after: self.wanted.clone(), group }
    }

    pub fn forward(&self, path: &Path) -> FileChange<LazyContent> {
        FileChange { before: self.wanted.clone(), after: self.now.clone(), ..self.backward(path) }
    }

    pub fn adds_or_removes_folder(&self) -> bool {
        matches!((&self.now, &self.wanted), (Node::Absent, Node::Folder { .. }) | (Node::Folder { .. }, Node::Absent))
    }

    /// This revert, rebased onto the current file. `None` if a later change conflicts.
    pub fn rebased(&self, path: &Path, storage: &Storage) -> Option<Self> {
        let now = read_now(path, storage).ok().filter(|_| self.conflict.is_none())?;
        let merged = merge_lazy(&self.now, &now, &self.wanted).ok()?;
        let wanted = merged.or_else(|| is_overwritten(path, self.class).then(|| self.wanted.clone()))?;
        Some(Self { now, wanted, ..self.clone() })
    }
}

/// The file is held in memory only if the store has no sound copy of it.
fn read_now(path: &Path, storage: &Storage) -> Result<LazyNode> {
    let max_bytes = storage.max_file.max(MAX_EDITABLE_BYTES);
    let stored = || {
        let metadata = path.symlink_metadata().ok().filter(|it| it.len() <= max_bytes)?;
        let file = writer::open_regular(path, &metadata).ok().filter(|_| writer::is_own_name(path))?;
        let blob = blake3::Hasher::new().update_reader(file).ok()?.finalize().into();
        storage.store.get_lazy(StoredNode::File { blob, mode: writer::mode_of(&metadata) }).ok()
    };
    stored().map_or_else(|| read_node(path, max_bytes).map(Into::into).map_err(|error| anyhow!("{error}")), Ok)
}

/// Loads the contents only if both sides have changed.
fn merge_lazy(base: &LazyNode, ours: &LazyNode, theirs: &LazyNode) -> Result<Option<LazyNode>> {
    Ok(match merge::pick(base, ours, theirs) {
        Some(only_change) => Some(only_change.clone()),
        None => merge(&content::load(base)?, &content::load(ours)?, &content::load(theirs)?).map(Into::into),
    })
}

/// Any `git status` rewrites the index, so a later change to such a file is no conflict.
fn is_overwritten(path: &Path, class: FileClass) -> bool {
    class == FileClass::Git && !git::is_ref(path)
}

/// Collapses consecutive changes with no outside edit between them, and drops those with no net effect.
fn runs_of(history: &[&Change]) -> Vec<Change> {
    let join = |run: &[&Change]| Change { after: run[run.len() - 1].after, ..run[0].clone() };
    let mut runs = Vec::new();
    for run in history.chunk_by(|earlier, later| earlier.after == later.before) {
        let gap =
            run.iter().rposition(|change| change.skip_reason().is_some()).filter(|_| join(run).skip_reason().is_some());
        let (unrecorded, recorded) = run.split_at(gap.map_or(0, |gap| gap + 1));
        runs.extend([unrecorded, recorded].into_iter().filter(|part| !part.is_empty()).map(join));
    }
    runs.retain(|run| run.before != run.after || run.skip_reason().is_some());
    runs
}

/// `now` with `changes` reverted, the latest first.
fn revert_changes(now: &LazyNode, changes: &[&Change], storage: &Storage) -> Result<LazyNode> {
    changes.iter().rev().try_fold(now.clone(), |now, change| {
        let before = storage.store.get_lazy(change.before)?;
        let after = storage.store.get_lazy(change.after)?;
        match (&now, merge_lazy(&after, &now, &before)?) {
            (_, Some(merged)) => Ok(merged),
            (Node::Folder { .. }, _) if change.adds_or_removes_folder() => {
                Ok(if change.before == StoredNode::Absent { before } else { now })
            }
            (Node::File { bytes, .. }, _)
                if before == Node::Absent
                    && matches!(&after, Node::File { bytes: written, .. } if written == bytes)
                    && open_file::may_have_fixed_mode(&change.path) =>
            {
                Ok(before)
            }
            (Node::Absent, _) => Err(anyhow!("it has been deleted since")),
            _ if after == Node::Absent => Err(anyhow!("it has been created anew since")),
            _ if before == Node::Absent => Err(anyhow!("it would be removed, but has been changed since")),
            _ => Err(anyhow!("it has been changed since, in the same place")),
        }
    })
}
