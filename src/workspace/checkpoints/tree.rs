//! The in-memory snapshot of one directory tree, and updating it.
//!
//! The watcher only supplies paths: a file that it names is read again, and a folder is scanned recursively. So a move
//! needs no special case, and without a watcher the whole root is scanned. Scans are breadth first, so that a limit
//! cuts off the deepest folders.
//!
//! The first scan takes ordinary files first, and then, while there is room, git's own, ignored and large ones.
//!
//! Undo removes what a command created, so a file must never pass for new because it was not covered before. The
//! names of build output are therefore remembered, and a folder that could not be listed in full gains no entries.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::StorageOptions;
use super::change::{FileClass, SkipReason, StoredNode};
use super::rules::{RULES_FILE, Rules};
use super::scan::{Entry, Scan};
use super::watcher::Watcher;
use crate::sys::{paths, spelling};
use crate::workspace::writer::{self, is_not_found};

/// A smaller tree is scanned in less time than it takes to close a watcher at exit.
const WATCH_ABOVE_ENTRIES: usize = 100;
/// A scan takes on no new entries after this long.
const SCAN_TIMEOUT: Duration = Duration::from_secs(15);
/// The first snapshot copies larger files after the rest.
const LARGE_FILE_BYTES: u64 = 32 << 20;
/// In the first snapshot, for git's own files, and again for ignored ones.
const MAX_POSTPONED_ENTRIES: usize = 50_000;
/// A home folder is not a project: only this much of it is copied.
const HOME_ENTRIES: usize = 2_000;
const HOME_BYTES: u64 = 32 << 20;

pub struct Tree {
    root: PathBuf,
    /// longrein's own state.
    data: PathBuf,
    /// Set if the root is, or holds, the home folder: that folder, and the device to stay on.
    home: Option<(PathBuf, u64)>,
    outermost: Rules,
    folders: HashMap<PathBuf, Folder>,
    /// Folders that could not be listed in full.
    partial: BTreeSet<PathBuf>,
    /// Files with several hard links, which can change without a watcher event.
    linked: BTreeSet<PathBuf>,
    /// The files that the first snapshot has no copy of.
    pub uncopied: Vec<(PathBuf, SkipReason)>,
    entries: usize,
    max_files: usize,
    watcher: Option<Watcher>,
    may_watch: bool,
}

#[derive(Default)]
struct Folder {
    entries: BTreeMap<Box<OsStr>, Entry>,
    rules: Rules,
}

/// The state of one update.
struct Walk<'a, 'b> {
    scan: &'a mut Scan<'b>,
    /// Folders to list, and whether to add their entries without reporting them as changes.
    queue: VecDeque<(PathBuf, bool)>,
    /// What the first scan leaves for later. `None` in any other.
    postponed: Option<BTreeSet<(Reverse<FileClass>, PathBuf)>>,
    newly_ignored: Vec<PathBuf>,
    newly_linked: bool,
    max_entries: usize,
    deadline: Instant,
}

impl Tree {
    pub fn new(root: &Path, outermost: Rules, options: &StorageOptions) -> Self {
        let device = || root.metadata().map_or(0, |metadata| metadata.dev());
        Self {
            root: root.to_owned(),
            data: options.data.clone(),
            home: options.home.starts_with(root).then(|| (options.home.clone(), device())),
            outermost,
            folders: HashMap::new(),
            partial: BTreeSet::new(),
            linked: BTreeSet::new(),
            uncopied: Vec::new(),
            entries: 0,
            max_files: options.settings.max_files,
            watcher: None,
            may_watch: true,
        }
    }

    pub fn update(&mut self, scan: &mut Scan) {
        let mut max_entries = if self.home.is_some() { self.max_files.min(HOME_ENTRIES) } else { self.max_files };
        if !scan.is_first() {
            // Leaves room for what commands create, in a tree that filled the limit from the start.
            max_entries = max_entries.saturating_add(self.max_files);
        } else if self.home.is_some() {
            scan.byte_budget = scan.byte_budget.min(HOME_BYTES);
        }
        let queue = VecDeque::new();
        let newly_ignored = Vec::new();
        let deadline = Instant::now() + SCAN_TIMEOUT;
        let postponed = scan.is_first().then(BTreeSet::new);
        let walk = &mut Walk { scan, queue, postponed, newly_ignored, newly_linked: false, max_entries, deadline };
        let named = self.watcher.as_mut().and_then(|watcher| watcher.drain(&mut walk.scan.rewritten_arrivals));
        let named = named.map(|mut named| {
            let ruled = named.iter().filter(|path| path.ends_with(RULES_FILE)).filter_map(|path| path.parent());
            named.extend(ruled.map(PathBuf::from).collect::<Vec<_>>());
            named
        });
        let mut complete = false;
        if let Some(named) = named.filter(|named| !named.contains(&self.root)) {
            // In order, so that a folder that is gone is forgotten before anything is looked for inside it.
            for path in &named {
                self.visit_path(path, true, false, walk);
                self.list_queued(walk);
            }
            for path in self.linked.clone() {
                self.visit_path(&path, false, false, walk);
                self.list_queued(walk);
            }
            // Only a scan can find a file's other names.
            complete = !walk.newly_linked;
        }
        if !complete {
            self.start_watching();
            walk.queue.push_back((self.root.clone(), false));
            self.list_queued(walk);
        }
        self.take_postponed(walk);
        for path in std::mem::take(&mut walk.newly_ignored) {
            self.forget(&path, None);
            self.visit_path(&path, false, true, walk);
        }
    }

