//! The terminal: its modes, what it reports, and what is written to it.
//!
//! There is one way back to the user's shell, [`Terminal::leave`], and dropping takes it. So a quit, an error, a
//! signal and a panic all restore the same things. Nothing here waits for the terminal to answer: modes that it may
//! lack are simply switched on, and the background colour arrives like any key.

mod decode;
mod paint;
mod panics;
mod reader;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
pub use decode::{MAX_PASTE_BYTES, TerminalEvent};
use paint::Painter;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use reader::Reader;
use rustix::process::Signal;
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc;

use crate::sys::text::one_line;

/// Saves the title; then the alternate screen, no wrapping, bracketed paste, focus reports and unambiguous keys.
const ENTER: &str = "\x1b[22;0t\x1b[?1049h\x1b[?7l\x1b[?2004h\x1b[?1004h\x1b[>5u\x1b[>4;1m\x1b[0m";
const LEAVE: &str = "\x1b[>4m\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?25h\x1b[?1049l\x1b[23;0t";
/// Presses, drags and the wheel, but not mere movement, which would wake an idle program.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";

pub const EXIT_HANGUP: u8 = 129;
const EXIT_INTERRUPT: u8 = 130;
const EXIT_QUIT: u8 = 131;
const EXIT_TERMINATE: u8 = 143;

/// Beyond any real window. It bounds the buffers.
const MAX_SIZE: Size = Size::new(2_000, 1_000);

pub struct Terminal {
    input: File,
    output: File,
    original: Termios,
    /// Runs while the screen is ours.
    reader: Option<Reader>,
    sender: mpsc::UnboundedSender<TerminalEvent>,
    incoming: mpsc::UnboundedReceiver<TerminalEvent>,
    exit_signals: [(unix::Signal, u8); 4],
    resized: unix::Signal,
    continued: unix::Signal,
    painter: Painter,
    mouse: bool,
    title: String,
}

/// What a draw call reports about its frame.
#[derive(Debug, Default)]
pub struct Drawn {
    /// No cell outside these has changed.
    pub areas: Vec<Rect>,
    pub caret: Option<Position>,
}

