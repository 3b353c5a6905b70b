//! One character or escape sequence, in the forms of xterm and of the kitty keyboard protocol.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::TerminalEvent;
use crate::tui::theme::Background;

const ESCAPE: u8 = 0x1b;
/// No sequence that we ask for is longer.
const MAX_SEQUENCE_BYTES: usize = 128;

pub enum Token {
    /// A character, a tab or a line end.
    Text,
    PasteStart,
    Event(TerminalEvent),
    Ignored,
}

/// The first token and its length, or `None` if it is cut short and the bytes are not `complete`.
pub fn token(bytes: &[u8], complete: bool) -> Option<(Token, usize)> {
    let found = match bytes {
        [ESCAPE, ESCAPE, ..] => Some((key(KeyCode::Esc, KeyModifiers::NONE), 1)),
        [ESCAPE] if complete => Some((key(KeyCode::Esc, KeyModifiers::NONE), 1)),
        [ESCAPE] => None,
        [ESCAPE, b'[' | b']' | b'O'] if !complete => None,
        [ESCAPE, b'[', b'M', rest @ ..] => rest.first_chunk().map(|report| (x10_mouse(*report), 6)),
        // The Linux console's F1 to F5.
        [ESCAPE, b'[', b'[', last @ b'A'..=b'E', ..] => Some((key(KeyCode::F(last - b'A' + 1), KeyModifiers::NONE), 4)),
        [ESCAPE, b'[', _, ..] => control_sequence(bytes),
        [ESCAPE, b']', b'0'..=b'9', ..] => osc_response(bytes),
        [ESCAPE, b'O', last, ..] => {
            Some((letter_key(*last).map_or(Token::Ignored, |code| key(code, KeyModifiers::NONE)), 3))
        }
        [ESCAPE, rest @ ..] => character(rest).map(|(c, length)| {
            let plain = if c.is_ascii_control() { control_key(c as u8) } else { KeyCode::Char(c).into() };
            (key(plain.code, plain.modifiers | KeyModifiers::ALT), length + 1)
        }),
        [b'\t' | b'\r' | b'\n', ..] => Some((Token::Text, 1)),
        [byte, ..] if byte.is_ascii_control() => Some((Token::Event(TerminalEvent::Key(control_key(*byte))), 1)),
        _ => character(bytes).map(|(c, length)| (if c.is_control() { Token::Ignored } else { Token::Text }, length)),
    };
    found.or_else(|| (complete || bytes.len() > MAX_SEQUENCE_BYTES).then_some((Token::Ignored, bytes.len())))
}

pub fn control_key(byte: u8) -> KeyEvent {
    let control = |c: u8| KeyEvent::new(KeyCode::Char(c.to_ascii_lowercase().into()), KeyModifiers::CONTROL);
    match byte {
        b'\r' => KeyCode::Enter.into(),
        b'\t' => KeyCode::Tab.into(),
        ESCAPE => KeyCode::Esc.into(),
        0x7f => KeyCode::Backspace.into(),
        0 => control(b' '),
        _ => control(byte | 0x40),
    }
}

fn key(code: KeyCode, modifiers: KeyModifiers) -> Token {
    Token::Event(TerminalEvent::Key(KeyEvent::new(code, modifiers)))
}

fn character(bytes: &[u8]) -> Option<(char, usize)> {
    let start = &bytes[..bytes.len().min(4)];
    match start.utf8_chunks().next()?.valid().chars().next() {
        Some(c) => Some((c, c.len_utf8())),
        None => str::from_utf8(start).err()?.error_len().map(|length| (char::REPLACEMENT_CHARACTER, length)),
    }
}

fn control_sequence(bytes: &[u8]) -> Option<(Token, usize)> {
    let end = 2 + bytes[2..].iter().position(|byte| !(b' '..=b'?').contains(byte))?;
    if bytes[end].is_ascii_control() {
        return Some((Token::Ignored, end));
    }
    let parameters = str::from_utf8(&bytes[2..end]).unwrap_or_default();
    Some((interpret(parameters, bytes[end]).unwrap_or(Token::Ignored), end + 1))
}

fn interpret(parameters: &str, last: u8) -> Option<Token> {
    let part = |index: usize, part: usize| -> Option<u32> {
        parameters.trim_start_matches('<').split(';').nth(index)?.split(':').nth(part)?.parse().ok()
    };
    let held = part(1, 0).unwrap_or(1).saturating_sub(1);
    let modifiers = modifiers(held & 1 != 0, held & 2 != 0, held & 4 != 0);
    let code = match (last, part(0, 0)) {
        (b'M' | b'm', Some(button)) if parameters.starts_with('<') => {
            return mouse(button, part(1, 0)?, part(2, 0)?, last == b'm');
        }
        (b'I' | b'O', None) => return Some(Token::Event(TerminalEvent::Focus(last == b'I'))),
        (b'Z', _) => return Some(key(KeyCode::Tab, KeyModifiers::SHIFT)),
        // With Super, Hyper or Meta held, it is no key of ours.
        _ if held & 0b11_1000 != 0 => return None,
        (b'~', Some(200)) => return Some(Token::PasteStart),
        (b'~', Some(27)) => code_point_key(part(2, 0)?)?,
        (b'~', Some(number)) => tilde_key(number)?,
        // On a layout without Latin letters, a shortcut uses the key's base-layout code.
        (b'u', Some(number @ 0x80..)) => code_point_key(part(0, 2).unwrap_or(number))?,
        (b'u', Some(number)) => code_point_key(part(0, 1).unwrap_or(number))?,
        (b'M', _) => return None,
        (_, None | Some(1)) => letter_key(last)?,
        _ => return None,
    };
    Some(key(code, modifiers))
}

