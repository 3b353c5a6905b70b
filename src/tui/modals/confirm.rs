//! A question with a yes and a no.

use ratatui::layout::{Rect, Size};

use super::{SCROLLING, WIDTH, draw_rows, movement, paragraphs};
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::review::Entry;
use crate::tui::view::{Canvas, Gesture, Modal, View};

pub struct Confirm {
    title: &'static str,
    text: String,
    /// The words for yes and for no.
    answers: [&'static str; 2],
    on_yes: Vec<Effect>,
    top: usize,
    page: u16,
    overflows: bool,
    entry: Option<Entry<()>>,
    pub agreed: bool,
}

impl Confirm {
    pub fn new(title: &'static str, text: String, answers: [&'static str; 2], on_yes: Vec<Effect>) -> Self {
        Self { title, text, answers, on_yes, top: 0, overflows: false, page: 0, entry: None, agreed: false }
    }
}

impl Modal for Confirm {
    fn title(&self) -> String {
        self.title.into()
    }

    fn size(&self, room: Size) -> Size {
        let width = room.width.min(WIDTH);
        Size::new(
            width,
            (paragraphs(&self.text, width).len() + Entry::height(&self.entry)).min(room.height.into()) as u16,
        )
    }

    fn takes_single_keys(&self) -> bool {
        self.entry.is_none()
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.entry = Some(Entry::stray(text));
        Vec::new()
    }
}

impl View for Confirm {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let area = Entry::draw(&mut self.entry, area, canvas);
        self.page = area.height;
        let rows = paragraphs(&self.text, area.width);
        self.overflows = rows.len() > area.height.into();
        draw_rows(&rows, &mut self.top, area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        let scrolling = SCROLLING.into_iter().filter(|_| self.overflows);
        self.entry
            .as_ref()
            .map_or_else(|| [Action::Allow, Action::Deny].into_iter().chain(scrolling).collect(), Entry::actions)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let own = || vec![(Action::Allow, self.answers[0]), (Action::Deny, self.answers[1])];
        self.entry.as_ref().map_or_else(own, Entry::hints)
    }

    fn handle(&mut self, gesture: Gesture) -> Vec<Effect> {
        if self.entry.is_some() {
            return Entry::handle_stray(&mut self.entry, &gesture);
        }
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
