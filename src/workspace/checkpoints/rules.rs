//! Which class a path is in. The ignore rules are git's, but no repository is needed. As in git, a tracked file never is.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::git;
use super::kept::Class;
use super::stamps::{Stamp, is_settled, stamp_of};
use crate::sys::build_output::is_build_output;
use crate::sys::files::read_typed;

pub const RULES_FILE: &str = ".gitignore";
/// Running any Python program writes these, also in a project that has no ignore rules yet.
const ALWAYS_IGNORED: &str = "__pycache__/";

/// The rules that hold in one folder.
#[derive(Clone, Default)]
pub struct Rules {
    /// From the outermost to the folder's own.
    files: Vec<Arc<Gitignore>>,
    /// Of the folder's own file, if that need not be read again.
    stamp: Option<Stamp>,
    within: Within,
    tracked: Arc<Tracked>,
}

/// What a folder is, which holds for all in it that git does not track.
#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Source,
    Ignored,
    /// It is listed only for the sake of the tracked files in it.
    BuildOutput,
    Git,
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
        let files = parse(ALWAYS_IGNORED, root).into_iter().chain(files.iter().filter_map(|file| read(file, root)));
        let tracked = Arc::new(Tracked { root: root.to_owned(), paths: OnceLock::new() });
        Self { files: files.collect(), tracked, ..Self::default() }
    }

    /// For git's folder, where that is not in the work tree.
    pub fn for_git() -> Self {
        Self { within: Within::Git, ..Self::default() }
    }

    /// These rules and those of `folder`, for which `earlier` was the answer last time.
    pub fn within(&self, folder: &Path, earlier: &Self, now: SystemTime) -> Self {
        let within = match self.within {
            Within::Git => Within::Git,
            outer if folder == self.tracked.root => outer,
            _ if folder.ends_with(".git") => Within::Git,
            _ if !self.matches(folder, true) => Within::Source,
            outer if outer == Within::BuildOutput || is_build_output(folder, true) => Within::BuildOutput,
            _ => Within::Ignored,
        };
        let mut rules = Self { stamp: None, within, ..self.clone() };
        if within != Within::Source {
            return rules;
        }
        let path = folder.join(RULES_FILE);
        let Ok(found) = fs::metadata(&path) else { return rules };
        let stamp = Some(stamp_of(&found));
        let own = if earlier.stamp == stamp { earlier.files.last().cloned() } else { read(&path, folder) };
        rules.stamp = stamp.filter(|_| own.is_some() && is_settled(&found, now));
        rules.files.extend(own);
        rules
    }

    /// `None` for build output, which is not recorded.
    pub fn class(&self, path: &Path, is_folder: bool) -> Option<Class> {
        let Tracked { root, paths } = &*self.tracked;
        if self.within == Within::Git || path.ends_with(".git") {
            Some(Class::Git)
        } else if !self.matches(path, is_folder) || paths.get_or_init(|| tracked_in(root)).contains(path) {
            Some(Class::Source)
        } else {
            (self.within != Within::BuildOutput && !is_build_output(path, is_folder)).then_some(Class::Ignored)
        }
    }

    /// Whether it is a lock of git's, or a file that git is still writing.
    pub fn is_transient(&self, name: &OsStr) -> bool {
        let name = name.as_bytes();
        let is_draft = [&b"tmp_obj_"[..], b"tmp_pack_", b"tmp_idx_", b".tmp-"].iter().any(|it| name.starts_with(it));
        self.within == Within::Git && (is_draft || name.ends_with(b".lock"))
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.files.iter().rev().map(|file| file.matched(path, is_folder));
        self.within != Within::Source
            || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// Empty without git or a repository.
fn tracked_in(root: &Path) -> HashSet<PathBuf> {
    if !root.join(".git").exists() {
        return HashSet::new();
    }
    let arguments = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard", "--exclude", ALWAYS_IGNORED];
    let listed = git::command(root).args(arguments).output().map(|output| output.stdout).unwrap_or_default();
    let files = listed.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name)));
    files.flat_map(Path::ancestors).filter(|path| !path.as_os_str().is_empty()).map(|path| root.join(path)).collect()
}

fn read(file: &Path, folder: &Path) -> Option<Arc<Gitignore>> {
    parse(&read_typed(file).ok()??, folder)
}

fn parse(text: &str, folder: &Path) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in text.lines() {
        // Git, too, passes over a line that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Arc::new)
}