fn modifiers(shift: bool, alt: bool, control: bool) -> KeyModifiers {
    let all = [(shift, KeyModifiers::SHIFT), (alt, KeyModifiers::ALT), (control, KeyModifiers::CONTROL)];
    all.into_iter().filter_map(|(held, modifier)| held.then_some(modifier)).collect()
}

fn letter_key(letter: u8) -> Option<KeyCode> {
    Some(match letter {
        b'A' => KeyCode::Up,
        b'B' => KeyCode::Down,
        b'C' => KeyCode::Right,
        b'D' => KeyCode::Left,
        b'F' => KeyCode::End,
        b'H' => KeyCode::Home,
        b'M' => KeyCode::Enter,
        b'P'..=b'S' => KeyCode::F(letter - b'P' + 1),
        _ => return None,
    })
}

fn tilde_key(number: u32) -> Option<KeyCode> {
    const FUNCTION_KEYS: [u32; 12] = [11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24];
    Some(match number {
        1 | 7 => KeyCode::Home,
        2 => KeyCode::Insert,
        3 => KeyCode::Delete,
        4 | 8 => KeyCode::End,
        5 => KeyCode::PageUp,
        6 => KeyCode::PageDown,
        _ => KeyCode::F(FUNCTION_KEYS.iter().position(|known| *known == number)? as u8 + 1),
    })
}

/// A key by its code point. The kitty protocol numbers the keypad in a private-use area.
fn code_point_key(number: u32) -> Option<KeyCode> {
    use KeyCode::{Delete, Down, End, Home, Insert, Left, PageDown, PageUp, Right, Up};
    Some(match number {
        9 | 13 | 27 | 127 => control_key(number as u8).code,
        57414 => KeyCode::Enter,
        57399..=57415 => KeyCode::Char("0123456789./*-+ =".chars().nth(number as usize - 57399)?),
        57417..=57426 => [Left, Right, Up, Down, PageUp, PageDown, Home, End, Insert, Delete][number as usize - 57417],
        0xe000..=0xf8ff => return None,
        _ => KeyCode::Char(char::from_u32(number).filter(|c| !c.is_control())?),
    })
}

fn mouse(button: u32, column: u32, row: u32, released: bool) -> Option<Token> {
    let which = [MouseButton::Left, MouseButton::Middle, MouseButton::Right].get(button as usize & 3).copied();
    let kind = match button & !0b1_1100 {
        64 => MouseEventKind::ScrollUp,
        65 => MouseEventKind::ScrollDown,
        66 => MouseEventKind::ScrollLeft,
        67 => MouseEventKind::ScrollRight,
        32..=34 => MouseEventKind::Drag(which?),
        0..=2 if !released => MouseEventKind::Down(which?),
        0..=3 => MouseEventKind::Up(which.unwrap_or(MouseButton::Left)),
        _ => return None,
    };
    let from_zero = |number: u32| u16::try_from(number.saturating_sub(1)).ok();
    let modifiers = modifiers(button & 4 != 0, button & 8 != 0, button & 16 != 0);
    Some(Token::Event(TerminalEvent::Mouse(MouseEvent {
        kind,
        column: from_zero(column)?,
        row: from_zero(row)?,
        modifiers,
    })))
}

/// The X10 mouse report, from a terminal that lacks SGR: three bytes, each offset by 32.
fn x10_mouse(report: [u8; 3]) -> Token {
    let [button, column, row] = report.map(|byte| u32::from(byte.saturating_sub(32)));
    mouse(button, column, row, false).unwrap_or(Token::Ignored)
}

fn osc_response(bytes: &[u8]) -> Option<(Token, usize)> {
    let end = 2 + bytes[2..].iter().position(|byte| matches!(*byte, 0x07 | ESCAPE))?;
    let length = if bytes[end] == ESCAPE { end + 1 + usize::from(*bytes.get(end + 1)? == b'\\') } else { end + 1 };
    let report = str::from_utf8(&bytes[2..end]).ok().and_then(|response| response.strip_prefix("11;"));
    let background = report.and_then(Background::from_report);
    Some((background.map_or(Token::Ignored, |background| Token::Event(TerminalEvent::Background(background))), length))
}
