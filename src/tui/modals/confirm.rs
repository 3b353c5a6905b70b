//! A question with a yes and a no.

use ratatui::layout::{Rect, Size};

use super::{SCROLLING, WIDTH, draw_rows, movement, paragraphs};
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::review::InlineInput;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

pub struct Confirm {
    title: &'static str,
    text: String,
    /// The words for yes and for no.
    answers: [&'static str; 2],
    on_yes: Vec<Effect>,
    top: usize,
    page: u16,
    overflows: bool,
    inline_input: Option<InlineInput<()>>,
    pub agreed: bool,
}

impl Confirm {
    pub fn new(title: &'static str, text: String, answers: [&'static str; 2], on_yes: Vec<Effect>) -> Self {
        Self { title, text, answers, on_yes, top: 0, overflows: false, page: 0, inline_input: None, agreed: false }
    }
}

impl Modal for Confirm {
    fn title(&self) -> String {
        self.title.into()
    }

    fn size(&self, available: Size) -> Size {
        let width = available.width.min(WIDTH);
        Size::new(
            width,
            (paragraphs(&self.text, width).len() + InlineInput::height(&self.inline_input)).min(available.height.into())
                as u16,
        )
    }

    fn takes_single_keys(&self) -> bool {
        self.inline_input.is_none()
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.inline_input = Some(InlineInput::stray(text));
        Vec::new()
    }
}

impl View for Confirm {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let area = InlineInput::draw(&mut self.inline_input, area, canvas);
        self.page = area.height;
        let rows = paragraphs(&self.text, area.width);
        self.overflows = rows.len() > area.height.into();
        draw_rows(&rows, &mut self.top, area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        let scrolling = SCROLLING.into_iter().filter(|_| self.overflows);
        self.inline_input
            .as_ref()
            .map_or_else(|| [Action::Allow, Action::Deny].into_iter().chain(scrolling).collect(), InlineInput::actions)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let own = || vec![(Action::Allow, self.answers[0]), (Action::Deny, self.answers[1])];
        self.inline_input.as_ref().map_or_else(own, InlineInput::hints)
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        if self.inline_input.is_some() {
            return InlineInput::handle_stray(&mut self.inline_input, &input);
        }
        self.top = self.top.saturating_add_signed(movement(&input, self.page));
        match input {
            InputEvent::Action(Action::Allow) => {
                self.agreed = true;
                std::iter::once(Effect::Close).chain(self.on_yes.drain(..)).collect()
            }
            InputEvent::Action(Action::Deny) => vec![Effect::Close],
            _ => Vec::new(),
        }
    }
}
