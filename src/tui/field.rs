//! A text field with readline's edits: the composer's draft, and every comment, rule and search box.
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

use super::keymap::Action;
use super::text;
use super::view::{Canvas, InputEvent};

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

#[derive(Clone, Copy)]
enum Direction {
    Back,
    Forward,
}

/// How far an edit reaches from the caret.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Motion {
    Stay,
    Grapheme,
    Word,
    ToSpace,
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

    /// Takes characters, edits and pastes, and ignores the rest.
    pub fn handle(&mut self, input: &InputEvent) {
        self.handle_around(input, &[]);
    }

    /// The same, where each of `chips` in the text is passed and deleted as a whole.
    pub fn handle_around(&mut self, input: &InputEvent, chips: &[&str]) {
        match input {
            InputEvent::Key(KeyEvent { code: KeyCode::Char(c), modifiers, .. })
                if KeyModifiers::SHIFT.contains(*modifiers) =>
            {
                self.area.insert_char(*c);
            }
            InputEvent::Edit(action) => self.edit(*action, chips),
            InputEvent::Paste(text) => self.insert(text),
            InputEvent::Key(_) | InputEvent::Action(_) | InputEvent::Mouse(_) => {}
        }
        // A click or a change of row may have put the caret inside a chip.
        if !chips.is_empty() {
            self.move_caret(Direction::Forward, Motion::Stay, chips);
        }
    }

    fn edit(&mut self, action: Action, chips: &[&str]) {
        use {Direction::*, Motion::*};
        match action {
            Action::CharBack => self.move_caret(Back, Grapheme, chips),
            Action::CharForward => self.move_caret(Forward, Grapheme, chips),
            Action::WordBack => self.move_caret(Back, Word, chips),
            Action::WordForward => self.move_caret(Forward, Word, chips),
            Action::Previous => self.area.move_cursor(CursorMove::Up),
            Action::Next => self.area.move_cursor(CursorMove::Down),
            Action::LineStart => self.area.move_cursor(CursorMove::Head),
            Action::LineEnd => self.area.move_cursor(CursorMove::End),
            Action::Newline if self.multi_line => self.area.insert_newline(),
            // These delete the selection alone, and leave what was cut before to be put back.
            Action::DeleteBack => _ = self.select(Back, Grapheme, chips).delete_str(0),
            Action::DeleteForward => _ = self.select(Forward, Grapheme, chips).delete_str(0),
            Action::CutToSpace => _ = self.select(Back, ToSpace, chips).cut(),
            Action::CutWordBack => _ = self.select(Back, Word, chips).cut(),
            Action::CutWordForward => _ = self.select(Forward, Word, chips).cut(),
            Action::CutToStart => _ = self.area.delete_line_by_head(),
            Action::CutToEnd => _ = self.area.delete_line_by_end(),
            Action::PutBack => _ = self.area.paste(),
            Action::UndoEdit => _ = self.area.undo(),
            _ => {}
        }
    }

    fn select(&mut self, direction: Direction, motion: Motion, chips: &[&str]) -> &mut TextArea<'static> {
        self.area.start_selection();
        self.move_caret(direction, motion, chips);
        &mut self.area
    }

    /// Moves the caret, and on to the far end of a chip that it would be left in.
    fn move_caret(&mut self, direction: Direction, motion: Motion, chips: &[&str]) {
        let line = &self.area.lines()[self.area.cursor().0];
        let (before, after) = self.around_caret();
        let from = before.len();
        let to = match direction {
            Direction::Back => from - motion.bytes(before.graphemes(true).rev()),
            Direction::Forward => from + motion.bytes(after.graphemes(true)),
        };
        let mut chip_ranges =
            chips.iter().flat_map(|chip| line.match_indices(chip)).map(|(at, chip)| at..at + chip.len());
        let entered = chip_ranges.find(|chip| chip.start < to && to < chip.end);
        let (passed, step) = match direction {
            Direction::Back => (entered.map_or(to, |chip| chip.start)..from, CursorMove::Back),
            Direction::Forward => (from..entered.map_or(to, |chip| chip.end), CursorMove::Forward),
        };
        // At the edge of a line, any motion is one step over the line end.
        let steps = text::part(line, passed).chars().count().max(usize::from(motion != Motion::Stay));
        (0..steps).for_each(|_| self.area.move_cursor(step));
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
        let caret_row = self.area.screen_cursor().row;
        let height = usize::from(area.height);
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
        let mut x = area.x;
        let mut caret_x = area.x;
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

impl Motion {
    /// `graphemes` are ordered away from the caret. A word motion includes the separators before the word.
    fn bytes<'a>(self, graphemes: impl Iterator<Item = &'a str> + Clone) -> usize {
        let in_word = |grapheme: &&str| match self {
            Self::ToSpace => !grapheme.starts_with(char::is_whitespace),
            _ => grapheme.starts_with(char::is_alphanumeric),
        };
        let count = match self {
            Self::Stay => 0,
            Self::Grapheme => 1,
            Self::Word | Self::ToSpace => {
                let gap = graphemes.clone().take_while(|grapheme| !in_word(grapheme)).count();
                gap + graphemes.clone().skip(gap).take_while(in_word).count()
            }
        };
        graphemes.take(count).map(str::len).sum()
    }
}

fn byte_of(line: &str, column: usize) -> usize {
    line.char_indices().nth(column).map_or(line.len(), |(byte, _)| byte)
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::*;

    #[test]
    fn edits_do_what_they_do_in_readline_and_keep_chips_whole() {
        let cases: [(&str, &[Action], &str); 13] = [
            ("see src/a.rs ", &[CutToSpace], "see |"),
            ("see src/a.rs", &[CutWordBack], "see src/a.|"),
            ("one, two three", &[LineStart, WordForward, CutWordForward], "one| three"),
            ("one two", &[CutToSpace, DeleteBack, LineStart, PutBack], "two|one"),
            ("one two", &[CutToStart, UndoEdit], "one two|"),
            ("a👩‍👩‍👧e\u{301}", &[CharBack, DeleteBack], "a|e\u{301}"),
            ("a\nb", &[LineStart, DeleteBack], "a|b"),
            ("a", &[DeleteForward, LineStart, DeleteBack], "|a"),
            ("a [the chip]", &[DeleteBack], "a |"),
            ("a [the chip]? ", &[CutToSpace], "a |"),
            ("a [the chip]", &[CharBack], "a |[the chip]"),
            ("[the chip] b", &[LineStart, CutWordForward], "| b"),
            ("[the chip]\nabc", &[Previous], "[the chip]|\nabc"),
        ];
        for (text, actions, expected) in cases {
            let mut field = Field::lines(text);
            field.rows(80, 9);
            actions.iter().for_each(|action| field.handle_around(&InputEvent::Edit(*action), &["[the chip]"]));
            field.insert("|");
            assert_eq!(field.text(), expected, "{actions:?}");
        }
    }
}
