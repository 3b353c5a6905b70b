//! The guarded files as they are at one moment. A file whose stamp is as before is not read again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content::{self, Content, Stamp};

pub const AGENT_FOLDERS: [&str; 3] = [".longrein", ".claude", ".agents"];
const SETTINGS: [(&str, &[&str]); 6] = [
    (".longrein", &["config.toml", "config.local.toml"]),
    (".claude", &["settings.json", "settings.local.json"]),
    (".agents", &[]),
    (".codex", &["config.toml", "hooks.json"]),
    (".cursor", &["hooks.json", "mcp.json"]),
    (".gemini", &["settings.json"]),
];
const EXTENSION_FOLDERS: [&str; 3] = ["agents", "commands", "skills"];
/// How deep folders of submodules, skills and scripts are followed.
const MAX_DEPTH: usize = 6;
/// How many entries of one folder of extensions or scripts are read. A folder of git's hooks is read whole.
const MAX_ENTRIES: usize = 10_000;
/// What a hook writes or reads beside itself.
const DATA_ENDINGS: [&str; 6] = ["json", "jsonl", "log", "md", "sample", "txt"];
const GENERATED_FOLDERS: [&str; 4] = ["__pycache__", "node_modules", ".venv", "worktrees"];

/// Why a path is guarded. A folder has the kind of the files that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// `.git` in a working tree.
    GitEntry,
    GitFolder,
    /// `commondir` in a git folder.
    GitPointer,
    GitConfig,
    GitHook,
    /// `HEAD` in a working tree, with which git can take the tree itself for a git folder.
    Head,
    /// `.gitmodules`, which only leads to more guarded files.
    Submodules,
    /// A folder that may hold agents' settings.
    Project,
    /// Such as `.claude`.
    AgentFolder,
    Settings,
    /// A skill, command or agent.
    Document,
    /// What an agent's settings run.
    Script,
}

/// A path to scan for guarded files.
pub type Source = (Kind, PathBuf);

#[derive(Clone, Debug)]
pub struct GuardedFile {
    pub kind: Kind,
    pub content: Content,
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub files: BTreeMap<PathBuf, GuardedFile>,
}

impl Snapshot {
    pub fn take<'a>(sources: impl IntoIterator<Item = &'a Source>, earlier: &Self) -> Self {
        let mut walk = Walk { earlier, found: Self::default(), budget: 0 };
        for (kind, path) in sources {
            walk.budget = MAX_ENTRIES;
            // Otherwise what a link in place of a folder leads to would be taken for the guarded files.
            if path.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent)) {
                walk.visit(*kind, path, MAX_DEPTH);
            }
        }
        walk.found
    }

    pub fn content(&self, path: &Path) -> &Content {
        self.files.get(path).map_or(&Content::Absent, |file| &file.content)
    }

    pub fn is_git_folder(&self, path: &Path) -> bool {
        let is_git = |file: &GuardedFile| matches!(file.kind, Kind::GitEntry | Kind::GitFolder);
        self.files.get(path).is_some_and(|file| is_git(file) && file.content == Content::Folder)
    }

    /// The paths whose content differs, each folder before what it holds.
    pub fn differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        let paths = self.files.keys().chain(other.files.keys());
        paths.filter(|path| self.content(path) != other.content(path)).cloned().collect()
    }
}

struct Walk<'a> {
    earlier: &'a Snapshot,
    found: Snapshot,
    budget: usize,
}

