//! Turns the terminal's bytes into keys, pastes, mouse events and query responses.
//!
//! crossterm's own reader is not used: it takes the response to a colour query for typing, and cannot tell when bytes
//! arrived together, which is the only sign of a paste when the terminal lacks bracketed paste. Text with a line end
//! inside it is such a paste, and goes on until the bytes pause. A line end right after text is buffered briefly, to
//! see whether more follows. Everything else is emitted at once, a lone Esc included.

mod sequence;

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, MouseEvent};
use sequence::Token;

use crate::sys::text::sanitize;
use crate::tui::theme::Background;

pub const MAX_PASTE_BYTES: usize = 4 << 20;

/// Nobody types two keys this close together.
const BURST_INTERVAL: Duration = Duration::from_millis(8);
/// How long the rest of an escape sequence, or of an unbracketed paste, may take.
const SEQUENCE_TIMEOUT: Duration = Duration::from_millis(50);
/// How long a bracketed paste may stall before it is ended without its closing sequence.
const PASTE_TIMEOUT: Duration = Duration::from_secs(2);
/// Unbracketed text of this length is a paste, even on one line.
const LONG_BURST_BYTES: usize = 512;
const PASTE_END: &[u8] = b"\x1b[201~";

#[derive(Clone, Debug, PartialEq)]
pub enum TerminalEvent {
    Key(KeyEvent),
    /// Several characters at once: a short paste, an input method, or typing over a slow link.
    Burst(String),
    Paste(String),
    PasteTooLarge,
    Mouse(MouseEvent),
    Focus(bool),
    Background(Background),
    /// The screen must be drawn whole.
    Resized,
    /// A signal, or the loss of the terminal, with the exit code for it.
    Exit(u8),
}

