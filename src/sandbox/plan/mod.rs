//! What one command may write and see. It is worked out afresh for each, from a few `stat` calls and no scan.

mod covers;
mod git;
mod reserve;
mod scratch;
mod secrets;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use rustix::fs::Access as Right;
use serde::{Deserialize, Serialize};

pub use reserve::Reservation;
pub use scratch::{Scratch, remove_tree};

use self::covers::Covers;
use super::holes::Grants;
use super::{Access, Limits};
use crate::config::Places;
use crate::sys::{files, lock, paths};

/// Folders whose files steer an agent. They are guarded also while they do not exist.
const SETTINGS_FOLDERS: [&str; 2] = [".longrein", ".claude"];
/// The same, but a stand-in would be in the user's way, so a new one is set aside afterwards.
const OTHER_SETTINGS: [&str; 2] = [".mcp.json", ".agents"];

#[derive(Debug, Default)]
pub struct Plan {
    /// The workspace, which may be read whatever else is out of sight.
    pub workspace: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Read-only, although they lie in a writable folder.
    pub protected: Vec<PathBuf>,
    /// Protected folders that need a [`Reservation`] in case they do not exist.
    pub reserved: Vec<PathBuf>,
    /// What does not exist and must not come to.
    pub barred: Vec<PathBuf>,
    /// Secret places outside the workspace.
    pub hidden: Vec<PathBuf>,
    /// Stand-ins for secrets inside it.
    pub covers: Vec<Mount>,
    /// Where what is barred goes.
    aside: PathBuf,
}

/// Paths are `OsString`s, which can be serialised whatever bytes they hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    pub source: OsString,
    pub target: OsString,
    pub kind: MountKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MountKind {
    Writable,
    /// Read-only, and shown even where its surroundings are not.
    Visible,
    /// Read-only, if it exists.
    Protected,
    /// A read-only stand-in from the scratch folder, if the target exists.
    Cover,
}

impl Mount {
    pub fn new(source: impl Into<OsString>, target: impl Into<OsString>, kind: MountKind) -> Self {
        Self { source: source.into(), target: target.into(), kind }
    }
}

pub struct Planner {
    limits: Limits,
    /// By workspace folder. Each has a lock of its own, since its first scan takes a while.
    covers: Mutex<HashMap<PathBuf, Arc<Mutex<Covers>>>>,
}

impl Planner {
    pub fn new(limits: Limits) -> Self {
        Self { limits, covers: Mutex::default() }
    }

    /// Without the covers, which [`Self::cover`] adds.
    pub fn plan(&self, places: &Places, access: Access, grants: &Grants, caches: Vec<PathBuf>) -> Result<Plan> {
        let mut plan = Plan { aside: places.project.join("set-aside"), ..Plan::default() };
        plan.workspace.extend(places.workspace().filter(|folder| folder.exists()).map(Path::to_owned));
        let repository = git::Repository::at(&places.root);
        let git_folders = repository.iter().map(|repository| repository.common.clone());
        plan.workspace.extend(git_folders.filter(|common| !common.starts_with(&places.root)));
        match access {
            Access::ReadOnly => {}
            Access::Rehearsal => plan.writable.push(places.root.clone()),
            Access::Usual | Access::Unconfined => {
                plan.writable.extend(plan.workspace.iter().cloned().chain(caches));
                for path in grants.paths() {
                    if !path.exists() {
                        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
                    }
                    plan.writable.push(path.clone());
                }
            }
        }
        let may = |path: &Path, what| rustix::fs::access(path, what).is_ok();
        let needs_hiding = |path: &&PathBuf| path.exists() && (may(path, Right::READ_OK) || may(path, Right::EXEC_OK));
        plan.hidden.extend(self.limits.hidden.iter().filter(needs_hiding).filter_map(|path| path.canonicalize().ok()));
        plan.hidden.sort();
        plan.hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        plan.protect_settings(places);
        let others = places.extra.iter().filter_map(|folder| git::Repository::at(folder));
        repository.into_iter().chain(others).for_each(|repository| repository.protect(&mut plan));
        Ok(plan)
    }

    pub fn cover(&self, plan: &mut Plan, places: &Places, scratch: &Scratch) -> Result<()> {
        for folder in places.workspace() {
            let covers = self.covers_of(folder);
            plan.covers.extend_from_slice(lock(&covers).current(scratch).context("cannot hide the secret files")?);
        }
        Ok(())
    }

    /// Does the one scan of a workspace ahead of its first command.
    pub fn warm_up(&self, places: &Places) {
        let all: Vec<_> = places.workspace().map(|folder| self.covers_of(folder)).collect();
        std::thread::spawn(move || all.iter().for_each(|covers| lock(covers).look()));
    }

