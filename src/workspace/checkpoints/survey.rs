//! One look at the workspace: it copies what is new, and collects what has changed since the last look.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Shelf;
use super::kept::{Change, Class, Kept, Why};
use super::stamps::{Stamp, Stamps, is_clearly_before, is_settled, stamp_of};
use crate::protocol::Node;
use crate::workspace::writer::{mode_of, open_regular};

/// What was at a path when it was last looked at. There is one for every file, so it is kept small.
#[derive(Clone, Copy)]
pub struct Entry {
    pub kept: Kept,
    pub stamp: Stamp,
    /// Whether an equal stamp proves an equal content.
    pub settled: bool,
    pub class: Class,
    inode: u32,
}

impl Entry {
    pub fn ignored(found: &Metadata) -> Self {
        Self {
            kept: Kept::Not(Why::Ignored),
            stamp: stamp_of(found),
            settled: false,
            class: Class::Ignored,
            inode: found.ino() as u32,
        }
    }

    pub fn is_ignored(self) -> bool {
        self.kept == Kept::Not(Why::Ignored)
    }

    pub fn is_folder(self) -> bool {
        matches!(self.kept, Kept::Folder { .. })
    }
}

pub struct Survey<'a> {
    shelf: &'a Shelf,
    earlier: &'a Stamps,
    pub began: SystemTime,
    /// When the last survey began. `None` in the first, which finds no changes.
    since: Option<SystemTime>,
    /// How many more bytes of files may be covered.
    pub room: u64,
    changes: Vec<Change>,
    /// The inodes that have left their paths.
    pub departed: HashSet<u32>,
    /// The same for what has no copy, with those paths.
    departed_uncopied: HashMap<u32, PathBuf>,
    /// Files that are older than their paths: the place in `changes`, and the inode.
    arrived: Vec<(usize, u32)>,
    /// Paths that a file was moved to from an unwatched place and then replaced at, so that its age is gone.
    pub rewritten_arrivals: HashSet<PathBuf>,
}

impl<'a> Survey<'a> {
    pub fn new(shelf: &'a Shelf, earlier: &'a Stamps, since: Option<SystemTime>) -> Self {
        Self {
            shelf,
            earlier,
            began: SystemTime::now(),
            since,
            room: u64::MAX,
            changes: Vec::new(),
            departed: HashSet::new(),
            departed_uncopied: HashMap::new(),
            arrived: Vec::new(),
            rewritten_arrivals: HashSet::new(),
        }
    }

    pub fn is_first(&self) -> bool {
        self.since.is_none()
    }

    /// Reads the file, unless its stamp shows that it is still `known`.
    pub fn capture(&mut self, path: &Path, found: &Metadata, known: Option<Entry>, class: Class) -> Entry {
        let stamp = stamp_of(found);
        let kept = match known.filter(|known| known.settled && known.stamp == stamp) {
            _ if found.is_dir() => Kept::Folder { mode: mode_of(found) },
            Some(known) => known.kept,
            None => self.copy(path, found, stamp).unwrap_or_else(|error| Kept::Not(why_not(&error))),
        };
        Entry { kept, stamp, settled: is_settled(found, self.began), class, inode: found.ino() as u32 }
    }

    fn copy(&mut self, path: &Path, found: &Metadata, stamp: Stamp) -> io::Result<Kept> {
        let Shelf { store, max_file, max_total, .. } = self.shelf;
        if found.is_symlink() {
            return store.keep(&Node::Link { target: path.read_link()? }, *max_total);
        }
        if !found.is_file() || found.len() > *max_file {
            return Ok(Kept::Not(if found.is_file() { Why::TooLarge } else { Why::Special }));
        }
        self.room = self.room.checked_sub(found.len()).ok_or(ErrorKind::StorageFull)?;
        let blob = match self.earlier.get(stamp).filter(|blob| store.length_of(*blob).is_some()) {
            Some(blob) => blob,
            None => store.put(open_regular(path, found)?.take(*max_file), *max_total)?,
        };
        Ok(Kept::File { blob, mode: mode_of(found) })
    }

    /// Adds a change, if there is one.
    pub fn compare(&mut self, path: &Path, old: Option<Entry>, new: Option<(Entry, &Metadata)>) {
        let Some(since) = self.since else { return };
        let (entry, found) = new.unzip();
        let replaced = old.map(|old| old.inode) != entry.map(|new| new.inode);
        self.departed.extend(old.filter(|old| replaced && old.kept.blob().is_some()).map(|old| old.inode));
        let [before, after] = [old, entry].map(|entry| entry.map_or(Kept::Absent, |entry| entry.kept));
        let stamped_alike = old.map(|old| old.stamp) == entry.map(|new| new.stamp);
        if before == after && (stamped_alike || !matches!(after, Kept::Not(_))) {
            return;
        }
        let linked = replaced && found.is_some_and(|found| found.is_file() && found.nlink() > 1);
        if let (Some(old @ Entry { kept: Kept::Not(_), .. }), None) = (old, new) {
            self.departed_uncopied.insert(old.inode, path.to_owned());
        }
        if let Some((entry, found)) = new
            && replaced
            && !entry.is_folder()
            && !linked
            && found.created().is_ok_and(|born| born > SystemTime::UNIX_EPOCH && is_clearly_before(born, since))
        {
            self.arrived.push((self.changes.len(), entry.inode));
        }
        let class = old.into_iter().chain(entry).map(|entry| entry.class).min().unwrap_or_default();
        let moved_in = after.blob().is_some() && self.rewritten_arrivals.contains(path);
        self.changes.push(Change { linked, moved_in, ..Change::new(path, before, after, class) });
    }

    pub fn finish(mut self) -> Vec<Change> {
        for (place, inode) in self.arrived.iter().filter(|(_, inode)| !self.departed.contains(inode)) {
            let change = &mut self.changes[*place];
            if change.before != Kept::Absent {
                change.moved_in = true;
            } else if change.after.blob().is_some() {
                // Undo could not put such a file back where it came from, so it must not remove it.
                change.before = Kept::Not(Why::MovedIn);
            } else {
                let from = self.departed_uncopied.remove(inode);
                change.moved_from = from.filter(|from| from.to_str().and(change.path.to_str()).is_some());
                change.moved_in = change.moved_from.is_none();
            }
        }
        self.changes
    }
}

pub fn why_not(error: &io::Error) -> Why {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => Why::NoRoom,
        _ => Why::Unreadable,
    }
}
