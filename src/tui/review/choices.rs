//! An agent's multiple-choice questions, one at a time. Each can also be answered in the user's own words.

use std::collections::BTreeSet;
use std::ops::Range;

use ratatui::layout::{Rect, Size};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::inline_input::InlineInput;
use super::scroller::{Scroller, hanging};
use super::{answer, full_width};
use crate::protocol::{Answer, AskId, Choice};
use crate::sys::text::{reveal, sanitize};
use crate::tui::diff::label;
use crate::tui::effect::Effect;
use crate::tui::field::Field;
use crate::tui::key_debouncer::KeyRole;
use crate::tui::keymap::Action;
use crate::tui::theme::Theme;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

pub struct ChoicesDialog {
    ask: AskId,
    /// Never empty.
    pages: Vec<Page>,
    at: usize,
    scroller: Scroller,
    inline_input: Option<InlineInput<()>>,
    saved: Option<(usize, Vec<Page>)>,
}

#[derive(Clone)]
struct Page {
    choice: Choice,
    /// On an option, or one past them on the user's own words.
    cursor: usize,
    picked: BTreeSet<usize>,
    words: String,
}

impl ChoicesDialog {
    pub fn new(ask: AskId, mut choices: Vec<Choice>) -> Self {
        if choices.is_empty() {
            choices.push(Choice { question: String::new(), options: Vec::new(), multiple: false });
        }
        let page = |choice| Page { choice, cursor: 0, picked: BTreeSet::new(), words: String::new() };
        Self {
            ask,
            pages: choices.into_iter().map(page).collect(),
            at: 0,
            scroller: Scroller::default(),
            inline_input: None,
            saved: None,
        }
    }

    /// Takes the row under the cursor. With `go_on`, or where only one can be taken, that ends the question.
    fn pick(&mut self, go_on: bool) -> Vec<Effect> {
        let page = &mut self.pages[self.at];
        let multiple = page.choice.multiple;
        let own_words = page.cursor == page.choice.options.len();
        if own_words && !(multiple && go_on && !page.words.is_empty()) {
            let words = page.words.clone();
            self.ask_for_words(&words);
            return Vec::new();
        }
        if !multiple {
            page.picked = BTreeSet::from([page.cursor]);
            page.words = String::new();
        } else if (!go_on || page.answers().is_empty()) && !page.picked.remove(&page.cursor) {
            page.picked.insert(page.cursor);
        }
        if go_on || !multiple { self.advance() } else { Vec::new() }
    }

    fn ask_for_words(&mut self, text: &str) {
        self.inline_input = Some(InlineInput::new((), "Your answer:", "done", Field::line(text)));
    }

    fn submit_text(&mut self, words: String) -> Vec<Effect> {
        let page = &mut self.pages[self.at];
        page.words = words;
        if page.choice.multiple || page.words.is_empty() {
            return Vec::new();
        }
        page.picked.clear();
        self.advance()
    }

    fn advance(&mut self) -> Vec<Effect> {
        if self.at + 1 == self.pages.len() {
            return answer(self.ask, Answer::Chosen { answers: self.pages.iter().map(Page::answers).collect() });
        }
        self.at += 1;
        self.scroller = Scroller::default();
        Vec::new()
    }
}

impl Page {
    /// The row whose number was pressed.
    fn numbered(&self, input: &InputEvent) -> Option<usize> {
        let InputEvent::Key(key) = input else { return None };
        let row = key.code.as_char()?.to_digit(10)?.checked_sub(1)? as usize;
        (row <= self.choice.options.len()).then_some(row)
    }

    fn answers(&self) -> Vec<String> {
        let labels = self.picked.iter().map(|option| self.choice.options[*option].label.clone());
        labels.chain((!self.words.is_empty()).then(|| self.words.clone())).collect()
    }

