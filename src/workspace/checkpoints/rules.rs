//! Which paths are ignored. The rules are git's, but no repository is needed.

use std::fs;
use std::path::Path;
use std::sync::Arc;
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
}

impl Rules {
    /// What holds before the root's own file is read.
    pub fn outermost(root: &Path, home: &Path) -> Self {
        let files = [home.join(".config/git/ignore"), root.join(".git/info/exclude")];
        Self { files: files.iter().filter_map(|file| parse(file, root)).collect(), stamp: None }
    }

    /// These rules and those of `folder`, for which `earlier` was the answer last time.
    pub fn within(&self, folder: &Path, earlier: &Self, now: SystemTime) -> Self {
        let (path, mut files) = (folder.join(RULES_FILE), self.files.clone());
        let Ok(found) = fs::metadata(&path) else { return Self { files, stamp: None } };
        let stamp = Some(stamp_of(&found));
        let own = if earlier.stamp == stamp { earlier.files.last().cloned() } else { parse(&path, folder) };
        let stamp = stamp.filter(|_| own.is_some() && is_settled(&found, now));
        files.extend(own);
        Self { files, stamp }
    }

    pub fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.files.iter().rev().map(|file| file.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

fn parse(file: &Path, folder: &Path) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in read_typed(file).ok()??.lines() {
        // Git, too, passes over a line that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Arc::new)
}
