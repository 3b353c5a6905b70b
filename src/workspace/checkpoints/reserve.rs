//! Disk space that is held back, so that a command that fills the disk can still be recorded and undone.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::store::open_private;

/// Enough for a command's log records. File copies may not use it.
const RESERVED_BYTES: usize = 256 << 10;
/// With less than this free, a disk counts as full.
const FULL_BELOW_BYTES: u64 = 1 << 20;

pub struct DiskReserve(File);

impl DiskReserve {
    /// Reserves as much of the space as is free.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let file = open_private(&folder.join("reserve"))?;
        if file.metadata()?.len() < RESERVED_BYTES as u64 && !is_full(folder) {
            let _ = file.write_all_at(&vec![1; RESERVED_BYTES], 0);
        }
        Ok(Self(file))
    }

    pub fn release_if_needed(&self) {
        if rustix::fs::fstatvfs(&self.0).is_ok_and(|disk| has_no_room(&disk)) {
            let _ = self.0.set_len(0);
        }
    }
}

/// Whether the disk that holds `path` is full.
pub fn is_full(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|disk| has_no_room(&disk))
}

fn has_no_room(disk: &rustix::fs::StatVfs) -> bool {
    // Some file systems give no sizes at all.
    disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < FULL_BELOW_BYTES
}
