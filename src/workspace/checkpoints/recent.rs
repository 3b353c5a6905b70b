//! The changes that a project's sessions recorded recently, so that none attributes another's change to its own
//! command.
//!
//! An append-only file. Each row is a change's hash and a random id of the process.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::change::{Blob, Change};
use crate::sys::files;

const NAME: &str = "recent";

type Row = [u8; 24];

pub struct RecentChanges {
    file: File,
    process_id: [u8; 8],
}

impl RecentChanges {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: files::open_append(&folder.join(NAME))?, process_id: fastrand::u64(..).to_le_bytes() })
    }

    /// No other process may have the store open.
    pub fn clear(folder: &Path) {
        let _ = fs::remove_file(folder.join(NAME));
    }

    /// Where the next row will be.
    pub fn position(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// A failure only means that another session may attribute these changes to its own command.
    pub fn add(&self, changes: &[Change]) {
        let own = changes.iter().filter(|change| !change.foreign);
        let rows: Vec<u8> = own.flat_map(|change| hash(change).0.into_iter().chain(self.process_id)).collect();
        let _ = (&self.file).write_all(&rows);
    }

    /// Marks those of `changes` that others have recorded since `position`.
    pub fn mark_foreign(&self, position: u64, changes: &mut [Change]) {
        let mut bytes = vec![0; self.position().saturating_sub(position) as usize];
        if self.file.read_exact_at(&mut bytes, position).is_err() {
            return;
        }
        let rows: &[Row] = bytes.as_chunks().0;
        let theirs: HashSet<&[u8]> =
            rows.iter().filter_map(|row| (row[16..] != self.process_id).then_some(&row[..16])).collect();
        for change in changes.iter_mut().filter(|_| !theirs.is_empty()) {
            change.foreign = theirs.contains(&hash(change).0[..]);
        }
    }
}

/// Hashes only the path and the new content, since one session may see as one change what another recorded as two.
fn hash(change: &Change) -> Blob {
    let mut hasher = blake3::Hasher::new();
    hasher.update(change.path.as_os_str().as_bytes());
    hasher.update(&serde_json::to_vec(&change.after).unwrap_or_default());
    hasher.finalize().into()
}
