//! A text field with readline keys: the composer's draft, and every comment, rule and search box.
//!
//! `TextArea` edits and wraps. The drawing is done here, to put the terminal's own cursor at the caret and to
//! scroll no further than the text reaches.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::widgets::Widget;
use tui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};
use unicode_segmentation::UnicodeSegmentation;

use super::text;
use super::view::{Canvas, Gesture};

const UNDO_STEPS: usize = 1_000;
const TAB_WIDTH: usize = 4;

pub struct Field {
    pub area: TextArea<'static>,
    multi_line: bool,
    /// The width that the text is wrapped to.
    width: u16,
    /// The first row shown.
    top: usize,
}

impl Field {
    /// One line, with the caret at its end. It wraps if it is given more than one row.
    pub fn line(text: &str) -> Self {
        Self::new(text, false)
    }

    pub fn lines(text: &str) -> Self {
        Self::new(text, true)
    }

    /// One line, shown as dots.
    pub fn secret() -> Self {
        let mut field = Self::line("");
        field.area.set_mask_char('•');
        field
    }

    fn new(text: &str, multi_line: bool) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_max_histories(UNDO_STEPS);
        let mut field = Self { area, multi_line, width: 0, top: 0 };
        field.insert(text);
        field
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// Replaces the text, in a way that can be undone.
    pub fn set(&mut self, text: &str) {
        self.area.cancel_selection();
        self.area.clear();
        self.insert(text);
    }

    pub fn insert(&mut self, text: &str) {
        if self.multi_line {
            self.area.insert_str(text);
        } else {
            self.area.insert_str(text.trim_matches('\n').replace('\n', " "));
        }
    }

    /// The caret's line, split at the caret.
    pub fn around_caret(&self) -> (&str, &str) {
        let DataCursor(row, column) = self.area.cursor();
        let line = &self.area.lines()[row];
        line.split_at(byte_of(line, column))
    }

    /// Replaces the `count` characters before the caret.
    pub fn replace_back(&mut self, count: usize, text: &str) {
        (0..count).for_each(|_| _ = self.area.delete_char());
        self.insert(text);
    }

    /// Whether the caret is in the first row, and whether it is in the last.
    pub fn caret_at_edges(&self) -> (bool, bool) {
        let row = self.area.screen_cursor().row;
        (row == 0, !self.has_row(row + 1))
    }

    /// Takes keys and pastes, and ignores the rest.
    pub fn handle(&mut self, gesture: &Gesture) {
        match gesture {
            Gesture::Key(key) => self.key(*key),
            Gesture::Paste(text) => self.insert(text),
            Gesture::Action(_) | Gesture::Mouse(_) => {}
        }
    }

    fn key(&mut self, key: KeyEvent) {
        use KeyCode::{Backspace, Char, Delete, Down, End, Enter, Home, Left, Right, Up};
        const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
        const ALT: KeyModifiers = KeyModifiers::ALT;
        const PLAIN: KeyModifiers = KeyModifiers::NONE;

        // The caret moves over a whole grapheme, and over a line end.
        let (before, after) = self.around_caret();
        let chars = |grapheme: Option<&str>| grapheme.map_or(1, |grapheme| grapheme.chars().count());
        let (back, ahead) = (chars(before.graphemes(true).next_back()), chars(after.graphemes(true).next()));
        let area = &mut self.area;
        match (key.modifiers - KeyModifiers::SHIFT, key.code) {
            (PLAIN, Char(c)) => area.insert_char(c),
            (_, Enter) | (CONTROL, Char('j')) if self.multi_line => area.insert_newline(),
            (PLAIN, Backspace) | (CONTROL, Char('h')) => (0..back).for_each(|_| _ = area.delete_char()),
            (PLAIN, Delete) | (CONTROL, Char('d')) => (0..ahead).for_each(|_| _ = area.delete_next_char()),
            (PLAIN, Left) | (CONTROL, Char('b')) => (0..back).for_each(|_| area.move_cursor(CursorMove::Back)),
            (PLAIN, Right) | (CONTROL, Char('f')) => (0..ahead).for_each(|_| area.move_cursor(CursorMove::Forward)),
            (PLAIN, Up) => area.move_cursor(CursorMove::Up),
            (PLAIN, Down) => area.move_cursor(CursorMove::Down),
            (_, Left) | (ALT, Char('b')) => area.move_cursor(CursorMove::WordBack),
            (_, Right) | (ALT, Char('f')) => area.move_cursor(CursorMove::WordForward),
            (_, Home) | (CONTROL, Char('a')) => area.move_cursor(CursorMove::Head),
            (_, End) | (CONTROL, Char('e')) => area.move_cursor(CursorMove::End),
            (_, Backspace) | (CONTROL, Char('w')) => _ = area.delete_word(),
            (_, Delete) | (ALT, Char('d')) => _ = area.delete_next_word(),
            (CONTROL, Char('k')) => _ = area.delete_line_by_end(),
            (CONTROL, Char('u')) => _ = area.delete_line_by_head(),
            (CONTROL, Char('y')) => _ = area.paste(),
            (CONTROL, Char('_' | '-' | '/')) => _ = area.undo(),
            _ => {}
        }
    }

