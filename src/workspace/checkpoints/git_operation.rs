//! Saying in a line what a command did to a repository: a switch, a pull, a stash, or the loss of commits.
//!
//! A file is part of that line only if git holds both its old and its new content, in commits that the command did
//! not write. Anything else is new to the user, and is shown as hunks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::change::{Blob, FileClass};
use super::git::{self, Repository};
use super::join_truncated;
use super::lazy::LazyNode;
use super::reversal::Reversal;
use crate::protocol::Node;
use crate::sys::text::counted;
use crate::workspace::content::Content;

const STASH: &str = "refs/stash";

pub struct GitOperation {
    /// Such as "switched from main to topic".
    pub what: String,
    /// The files of the work tree that it accounts for.
    pub files: BTreeSet<PathBuf>,
}

/// A repository's refs, before or after the command.
struct State<'a> {
    repository: &'a Repository,
    changes: &'a Reversal,
    is_before: bool,
    packed: BTreeMap<String, String>,
}

/// `None` if nothing happened that the user needs to confirm: a commit, a new branch, a fetch.
pub fn operation(repository: &Repository, changes: &Reversal) -> Option<GitOperation> {
    let before = State::new(repository, changes, true);
    let after = State::new(repository, changes, false);
    let files = explained_files(&before, &after);
    let mut parts = Vec::new();
    if !files.is_empty() {
        parts.extend(move_of_head(&before, &after));
    }
    let stashes = [&before, &after].map(State::stashes);
    if stashes[1].iter().any(|stash| !stashes[0].contains(stash)) && !files.is_empty() {
        parts.push("stashed changes".to_owned());
    }
    if stashes[0].iter().any(|stash| !stashes[1].contains(stash)) {
        parts.push("took an entry off the stash".to_owned());
    }
    let lost = lost_refs(&before, &after);
    if !lost.is_empty() {
        parts.push(format!("left commits of {} on no branch", join_truncated(lost.into_iter(), 3)));
    }
    parts.extend(damage(&repository.common, changes));
    (!parts.is_empty()).then(|| GitOperation { what: parts.join(", "), files })
}

/// What the command destroyed in the git folder `folder`.
pub fn damage(folder: &Path, changes: &Reversal) -> Option<String> {
    let inside =
        || changes.files.iter().filter(|(path, file)| file.class == FileClass::Git && path.starts_with(folder));
    let is_gone = |name: &Path| changes.files.get(name).is_some_and(|file| file.now == Node::Absent);
    let objects = inside().filter(|(path, file)| git::is_object(path) && matches!(file.wanted, Node::File { .. }));
    // The rest, such as the commit graph, git makes again.
    let objects = objects.filter(|(path, _)| !path.iter().any(|name| name == "info")).count();
    if is_gone(folder) || is_gone(&folder.join("HEAD")) {
        Some("deleted the repository".to_owned())
    } else if objects > 0 {
        Some(format!("removed or repacked {}", counted(objects, "object file")))
    } else {
        is_gone(&folder.join("index")).then(|| "deleted the index".to_owned())
    }
}

/// Whether the command wrote a commit of its own.
pub fn has_committed(repository: &Repository, changes: &Reversal) -> bool {
    let path = repository.own.join("logs/HEAD");
    let Some(log) = changes.files.get(&path) else { return false };
    let old = text_of(&log.wanted).unwrap_or_default();
    let new = text_of(&log.now).unwrap_or_default();
    let messages = new.strip_prefix(&old).unwrap_or(&new).lines().filter_map(|line| line.split_once('\t'));
    messages.map(|(_, message)| message).any(|message| message.starts_with("commit") || message.starts_with("am:"))
}

fn move_of_head(before: &State, after: &State) -> Option<String> {
    let [from, to] = [before, after].map(|state| git::branch_in(&state.head()).to_owned());
    if from != to {
        return Some(format!("switched from {from} to {to}"));
    }
    let (old, new) = before.commit().zip(after.commit()).filter(|(old, new)| old != new)?;
    Some(format!("moved {to} from {old:.7} to {new:.7}"))
}

