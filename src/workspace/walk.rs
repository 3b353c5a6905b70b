//! The files of a folder that the project's own ignore files leave.

use std::path::Path;

use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;

use crate::config::Paths;

/// Includes hidden files, but not `.git`. An ignore file above the project does not count, such as the `*` of a home
/// folder that is a repository of dotfiles.
pub fn unignored_files(start: &Path, paths: &Paths) -> WalkBuilder {
    let is_in_repository = start.starts_with(&paths.root) && paths.root.join(".git").exists();
    let top = paths.workspace().find(|folder| start.starts_with(folder)).filter(|_| !is_in_repository);
    let between = start.ancestors().skip(1).take_while(|folder| top.is_some_and(|top| folder.starts_with(top)));
    let files = between.flat_map(|folder| [".ignore", ".gitignore"].map(|name| folder.join(name)));
    let above: Vec<_> = files.filter(|file| file.is_file()).map(|file| Gitignore::new(file).0).collect();
    let mut builder = WalkBuilder::new(start);
    builder.hidden(false).current_dir(&paths.cwd).require_git(is_in_repository).parents(is_in_repository);
    builder.filter_entry(move |entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        let nearest = above.iter().map(|rules| rules.matched(entry.path(), is_folder)).find(|found| !found.is_none());
        entry.file_name() != ".git" && !nearest.is_some_and(|found| found.is_ignore())
    });
    builder
}
