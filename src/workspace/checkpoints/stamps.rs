//! Detecting from metadata alone that a file is unchanged, within a run and across runs, as git's index does.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::change::Blob;
use crate::sys::files;

/// The first row of the saved table. A table of another version is treated as empty.
const HEADER: &Row = b"longrein-stamps-1\0\0\0\0\0\0\0";

/// A hash of the inode number, the size and both times. Nobody can set the change time, so every write alters it.
pub type Stamp = [u8; 8];

/// A stamp, then a blob.
type Row = [u8; 24];

pub fn stamp_of(metadata: &Metadata) -> Stamp {
    let times =
        [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()].map(i64::cast_unsigned);
    let mut hasher = blake3::Hasher::new();
    // What happens inside a folder is not a change of the folder.
    for field in [metadata.ino(), metadata.size()].iter().chain(&times).take(if metadata.is_dir() { 1 } else { 6 }) {
        hasher.update(&field.to_le_bytes());
    }
    let hash = hasher.finalize();
    std::array::from_fn(|at| hash.as_bytes()[at])
}

/// Whether the file system's clock has ticked since the last change, so that the next one will alter the stamp.
pub fn is_stamp_reliable(metadata: &Metadata, now: SystemTime) -> bool {
    is_clearly_before(changed_at(metadata), now)
}

pub fn changed_at(metadata: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

/// File times come from a clock that lags by up to a tick, and some file systems round them to two seconds.
pub fn is_clearly_before(file_time: SystemTime, time: SystemTime) -> bool {
    let rounded = file_time.duration_since(UNIX_EPOCH).is_ok_and(|elapsed| elapsed.subsec_nanos() == 0);
    file_time + Duration::from_millis(if rounded { 2_050 } else { 25 }) < time
}

/// A cache from stamp to content hash, saved by an earlier run.
#[derive(Default, PartialEq)]
pub struct Stamps(Vec<Row>);

impl Stamps {
    pub fn load(path: &Path) -> Self {
        let bytes = fs::read(path).unwrap_or_default();
        Self(bytes.strip_prefix(HEADER).unwrap_or_default().as_chunks().0.to_vec())
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        files::save(path, &[HEADER, self.0.as_flattened()].concat())
    }

    pub fn get(&self, stamp: Stamp) -> Option<Blob> {
        self.0.binary_search_by(|row| row[..8].cmp(&stamp)).ok().map(|at| blob_in(&self.0[at]))
    }

    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.0.iter().map(blob_in)
    }
}

impl FromIterator<(Stamp, Blob)> for Stamps {
    fn from_iter<I: IntoIterator<Item = (Stamp, Blob)>>(pairs: I) -> Self {
        let row =
            |(stamp, blob): (Stamp, Blob)| std::array::from_fn(|at| if at < 8 { stamp[at] } else { blob.0[at - 8] });
        let mut rows: Vec<Row> = pairs.into_iter().map(row).collect();
        rows.sort_unstable();
        Self(rows)
    }
}

fn blob_in(row: &Row) -> Blob {
    Blob(std::array::from_fn(|at| row[at + 8]))
}
