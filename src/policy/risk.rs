//! Changes to files that undo cannot revert, or that would loosen the gate itself.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::shell::in_list;
use crate::config::Paths;
use crate::sys::build_output::is_build_output;
use crate::sys::paths;
use crate::sys::platform::Platform;
use crate::sys::spelling::{folded, is_within};

/// A deletion of more than this is not searched to the end, and counts as a risk.
const MAX_ENTRIES: usize = 50_000;

/// The text completes "This part …" or "This call …".
pub fn write_risk(path: &Path, paths: &Paths) -> Option<&'static str> {
    let inside = paths.workspace().find_map(|folder| path.strip_prefix(folder).ok());
    let names: Vec<_> = inside.unwrap_or(path).iter().map(|name| folded(&name.to_string_lossy())).collect();
    let is_setting = |(at, name): (usize, &String)| match (name.as_str(), names.get(at + 1)) {
        (".longrein", Some(next)) => next.starts_with("config"),
        (".claude", Some(next)) => next.starts_with("settings") || next == "hooks",
        (".longrein" | ".claude", None) => path.exists(),
        (name, _) => name == ".mcp.json",
    };
    // A worktree lies in our data folder, and is the one part of it that may be written.
    let is_our_state = is_within(path, &paths.data) && !(paths.root.starts_with(&paths.data) && inside.is_some());
    let is_linked_setting = || {
        let files = ".longrein/config.toml .claude/settings.json .claude/settings.local.json".split(' ');
        let users = [
            paths.home.join(".claude/settings.json"),
            paths.claude.join("settings.json"),
            paths.config.join("config.toml"),
        ];
        files.map(|name| paths.root.join(name)).chain(users).any(|file| is_within(path, &paths::resolve(&file)))
    };
    let is_users_git = [".gitconfig", ".config/git"].iter().any(|name| is_within(path, &paths.home.join(name)));
    if names.iter().enumerate().any(is_setting)
        || is_within(path, &paths.config)
        || is_our_state
        || is_within(path, &paths.claude.join("plugins"))
        || paths.managed.iter().any(|folder| is_within(path, folder))
        || is_linked_setting()
    {
        Some("changes the agent's own settings or records")
    } else if names.iter().any(|name| in_list(".git .githooks .husky", name)) || is_users_git {
        Some("changes git's own files or hooks, which can run programs and which a plain undo leaves alone")
    } else if path.starts_with("/dev") && !path.starts_with("/dev/shm") && path.exists() {
        Some("writes to a device")
    } else {
        None
    }
}

/// For a recursive deletion.
pub fn recursive_delete_risk(path: &Path, paths: &Paths) -> Option<&'static str> {
    let is_inside = paths.workspace().any(|folder| path.starts_with(folder));
    (!is_inside && !is_scratch(path, paths)).then_some("deletes recursively outside the workspace")
}

/// Something in `/tmp` that has nothing to do with the workspace or the home folder.
pub fn is_scratch(path: &Path, paths: &Paths) -> bool {
    let usual = |path: &Path| Platform::BUILT.usual_name(path);
    let top: PathBuf = usual(path).components().take(3).collect();
    top.starts_with("/tmp")
        && !paths.workspace().chain([paths.home.as_path()]).any(|kept| usual(kept).starts_with(&top))
}

/// The first file at or below the targets that only a checkpoint could bring back: one that is ignored, or belongs to git.
pub fn first_beyond_undo(targets: &[PathBuf], paths: &Paths) -> Option<PathBuf> {
    paths.workspace().find_map(|folder| {
        let inside: HashSet<PathBuf> =
            targets.iter().filter(|it| it.starts_with(folder) && it.exists()).cloned().collect();
        if inside.is_empty() {
            return None;
        }
        let on_the_way: HashSet<PathBuf> = inside.iter().flat_map(|it| it.ancestors()).map(Path::to_owned).collect();
        let is_deleted = move |path: &Path| path.ancestors().any(|above| inside.contains(above));
        let walk = |skips_ignored: bool| {
            let on_the_way = on_the_way.clone();
            let is_deleted = is_deleted.clone();
            let mut walk = WalkBuilder::new(folder);
            walk.standard_filters(false).git_ignore(skips_ignored).git_exclude(skips_ignored).require_git(false);
            walk.filter_entry(move |entry| {
                let path = entry.path();
                let is_left_out = (skips_ignored && entry.file_name() == ".git") || is_cache(entry);
                (on_the_way.contains(path) || is_deleted(path)) && !is_left_out
            });
            let is_file = |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| !kind.is_dir());
            walk.build().flatten().filter(is_file).map(ignore::DirEntry::into_path)
        };
        let covered: HashSet<PathBuf> = walk(true).take(MAX_ENTRIES).collect();
        walk(false).find(|path| is_deleted(path) && !covered.contains(path))
    })
}

/// The same for the review mode, whose checkpoints also cover ignored files. That leaves repositories, and files of
/// more than `max_bytes`.
pub fn first_beyond_review(targets: &[PathBuf], paths: &Paths, max_bytes: u64) -> Option<PathBuf> {
    let is_built = |path: &Path| is_build_output(path, true);
    let mut inside = targets.iter().filter(|target| {
        let Some(folder) = paths.workspace().find(|folder| target.starts_with(folder)) else { return false };
        !target.is_symlink() && !target.ancestors().take_while(|above| *above != folder).any(is_built)
    });
    let is_folder = |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
    let is_unrecoverable = |entry: &ignore::DirEntry| match is_folder(entry) {
        true => entry.file_name() == ".git",
        false => entry.metadata().is_ok_and(|it| it.len() > max_bytes) && !is_build_output(entry.path(), false),
    };
    inside.find_map(|target| {
        let mut walk = WalkBuilder::new(target);
        walk.standard_filters(false).filter_entry(move |entry| !is_folder(entry) || !is_built(entry.path()));
        walk.build().flatten().take(MAX_ENTRIES).find(is_unrecoverable).map(ignore::DirEntry::into_path)
    })
}

/// Folders that declare that they can be made again.
fn is_cache(entry: &ignore::DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
        && (entry.file_name() == "__pycache__" || entry.path().join("CACHEDIR.TAG").exists())
}

/// Whether it is one of the files in which git keeps commits, branches and the index. None can run a program.
pub fn is_git_record(path: &Path) -> bool {
    let name = path.iter().skip_while(|name| *name != ".git").nth(1).and_then(|name| name.to_str());
    name.is_some_and(|name| in_list("objects refs logs index packed-refs HEAD ORIG_HEAD COMMIT_EDITMSG", name))
}