    fn take_postponed(&mut self, walk: &mut Walk) {
        let postponed = Vec::from_iter(walk.postponed.take().unwrap_or_default());
        let max_entries = walk.max_entries;
        for of_one_class in postponed.chunk_by(|one, other| one.0 == other.0) {
            walk.max_entries = max_entries.min(self.entries + MAX_POSTPONED_ENTRIES);
            of_one_class.iter().for_each(|(_, path)| self.visit_path(path, false, false, walk));
            self.list_queued(walk);
        }
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.entry(path).is_some_and(|entry| !entry.is_ignored())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.folders.values().flat_map(|folder| folder.entries.values())
    }

    /// Where commands' changes are not recorded.
    pub fn gaps(&self, base: &Path) -> impl Iterator<Item = String> {
        let home = self.home.as_ref().map(|(home, _)| {
            format!("{}: a home folder is recorded only in part, and without its hidden files", home.display())
        });
        let partial = (!self.partial.is_empty()).then(|| {
            let names = super::join_truncated(self.partial.iter().map(|path| paths::shown(path, base)), 3);
            format!("{names}: unreadable, or beyond the limits of a snapshot (see checkpoints.max_files)")
        });
        home.into_iter().chain(partial)
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        self.folders.get(path.parent()?)?.entries.get(path.file_name()?).copied()
    }

    /// Starts the watcher once the tree is large enough. If it returns true, every folder must be listed again.
    fn start_watching(&mut self) -> bool {
        let starts = self.may_watch && self.entries > WATCH_ABOVE_ENTRIES;
        if starts {
            (self.watcher, self.may_watch) = (Watcher::start(&self.root), false);
        }
        starts
    }

    fn list_queued(&mut self, walk: &mut Walk) {
        while let Some((path, is_preexisting)) = walk.queue.pop_front() {
            self.list(&path, is_preexisting, walk);
            if walk.scan.is_first() && self.start_watching() {
                walk.queue = [(self.root.clone(), false)].into();
            }
        }
    }

