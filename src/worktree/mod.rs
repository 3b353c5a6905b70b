//! Git worktrees that isolate an agent's work from the user's.
//!
//! A worktree starts from a *base*: a commit of the user's current files, made on a scratch index, so that their own
//! index, branch and stash never change. Its work is its diff from the base. This module only computes that diff; it is
//! applied through the same review and writer as any edit.
//!
//! A worktree is removed only once its work is committed and merged. The one exception is a worktree whose marker shows
//! that a crash left it half made or half removed, since that one can hold no work.

mod checkout;
mod git;
mod ignored_config;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use serde_json::json;

pub use checkout::{Worktree, listed};
pub use git::Git;

use crate::config::{Config, Paths};
use crate::sys::event_log::ProjectEventLog;
use crate::sys::{self, files, paths};

const MAX_NAME_CHARS: usize = 64;

/// Whether a file is secret, and so must not be committed or copied on the user's behalf.
type IsSecret = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

/// The worktrees of one project.
pub struct Worktrees {
    /// The paths of the user's main checkout.
    paths: Paths,
    /// A command that prepares a new worktree.
    setup: Option<String>,
    is_secret: IsSecret,
    event_log: ProjectEventLog,
    /// Held while adding or removing a worktree, since git cannot safely read its list of them meanwhile.
    list_lock: tokio::sync::Mutex<()>,
    /// The names of those that were left in this run because they hold work.
    kept: Mutex<BTreeSet<String>>,
}

impl Worktrees {
    pub fn new(config: &Config, is_secret: IsSecret) -> Arc<Self> {
        let paths = config.paths.clone();
        let setup = config.settings.agents.worktree_setup.clone();
        Arc::new(Self {
            event_log: ProjectEventLog::of(&paths.project),
            paths,
            setup,
            is_secret,
            list_lock: tokio::sync::Mutex::default(),
            kept: Mutex::default(),
        })
    }

