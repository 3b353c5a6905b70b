//! One worktree that this process has locked.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::git::Git;
use super::{Worktrees, base, branch};
use crate::config::Paths;
use crate::protocol::Node;
use crate::sys;

/// A larger file is not searched for the markers of a conflict.
const MAX_MARKED_BYTES: u64 = 64 << 20;

pub struct Worktree {
    pub name: String,
    pub path: PathBuf,
    all: Arc<Worktrees>,
    origin: Git,
    git: Git,
    common: PathBuf,
    lock: File,
}

impl Worktree {
    pub(super) fn new(
        all: Arc<Worktrees>,
        name: &str,
        origin: Git,
        common: PathBuf,
        git_dir: PathBuf,
        lock: File,
    ) -> Self {
        // We hold the worktree, so these were left by a git that was killed.
        for stale in ["index.lock", "HEAD.lock", "ORIG_HEAD.lock"] {
            let _ = fs::remove_file(git_dir.join(stale));
        }
        let path = all.path(name);
        let git = origin
            .moved_to(&path)
            .with("GIT_DIR", &git_dir)
            .with("GIT_COMMON_DIR", &common)
            .with("GIT_WORK_TREE", &path);
        Self { name: name.to_owned(), path, all, origin, git, common, lock }
    }

    /// The paths of the user's main checkout, into which the work is merged.
    pub fn origin(&self) -> &Paths {
        &self.all.paths
    }

    /// The user's paths, with the root and working directory in this worktree. State folders do not change.
    pub fn paths(&self) -> Paths {
        let origin = self.origin();
        let below = origin.cwd.strip_prefix(&origin.root).unwrap_or(Path::new(""));
        Paths { cwd: self.path.join(below).components().collect(), root: self.path.clone(), ..origin.clone() }
    }

    /// Its path and branch, for display.
    pub fn location(&self) -> String {
        self.all.location(&self.name)
    }

    /// Adds these files even if git ignores them, so that they are not lost when the worktree is removed.
    pub async fn force_add(&self, files: &[PathBuf]) -> Result<()> {
        let inside = files.iter().filter(|file| file.is_file()).filter_map(|file| file.strip_prefix(&self.path).ok());
        let mut untracked: BTreeSet<&Path> = inside.collect();
        if !untracked.is_empty() {
            // Adding a file that is in conflict would pass it off as resolved.
            for tracked in self.git.paths(&["ls-files", "-z"]).await? {
                untracked.remove(tracked.as_path());
            }
        }
        let list: Vec<u8> = untracked.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        if !list.is_empty() {
            let add = ["add", "--force", "--intent-to-add", "--pathspec-file-nul", "--pathspec-from-file=-"];
            self.git.bytes(&add, &list).await?;
        }
        Ok(())
    }

    /// Commits whatever is uncommitted. Refuses while a conflict is still marked in a file. Returns the last commit.
    pub async fn commit(&self, message: &str) -> Result<String> {
        let files_with_conflict_markers = self.files_with_conflict_markers().await?;
        ensure!(
            files_with_conflict_markers.is_empty(),
            "conflict markers are still in {}",
            listed(&files_with_conflict_markers)
        );
        self.git.text(&["add", "--all"]).await?;
        let is_merging = self.git.text(&["rev-parse", "--verify", "MERGE_HEAD"]).await.is_ok();
        if is_merging || self.is_dirty().await? {
            self.git.text(&["commit", "--quiet", "--no-verify", "--allow-empty-message", "-m", message]).await?;
            self.all.note("worktree.committed", &self.name);
        }
        self.git.text(&["rev-parse", "HEAD"]).await
    }

