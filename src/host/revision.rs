//! The checkout against a commit of its repository.
//!
//! Git only lists paths and hands out blobs here. The files are read and compared by us, and every filter is switched
//! off, so no program that the repository names can run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::session::Session;
use crate::protocol::{ChangeKind, Compared, FileChange, FileDiff, Node};
use crate::sys::{self, files, paths, text};
use crate::workspace;
use crate::worktree::Git;

const MAX_FILES: usize = 3_000;
/// Files past either limit are listed without their lines.
const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_TOTAL_BYTES: u64 = 128 << 20;
const MAX_HEAD_BYTES: u64 = 4 << 10;
const SHORT_ID: usize = 8;
/// Set to nothing, as the value of the settings that are switched off.
const EMPTY_VARIABLE: &str = "LONGREIN_NOTHING";

/// A file of the commit.
struct TreeEntry {
    mode: u32,
    id: String,
}

/// The branch that is checked out, or the start of the commit's id. `None` outside a repository.
pub async fn branch(session: &Session) -> Option<String> {
    let root = session.project.config.paths.root.clone();
    let head = sys::blocking(move || read_head(&root)).await?;
    match head.trim().strip_prefix("ref: refs/heads/") {
        // The refs are in a table that only git reads.
        Some(".invalid") => git_of(session).text(&["rev-parse", "--abbrev-ref", "HEAD"]).await.ok(),
        Some(name) => Some(name.to_owned()),
        None => Some(text::head(head.trim(), SHORT_ID).to_owned()),
    }
}

/// What the files have that `revision` lacks, untracked ones included. It starts where HEAD and the revision
/// parted, as a pull request does, unless the revision ends in `..`.
pub async fn compare(session: &Session, revision: &str) -> Result<Compared> {
    let root = session.project.config.paths.root.clone();
    ensure!(root.join(".git").exists(), "this folder is not a git repository");
    let git = git_of(session);
    let (commit, base) = base_of(&git, revision).await?;
    let changed = changed_paths(&git, &commit).await?;
    ensure!(
        changed.len() <= MAX_FILES,
        "{} files differ, and at most {MAX_FILES} are shown. Name a nearer commit, or have git ignore what is built",
        changed.len()
    );
    let blobs = read_blobs(&git, changed.values().flatten()).await?;
    let files = sys::blocking(move || diffs(&root, changed, &blobs)).await;
    Ok(Compared { base, files })
}

fn git_of(session: &Session) -> Git {
    // A partial clone would fetch what it lacks, by a transport that its settings name.
    let git = Git::at(&session.project.config.paths.root).with("GIT_NO_LAZY_FETCH", "1").with("GIT_ALLOW_PROTOCOL", "");
    git.with("GIT_OPTIONAL_LOCKS", "0").with(EMPTY_VARIABLE, "")
}

fn read_head(root: &Path) -> Option<String> {
    let read =
        |path: PathBuf| path.is_file().then(|| files::read_text_file_up_to(&path, MAX_HEAD_BYTES).ok()?).flatten();
    let link = read(root.join(".git"));
    let folder = link.as_deref().and_then(|link| link.trim().strip_prefix("gitdir: ")).unwrap_or(".git");
    read(root.join(folder).join("HEAD"))
}

/// The id of what to compare with, and its name for the user.
async fn base_of(git: &Git, revision: &str) -> Result<(String, String)> {
    let name = revision.trim_end_matches('.');
    let wanted = format!("{name}^{{commit}}");
    let commit = git.text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &wanted]).await;
    if commit.is_err() && name == "HEAD" {
        let nothing = git.text(&["hash-object", "-t", "tree", "--stdin"]).await?;
        return Ok((nothing, "an empty repository".to_owned()));
    }
    let commit = commit.ok().with_context(|| {
        format!(
            "git knows no branch, tag or commit `{}`; `!git branch -a` lists the branches",
            text::one_line(name, 80)
        )
    })?;
    let is_exact = revision.len() == name.len() + "..".len();
    Ok(match git.text(&["merge-base", &commit, "HEAD"]).await {
        Ok(fork) if fork != commit && !is_exact => (fork, format!("{name} as it was when HEAD left it")),
        _ => (commit, name.to_owned()),
    })
}

