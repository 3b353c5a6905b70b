//! Which paths are ignored. The rules are git's, but no repository is needed. As in git, a tracked file never is.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::stamps::{Stamp, is_settled, stamp_of};
use crate::sys::files::read_typed;

pub const RULES_FILE: &str = ".gitignore";

/// The rules that hold in one folder.
#[derive(Clone, Default)]
pub struct Rules {
    /// From the outermost to the folder's own.
    files: Vec<Arc<Gitignore>>,
    /// Of the folder's own file, if that need not be read again.
    stamp: Option<Stamp>,
    /// The folder is ignored itself, and is listed only for the sake of the tracked files in it.
    only_tracked: bool,
    tracked: Arc<Tracked>,
}

/// The files that git tracks although a rule ignores them, and their folders.
#[derive(Default)]
struct Tracked {
    root: PathBuf,
    /// Git is asked once, when a rule first matches.
    paths: OnceLock<HashSet<PathBuf>>,
}

impl Rules {
    /// What holds before the root's own file is read.
    pub fn outermost(root: &Path, home: &Path) -> Self {
        let files = [home.join(".config/git/ignore"), root.join(".git/info/exclude")];
        let tracked = Arc::new(Tracked { root: root.to_owned(), paths: OnceLock::new() });
        Self { files: files.iter().filter_map(|file| parse(file, root)).collect(), tracked, ..Self::default() }
    }

    /// These rules and those of `folder`, for which `earlier` was the answer last time.
    pub fn within(&self, folder: &Path, earlier: &Self, now: SystemTime) -> Self {
        let is_tracked = self.tracked.paths.get().is_some_and(|paths| paths.contains(folder));
        let mut rules = Self { stamp: None, only_tracked: is_tracked && self.matches(folder, true), ..self.clone() };
        let path = folder.join(RULES_FILE);
        let Ok(found) = fs::metadata(&path) else { return rules };
        let stamp = Some(stamp_of(&found));
        let own = if earlier.stamp == stamp { earlier.files.last().cloned() } else { parse(&path, folder) };
        rules.stamp = stamp.filter(|_| own.is_some() && is_settled(&found, now));
        rules.files.extend(own);
        rules
    }

    pub fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let Tracked { root, paths } = &*self.tracked;
        self.matches(path, is_folder) && !paths.get_or_init(|| tracked_in(root)).contains(path)
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.files.iter().rev().map(|file| file.matched(path, is_folder));
        self.only_tracked || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// Empty without git or a repository.
fn tracked_in(root: &Path) -> HashSet<PathBuf> {
    if !root.join(".git").exists() {
        return HashSet::new();
    }
    let mut git = Command::new("git");
    // A file system monitor is a program that the repository names.
    git.args(["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
    git.current_dir(root).env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let listed = git.stderr(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    let files = listed.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name)));
    files.flat_map(Path::ancestors).filter(|path| !path.as_os_str().is_empty()).map(|path| root.join(path)).collect()
}

fn parse(file: &Path, folder: &Path) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in read_typed(file).ok()??.lines() {
        // Git, too, passes over a line that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Arc::new)
}
