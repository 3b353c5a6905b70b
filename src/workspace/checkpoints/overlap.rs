//! When each session in a folder had a command running. A change made while two did could be either's.
//!
//! A session has one file, which it keeps locked. A row is a command's start and end, in nanoseconds since the epoch.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::change::Change;
use super::stamps::{changed_at, is_clearly_before};
use super::store::open_private;

const FOLDER: &str = "commands";
const ROW_BYTES: u64 = 16;
/// The end time of a command that has not ended.
const RUNNING: u64 = u64::MAX;

pub struct CommandTimes {
    /// The file stem identifies the root, since a project's worktrees share one store.
    path: PathBuf,
    file: OnceLock<Option<Arc<File>>>,
    length: AtomicU64,
}

/// Notes the command's end when it is dropped.
pub struct RunningCommand {
    file: Arc<File>,
    offset: u64,
}

impl CommandTimes {
    /// Touches no file.
    pub fn new(store: &Path, tag: &str) -> Self {
        let path = store.join(FOLDER).join(format!("{tag}.{:016x}", fastrand::u64(..)));
        Self { path, file: OnceLock::new(), length: AtomicU64::new(0) }
    }

    /// No other process may have the store open.
    pub fn clear(store: &Path) {
        let _ = fs::remove_dir_all(store.join(FOLDER));
    }

    /// A failure only means that other sessions do not learn of the command.
    pub fn begin(&self) -> Option<RunningCommand> {
        let file = self.file.get_or_init(|| self.create().ok().map(Arc::new)).clone()?;
        let offset = self.length.fetch_add(ROW_BYTES, Ordering::Relaxed);
        file.write_all_at([now(), RUNNING].map(u64::to_le_bytes).as_flattened(), offset).ok()?;
        Some(RunningCommand { file, offset })
    }

    fn create(&self) -> io::Result<File> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = open_private(&self.path)?;
        file.lock().map(|()| file)
    }

    /// Marks those of `changes`, all made after `since`, that another session's command may have made.
    pub fn mark_overlapped(&self, since: SystemTime, changes: &mut [Change]) {
        let files = self.path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let others = files.map(|it| it.path()).filter(|it| *it != self.path && it.file_stem() == self.path.file_stem());
        let Some(start) = others.filter_map(|path| first_start(&path, since)).min() else { return };
        for change in changes {
            change.overlapped =
                !change.path.symlink_metadata().is_ok_and(|metadata| is_clearly_before(changed_at(&metadata), start));
        }
    }
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        let _ = self.file.write_all_at(&now().to_le_bytes(), self.offset + ROW_BYTES / 2);
    }
}

/// The earliest start among the commands in the file at `path` that ran at any time after `since`.
fn first_start(path: &Path, since: SystemTime) -> Option<SystemTime> {
    let mut file = File::open(path).ok()?;
    // A killed session never notes the end.
    let is_alive = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    let time = |nanoseconds| UNIX_EPOCH + Duration::from_nanos(nanoseconds);
    let rows = bytes.as_chunks::<8>().0.as_chunks::<2>().0.iter().map(|row| row.map(u64::from_le_bytes));
    let overlapping = rows.filter(|[_, end]| if *end == RUNNING { is_alive } else { time(*end) > since });
    overlapping.map(|[start, _]| time(start)).min()
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}
