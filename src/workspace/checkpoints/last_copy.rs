//! Finding files that may hold the only copy of data that cannot be restored, such as the result of `gzip` on a file
//! too large to store. Neither undo nor a review removes them by default.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::change::{Blob, Change, FileClass, SkipReason, StoredNode};
use super::reversal::{AttributedChange, Reversal};
use super::stamps::is_clearly_before;
use crate::protocol::Node;
use crate::sys::birth_time::birth_time;
use crate::sys::paths;
use crate::workspace::writer::open_regular;

/// gzip, compress, bzip2, xz, zstd, lz4, lzip, zip, 7z, rar, ar and cpio.
const ARCHIVE_HEADERS: [&[u8]; 13] = [
    b"\x1f\x8b",
    b"\x1f\x9d",
    b"BZh",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
    b"LZIP",
    b"PK\x03\x04",
    b"7z\xbc\xaf",
    b"Rar!",
    b"!<arch>",
    b"07070",
    b"\xc7\x71",
];
const TAR_MAGIC_OFFSET: usize = 257;

/// What some changes destroyed that their reversal does not bring back.
#[derive(Default)]
pub struct Losses<'a> {
    /// A file without a copy. Anything that a command wrote may have been made from it.
    uncopied: Option<&'a Path>,
    /// The same, but ignored and still there. A log or a database changes in most turns, so only new files count.
    altered: Option<&'a Path>,
    /// Builds remove this all the time, so only archives count.
    build_output: Option<&'a Path>,
    /// The paths that a file was moved to from an unrecorded place.
    moved_in: HashSet<&'a Path>,
    /// Recorded contents that will not be put back, each with where it was.
    contents: Vec<(Blob, &'a Path)>,
    by_path: BTreeMap<&'a Path, Vec<&'a Change>>,
    /// Of the changed paths that existed before.
    names: HashSet<&'a OsStr>,
}

impl<'a> Losses<'a> {
    pub fn of(changes: &[AttributedChange<'a>], reversal: &Reversal) -> Self {
        let mut by_path = BTreeMap::<&Path, Vec<&Change>>::new();
        for change in changes.iter().map(|it| it.change).filter(|change| change.class != FileClass::Git) {
            by_path.entry(&change.path).or_default().push(change);
        }
        let mut losses = Self::default();
        for (path, history) in &by_path {
            losses.add(path, history, reversal);
        }
        Self { by_path, ..losses }
    }

    fn add(&mut self, path: &'a Path, history: &[&Change], reversal: &Reversal) {
        let first = history[0];
        let last = history[history.len() - 1];
        let is_skipped = reversal.skipped.contains_key(path);
        self.names.extend(path.file_name().filter(|_| first.before != StoredNode::Absent));
        self.contents.extend(first.before.blob().filter(|_| is_skipped).map(|blob| (blob, path)));
        for change in history.iter().filter(|change| change.moved_in) {
            self.moved_in.insert(path);
            self.contents.extend(change.after.blob().map(|blob| (blob, path)));
            if last.after.blob().is_none() && last != *change {
                self.uncopied.get_or_insert(path);
            }
        }
        // A file that is renamed back has lost something only if it was also written to.
        let lost = match first.moved_from {
            Some(_) => history[1..].iter().find(|change| change.after != StoredNode::Absent).copied(),
            None => Some(first).filter(|_| is_skipped),
        };
        let kind = match lost.map(|change| change.before) {
            Some(StoredNode::NotStored(SkipReason::Ignored)) => &mut self.build_output,
            Some(StoredNode::NotStored(SkipReason::TooLarge | SkipReason::NoRoom | SkipReason::Unreadable)) => {
                match (last.class, last.after) {
                    (FileClass::Ignored, StoredNode::NotStored(_)) => &mut self.altered,
                    _ => &mut self.uncopied,
                }
            }
            _ => return,
        };
        kind.get_or_insert(path);
    }

    /// The files that `reversal` would remove or overwrite and that must stay, each with the reason.
    pub fn last_copies(&self, reversal: &Reversal, root: &Path) -> BTreeMap<PathBuf, String> {
        let written =
            reversal.files.iter().filter(|(_, file)| matches!(file.now, Node::File { .. } | Node::Link { .. }));
        let at_risk = written.filter(|(_, file)| file.uncertain);
        let mut found: BTreeMap<_, _> =
            at_risk.filter_map(|(path, _)| Some((path.clone(), self.reason(path, root)?))).collect();
        if !found.is_empty() {
            // A renamed file comes back under its old name.
            let deleted = reversal.files.iter().filter(|(_, file)| file.now == Node::Absent && file.conflict.is_none());
            let restored: HashSet<Blob> =
                deleted.filter_map(|(path, _)| self.by_path.get(path.as_path())?[0].before.blob()).collect();
            found.retain(|path, _| self.content_at(path).is_none_or(|blob| !restored.contains(&blob)));
        }
        found
    }

    /// Why what a command wrote at `path` must stay, if it must.
    pub fn reason(&self, path: &Path, root: &Path) -> Option<String> {
        let history = self.by_path.get(path)?;
        if self.moved_in.contains(path) {
            return Some("it was moved here from a place that is not recorded, and may be the only copy".to_owned());
        }
        let content = self.content_at(path);
        let same = self.contents.iter().find(|(blob, _)| Some(*blob) == content).map(|(_, source)| *source);
        let is_new = history[0].before == StoredNode::Absent;
        let is_link = matches!(history[history.len() - 1].after, StoredNode::Link { .. });
        let source = same
            .or(self.uncopied.filter(|_| !is_link))
            .or(self.altered.filter(|_| is_new && !is_link))
            .or(self.build_output.filter(|_| is_archive(path)));
        match source {
            Some(source) => Some(format!("it may hold all that is left of {}", paths::shown(source, root))),
            None => (is_new && self.is_compressed_from_elsewhere(path))
                .then(|| "it may hold all that is left of a file that is not recorded".to_owned()),
        }
    }

    fn content_at(&self, path: &Path) -> Option<Blob> {
        self.by_path.get(path)?.last()?.after.blob()
    }

    /// gzip and its like delete the original, and give the result its name and its modification time.
    fn is_compressed_from_elsewhere(&self, path: &Path) -> bool {
        let has_older_time =
            |found: std::fs::Metadata| Some(is_clearly_before(found.modified().ok()?, birth_time(path, &found)?));
        path.symlink_metadata().ok().and_then(has_older_time) == Some(true)
            && path.file_stem().is_some_and(|name| !self.names.contains(name))
            && !path.with_extension("").is_file()
            && is_archive(path)
    }
}

fn is_archive(path: &Path) -> bool {
    let mut start = Vec::new();
    let file = path.symlink_metadata().and_then(|found| open_regular(path, &found));
    file.and_then(|file| file.take(512).read_to_end(&mut start)).is_ok()
        && (ARCHIVE_HEADERS.iter().any(|header| start.starts_with(header))
            || start.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(b"ustar")))
}
