//! The answer to `/btw`.

use ratatui::layout::{Rect, Size};
use ratatui::text::Line;

use super::{SCROLLING, WIDTH, draw_rows, movement, paragraphs};
use crate::sys::text::{one_line, sanitize};
use crate::tui::effect::{Effect, Fetched, Query};
use crate::tui::keymap::Action;
use crate::tui::markdown;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

const TITLE_CHARS: usize = 70;

pub struct SideQuestion {
    question: String,
    /// `None` while the model is asked.
    answer: Option<Result<String, String>>,
    top: usize,
    page: u16,
}

impl SideQuestion {
    pub fn new(question: String) -> Self {
        Self { question, answer: None, top: 0, page: 0 }
    }
}

impl Modal for SideQuestion {
    fn title(&self) -> String {
        format!("By the way: {}", one_line(&self.question, TITLE_CHARS))
    }

    fn size(&self, available: Size) -> Size {
        let width = available.width.min(WIDTH);
        let rows = match &self.answer {
            Some(Ok(answer)) => markdown::height(answer, width.into()),
            Some(Err(failure)) => paragraphs(failure, width).len(),
            None => 1,
        };
        Size::new(width, rows.min(available.height.into()) as u16)
    }

    fn start(&mut self) -> Vec<Effect> {
        vec![Effect::Fetch(Query::SideQuestion(self.question.clone()))]
    }
}

impl View for SideQuestion {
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

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        self.top = self.top.saturating_add_signed(movement(&input, self.page));
        match (input, &self.answer) {
            (InputEvent::Action(Action::Cancel), _) | (InputEvent::Action(Action::Accept), Some(_)) => {
                vec![Effect::Close]
            }
            (InputEvent::Action(Action::Copy), Some(Ok(answer))) => vec![Effect::Copy(answer.clone())],
            _ => Vec::new(),
        }
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        if let Fetched::SideQuestion(answer) = fetched {
            let answer = answer.map(|text| sanitize(&text).into_owned());
            self.answer = Some(answer.map_err(|error| format!("No answer: {error:#}")));
        }
        Vec::new()
    }
}