fn explained_files(before: &State, after: &State) -> BTreeSet<PathBuf> {
    let State { repository, changes, .. } = before;
    let [old_stashes, new_stashes] = [before, after].map(State::stashes);
    let has_moved = before.commit() != after.commit();
    // Without a log of HEAD there is no telling who wrote the new commit.
    let is_logged = changes.files.contains_key(&repository.own.join("logs/HEAD"));
    if has_moved && (!is_logged || has_committed(repository, changes)) || !has_moved && old_stashes == new_stashes {
        return BTreeSet::new();
    }
    // A stash keeps untracked files in its third parent.
    let only_in = |these: &[String], those: &[String]| -> Vec<String> {
        let stashes = these.iter().filter(|stash| !those.contains(stash));
        stashes.flat_map(|stash| [stash.clone(), format!("{stash}^3")]).collect()
    };
    let sources: Vec<String> = before.commit().into_iter().chain(only_in(&new_stashes, &old_stashes)).collect();
    let results: Vec<String> = after.commit().into_iter().chain(only_in(&old_stashes, &new_stashes)).collect();
    let files = changes.files.iter().filter(|(_, file)| file.class == FileClass::Source).filter_map(|(path, file)| {
        let name = path.strip_prefix(&repository.tree).ok()?.as_os_str().as_bytes();
        let contents = content_of(&file.wanted).zip(content_of(&file.now))?;
        (!name.contains(&b'\n')).then_some((path, name, contents))
    });
    let files: Vec<_> = files.collect();
    let commits: Vec<&String> = sources.iter().chain(&results).collect();
    let names = files.iter().flat_map(|(_, name, _)| commits.iter().map(|it| [it.as_bytes(), b":", name].concat()));
    let Ok(stored) = repository.contents(names.collect()) else { return BTreeSet::new() };
    let explained = files.iter().zip(stored.chunks(commits.len().max(1))).filter(|((.., (old, new)), stored)| {
        let (in_sources, in_results) = stored.split_at(sources.len());
        // Only HEAD itself can say that a file should not be there.
        let holds = |versions: &[Option<Blob>], content: &Option<Blob>| match content {
            Some(_) => versions.contains(content),
            None => versions.first() == Some(&None),
        };
        holds(in_sources, old) && holds(in_results, new)
    });
    explained.map(|((path, ..), _)| (*path).clone()).collect()
}

/// The node's hash: `Some(None)` if it is absent, and `None` for a folder.
fn content_of(node: &LazyNode) -> Option<Option<Blob>> {
    match node {
        Node::Absent => Some(None),
        Node::File { bytes, .. } => Some(Some(bytes.blob)),
        Node::Link { target } => Some(Some(blake3::hash(target.as_os_str().as_bytes()).into())),
        Node::Folder { .. } => None,
    }
}

/// The branches and tags whose old commits are now unreachable.
fn lost_refs(before: &State, after: &State) -> Vec<String> {
    let State { repository, changes, .. } = before;
    let loose = changes.files.keys().filter_map(|path| path.strip_prefix(&repository.common).ok()?.to_str());
    let packed = before.packed.iter().filter(|(name, commit)| after.packed.get(*name) != Some(commit));
    let names: BTreeSet<&str> = loose.chain(packed.map(|(name, _)| name.as_str())).collect();
    let lost = |name: &str| {
        let short = name.strip_prefix("refs/heads/").or_else(|| name.strip_prefix("refs/tags/"))?;
        let old = before.value(name)?;
        let new = after.value(name);
        // A branch that is still there has a log, by which an amended commit is found.
        (new.as_ref() != Some(&old) && !repository.still_reaches(&old, new.is_some())).then(|| short.to_owned())
    };
    names.into_iter().filter_map(lost).collect()
}

impl<'a> State<'a> {
    fn new(repository: &'a Repository, changes: &'a Reversal, is_before: bool) -> Self {
        let mut state = Self { repository, changes, is_before, packed: BTreeMap::new() };
        let packed = state.read(&repository.common.join("packed-refs")).unwrap_or_default();
        let pairs = packed.lines().filter_map(|line| line.split_once(' '));
        state.packed = pairs.map(|(commit, name)| (name.to_owned(), commit.to_owned())).collect();
        state
    }

    fn read(&self, path: &Path) -> Option<String> {
        match self.changes.files.get(path) {
            Some(file) => text_of(if self.is_before { &file.wanted } else { &file.now }),
            None => fs::read_to_string(Some(path).filter(|path| path.is_file())?).ok(),
        }
    }

    fn head(&self) -> String {
        self.read(&self.repository.own.join("HEAD")).unwrap_or_default()
    }

    fn commit(&self) -> Option<String> {
        let head = self.head();
        head.trim().strip_prefix("ref: ").map_or_else(|| object_name(&head), |name| self.value(name))
    }

    fn value(&self, name: &str) -> Option<String> {
        object_name(&self.read(&self.repository.common.join(name)).or_else(|| self.packed.get(name).cloned())?)
    }

    fn stashes(&self) -> Vec<String> {
        let log = self.read(&self.repository.common.join("logs").join(STASH)).unwrap_or_default();
        log.lines().filter_map(|line| object_name(line.split(' ').nth(1)?)).collect()
    }
}

/// Accepts only a hex object id, because the text is untrusted and is passed to git as an argument.
fn object_name(text: &str) -> Option<String> {
    let name = text.trim();
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| name.to_owned())
}

fn text_of(node: &LazyNode) -> Option<String> {
    if let Node::File { bytes, .. } = node {
        Some(String::from_utf8_lossy(&bytes.load().ok()?).into_owned())
    } else {
        None
    }
}
