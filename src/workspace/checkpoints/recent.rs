//! The changes that all sessions of a project have recorded lately, so that none takes another's for its own.
//!
//! It is a file of rows that is only appended to: a change's hash, and then a number that stands for the process.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::kept::{Blob, Change};
use crate::sys::files;

const NAME: &str = "recent";

type Row = [u8; 24];

pub struct Recent {
    file: File,
    own_mark: [u8; 8],
}

impl Recent {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: files::open_append(&folder.join(NAME))?, own_mark: fastrand::u64(..).to_le_bytes() })
    }

    /// No other process may have the store open.
    pub fn clear(folder: &Path) {
        let _ = fs::remove_file(folder.join(NAME));
    }

    /// Where the next row will be.
    pub fn position(&self) -> u64 {
        self.file.metadata().map_or(0, |found| found.len())
    }

    /// A failure only means that another session may take these for its command's.
    pub fn add(&self, changes: &[Change]) {
        let own = changes.iter().filter(|change| !change.foreign);
        let rows: Vec<u8> = own.flat_map(|change| hash(change).0.into_iter().chain(self.own_mark)).collect();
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
            rows.iter().filter_map(|row| (row[16..] != self.own_mark).then_some(&row[..16])).collect();
        for change in changes.iter_mut().filter(|_| !theirs.is_empty()) {
            change.foreign = theirs.contains(&hash(change).0[..]);
        }
    }
}

/// Of the path and what is there now. One session may see as one change what another recorded as two.
fn hash(change: &Change) -> Blob {
    let mut hasher = blake3::Hasher::new();
    hasher.update(change.path.as_os_str().as_bytes());
    hasher.update(&serde_json::to_vec(&change.after).unwrap_or_default());
    hasher.finalize().into()
}
