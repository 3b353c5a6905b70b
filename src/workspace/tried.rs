//! Whether the changes that a command made on an overlay can stand in for running it.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use crate::protocol::{FileChange, Node};

/// Fails if a real file changed after the command `started`: its copy lacks that change, and would revert it.
pub fn check_tried(changes: &[FileChange], started: SystemTime) -> Result<()> {
    for FileChange { path, .. } in changes {
        let Some(found) = path.symlink_metadata().ok().filter(|found| !found.is_dir()) else { continue };
        let changed = SystemTime::UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
        ensure!(changed < started, "{} was saved while the command ran", path.display());
    }
    Ok(())
}

/// An overlay cannot rename a folder, so `mv` copies it, and its files lose their times and hard links.
pub fn moves_a_folder(changes: &[FileChange]) -> bool {
    let any = |side: fn(&FileChange) -> [&Node; 2]| {
        changes.iter().any(|change| matches!(side(change), [Node::Folder { .. }, Node::Absent]))
    };
    any(|change| [&change.before, &change.after]) && any(|change| [&change.after, &change.before])
}