    /// The names of those that exist.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries
            .filter(|entry| entry.path().is_dir())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        names.sort();
        names
    }

    /// The path and branch of each worktree that was left unmerged in this run.
    pub fn kept(&self) -> Vec<String> {
        sys::lock(&self.kept).iter().filter(|name| self.path(name).exists()).map(|name| self.location(name)).collect()
    }

    pub fn location(&self, name: &str) -> String {
        format!("{} (branch {})", self.path(name).display(), branch(name))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    fn check_possible(&self) -> Result<()> {
        let root = self.paths.root.display();
        ensure!(
            self.paths.root.join(".git").exists(),
            "a worktree needs a git repository, and {root} is not in one; `git init` makes one"
        );
        Ok(())
    }

    /// Locks the worktree of this name, creating it from the user's current files if there is none.
    pub async fn open(self: &Arc<Self>, name: &str) -> Result<Worktree> {
        let is_plain =
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') && !name.starts_with('-');
        ensure!(
            is_plain && (1..=MAX_NAME_CHARS).contains(&name.len()),
            "a worktree's name takes up to {MAX_NAME_CHARS} letters, digits, - and _"
        );
        self.check_possible()?;
        let lock = self.lock(name)?;
        let origin = Git::at(&self.paths.root).with_identity().await;
        let common = PathBuf::from(origin.text(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?);
        // We hold the worktree, so any lock on its refs was left by a git that was killed.
        for reference in [format!("refs/heads/{}", branch(name)), base(name)] {
            let _ = fs::remove_file(common.join(format!("{reference}.lock")));
        }
        let is_new = self.marker(name).exists() || !self.path(name).exists();
        if is_new {
            self.create(name, &origin, &common).await?;
        }
        let git_dir = self
            .git_dir(name, &common)
            .with_context(|| format!("{} is no longer a worktree of this repository", self.path(name).display()))?;
        let worktree = Worktree::new(self.clone(), name, origin, common, git_dir, lock);
        if is_new {
            self.set_up(&worktree).await?;
        }
        Ok(worktree)
    }

    async fn create(&self, name: &str, origin: &Git, common: &Path) -> Result<()> {
        let _guard = self.list_lock.lock().await;
        if self.marker(name).exists() {
            self.discard(name, origin, common).await?;
        }
        let branch = branch(name);
        let path = self.path(name);
        let is_taken = origin.text(&["rev-parse", "--verify", &format!("refs/heads/{branch}")]).await.is_ok();
        ensure!(!is_taken, "the branch {branch} exists, and may hold work. Delete it, or choose another name");
        File::create(self.marker(name))?;
        let head = origin.text(&["rev-parse", "--verify", "HEAD"]).await.ok();
        let start = self.snapshot(origin, head.as_deref(), Vec::new()).await?;
        origin.text(&["update-ref", &base(name), &start]).await?;
        let add = ["worktree", "add", "--quiet", "--force", "-b", &branch].map(Path::new);
        origin.bytes(&[&add[..], &[&path, Path::new(&start)]].concat(), &[]).await.map(drop)
    }

    async fn set_up(&self, worktree: &Worktree) -> Result<()> {
        let paths = worktree.paths();
        fs::create_dir_all(&paths.cwd)?;
        ignored_config::copy(&self.paths, &worktree.path, self.is_secret.clone()).await?;
        if let Some(script) = &self.setup {
            let mut command = tokio::process::Command::new("sh");
            command.args(["-c", script]).current_dir(&paths.root).env("LONGREIN_PROJECT_DIR", &self.paths.root);
            git::run(command, &[], "the worktree's set-up command").await?;
        }
        fs::remove_file(self.marker(&worktree.name))?;
        self.note("worktree.created", &worktree.name);
        Ok(())
    }

    /// A commit of the user's files as they are now, on top of `parent`; or `parent` itself if they do not differ.
    /// Of the files that git ignores, it takes those in `ignored`.
    async fn snapshot(&self, origin: &Git, parent: Option<&str>, ignored: Vec<PathBuf>) -> Result<String> {
        let scratch = tempfile::tempdir_in(&self.paths.project)?;
        let index = scratch.path().join("index");
        // A copy of the real index spares git from hashing every file. Its date tells git which entries to distrust.
        let real = origin.text(&["rev-parse", "--path-format=absolute", "--git-path", "index"]).await?;
        if let Ok(modified) = fs::metadata(&real).and_then(|found| found.modified()) {
            fs::copy(&real, &index)?;
            File::options().write(true).open(&index)?.set_modified(modified)?;
        }
        let git = origin.with("GIT_INDEX_FILE", &index);
        let mut changed = git.paths(&["ls-files", "-z", "--modified", "--others", "--exclude-standard"]).await?;
        let is_plain_file = |file: PathBuf| file.is_file() && paths::resolve(&file) == file;
        changed.extend(ignored.into_iter().filter(|path| is_plain_file(self.paths.root.join(path))));
        changed.retain(|path| {
            !(self.is_secret)(&self.paths.root.join(path)) && !path.as_os_str().as_bytes().ends_with(b"/")
        });
        let list: Vec<u8> = changed.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        git.bytes(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &list).await?;
        let tree = git.text(&["write-tree"]).await?;
        let mut commit = vec!["commit-tree", &tree, "-m", "Uncommitted work that this worktree starts from"];
        if let Some(parent) = parent {
            if git.text(&["rev-parse", &format!("{parent}^{{tree}}")]).await? == tree {
                return Ok(parent.to_owned());
            }
            commit.extend(["-p", parent]);
        }
        git.text(&commit).await
    }

    /// Removes every trace of a worktree that is marked as holding no work.
    async fn discard(&self, name: &str, origin: &Git, common: &Path) -> Result<()> {
        for folder in
            [self.git_dir(name, common), Some(self.path(name))].into_iter().flatten().filter(|folder| folder.exists())
        {
            let removed = sys::blocking(move || {
                fs::remove_dir_all(&folder).with_context(|| format!("cannot remove {}", folder.display()))
            });
            removed.await?;
        }
        for reference in [format!("refs/heads/{}", branch(name)), base(name)] {
            origin.text(&["update-ref", "-d", &reference]).await?;
        }
        Ok(fs::remove_file(self.marker(name))?)
    }

    /// Found from the repository's side, since an agent can edit the worktree's own `.git` file.
    fn git_dir(&self, name: &str, common: &Path) -> Option<PathBuf> {
        let ours = paths::resolve(&self.path(name).join(".git"));
        let mut candidates = fs::read_dir(common.join("worktrees")).ok()?.flatten().map(|entry| entry.path());
        candidates.find(|folder| {
            fs::read_to_string(folder.join("gitdir"))
                .is_ok_and(|target| paths::resolve(&folder.join(target.trim_end())) == ours)
        })
    }

    fn lock(&self, name: &str) -> Result<File> {
        let file = files::open_append(&self.folder().join(format!("{name}.lock")))?;
        file.try_lock().ok().with_context(|| format!("the worktree {name} is in use"))?;
        Ok(file)
    }

    /// Exists only while the worktree is being made or removed.
    fn marker(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}.unfinished"))
    }

    fn folder(&self) -> PathBuf {
        self.paths.project.join("worktrees")
    }

    fn note(&self, event: &str, name: &str) {
        self.event_log.note(
            event,
            json!({ "worktree": name, "path": self.path(name).to_string_lossy(), "branch": branch(name) }),
        );
    }
}

fn branch(name: &str) -> String {
    format!("longrein/{name}")
}

fn base(name: &str) -> String {
    format!("refs/longrein/base/{name}")
}
