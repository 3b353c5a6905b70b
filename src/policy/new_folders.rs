//! The folders that a command makes only after it has changed something else.
//!
//! `git worktree add` creates its branch first. Stopped at the folder, it would fail on that branch the next time, so
//! the sandbox has to ask before it starts.

use std::path::{Path, PathBuf};

use super::Policy;
use super::shell::{self, Options, Part, PartKind, git};
use crate::sys::paths;

impl Policy {
    /// The folders that `git worktree add` would create. Hidden paths are left out, since no grant opens them.
    pub fn worktree_folders(&self, command: &str, cwd: &Path) -> Vec<PathBuf> {
        if !command.contains("worktree") {
            return Vec::new();
        }
        let parts = shell::parts(command, cwd, &self.paths.home, &self.env, &[]);
        let hidden = self.hidden_paths();
        let folders = parts.iter().filter_map(worktree_of);
        folders.filter(|folder| !hidden.iter().any(|location| folder.starts_with(location))).collect()
    }
}

fn worktree_of(part: &Part) -> Option<PathBuf> {
    let PartKind::Run(run) = &part.kind else { return None };
    let (global, "worktree", arguments) = git::split(run.arguments()).filter(|_| run.program() == "git")? else {
        return None;
    };
    let ["add", written, ..] = Options::of(arguments, "-b -B --reason").operands[..] else { return None };
    let folder = global.values("-C").into_iter().fold(part.folder.clone(), |folder, word| folder.entering(word));
    match &folder.paths(written)[..] {
        [path] if folder.is_sure_of(written) => Some(paths::resolve(path)),
        _ => None,
    }
}
