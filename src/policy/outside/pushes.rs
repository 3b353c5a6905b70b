//! What the Bash tool must know of a push or a publish before it starts the line.

use std::path::{Path, PathBuf};

use super::git::push_urls;
use super::repository::Repository;
use crate::policy::Policy;
use crate::policy::shell::{self, ExternalEffect, Part, PartKind, external_effect, git};
use crate::sys::paths;

impl Policy {
    /// Whether a part pushes, publishes or the like, which a try cannot do.
    pub fn writes_to_remote(&self, command: &str, cwd: &Path) -> bool {
        shell::parts(command, cwd, &self.paths.home, &self.env, &[]).iter().any(is_remote_write)
    }

    /// The addresses that `command` pushes to, each read as a path. Only a local repository's exists. It blocks.
    pub fn push_targets(&self, command: &str, cwd: &Path) -> Vec<PathBuf> {
        let parts = shell::parts(command, cwd, &self.paths.home, &self.env, &[]);
        let targets = parts.iter().filter(|part| is_remote_write(part)).filter_map(|part| self.targets_of(part));
        targets.flatten().collect()
    }

    fn targets_of(&self, part: &Part) -> Option<Vec<PathBuf>> {
        let PartKind::Run(run) = &part.kind else { return None };
        let (global, "push", arguments) = git::split(run.arguments()).filter(|_| run.program() == "git")? else {
            return None;
        };
        let folder = global.values("-C").into_iter().fold(part.folder.clone(), |folder, word| folder.entering(word));
        let cwd = folder.candidates.first().filter(|cwd| !folder.is_uncertain && cwd.is_dir())?;
        let repository = Repository::at(cwd, &self.env, &self.paths);
        // A relative address starts at the top of the working tree.
        let top = repository.top().unwrap_or_else(|| cwd.clone());
        let path_of = |url: &String| paths::absolute(url.trim_start_matches("file://"), &top, &self.paths.home);
        Some(push_urls(arguments, &repository).iter().map(path_of).collect())
    }
}

fn is_remote_write(part: &Part) -> bool {
    matches!(&part.kind, PartKind::Run(run) if matches!(external_effect(run), Some(ExternalEffect::Remote(_))))
}
