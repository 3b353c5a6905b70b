//! The first step of a rewind: which prompt to go back to.

use std::sync::Arc;

use crossterm::event::MouseEventKind;
use ratatui::layout::{Rect, Size};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::full_width;
use super::restore::RestoreDialog;
use super::scroller::Scroller;
use crate::protocol::Seq;
use crate::sys::text::one_line;
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::text::clip;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

const MAX_ROWS: usize = 12;
const PROMPT_CHARS: usize = 300;

/// What the user said to start a turn.
#[derive(Clone, Debug)]
pub struct UserPrompt {
    pub turn: Seq,
    pub text: Arc<str>,
}

pub struct PromptPicker {
    /// Each with its text as one line.
    prompts: Vec<(UserPrompt, String)>,
    cursor: usize,
    scroller: Scroller,
}

impl PromptPicker {
    pub fn new(prompts: Vec<UserPrompt>) -> Self {
        let listed = |prompt: UserPrompt| (prompt.clone(), one_line(&prompt.text, PROMPT_CHARS));
        let cursor = prompts.len().saturating_sub(1);
        Self { prompts: prompts.into_iter().map(listed).collect(), cursor, scroller: Scroller::default() }
    }
}

impl Modal for PromptPicker {
    fn title(&self) -> String {
        "Rewind to before which prompt?".into()
    }

    fn size(&self, available: Size) -> Size {
        full_width(available, self.prompts.len().clamp(1, MAX_ROWS))
    }
}

impl View for PromptPicker {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let digits = self.prompts.len().to_string().len();
        let row = |(index, (_, text)): (usize, &(UserPrompt, String))| {
            let (pointer, style) =
                if index == self.cursor { ('›', canvas.theme.accent.bold()) } else { (' ', Style::new()) };
            let text = clip(text, Scroller::columns(area.width).saturating_sub(digits + 4));
            Line::from(Span::styled(format!("{pointer} {:>digits$}. {text}", index + 1), style))
        };
        let rows: Vec<_> = self.prompts.iter().enumerate().map(row).collect();
        self.scroller.draw_showing(&rows, Some(self.cursor..self.cursor + 1), area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        use Action::*;
        vec![Accept, Cancel, Up, Down, PageUp, PageDown, Top, Bottom]
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        vec![(Action::Accept, "preview"), (Action::Up, "earlier"), (Action::Cancel, "cancel")]
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        let rows = match input {
            InputEvent::Action(Action::Cancel) => return vec![Effect::Close],
            InputEvent::Action(Action::Accept) => {
                let chosen = self.prompts.get(self.cursor).map(|(prompt, _)| RestoreDialog::rewind(prompt.clone()));
                return [Effect::Close]
                    .into_iter()
                    .chain(chosen.map(|dialog| Effect::Open(Box::new(dialog))))
                    .collect();
            }
            InputEvent::Action(Action::Up) => -1,
            InputEvent::Action(Action::Down) => 1,
            InputEvent::Action(Action::PageUp) => 1 - MAX_ROWS as isize,
            InputEvent::Action(Action::PageDown) => MAX_ROWS as isize - 1,
            InputEvent::Action(Action::Top) => isize::MIN,
            InputEvent::Action(Action::Bottom) => isize::MAX,
            InputEvent::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => -1,
            InputEvent::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => 1,
            _ => 0,
        };
        self.cursor = self.cursor.saturating_add_signed(rows).min(self.prompts.len().saturating_sub(1));
        Vec::new()
    }
}
