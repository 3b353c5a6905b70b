//! A text field at the bottom of a dialog, for a comment, a rule or a confirmation.

use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Span;
use ratatui::widgets::Widget;

use crate::tui::effect::Effect;
use crate::tui::field::Field;
use crate::tui::keymap::Action;
use crate::tui::text::clip;
use crate::tui::view::{Canvas, InputEvent};

/// The most rows of text that show at once.
const MAX_ROWS: usize = 6;

/// `P` says what the text is for. A dialog holds an `Option<InlineInput<P>>`, which takes the keyboard while it is there.
pub struct InlineInput<P> {
    pub purpose: P,
    pub field: Field,
    label: String,
    /// What Enter does, for the hint.
    verb: &'static str,
}

impl<P> InlineInput<P> {
    pub fn new(purpose: P, label: impl Into<String>, verb: &'static str, field: Field) -> Self {
        Self { purpose, field, label: label.into(), verb }
    }

    /// For the comment on a denial.
    pub fn denial(purpose: P, text: &str) -> Self {
        Self::new(purpose, "Deny, and say what to do instead:", "deny", Field::line(text))
    }

    pub fn actions(&self) -> Vec<Action> {
        vec![Action::Accept, Action::Cancel]
    }

    pub fn hints(&self) -> Vec<(Action, &'static str)> {
        vec![(Action::Accept, self.verb), (Action::Cancel, "back")]
    }

    /// Passes input to the field in `slot`. On Enter it closes, and returns its purpose and trimmed text.
    pub fn handle(slot: &mut Option<Self>, input: &InputEvent) -> Option<(P, String)> {
        match input {
            InputEvent::Action(Action::Accept) => {
                return slot
                    .take()
                    .map(|inline_input| (inline_input.purpose, inline_input.field.text().trim().to_owned()));
            }
            InputEvent::Action(Action::Cancel) => *slot = None,
            _ => slot.as_mut()?.field.handle(input),
        }
        None
    }

    /// The rows that the field in `slot` takes: its label, its lines, and one to wrap into.
    pub fn height(slot: &Option<Self>) -> usize {
        slot.as_ref().map_or(0, |inline_input| 1 + (inline_input.field.area.lines().len() + 1).min(MAX_ROWS))
    }

    /// Draws the field in `slot` at the bottom of `area`, and returns what is left above it.
    pub fn draw(slot: &mut Option<Self>, area: Rect, canvas: &mut Canvas) -> Rect {
        let text_rows = Self::height(slot).saturating_sub(1) as u16;
        let Some(inline_input) = slot else { return area };
        let heights = [Constraint::Fill(1), Constraint::Length(1), Constraint::Length(text_rows)];
        let [rest, label, text] = Layout::vertical(heights).areas(area);
        let label = label.inner(Margin::new(1, 0));
        Span::styled(clip(&inline_input.label, label.width.into()), canvas.theme.accent).render(label, canvas.buffer);
        let [marker, text] = Layout::horizontal([Constraint::Length(3), Constraint::Fill(1)]).areas(text);
        Span::styled(" › ", canvas.theme.accent).render(marker, canvas.buffer);
        inline_input.field.draw(text, canvas, "");
        rest
    }
}

impl InlineInput<()> {
    /// For text typed at a dialog that takes no comment.
    pub fn stray(text: &str) -> Self {
        Self::new((), "Words are no answer here:", "say no, and keep them as a draft", Field::line(text))
    }

    /// As [`InlineInput::handle`], for a field made by [`InlineInput::stray`].
    pub fn handle_stray(slot: &mut Option<Self>, input: &InputEvent) -> Vec<Effect> {
        Self::handle(slot, input).map(|((), text)| vec![Effect::Close, Effect::Draft(text)]).unwrap_or_default()
    }
}

/// An empty comment is none.
pub fn comment(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}
