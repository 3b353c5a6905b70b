//! Keeping a project's checkpoints within their age and size.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::change::Blob;
use super::log::CheckpointLog;
use super::overlap::CommandTimes;
use super::recent::RecentChanges;
use super::stamps::Stamps;
use super::store::Store;
use super::{StorageOptions, files_in};

/// Drops sessions that are too old, and then the oldest until a third of the store is free. The session and the
/// snapshot of `options` stay. What a redo needs goes last, since it is in no file any more.
///
/// No other process may have the store open: it could hold blobs that no file names.
pub fn prune(options: &StorageOptions, now: SystemTime) -> Result<()> {
    let max_age = Duration::from_secs(options.settings.max_age_days.saturating_mul(24 * 60 * 60));
    let is_ours = |path: &Path| path == options.log || path == options.stamps;
    let mut holders: Vec<(PathBuf, SystemTime)> = Vec::new();
    let mut dropped = false;
    for path in files_in(&options.folder, "jsonl").chain(files_in(&options.folder, "stamps")) {
        let used = path.metadata()?.modified()?;
        if !is_ours(&path) && now.duration_since(used).is_ok_and(|age| age > max_age) {
            fs::remove_file(path)?;
            dropped = true;
        } else {
            holders.push((path, used));
        }
    }
    RecentChanges::clear(&options.folder);
    CommandTimes::clear(&options.folder);
    let size = Store::size_in(&options.folder);
    if !dropped && size <= options.max_total() / 4 * 3 {
        return Ok(());
    }
    let store = Store::open(&options.folder)?;
    holders.sort_by_key(|(path, used)| Reverse((is_ours(path), *used)));
    let (ours, others): (Vec<_>, Vec<_>) = holders.into_iter().partition(|(path, _)| is_ours(path));
    let mut live = HashSet::new();
    let mut live_bytes = 0;
    let mut keep_within = |blobs: HashSet<Blob>, limit: u64| -> Result<bool> {
        let blobs = store.with_chunks(blobs)?;
        let more: u64 = blobs.difference(&live).filter_map(|blob| store.length_of(*blob)).sum();
        let fits = more == 0 || live_bytes + more <= limit;
        if fits {
            live.extend(blobs);
            live_bytes += more;
        }
        Ok(fits)
    };
    for (path, used) in &ours {
        keep_within(blobs_of(path, *used)?.all, u64::MAX)?;
    }
    let usual_limit = options.max_total() / 3 * 2;
    let mut rest = Vec::new();
    // Only the latest undo may use the room that is meant for new changes.
    let mut latest_limit = Some(options.max_total());
    for (path, used) in others {
        let Blobs { all, for_redo } = blobs_of(&path, used)?;
        let can_redo = !for_redo.is_empty() && keep_within(for_redo, latest_limit.take().unwrap_or(usual_limit))?;
        rest.push((path, all, can_redo));
    }
    for (path, blobs, can_redo) in rest {
        if !keep_within(blobs, usual_limit)? && !can_redo {
            fs::remove_file(path)?;
        }
    }
    // Copying the pack is worth it only if that frees a good part of it.
    if live_bytes < size - size / 10 {
        store.retain(&live)?;
    }
    Ok(())
}

struct Blobs {
    all: HashSet<Blob>,
    for_redo: HashSet<Blob>,
}

fn blobs_of(path: &Path, used: SystemTime) -> Result<Blobs> {
    if path.extension().is_some_and(|extension| extension == "stamps") {
        return Ok(Blobs { all: Stamps::load(path).blobs().collect(), for_redo: HashSet::new() });
    }
    let blobs = CheckpointLog::new(path.to_owned(), Path::new("/"))
        .locked(|log| Ok(Blobs { all: log.blobs().collect(), for_redo: log.redo_blobs().collect() }))?;
    // Reading may have truncated a torn line, which must not count as a use of the session.
    fs::File::open(path)?.set_modified(used)?;
    Ok(blobs)
}
