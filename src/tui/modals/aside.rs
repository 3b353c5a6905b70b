//! The answer to `/btw`.

use ratatui::layout::{Rect, Size};
use ratatui::text::Line;

use super::{SCROLLING, WIDTH, draw_rows, movement, paragraphs};
use crate::sys::text::{one_line, sanitize};
use crate::tui::effect::{Effect, Fetched, Query};
use crate::tui::keymap::Action;
use crate::tui::markdown;
use crate::tui::view::{Canvas, Gesture, Modal, View};

const TITLE_CHARS: usize = 70;

pub struct Aside {
    question: String,
    /// `None` while the model is asked.
    answer: Option<Result<String, String>>,
    top: usize,
    page: u16,
}

impl Aside {
    pub fn new(question: String) -> Self {
        Self { question, answer: None, top: 0, page: 0 }
    }
}

impl Modal for Aside {
    fn title(&self) -> String {
        format!("By the way: {}", one_line(&self.question, TITLE_CHARS))
    }

    fn size(&self, room: Size) -> Size {
        let width = room.width.min(WIDTH);
        let rows = match &self.answer {
            Some(Ok(answer)) => markdown::height(answer, width.into()),
            Some(Err(failure)) => paragraphs(failure, width).len(),
            None => 1,
        };
        Size::new(width, rows.min(room.height.into()) as u16)
    }

    fn start(&mut self) -> Vec<Effect> {
        vec![Effect::Fetch(Query::Aside(self.question.clone()))]
    }
}

impl View for Aside {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let rows = match &self.answer {
            Some(Ok(answer)) => markdown::lines(answer, area.width.into(), theme, canvas.highlighter),
            Some(Err(failure)) => {
                paragraphs(failure, area.width).into_iter().map(|row| row.style(theme.error)).collect()
            }
            None => vec![Line::styled("Asking…", theme.muted)],
        };
        self.page = area.height;
        draw_rows(&rows, &mut self.top, area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        [[Action::Cancel, Action::Accept, Action::Copy].as_slice(), &SCROLLING].concat()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let copy = matches!(self.answer, Some(Ok(_))).then_some((Action::Copy, "copy"));
        [(Action::Cancel, "close; nothing is kept")].into_iter().chain(copy).collect()
    }

    fn handle(&mut self, gesture: Gesture) -> Vec<Effect> {
        self.top = self.top.saturating_add_signed(movement(&gesture, self.page));
        match (gesture, &self.answer) {
            (Gesture::Action(Action::Cancel), _) | (Gesture::Action(Action::Accept), Some(_)) => vec![Effect::Close],
            (Gesture::Action(Action::Copy), Some(Ok(answer))) => vec![Effect::Copy(answer.clone())],
            _ => Vec::new(),
        }
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        if let Fetched::Aside(answer) = fetched {
            let answer = answer.map(|text| sanitize(&text).into_owned());
            self.answer = Some(answer.map_err(|error| format!("No answer: {error:#}")));
        }
        Vec::new()
    }
}
