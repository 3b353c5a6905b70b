//! A program on a pseudo-terminal, seen as a person would see it.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use regex::{Captures, Regex};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, OptionalActions, SpecialCodeIndex};

use super::scene::send_signal;
use super::{Provider, Signal, WAIT_TIMEOUT, comes_true, lock};

/// What a terminal sends for keys that are not characters.
pub mod key {
    pub const ENTER: &str = "\r";
    pub const ESC: &str = "\x1b";
    pub const TAB: &str = "\t";
    pub const SHIFT_TAB: &str = "\x1b[Z";
    pub const BACKSPACE: &str = "\x7f";
    pub const UP: &str = "\x1b[A";
    pub const DOWN: &str = "\x1b[B";
    pub const RIGHT: &str = "\x1b[C";
    pub const LEFT: &str = "\x1b[D";
    pub const HOME: &str = "\x1b[H";
    pub const END: &str = "\x1b[F";
    pub const PAGE_UP: &str = "\x1b[5~";
    pub const PAGE_DOWN: &str = "\x1b[6~";

    pub fn ctrl(letter: char) -> String {
        char::from(letter as u8 & 0x1f).to_string()
    }

    pub fn alt(key: char) -> String {
        format!("\x1b{key}")
    }
}

/// The program is killed when this is dropped.
pub struct Terminal {
    pub provider: Provider,
    child: Box<dyn Child + Send + Sync>,
    /// `None` once the terminal has hung up.
    line: Option<(Box<dyn MasterPty + Send>, JoinHandle<()>)>,
    /// The program's side, held open to read its modes and to wake the reader.
    tty: File,
    modes_at_start: String,
    display: Arc<(Mutex<Display>, Condvar)>,
    keyboard: Arc<Mutex<Box<dyn Write + Send>>>,
    root: String,
}

impl Terminal {
    pub(super) fn start(command: &Command, provider: Provider, root: &Path, size: (u16, u16)) -> Self {
        let pair = portable_pty::native_pty_system().openpty(pty_size(size)).expect("a pseudo-terminal");
        let name = pair.master.tty_name().expect("the terminal's name");
        let tty = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
        let tty = File::from(tty.expect("the terminal opens"));
        let modes_at_start = modes(&tty);
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().expect("the scene's folder"));
        builder.env_clear();
        command.get_envs().filter_map(|(name, value)| Some((name, value?))).for_each(|(n, v)| builder.env(n, v));
        let child = pair.slave.spawn_command(builder).expect("the program starts");
        let parser = vt100::Parser::new_with_callbacks(nonzero(size.1), nonzero(size.0), 0, Answers::default());
        let display = Display { parser, output: Vec::new(), shown: 0, closing: false };
        let display = Arc::new((Mutex::new(display), Condvar::new()));
        let keyboard = Arc::new(Mutex::new(pair.master.take_writer().expect("the terminal's input")));
        let reader = pair.master.try_clone_reader().expect("the terminal's output");
        let shared = (display.clone(), keyboard.clone());
        let line = Some((pair.master, thread::spawn(move || relay(reader, &shared.0, &shared.1))));
        Self { provider, child, line, tty, modes_at_start, display, keyboard, root: root.display().to_string() }
    }

    /// Sends keys in one burst.
    pub fn send(&self, keys: impl AsRef<[u8]>) -> &Self {
        lock(&self.keyboard).write_all(keys.as_ref()).expect("the terminal takes keys");
        self
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.send(format!("\x1b[200~{text}\x1b[201~"))
    }

    /// Types one short line, waits until it stands before the cursor, presses Enter, and waits until it is taken.
    #[track_caller]
    pub fn submit(&self, line: &str) -> &Self {
        let stands = |display: &Display| {
            let screen = display.parser.screen();
            let (row, column) = screen.cursor_position();
            !screen.hide_cursor() && screen.contents_between(row, 0, row, column).trim_end().ends_with(line.trim_end())
        };
        self.send(line).wait(&format!("{line:?} is echoed"), stands);
        // Text right behind Enter would make a paste of both.
        self.send(key::ENTER).wait(&format!("{line:?} is taken"), |display| !stands(display))
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        self.wait_until(&format!("{text:?} shows"), |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn wait_gone(&self, text: &str) -> &Self {
        self.wait_until(&format!("{text:?} is gone"), |screen| !screen.contains(text))
    }

    /// Waits until the dialog that is showing takes keys.
    #[track_caller]
    pub fn wait_armed(&self) -> &Self {
        self.wait_gone("One moment…")
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) -> &Self {
        self.wait(what, |display| holds(&display.text()))
    }

    /// Waits for bytes, such as an escape sequence, in the output from offset `since` on.
    #[track_caller]
    pub fn wait_output(&self, since: usize, text: &str) -> &Self {
        self.wait(&format!("{text:?} is written"), |display| last_of(&display.output[since..], text).is_some())
    }

    #[track_caller]
    fn wait(&self, what: &str, holds: impl Fn(&Display) -> bool) -> &Self {
        let (display, changed) = &*self.display;
        let waited = changed.wait_timeout_while(lock(display), WAIT_TIMEOUT, |display| !holds(display));
        let (display, timeout) = waited.unwrap_or_else(std::sync::PoisonError::into_inner);
        assert!(!timeout.timed_out(), "gave up waiting until {what}. The screen:\n{}", display.text());
        self
    }

    /// The last whole frame, a line a row.
    pub fn text(&self) -> String {
        lock(&self.display.0).text()
    }

    /// The same, with what differs between runs masked at its own width: folder, ids, durations, times, spinners.
    pub fn snapshot(&self) -> String {
        let name = self.root.rsplit('/').next().unwrap_or_default();
        let mut text = self.text().replace(name, &"_".repeat(name.len()));
        let masks = [
            (r"\b[0-9a-f]{8}(-[0-9a-f]{4,12})*\b", "<id>"),
            (r" +\d+(\.\d+)? ?(ms|s)\b *", " <t>"),
            (r"\b\d{4}-\d\d-\d\d\b", "<date>"),
            (r"\b\d\d:\d\d(:\d\d)?\b", "<at>"),
            (r"[\u{2801}-\u{28ff}]", "*"),
        ];
        for (pattern, mask) in masks {
            let pad = |found: &Captures| format!("{mask:0$}", found[0].chars().count());
            text = Regex::new(pattern).expect("a valid pattern").replace_all(&text, pad).into_owned();
        }
        text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }

    /// For colours, the cursor and the modes that escape sequences set.
    pub fn inspect<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        look(lock(&self.display.0).parser.screen())
    }

    /// Every byte that the program has written.
    pub fn output(&self) -> Vec<u8> {
        lock(&self.display.0).output.clone()
    }

    /// Whether echo, line editing and the like are as they were before the program started.
    pub fn modes_are_restored(&self) -> bool {
        modes(&self.tty) == self.modes_at_start
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        lock(&self.display.0).parser.set_size(nonzero(rows), nonzero(columns));
        self.line.as_ref().expect("an open terminal").0.resize(pty_size((columns, rows))).expect("a new size");
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().expect("a process id")
    }

    pub fn signal(&self, signal: Signal) -> &Self {
        send_signal(self.pid(), signal);
        self
    }

    /// Waits for the program's end and its last output, and returns the exit code.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        let ended = comes_true(|| matches!(self.child.try_wait(), Ok(Some(_))));
        assert!(ended, "the program did not end. The screen:\n{}", self.text());
        if self.line.is_some() && self.tty.write_all(b"\0").is_ok() {
            self.wait("the output ends", |display| display.output.ends_with(b"\0"));
        }
        self.child.wait().expect("an exit status").exit_code()
    }

    /// Closes the terminal, as a dropped connection does.
    pub fn hang_up(&mut self) {
        let Some((master, reader)) = self.line.take() else { return };
        lock(&self.display.0).closing = true;
        if self.tty.write_all(b"\0").is_ok() {
            drop(reader.join());
        }
        // The writer types Enter and the end-of-file key as it closes, unless the terminal has no such key.
        if let Ok(mut modes) = termios::tcgetattr(&self.tty) {
            modes.special_codes[SpecialCodeIndex::VEOF] = 0;
            termios::tcsetattr(&self.tty, OptionalActions::Now, &modes).ok();
        }
        *lock(&self.keyboard) = Box::new(std::io::sink());
        drop(master);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::KILL);
            drop(self.child.wait());
        }
        self.hang_up();
    }
}

