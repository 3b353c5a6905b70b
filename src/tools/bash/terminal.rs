//! A pseudo-terminal for one command, and the screen that the command draws on it.

use std::io;
use std::num::NonZeroU16;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use tokio::net::unix::pipe;

use super::mask::Mask;

/// It fits in the dialog in which the user takes the keyboard, on most screens.
const ROWS: NonZeroU16 = NonZeroU16::new(30).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(100).unwrap();
/// How many of the lines that have scrolled off are kept until the model next looks.
const SCROLLBACK_LINES: usize = 150;

pub struct Terminal {
    /// Our end. It never blocks.
    controller: OwnedFd,
    parser: vt100::Parser<Replies>,
    mask: Mask,
    /// The screen as the model last saw it.
    shown: String,
}

/// What a terminal answers when a program asks about it. Some programs wait for that.
#[derive(Default)]
struct Replies(String);

impl vt100::Callbacks for Replies {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        kind: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, parameters, kind) {
            (None, [[6]], 'n') => self.0 += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, [[5]], 'n') => self.0 += "\x1b[0n",
            (None, [] | [[0]], 'c') => self.0 += "\x1b[?1;2c",
            _ => {}
        }
    }
}

impl Terminal {
    /// Also returns the command's end.
    pub fn open() -> io::Result<(Self, OwnedFd)> {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&controller, FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&controller, true)?;
        grantpt(&controller)?;
        unlockpt(&controller)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(ptsname(&controller, Vec::new())?, flags, Mode::empty())?;
        tcsetwinsize(&theirs, Winsize { ws_row: ROWS.get(), ws_col: COLUMNS.get(), ws_xpixel: 0, ws_ypixel: 0 })?;
        let parser = vt100::Parser::new_with_callbacks(ROWS, COLUMNS, SCROLLBACK_LINES, Replies::default());
        Ok((Self { controller, parser, mask: Mask::default(), shown: String::new() }, theirs))
    }

    /// These values never show on the screen.
    pub fn masking(self, values: Vec<String>) -> Self {
        Self { mask: Mask::new(values), ..self }
    }

    pub fn streams(&self) -> io::Result<(pipe::Sender, pipe::Receiver)> {
        let sender = pipe::Sender::from_owned_fd_unchecked(self.controller.try_clone()?)?;
        Ok((sender, pipe::Receiver::from_owned_fd_unchecked(self.controller.try_clone()?)?))
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.parser.process(bytes);
        let replies = std::mem::take(&mut self.parser.callbacks_mut().0);
        // A program that does not read its input does not miss them.
        let _ = self.write(&replies);
    }

    /// Fails instead of waiting, so that keys keep their order.
    pub fn write(&self, keys: &str) -> io::Result<()> {
        let is_whole = keys.is_empty() || rustix::io::write(&self.controller, keys.as_bytes())? == keys.len();
        if is_whole { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
    }

    /// Whether it reads a line without showing it, as at a prompt for a password.
    pub fn reads_a_secret(&self) -> bool {
        let modes = tcgetattr(&self.controller).map(|settings| settings.local_modes);
        modes.is_ok_and(|modes| modes.contains(LocalModes::ICANON) && !modes.contains(LocalModes::ECHO))
    }

    /// Wrapped rows are joined.
    pub fn text(&mut self) -> String {
        self.mask.push(self.parser.screen().contents().trim_end(), true)
    }

    /// The lines that have scrolled off since the last time that this was asked, then the screen. `None` if more have
    /// scrolled off than are kept. With `only_new`, the lines at the start that are as they were then are left out.
    pub fn fresh_text(&mut self, only_new: bool) -> Option<String> {
        let screen = self.parser.screen_mut();
        let scrolled = screen.scrollback_len();
        let mut text = String::new();
        for back in (1..=scrolled).rev() {
            screen.set_scrollback(back);
            text.extend(screen.rows(0, COLUMNS.get()).next());
            text += if screen.row_wrapped(0) { "" } else { "\n" };
        }
        screen.clear_scrollback();
        let contents = screen.contents();
        text += contents.trim_end();
        let shown = std::mem::replace(&mut self.shown, contents);
        // The last line is usually a prompt, which has been typed at since.
        let finished = shown.trim_end().rsplit_once('\n').filter(|_| only_new && !screen.alternate_screen());
        let new = finished.and_then(|(lines, _)| text.strip_prefix(lines)?.strip_prefix('\n'));
        (scrolled < SCROLLBACK_LINES).then(|| self.mask.push(new.unwrap_or(&text), true))
    }

    pub fn is_full_screen(&self) -> bool {
        self.parser.screen().alternate_screen()
    }

    /// A program that only prints leaves the cursor at the start of a line.
    pub fn shows_a_prompt(&self) -> bool {
        self.is_full_screen() || self.cursor().is_none_or(|(_, column)| column > 0)
    }

    /// For the user, who may see their own secrets.
    pub fn rows(&self) -> Vec<String> {
        self.parser.screen().rows(0, COLUMNS.get()).collect()
    }

    pub fn cursor(&self) -> Option<(u16, u16)> {
        let screen = self.parser.screen();
        (!screen.hide_cursor()).then(|| screen.cursor_position())
    }

    /// What the key of this name sends. A single character stands for itself.
    pub fn key(&self, name: &str) -> Result<String> {
        let arrow =
            |letter| format!("\x1b{}{letter}", if self.parser.screen().application_cursor() { 'O' } else { '[' });
        let lower = name.to_lowercase();
        let modified = |prefixes: &[&str]| {
            let rest = prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix))?;
            rest.bytes().next().filter(|_| rest.len() == 1)
        };
        let sent = match lower.as_str() {
            _ if name.chars().count() == 1 => Some(name.to_owned()),
            "up" => Some(arrow('A')),
            "down" => Some(arrow('B')),
            "right" => Some(arrow('C')),
            "left" => Some(arrow('D')),
            "home" => Some(arrow('H')),
            "end" => Some(arrow('F')),
            _ => {
                let control = || modified(&["c-", "ctrl-", "ctrl+", "^"]).map(|key| char::from(key & 0x1f).to_string());
                let alt = || modified(&["m-", "alt-", "alt+"]).map(|key| format!("\x1b{}", char::from(key)));
                let named = KEYS.iter().find(|(names, _)| names.split(' ').any(|known| known == lower));
                named.map(|(_, sent)| (*sent).to_owned()).or_else(control).or_else(alt)
            }
        };
        sent.with_context(|| {
            format!(
                "There is no key {name:?}. Use single characters, Enter, Tab, Escape, Space, Backspace, Delete, Up, \
                 Down, Left, Right, Home, End, PageUp, PageDown, F1 to F10, C-x or M-x. Put words in `text`."
            )
        })
    }
}

const KEYS: [(&str, &str); 19] = [
    ("enter return", "\r"),
    ("tab", "\t"),
    ("backtab", "\x1b[Z"),
    ("escape esc", "\x1b"),
    ("space", " "),
    ("backspace", "\x7f"),
    ("delete", "\x1b[3~"),
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
    ("f1", "\x1bOP"),
    ("f2", "\x1bOQ"),
    ("f3", "\x1bOR"),
    ("f4", "\x1bOS"),
    ("f5", "\x1b[15~"),
    ("f6", "\x1b[17~"),
    ("f7", "\x1b[18~"),
    ("f8", "\x1b[19~"),
    ("f9", "\x1b[20~"),
    ("f10", "\x1b[21~"),
];