    /// How many rows the text takes at this width, counting to `most`.
    pub fn rows(&mut self, width: u16, most: u16) -> u16 {
        self.wrap_to(width);
        (1..most).find(|row| !self.has_row(usize::from(*row))).unwrap_or(most)
    }

    /// Draws the text, or `placeholder` while there is none, and claims the caret.
    pub fn draw(&mut self, area: Rect, canvas: &mut Canvas, placeholder: &str) {
        if area.is_empty() {
            return;
        }
        self.wrap_to(area.width);
        let (caret_row, height) = (self.area.screen_cursor().row, usize::from(area.height));
        self.top = self.top.clamp((caret_row + 1).saturating_sub(height), caret_row);
        while self.top > 0 && !self.has_row(self.top + height - 1) {
            self.top -= 1;
        }
        if self.is_empty() {
            canvas.buffer.set_stringn(area.x, area.y, placeholder, area.width.into(), canvas.theme.muted);
        }
        for (row, line) in (self.top..).take_while(|row| self.has_row(*row)).zip(area.rows()) {
            let caret_x = self.draw_row(row, line, canvas.buffer);
            if row == caret_row && canvas.focused {
                canvas.caret = Some(Position::new(caret_x.min(area.right() - 1), line.y));
            }
        }
    }

    /// Puts the caret under a click, given from the field's top left corner.
    pub fn click(&mut self, at: Position) {
        let DataCursor(row, column) = self.area.screen_to_data(self.top + usize::from(at.y), at.x.into());
        self.area.move_cursor(CursorMove::Jump(row as u16, column as u16));
    }

    /// Returns the column that the caret has, if it is in this row.
    fn draw_row(&self, row: usize, area: Rect, buffer: &mut Buffer) -> u16 {
        let DataCursor(number, mut column) = self.area.screen_to_data(row, 0);
        let line = &self.area.lines()[number];
        let DataCursor(next_number, next_column) = self.area.screen_to_data(row + 1, 0);
        let end = if next_number == number && next_column > column { byte_of(line, next_column) } else { line.len() };
        let part = text::part(line, byte_of(line, column)..end);

        let selection = self.area.selection_range();
        let (mut x, mut caret_x) = (area.x, area.x);
        for grapheme in part.graphemes(true) {
            let shown = match self.area.mask_char() {
                Some(mask) => mask.to_string(),
                None if grapheme == "\t" => " ".repeat(TAB_WIDTH - usize::from(x - area.x) % TAB_WIDTH),
                None => grapheme.to_owned(),
            };
            let selected = selection.is_some_and(|(from, to)| (from..to).contains(&(number, column)));
            let style = if selected { Modifier::REVERSED.into() } else { Style::new() };
            if x < area.right() {
                buffer.set_stringn(x, area.y, &shown, (area.right() - x).into(), style);
            }
            x = x.saturating_add(text::width(&shown) as u16);
            column += grapheme.chars().count();
            if column <= self.area.cursor().1 {
                caret_x = x;
            }
        }
        caret_x
    }

    /// Rows past the end map to the last one.
    fn has_row(&self, row: usize) -> bool {
        row == 0 || self.area.screen_to_data(row, 0) != self.area.screen_to_data(row - 1, 0)
    }

    /// `TextArea` learns its width only by being drawn. The last column is kept free for the caret.
    fn wrap_to(&mut self, width: u16) {
        if self.width != width {
            self.width = width;
            let row = Rect::new(0, 0, width.saturating_sub(1).max(1), 1);
            self.area.render(row, &mut Buffer::empty(row));
        }
    }
}

fn byte_of(line: &str, column: usize) -> usize {
    line.char_indices().nth(column).map_or(line.len(), |(byte, _)| byte)
}