    /// For when the scratch folder that held the stand-ins has gone.
    pub fn forget_covers(&self) {
        let all: Vec<_> = lock(&self.covers).values().cloned().collect();
        all.iter().for_each(|covers| lock(covers).is_stale = true);
    }

    fn covers_of(&self, folder: &Path) -> Arc<Mutex<Covers>> {
        let mut all = lock(&self.covers);
        if !all.contains_key(folder) {
            // Worktrees come and go, and each holds one of the user's few inotify instances.
            all.retain(|known, _| known.exists());
        }
        match all.entry(folder.to_owned()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(free) => free.insert(Arc::new(Covers::new(folder, self.limits.hides.clone()).into())).clone(),
        }
    }
}

impl Plan {
    fn protect_settings(&mut self, places: &Places) {
        for folder in places.workspace() {
            // Tools that lay out a new project insist on an empty folder.
            let is_new = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
            for path in SETTINGS_FOLDERS.map(|name| folder.join(name)) {
                if is_new { self.protect_or_bar(path) } else { self.reserve(path) }
            }
            OTHER_SETTINGS.iter().for_each(|name| self.protect_or_bar(folder.join(name)));
        }
        for path in [places.config.clone(), places.data.clone(), places.home.join(".claude")] {
            self.reserve(path);
        }
        self.protect(places.home.join(".claude.json"));
    }

    /// Returns whether `path` exists.
    fn protect(&mut self, path: PathBuf) -> bool {
        let Ok(found) = path.symlink_metadata() else { return false };
        let target = found.is_symlink().then(|| paths::resolve(&path)).filter(|target| target.exists());
        let exposed: Vec<_> = [path].into_iter().chain(target).filter(|path| self.lies_in_writable(path)).collect();
        self.protected.extend(exposed);
        true
    }

    fn protect_or_bar(&mut self, path: PathBuf) {
        if !self.protect(path.clone()) && self.lies_in_writable(&path) {
            self.barred.push(path);
        }
    }

    fn reserve(&mut self, folder: PathBuf) {
        if self.lies_in_writable(&folder) {
            if !self.protect(folder.clone()) {
                self.protected.push(folder.clone());
            }
            self.reserved.push(folder);
        }
    }

    pub fn lies_in_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether no grant would open `path`.
    pub fn guards(&self, path: &Path) -> bool {
        let covered = self.covers.iter().map(|cover| Path::new(&cover.target));
        self.protected.iter().chain(&self.hidden).map(PathBuf::as_path).chain(covered).any(|at| path.starts_with(at))
    }

    /// The plan as mounts, each after those that it lies in. `more` yields to the plan's own.
    pub fn mounts(&self, scratch: &Scratch, more: Vec<Mount>) -> Result<Vec<Mount>> {
        let in_place = |kind| move |path: &PathBuf| Mount::new(path, path, kind);
        let mut mounts = vec![Mount::new(scratch.temp(), "/tmp", MountKind::Writable)];
        mounts.extend(more);
        mounts.extend(self.hidden.iter().map(|path| Mount::new(scratch.blank(path.is_dir()), path, MountKind::Cover)));
        let read_only = self.workspace.iter().filter(|folder| !self.lies_in_writable(folder));
        mounts.extend(read_only.map(in_place(MountKind::Visible)));
        mounts.extend(self.writable.iter().map(in_place(MountKind::Writable)));
        mounts.extend(self.protected.iter().map(in_place(MountKind::Protected)));
        mounts.extend(self.covers.iter().cloned());
        // Of those with one target, the last stays.
        mounts.reverse();
        mounts.sort_by(|one, other| Path::new(&one.target).cmp(Path::new(&other.target)));
        mounts.dedup_by(|later, first| later.target == first.target);
        scratch.make_room_in_blanks(&mounts)?;
        Ok(mounts)
    }

    /// Moves away what a command created although it was barred, and says so. Nothing is deleted, in case it was
    /// the user who made it in the meantime.
    pub fn set_aside(&self) -> Vec<String> {
        let made = self.barred.iter().filter(|path| path.symlink_metadata().is_ok() && !reserve::is_stand_in(path));
        made.map(|path| {
            let mut name = path.file_name().unwrap_or_default().to_owned();
            name.push(format!(".{:08x}", fastrand::u32(..)));
            let moved = |to: PathBuf| fs::rename(path, &to).map(|()| to);
            let away = files::create_private_dir(&self.aside).and_then(|()| moved(self.aside.join(&name)));
            match away.or_else(|_| moved(path.with_file_name(&name))) {
                Ok(to) => format!("Commands may not create {}. It was moved to {}.", path.display(), to.display()),
                Err(error) => format!("Commands may not create {}, and moving it failed: {error}.", path.display()),
            }
        })
        .collect()
    }
}
