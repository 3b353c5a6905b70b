//! A question with a yes and a no.

use ratatui::layout::{Rect, Size};

use super::{SCROLLING, WIDTH, draw_rows, movement, paragraphs};
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::view::{Canvas, Gesture, Modal, View};

pub struct Confirm {
    title: &'static str,
    text: String,
    /// The words for yes and for no.
    answers: [&'static str; 2],
    on_yes: Vec<Effect>,
    top: usize,
    page: u16,
    pub agreed: bool,
}

impl Confirm {
    pub fn new(title: &'static str, text: String, answers: [&'static str; 2], on_yes: Vec<Effect>) -> Self {
        Self { title, text, answers, on_yes, top: 0, page: 0, agreed: false }
    }
}

impl Modal for Confirm {
    fn title(&self) -> String {
        self.title.into()
    }

    fn size(&self, room: Size) -> Size {
        let width = room.width.min(WIDTH);
        Size::new(width, paragraphs(&self.text, width).len().min(room.height.into()) as u16)
    }
}

impl View for Confirm {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        self.page = area.height;
        draw_rows(&paragraphs(&self.text, area.width), &mut self.top, area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        [[Action::Allow, Action::Deny].as_slice(), &SCROLLING].concat()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        vec![(Action::Allow, self.answers[0]), (Action::Deny, self.answers[1])]
    }

    fn handle(&mut self, gesture: Gesture) -> Vec<Effect> {
        self.top = self.top.saturating_add_signed(movement(&gesture, self.page));
        match gesture {
            Gesture::Action(Action::Allow) => {
                self.agreed = true;
                std::iter::once(Effect::Close).chain(self.on_yes.drain(..)).collect()
            }
            Gesture::Action(Action::Deny) => vec![Effect::Close],
            _ => Vec::new(),
        }
    }
}
