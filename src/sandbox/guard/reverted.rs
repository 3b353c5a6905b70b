//! Reverts a change to a guarded file until the user has seen it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::classify::RiskyChange;
use super::content::{self, Content};
use super::scope::GuardScope;
use crate::protocol::FileChange;
use crate::sandbox::plan::git_output;
use crate::sys::{files, paths, text};

/// A change that was reverted.
#[derive(Clone, Debug)]
pub struct RevertedChange {
    pub(super) path: PathBuf,
    /// The path as messages give it.
    pub name: String,
    why: String,
    pub(super) kept: Content,
    pub(super) wanted: Content,
    /// Where `wanted` was saved, in case it was the user who wrote it.
    copy: Option<PathBuf>,
    /// Why the change is still in place.
    pub(super) failure: Option<String>,
    /// Whether `wanted` is what git has checked out.
    pub is_from_branch: bool,
}

impl RevertedChange {
    pub(super) fn revert(
        path: &Path,
        wanted: Content,
        RiskyChange { why, keep }: RiskyChange,
        scope: &GuardScope,
    ) -> Self {
        let copy = save_copy(path, &wanted, &scope.state.join("set-aside")).ok().flatten();
        let failure = keep.put(path).err().map(|error| error.to_string());
        let name = text::one_line(&paths::shown(path, &scope.root), 200);
        // What could not be copied cannot be restored, so the path is left empty.
        let kept = if keep.node().is_some() { keep } else { Content::Absent };
        Self { path: path.to_owned(), name, why, kept, wanted, copy, failure, is_from_branch: false }
    }

    /// This runs git, so its settings must have been reverted first.
    pub(super) fn compare_with_index(&mut self) {
        let (Some(folder), Some(name)) = (self.path.parent(), self.path.file_name()) else { return };
        if let Content::File { bytes, .. } = &self.wanted
            && !self.path.iter().any(|name| name == ".git")
        {
            let staged = git_output(folder, &["cat-file", "blob", &format!(":./{}", name.display())]);
            self.is_from_branch = staged.is_some_and(|staged| staged == **bytes);
        }
    }

    /// What accepting it would change. `None` if that cannot be shown.
    pub fn change(&self) -> Option<FileChange> {
        let before = self.kept.node()?;
        let after = self.wanted.node()?;
        self.failure.is_none().then(|| FileChange { path: self.path.clone(), before, after, group: None })
    }

    pub fn reason(&self) -> String {
        format!("The change to {} {}.", self.name, self.why)
    }

    /// Whether the file is still as it was when the change was reverted.
    pub fn is_still_reverted(&self) -> bool {
        let now = Content::at(&self.path);
        now == self.kept || now == Content::Folder && self.kept == Content::Absent
    }

    /// For the user and the model, when the change is not accepted.
    pub fn notice(&self) -> String {
        let Self { name, why, .. } = self;
        if let Some(failure) = &self.failure {
            return format!(
                "A change to {name} {why}, and the sandbox could not take it back: {failure}. Check that file."
            );
        }
        let mut notice = format!("The sandbox took back a change to {name}: it {why}, which needs the user's yes.");
        notice.extend(self.copy.iter().map(|copy| format!(" That version is kept as {}.", copy.display())));
        notice.extend(self.is_from_branch.then(|| format!(" {}", self.branch_warning())));
        notice
    }

    pub fn branch_warning(&self) -> String {
        let name = &self.name;
        format!(
            "{name} now differs from the branch, and committing it would revert the branch's change. Leave it out of \
             commits, or run `git restore -- {name}` to have the user asked."
        )
    }

    pub(super) fn discard_copy(&self) {
        let _ = self.copy.as_ref().map(fs::remove_file);
    }
}

fn save_copy(path: &Path, wanted: &Content, folder: &Path) -> io::Result<Option<PathBuf>> {
    if *wanted == Content::Absent {
        return Ok(None);
    }
    let mut name = path.file_name().unwrap_or_default().to_owned();
    name.push(format!(".{:08x}", fastrand::u32(..)));
    files::create_private_dir(folder)?;
    let copy = paths::resolve(folder).join(&name);
    if wanted.node().is_some() {
        return wanted.put(&copy).map(|()| Some(copy));
    }
    path.parent().into_iter().for_each(content::grant_owner_rwx);
    let moved = |to: PathBuf| fs::rename(path, &to).map(|()| Some(to));
    // Under another name git does not run it.
    moved(copy).or_else(|_| moved(path.with_file_name(name).with_added_extension("sample")))
}
