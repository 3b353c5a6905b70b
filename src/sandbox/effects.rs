//! Telling whether a command that was blocked had already changed files, which a second run would do again.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Past this many files and folders, the answer is that it may have.
const MAX_ENTRIES: usize = 300_000;
/// The clock that stamps files lags by up to one tick of the kernel's.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The state before a command. Taking it costs one listing for each folder; the walk is left to the rare question.
#[derive(Clone)]
pub struct FileBaseline {
    /// Since the epoch.
    started: Duration,
    folders: Vec<(PathBuf, BTreeSet<OsString>)>,
    temp: PathBuf,
}

impl FileBaseline {
    /// `folders` leaves out the caches, which a second run does no harm.
    pub fn take(folders: impl Iterator<Item = PathBuf>, temp: PathBuf) -> Self {
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(CLOCK_TICK);
        Self { started, folders: folders.map(|folder| (folder.clone(), names_in(&folder))).collect(), temp }
    }

    /// Whether nothing has changed. False if that cannot be told. It blocks.
    pub fn is_unchanged(&self) -> bool {
        let mut budget = MAX_ENTRIES;
        let mut is_old = |top: &Path, count_folders| self.is_old(top, count_folders, &mut budget).unwrap_or(false);
        // A temporary file that came and went stamps its folder, and is no effect.
        is_old(&self.temp, false)
            && self.folders.iter().all(|(folder, names)| names_in(folder) == *names && is_old(folder, true))
    }

    /// Whether all below `top` is older than the command.
    fn is_old(&self, top: &Path, count_folders: bool, budget: &mut usize) -> io::Result<bool> {
        let is_new = |found: &Metadata| {
            Duration::new(found.ctime().try_into().unwrap_or(0), found.ctime_nsec().try_into().unwrap_or(0))
                >= self.started
        };
        let found = top.metadata()?;
        if !found.is_dir() {
            return Ok(!is_new(&found));
        }
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder)? {
                let entry = entry?;
                let found = entry.metadata()?;
                if *budget == 0 || is_new(&found) && (count_folders || !found.is_dir()) {
                    return Ok(false);
                }
                *budget -= 1;
                folders.extend(found.is_dir().then(|| entry.path()));
            }
        }
        Ok(true)
    }
}

fn names_in(folder: &Path) -> BTreeSet<OsString> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name()).collect()
}
