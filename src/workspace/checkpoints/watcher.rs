//! Asking the kernel which paths have changed.
//!
//! inotify queues an event before the call that caused it returns, so reading the queue to its end after a command
//! misses nothing. Nobody reads it in between, so no thread ever wakes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// NFS, SMB in three versions, FUSE, 9P, Ceph and VirtualBox: others can change these behind this kernel's back.
const SHARED_FILE_SYSTEMS: [u32; 8] =
    [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400, 0x786f_4256];

/// Reading stops here, in case something writes faster than the queue is read.
const MAX_EVENTS: usize = 100_000;

pub struct Watcher {
    queue: OwnedFd,
    root: PathBuf,
    folders: HashMap<i32, PathBuf>,
    watches: HashMap<PathBuf, i32>,
}

impl Watcher {
    pub fn start(root: &Path) -> Option<Self> {
        if SHARED_FILE_SYSTEMS.contains(&(rustix::fs::statfs(root).ok()?.f_type as u32)) {
            return None;
        }
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { queue, root: root.to_owned(), folders: HashMap::new(), watches: HashMap::new() })
    }

    /// To be called before the folder is listed. `false` if the system allows no more watches.
    pub fn add(&mut self, folder: &Path) -> bool {
        // A write through a memory map shows only as CLOSE_WRITE.
        let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let manner = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        match inotify::add_watch(&self.queue, folder, writes | names | manner) {
            Ok(watch) => {
                if self.watches.get(folder) != Some(&watch) {
                    self.remove(folder);
                    self.watches.insert(folder.to_owned(), watch);
                }
                self.folders.insert(watch, folder.to_owned());
                true
            }
            // The watch on its parent reports any change to it.
            Err(error) => folder != self.root && matches!(error, Errno::NOENT | Errno::NOTDIR | Errno::ACCESS),
        }
    }

    pub fn remove(&mut self, folder: &Path) {
        // A watch follows its folder through a move, and may be known by the new name already.
        if let Some(watch) = self.watches.remove(folder)
            && self.folders.get(&watch).is_some_and(|known| known == folder)
        {
            self.folders.remove(&watch);
            let _ = inotify::remove_watch(&self.queue, watch);
        }
    }

    /// The paths that may have changed since the last call. `None` if anything may have.
    ///
    /// Adds to `rewritten_arrivals` each path that a file was moved to from an unwatched place and then replaced at.
    pub fn drain(&mut self, rewritten_arrivals: &mut HashSet<PathBuf>) -> Option<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.queue, &mut buffer);
        let mut paths = BTreeSet::new();
        let mut complete = true;
        let mut renames = Renames::default();
        for _ in 0..MAX_EVENTS {
            let event = match events.next() {
                Ok(event) => event,
                Err(Errno::INTR) => continue,
                Err(error) => {
                    rewritten_arrivals.extend(renames.rewritten);
                    return (error == Errno::AGAIN && complete).then_some(paths);
                }
            };
            complete &= !event.events().intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT);
            match (self.folders.get(&event.wd()), event.file_name()) {
                (Some(folder), Some(name)) => {
                    let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                    renames.note(&path, event.events(), event.cookie());
                    paths.insert(path);
                }
                (Some(folder), None) => complete &= *folder != self.root,
                (None, _) => {}
            }
        }
        None
    }
}

/// The renames in one reading of the queue.
#[derive(Default)]
struct Renames {
    /// The cookies of those that began in a watched folder.
    departures: HashSet<u32>,
    arrivals: HashSet<PathBuf>,
    rewritten: Vec<PathBuf>,
    /// A new folder is not watched yet, so a move out of it looks like one from outside.
    has_new_folder: bool,
}

impl Renames {
    fn note(&mut self, path: &Path, events: ReadFlags, cookie: u32) {
        if events.contains(ReadFlags::ISDIR) {
            self.has_new_folder |= events.contains(ReadFlags::CREATE);
        } else if events.contains(ReadFlags::MOVED_FROM) {
            self.departures.insert(cookie);
        } else if events.contains(ReadFlags::MOVED_TO) {
            if self.departures.remove(&cookie) {
                self.rewritten.extend(self.arrivals.take(path));
            } else if !self.has_new_folder {
                self.arrivals.insert(path.to_owned());
            }
        }
    }
}