    fn list(&mut self, path: &Path, is_preexisting: bool, walk: &mut Walk) {
        let mut folder = self.folders.remove(path).unwrap_or_default();
        if folder.entries.is_empty() && (self.is_over_limit(walk) || self.partial.contains(path)) {
            self.partial.insert(path.to_owned());
            return;
        }
        let outer = path.parent().and_then(|parent| self.folders.get(parent));
        folder.rules = outer.map_or(&self.outermost, |outer| &outer.rules).within(path, &folder.rules, walk.scan.began);
        let mut unseen: BTreeSet<Box<OsStr>> = folder.entries.keys().cloned().collect();
        self.folders.insert(path.to_owned(), folder);
        self.watcher.take_if(|watcher| !watcher.add(path));
        match fs::read_dir(path) {
            Err(error) if is_not_found(&error) => {}
            Err(_) => drop(self.partial.insert(path.to_owned())),
            Ok(listing) => {
                for entry in listing {
                    match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                        _ if self.partial.contains(path) => break,
                        Ok((metadata, entry)) => {
                            unseen.remove(entry.file_name().as_os_str());
                            self.visit(&entry.path(), &metadata, false, is_preexisting, walk);
                        }
                        Err(error) if is_not_found(&error) => {}
                        Err(_) => drop(self.partial.insert(path.to_owned())),
                    }
                }
            }
        }
        for name in unseen {
            self.visit_path(&path.join(&*name), false, is_preexisting, walk);
        }
    }

    fn is_over_limit(&self, walk: &Walk) -> bool {
        self.entries >= walk.max_entries || Instant::now() > walk.deadline
    }

    fn visit_path(&mut self, path: &Path, reread: bool, is_preexisting: bool, walk: &mut Walk) {
        match fs::symlink_metadata(path) {
            // It was renamed, and still answers to its old spelling.
            Ok(_) if spelling::stored_name(path).is_some() => self.forget(path, Some(walk.scan)),
            Ok(metadata) => self.visit(path, &metadata, reread, is_preexisting, walk),
            Err(error) if is_not_found(&error) => self.forget(path, Some(walk.scan)),
            Err(_) => {}
        }
    }

    fn visit(&mut self, path: &Path, metadata: &Metadata, reread: bool, is_preexisting: bool, walk: &mut Walk) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return };
        let Some(folder) = self.folders.get(parent) else { return };
        if folder.rules.is_transient(name) || self.skip_temp_file(path, walk) {
            return;
        }
        let old = folder.entries.get(name).copied();
        if old.is_none() && (self.partial.contains(parent) || self.is_over_limit(walk)) {
            self.partial.insert(parent.to_owned());
            return;
        }
        let private = |(home, device): &(PathBuf, u64)| {
            parent == home && name.as_encoded_bytes().starts_with(b".")
                || metadata.is_dir() && metadata.dev() != *device
        };
        let is_out_of_bounds = metadata.is_dir() && path == self.data || self.home.as_ref().is_some_and(private);
        let class = folder.rules.class(path, metadata.is_dir()).filter(|_| !is_out_of_bounds);
        let ignored = class.is_none();
        let is_preexisting = is_preexisting || !ignored && old.is_some_and(Entry::is_ignored);
        let can_wait = |class: &FileClass| *class != FileClass::Source || metadata.len() > LARGE_FILE_BYTES;
        let new = if let Some((class, postponed)) = class.filter(can_wait).zip(walk.postponed.as_mut()) {
            postponed.insert((Reverse(class), path.to_owned()));
            Entry::ignored(metadata)
        } else if let Some(class) = class.or(old.filter(|old| !old.is_ignored()).map(|old| old.class)) {
            // The command that made it build output may have changed it too.
            walk.newly_ignored.extend(ignored.then(|| path.to_owned()));
            walk.scan.capture(path, metadata, old.filter(|old| !reread && !old.is_ignored()), class)
        } else {
            Entry::ignored(metadata)
        };
        if let StoredNode::NotStored(why @ (SkipReason::TooLarge | SkipReason::NoRoom)) = new.stored
            && walk.scan.is_first()
        {
            self.uncopied.push((path.to_owned(), why));
        }
        if old.is_some_and(Entry::is_folder) && !new.is_folder() {
            self.forget_contents(path, Some(walk.scan));
        }
        if !is_preexisting {
            walk.scan.compare(path, old, Some((new, metadata)));
        }
        if new.is_folder() {
            walk.queue.push_back((path.to_owned(), is_preexisting));
        }
        if metadata.is_file() && metadata.nlink() > 1 && class == Some(FileClass::Source) {
            walk.newly_linked |= self.linked.insert(path.to_owned());
        } else {
            self.linked.remove(path);
        }
        if let Some(folder) = self.folders.get_mut(parent) {
            self.entries += usize::from(folder.entries.insert(name.into(), new).is_none());
        }
    }

    /// Whether `path` is a temporary file of the writer's. The first scan also removes those that a killed process
    /// left.
    fn skip_temp_file(&self, path: &Path, walk: &Walk) -> bool {
        let is_temp_file = writer::is_temp_file(path);
        if is_temp_file && walk.scan.is_first() {
            writer::remove_abandoned(path);
        }
        is_temp_file
    }

    /// Removes `path` from the snapshot. With a `list_queued`, that is reported as a deletion.
    fn forget(&mut self, path: &Path, mut scan: Option<&mut Scan>) {
        let folder = path.parent().and_then(|parent| self.folders.get_mut(parent));
        let Some(old) = folder.zip(path.file_name()).and_then(|(folder, name)| folder.entries.remove(name)) else {
            return;
        };
        self.entries -= 1;
        self.linked.remove(path);
        if old.is_folder() {
            self.forget_contents(path, scan.as_deref_mut());
        }
        if let Some(scan) = scan {
            scan.compare(path, Some(old), None);
        }
    }

    fn forget_contents(&mut self, path: &Path, mut scan: Option<&mut Scan>) {
        let names = self.folders.get(path).into_iter().flat_map(|folder| folder.entries.keys());
        for inner in names.map(|name| path.join(&**name)).collect::<Vec<_>>() {
            self.forget(&inner, scan.as_deref_mut());
        }
        self.folders.remove(path);
        self.partial.remove(path);
        if let Some(watcher) = &mut self.watcher {
            watcher.remove(path);
        }
    }
}
