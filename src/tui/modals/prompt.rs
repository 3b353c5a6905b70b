//! A dialog with a text field.

use ratatui::layout::{Rect, Size};

use super::{WIDTH, draw_intro, intro_rows};
use crate::sys::text::sanitize;
use crate::tui::effect::{Effect, Fetched};
use crate::tui::field::Field;
use crate::tui::keymap::Action;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

pub struct TextPrompt {
    title: String,
    intro: String,
    field: Field,
    /// Whether the answer is a text of several lines, which the user's editor can take over.
    long: bool,
    pub answer: Option<String>,
}

impl TextPrompt {
    pub fn secret(title: String, intro: String) -> Self {
        Self { title, intro, field: Field::secret(), long: false, answer: None }
    }

    pub fn text(title: String, draft: &str) -> Self {
        Self { title, intro: String::new(), field: Field::lines(&sanitize(draft)), long: true, answer: None }
    }
}

impl Modal for TextPrompt {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn size(&self, available: Size) -> Size {
        let width = available.width.min(WIDTH);
        Size::new(width, if self.long { available.height.min(24) } else { intro_rows(&self.intro, width) + 2 })
    }
}

impl View for TextPrompt {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let above = intro_rows(&self.intro, area.width).min(area.height - 1);
        draw_intro(&self.intro, Rect { height: above, ..area }, canvas);
        self.field.draw(Rect { y: area.y + above, height: area.height - above, ..area }, canvas, "Type or paste here");
    }

    fn actions(&self) -> Vec<Action> {
        self.hints().into_iter().map(|(action, _)| action).collect()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let mut hints = vec![(Action::Accept, "save"), (Action::Cancel, "back")];
        hints.extend([(Action::Newline, "new line"), (Action::Editor, "editor")].into_iter().filter(|_| self.long));
        hints
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        match input {
            InputEvent::Action(Action::Accept) if !self.field.text().trim().is_empty() => {
                self.answer = Some(self.field.text().trim().to_owned());
                return vec![Effect::Close];
            }
            InputEvent::Action(Action::Cancel) => return vec![Effect::Close],
            InputEvent::Action(Action::Editor) => {
                return vec![Effect::Edit { text: self.field.text(), name: "text.md".into() }];
            }
            InputEvent::Action(Action::Newline) => self.field.insert("\n"),
            other => self.field.handle(&other),
        }
        Vec::new()
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        if let Fetched::Edited(text) = fetched {
            self.field.set(sanitize(&text).trim_end());
        }
        Vec::new()
    }
}
