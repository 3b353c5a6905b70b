//! Cleans up a session's temporary files when it ends.
//!
//! Files that are linked from the host's `/tmp` are moved there, since the user may have asked for them. Each gets a
//! marker, so that a later session can take it back as long as the user has not changed it.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::TMP;
use crate::sys::files;

/// A larger folder is not checked, and stays the user's.
const MAX_ENTRIES: usize = 20_000;

/// Moves the linked entries of the private `folder` to `/tmp`. False if one could not be moved.
fn move_linked_entries(folder: &Path) -> bool {
    // The sandbox's helper does this too, in case longrein was killed.
    let Some(Ok(lock)) = folder.parent().map(File::open) else { return true };
    let _ = lock.lock();
    let mut moved_all = true;
    for link in fs::read_dir(TMP).into_iter().flatten().flatten() {
        let own = folder.join(link.file_name());
        let link = link.path();
        if !link.read_link().is_ok_and(|target| target == own) || fs::remove_file(&link).is_err() {
            continue;
        }
        if !own.symlink_metadata().is_ok_and(|found| found.is_file() || found.is_dir()) {
            continue;
        }
        if fs::rename(&own, &link).is_ok() {
            link.file_name().into_iter().for_each(mark);
        } else {
            let _ = std::os::unix::fs::symlink(&own, &link);
            moved_all = false;
        }
    }
    moved_all
}

/// Moves the linked entries to `/tmp`, and deletes the rest. If one could not be moved, the folder stays.
pub fn remove(folder: &Path) {
    if move_linked_entries(folder) {
        folder.parent().into_iter().for_each(files::remove_tree);
    }
}

/// Whether a session left this entry in `/tmp`, and nothing in it has changed since.
pub(super) fn is_unchanged_leftover(name: &OsStr) -> bool {
    let changed = |found: &Metadata| (found.ctime(), found.ctime_nsec());
    let Some(Ok(marker)) = markers().map(|markers| markers.join(name).symlink_metadata()) else { return false };
    let mut paths = vec![Path::new(TMP).join(name)];
    for _ in 0..MAX_ENTRIES {
        let Some(path) = paths.pop() else { return true };
        match path.symlink_metadata() {
            Ok(found) if changed(&found) > changed(&marker) => return false,
            Ok(found) if found.is_dir() => {
                paths.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|it| it.path()))
            }
            Ok(_) => {}
            Err(_) => return false,
        }
    }
    false
}

fn mark(name: &OsStr) {
    let _ = DirBuilder::new().mode(0o700).create(markers_path());
    let _ = markers().map(|markers| fs::write(markers.join(name), "\n"));
}

/// `None` unless the folder is this user's own.
fn markers() -> Option<PathBuf> {
    let is_own = |found: Metadata| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw();
    Some(markers_path()).filter(|path| path.symlink_metadata().is_ok_and(is_own))
}

fn markers_path() -> PathBuf {
    Path::new(TMP).join(format!("longrein-left-{}", rustix::process::geteuid().as_raw()))
}
