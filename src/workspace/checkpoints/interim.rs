//! Recording what a command has changed while it still runs, so that a kill loses only its last moments.
//!
//! Afterwards would be too late: by the next start, nobody can tell the command's changes from the user's own.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Checkpoints;
use crate::sys::lock;

/// Most commands have ended by then, and cost nothing more.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A job that lasts all day must not keep an idle program waking up.
const LOOKS_END: Duration = Duration::from_secs(600);
/// A pause is at least this many times as long as the look before it.
const REST_PER_WORK: u32 = 20;
/// A file that keeps growing is copied in part at every look, so looking stops after this much.
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// Looks, ever more rarely, until it is dropped or a limit is reached.
pub struct Interim {
    _stop: mpsc::Sender<()>,
}

impl Interim {
    pub fn start(checkpoints: &Arc<Checkpoints>) -> Self {
        let ((stop, stopped), checkpoints) = (mpsc::channel(), Arc::downgrade(checkpoints));
        // Without a thread, the command is still recorded when it ends.
        let _ = std::thread::Builder::new().name("interim".into()).spawn(move || keep_looking(&checkpoints, &stopped));
        Self { _stop: stop }
    }
}

fn keep_looking(checkpoints: &Weak<Checkpoints>, stopped: &mpsc::Receiver<()>) {
    let (started, mut pause, mut copied) = (Instant::now(), SHORTEST_PAUSE, 0);
    while copied < MAX_COPIED_BYTES && stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let looked = Instant::now();
        // A failure is reported when the command ends.
        let Some(Ok(bytes)) = checkpoints.upgrade().map(|checkpoints| checkpoints.save_so_far()) else { return };
        copied += bytes;
        let Some(next) = pause_after(started.elapsed(), looked.elapsed()) else { return };
        pause = next;
    }
}

/// For a command of this `age`, after a look that took `work`. `None` if that was the last.
fn pause_after(age: Duration, work: Duration) -> Option<Duration> {
    (age < LOOKS_END).then(|| (age / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(work * REST_PER_WORK))
}

impl Checkpoints {
    /// Puts what running commands have changed in the ledger, and returns how much that added to the store.
    pub(super) fn save_so_far(&self) -> Result<u64> {
        let mut recorder = lock(&self.recorder);
        let shelf = self.shelf()?;
        let added = shelf.store.added();
        if recorder.is_watching() {
            self.survey(&mut recorder, shelf, true);
            lock(&self.ledger).locked(|ledger| recorder.save(ledger, shelf))?;
        }
        Ok(shelf.store.added() - added)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_grow_rarer_and_then_end() {
        let pauses = [0, 16, 599, 600].map(|age| pause_after(Duration::from_secs(age), Duration::ZERO));
        assert_eq!(pauses, [Some(SHORTEST_PAUSE), Some(Duration::from_secs(2)), Some(LONGEST_PAUSE), None]);
    }
}