    /// Each committed path that differs from the base, relative to the root, with what the base had there.
    pub async fn changes(&self) -> Result<Vec<(PathBuf, Node)>> {
        // HEAD may no longer descend from the base, as after `git merge --abort`. Files that it never had are not
        // deletions.
        let base = base(&self.name);
        let base = self.git.text(&["merge-base", &base, "HEAD"]).await.unwrap_or(base);
        let fields = self
            .git
            .paths(&["diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules", &base, "HEAD"])
            .await?;
        let mut changes = Vec::new();
        for [summary, path] in fields.as_chunks().0 {
            let mut object = OsString::from(format!("{base}:"));
            object.push(path);
            let content = |how: &'static str| async move {
                self.git.bytes(&[OsStr::new("cat-file"), OsStr::new(how), &object], &[]).await
            };
            let before = match summary.to_string_lossy().split(' ').next() {
                Some(":120000") => Node::Link { target: OsString::from_vec(content("blob").await?).into() },
                Some(":100755") => Node::File { bytes: content("--filters").await?.into(), mode: 0o755 },
                Some(":100644") => Node::File { bytes: content("--filters").await?.into(), mode: 0o644 },
                _ => Node::Absent,
            };
            changes.push((path.clone(), before));
        }
        Ok(changes)
    }

    /// Merges the user's current files into this worktree, where a conflict can be resolved without touching theirs,
    /// and makes them the base.
    pub async fn merge_origin(&self) -> Result<()> {
        let base = base(&self.name);
        let old = self.git.text(&["rev-parse", &base]).await?;
        // Without the user's side of a claimed file, a conflict in it could never be resolved.
        let claimed = self.git.paths(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).await?;
        let current = self.all.snapshot(&self.origin, Some(&old), claimed).await?;
        let merged = self.git.text(&["merge", "--quiet", "--no-commit", "--no-ff", &current]).await;
        if self.conflicted().await?.is_empty() {
            merged?;
        }
        self.git.text(&["update-ref", &base, &current]).await?;
        self.all.note("worktree.conflicted", &self.name);
        Ok(())
    }

    /// Records that the work up to the commit `tip` is merged, so that it is not offered again.
    pub async fn mark_merged(&self, tip: &str) -> Result<()> {
        self.git.text(&["update-ref", &base(&self.name), tip]).await?;
        self.all.note("worktree.merged", &self.name);
        Ok(())
    }

    /// Removes it with its branch, unless it holds uncommitted or unmerged work. Returns whether it was removed.
    pub async fn remove_if_merged(&self) -> Result<bool> {
        let tips = self
            .git
            .text(&["rev-parse", &base(&self.name), "HEAD", &format!("refs/heads/{}", branch(&self.name))])
            .await?;
        let is_merged = tips.lines().all(|tip| Some(tip) == tips.lines().next());
        if !is_merged
            || self.is_dirty().await?
            || self.has_inner_repository().await?
            || self.has_unreferenced_commit().await?
        {
            self.all.note("worktree.kept", &self.name);
            crate::sys::lock(&self.all.kept).insert(self.name.clone());
            return Ok(false);
        }
        let _guard = self.all.list_lock.lock().await;
        File::create(self.all.marker(&self.name))?;
        self.all.discard(&self.name, &self.origin, &self.common).await?;
        self.all.note("worktree.removed", &self.name);
        Ok(true)
    }

    async fn is_dirty(&self) -> Result<bool> {
        Ok(!self
            .git
            .text(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules"])
            .await?
            .is_empty())
    }

    /// Git does not look into a submodule or a repository within this one, so any file there may be work.
    async fn has_inner_repository(&self) -> Result<bool> {
        let entries = self.git.bytes(&["ls-files", "-z", "--stage"], &[]).await?;
        Ok(entries
            .split(|byte| *byte == 0)
            .filter(|entry| entry.starts_with(b"160000 "))
            .filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1))
            .filter_map(|path| fs::read_dir(self.path.join(OsStr::from_bytes(path))).ok())
            .any(|mut folder| folder.next().is_some()))
    }

    /// Whether a detached HEAD left a commit that only this worktree's reflog still references.
    async fn has_unreferenced_commit(&self) -> Result<bool> {
        let moves =
            self.git.text(&["log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--"]).await?;
        let left = moves.lines().filter_map(|line| line.strip_prefix("checkout: moving from ")?.split(' ').next());
        let is_commit = |name: &&str| name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let list: String = left.filter(is_commit).flat_map(|commit| [commit, "\n"]).collect();
        let unheld = ["rev-list", "-1", "--ignore-missing", "--stdin", "--not", "--glob=refs/*"];
        Ok(!list.is_empty() && !self.git.bytes(&unheld, list.as_bytes()).await?.is_empty())
    }

    /// The files that still have the markers of a conflict, also if they have been staged or committed like that.
    async fn files_with_conflict_markers(&self) -> Result<Vec<PathBuf>> {
        let base = self.git.text(&["rev-parse", &base(&self.name)]).await?;
        let conflicted = self.conflicted().await?;
        let ours = format!(">>>>>>> {base}");
        let changed = self.git.paths(&["diff", "--name-only", "-z", "--ignore-submodules", &base]).await?;
        let folder = self.path.clone();
        let is_marked = move |path: &PathBuf| {
            let file = folder.join(path);
            let marker = if conflicted.contains(path) { "<<<<<<< " } else { &ours };
            let has_marker =
                |bytes: Vec<u8>| bytes.split(|byte| *byte == b'\n').any(|it| it.starts_with(marker.as_bytes()));
            file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_MARKED_BYTES)
                && fs::read(&file).is_ok_and(has_marker)
        };
        Ok(sys::blocking(move || changed.into_iter().filter(is_marked).collect()).await)
    }

    async fn conflicted(&self) -> Result<Vec<PathBuf>> {
        self.git.paths(&["diff", "--name-only", "-z", "--diff-filter=U", "--ignore-submodules"]).await
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        // Unlock explicitly, since a child between fork and exec shares the descriptor.
        let _ = self.lock.unlock();
    }
}

pub fn listed(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
}
