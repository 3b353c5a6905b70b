//! The signals that stop a headless front end.

use std::io;

use futures_util::future::OptionFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Once this is created, those signals no longer terminate the process.
pub struct StopSignals {
    hang_up: Option<Signal>,
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            hang_up: (!is_hang_up_ignored()).then(|| signal(SignalKind::hangup())).transpose()?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Waits for a signal, and returns its conventional exit code. Cancel-safe.
    pub async fn next(&mut self) -> u8 {
        tokio::select! {
            Some(_) = OptionFuture::from(self.hang_up.as_mut().map(Signal::recv)) => 129,
            _ = self.interrupt.recv() => 130,
            _ = self.terminate.recv() => 143,
        }
    }
}

/// True under `nohup`, where installing a handler would undo the ignoring.
#[expect(unsafe_code)]
fn is_hang_up_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills that one in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
