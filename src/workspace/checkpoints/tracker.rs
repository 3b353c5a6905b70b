//! Everything whose changes by commands are recorded: the workspace's trees, and the files that file tools wrote.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::git::Repository;
use super::kept::{Change, Class, Why};
use super::rules::Rules;
use super::stamps::Stamps;
use super::survey::{Entry, Survey};
use super::tree::Tree;
use super::{Shelf, Terms};
use crate::workspace::writer::is_direct;

pub struct Tracker {
    trees: Vec<Tree>,
    /// Files that no tree covers.
    followed: BTreeMap<PathBuf, Option<Entry>>,
    /// When the last survey began that was not an interim one, and the inodes that have left their paths since.
    since: SystemTime,
    departed: HashSet<u32>,
}

impl Tracker {
    /// Takes the first snapshot. It reads only the files that have changed since an earlier run took one.
    pub fn start(terms: &Terms, shelf: &Shelf) -> Self {
        let earlier = Stamps::load(&terms.stamps);
        // A new worktree shares git's files with the main checkout.
        let main = (earlier == Stamps::default()).then(|| Stamps::load(&terms.stamps.with_file_name("main.stamps")));
        let mut survey = Survey::new(shelf, main.as_ref().unwrap_or(&earlier), None);
        // The other half of the store is for changes.
        survey.room = shelf.max_total / 2;
        let mut trees: Vec<Tree> =
            terms.trees.iter().map(|root| Tree::new(root, Rules::outermost(root, &terms.home), terms)).collect();
        let git_folder = Repository::at(&terms.root).map(|repository| repository.common);
        let apart = git_folder.filter(|folder| !terms.trees.iter().any(|tree| folder.starts_with(tree)));
        trees.extend(apart.map(|folder| Tree::new(&folder, Rules::for_git(), terms)));
        trees.iter_mut().for_each(|tree| tree.update(&mut survey));
        let settled = trees.iter().flat_map(Tree::entries).filter(|entry| entry.settled);
        let stamps: Stamps = settled.filter_map(|entry| Some((entry.stamp, entry.kept.blob()?))).collect();
        if stamps != earlier
            && let Err(error) = stamps.save(&terms.stamps)
        {
            tracing::warn!("cannot save {}: {error}", terms.stamps.display());
        }
        Self { trees, followed: BTreeMap::new(), since: survey.began, departed: HashSet::new() }
    }

    /// What has changed since the last call. From now on, `written` are covered even if they are ignored.
    ///
    /// A command may set a file aside and bring it back. An interim look in between does not make that a stranger.
    pub fn changes(&mut self, shelf: &Shelf, written: Vec<PathBuf>, is_interim: bool) -> Vec<Change> {
        let none = Stamps::default();
        let mut survey = Survey::new(shelf, &none, Some(self.since));
        survey.departed = std::mem::take(&mut self.departed);
        self.trees.iter_mut().for_each(|tree| tree.update(&mut survey));
        let known = std::mem::take(&mut self.followed).into_iter().map(|(path, old)| (path, Some(old)));
        for (path, old) in known.chain(written.into_iter().map(|path| (path, None))) {
            if self.trees.iter().any(|tree| tree.covers(&path)) {
                continue;
            }
            let found = path.symlink_metadata().ok().filter(|_| is_direct(&path));
            let new = found.as_ref().map(|found| (survey.capture(&path, found, old.flatten(), Class::Source), found));
            if let Some(old) = old {
                survey.compare(&path, old, new);
            }
            // A tree reports for itself on a file that it has just lost.
            if new.is_some() || old.is_some() {
                self.followed.insert(path, new.map(|(entry, _)| entry));
            }
        }
        if is_interim {
            self.departed = survey.departed.clone();
        } else {
            self.since = survey.began;
        }
        let mut changes = survey.finish();
        changes.retain(|change| change.missed() != Some(Why::Ignored) || !self.followed.contains_key(&change.path));
        changes
    }

    /// Names the files that the first snapshot has no copy of, the first time that it is asked.
    pub fn take_uncopied(&mut self) -> BTreeMap<PathBuf, Why> {
        self.trees.iter_mut().flat_map(|tree| std::mem::take(&mut tree.uncopied)).collect()
    }

    pub fn gaps(&self, root: &Path) -> Vec<String> {
        self.trees.iter().flat_map(|tree| tree.gaps(root)).collect()
    }
}
