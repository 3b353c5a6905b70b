//! Guarding a folder that does not exist.
//!
//! Only what exists can be mounted read-only, so an empty folder stands in while commands run. Git does not show
//! it. The sticky bit tells it from a folder of the user's, also after a crash, and a shared lock counts the commands
//! of all processes that rely on it: removing it would take their mounts away.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const STICKY_BIT: u32 = 0o1000;

/// The last one to be dropped removes the placeholder.
pub struct Reservation {
    path: PathBuf,
    folder: File,
}

impl Reservation {
    /// `None` if the folder is real, or if a command could not create it either.
    pub fn make(path: &Path) -> Option<Self> {
        loop {
            let created = DirBuilder::new().mode(STICKY_BIT | 0o777).create(path).is_ok();
            if !created && !is_placeholder(path) {
                return None;
            }
            let folder = match File::open(path) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                opened => opened.ok()?,
            };
            let _ = folder.lock_shared();
            // Its last holder may have removed it in the meantime.
            if path.metadata().is_ok_and(|now| folder.metadata().is_ok_and(|held| held.ino() == now.ino())) {
                return Some(Self { path: path.to_owned(), folder });
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let _ = self.folder.unlock();
        let is_last = !matches!(self.folder.try_lock(), Err(fs::TryLockError::WouldBlock));
        // If it is not empty, the user has started to use it, so it becomes an ordinary folder.
        if is_last
            && self.folder.metadata().is_ok_and(|held| held.nlink() > 0)
            && fs::remove_dir(&self.path).is_err()
            && let Ok(held) = self.folder.metadata()
        {
            let _ = self.folder.set_permissions(fs::Permissions::from_mode(held.mode() & !STICKY_BIT));
        }
    }
}

fn is_placeholder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.mode() & STICKY_BIT != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_holder_removes_only_an_unused_placeholder() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join(".claude");
        let first = Reservation::make(&path).unwrap();
        let second = Reservation::make(&path).unwrap();
        drop(first);
        assert!(path.exists());
        drop(second);
        assert!(!path.exists());

        let held = Reservation::make(&path).unwrap();
        fs::write(path.join("settings.json"), "{}").unwrap();
        drop(held);
        fs::remove_file(path.join("settings.json")).unwrap();
        assert!(Reservation::make(&path).is_none() && path.exists());
    }
}
