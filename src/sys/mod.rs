//! Operating system and text helpers that every layer uses.

pub mod allocator;
pub mod birth_time;
pub mod browser;
pub mod build_output;
pub mod cache;
pub mod clipboard;
pub mod clock;
pub mod command;
pub mod desktop;
pub mod env;
pub mod event_log;
pub mod files;
pub mod header;
pub mod http;
pub mod json;
pub mod keys;
pub mod launcher;
pub mod lines;
pub mod open_file;
pub mod paths;
pub mod platform;
pub mod process;
pub mod signals;
pub mod spelling;
pub mod temp;
pub mod text;
pub mod unix_socket;
pub mod wait;

use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a holder panicked. A panic ends one turn, and must not take the session with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs blocking work off the async threads. A panic in it resumes in the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let value = run_erased(Box::new(move || Box::new(work()))).await;
    *value.downcast().unwrap_or_else(|_| unreachable!("it is what `work` returned"))
}

/// Not generic, since the runtime's code for a task is large, and would be compiled again for each caller.
async fn run_erased(work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>) -> Box<dyn Any + Send> {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}

/// The same cases on every run.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
