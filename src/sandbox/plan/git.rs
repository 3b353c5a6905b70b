//! The parts of a repository that a commit writes, and those through which git runs programs.

use std::fs;
use std::path::{Path, PathBuf};

use super::Plan;

/// How deep the folders of submodules are followed.
const MAX_DEPTH: usize = 6;

pub struct Repository {
    /// `.git` in the working tree: a folder, or a file that names one.
    entry: PathBuf,
    /// Holds the objects, the settings and the hooks. For a linked worktree it is in the main one.
    pub common: PathBuf,
}

impl Repository {
    pub fn at(tree: &Path) -> Option<Self> {
        let entry = tree.join(".git");
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(Self { common: entry.clone(), entry });
        }
        let named = |file: &Path, base: &Path| {
            let text = fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
            base.join(text.trim_start_matches("gitdir:").trim()).canonicalize().ok()
        };
        let own = named(&entry, tree)?;
        // A command could have written this file to name any folder, so that folder must own up to this tree.
        if let Some(common) = named(&own.join("commondir"), &own) {
            let is_linked = own.parent()? == common.join("worktrees") && named(&own.join("gitdir"), &own)? == entry;
            return is_linked.then_some(Self { entry, common });
        }
        let settings = fs::read_to_string(Some(own.join("config")).filter(|file| file.is_file())?).ok()?;
        let claimed = settings.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        (own.join(claimed).canonicalize().ok()? == tree).then_some(Self { entry, common: own })
    }

    pub fn protect(&self, plan: &mut Plan) {
        if !plan.lies_in_writable(&self.common) {
            plan.protect(self.entry.clone());
            return;
        }
        if self.entry == self.common {
            // A mount cannot be renamed, so the whole folder cannot be swapped for one with other hooks.
            plan.writable.push(self.common.clone());
        } else {
            plan.protect(self.entry.clone());
        }
        plan.reserve(self.common.join("hooks"));
        for name in ["config", "config.worktree", "commondir"] {
            plan.protect_or_bar(self.common.join(name));
        }
        for worktree in folders_in(&self.common.join("worktrees")) {
            plan.protect(worktree.join("commondir"));
            plan.protect(worktree.join("config.worktree"));
        }
        protect_submodules(&self.common.join("modules"), MAX_DEPTH, plan);
    }
}

fn protect_submodules(modules: &Path, depth: usize, plan: &mut Plan) {
    for folder in folders_in(modules).filter(|_| depth > 0) {
        if folder.join("HEAD").exists() {
            plan.protect(folder.join("config"));
            plan.protect(folder.join("hooks"));
            protect_submodules(&folder.join("modules"), depth - 1, plan);
        } else {
            protect_submodules(&folder, depth - 1, plan);
        }
    }
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}
