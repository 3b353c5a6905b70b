//! Distinguishes a single-key answer to a dialog from the first letter of a typed sentence.
//!
//! Navigation keys act at once. An answer key is delayed until typing pauses or Enter is pressed. Any other character,
//! or one typed during that delay, turns the whole burst into text and undoes its navigation. The arrow keys pick an
//! answer for Enter.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::effect::Effect;
use super::keymap::{Action, Keymap};
use super::view::{InputEvent, Modal};

/// Longer than the gap between two letters at 20 words a minute.
const ANSWER_DELAY: Duration = Duration::from_millis(750);
/// For answers with lasting or wider effect, such as "always allow".
const LONG_ANSWER_DELAY: Duration = Duration::from_millis(1_300);

/// How a dialog treats a character key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyRole {
    /// Changes only state that [`Modal::take_text`] restores.
    Navigation,
    Answer,
    Text,
}

impl KeyRole {
    /// The default role of an input.
    pub fn of(input: &InputEvent) -> Self {
        use Action::*;
        match input {
            InputEvent::Action(
                Allow | Always | AcceptEdits | Deny | Comment | Unconfined | EditProposal | Try | Accept | Cancel,
            ) => Self::Answer,
            InputEvent::Action(_) => Self::Navigation,
            _ => Self::Text,
        }
    }
}

/// What a dialog's frame shows of the answer that is about to be given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PendingAnswer {
    #[default]
    Nothing,
    /// The arrow keys would pick an answer.
    Pickable,
    Picked(Action),
    /// The key, and its action if it has one.
    Delayed(char, Option<Action>),
}

#[derive(Default)]
pub struct KeyDebouncer {
    /// The characters typed since the last pause.
    burst: String,
    /// When the burst ends.
    burst_ends_at: Option<Instant>,
    /// The answer to give when the burst ends.
    delayed: Option<InputEvent>,
    picked: Option<Action>,
}

impl KeyDebouncer {
    /// Handles a key for `modal`, along with the input that the keymap resolved it to.
    pub fn key(
        &mut self,
        modal: &mut dyn Modal,
        (key, input): (KeyEvent, InputEvent),
        keys: &Keymap,
        now: Instant,
    ) -> Vec<Effect> {
        if !modal.takes_single_keys() {
            *self = Self::default();
            return modal.handle(input);
        }
        match key.code {
            KeyCode::Char(character) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => {
                self.character(modal, character, input, now)
            }
            _ => self.other_key(modal, key, input, keys),
        }
    }

    /// Several characters at once are always text.
    pub fn paste(&mut self, modal: &mut dyn Modal, text: String, now: Instant) -> Vec<Effect> {
        if !modal.takes_single_keys() {
            return modal.handle(InputEvent::Paste(text));
        }
        self.extend_burst(modal, &text, now);
        modal.take_text(&std::mem::take(self).burst)
    }

    /// When [`Self::tick`] has an answer to give.
    pub fn deadline(&self) -> Option<Instant> {
        self.burst_ends_at.filter(|_| self.delayed.is_some())
    }

    /// Call it only when no key is waiting to be read.
    pub fn tick(&mut self, modal: &mut dyn Modal, now: Instant) -> Vec<Effect> {
        let due = self.deadline().is_some_and(|deadline| now >= deadline);
        let delayed = due.then(|| std::mem::take(self).delayed).flatten();
        delayed.map(|input| modal.handle(input)).unwrap_or_default()
    }

    pub fn pending(&self, modal: &dyn Modal) -> PendingAnswer {
        match (self.delayed.as_ref().zip(self.burst.chars().last()), self.picked) {
            (Some((InputEvent::Action(action), key)), _) => PendingAnswer::Delayed(key, Some(*action)),
            (Some((_, key)), _) => PendingAnswer::Delayed(key, None),
            (None, Some(action)) => PendingAnswer::Picked(action),
            (None, None) if pickable(modal).is_empty() => PendingAnswer::Nothing,
            (None, None) => PendingAnswer::Pickable,
        }
    }

    fn character(&mut self, modal: &mut dyn Modal, character: char, input: InputEvent, now: Instant) -> Vec<Effect> {
        self.picked = None;
        // A repeat of the pending key is still an answer, not text.
        if self.delayed.is_none() || !self.burst.ends_with(character) {
            let role = if self.delayed.is_some() { KeyRole::Text } else { modal.key_role(&input) };
            self.extend_burst(modal, character.encode_utf8(&mut [0; 4]), now);
            match role {
                KeyRole::Text => return modal.take_text(&std::mem::take(self).burst),
                KeyRole::Navigation => {
                    self.burst_ends_at = Some(now + ANSWER_DELAY);
                    return modal.handle(input);
                }
                KeyRole::Answer => {}
            }
        }
        let is_lasting = matches!(input, InputEvent::Action(Action::Always | Action::AcceptEdits | Action::Unconfined));
        self.burst_ends_at = Some(now + if is_lasting { LONG_ANSWER_DELAY } else { ANSWER_DELAY });
        self.delayed = Some(input);
        Vec::new()
    }

    fn extend_burst(&mut self, modal: &mut dyn Modal, text: &str, now: Instant) {
        if self.delayed.is_none() && self.burst_ends_at.is_none_or(|burst_ends_at| now >= burst_ends_at) {
            self.burst.clear();
            modal.save_state();
        }
        self.burst.push_str(text);
    }

    fn other_key(&mut self, modal: &mut dyn Modal, key: KeyEvent, input: InputEvent, keys: &Keymap) -> Vec<Effect> {
        let Self { delayed, picked, .. } = std::mem::take(self);
        let is_delayed = delayed.is_some();
        let answers = pickable(modal);
        let picked = picked.and_then(|picked| answers.iter().position(|answer| *answer == picked));
        let is_free = !matches!(input, InputEvent::Action(_)) && !answers.is_empty();
        let general = [Action::Accept, Action::Cancel, Action::Left, Action::Up, Action::Right, Action::Down];
        match (keys.find(key, &general), delayed) {
            (Some(Action::Accept), Some(delayed)) => return modal.handle(delayed),
            (Some(Action::Accept), None) if let Some(at) = picked => {
                return modal.handle(InputEvent::Action(answers[at]));
            }
            (Some(Action::Cancel), _) if is_delayed => {}
            (Some(Action::Left | Action::Up), _) if is_free => {
                self.picked = Some(answers[picked.map_or(0, |at| at.saturating_sub(1))]);
            }
            (Some(Action::Right | Action::Down), _) if is_free => {
                self.picked = Some(answers[picked.map_or(0, |at| (at + 1).min(answers.len() - 1))]);
            }
            _ => return modal.handle(input),
        }
        Vec::new()
    }
}

/// The answers that the arrow keys can pick. There are none if the dialog binds Enter itself.
fn pickable(modal: &dyn Modal) -> Vec<Action> {
    if !modal.takes_single_keys() || modal.actions().contains(&Action::Accept) {
        return Vec::new();
    }
    let actions = modal.hints().into_iter().map(|(action, _)| action);
    actions.filter(|action| modal.key_role(&InputEvent::Action(*action)) == KeyRole::Answer).collect()
}
