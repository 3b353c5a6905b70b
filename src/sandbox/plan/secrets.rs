//! Which paths of a workspace are hidden. It is scanned once, and from then on the kernel says what changed.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, FileType};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use watch::Watcher;

use crate::sys::birth_time::birth_time;

/// A workspace that is larger, such as a whole home folder, is scanned only this far, nearest files first.
const MAX_ENTRIES: usize = 1_000_000;

/// Downloaded or generated, huge, and full of test keys that programs need. Nothing inside them is hidden.
const FOREIGN_FOLDERS: [&str; 3] = [".git", "node_modules", "site-packages"];
const CACHE_MARK: &str = "CACHEDIR.TAG";
/// A virtual environment is often called `.env`.
const VIRTUALENV_MARK: &str = "pyvenv.cfg";

pub type Hides = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

pub struct Secrets {
    root: PathBuf,
    hides: Hides,
    /// Files and whole folders.
    pub found: BTreeSet<PathBuf>,
    /// The creation time of each, by inode, so that it stays hidden after a rename.
    known: HashMap<u64, SystemTime>,
    /// `None` before the first scan, and where changes cannot be followed.
    watcher: Option<Watcher>,
}

impl Secrets {
    pub fn new(root: &Path, hides: Hides) -> Self {
        Self { root: root.to_owned(), hides, found: BTreeSet::new(), known: HashMap::new(), watcher: None }
    }

    /// Catches up, and returns whether anything hidden may have changed.
    pub fn refresh(&mut self) -> bool {
        let Some(touched) = self.watcher.as_mut().and_then(Watcher::touched) else {
            self.watcher = Watcher::new();
            self.found.retain(|path| path.exists());
            self.scan(self.root.clone());
            return true;
        };
        let count = self.found.len();
        let mut changed = false;
        for path in touched {
            if let Ok(found) = path.symlink_metadata()
                && self.visit(&path, found.file_type(), found.ino())
            {
                self.scan(path.clone());
            }
            changed |=
                self.covers(&path) || self.found.range(path.clone()..).next().is_some_and(|at| at.starts_with(&path));
        }
        if changed {
            self.found.retain(|path| path.exists());
        }
        changed || self.found.len() != count
    }

    fn covers(&self, path: &Path) -> bool {
        !self.found.is_empty() && path.ancestors().any(|folder| self.found.contains(folder))
    }

    fn scan(&mut self, top: PathBuf) {
        let mut folders = std::collections::VecDeque::from([top]);
        let mut seen = 0;
        while let Some(folder) = folders.pop_front().filter(|_| seen < MAX_ENTRIES) {
            if self.watcher.as_mut().is_some_and(|watcher| !watcher.add(&folder)) {
                self.watcher = None;
            }
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                seen += 1;
                let path = entry.path();
                if entry.file_type().is_ok_and(|kind| self.visit(&path, kind, entry.ino())) {
                    folders.push_back(path);
                }
            }
        }
    }

    /// Notes `path` if it is hidden, and returns whether it is a folder to look into.
    fn visit(&mut self, path: &Path, kind: FileType, inode: u64) -> bool {
        if kind.is_dir() && path.join(VIRTUALENV_MARK).exists() {
            return false;
        }
        let born = |path: &Path| birth_time(path, &path.metadata().ok()?);
        let is_hidden = (self.hides)(path)
            // A rule for all that a folder holds.
            || kind.is_dir() && (self.hides)(&path.join("\u{1}"))
            || self.known.get(&inode).is_some_and(|birth| born(path) == Some(*birth));
        if is_hidden && !path.parent().is_some_and(|parent| self.covers(parent)) {
            let real = if kind.is_symlink() { path.canonicalize().ok().filter(|real| real.is_file()) } else { None };
            self.found.extend(real.or_else(|| (kind.is_file() || kind.is_dir()).then(|| path.to_owned())));
            self.known.extend(born(path).filter(|_| !kind.is_symlink()).map(|birth| (inode, birth)));
        }
        kind.is_dir() && !FOREIGN_FOLDERS.iter().any(|name| path.ends_with(name)) && !path.join(CACHE_MARK).exists()
    }
}

#[cfg(target_os = "linux")]
mod watch {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    /// Events wait in the kernel until the next command, so it costs nothing in between.
    pub struct Watcher {
        queue: OwnedFd,
        folders: HashMap<i32, PathBuf>,
    }

    impl Watcher {
        pub fn new() -> Option<Self> {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { queue, folders: HashMap::new() })
        }

        /// False if the user has no watches left.
        pub fn add(&mut self, folder: &Path) -> bool {
            let events = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
            match inotify::add_watch(&self.queue, folder, events | WatchFlags::DONT_FOLLOW) {
                Ok(number) => drop(self.folders.insert(number, folder.to_owned())),
                Err(Errno::NOSPC | Errno::NOMEM) => return false,
                Err(_) => {}
            }
            true
        }

        /// The paths that came, went or changed their mode. `None` if there were too many to keep.
        pub fn touched(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 8192];
            let mut events = inotify::Reader::new(&self.queue, &mut buffer);
            let mut touched = BTreeSet::new();
            while let Ok(event) = events.next() {
                if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                    return None;
                } else if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                } else if !event.events().contains(ReadFlags::ISDIR | ReadFlags::ATTRIB)
                    && let (Some(folder), Some(name)) = (self.folders.get(&event.wd()), event.file_name())
                {
                    touched.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
                }
            }
            // Without a watch, the workspace itself has been replaced.
            (!self.folders.is_empty()).then_some(touched)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod watch {
    use std::path::{Path, PathBuf};

    /// There is none, so each command is preceded by a scan.
    pub enum Watcher {}

    impl Watcher {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn add(&mut self, _folder: &Path) -> bool {
            match *self {}
        }

        pub fn touched(&mut self) -> Option<Vec<PathBuf>> {
            match *self {}
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn only_what_changed_is_looked_at_again() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let write = |name: &str| {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), "").unwrap();
        };
        ["a/key.pem", "a/plain", "node_modules/x/test.pem", "vault/one", "vault/deep/two"].into_iter().for_each(write);
        let asked = Arc::new(AtomicUsize::new(0));
        let counter = asked.clone();
        let vault = root.join("vault");
        let hides = move |path: &Path| {
            counter.fetch_add(1, Ordering::Relaxed);
            path.extension().is_some_and(|end| end == "pem") || path.starts_with(&vault) && path != vault
        };
        let mut secrets = Secrets::new(&root, Arc::new(hides));
        let names = |secrets: &Secrets| -> Vec<_> {
            secrets.found.iter().map(|path| path.strip_prefix(&root).unwrap().display().to_string()).collect()
        };
        assert!(secrets.refresh());
        assert_eq!(names(&secrets), ["a/key.pem", "vault"]);

        asked.store(0, Ordering::Relaxed);
        assert!(!secrets.refresh());
        write("a/other");
        assert!(!secrets.refresh());
        assert_eq!(asked.load(Ordering::Relaxed), 1);

        write("b/c/new.pem");
        fs::remove_file(root.join("a/key.pem")).unwrap();
        assert!(secrets.refresh());
        assert_eq!(names(&secrets), ["b/c/new.pem", "vault"]);
        write("vault/deep/three");
        assert!(secrets.refresh());
    }
}
