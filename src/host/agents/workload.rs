//! Counts the agents' running work. Guards overlap, so the count is never zero between a step and its follow-up.

use tokio::sync::watch;

#[derive(Default)]
pub struct Workload(watch::Sender<Load>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Load {
    open: usize,
    /// Tells "nothing happened" from "something began and ended".
    begun: u64,
}

/// Counts as work until it is dropped.
pub struct WorkGuard(watch::Sender<Load>);

impl Workload {
    pub fn begin(&self) -> WorkGuard {
        self.0.send_modify(|load| *load = Load { open: load.open + 1, begun: load.begun + 1 });
        WorkGuard(self.0.clone())
    }

    pub fn watch(&self) -> watch::Receiver<Load> {
        self.0.subscribe()
    }
}

impl Load {
    pub fn is_idle(self) -> bool {
        self.open == 0
    }
}

impl Drop for WorkGuard {
    fn drop(&mut self) {
        self.0.send_modify(|load| load.open -= 1);
    }
}
