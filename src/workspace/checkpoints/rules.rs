//! Classifying paths by git's ignore rules, with or without a repository. As in git, a tracked file is never ignored.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::change::FileClass;
use super::git;
use super::stamps::{Stamp, is_stamp_reliable, stamp_of};
use crate::sys::build_output::is_build_output;
use crate::sys::files::read_text_file;

pub const RULES_FILE: &str = ".gitignore";
/// Running any Python program writes these, also in a project that has no ignore rules yet.
const ALWAYS_IGNORED: &str = "__pycache__/";

/// The rules that hold in one folder.
#[derive(Clone, Default)]
pub struct Rules {
    /// From the outermost to the folder's own.
    files: Vec<Arc<Gitignore>>,
    /// The stamp of the folder's `.gitignore`, if it can be trusted to show a change.
    stamp: Option<Stamp>,
    within: FolderKind,
    tracked: Arc<Tracked>,
}

/// A folder's kind, which applies to every untracked path in it.
#[derive(Clone, Copy, Default, PartialEq)]
enum FolderKind {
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
    /// The global rules, which apply before the root's `.gitignore`.
    pub fn outermost(root: &Path, home: &Path) -> Self {
        let files = [home.join(".config/git/ignore"), root.join(".git/info/exclude")];
        let files = parse(ALWAYS_IGNORED, root).into_iter().chain(files.iter().filter_map(|file| read(file, root)));
        let tracked = Arc::new(Tracked { root: root.to_owned(), paths: OnceLock::new() });
        Self { files: files.collect(), tracked, ..Self::default() }
    }

    /// For git's folder, where that is not in the work tree.
    pub fn for_git() -> Self {
        Self { within: FolderKind::Git, ..Self::default() }
    }

    /// These rules plus those of `folder`. `earlier` is the last result for it, reused if its `.gitignore` is
    /// unchanged.
    pub fn within(&self, folder: &Path, earlier: &Self, now: SystemTime) -> Self {
        let within = match self.within {
            FolderKind::Git => FolderKind::Git,
            outer if folder == self.tracked.root => outer,
            _ if folder.ends_with(".git") => FolderKind::Git,
            _ if !self.matches(folder, true) => FolderKind::Source,
            outer if outer == FolderKind::BuildOutput || is_build_output(folder, true) => FolderKind::BuildOutput,
            _ => FolderKind::Ignored,
        };
        let mut rules = Self { stamp: None, within, ..self.clone() };
        if within != FolderKind::Source {
            return rules;
        }
        let path = folder.join(RULES_FILE);
        let Ok(metadata) = fs::metadata(&path) else { return rules };
        let stamp = Some(stamp_of(&metadata));
        let own = if earlier.stamp == stamp { earlier.files.last().cloned() } else { read(&path, folder) };
        rules.stamp = stamp.filter(|_| own.is_some() && is_stamp_reliable(&metadata, now));
        rules.files.extend(own);
        rules
    }

    /// `None` for build output, which is not recorded.
    pub fn class(&self, path: &Path, is_folder: bool) -> Option<FileClass> {
        let Tracked { root, paths } = &*self.tracked;
        if self.within == FolderKind::Git || path.ends_with(".git") {
            Some(FileClass::Git)
        } else if !self.matches(path, is_folder) || paths.get_or_init(|| tracked_in(root)).contains(path) {
            Some(FileClass::Source)
        } else {
            (self.within != FolderKind::BuildOutput && !is_build_output(path, is_folder)).then_some(FileClass::Ignored)
        }
    }

    /// Whether it is a lock of git's, or a file that git is still writing.
    pub fn is_transient(&self, name: &OsStr) -> bool {
        let name = name.as_bytes();
        let is_temporary =
            [&b"tmp_obj_"[..], b"tmp_pack_", b"tmp_idx_", b".tmp-"].iter().any(|it| name.starts_with(it));
        self.within == FolderKind::Git && (is_temporary || name.ends_with(b".lock"))
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.files.iter().rev().map(|file| file.matched(path, is_folder));
        self.within != FolderKind::Source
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
    parse(&read_text_file(file).ok()??, folder)
}

fn parse(text: &str, folder: &Path) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in text.lines() {
        // Git, too, passes over a line that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Arc::new)
}
