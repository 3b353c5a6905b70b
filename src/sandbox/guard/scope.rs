//! Where the guarded files are: in the usual places of a workspace, and wherever those files lead.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content::Content;
use super::snapshot::{AGENT_FOLDERS, Kind, Snapshot, Source};
use super::{agent_files, git_config};
use crate::config::Paths;
use crate::sandbox::plan::Repository;
use crate::sys::paths;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GuardScope {
    /// The workspace folders of the commands that run.
    pub trees: BTreeSet<PathBuf>,
    /// Those, and the folders from each down to where its commands start.
    projects: BTreeSet<PathBuf>,
    pub root: PathBuf,
    home: PathBuf,
    config: PathBuf,
    /// The project's state folder.
    pub state: PathBuf,
}

impl GuardScope {
    pub fn of(paths: &Paths) -> Self {
        let Paths { checkout, home, config, project, .. } = paths.clone();
        let mut scope = Self { root: checkout, home, config, state: project, ..Self::default() };
        scope.add(paths);
        scope
    }

    pub fn add(&mut self, paths: &Paths) {
        self.trees.extend(paths.workspace().map(Path::to_owned));
        let below_root = paths.cwd.ancestors().take_while(|folder| folder.starts_with(&paths.root));
        self.projects.extend(paths.workspace().chain(below_root).map(Path::to_owned));
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| path.starts_with(tree))
    }

    /// `known` must hold only what the user has accepted, since it decides where to look.
    pub fn sources(&self, known: &Snapshot) -> BTreeSet<Source> {
        let mut sources: BTreeSet<_> = self.projects.iter().map(|folder| (Kind::Project, folder.clone())).collect();
        for tree in &self.trees {
            sources.insert((Kind::GitEntry, tree.join(".git")));
            let elsewhere = Repository::at(tree).filter(|_| tree.join(".git").is_file());
            sources.extend(elsewhere.map(|repository| (Kind::GitFolder, repository.common)));
        }
        let users = [
            (Kind::GitConfig, self.home.join(".gitconfig")),
            (Kind::GitConfig, self.home.join(".config/git/config")),
            (Kind::Settings, self.home.join(".claude/settings.json")),
            (Kind::Settings, self.config.join("config.toml")),
        ];
        let mut named = Vec::new();
        for (kind, path) in users {
            named.extend(self.named_by(kind, &path, &Content::at(&paths::resolve(&path))));
        }
        named.extend(known.files.iter().flat_map(|(path, file)| self.named_by(file.kind, path, &file.content)));
        let named = named.into_iter().map(|(kind, path)| (kind, paths::resolve(&path)));
        sources.extend(named.filter(|(_, path)| self.holds(path) && !self.trees.contains(path)));
        sources
    }

    fn named_by(&self, kind: Kind, path: &Path, content: &Content) -> Vec<Source> {
        let folder = path.parent().unwrap_or(path);
        let bytes = match content {
            Content::Link(_) if kind != Kind::Head => return vec![(kind, path.to_owned())],
            Content::File { bytes, .. } => bytes,
            _ => return Vec::new(),
        };
        let mut named = Vec::new();
        let entries = matches!(kind, Kind::GitConfig | Kind::Submodules).then(|| git_config::parse(bytes));
        for entry in entries.flatten().unwrap_or_default() {
            let from = |base: &Path| paths::absolute(&entry.value, base, &self.home);
            match (kind, &*entry.pattern()) {
                (Kind::Submodules, "submodule.*.path") => named.push((Kind::GitEntry, from(folder).join(".git"))),
                (Kind::GitConfig, "include.path" | "includeif.*.path") => named.push((kind, from(folder))),
                (Kind::GitConfig, "core.hookspath") => {
                    // Husky's own hooks only call the user's, which are one folder up.
                    let with_callees =
                        |at: PathBuf| at.parent().filter(|_| at.ends_with("_")).map_or(at.clone(), Path::to_owned);
                    named.extend(self.trees.iter().map(|tree| (Kind::GitHook, with_callees(from(tree)))));
                }
                _ => {}
            }
        }
        let settings = (kind == Kind::Settings).then(|| agent_files::settings(path, bytes)).flatten();
        for (_, value) in settings.iter().flatten().filter(|(key, _)| !key.starts_with("permissions")) {
            for script in scripts_in(value) {
                named.extend(self.projects.iter().map(|project| (Kind::Script, project.join(&script))));
            }
        }
        named
    }
}

/// The files in agents' folders that a setting names. One in a subfolder stands for that, since it may load its
/// neighbours.
fn scripts_in(value: &str) -> Vec<PathBuf> {
    let words = value.split(|c: char| c.is_whitespace() || "\"'\\;|&()".contains(c));
    let script = |word: &str| {
        let names = Path::new(word).iter().skip_while(|name| !AGENT_FOLDERS.iter().any(|folder| name == folder));
        let names: Vec<_> = names.collect();
        (names.len() > 1).then(|| names.iter().take((names.len() - 1).max(2)).collect())
    };
    words.filter_map(script).collect()
}
