//! Tells an answer from the start of a sentence, in a dialog that single keys answer.
//!
//! A key that moves or switches acts at once. One that answers is held, and acts after a silence or on Enter. Any
//! other character, or one that follows a held key, turns the whole burst into text and takes back what its keys did.
//! The arrow keys pick an answer for Enter.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::effect::Effect;
use super::keymap::{Action, Keymap};
use super::view::{Gesture, Modal};

/// Longer than the gap between two letters at 20 words a minute.
const SILENCE: Duration = Duration::from_millis(750);
/// For an answer that reaches beyond the question.
const LONG_SILENCE: Duration = Duration::from_millis(1_300);

/// What a character key is to a dialog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyRole {
    /// It changes only what [`Modal::take_text`] puts back.
    Moves,
    Answers,
    Text,
}

impl KeyRole {
    /// The role that a gesture has in most dialogs.
    pub fn of(gesture: &Gesture) -> Self {
        use Action::*;
        match gesture {
            Gesture::Action(
                Allow | Always | AcceptEdits | Deny | Comment | Unconfined | EditProposal | Try | Accept | Cancel,
            ) => Self::Answers,
            Gesture::Action(_) => Self::Moves,
            _ => Self::Text,
        }
    }
}

/// What a dialog's frame shows of the answer that is about to be given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pending {
    #[default]
    Nothing,
    /// The arrow keys would pick an answer.
    Pickable,
    Picked(Action),
    /// The key, and its action if it has one.
    Held(char, Option<Action>),
}

#[derive(Default)]
pub struct Answering {
    /// The characters since the last silence.
    burst: String,
    /// When the burst ends.
    silent_at: Option<Instant>,
    /// What the last character of the burst will do then.
    held: Option<Gesture>,
    picked: Option<Action>,
}

impl Answering {
    /// Takes a key that is meant for `modal`, and the `gesture` that it stands for there.
    pub fn key(
        &mut self,
        modal: &mut dyn Modal,
        (key, gesture): (KeyEvent, Gesture),
        keys: &Keymap,
        now: Instant,
    ) -> Vec<Effect> {
        if !modal.takes_single_keys() {
            *self = Self::default();
            return modal.handle(gesture);
        }
        match key.code {
            KeyCode::Char(character) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => {
                self.character(modal, character, gesture, now)
            }
            _ => self.other_key(modal, key, gesture, keys),
        }
    }

    /// Several characters at once are always text.
    pub fn paste(&mut self, modal: &mut dyn Modal, text: String, now: Instant) -> Vec<Effect> {
        if !modal.takes_single_keys() {
            return modal.handle(Gesture::Paste(text));
        }
        self.extend_burst(modal, &text, now);
        modal.take_text(&std::mem::take(self).burst)
    }

    /// When [`Self::tick`] has an answer to give.
    pub fn deadline(&self) -> Option<Instant> {
        self.silent_at.filter(|_| self.held.is_some())
    }

    /// Call it only when no key is waiting to be read.
    pub fn tick(&mut self, modal: &mut dyn Modal, now: Instant) -> Vec<Effect> {
        let due = self.deadline().is_some_and(|deadline| now >= deadline);
        let held = due.then(|| std::mem::take(self).held).flatten();
        held.map(|gesture| modal.handle(gesture)).unwrap_or_default()
    }

    pub fn pending(&self, modal: &dyn Modal) -> Pending {
        match (self.held.as_ref().zip(self.burst.chars().last()), self.picked) {
            (Some((Gesture::Action(action), key)), _) => Pending::Held(key, Some(*action)),
            (Some((_, key)), _) => Pending::Held(key, None),
            (None, Some(action)) => Pending::Picked(action),
            (None, None) if pickable(modal).is_empty() => Pending::Nothing,
            (None, None) => Pending::Pickable,
        }
    }

    fn character(&mut self, modal: &mut dyn Modal, character: char, gesture: Gesture, now: Instant) -> Vec<Effect> {
        self.picked = None;
        // A key that is pressed again from impatience spells no word.
        if self.held.is_none() || !self.burst.ends_with(character) {
            let role = if self.held.is_some() { KeyRole::Text } else { modal.key_role(&gesture) };
            self.extend_burst(modal, character.encode_utf8(&mut [0; 4]), now);
            match role {
                KeyRole::Text => return modal.take_text(&std::mem::take(self).burst),
                KeyRole::Moves => {
                    self.silent_at = Some(now + SILENCE);
                    return modal.handle(gesture);
                }
                KeyRole::Answers => {}
            }
        }
        let lasts = matches!(gesture, Gesture::Action(Action::Always | Action::AcceptEdits | Action::Unconfined));
        self.silent_at = Some(now + if lasts { LONG_SILENCE } else { SILENCE });
        self.held = Some(gesture);
        Vec::new()
    }

    fn extend_burst(&mut self, modal: &mut dyn Modal, text: &str, now: Instant) {
        if self.held.is_none() && self.silent_at.is_none_or(|silent_at| now >= silent_at) {
            self.burst.clear();
            modal.save_state();
        }
        self.burst.push_str(text);
    }

    fn other_key(&mut self, modal: &mut dyn Modal, key: KeyEvent, gesture: Gesture, keys: &Keymap) -> Vec<Effect> {
        let Self { held, picked, .. } = std::mem::take(self);
        let is_held = held.is_some();
        let answers = pickable(modal);
        let picked = picked.and_then(|picked| answers.iter().position(|answer| *answer == picked));
        let is_free = !matches!(gesture, Gesture::Action(_)) && !answers.is_empty();
        let general = [Action::Accept, Action::Cancel, Action::Left, Action::Up, Action::Right, Action::Down];
        match (keys.find(key, &general), held) {
            (Some(Action::Accept), Some(held)) => return modal.handle(held),
            (Some(Action::Accept), None) if let Some(at) = picked => return modal.handle(Gesture::Action(answers[at])),
            (Some(Action::Cancel), _) if is_held => {}
            (Some(Action::Left | Action::Up), _) if is_free => {
                self.picked = Some(answers[picked.map_or(0, |at| at.saturating_sub(1))]);
            }
            (Some(Action::Right | Action::Down), _) if is_free => {
                self.picked = Some(answers[picked.map_or(0, |at| (at + 1).min(answers.len() - 1))]);
            }
            _ => return modal.handle(gesture),
        }
        Vec::new()
    }
}

/// The answers among the hints, unless the dialog has a use of its own for Enter.
fn pickable(modal: &dyn Modal) -> Vec<Action> {
    if !modal.takes_single_keys() || modal.actions().contains(&Action::Accept) {
        return Vec::new();
    }
    let actions = modal.hints().into_iter().map(|(action, _)| action);
    actions.filter(|action| modal.key_role(&Gesture::Action(*action)) == KeyRole::Answers).collect()
}
