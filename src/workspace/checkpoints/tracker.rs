//! Everything whose changes by commands are recorded: the workspace's trees, and the files that file tools wrote.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::change::{Change, FileClass, SkipReason};
use super::git::Repository;
use super::rules::Rules;
use super::scan::{Entry, Scan};
use super::stamps::Stamps;
use super::tree::Tree;
use super::{Storage, StorageOptions};
use crate::workspace::writer::is_own_name;

pub struct Tracker {
    trees: Vec<Tree>,
    /// Files that file tools wrote and that no tree covers.
    extra_files: BTreeMap<PathBuf, Option<Entry>>,
    /// When the last non-interim scan began, and the inodes removed from their paths since.
    since: SystemTime,
    departed: HashSet<u32>,
}

impl Tracker {
    /// Takes the first snapshot. It reads only the files that have changed since an earlier run took one.
    pub fn start(options: &StorageOptions, storage: &Storage) -> Self {
        let earlier = Stamps::load(&options.stamps);
        // A new worktree shares git's files with the main checkout.
        let main = (earlier == Stamps::default()).then(|| Stamps::load(&options.stamps.with_file_name("main.stamps")));
        let mut scan = Scan::new(storage, main.as_ref().unwrap_or(&earlier), None);
        // The other half of the store is for changes.
        scan.byte_budget = storage.max_total / 2;
        let mut trees: Vec<Tree> =
            options.trees.iter().map(|root| Tree::new(root, Rules::outermost(root, &options.home), options)).collect();
        let git_folder = Repository::at(&options.root).map(|repository| repository.common);
        let apart = git_folder.filter(|folder| !options.trees.iter().any(|tree| folder.starts_with(tree)));
        trees.extend(apart.map(|folder| Tree::new(&folder, Rules::for_git(), options)));
        trees.iter_mut().for_each(|tree| tree.update(&mut scan));
        let reliable = trees.iter().flat_map(Tree::entries).filter(|entry| entry.stamp_is_reliable);
        let stamps: Stamps = reliable.filter_map(|entry| Some((entry.stamp, entry.stored.blob()?))).collect();
        if stamps != earlier
            && let Err(error) = stamps.save(&options.stamps)
        {
            tracing::warn!("cannot save {}: {error}", options.stamps.display());
        }
        Self { trees, extra_files: BTreeMap::new(), since: scan.began, departed: HashSet::new() }
    }

    /// What has changed since the last call. From now on, `written` are covered even if they are ignored.
    ///
    /// A command may move a file away and back. An interim scan in between must not make it count as moved in.
    pub fn changes(&mut self, storage: &Storage, written: Vec<PathBuf>, is_interim: bool) -> Vec<Change> {
        let none = Stamps::default();
        let mut scan = Scan::new(storage, &none, Some(self.since));
        scan.departed = std::mem::take(&mut self.departed);
        self.trees.iter_mut().for_each(|tree| tree.update(&mut scan));
        let known = std::mem::take(&mut self.extra_files).into_iter().map(|(path, old)| (path, Some(old)));
        for (path, old) in known.chain(written.into_iter().map(|path| (path, None))) {
            if self.trees.iter().any(|tree| tree.covers(&path)) {
                continue;
            }
            let metadata = path.symlink_metadata().ok().filter(|_| is_own_name(&path));
            let new = metadata
                .as_ref()
                .map(|metadata| (scan.capture(&path, metadata, old.flatten(), FileClass::Source), metadata));
            if let Some(old) = old {
                scan.compare(&path, old, new);
            }
            // A tree itself reports the deletion of a file that it covered.
            if new.is_some() || old.is_some() {
                self.extra_files.insert(path, new.map(|(entry, _)| entry));
            }
        }
        if is_interim {
            self.departed = scan.departed.clone();
        } else {
            self.since = scan.began;
        }
        let mut changes = scan.finish();
        changes.retain(|change| {
            change.skip_reason() != Some(SkipReason::Ignored) || !self.extra_files.contains_key(&change.path)
        });
        changes
    }

    /// Names the files that the first snapshot has no copy of, the first time that it is asked.
    pub fn take_uncopied(&mut self) -> BTreeMap<PathBuf, SkipReason> {
        self.trees.iter_mut().flat_map(|tree| std::mem::take(&mut tree.uncopied)).collect()
    }

    pub fn gaps(&self, root: &Path) -> Vec<String> {
        self.trees.iter().flat_map(|tree| tree.gaps(root)).collect()
    }
}
