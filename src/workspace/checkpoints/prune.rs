//! Keeping a project's checkpoints within their age and size.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::kept::Blob;
use super::ledger::Ledger;
use super::recent::Recent;
use super::stamps::Stamps;
use super::store::Store;
use super::{Terms, files_in};

/// Drops sessions that are too old, and then the oldest until a third of the store is free. The session and the
/// snapshot of `terms` stay. No other process may have the store open: it could hold blobs that no file names.
pub fn prune(terms: &Terms, now: SystemTime) -> Result<()> {
    let max_age = Duration::from_secs(terms.settings.max_age_days.saturating_mul(24 * 60 * 60));
    let is_ours = |path: &Path| path == terms.ledger || path == terms.stamps;
    let mut holders: Vec<(PathBuf, SystemTime)> = Vec::new();
    let mut dropped = false;
    for path in files_in(&terms.folder, "jsonl").chain(files_in(&terms.folder, "stamps")) {
        let used = path.metadata()?.modified()?;
        if !is_ours(&path) && now.duration_since(used).is_ok_and(|age| age > max_age) {
            fs::remove_file(path)?;
            dropped = true;
        } else {
            holders.push((path, used));
        }
    }
    Recent::clear(&terms.folder);
    let size = Store::size_in(&terms.folder);
    if !dropped && size <= terms.max_total() / 4 * 3 {
        return Ok(());
    }
    let store = Store::open(&terms.folder)?;
    holders.sort_by_key(|(path, used)| Reverse((is_ours(path), *used)));
    let (mut live, mut live_bytes) = (HashSet::new(), 0);
    for (path, used) in holders {
        let blobs = store.with_chunks(blobs_of(&path, used)?)?;
        let more: u64 = blobs.difference(&live).filter_map(|blob| store.length_of(*blob)).sum();
        if is_ours(&path) || more == 0 || live_bytes + more <= terms.max_total() / 3 * 2 {
            live.extend(blobs);
            live_bytes += more;
        } else {
            fs::remove_file(path)?;
        }
    }
    // Copying the pack is worth it only if that frees a good part of it.
    if live_bytes < size - size / 10 {
        store.retain(&live)?;
    }
    Ok(())
}

fn blobs_of(path: &Path, used: SystemTime) -> Result<HashSet<Blob>> {
    if path.extension().is_some_and(|extension| extension == "stamps") {
        return Ok(Stamps::load(path).blobs().collect());
    }
    let blobs = Ledger::new(path.to_owned(), Path::new("/")).locked(|ledger| Ok(ledger.blobs().collect()))?;
    // Reading may have mended a torn line, which is no use of the session.
    fs::File::open(path)?.set_modified(used)?;
    Ok(blobs)
}
