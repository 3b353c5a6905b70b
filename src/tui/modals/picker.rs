//! A list to choose from, filtered by typing.

use std::collections::HashSet;

use crossterm::event::{MouseButton, MouseEventKind};
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::Style;
use ratatui::text::Span;

use super::{WIDTH, draw_intro, intro_rows, movement};
use crate::sys::text::one_line;
use crate::tui::effect::Effect;
use crate::tui::field::Field;
use crate::tui::keymap::Action;
use crate::tui::view::{Canvas, InputEvent, Modal, View};
use crate::tui::{fuzzy, text, ui};

const MAX_ROWS: usize = 16;
const PREVIEWING_WIDTH: u16 = 30;

pub struct Picker {
    title: &'static str,
    /// Shown above the search box.
    pub intro: &'static str,
    /// Shown in place of the list when it has no items.
    pub empty: &'static str,
    /// The effect of moving to an item, given its label, or with `None` of cancelling.
    pub preview: Option<fn(Option<&str>) -> Effect>,
    /// The slash command that takes the typed words, when nothing matches them.
    pub otherwise: Option<&'static str>,
    /// The index of the item that was chosen.
    pub chosen: Option<usize>,
    items: Vec<Item>,
    query: Field,
    matches: Vec<usize>,
    cursor: usize,
    top: usize,
    list: Rect,
}

pub struct Item {
    label: String,
    note: String,
    /// In lower case: the note, and whatever else it is found by.
    words: String,
    faded: bool,
    effect: Option<Effect>,
}

impl Item {
    pub fn new(label: &str, note: &str, effect: impl Into<Option<Effect>>) -> Self {
        let note = one_line(note, 200);
        Self { label: one_line(label, 300), words: note.to_lowercase(), note, faded: false, effect: effect.into() }
    }

    /// For text that is not shown, but that a search should find it by.
    pub fn found_by(self, text: &str) -> Self {
        Self { words: format!("{}\n{}", self.words, text.to_lowercase()), ..self }
    }

    /// Dims an item that is unlikely to work.
    pub fn faded(self, faded: bool) -> Self {
        Self { faded, ..self }
    }
}

impl Picker {
    pub fn new(title: &'static str, items: Vec<Item>) -> Self {
        Self {
            title,
            intro: "",
            empty: "",
            preview: None,
            otherwise: None,
            chosen: None,
            matches: (0..items.len()).collect(),
            items,
            query: Field::line(""),
            cursor: 0,
            top: 0,
            list: Rect::ZERO,
        }
    }

    pub fn starting_at(self, index: Option<usize>) -> Self {
        Self { cursor: index.unwrap_or(0), ..self }
    }

    /// Adds items at the top. A cursor that the user has moved stays on its item.
    pub fn prepend(&mut self, items: Vec<Item>) {
        let touched = self.cursor > 0 || !self.query.is_empty();
        let current = self.matches.get(self.cursor).map(|index| index + items.len()).filter(|_| touched);
        self.items.splice(..0, items);
        self.search();
        self.cursor = self.matches.iter().position(|index| Some(*index) == current).unwrap_or(0);
    }

    /// Matches in a label come before the others.
    fn search(&mut self) {
        let query = self.query.text();
        self.matches = fuzzy::rank(&query, self.items.iter().map(|item| item.label.as_str()));
        let words = query.trim().to_lowercase();
        let by_label: HashSet<_> = self.matches.iter().copied().collect();
        let by_words = |index: &usize| !by_label.contains(index) && self.items[*index].words.contains(&words);
        self.matches.extend((0..self.items.len()).filter(by_words));
        self.cursor = 0;
    }

    fn choose(&mut self) -> Vec<Effect> {
        self.chosen = self.matches.get(self.cursor).copied();
        match (self.chosen, self.otherwise) {
            (Some(index), _) => std::iter::once(Effect::Close).chain(self.items[index].effect.take()).collect(),
            (None, Some(command)) => vec![Effect::Close, Effect::Run(format!("{command} {}", self.query.text()))],
            (None, None) => Vec::new(),
        }
    }
}

