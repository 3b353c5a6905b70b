//! Keeps panic messages off the screen while it is ours.
//!
//! Every panic is logged. One in a background task ends that task alone. One that unwinds the interface drops the
//! terminal, and its message is shown then, where the user can read it.

use std::io::Write;
use std::sync::{Mutex, Once};
use std::thread::{self, ThreadId};

use crate::sys::lock;

/// While the screen is ours: the interface's thread, and its last panic.
static CAPTURED: Mutex<Option<(ThreadId, String)>> = Mutex::new(None);

pub fn capture() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| match &mut *lock(&CAPTURED) {
            // Tests share a process, and a failing one must still say why.
            Some((interface, message)) if !cfg!(test) || *interface == thread::current().id() => {
                tracing::error!("{panic}\n{}", std::backtrace::Backtrace::force_capture());
                if *interface == thread::current().id() {
                    *message = panic.to_string();
                }
            }
            _ => usual(panic),
        }));
    });
    *lock(&CAPTURED) = Some((thread::current().id(), String::new()));
}

pub fn release() {
    if let Some((_, message)) = lock(&CAPTURED).take()
        && thread::panicking()
    {
        _ = writeln!(std::io::stderr(), "longrein {message}\nThis is a bug. longrein --continue resumes the session.");
    }
}