impl Walk<'_> {
    fn visit(&mut self, kind: Kind, path: &Path, depth: usize) {
        if kind == Kind::Project {
            self.note(Kind::Settings, &path.join(".mcp.json"));
            return SETTINGS.iter().for_each(|(name, _)| self.visit(Kind::AgentFolder, &path.join(name), depth));
        }
        if kind == Kind::GitEntry {
            self.note(Kind::Head, &path.with_file_name("HEAD"));
            self.note(Kind::Submodules, &path.with_file_name(".gitmodules"));
        }
        if !self.note(kind, path) || depth == 0 {
            return;
        }
        match kind {
            Kind::GitEntry | Kind::GitFolder => self.git_folder(path, depth),
            Kind::AgentFolder => {
                let names = SETTINGS.iter().filter(|(name, _)| path.ends_with(name)).flat_map(|(_, names)| *names);
                // Where a link leads, the folder can have any name.
                let all = SETTINGS.iter().flat_map(|(_, names)| *names);
                let is_known = SETTINGS.iter().any(|(name, _)| path.ends_with(name));
                for name in names.chain(all.filter(|_| !is_known)) {
                    self.note(Kind::Settings, &path.join(name));
                }
                EXTENSION_FOLDERS.iter().for_each(|name| self.visit(Kind::Document, &path.join(name), depth));
            }
            Kind::Document => self.extension_folder(path, depth),
            Kind::GitHook | Kind::Script => {
                let is_data =
                    |path: &Path| path.extension().is_some_and(|it| DATA_ENDINGS.iter().any(|end| it == *end));
                let limit = if depth == MAX_DEPTH { usize::MAX } else { self.budget };
                for entry in self.entries(path, limit) {
                    if !is_data(&entry) && !GENERATED_FOLDERS.iter().any(|name| entry.ends_with(name)) {
                        self.visit(kind, &entry, depth - 1);
                    }
                }
            }
            _ => {}
        }
    }

    fn git_folder(&mut self, path: &Path, depth: usize) {
        self.note(Kind::GitConfig, &path.join("config"));
        self.note(Kind::GitConfig, &path.join("config.worktree"));
        self.note(Kind::GitPointer, &path.join("commondir"));
        self.visit(Kind::GitHook, &path.join("hooks"), MAX_DEPTH);
        ["worktrees", "modules"].iter().for_each(|name| self.git_folders_in(&path.join(name), depth));
    }

    /// A submodule's name may hold slashes.
    fn git_folders_in(&mut self, path: &Path, depth: usize) {
        if depth == 0 || !self.note(Kind::GitPointer, path) {
            return;
        }
        for entry in self.entries(path, usize::MAX) {
            if entry.join("HEAD").symlink_metadata().is_ok() {
                self.visit(Kind::GitFolder, &entry, depth - 1);
            } else if entry.is_dir() {
                self.git_folders_in(&entry, depth - 1);
            }
        }
    }

    fn extension_folder(&mut self, path: &Path, depth: usize) {
        // The rest of a skill's folder is read by the model, and has no header that counts.
        if depth < MAX_DEPTH && path.join("SKILL.md").symlink_metadata().is_ok() {
            self.note(Kind::Document, &path.join("SKILL.md"));
            return;
        }
        for entry in self.entries(path, self.budget) {
            let is_document = entry.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
            if is_document || entry.is_dir() && !GENERATED_FOLDERS.iter().any(|name| entry.ends_with(name)) {
                self.visit(Kind::Document, &entry, depth - 1);
            }
        }
    }

    fn entries(&mut self, folder: &Path, limit: usize) -> Vec<PathBuf> {
        let listing = fs::read_dir(folder).or_else(|_| {
            content::grant_owner_rwx(folder);
            fs::read_dir(folder)
        });
        let entries: Vec<_> = listing.into_iter().flatten().flatten().take(limit).map(|entry| entry.path()).collect();
        self.budget = self.budget.saturating_sub(entries.len());
        entries
    }

    /// Returns whether it is a folder.
    fn note(&mut self, kind: Kind, path: &Path) -> bool {
        let found = path.symlink_metadata().or_else(|error| {
            if error.kind() != ErrorKind::PermissionDenied {
                return Err(error);
            }
            path.parent().into_iter().for_each(content::grant_owner_rwx);
            path.symlink_metadata()
        });
        let Ok(found) = found else { return false };
        let known = self.earlier.files.get(path).filter(|known| known.stamp == Some(content::stamp(&found)));
        let stamp = content::reliable_stamp(&found);
        let content = known.map_or_else(|| Content::read(path, &found), |known| known.content.clone());
        self.found.files.entry(path.to_owned()).or_insert(GuardedFile { kind, content, stamp });
        found.is_dir()
    }
}
