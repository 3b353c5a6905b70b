//! Copies the user's git-ignored instructions, skills and agents into a new worktree, so that an agent gets the same
//! ones wherever it works.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::IsSecret;
use super::git::Git;
use crate::config::Paths;
use crate::sys::{self, paths};

/// In any folder.
const FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md"];
/// From the root down to the working directory. The rest of these folders may be another program's state.
const FOLDERS: [&str; 3] = [".longrein", ".claude", ".agents"];
const KINDS: [&str; 7] = [".gitignore", "CLAUDE.md", "agents", "commands", "hooks", "rules", "skills"];
const MAX_FILES: usize = 1_000;
const MAX_FILE_BYTES: u64 = 1 << 20;

pub async fn copy(origin: &Paths, worktree: &Path, is_secret: IsSecret) -> Result<()> {
    let git = Git::at(&origin.root);
    let listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard"];
    let mut found = git.paths(&[&listing[..], &["--directory"]].concat()).await?;
    // One of the folders is copied whole only if it is a link.
    found.retain(|path| FILES.iter().chain(&FOLDERS).any(|name| path.ends_with(name)));

    let above = origin.cwd.ancestors().filter_map(|folder| folder.strip_prefix(&origin.root).ok());
    let dirs =
        above.flat_map(|base| FOLDERS.map(|name| base.join(name))).flat_map(|it| KINDS.map(|kind| it.join(kind)));
    let dirs: Vec<PathBuf> = dirs.filter(|dir| origin.root.join(dir).exists()).collect();
    let dirs: Vec<&str> = dirs.iter().filter_map(|dir| dir.to_str()).collect();
    if !dirs.is_empty() {
        found.extend(git.paths(&[&listing[..], &["--"], &dirs[..]].concat()).await?);
    }

    let from = origin.root.clone();
    let to = worktree.to_owned();
    sys::blocking(move || {
        let mut wanted = found.iter().take(MAX_FILES).filter(|path| !is_secret(&from.join(path)));
        wanted.try_for_each(|path| {
            copy_one(&from.join(path), &to.join(path)).with_context(|| format!("cannot copy {}", path.display()))
        })
    })
    .await
}

/// A link stays one, so that what it leads to is judged by where that is.
fn copy_one(from: &Path, to: &Path) -> std::io::Result<()> {
    let found = from.symlink_metadata()?;
    if to.symlink_metadata().is_ok() || paths::resolve(to) != to || found.is_dir() || found.len() > MAX_FILE_BYTES {
        return Ok(());
    }
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    if found.is_symlink() { symlink(paths::resolve(from), to) } else { fs::copy(from, to).map(drop) }
}
