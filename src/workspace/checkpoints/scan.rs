//! One scan of the workspace: it stores new contents, and collects the changes since the last scan.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Storage;
use super::change::{Change, FileClass, SkipReason, StoredNode};
use super::stamps::{Stamp, Stamps, is_clearly_before, is_stamp_reliable, stamp_of};
use crate::protocol::Node;
use crate::sys::birth_time::birth_time;
use crate::workspace::writer::{mode_of, open_regular};

/// What was at a path in the last scan. There is one for every file, so it is kept small.
#[derive(Clone, Copy)]
pub struct Entry {
    pub stored: StoredNode,
    pub stamp: Stamp,
    /// Whether an equal stamp proves an equal content.
    pub stamp_is_reliable: bool,
    pub class: FileClass,
    inode: u32,
}

impl Entry {
    pub fn ignored(metadata: &Metadata) -> Self {
        Self {
            stored: StoredNode::NotStored(SkipReason::Ignored),
            stamp: stamp_of(metadata),
            stamp_is_reliable: false,
            class: FileClass::Ignored,
            inode: metadata.ino() as u32,
        }
    }

    pub fn is_ignored(self) -> bool {
        self.stored == StoredNode::NotStored(SkipReason::Ignored)
    }

    pub fn is_folder(self) -> bool {
        matches!(self.stored, StoredNode::Folder { .. })
    }
}

pub struct Scan<'a> {
    storage: &'a Storage,
    earlier: &'a Stamps,
    pub began: SystemTime,
    /// When the last scan began. `None` in the first, which finds no changes.
    since: Option<SystemTime>,
    /// How many more bytes of files may be copied.
    pub byte_budget: u64,
    changes: Vec<Change>,
    /// The inodes that were removed from their paths.
    pub departed: HashSet<u32>,
    /// The same for files without a stored copy, with their old paths.
    departed_uncopied: HashMap<u32, PathBuf>,
    /// Files created before they appeared at their path, and so moved there: the index in `changes`, and the inode.
    arrived: Vec<(usize, u32)>,
    /// Paths where a file was moved in from an unwatched folder and then replaced, so that its birth time no longer
    /// shows the move.
    pub rewritten_arrivals: HashSet<PathBuf>,
}

impl<'a> Scan<'a> {
    pub fn new(storage: &'a Storage, earlier: &'a Stamps, since: Option<SystemTime>) -> Self {
        Self {
            storage,
            earlier,
            began: SystemTime::now(),
            since,
            byte_budget: u64::MAX,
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
    pub fn capture(&mut self, path: &Path, metadata: &Metadata, known: Option<Entry>, class: FileClass) -> Entry {
        let stamp = stamp_of(metadata);
        let stored = match known.filter(|known| known.stamp_is_reliable && known.stamp == stamp) {
            _ if metadata.is_dir() => StoredNode::Folder { mode: mode_of(metadata) },
            Some(known) => known.stored,
            None => {
                self.copy(path, metadata, stamp).unwrap_or_else(|error| StoredNode::NotStored(skip_reason_of(&error)))
            }
        };
        Entry {
            stored,
            stamp,
            stamp_is_reliable: is_stamp_reliable(metadata, self.began),
            class,
            inode: metadata.ino() as u32,
        }
    }

    fn copy(&mut self, path: &Path, metadata: &Metadata, stamp: Stamp) -> io::Result<StoredNode> {
        let Storage { store, max_file, max_total, .. } = self.storage;
        if metadata.is_symlink() {
            return store.put_node(&Node::Link { target: path.read_link()? }, *max_total);
        }
        if !metadata.is_file() || metadata.len() > *max_file {
            return Ok(StoredNode::NotStored(if metadata.is_file() {
                SkipReason::TooLarge
            } else {
                SkipReason::Special
            }));
        }
        self.byte_budget = self.byte_budget.checked_sub(metadata.len()).ok_or(ErrorKind::StorageFull)?;
        let blob = match self.earlier.get(stamp).filter(|blob| store.length_of(*blob).is_some()) {
            Some(blob) => blob,
            None => store.put(open_regular(path, metadata)?.take(*max_file), *max_total)?,
        };
        Ok(StoredNode::File { blob, mode: mode_of(metadata) })
    }

    /// Adds a change, if there is one.
    pub fn compare(&mut self, path: &Path, old: Option<Entry>, new: Option<(Entry, &Metadata)>) {
        let Some(since) = self.since else { return };
        let (entry, metadata) = new.unzip();
        let replaced = old.map(|old| old.inode) != entry.map(|new| new.inode);
        self.departed.extend(old.filter(|old| replaced && old.stored.blob().is_some()).map(|old| old.inode));
        let [before, after] = [old, entry].map(|entry| entry.map_or(StoredNode::Absent, |entry| entry.stored));
        let stamped_alike = old.map(|old| old.stamp) == entry.map(|new| new.stamp);
        if before == after && (stamped_alike || !matches!(after, StoredNode::NotStored(_))) {
            return;
        }
        let linked = replaced && metadata.is_some_and(|metadata| metadata.is_file() && metadata.nlink() > 1);
        if let (Some(old @ Entry { stored: StoredNode::NotStored(_), .. }), None) = (old, new) {
            self.departed_uncopied.insert(old.inode, path.to_owned());
        }
        if let Some((entry, metadata)) = new
            && replaced
            && !entry.is_folder()
            && !linked
            && birth_time(path, metadata)
                .is_some_and(|created| created > SystemTime::UNIX_EPOCH && is_clearly_before(created, since))
        {
            self.arrived.push((self.changes.len(), entry.inode));
        }
        let class = old.into_iter().chain(entry).map(|entry| entry.class).min().unwrap_or_default();
        let moved_in = after.blob().is_some() && self.rewritten_arrivals.contains(path);
        self.changes.push(Change { linked, moved_in, ..Change::new(path, before, after, class) });
    }

    pub fn finish(mut self) -> Vec<Change> {
        for (index, inode) in self.arrived.iter().filter(|(_, inode)| !self.departed.contains(inode)) {
            let change = &mut self.changes[*index];
            if change.before != StoredNode::Absent {
                change.moved_in = true;
            } else if change.after.blob().is_some() {
                // Undo could not put such a file back where it came from, so it must not remove it.
                change.before = StoredNode::NotStored(SkipReason::MovedIn);
            } else {
                let from = self.departed_uncopied.remove(inode);
                change.moved_from = from.filter(|from| from.to_str().and(change.path.to_str()).is_some());
                change.moved_in = change.moved_from.is_none();
            }
        }
        self.changes
    }
}

pub fn skip_reason_of(error: &io::Error) -> SkipReason {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => SkipReason::NoRoom,
        _ => SkipReason::Unreadable,
    }
}
