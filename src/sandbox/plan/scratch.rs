//! A session's private folder: placeholders and overlays, and the way to the commands' temporary files.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};

use super::{Mount, MountKind};
use crate::config::Paths;
use crate::sandbox::guard;
use crate::sys::env::Env;
use crate::sys::{files, temp};

/// Whoever outlives the commands removes it, so that this also happens after a kill.
pub struct Scratch {
    pub path: PathBuf,
    temp: PathBuf,
    last_number: AtomicU64,
}

impl Scratch {
    /// Where private folders are made.
    pub fn base(env: &Env, paths: &Paths) -> PathBuf {
        let candidates = env.get("TMPDIR").into_iter().chain(["/tmp", "/var/tmp"]);
        let mut bases = candidates.filter_map(|base| Path::new(base).canonicalize().ok());
        let base = bases.find(|base| !paths.workspace().any(|folder| base.starts_with(folder)));
        base.unwrap_or_else(|| "/tmp".into())
    }

    pub fn create(env: &Env, paths: &Paths) -> Result<Self> {
        let base = Self::base(env, paths);
        let create = || {
            let private = fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix("longrein-").permissions(private).tempdir_in(&base)?;
            let own = folder.path().join("tmp");
            match paths.temp.folder() {
                Some(shared) => symlink(shared, &own)?,
                None => fs::create_dir(&own)?,
            }
            let temp = own.read_link().unwrap_or(own);
            let scratch = Self { path: folder.path().to_owned(), temp, last_number: AtomicU64::new(0) };
            symlink(&paths.project, scratch.path.join("state"))?;
            fs::create_dir(scratch.blank(true))?;
            File::create(scratch.blank(false))?;
            let _ = folder.keep();
            io::Result::Ok(scratch)
        };
        create().with_context(|| format!("cannot create a folder in {}; set TMPDIR to another place", base.display()))
    }

    /// Whether `path` is a folder that [`Self::create`] made.
    pub fn is_at(path: &Path) -> bool {
        path.join("state").is_symlink() && path.join("blank-file").is_file()
    }

    pub fn temp(&self) -> PathBuf {
        self.temp.clone()
    }

    /// Removes the scratch folder at `path`, and the temporary files that go with it. If longrein was killed, it
    /// first reverts what the guard would have.
    pub fn remove(path: &Path) {
        path.join("state").read_link().iter().for_each(|state| guard::recover(state));
        path.join("tmp").read_link().iter().for_each(|shared| temp::remove(shared));
        files::remove_tree(path);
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
    pub fn create_mount_points(&self, mounts: &[Mount]) -> io::Result<()> {
        let blank = self.blank(true);
        for outer in mounts.iter().filter(|mount| blank == mount.source) {
            for inner in mounts.iter().filter(|mount| matches!(mount.kind, MountKind::Writable | MountKind::Visible)) {
                if let Ok(inside) = Path::new(&inner.target).strip_prefix(&outer.target) {
                    inner.create_mount_point(&blank.join(inside))?;
                }
            }
        }
        Ok(())
    }
}

impl Mount {
    /// Creates a file or folder at `point`, whichever the source is.
    fn create_mount_point(&self, point: &Path) -> io::Result<()> {
        Self::create_mount_point_for(Path::new(&self.source).is_dir(), point)
    }

    pub fn create_mount_point_for(is_folder: bool, point: &Path) -> io::Result<()> {
        match point.parent() {
            _ if point.exists() => Ok(()),
            Some(parent) if !is_folder => fs::create_dir_all(parent).and_then(|()| File::create_new(point).map(drop)),
            _ => fs::create_dir_all(point),
        }
    }
}
