//! Drawing a pager: its rows, the cursor in the left margin, and a last row for the search or for what is below.

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::Pager;
use super::document::RowRef;
use super::search::Search;
use crate::tui::keymap::Action;
use crate::tui::markdown;
use crate::tui::rows::Glyph;
use crate::tui::text::{self, Wrap};
use crate::tui::theme::Theme;
use crate::tui::view::Canvas;
use crate::view::highlight::TokenRun;

impl Pager {
    /// `empty` is shown in the middle while there is nothing else.
    pub fn draw(&mut self, area: Rect, canvas: &mut Canvas, empty: impl FnOnce(&Canvas) -> Vec<Line<'static>>) {
        let search_rows = u16::from(self.search.is_some());
        self.area = Rect { height: area.height - search_rows, ..area };
        self.document.resize(self.area.width.into());

        let is_pinned = self.press.is_some() || canvas.focused && (self.cursor.is_some() || self.search.is_some());
        if !is_pinned && self.top.is_some() && !self.visible().1 {
            self.top = None;
            self.cursor = None;
        }
        let (rows, has_more) = self.visible();
        self.document.diagrams.start(&canvas.highlighter.wake);
        if rows.is_empty() {
            centre(&empty(canvas), self.area, canvas);
        }

        let cursor = canvas.focused.then(|| self.cursor()).flatten().map(|at| at.row_id());
        let mut lines = self.area.rows();
        self.drawn_widths.clear();
        for block in rows.chunk_by(|a, b| (a.cell, a.block) == (b.cell, b.block)) {
            let (text, blocks) = self.document.blocks(block[0].cell);
            let syntax = markdown::syntax(text, &blocks[block[0].block], canvas.highlighter);
            for (at, line) in block.iter().zip(&mut lines) {
                let width = self.draw_row(at, &syntax, line, canvas);
                self.drawn_widths.push(width);
                if cursor == Some(at.row_id()) {
                    // A pane that does not start at the screen's edge has a blank column inside its border.
                    if let Some(x) = area.x.checked_sub(1) {
                        canvas.buffer[(x, line.y)].set_symbol("▌").set_style(canvas.theme.accent);
                    }
                    let column = self.column.map(|column| column.min(usize::from(line.width - 1)) as u16);
                    canvas.caret = column.map(|column| Position::new(line.x + column, line.y));
                }
            }
        }
        if let Some(line) = lines.next().filter(|_| has_more) {
            let works = |key: &String| canvas.focused || self.is_main && key.starts_with("Ctrl");
            let key = canvas.keys.labels(Action::Bottom).find(works);
            let more = format!("↓ more below{}", key.map(|key| format!(" · {key}")).unwrap_or_default());
            Line::styled(more, canvas.theme.muted).centered().render(line, canvas.buffer);
        }
        if let Some(search) = &mut self.search {
            draw_search(search, Rect { y: self.area.bottom(), height: 1, ..self.area }, canvas);
        }
        self.drawn = rows;
    }

    /// Draws over its last frame, and returns the cells that had text or have it now. `None` unless it follows the end.
    pub fn redraw(&mut self, canvas: &mut Canvas) -> Option<Vec<Rect>> {
        if self.top.is_some() || self.search.is_some() || self.drawn.is_empty() {
            return None;
        }
        let area = self.area;
        let before = std::mem::take(&mut self.drawn_widths);
        for (line, width) in area.rows().zip(&before) {
            cells_of(Rect { width: *width, ..line }, canvas.buffer).fill(Cell::EMPTY);
        }
        self.draw(area, canvas, |_| Vec::new());
        let width = |row: usize| before.get(row).max(self.drawn_widths.get(row)).copied();
        Some(area.rows().enumerate().filter_map(|(row, line)| Some(Rect { width: width(row)?, ..line })).collect())
    }

    /// Returns the columns that it took.
    fn draw_row(&self, at: &RowRef, syntax: &[TokenRun], line: Rect, canvas: &mut Canvas) -> u16 {
        let cells = cells_of(line, canvas.buffer);
        let has_marks = self.selection.is_some() || self.search.is_some();
        let mut width = 0;
        for glyph in at.row().glyphs().take_while(|glyph| glyph.column + glyph.cells <= line.width.into()) {
            let mut style = glyph.style(canvas.theme, syntax);
            if has_marks {
                style = style.patch(self.highlight_style(at, &glyph, canvas.theme));
            }
            let (symbol, times) = if glyph.text == "\t" { (" ", glyph.cells) } else { (glyph.text, 1) };
            for cell in &mut cells[glyph.column..glyph.column + times] {
                cell.set_symbol(symbol).set_style(style);
            }
            width = glyph.column + glyph.cells;
        }
        width as u16
    }

    /// How a search or the selection marks a glyph.
    fn highlight_style(&self, at: &RowRef, glyph: &Glyph, theme: &Theme) -> Style {
        let Some(position) = glyph.source.as_ref().map(|source| (at.cell, source.start)) else { return Style::new() };
        if self.selection.as_ref().is_some_and(|selection| selection.range().contains(&position)) {
            return theme.selection;
        }
        match self.search.as_ref().and_then(|search| search.covers(position)) {
            Some(true) => theme.found_current,
            Some(false) => theme.found,
            None => Style::new(),
        }
    }
}

fn cells_of(line: Rect, buffer: &mut Buffer) -> &mut [Cell] {
    let start = buffer.index_of(line.x, line.y);
    &mut buffer.content[start..][..line.width.into()]
}

fn draw_search(search: &mut Search, line: Rect, canvas: &mut Canvas) {
    let label = Span::styled("Find ", canvas.theme.accent);
    let match_count = Line::styled(search.match_count(), canvas.theme.muted);
    let before = label.width() as u16;
    let after = match_count.width() as u16 + 1;
    match_count.right_aligned().render(line, canvas.buffer);
    label.render(line, canvas.buffer);
    let field = Rect { x: line.x + before, width: line.width.saturating_sub(before + after), ..line };
    let caret = canvas.caret;
    search.field.draw(field, canvas, "");
    if !search.is_typing {
        canvas.caret = caret;
    }
}

fn centre(lines: &[Line<'_>], area: Rect, canvas: &mut Canvas) {
    let rows: Vec<Line> = lines.iter().flat_map(|line| text::wrap(line, area.width.into(), Wrap::Words)).collect();
    let above = usize::from(area.height).saturating_sub(rows.len()) / 2;
    for (row, line) in rows.into_iter().zip(area.rows().skip(above)) {
        row.centered().render(line, canvas.buffer);
    }
}
