//! What one command may write and see. It is worked out afresh for each, from a few `stat` calls and no scan.

mod covers;
mod devices;
mod diagnostics;
mod dotenv;
mod git;
mod opens;
mod redacted;
mod reserve;
mod scratch;
mod secrets;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use rustix::fs::Access as Right;
use serde::{Deserialize, Serialize};

pub use devices::{find as find_devices, is_device};
pub use dotenv::is_dotenv;
pub use git::{Repository, git_output, local_git_folder};
pub use reserve::Reservation;
pub use scratch::Scratch;

pub use crate::sys::files::remove_tree;

use self::covers::Covers;
use self::opens::OpenWatcher;
use self::redacted::Redacted;
use super::direct::Variables;
use super::grants::Grants;
use super::guard::{Guard, GuardToken};
use super::{Access, Launch, SandboxLimits};
use crate::config::Paths;
use crate::sys::{lock, paths};

#[derive(Default)]
pub struct Plan {
    /// The workspace, which is always readable.
    pub workspace: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Read-only, although they lie in a writable folder.
    pub protected: Vec<PathBuf>,
    /// Protected folders that need a [`Reservation`] in case they do not exist.
    pub reserved: Vec<PathBuf>,
    /// Secret paths outside the workspace.
    pub hidden: Vec<PathBuf>,
    /// Placeholders for secrets inside it.
    pub covers: Vec<Mount>,
    /// Secrets inside it that have no placeholder, and cannot be opened.
    pub refused: Vec<PathBuf>,
    /// The user's entries of `/tmp` that commands can read.
    pub users_temp: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    pub redacted: Vec<Redacted>,
    /// What must not show in the command's output.
    pub masked: Vec<String>,
    /// For the user and the model.
    pub warnings: Vec<String>,
    /// To be dropped when all that the command started has ended.
    pub guard_token: Option<GuardToken>,
    /// The hidden paths of the workspace, and of those the `.env` files that can be granted and that are.
    secrets: Vec<PathBuf>,
    offered: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    /// The hidden files that git would list as untracked, if the command has it look for such.
    left_out: Vec<PathBuf>,
    /// Empty where nothing is covered.
    command: String,
    /// For `GIT_CONFIG_PARAMETERS`.
    git_settings: &'static str,
    opens: Arc<Mutex<OpenWatcher>>,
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
    /// A read-only placeholder from the scratch folder, if the target exists.
    Cover,
    /// From the machine's own `/dev`.
    Device,
}

impl Mount {
    pub fn new(source: impl Into<OsString>, target: impl Into<OsString>, kind: MountKind) -> Self {
        Self { source: source.into(), target: target.into(), kind }
    }
}

pub struct Planner {
    limits: SandboxLimits,
    /// By workspace folder. Each has a lock of its own, since its first scan takes a while.
    covers: Mutex<HashMap<PathBuf, Arc<Mutex<Covers>>>>,
    pub guard: Arc<Guard>,
    opens: Arc<Mutex<OpenWatcher>>,
    /// The values of each `.env` file that a command could read, since it may have stored them.
    masked: Mutex<BTreeSet<String>>,
    missing_devices: Mutex<BTreeSet<PathBuf>>,
}

impl Planner {
    pub fn new(limits: SandboxLimits) -> Self {
        Self {
            limits,
            covers: Mutex::default(),
            guard: Arc::default(),
            opens: Arc::default(),
            masked: Mutex::default(),
            missing_devices: Mutex::default(),
        }
    }

