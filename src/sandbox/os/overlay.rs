//! Reading what a try run changed from the upper layer of its overlay.
//!
//! That layer holds every file that was opened for writing, a character device for each name that was deleted, and a
//! mark on each folder that replaced the one below.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::protocol::{FileChange, Node, TriedChanges};

/// All of it is held in memory until the user has decided.
const MAX_BYTES: u64 = 512 << 20;
const MAX_CHANGES: usize = 50_000;
const TOO_MUCH: &str = "it changes too much to review (over 50,000 files or 512 MiB)";

/// Folders come before what they hold if they are new, and after it if they are deleted.
pub fn changes(upper: &Path, root: &Path) -> Result<TriedChanges> {
    let mut reader = Reader { root, changes: Vec::new(), times: Vec::new(), bytes: 0, ignores: HashMap::new() };
    reader.compare_folder(Some(upper), root, false, true)?;
    // What can be reviewed in parts goes first, but a deletion must stay ahead of that of its folder.
    let is_folder = |node: &Node| matches!(node, Node::Folder { .. });
    let is_cleared = |change: &&FileChange| is_folder(&change.before) && !is_folder(&change.after);
    let ungrouped = reader.changes.iter().filter(|change| change.group.is_none());
    let cleared: HashSet<PathBuf> = ungrouped.filter(is_cleared).map(|change| change.path.clone()).collect();
    reader.changes.sort_by_cached_key(|change| {
        change.group.is_some() && !change.path.ancestors().any(|above| cleared.contains(above))
    });
    Ok(TriedChanges { changes: reader.changes, times: reader.times })
}

struct Reader<'a> {
    root: &'a Path,
    changes: Vec<FileChange>,
    times: Vec<(PathBuf, SystemTime)>,
    bytes: u64,
    /// The rules of each folder.
    ignores: HashMap<PathBuf, Gitignore>,
}

impl Reader<'_> {
    /// `replaces` is whether the real folder's entries are gone unless `upper` has them too.
    fn compare_folder(
        &mut self,
        upper: Option<&Path>,
        real: &Path,
        replaces: bool,
        real_is_folder: bool,
    ) -> Result<()> {
        let mut names = BTreeSet::new();
        for folder in upper.into_iter().chain((replaces && real_is_folder).then_some(real)) {
            let entries = fs::read_dir(folder).with_context(|| format!("cannot list {}", real.display()))?;
            names.extend(entries.flatten().map(|entry| entry.file_name()));
        }
        for name in names {
            let upper = upper.map(|upper| upper.join(&name));
            let real = real.join(&name);
            self.compare(upper.as_deref(), real, replaces, real_is_folder)?;
        }
        Ok(())
    }

    fn compare(&mut self, upper: Option<&Path>, path: PathBuf, replaces: bool, may_exist: bool) -> Result<()> {
        let mut read = |at: Option<&Path>| {
            at.map_or(Ok(Some(Node::Absent)), |at| self.node(at)).with_context(|| format!("at {}", path.display()))
        };
        let (Some(before), Some(after)) = (read(may_exist.then_some(&path))?, read(upper)?) else { return Ok(()) };
        let was_folder = matches!(before, Node::Folder { .. });
        let is_folder = matches!(after, Node::Folder { .. });
        if was_folder && !is_folder {
            self.compare_folder(None, &path, true, true)?;
        }
        if let (Node::File { .. }, Some(upper)) = (&after, upper) {
            let copy = upper.symlink_metadata()?;
            let was_linked = matches!(before, Node::File { .. }) && path.symlink_metadata()?.nlink() > 1;
            ensure!(copy.nlink() == 1 && !was_linked, "a copy cannot keep the hard links of {}", path.display());
            self.times.push((path.clone(), copy.modified()?));
        }
        if before != after {
            ensure!(self.changes.len() < MAX_CHANGES, TOO_MUCH);
            let group = self.group(&path, was_folder || is_folder);
            self.changes.push(FileChange { path: path.clone(), before, after, group });
        }
        match upper.filter(|_| is_folder) {
            Some(upper) => self.compare_folder(Some(upper), &path, replaces || is_opaque(upper), was_folder),
            None => Ok(()),
        }
    }

    /// `None` for a socket, which is of no use once its server has ended.
    fn node(&mut self, path: &Path) -> Result<Option<Node>> {
        let Ok(found) = path.symlink_metadata() else { return Ok(Some(Node::Absent)) };
        let kind = found.file_type();
        let mode = found.mode() & 0o7777;
        Ok(if kind.is_file() {
            self.bytes += found.len();
            ensure!(self.bytes <= MAX_BYTES, TOO_MUCH);
            Some(Node::File { bytes: fs::read(path)?.into(), mode })
        } else if kind.is_dir() {
            Some(Node::Folder { mode })
        } else if kind.is_symlink() {
            Some(Node::Link { target: path.read_link()? })
        } else {
            ensure!(!kind.is_fifo(), "a copy cannot carry a named pipe over");
            (kind.is_char_device() && found.rdev() == 0).then_some(Node::Absent)
        })
    }

    /// Part of a change to git's own files, or to what a tool generates, is of no use. Each goes as one.
    fn group(&mut self, path: &Path, is_folder: bool) -> Option<String> {
        let inside = path.strip_prefix(self.root).ok()?;
        let mut reached = self.root.to_owned();
        for name in inside {
            reached.push(name);
            if name == ".git" || self.is_ignored(&reached, is_folder || reached != path) {
                return Some(reached.strip_prefix(self.root).ok()?.display().to_string());
            }
        }
        None
    }

    fn is_ignored(&mut self, path: &Path, is_folder: bool) -> bool {
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(self.root)) {
            let rules = self.ignores.entry(folder.to_owned()).or_insert_with(|| {
                let mut rules = GitignoreBuilder::new(folder);
                for file in [".git/info/exclude", ".gitignore"].map(|name| folder.join(name)) {
                    file.is_file().then(|| rules.add(file));
                }
                rules.build().unwrap_or_else(|_| Gitignore::empty())
            });
            let verdict = rules.matched(path, is_folder);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
        }
        false
    }
}

fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut value[..]).is_ok() && value == *b"y"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_come_last_unless_their_folder_goes() {
        let folder = tempfile::tempdir().unwrap();
        let upper = folder.path().join("upper");
        let root = folder.path().join("root");
        // In each layer a file stands where the other has a folder, which deletes what that holds.
        for name in ["root/.git/refs/old", "root/sub/.git/HEAD", "upper/.git/refs", "upper/main.c", "upper/sub"] {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "x").unwrap();
        }
        let found = changes(&upper, &root).unwrap().changes;
        let names: Vec<_> = found.iter().map(|it| it.path.strip_prefix(&root).unwrap().to_str().unwrap()).collect();
        assert_eq!(names, ["main.c", "sub/.git/HEAD", "sub/.git", "sub", ".git/refs/old", ".git/refs"]);
    }
}
