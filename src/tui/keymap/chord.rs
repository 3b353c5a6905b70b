//! One key with its modifiers, as written in settings and as shown in hints.

use std::fmt;
use std::str::FromStr;

use anyhow::anyhow;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const MODIFIERS: [(&str, KeyModifiers); 3] =
    [("Ctrl", KeyModifiers::CONTROL), ("Alt", KeyModifiers::ALT), ("Shift", KeyModifiers::SHIFT)];

/// The name in settings, the label on screen, and the key.
const NAMED: [(&str, &str, KeyCode); 15] = [
    ("enter", "Enter", KeyCode::Enter),
    ("tab", "Tab", KeyCode::Tab),
    ("esc", "Esc", KeyCode::Esc),
    ("space", "Space", KeyCode::Char(' ')),
    ("backspace", "Backspace", KeyCode::Backspace),
    ("delete", "Del", KeyCode::Delete),
    ("insert", "Ins", KeyCode::Insert),
    ("up", "↑", KeyCode::Up),
    ("down", "↓", KeyCode::Down),
    ("left", "←", KeyCode::Left),
    ("right", "→", KeyCode::Right),
    ("home", "Home", KeyCode::Home),
    ("end", "End", KeyCode::End),
    ("pageup", "PgUp", KeyCode::PageUp),
    ("pagedown", "PgDn", KeyCode::PageDown),
];

/// Normalised, since terminals disagree on whether a capital or a back-tab comes with Shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chord {
    code: KeyCode,
    modifiers: KeyModifiers,
}

impl From<KeyEvent> for Chord {
    fn from(KeyEvent { code, modifiers, .. }: KeyEvent) -> Self {
        match code {
            KeyCode::BackTab => Self { code: KeyCode::Tab, modifiers: modifiers | KeyModifiers::SHIFT },
            KeyCode::Char(c) if modifiers.contains(KeyModifiers::SHIFT) => {
                Self { code: KeyCode::Char(c.to_ascii_uppercase()), modifiers: modifiers - KeyModifiers::SHIFT }
            }
            _ => Self { code, modifiers },
        }
    }
}

impl FromStr for Chord {
    type Err = anyhow::Error;

    fn from_str(written: &str) -> anyhow::Result<Self> {
        let mut modifiers = KeyModifiers::NONE;
        let mut rest = written.trim();
        while let Some((first, after)) = rest.split_once('+')
            && let Some((_, modifier)) = MODIFIERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(first))
        {
            modifiers |= *modifier;
            rest = after;
        }
        let named = NAMED.iter().find(|(name, ..)| name.eq_ignore_ascii_case(rest)).map(|(.., code)| *code);
        let number = rest.strip_prefix(['f', 'F']).and_then(|number| number.parse().ok());
        let function = number.filter(|number| (1..=12).contains(number)).map(KeyCode::F);
        // "Ctrl+K" is how people write Ctrl and the K key, without Shift.
        let character = rest.parse().ok().map(|c: char| if modifiers.is_empty() { c } else { c.to_ascii_lowercase() });
        let code = named.or(function).or(character.map(KeyCode::Char)).ok_or_else(|| {
            anyhow!("{written:?} is not a key; write keys like \"ctrl+k\", \"alt+enter\", \"f5\" or \"y\"")
        })?;
        Ok(KeyEvent { code, modifiers, ..KeyEvent::from(code) }.into())
    }
}

impl fmt::Display for Chord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, _) in MODIFIERS.iter().filter(|(_, modifier)| self.modifiers.contains(*modifier)) {
            write!(f, "{name}+")?;
        }
        match (NAMED.iter().find(|(.., code)| *code == self.code), self.code) {
            (Some((_, label, _)), _) => f.write_str(label),
            (None, KeyCode::Char(c)) if !self.modifiers.is_empty() => write!(f, "{}", c.to_ascii_uppercase()),
            (None, code) => write!(f, "{code}"),
        }
    }
}
