//! The thread that reads the terminal. It has a thread of its own so that no busy task can delay a key.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::thread::JoinHandle;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::mpsc::UnboundedSender;

use super::EXIT_HANGUP;
use super::decode::{Decoder, TerminalEvent};

/// Dropping it ends the thread, and waits, so that the next owner of the terminal gets every key.
pub struct Reader(Option<(PipeWriter, JoinHandle<()>)>);

impl Reader {
    pub fn start(input: File, sender: UnboundedSender<TerminalEvent>) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        let thread = std::thread::Builder::new().name("terminal".into()).spawn(move || {
            if read(input, &stopped, &sender).is_err() {
                _ = sender.send(TerminalEvent::Exit(EXIT_HANGUP));
            }
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some((mut stop, thread)) = self.0.take() {
            // Closing would not do: a child that is being started may hold a copy of the pipe.
            _ = io::Write::write(&mut stop, &[0]);
            _ = thread.join();
        }
    }
}

fn read(mut input: File, stopped: &PipeReader, sender: &UnboundedSender<TerminalEvent>) -> io::Result<()> {
    let mut decoder = Decoder::default();
    let mut bytes = [0; 8192];
    loop {
        let flush_timeout = decoder.flush_timeout().and_then(|wait| Timespec::try_from(wait).ok());
        let mut watched = [PollFd::new(stopped, PollFlags::IN), PollFd::new(&input, PollFlags::IN)];
        let decoded = match poll(&mut watched, flush_timeout.as_ref()) {
            Err(rustix::io::Errno::INTR) => continue,
            Err(error) => return Err(error.into()),
            Ok(0) => decoder.flush(),
            Ok(_) if !watched[0].revents().is_empty() => return Ok(()),
            Ok(_) => match input.read(&mut bytes) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => decoder.push(&bytes[..count], Instant::now()),
                Err(error) if matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) => {
                    continue;
                }
                Err(error) => return Err(error),
            },
        };
        decoded.into_iter().for_each(|incoming| _ = sender.send(incoming));
    }
}
