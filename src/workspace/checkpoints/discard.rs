//! Reverting files that filled the disk. They have no stored copy, so this is not logged and cannot be redone.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions, Permissions};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::change::{SkipReason, StoredNode};
use super::reserve;
use super::reversal::{AttributedChange, Reversal};
use super::store::Store;
use crate::protocol::Node;

/// The note on such a file's row in a restore plan.
pub const DISCARD_NOTE: &str = "it fills the disk; there is no copy, so redo cannot bring it back";

/// The files on a full disk that `changes` made too large to copy, each with what was there before.
/// One that was written after `recorded` may be the user's by now.
pub fn candidates(
    reversal: &Reversal,
    changes: &[AttributedChange],
    recorded: SystemTime,
) -> BTreeMap<PathBuf, StoredNode> {
    let is_as_left = |path: &Path| path.symlink_metadata().and_then(|it| it.modified()).is_ok_and(|at| at <= recorded);
    let before = |path: &Path| {
        let history: Vec<_> = changes.iter().filter(|it| it.change.path == path).collect();
        let is_ours =
            |it: &&AttributedChange| it.not_ours.is_none() && !it.change.overlapped && it.change.moved_from.is_none();
        let is_unbroken = history.windows(2).all(|pair| pair[0].change.after == pair[1].change.before);
        let before = history.first().filter(|_| history.iter().all(is_ours))?.change.before;
        let can_be_written = is_unbroken && !history.iter().any(|it| it.change.linked);
        (before == StoredNode::Absent || matches!(before, StoredNode::File { .. }) && can_be_written).then_some(before)
    };
    let uncopied = reversal.skipped.iter().filter(|(_, why)| matches!(why, SkipReason::TooLarge | SkipReason::NoRoom));
    let paths = uncopied.map(|(path, _)| path).filter(|path| !reversal.files.contains_key(*path));
    let paths = paths.filter(|path| reserve::is_full(path) && is_as_left(path));
    paths.filter_map(|path| Some((path.clone(), before(path)?))).collect()
}

/// Writes in place, since there is no space for a temporary file. After an append, truncating alone restores the file.
pub fn apply(path: &Path, before: StoredNode, store: &Store) -> Result<()> {
    let Node::File { bytes, mode } = store.get_node(before)? else { return Ok(fs::remove_file(path)?) };
    let file = OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
    file.set_len(bytes.len() as u64)?;
    file.write_all_at(&bytes, 0)?;
    // Some file systems have no modes.
    let _ = file.set_permissions(Permissions::from_mode(mode));
    Ok(crate::sys::open_file::sync(&file)?)
}