    /// Without the covers, which [`Self::cover`] adds.
    pub fn plan(&self, paths: &Paths, access: Access, grants: &Grants, caches: Vec<PathBuf>) -> Result<Plan> {
        let mut plan = Plan { opens: self.opens.clone(), ..Plan::default() };
        plan.workspace.extend(paths.workspace().filter(|folder| folder.exists()).map(Path::to_owned));
        let repository = git::Repository::at(&paths.root);
        let git_folders = repository.iter().map(|repository| repository.common.clone());
        plan.workspace.extend(git_folders.filter(|common| !common.starts_with(&paths.root)));
        match access {
            Access::ReadOnly => {}
            Access::TryRun => plan.writable.push(paths.root.clone()),
            Access::Normal | Access::Unconfined => {
                plan.writable.extend(plan.workspace.iter().cloned().chain(caches));
                for path in grants.paths() {
                    if is_device(path) {
                        self.grant_device(path, &mut plan);
                        continue;
                    }
                    if !path.exists() {
                        fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))?;
                    }
                    plan.writable.push(path.clone());
                }
            }
        }
        paths.temp.create().context("cannot create a temp folder; set TMPDIR to another place")?;
        plan.workspace.iter().chain(&plan.writable).for_each(|folder| paths.temp.reserve(folder));
        plan.users_temp.extend(paths.temp.shown().into_iter().filter(|path| !(self.limits.hides)(path)));
        let may = |path: &Path, what| rustix::fs::access(path, what).is_ok();
        let needs_hiding = |path: &&PathBuf| path.exists() && (may(path, Right::READ_OK) || may(path, Right::EXEC_OK));
        plan.hidden.extend(self.limits.hidden.iter().filter(needs_hiding).filter_map(|path| path.canonicalize().ok()));
        plan.hidden.sort();
        plan.hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        plan.protect_users_settings(paths);
        let may_be_read = |path: &&PathBuf| self.may_offer(path);
        plan.readable.extend(grants.readable().filter(may_be_read).cloned());
        let others = paths.extra.iter().filter_map(|folder| git::Repository::at(folder));
        repository.into_iter().chain(others).for_each(|repository| repository.pin(&mut plan));
        plan.guard_token = (access == Access::Normal).then(|| self.guard.enter(paths));
        Ok(plan)
    }

    fn grant_device(&self, granted: &Path, plan: &mut Plan) {
        let found = find_devices(granted)
            .and_then(|found| if found.is_empty() { Err("this machine has no such device") } else { Ok(found) });
        match found {
            Ok(found) => plan.devices.extend(found),
            Err(why) if lock(&self.missing_devices).insert(granted.to_owned()) => {
                plan.warnings.push(format!("The sandbox cannot grant {}: {why}.", granted.display()));
            }
            Err(_) => {}
        }
    }

    fn may_offer(&self, path: &Path) -> bool {
        dotenv::is_dotenv(path) && !(self.limits.denies)(path)
    }

    /// Where there are mounts: hides the secrets inside the workspace.
    pub fn cover(&self, plan: &mut Plan, launch: &Launch, scratch: &Scratch) -> Result<()> {
        let Launch { paths, command, .. } = launch;
        let warnings = plan.job_warnings();
        plan.warnings.extend(warnings);
        plan.command.clone_from(command);
        for folder in paths.workspace() {
            let covers = self.covers_of(folder);
            let readable = lock(&covers).add_to(plan, command, &paths.home, scratch);
            self.mask(plan, readable.context("cannot hide the secret files")?);
        }
        plan.offered = plan.secrets.iter().filter(|path| self.may_offer(path)).cloned().collect();
        Ok(())
    }

    /// Where there are no mounts: lists the secrets inside the workspace in [`Plan::refused`].
    pub fn refuse_secrets(&self, plan: &mut Plan, Launch { paths, command, .. }: &Launch) {
        for folder in paths.workspace() {
            let covers = self.covers_of(folder);
            let readable = lock(&covers).add_refused_to(plan, command);
            self.mask(plan, readable);
        }
        plan.offered = plan.refused.iter().filter(|path| self.may_offer(path)).cloned().collect();
    }

    /// Masks the values of the hidden files that the command can read, and of those that an earlier one could.
    fn mask(&self, plan: &mut Plan, readable: Vec<PathBuf>) {
        for path in readable {
            let values = dotenv::values_in(&path);
            if plan.readable.contains(&path) {
                lock(&self.opens).asked.remove(&path);
                lock(&self.masked).extend(values);
            } else {
                plan.masked.extend(values);
            }
        }
        plan.masked.extend(lock(&self.masked).iter().cloned());
        plan.masked.sort();
        plan.masked.dedup();
    }

    /// Makes the copies that stand in for hidden files with plain settings.
    pub fn redact(&self, plan: &mut Plan, paths: &Paths, scratch: &Scratch) -> Result<()> {
        let copies = redacted::copies(&paths.home, &plan.hidden, &*self.limits.denies, scratch);
        plan.redacted = copies.context("cannot copy the settings that lie beside secrets")?;
        // What is opened inside a hidden folder needs the blank one around it.
        plan.redacted.retain(|copy| !plan.writable.iter().any(|folder| folder.starts_with(&copy.hidden)));
        Ok(())
    }

    /// Does the one scan of a workspace ahead of its first command.
    pub fn warm_up(&self, paths: &Paths) {
        let all: Vec<_> = paths.workspace().map(|folder| self.covers_of(folder)).collect();
        std::thread::spawn(move || all.iter().for_each(|covers| lock(covers).rescan()));
    }

    /// For when the scratch folder that held the placeholders has gone.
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
    /// Those inside the workspace are left to the guard.
    fn protect_users_settings(&mut self, paths: &Paths) {
        for path in [paths.config.clone(), paths.data.clone(), paths.home.join(".claude")] {
            self.reserve(path);
        }
        if paths.claude != paths.home.join(".claude") {
            self.reserve(paths.claude.clone());
        }
        self.protect(paths.home.join(".claude.json"));
    }

    /// Returns whether `path` exists.
    fn protect(&mut self, path: PathBuf) -> bool {
        let Ok(found) = path.symlink_metadata() else { return false };
        let target = found.is_symlink().then(|| paths::resolve(&path)).filter(|target| target.exists());
        let exposed: Vec<_> = [path].into_iter().chain(target).filter(|path| self.lies_in_writable(path)).collect();
        self.protected.extend(exposed);
        true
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
        mounts.extend(self.redacted.iter().map(|copy| Mount::new(&copy.placeholder, &copy.hidden, MountKind::Cover)));
        mounts.extend(self.devices.iter().map(in_place(MountKind::Device)));
        let read_only = self.workspace.iter().filter(|folder| !self.lies_in_writable(folder));
        mounts.extend(read_only.map(in_place(MountKind::Visible)));
        mounts.extend(self.writable.iter().map(in_place(MountKind::Writable)));
        mounts.extend(self.protected.iter().map(in_place(MountKind::Protected)));
        mounts.extend(self.covers.iter().cloned());
        // Of those with one target, the last stays.
        mounts.reverse();
        mounts.sort_by(|one, other| Path::new(&one.target).cmp(Path::new(&other.target)));
        mounts.dedup_by(|later, first| later.target == first.target);
        scratch.create_mount_points(&mounts)?;
        Ok(mounts)
    }

    /// Sets what programs need to find their way around the hidden files.
    pub fn set_variables(&self, variables: &mut Variables, has_mounts: bool) {
        if !self.git_settings.is_empty() {
            let settings = variables.entry("GIT_CONFIG_PARAMETERS".to_owned()).or_default();
            *settings = format!("{settings} {}", self.git_settings).trim_start().to_owned();
        }
        for (name, location) in self.redacted.iter().filter_map(|copy| copy.variable.as_ref()).filter(|_| !has_mounts) {
            if !variables.keys().any(|set| set.eq_ignore_ascii_case(name)) {
                variables.insert((*name).to_owned(), location.to_string_lossy().into_owned());
            }
        }
    }
}
