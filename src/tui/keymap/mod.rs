//! Which key does what: the table of actions, with the user's `[keys]` laid over it.

mod actions;
mod chord;

use std::collections::BTreeMap;

pub use actions::{Action, TABLE};
use anyhow::{Context, Result, anyhow};
use chord::Chord;
use crossterm::event::{KeyEvent, KeyModifiers};

use super::view::InputEvent;

#[derive(Clone)]
pub struct Keymap {
    /// Indexed by [`Action`].
    chords: Vec<Vec<Chord>>,
}

impl Keymap {
    pub fn new(rebound: &BTreeMap<String, Vec<String>>) -> Result<Self> {
        let mut keymap = Self::default();
        for (name, keys) in rebound {
            let row = TABLE.iter().find(|row| row.name == name).ok_or_else(|| unknown_action(name))?;
            let chords: Result<_> = keys.iter().map(|key| key.parse()).collect();
            keymap.chords[row.action as usize] = chords.with_context(|| format!("in the setting keys.{name}"))?;
        }
        Ok(keymap)
    }

    /// The first of `actions` that `key` is bound to.
    pub fn find(&self, key: KeyEvent, actions: &[Action]) -> Option<Action> {
        let chord = Chord::from(key);
        actions.iter().copied().find(|action| self.chords[*action as usize].contains(&chord))
    }

    /// Resolves `key` for a view that takes `actions`: to one of those, else to a text edit, else to the raw key.
    pub fn resolve(&self, key: KeyEvent, actions: &[Action]) -> InputEvent {
        let edit = |key: KeyEvent| {
            let edits = TABLE.iter().filter(|row| row.group == "Editing").map(|row| row.action);
            let mut edits = edits.chain([Action::Newline, Action::Previous, Action::Next]);
            edits.find(|action| self.chords[*action as usize].contains(&key.into())).map(InputEvent::Edit)
        };
        // Shift is often still down from a capital.
        let unshifted = KeyEvent { modifiers: key.modifiers - KeyModifiers::SHIFT, ..key };
        let own = self.find(key, actions).map(InputEvent::Action);
        own.or_else(|| edit(key)).or_else(|| edit(unshifted)).unwrap_or(InputEvent::Key(key))
    }

    /// The action's first key as it is shown, such as "Ctrl+O". Empty if it has none.
    pub fn label(&self, action: Action) -> String {
        self.labels(action).next().unwrap_or_default()
    }

    pub fn labels(&self, action: Action) -> impl Iterator<Item = String> {
        self.chords[action as usize].iter().map(Chord::to_string)
    }
}

impl Default for Keymap {
    fn default() -> Self {
        Self { chords: TABLE.iter().map(|row| row.keys.iter().filter_map(|key| key.parse().ok()).collect()).collect() }
    }
}

fn unknown_action(name: &str) -> anyhow::Error {
    let nearest = TABLE.iter().map(|row| row.name).min_by_key(|known| strsim::levenshtein(known, name));
    anyhow!("the setting keys.{name} names no action; the nearest is keys.{}", nearest.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyCode;

    use super::*;

    fn rebound(name: &str, key: &str) -> Result<Keymap> {
        Keymap::new(&BTreeMap::from([(name.to_owned(), vec![key.to_owned()])]))
    }

    #[test]
    fn every_default_key_parses_and_every_name_is_unique() {
        let keymap = Keymap::default();
        for row in TABLE {
            assert_eq!(keymap.labels(row.action).count(), row.keys.len(), "{}", row.name);
            assert_eq!(TABLE.iter().filter(|other| other.name == row.name).count(), 1, "{}", row.name);
        }
    }

    #[test]
    fn the_manual_names_every_action() {
        let manual = include_str!("../../../docs/interface.md");
        assert_eq!(TABLE.iter().map(|row| row.name).find(|name| !manual.contains(&format!("`{name}`"))), None);
    }

    #[test]
    fn rebinding_replaces_the_default_keys() {
        let keymap = rebound("palette", "Ctrl+K").unwrap();
        let control = |c| KeyEvent::new(KeyCode::Char(c), KeyModifiers::CONTROL);
        assert_eq!(keymap.find(control('k'), &[Action::Palette]), Some(Action::Palette));
        assert_eq!(keymap.find(control('p'), &[Action::Palette]), None);
        assert_eq!(keymap.label(Action::Palette), "Ctrl+K");
    }

    #[test]
    fn mistakes_name_the_setting_and_the_way_out() {
        let message = |name, key| format!("{:#}", rebound(name, key).err().unwrap());
        assert!(message("pallete", "f9").contains("the nearest is keys.palette"));
        assert!(message("palette", "hyper+k").contains("keys.palette: \"hyper+k\" is not a key"));
    }
}
