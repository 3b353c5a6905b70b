//! Puts the visible rows of a diff on the screen.

use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::DiffView;
use super::navigate::RowPosition;
use super::outline::{ItemKind, Lines, outline};
use super::syntax::Syntax;
use crate::tui::text::clip_line;
use crate::tui::view::Canvas;

/// The list of files takes at most one row in this many.
const LIST_SHARE: u16 = 3;

impl DiffView {
    pub fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        if self.items.is_empty() || area.is_empty() {
            return;
        }
        self.arrange(self.wants_side_by_side(area.width));
        let listed = match self.files.len() > 1 && self.height(area.width, area.height.saturating_add(1)) > area.height
        {
            true => self.files.len().min(usize::from(area.height.saturating_sub(3) / LIST_SHARE)) as u16,
            false => 0,
        };
        let heights = [Constraint::Length(listed), Constraint::Length(listed.min(1)), Constraint::Fill(1)];
        let [list, gap, body] = Layout::vertical(heights).areas(area);
        self.body = body;
        self.clamp_positions();
        self.draw_list(list, gap, canvas);
        self.draw_rows(canvas);
    }

    /// Changes between the two layouts, keeping the cursor on its line.
    fn arrange(&mut self, side_by_side: bool) {
        if side_by_side == self.side_by_side {
            return;
        }
        let items: Vec<_> = outline(&self.files, side_by_side).collect();
        let same = |a: Lines, b: Lines| (a.new.is_some() && a.new == b.new) || (a.old.is_some() && a.old == b.old);
        let moved = |position: RowPosition| {
            let was = self.items[position.item.min(self.items.len() - 1)];
            let item = items.iter().position(|item| match (item.kind, was.kind) {
                (ItemKind::Lines(a), ItemKind::Lines(b)) => item.part == was.part && same(a, b),
                _ => *item == was,
            });
            RowPosition { item: item.unwrap_or(0), row: 0 }
        };
        self.top = moved(self.top);
        self.cursor = moved(self.cursor);
        self.items = items;
        self.side_by_side = side_by_side;
    }

    fn draw_list(&mut self, area: Rect, gap: Rect, canvas: &mut Canvas) {
        let count = self.files.len();
        let listed = usize::from(area.height);
        let current = self.items[self.cursor.item].part.file;
        let first = current.saturating_sub(listed / 2).min(count - listed);
        self.list = (area, first);
        let renderer = self.renderer(canvas.theme, area.width);
        let theme = canvas.theme;
        for (file, row) in (first..).zip(area.rows()) {
            let mut line = Line::from(Span::styled(if file == current { "›" } else { " " }, theme.accent));
            line.extend(clip_line(&renderer.file_heading(file, renderer.width), renderer.width));
            line.render(row, canvas.buffer);
        }
        if listed < count {
            Span::styled(format!(" file {} of {count}", current + 1), theme.muted).render(gap, canvas.buffer);
        }
    }

    fn draw_rows(&self, canvas: &mut Canvas) {
        let area = self.body;
        let theme = canvas.theme;
        let renderer = self.renderer(theme, area.width);
        let mut syntax = Syntax::new(canvas.highlighter);
        let rows = self.items.iter().enumerate().skip(self.top.item).flat_map(|(item, each)| {
            renderer
                .rows(*each, &mut syntax)
                .into_iter()
                .enumerate()
                .map(move |(row, line)| (RowPosition { item, row }, line))
        });
        let current = self.items[self.cursor.item].part;
        let marks_part = if self.by_line { canvas.focused } else { self.selection.is_some() && self.part_count() > 1 };
        let mut last = self.top;
        for (row, (position, mut line)) in area.rows().zip(rows.skip(self.top.row)) {
            let part = self.items[position.item].part;
            if position == self.top && self.pins_heading(position) {
                line = renderer.with_rule(clip_line(&renderer.file_heading(part.file, renderer.width), renderer.width));
            }
            let mark = if self.by_line && position == self.cursor { "›" } else { "▎" };
            if marks_part && part == current {
                Span::styled(mark, theme.accent).render(row, canvas.buffer);
            }
            line.render(row.inner(Margin::new(1, 0)), canvas.buffer);
            last = position;
        }
        if self.overflows() {
            self.draw_scroll_bar(last, canvas);
        }
    }

    /// Measured in items, since the number of rows is not known.
    fn draw_scroll_bar(&self, last: RowPosition, canvas: &mut Canvas) {
        let area = self.body;
        let height = usize::from(self.body.height);
        let total = self.items.len();
        let from = self.top.item * height / total;
        let thumb = from..((last.item + 1) * height / total).max(from + 1);
        for (index, y) in (area.top()..area.bottom()).enumerate() {
            let (symbol, style) =
                if thumb.contains(&index) { ("┃", canvas.theme.muted) } else { ("│", canvas.theme.border) };
            canvas.buffer.set_string(area.right() - 1, y, symbol, style);
        }
    }
}