/// The paths that may differ, each with what the commit has there.
async fn changed_paths(git: &Git, commit: &str) -> Result<BTreeMap<PathBuf, Option<TreeEntry>>> {
    let mut arguments = without_filters(git).await?;
    let listing = ["diff-index", "--raw", "-z", "--no-renames", "--ignore-submodules=all", commit, "--"];
    arguments.extend(listing.map(OsString::from));
    let listed = git.bytes(&arguments, &[]).await?;
    let untracked = git.paths(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
    let mut changed: BTreeMap<_, _> = untracked.into_iter().map(|path| (path, None)).collect();
    let mut fields = listed.split(|byte| *byte == 0);
    while let (Some(record), Some(path)) = (fields.next(), fields.next()) {
        let record = String::from_utf8_lossy(record);
        let words: Vec<_> = record.trim_start_matches(':').split(' ').collect();
        let (mode, id) = words.first().zip(words.get(2)).context("git listed a change in an unknown form")?;
        let stored = TreeEntry { mode: u32::from_str_radix(mode, 8)?, id: (*id).to_owned() };
        changed.insert(OsStr::from_bytes(path).into(), Some(stored).filter(|stored| stored.mode != 0));
    }
    changed.retain(|path, _| path.components().all(|part| matches!(part, Component::Normal(_))));
    Ok(changed)
}

/// Git runs a file's clean filter even to list it, if the file is as new as the index.
async fn without_filters(git: &Git) -> Result<Vec<OsString>> {
    let keys = git.bytes(&["config", "--list", "--name-only", "-z"], &[]).await?;
    let of_filters = keys.split(|byte| *byte == 0).filter(|key| key.starts_with(b"filter."));
    // Unlike -c, this flag takes a name that holds an equals sign.
    let flag = |key: &[u8]| [b"--config-env=", key, b"=", EMPTY_VARIABLE.as_bytes()].concat();
    Ok(of_filters.map(|key| OsStr::from_bytes(&flag(key)).to_owned()).collect())
}

/// By id. Those past a limit are left out.
async fn read_blobs(git: &Git, stored: impl Iterator<Item = &TreeEntry>) -> Result<BTreeMap<String, Vec<u8>>> {
    let ids: String = stored.map(|stored| format!("{}\n", stored.id)).collect();
    let sizes = git.bytes(&["cat-file", "--batch-check=%(objectname) %(objectsize)"], ids.as_bytes()).await?;
    let sizes = String::from_utf8_lossy(&sizes);
    let sizes =
        sizes.lines().filter_map(|line| line.split_once(' ').and_then(|(id, size)| Some((id, size.parse().ok()?))));
    let mut remaining = MAX_TOTAL_BYTES;
    let fits = |(_, size): &(&str, u64)| {
        remaining.checked_sub(*size).filter(|_| *size <= MAX_FILE_BYTES).map(|left| remaining = left).is_some()
    };
    let wanted: Vec<_> = sizes.filter(fits).collect();
    let ids: String = wanted.iter().map(|(id, _)| format!("{id}\n")).collect();
    let printed = git.bytes(&["cat-file", "--batch=%(objectname)"], ids.as_bytes()).await?;
    let mut rest = printed.as_slice();
    let mut blobs = BTreeMap::new();
    for (id, size) in wanted {
        // The id and the content each end with a line end.
        let (record, after) =
            rest.split_at_checked(id.len() + size as usize + 2).context("git's answer is cut short")?;
        blobs.insert(id.to_owned(), record[id.len() + 1..record.len() - 1].to_vec());
        rest = after;
    }
    Ok(blobs)
}

fn diffs(
    root: &Path,
    changed: BTreeMap<PathBuf, Option<TreeEntry>>,
    blobs: &BTreeMap<String, Vec<u8>>,
) -> Vec<FileDiff> {
    let mut remaining = MAX_TOTAL_BYTES;
    let diff = |(path, stored): (PathBuf, Option<TreeEntry>)| {
        let path = root.join(path.components().collect::<PathBuf>());
        let before = stored.as_ref().map_or(Some(Node::Absent), |stored| Some(stored.node(blobs.get(&stored.id)?)));
        let after = workspace::read_node(&path, MAX_FILE_BYTES.min(remaining)).map(as_git_sees_it);
        if let Ok(Node::File { bytes, .. }) = &after {
            remaining = remaining.saturating_sub(bytes.len() as u64);
        }
        let reason = match (before, after) {
            (Some(before), Ok(after)) => {
                return (before != after)
                    .then(|| workspace::diff(&FileChange { path, before, after, group: None }, root));
            }
            (_, Err(error)) => error.to_string(),
            (None, _) => "the commit's version is too large, or was not fetched".to_owned(),
        };
        let kind = if stored.is_some() { ChangeKind::Modified } else { ChangeKind::Created };
        let notes = vec![format!("not compared: {reason}")];
        Some(FileDiff {
            path: paths::shown(&path, root),
            kind,
            notes,
            hunks: Vec::new(),
            added: 0,
            removed: 0,
            errors: Vec::new(),
        })
    };
    changed.into_iter().filter_map(diff).collect()
}

/// Of a file's mode, git keeps only whether its owner may run it.
fn as_git_sees_it(node: Node) -> Node {
    match node {
        Node::File { bytes, mode } => Node::File { bytes, mode: if mode & 0o100 == 0 { 0o644 } else { 0o755 } },
        other => other,
    }
}

impl TreeEntry {
    fn node(&self, bytes: &[u8]) -> Node {
        match self.mode {
            0o120_000 => Node::Link { target: OsStr::from_bytes(bytes).into() },
            mode => as_git_sees_it(Node::File { bytes: bytes.into(), mode }),
        }
    }
}
