//! Whether one change to a guarded file may stay.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::agent_files;
use super::content::Content;
use super::git_config::{self, Entry};
use super::scope::GuardScope;
use super::snapshot::{AGENT_FOLDERS, Kind, Snapshot};
use crate::config;
use crate::sys::{paths, text};

const MAX_KEYS_NAMED: usize = 5;

/// A change that needs the user's approval.
pub struct RiskyChange {
    /// Completes "The change to the file …".
    pub why: String,
    /// The content to put in its place until then.
    pub keep: Content,
}

pub struct Comparison<'a> {
    pub scope: &'a GuardScope,
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
}

impl Comparison<'_> {
    pub fn risky_change(&self, path: &Path) -> Option<RiskyChange> {
        let kind = self.before.files.get(path).or(self.after.files.get(path))?.kind;
        let before = self.before.content(path);
        let after = self.after.content(path);
        let flag = |why: &str| Some(RiskyChange { why: why.to_owned(), keep: before.clone() });
        if *after == Content::Absent && self.was_removed_with_repository(path) {
            return None;
        }
        match (kind, after) {
            (Kind::Submodules, _) => None,
            (Kind::Head, _) => {
                let is_bare = ["objects", "refs"].iter().all(|name| path.with_file_name(name).exists());
                let may_lead_elsewhere = path.with_file_name("commondir").exists();
                flag("lets git take this folder for a repository")
                    .filter(|_| *before == Content::Absent && (is_bare || may_lead_elsewhere))
            }
            (Kind::Document, Content::Link(_)) if is_in_extension_folder(&paths::resolve(path), self.scope) => None,
            (_, Content::Link(_)) => flag("makes it a link, which can lead to a program or to other settings"),
            (_, Content::Unknown(_)) => flag("cannot be checked"),
            (Kind::GitEntry | Kind::GitPointer, Content::File { bytes, .. }) => {
                flag("points git at other settings and hooks").filter(|_| !self.leads_to_a_git_folder(path, bytes))
            }
            (Kind::GitEntry | Kind::GitPointer | Kind::GitFolder, _) => None,
            // What a folder holds is judged file by file.
            (_, Content::Absent | Content::Folder) if matches!(before, Content::Absent | Content::Folder) => None,
            (Kind::GitHook, Content::Absent) => flag("removes a git hook"),
            (Kind::GitHook, _) => flag("adds or changes a hook, which git runs outside the sandbox"),
            (Kind::Script, _) => flag("alters a program that an agent's settings run outside the sandbox"),
            (Kind::GitConfig, _) => self.git_config(path, before, after),
            (Kind::Document, _) => {
                let grants = |content: &Content| agent_files::header_grants(content.bytes().unwrap_or_default());
                flag("gives it hooks, servers or permissions").filter(|_| !grants(after).is_subset(&grants(before)))
            }
            (Kind::Settings, _) => {
                let settings = |content: &Content| agent_files::settings(path, content.bytes()?);
                let (Some(old), Some(new)) = (settings(before), settings(after)) else {
                    return flag("cannot be checked");
                };
                // An answer of "always" is saved while commands run.
                let is_users = |(key, item): &(String, String)| {
                    let item = serde_json::from_str(item).ok().filter(|_| path.ends_with("config.local.toml"));
                    item.is_some_and(|item| config::is_trusted_item(&self.scope.state, key, item))
                };
                let keys = agent_files::risky_keys(&old, &new, is_users);
                let why = format!("alters what an agent runs or permits ({})", listed(keys.iter().cloned()));
                flag(&why).filter(|_| !keys.is_empty())
            }
            (Kind::Project | Kind::AgentFolder, _) => {
                flag("removes an agent's settings").filter(|_| matches!(before, Content::Link(_)))
            }
        }
    }

    fn was_removed_with_repository(&self, path: &Path) -> bool {
        let folder = path.ancestors().find(|folder| self.before.is_git_folder(folder));
        folder.is_some_and(|folder| !self.after.is_git_folder(folder))
    }

    fn leads_to_a_git_folder(&self, path: &Path, bytes: &[u8]) -> bool {
        let line = bytes.strip_prefix(b"gitdir: ").unwrap_or(bytes);
        let named = OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(line));
        self.after.is_git_folder(&paths::resolve(&path.with_file_name("").join(named)))
    }

    /// The harmless entries stay, such as an upstream that the same command recorded.
    fn git_config(&self, path: &Path, before: &Content, after: &Content) -> Option<RiskyChange> {
        let risky = |text: &[u8]| {
            let mut entries = git_config::parse(text)?;
            entries.retain(|entry| !entry.is_harmless() && !self.is_tree_of_submodule(path, entry));
            Some(entries)
        };
        let whole = |why: &str| Some(RiskyChange { why: why.to_owned(), keep: before.clone() });
        let Content::File { bytes, mode } = after else { return whole("removes git's settings") };
        let (Some(old), Some(new)) = (before.bytes().and_then(risky), risky(bytes)) else {
            return whole("cannot be checked");
        };
        let are_same = |one: &[Entry], other: &[Entry]| {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| one.is_same(other))
        };
        if are_same(&old, &new) {
            return None;
        }
        let gained: Vec<_> = new.iter().filter(|entry| !old.iter().any(|other| other.is_same(entry))).collect();
        let lost: Vec<_> = old.iter().filter(|entry| !new.iter().any(|other| other.is_same(entry))).collect();
        let mut keys: Vec<_> = gained.iter().chain(&lost).map(|entry| entry.key()).collect();
        keys.sort();
        keys.dedup();
        let why = format!("alters settings through which git may run programs ({})", listed(keys.into_iter()));
        let kept = git_config::edited(bytes, &gained, &lost);
        // Of two entries with one key the last counts, so only their order must be as it was.
        let by_key = |mut entries: Vec<Entry>| {
            entries.sort_by_key(Entry::key);
            entries
        };
        if gained.len() + lost.len() > 0
            && risky(&kept).is_some_and(|kept| are_same(&by_key(old.clone()), &by_key(kept)))
        {
            return Some(RiskyChange { why, keep: Content::File { bytes: kept.into(), mode: *mode } });
        }
        whole(&why)
    }

    fn is_tree_of_submodule(&self, path: &Path, entry: &Entry) -> bool {
        let tree = || paths::resolve(&path.with_file_name("").join(&entry.value));
        entry.pattern() == "core.worktree"
            && path.iter().any(|name| name == "modules")
            && self.scope.holds(&tree())
            && !tree().iter().any(|name| name == ".git")
    }
}

/// Whether it lies among the skills, commands or agents that are guarded anyway.
fn is_in_extension_folder(path: &Path, scope: &GuardScope) -> bool {
    let extension_folders = AGENT_FOLDERS
        .iter()
        .flat_map(|folder| ["agents", "commands", "skills"].map(|name| Path::new(folder).join(name)));
    let extension_folders: Vec<PathBuf> = extension_folders.collect();
    scope
        .trees
        .iter()
        .any(|tree| extension_folders.iter().any(|extension_folder| path.starts_with(tree.join(extension_folder))))
}

fn listed(keys: impl ExactSizeIterator<Item = String>) -> String {
    let more = (keys.len() > MAX_KEYS_NAMED).then(|| "and more".to_owned());
    keys.take(MAX_KEYS_NAMED).map(|key| text::one_line(&key, 60)).chain(more).collect::<Vec<_>>().join(", ")
}