impl Terminal {
    pub fn of_process(mouse: bool) -> Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?;
        let output = io::stdout().as_fd().try_clone_to_owned()?;
        Self::new(input.into(), output.into(), mouse)
    }

    fn new(input: File, output: File, mouse: bool) -> Result<Self> {
        let original = termios::tcgetattr(&input).context("standard input is not a terminal; use longrein -p")?;
        let (sender, incoming) = mpsc::unbounded_channel();
        let exit_signals = [
            (unix::signal(SignalKind::hangup())?, EXIT_HANGUP),
            (unix::signal(SignalKind::interrupt())?, EXIT_INTERRUPT),
            (unix::signal(SignalKind::quit())?, EXIT_QUIT),
            (unix::signal(SignalKind::terminate())?, EXIT_TERMINATE),
        ];
        let mut terminal = Self {
            input,
            output,
            original,
            reader: None,
            sender,
            incoming,
            exit_signals,
            resized: unix::signal(SignalKind::window_change())?,
            continued: unix::signal(SignalKind::from_raw(Signal::CONT.as_raw()))?,
            painter: Painter::default(),
            mouse,
            title: String::new(),
        };
        terminal.enter().context("cannot set up the terminal")?;
        Ok(terminal)
    }

    /// Takes the screen. The next frame must be drawn whole.
    pub fn enter(&mut self) -> io::Result<()> {
        let mut raw = self.original.clone();
        raw.make_raw();
        // Not `Flush`: keys that were typed ahead are kept.
        termios::tcsetattr(&self.input, OptionalActions::Now, &raw)?;
        self.reader = Some(Reader::start(self.input.try_clone()?, self.sender.clone())?);
        panics::capture();
        self.title.clear();
        self.reset();
        self.write(&[ENTER, if self.mouse { MOUSE_ON } else { "" }].concat())
    }

    /// Gives the terminal back as it was found. Failures are ignored, since the terminal may be gone.
    pub fn leave(&mut self) {
        if self.reader.take().is_some() {
            _ = self.write(&[MOUSE_OFF, LEAVE].concat());
            // Mouse reports on their way would reach the shell as text.
            _ = termios::tcflush(&self.input, QueueSelector::IFlush);
            _ = termios::tcsetattr(&self.input, OptionalActions::Now, &self.original);
            panics::release();
        }
    }

    /// Stops this job as Ctrl+Z would, and returns once it is in the foreground again.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.leave();
        rustix::process::kill_current_process_group(Signal::TSTP)?;
        self.enter()
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> TerminalEvent {
        loop {
            tokio::select! {
                biased;
                code = next_exit_signal(&mut self.exit_signals) => return TerminalEvent::Exit(code),
                Some(incoming) = self.incoming.recv() => return incoming,
                _ = self.resized.recv() => self.reset(),
                _ = self.continued.recv() => {
                    // Stopped from outside, we could not leave first, and the shell has since set its own modes.
                    let modes = termios::tcgetattr(&self.input);
                    if !modes.is_ok_and(|modes| modes.local_modes.contains(LocalModes::ISIG)) {
                        continue;
                    }
                    self.leave();
                    if self.enter().is_err() {
                        return TerminalEvent::Exit(EXIT_HANGUP);
                    }
                }
            }
            return TerminalEvent::Resized;
        }
    }

    pub fn try_next(&mut self) -> Option<TerminalEvent> {
        self.incoming.try_recv().ok()
    }

    /// Waits for SIGHUP or SIGTERM while another program has the terminal. Ctrl+C is then meant for that program.
    pub async fn wait_for_termination(&mut self) -> u8 {
        loop {
            if let code @ (EXIT_HANGUP | EXIT_TERMINATE) = next_exit_signal(&mut self.exit_signals).await {
                return code;
            }
        }
    }

    /// Forgets what is on the screen, and measures it again. The next frame must be drawn whole.
    pub fn reset(&mut self) {
        let measured = termios::tcgetwinsize(&self.output).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) = measured.map_or((80, 24), |size| (size.ws_col, size.ws_row));
        self.painter = Painter::new(Size::new(columns.min(MAX_SIZE.width), rows.min(MAX_SIZE.height)));
    }

    /// `draw` gets the last frame, and changes it. What differs from the screen goes out in one write.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer) -> Drawn) {
        let frame = self.painter.frame(draw);
        self.send(&frame);
    }

    pub fn ask_background(&mut self) {
        self.send("\x1b]11;?\x1b\\");
    }

    pub fn set_mouse(&mut self, on: bool) {
        self.mouse = on;
        self.send(if on { MOUSE_ON } else { MOUSE_OFF });
    }

    pub fn set_title(&mut self, title: String) {
        if title != self.title {
            self.send(&format!("\x1b]2;{}\x07", one_line(&title, 80)));
            self.title = title;
        }
    }

    /// A desktop notification where the terminal has them, and the bell.
    pub fn notify(&mut self, text: &str) {
        self.send(&format!("\x1b]9;longrein: {}\x07\x07", one_line(text, 120)));
    }

    /// A failed write is reported to the event loop as a hang-up.
    pub fn send(&mut self, sequence: &str) {
        if self.write(sequence).is_err() {
            _ = self.sender.send(TerminalEvent::Exit(EXIT_HANGUP));
        }
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            match self.output.write(rest) {
                Ok(written) => rest = &rest[written..],
                // Another program may have left the terminal non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let writable = rustix::event::PollFd::new(&self.output, rustix::event::PollFlags::OUT);
                    _ = rustix::event::poll(&mut [writable], None);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
    }
}

async fn next_exit_signal(signals: &mut [(unix::Signal, u8)]) -> u8 {
    std::future::poll_fn(|context| {
        let code = signals.iter_mut().find_map(|(signal, code)| signal.poll_recv(context).is_ready().then_some(*code));
        code.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::fs::OpenOptionsExt;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[tokio::test]
    async fn only_a_panic_of_the_interface_gives_the_terminal_back() {
        let pty = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
        let path = pty.master.tty_name().unwrap();
        let open = || File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&path).unwrap();
        let modes = || format!("{:?}", termios::tcgetattr(open()).unwrap());
        let at_start = modes();

        let terminal = Terminal::new(open(), open(), true).unwrap();
        assert!(std::thread::spawn(|| panic!("in the background")).join().is_err());
        assert_ne!(modes(), at_start);

        let crash = AssertUnwindSafe(move || {
            let _held = terminal;
            panic!("in the interface");
        });
        assert!(catch_unwind(crash).is_err());
        assert_eq!(modes(), at_start);
        let expected = [ENTER, MOUSE_ON, MOUSE_OFF, LEAVE].concat();
        let mut written = vec![0; expected.len()];
        pty.master.try_clone_reader().unwrap().read_exact(&mut written).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), expected);
    }
}
