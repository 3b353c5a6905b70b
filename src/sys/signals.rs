//! The signals that ask a front end without a screen to end.

use std::io;

use futures_util::future::OptionFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// From the moment that this is made, those signals no longer end the process by themselves.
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

    /// The exit code that shells give for the next one. Cancel-safe.
    pub async fn next(&mut self) -> u8 {
        tokio::select! {
            Some(_) = OptionFuture::from(self.hang_up.as_mut().map(Signal::recv)) => 129,
            _ = self.interrupt.recv() => 130,
            _ = self.terminate.recv() => 143,
        }
    }
}

/// As under `nohup`, whose purpose a handler would defeat.
#[expect(unsafe_code)]
fn is_hang_up_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills that one in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
