//! What the tests and benchmarks drive the real binary with: a [`Scene`] to run it in, a fake [`Provider`] that
//! checks every request, and a [`Terminal`].
//!
//! Declare it as `pub mod support`, so that helpers which one target leaves unused are not dead code there.

mod checks;
mod dashboard;
mod dialects;
mod driver;
mod gateway;
pub mod http;
mod mcp;
mod measure;
mod provider;
mod reply;
mod request;
mod scene;
mod stored;
mod terminal;

use std::time::{Duration, Instant};

pub use dashboard::*;
pub use driver::*;
pub use gateway::*;
pub use mcp::*;
pub use measure::*;
pub use provider::*;
pub use reply::*;
pub use request::*;
pub use scene::*;
pub use terminal::*;

/// How long any wait may last. Only a failing test waits this long, so it allows for a very busy machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Waits for something that sends no signal, such as a file appearing.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    assert!(comes_true(holds), "gave up waiting until {what}");
}

pub fn comes_true(mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

/// What a suite of `.ci/suites` hands to its tests.
#[track_caller]
pub fn from_suite(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set; run the suite in .ci/suites that sets it"))
}

/// Asserts that `text` holds every one of `parts`.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Asserts that `text` holds none of `parts`.
#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} should not be in:\n{text}");
    }
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