#[derive(Default)]
pub struct Decoder {
    /// Bytes that are not a whole token yet.
    unread: Vec<u8>,
    /// Text, with its line ends and tabs, that is not passed on yet.
    text: Vec<u8>,
    bracketed: bool,
    last_text: Option<Instant>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8], now: Instant) -> Vec<TerminalEvent> {
        let is_recent = self.last_text.is_some_and(|at| now - at < BURST_INTERVAL);
        let is_idle = !is_recent && !self.bracketed && self.unread.is_empty() && self.text.is_empty();
        // A slow link or a busy machine joins Enter and the next key. A paste would bring more at once.
        if let [b'\r', key @ ..] = bytes
            && is_idle
            && str::from_utf8(key).is_ok_and(|key| key.parse().is_ok_and(|key: char| !key.is_control()))
        {
            return [self.push(b"\r", now), self.push(key, now)].concat();
        }
        let mut out = Vec::new();
        let lone_escape = !self.bracketed && self.unread.is_empty() && matches!(bytes, b"\x1b" | b"\x1b\x1b");
        self.unread.extend(bytes);
        self.read(lone_escape, &mut out);

        let follows_text = is_recent || self.text.len() > 1;
        let may_go_on =
            self.bracketed || self.is_paste() || (follows_text && self.text.last().is_some_and(is_line_end));
        if !self.text.is_empty() {
            self.last_text = Some(now);
        }
        if !may_go_on {
            self.emit_text(&mut out);
        }
        out
    }

    /// How long to wait for more bytes before calling [`Self::flush`]. `None` while nothing is buffered.
    pub fn flush_timeout(&self) -> Option<Duration> {
        if self.bracketed {
            Some(PASTE_TIMEOUT)
        } else if self.is_paste() || !self.unread.is_empty() {
            Some(SEQUENCE_TIMEOUT)
        } else {
            (!self.text.is_empty()).then_some(BURST_INTERVAL)
        }
    }

    pub fn flush(&mut self) -> Vec<TerminalEvent> {
        let mut out = Vec::new();
        if self.bracketed {
            self.unread.clear();
        }
        self.read(true, &mut out);
        self.emit_text(&mut out);
        out
    }

    /// With `complete`, no more bytes are expected, so an Esc at the end is the key.
    fn read(&mut self, complete: bool, out: &mut Vec<TerminalEvent>) {
        let unread = std::mem::take(&mut self.unread);
        let mut rest = unread.as_slice();
        while !rest.is_empty() {
            let (token, length) = match rest {
                _ if !self.bracketed => match sequence::token(rest, complete) {
                    Some(found) => found,
                    None => break,
                },
                _ if rest.starts_with(PASTE_END) => (Token::Ignored, PASTE_END.len()),
                _ if PASTE_END.starts_with(rest) => break,
                _ => (Token::Text, 1),
            };
            let (taken, after) = rest.split_at(length);
            rest = after;
            match token {
                Token::Text if self.text.len() > MAX_PASTE_BYTES => {}
                Token::Text => self.text.extend(taken),
                // Colours in a pasted log are not keys, and do not end the paste.
                Token::Ignored if !self.bracketed => {}
                other => {
                    self.emit_text(out);
                    self.bracketed = matches!(other, Token::PasteStart);
                    if let Token::Event(incoming) = other {
                        out.push(incoming);
                    }
                }
            }
        }
        self.unread = rest.to_vec();
    }

    /// Whether the buffered text is an unbracketed paste: long, or with something after a line end.
    fn is_paste(&self) -> bool {
        self.text.len() >= LONG_BURST_BYTES
            || self.text.iter().skip_while(|byte| !is_line_end(byte)).any(|byte| !is_line_end(byte))
    }

    fn emit_text(&mut self, out: &mut Vec<TerminalEvent>) {
        let pasted = self.is_paste() | std::mem::take(&mut self.bracketed);
        let bytes = std::mem::take(&mut self.text);
        let text = String::from_utf8_lossy(&bytes);
        if bytes.len() > MAX_PASTE_BYTES {
            out.push(TerminalEvent::PasteTooLarge);
        } else if pasted {
            out.push(TerminalEvent::Paste(sanitize(&text).into_owned()));
        } else {
            // Tabs and line ends at the end were pressed after the text.
            let typed = text.trim_end_matches(['\r', '\n', '\t']);
            match typed.parse() {
                Ok(only) => out.push(TerminalEvent::Key(KeyCode::Char(only).into())),
                Err(_) if typed.is_empty() => {}
                Err(_) => out.push(TerminalEvent::Burst(sanitize(typed).into_owned())),
            }
            out.extend(text.bytes().skip(typed.len()).map(|byte| TerminalEvent::Key(sequence::control_key(byte))));
        }
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

#[cfg(test)]
mod tests {
    use crossterm::event::{KeyModifiers, MouseButton, MouseEventKind};
    use proptest::prelude::*;

    use super::*;

    /// What the reads give when they come `gap_ms` apart, and what is left for the pause after them.
    fn decode(reads: &[&[u8]], gap_ms: u64) -> (Vec<TerminalEvent>, Vec<TerminalEvent>) {
        let mut decoder = Decoder::default();
        let mut out = Vec::new();
        let mut now = Instant::now();
        let gap = Duration::from_millis(gap_ms);
        for bytes in reads {
            if decoder.flush_timeout().is_some_and(|wait| wait < gap) {
                out.extend(decoder.flush());
            }
            now += gap;
            out.extend(decoder.push(bytes, now));
        }
        (out, decoder.flush())
    }

    fn key(code: KeyCode, modifiers: KeyModifiers) -> TerminalEvent {
        TerminalEvent::Key(KeyEvent::new(code, modifiers))
    }

    #[test]
    fn enter_and_one_key_that_arrive_together_are_no_paste_unless_they_follow_text() {
        let mut decoder = Decoder::default();
        let now = Instant::now();
        let keys = [KeyCode::Enter, KeyCode::Char('é')].map(|code| TerminalEvent::Key(code.into()));
        assert_eq!(decoder.push("\ré".as_bytes(), now), keys);
        assert_eq!(decoder.push(b"\ry", now), []);
        assert_eq!(decoder.flush(), [TerminalEvent::Paste("\ny".into())]);
    }

    #[test]
    fn keys_and_answers_are_passed_on_at_once() {
        let plain = |code| key(code, KeyModifiers::NONE);
        let click = MouseEventKind::Down(MouseButton::Left);
        let cases = [
            ("\x1b", plain(KeyCode::Esc)),
            ("\x1b[27u", plain(KeyCode::Esc)),
            ("\r", plain(KeyCode::Enter)),
            ("ж", plain(KeyCode::Char('ж'))),
            ("\x1bOP", plain(KeyCode::F(1))),
            ("\x1b[17~", plain(KeyCode::F(6))),
            ("\x1b[57414u", plain(KeyCode::Enter)),
            ("\n", key(KeyCode::Char('j'), KeyModifiers::CONTROL)),
            ("\x1b[1089::99;5u", key(KeyCode::Char('c'), KeyModifiers::CONTROL)),
            ("\x1b[1;5D", key(KeyCode::Left, KeyModifiers::CONTROL)),
            ("\x1b2", key(KeyCode::Char('2'), KeyModifiers::ALT)),
            ("\x1b\r", key(KeyCode::Enter, KeyModifiers::ALT)),
            ("\x1b[Z", key(KeyCode::Tab, KeyModifiers::SHIFT)),
            ("\x1b[13;2u", key(KeyCode::Enter, KeyModifiers::SHIFT)),
            ("\x1b[27;2;13~", key(KeyCode::Enter, KeyModifiers::SHIFT)),
            ("\x1b[O", TerminalEvent::Focus(false)),
            ("\x1b]11;rgb:ffff/ffff/f0f0\x1b\\", TerminalEvent::Background(Background::Light)),
            ("你好", TerminalEvent::Burst("你好".into())),
            (
                "\x1b[<0;5;2M",
                TerminalEvent::Mouse(MouseEvent { kind: click, column: 4, row: 1, modifiers: KeyModifiers::NONE }),
            ),
        ];
        for (bytes, expected) in cases {
            assert_eq!(decode(&[bytes.as_bytes()], 100), (vec![expected], vec![]), "{bytes:?}");
        }
    }

    #[test]
    fn a_paste_is_the_same_wherever_it_is_cut() {
        let bytes = "\x1b[200~one\r\n\x1b[31m二\rthree\r\x1b[201~".as_bytes();
        for cut in 2..bytes.len() {
            let (first, second) = bytes.split_at(cut);
            assert_eq!(decode(&[first, second], 20).0, [TerminalEvent::Paste("one\n二\nthree\n".into())], "{cut}");
        }
    }

    #[test]
    fn no_line_end_inside_an_unmarked_paste_is_a_key() {
        let bytes = b"one\rtwo\rthree\r";
        for size in 1..=bytes.len() {
            let (early, late) = decode(&bytes.chunks(size).collect::<Vec<_>>(), 1);
            let text = |incoming| match incoming {
                TerminalEvent::Burst(text) | TerminalEvent::Paste(text) => text,
                TerminalEvent::Key(KeyEvent { code: KeyCode::Char(c), .. }) => c.to_string(),
                other => panic!("{other:?} in reads of {size}"),
            };
            assert_eq!(early.into_iter().chain(late).map(text).collect::<String>(), "one\ntwo\nthree\n");
        }
    }

    #[test]
    fn enter_right_behind_one_line_still_sends_it() {
        let enter = key(KeyCode::Enter, KeyModifiers::NONE);
        assert_eq!(decode(&[b"hi\r"], 100), (vec![], vec![TerminalEvent::Burst("hi".into()), enter]));
    }

    #[test]
    fn a_paste_past_the_limit_is_refused() {
        let body = vec![b'x'; MAX_PASTE_BYTES + 9];
        assert_eq!(decode(&[b"\x1b[200~", &body, PASTE_END], 1).0, [TerminalEvent::PasteTooLarge]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_key_gets_through_after_any_bytes(noise in prop::collection::vec(
            prop_oneof![any::<u8>(), prop::sample::select(b"\x1b\x1b[[]O<;;:012~uM\r".to_vec())], 0..60,
        )) {
            let (out, _) = decode(&[&noise, b"x"], 5_000);
            prop_assert_eq!(out.last(), Some(&key(KeyCode::Char('x'), KeyModifiers::NONE)));
        }
    }
}