    /// The rows, and those of them that must show for the cursor.
    fn rows(&self, width: u16, theme: &Theme) -> (Vec<Line<'static>>, Range<usize>) {
        let columns = Scroller::columns(width);
        let options = &self.choice.options;
        let question = Span::styled(reveal(&sanitize(&self.choice.question)).into_owned(), Style::new().bold());
        let mut rows = hanging(Span::raw(""), question.into(), columns);
        rows.push(Line::default());
        let offered = options
            .iter()
            .enumerate()
            .map(|(index, option)| (option.label.as_str(), option.description.as_str(), self.picked.contains(&index)));
        let own = ("In your own words", self.words.as_str(), !self.words.is_empty());
        let mut wanted = 0..0;
        for (index, (name, description, picked)) in offered.chain([own]).enumerate() {
            let (pointer, style) =
                if index == self.cursor { ("›", theme.accent.bold()) } else { (" ", Style::new()) };
            let checkbox = match (self.choice.multiple, picked) {
                (true, true) => "[x] ",
                (true, false) => "[ ] ",
                (false, _) => "",
            };
            let description =
                (!description.is_empty()).then(|| Span::styled(format!("  {}", label(description)), theme.muted));
            let text = [Span::styled(label(name), style)].into_iter().chain(description).collect();
            let start = if index == 0 { 0 } else { rows.len() };
            rows.extend(hanging(Span::styled(format!("{pointer} {}. {checkbox}", index + 1), style), text, columns));
            if index == self.cursor {
                wanted = start..rows.len();
            }
        }
        (rows, wanted)
    }
}

impl Modal for ChoicesDialog {
    fn title(&self) -> String {
        match self.pages.len() {
            1 => "A question for you".into(),
            count => format!("Question {} of {count}", self.at + 1),
        }
    }

    fn size(&self, available: Size) -> Size {
        full_width(
            available,
            self.pages[self.at].rows(available.width, &Theme::default()).0.len()
                + InlineInput::height(&self.inline_input),
        )
    }

    fn takes_single_keys(&self) -> bool {
        self.inline_input.is_none()
    }

    fn key_role(&self, input: &InputEvent) -> KeyRole {
        let page = &self.pages[self.at];
        let row =
            if matches!(input, InputEvent::Action(Action::Toggle)) { Some(page.cursor) } else { page.numbered(input) };
        match row {
            Some(row) if page.choice.multiple && row < page.choice.options.len() => KeyRole::Navigation,
            Some(_) => KeyRole::Answer,
            None => KeyRole::of(input),
        }
    }

    fn save_state(&mut self) {
        self.saved = Some((self.at, self.pages.clone()));
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        if let Some(saved) = self.saved.take() {
            (self.at, self.pages) = saved;
        }
        let page = &mut self.pages[self.at];
        page.cursor = page.choice.options.len();
        self.ask_for_words(text);
        Vec::new()
    }
}

impl View for ChoicesDialog {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let area = InlineInput::draw(&mut self.inline_input, area, canvas);
        let (rows, wanted) = self.pages[self.at].rows(area.width, canvas.theme);
        self.scroller.draw_showing(&rows, Some(wanted), area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        use Action::*;
        self.inline_input.as_ref().map_or(vec![Accept, Toggle, Cancel, Up, Down, Left, Peek], InlineInput::actions)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        if let Some(inline_input) = &self.inline_input {
            return inline_input.hints();
        }
        let mut hints = match self.pages[self.at].choice.multiple {
            true => vec![(Action::Toggle, "select"), (Action::Accept, "done")],
            false => vec![(Action::Accept, "choose")],
        };
        hints.extend((self.at > 0).then_some((Action::Left, "previous question")));
        hints.push((Action::Cancel, "decline"));
        hints
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        if self.inline_input.is_some() {
            return InlineInput::handle(&mut self.inline_input, &input)
                .map(|((), words)| self.submit_text(words))
                .unwrap_or_default();
        }
        let page = &mut self.pages[self.at];
        let rows = page.choice.options.len() + 1;
        match input {
            InputEvent::Action(Action::Accept) => return self.pick(true),
            InputEvent::Action(Action::Toggle) => return self.pick(false),
            InputEvent::Action(Action::Cancel) => return answer(self.ask, Answer::Deny { comment: None }),
            InputEvent::Action(Action::Up) => page.cursor = (page.cursor + rows - 1) % rows,
            InputEvent::Action(Action::Down) => page.cursor = (page.cursor + 1) % rows,
            InputEvent::Action(Action::Left) => self.at = self.at.saturating_sub(1),
            input => {
                if let Some(row) = page.numbered(&input) {
                    page.cursor = row;
                    return self.pick(false);
                }
            }
        }
        Vec::new()
    }
}
