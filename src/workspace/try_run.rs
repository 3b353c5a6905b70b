//! Checks and fix-ups that make applying a try run's overlay changes equivalent to running the command directly.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::WriteResult;
use super::writer::{open_regular, read_node};
use crate::protocol::{FileChange, Node, Outcome, TriedChanges};

/// The modification times of a tried command's files. `make` and its like depend on their order.
pub struct FileTimes {
    times: Vec<(PathBuf, SystemTime)>,
    started: SystemTime,
    ended: SystemTime,
}

/// Fails if a real file changed after the command `started`: its copy lacks that change, and would revert it.
pub fn check_try_run(tried: TriedChanges, started: SystemTime) -> Result<(Vec<FileChange>, FileTimes)> {
    for FileChange { path, .. } in &tried.changes {
        let Some(metadata) = path.symlink_metadata().ok().filter(|metadata| !metadata.is_dir()) else { continue };
        let changed =
            SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        ensure!(changed < started, "{} was saved while the command ran", path.display());
    }
    Ok((tried.changes, FileTimes { times: tried.times, started, ended: SystemTime::now() }))
}

/// The first file that is no longer as the command found it.
pub fn first_stale(changes: &[FileChange]) -> Option<PathBuf> {
    let is_stale = |change: &&FileChange| !read_node(&change.path, u64::MAX).is_ok_and(|now| now == change.before);
    changes.iter().find(is_stale).map(|change| change.path.clone())
}

impl FileTimes {
    /// Sets the modification times of the files that were written in full or only touched, as if the command had just
    /// ended. A time from before the review could make a build that ran during it look current.
    pub fn apply(&self, results: &[WriteResult]) {
        let delay = self.ended.elapsed().unwrap_or_default();
        let refused = results.iter().filter(|file| file.outcome != Outcome::Done || file.is_partial);
        let refused: HashSet<_> = refused.map(|file| &file.path).collect();
        for (path, time) in self.times.iter().filter(|(path, _)| !refused.contains(path)) {
            let time = if (self.started..=self.ended).contains(time) { *time + delay } else { *time };
            let file = path.symlink_metadata().and_then(|metadata| open_regular(path, &metadata));
            if let Err(error) = file.and_then(|file| file.set_modified(time)) {
                tracing::warn!("cannot set the time of {}: {error}", path.display());
            }
        }
    }
}

/// An overlay cannot rename a folder, so `mv` copies it. The real run is cheaper, and so is its undo.
pub fn moves_a_folder(changes: &[FileChange]) -> bool {
    let any = |side: fn(&FileChange) -> [&Node; 2]| {
        changes.iter().any(|change| matches!(side(change), [Node::Folder { .. }, Node::Absent]))
    };
    any(|change| [&change.before, &change.after]) && any(|change| [&change.after, &change.before])
}