struct Display {
    parser: vt100::Parser<Answers>,
    output: Vec<u8>,
    /// How much of the output the parser has had.
    shown: usize,
    closing: bool,
}

impl Display {
    /// Like a real terminal, it holds a synchronised frame back until it is whole.
    fn take(&mut self, bytes: &[u8]) {
        self.output.extend(bytes);
        let fresh = &self.output[self.shown..];
        let open_frame = last_of(fresh, "\x1b[?2026h").filter(|start| Some(*start) > last_of(fresh, "\x1b[?2026l"));
        let ready = open_frame.unwrap_or(fresh.len());
        self.parser.process(&fresh[..ready]);
        self.shown += ready;
    }

    fn text(&self) -> String {
        let screen = self.parser.screen();
        screen.rows(0, screen.size().1.get()).map(|row| format!("{}\n", row.trim_end())).collect()
    }
}

fn relay(mut reader: impl Read, (display, changed): &(Mutex<Display>, Condvar), keyboard: &Mutex<impl Write>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = reader.read(&mut buffer) {
        let answers = {
            let mut display = lock(display);
            if display.closing {
                return;
            }
            display.take(&buffer[..count]);
            std::mem::take(&mut display.parser.callbacks_mut().0)
        };
        if !answers.is_empty() {
            drop(lock(keyboard).write_all(answers.as_bytes()));
        }
        changed.notify_all();
    }
}

/// What a dark xterm answers to the queries seen so far.
#[derive(Default)]
struct Answers(String);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(&mut self, screen: &mut vt100::Screen, lead: Option<u8>, _: Option<u8>, of: &[&[u16]], c: char) {
        let (row, column) = screen.cursor_position();
        match (lead, of, c) {
            (None, [[6]], 'n') => self.0 += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, _, 'c') => self.0 += "\x1b[?62;22c",
            _ => {}
        }
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, parameters: &[&[u8]]) {
        match parameters {
            [b"10", b"?"] => self.0 += "\x1b]10;rgb:e5e5/e5e5/e5e5\x1b\\",
            [b"11", b"?"] => self.0 += "\x1b]11;rgb:0000/0000/0000\x1b\\",
            _ => {}
        }
    }
}

fn last_of(bytes: &[u8], text: &str) -> Option<usize> {
    bytes.windows(text.len()).rposition(|window| window == text.as_bytes())
}

fn modes(tty: &File) -> String {
    format!("{:?}", termios::tcgetattr(tty))
}

fn pty_size((cols, rows): (u16, u16)) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn nonzero(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).expect("a terminal has rows and columns")
}
