//! A session's private folder: the commands' temporary files, stand-ins and overlays.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};

use super::{Mount, MountKind};
use crate::config::Places;
use crate::sys::env::Env;

/// Whoever outlives the commands removes it, so that this also happens after a kill.
pub struct Scratch {
    pub path: PathBuf,
    last_number: AtomicU64,
}

impl Scratch {
    pub fn create(env: &Env, places: &Places) -> Result<Self> {
        let candidates = env.get("TMPDIR").into_iter().chain(["/tmp", "/var/tmp"]);
        let mut bases = candidates.filter_map(|base| Path::new(base).canonicalize().ok());
        let base = bases.find(|base| !places.workspace().any(|folder| base.starts_with(folder)));
        let base = base.unwrap_or_else(|| "/tmp".into());
        let create = || {
            let private = fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix("longrein-").permissions(private).tempdir_in(&base)?;
            let scratch = Self { path: folder.path().to_owned(), last_number: AtomicU64::new(0) };
            fs::create_dir(scratch.temp())?;
            // As /tmp is, for a command that changes its user.
            fs::set_permissions(scratch.temp(), fs::Permissions::from_mode(0o1777))?;
            fs::create_dir(scratch.blank(true))?;
            File::create(scratch.blank(false))?;
            let _ = folder.keep();
            io::Result::Ok(scratch)
        };
        create().with_context(|| format!("cannot create a folder in {}; set TMPDIR to another place", base.display()))
    }

    pub fn temp(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// An empty folder or file.
    pub fn blank(&self, is_folder: bool) -> PathBuf {
        self.path.join(if is_folder { "blank" } else { "blank-file" })
    }

    /// A name that has not been used.
    pub fn fresh(&self) -> PathBuf {
        self.path.join(self.last_number.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// Creates the points for what is mounted inside a blank folder, which is read-only by then.
    pub fn make_room_in_blanks(&self, mounts: &[Mount]) -> io::Result<()> {
        let blank = self.blank(true);
        for outer in mounts.iter().filter(|mount| blank == mount.source) {
            for inner in mounts.iter().filter(|mount| matches!(mount.kind, MountKind::Writable | MountKind::Visible)) {
                if let Ok(inside) = Path::new(&inner.target).strip_prefix(&outer.target) {
                    inner.make_point(&blank.join(inside))?;
                }
            }
        }
        Ok(())
    }
}

impl Mount {
    /// Creates a file or folder at `point`, whichever the source is.
    fn make_point(&self, point: &Path) -> io::Result<()> {
        Self::make_point_for(Path::new(&self.source).is_dir(), point)
    }

    pub fn make_point_for(is_folder: bool, point: &Path) -> io::Result<()> {
        match point.parent() {
            _ if point.exists() => Ok(()),
            Some(parent) if !is_folder => fs::create_dir_all(parent).and_then(|()| File::create_new(point).map(drop)),
            _ => fs::create_dir_all(point),
        }
    }
}

/// Removes a folder even if commands left read-only ones in it.
pub fn remove_tree(path: &Path) {
    if fs::remove_dir_all(path).is_ok() {
        return;
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    let _ = fs::remove_dir_all(path);
}
