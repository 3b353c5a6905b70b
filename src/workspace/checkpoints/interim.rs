//! Periodic scans while a command runs, so that a kill loses only the changes since the last scan.
//!
//! Afterwards would be too late: by the next start, nobody can tell the command's changes from the user's own.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Checkpoints;
use crate::sys::lock;

/// Most commands have ended by then, and cost nothing more.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INTERVAL: Duration = Duration::from_secs(10);
/// Scanning stops after this long, so that a long job does not keep waking an idle process.
const SCANNING_TIMEOUT: Duration = Duration::from_secs(600);
/// The interval is at least this many times the duration of the last scan.
const IDLE_RATIO: u32 = 20;
/// Each scan copies part of a growing file, so scanning stops after this many bytes.
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// Scans at growing intervals, until it is dropped or a limit is reached.
pub struct InterimScanner {
    _stop: mpsc::Sender<()>,
}

impl InterimScanner {
    pub fn start(checkpoints: &Arc<Checkpoints>) -> Self {
        let (stop, stopped) = mpsc::channel();
        let checkpoints = Arc::downgrade(checkpoints);
        // Without a thread, the command is still recorded when it ends.
        let _ =
            std::thread::Builder::new().name("interim".into()).spawn(move || scan_periodically(&checkpoints, &stopped));
        Self { _stop: stop }
    }
}

fn scan_periodically(checkpoints: &Weak<Checkpoints>, stopped: &mpsc::Receiver<()>) {
    let started = Instant::now();
    let mut interval = MIN_INTERVAL;
    let mut copied = 0;
    while copied < MAX_COPIED_BYTES && stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
        let scan_started = Instant::now();
        // A failure is reported when the command ends.
        let Some(Ok(bytes)) = checkpoints.upgrade().map(|checkpoints| checkpoints.save_so_far()) else { return };
        copied += bytes;
        let Some(next) = next_interval(started.elapsed(), scan_started.elapsed()) else { return };
        interval = next;
    }
}

/// The time until the next scan, given the command's `age` and how long the last scan took. `None` to stop.
fn next_interval(age: Duration, scan_time: Duration) -> Option<Duration> {
    (age < SCANNING_TIMEOUT).then(|| (age / 8).clamp(MIN_INTERVAL, MAX_INTERVAL).max(scan_time * IDLE_RATIO))
}

impl Checkpoints {
    /// Logs what running commands have changed so far. Returns the number of bytes added to the store.
    pub(super) fn save_so_far(&self) -> Result<u64> {
        let mut recorder = lock(&self.recorder);
        let storage = self.storage()?;
        let added = storage.store.added();
        if recorder.is_watching() {
            self.scan(&mut recorder, storage, true);
            lock(&self.log).locked(|log| recorder.save(log, storage))?;
        }
        Ok(storage.store.added() - added)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scans_grow_rarer_and_then_end() {
        let intervals = [0, 16, 599, 600].map(|age| next_interval(Duration::from_secs(age), Duration::ZERO));
        assert_eq!(intervals, [Some(MIN_INTERVAL), Some(Duration::from_secs(2)), Some(MAX_INTERVAL), None]);
    }
}