impl Modal for Picker {
    fn title(&self) -> String {
        self.title.into()
    }

    fn size(&self, available: Size) -> Size {
        let width = available.width.min(if self.is_previewing() { PREVIEWING_WIDTH } else { WIDTH });
        Size::new(width, intro_rows(self.intro, width) + 2 + self.items.len().clamp(1, MAX_ROWS) as u16)
    }

    fn is_previewing(&self) -> bool {
        self.preview.is_some()
    }
}

impl View for Picker {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let above = Some(intro_rows(self.intro, area.width)).filter(|rows| rows + 5 <= area.height).unwrap_or(0);
        draw_intro(self.intro, Rect { height: above, ..area }, canvas);
        let count = format!("{}/{}", (self.cursor + 1).min(self.matches.len()), self.matches.len());
        let search = Rect::new(area.x, area.y + above, area.width.saturating_sub(count.len() as u16 + 1), 1);
        self.query.draw(search, canvas, "Type to search");
        canvas.buffer.set_stringn(
            search.right() + 1,
            search.y,
            count,
            (area.width - search.width - 1).into(),
            canvas.theme.muted,
        );

        self.list = Rect { y: search.y + 1 + u16::from(area.height > 4), ..area }.intersection(area);
        if self.matches.is_empty() && !self.list.is_empty() {
            let text = match self.otherwise {
                Some(_) => "Not listed. Choose it anyway to use what you typed.",
                None if self.items.is_empty() => self.empty,
                None => "Nothing matches.",
            };
            canvas.buffer.set_stringn(area.x, self.list.y, text, area.width.into(), canvas.theme.muted);
        }
        let widest = |part: fn(&Item) -> &str| self.items.iter().map(|item| text::width(part(item))).max().unwrap_or(0);
        let available = usize::from(area.width.saturating_sub(4));
        let column =
            widest(|item| &item.label).min(available.saturating_sub(widest(|item| &item.note)).max(available / 2));
        self.top = ui::follow(self.top, self.cursor, self.list.height);
        for ((position, index), row) in self.matches.iter().enumerate().skip(self.top).zip(self.list.rows()) {
            let item = &self.items[*index];
            let label = Span::styled(&item.label, if item.faded { canvas.theme.muted } else { Style::new() });
            ui::list_row(
                canvas,
                row,
                position == self.cursor,
                label,
                column,
                Span::styled(&item.note, canvas.theme.muted),
            );
        }
    }

    fn actions(&self) -> Vec<Action> {
        use Action::{Accept, Cancel, History, Next, PageDown, PageUp, Previous, Switch};
        vec![Accept, Cancel, Previous, Next, PageUp, PageDown, History, Switch]
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        vec![(Action::Accept, "choose"), (Action::Cancel, "close")]
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        // As in a shell, the key that opens the history search also steps through it.
        let onward = matches!(input, InputEvent::Action(Action::History | Action::Switch));
        let step = if onward { 1 } else { movement(&input, self.list.height) };
        self.cursor = self.cursor.saturating_add_signed(step).min(self.matches.len().saturating_sub(1));
        match input {
            InputEvent::Action(Action::Accept) => return self.choose(),
            InputEvent::Action(Action::Cancel) => {
                return std::iter::once(Effect::Close).chain(self.preview.map(|preview| preview(None))).collect();
            }
            InputEvent::Mouse(mouse) if mouse.kind == MouseEventKind::Down(MouseButton::Left) => {
                let position = self.top + usize::from(mouse.row.saturating_sub(self.list.y));
                if self.list.contains(Position::new(mouse.column, mouse.row)) && position < self.matches.len() {
                    self.cursor = position;
                    return self.choose();
                }
            }
            other => {
                let before = self.query.text();
                self.query.handle(&other);
                if self.query.text() != before {
                    self.search();
                }
            }
        }
        let label = self.matches.get(self.cursor).map(|index| self.items[*index].label.as_str());
        self.preview.map(|preview| preview(label)).into_iter().collect()
    }
}
