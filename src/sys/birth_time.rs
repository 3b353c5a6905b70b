//! When a file was created.

use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

/// `metadata` is what was found at `path`. `None` if the file system does not record the time, or the file is gone.
///
/// `Metadata::created` always fails with musl, which the static program uses, so this asks the kernel.
#[cfg(target_os = "linux")]
pub fn birth_time(path: &Path, metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    use std::time::Duration;

    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

    let flags = if metadata.is_symlink() { AtFlags::SYMLINK_NOFOLLOW } else { AtFlags::empty() };
    let found = statx(CWD, path, flags, StatxFlags::BTIME | StatxFlags::INO).ok()?;
    if found.stx_mask & StatxFlags::BTIME.bits() == 0 || found.stx_ino != metadata.ino() {
        return None;
    }
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(found.stx_btime.tv_sec.try_into().ok()?, found.stx_btime.tv_nsec))
}

#[cfg(not(target_os = "linux"))]
#[expect(clippy::disallowed_methods)]
pub fn birth_time(_path: &Path, metadata: &Metadata) -> Option<SystemTime> {
    metadata.created().ok()
}
