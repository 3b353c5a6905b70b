//! Scrolling, folding, selecting and searching a list of cells, at a cost that depends on the screen alone.
//!
//! The view either follows the end or is pinned to a [`RowId`] in the source. From there rows are laid out until the
//! pane is full; the whole height is never known. Only the user moves a pinned view: new text and resizes do not.

mod cell;
mod document;
mod input;
mod paint;
mod search;
mod selection;

use std::time::Instant;

use ratatui::layout::{Position, Rect};

pub use self::cell::{Cell, CellKind, Fold, Headline, Text};
pub use self::document::Document;
#[cfg(test)]
pub use self::document::LayoutStats;
use self::document::{RowId, RowRef};
use self::search::Search;
use self::selection::Selection;

#[derive(Default)]
pub struct Pager {
    pub document: Document,
    /// Keys scroll it also while the composer has the keyboard.
    is_main: bool,
    /// `None` follows the end.
    top: Option<RowId>,
    /// The row that keys act on. `None` is the last one that shows.
    cursor: Option<RowId>,
    /// Once the reader has moved sideways, selections go by glyphs rather than by rows.
    column: Option<usize>,
    selection: Option<Selection>,
    /// The selection follows the cursor.
    is_selecting: bool,
    /// Where the mouse button went down, while it is down.
    press: Option<Selection>,
    /// The view followed the end until then.
    was_following: bool,
    last_click: Option<(Instant, Position)>,
    search: Option<Search>,
    /// Where the rows were last drawn, and which.
    area: Rect,
    drawn: Vec<RowRef>,
    /// The columns that each of them took.
    drawn_widths: Vec<u16>,
}

impl Pager {
    pub fn main() -> Self {
        Self { is_main: true, ..Self::default() }
    }

    /// Scrolls to the end and follows it.
    pub fn follow(&mut self) {
        self.search = None;
        self.top = None;
        self.cursor = None;
        self.column = None;
        self.selection = None;
        self.is_selecting = false;
    }

    /// Scrolls a cell to the top, unless the user has a cursor or a search open.
    pub fn show(&mut self, cell: usize) {
        if self.cursor.is_none() && self.search.is_none() {
            self.top = Some(RowId { cell, ..RowId::default() });
        }
    }

    /// Drops the start of a cell's text, and keeps the view on the rest.
    pub fn drop_start(&mut self, cell: usize, bytes: usize) {
        let text = self.document.text(cell);
        let kept = text.get(bytes..).unwrap_or_default().to_owned();
        self.document.edit(cell).set_text(Text::Owned(kept));
        for row_id in [&mut self.top, &mut self.cursor].into_iter().flatten().filter(|row_id| row_id.cell == cell) {
            row_id.offset = row_id.offset.saturating_sub(bytes);
        }
        let extents = self.selection.iter_mut().flat_map(|selection| [&mut selection.anchor, &mut selection.head]);
        for position in
            extents.flat_map(|extent| [&mut extent.start, &mut extent.end]).filter(|position| position.0 == cell)
        {
            position.1 = position.1.saturating_sub(bytes);
        }
    }

    /// The rows that show, and whether there are more below. If so, the last row is left for saying that.
    fn visible(&mut self) -> (Vec<RowRef>, bool) {
        let height = usize::from(self.area.height);
        let Some(top) = self.top else {
            let rows = std::iter::successors(self.document.last(), |at| self.document.previous(at));
            let mut rows: Vec<RowRef> = rows.take(height).collect();
            rows.reverse();
            return (rows, false);
        };
        let rows = std::iter::successors(self.document.find(top), |at| self.document.next(at));
        let mut rows: Vec<RowRef> = rows.take(height + 1).collect();
        let has_more = rows.len() > height;
        if has_more {
            rows.truncate(self.page().unsigned_abs());
        }
        (rows, has_more)
    }

    /// How many rows show while there are more below.
    fn page(&self) -> isize {
        (self.area.height as isize - 1).max(1)
    }

    fn pin(&mut self) {
        if self.top.is_none() {
            self.top = self.visible().0.first().map(RowRef::row_id);
        }
    }

    /// Negative is up. Reaching the end follows it. A cursor is taken along rather than left behind.
    fn scroll(&mut self, rows: isize) {
        let Some(first) = self.visible().0.into_iter().next() else { return };
        self.top = Some(self.document.step(first, rows).row_id());
        if rows > 0 && !self.visible().1 {
            self.top = None;
        }
        let visible = self.visible().0;
        if let (Some(cursor), Some(first), Some(last)) = (self.cursor, visible.first(), visible.last()) {
            let is_back_at_end = self.top.is_none() && !self.is_selecting;
            self.cursor = (!is_back_at_end).then(|| cursor.max(first.row_id()).min(last.row_id()));
        }
    }

    fn cursor(&mut self) -> Option<RowRef> {
        match self.cursor {
            Some(row_id) => self.document.find(row_id),
            None => self.visible().0.pop(),
        }
    }

    /// Scrolls as little as it takes to show the cursor.
    fn set_cursor(&mut self, at: RowRef) {
        self.pin();
        let row_id = at.row_id();
        let visible = self.visible().0;
        self.cursor = Some(row_id);
        if visible.first().is_some_and(|first| row_id < first.row_id()) {
            self.top = Some(row_id);
        } else if visible.last().is_some_and(|last| row_id > last.row_id()) {
            self.top = Some(self.document.step(at, 1 - self.page()).row_id());
        }
    }

    /// The cursor goes to the headline, so that a second press undoes the first.
    fn toggle_fold(&mut self, cell: usize) {
        let Some(is_open) = self.document.get(cell).map(|cell| cell.is_open) else { return };
        self.pin();
        self.document.set_open(cell, !is_open);
        let group = self.document.group(cell);
        let end = RowId { cell: group.end - 1, offset: usize::MAX, nth: 0 };
        let start = RowId { cell: group.start, offset: 0, nth: usize::MAX };
        // Visiting the end first scrolls as much of the group into view as fits.
        for row_id in [end, start] {
            if let Some(at) = self.document.find(row_id) {
                self.set_cursor(at);
            }
        }
    }

    /// Brings the current match to the middle, if it does not show, and unfolds what hides it.
    fn show_match(&mut self) {
        self.pin();
        let Some(search) = &mut self.search else { return };
        if let Some(cell) = search.unfolded.take() {
            self.document.set_open(cell, false);
        }
        let Some((cell, offset)) = search.current().map(|found| found.start) else { return };
        if self.document.get(cell).is_some_and(|cell| cell.shown() != Fold::Never) {
            self.document.set_open(cell, true);
            search.unfolded = Some(cell);
        }
        let Some(at) = self.document.find(RowId { cell, offset, nth: usize::MAX }) else { return };
        self.cursor = Some(at.row_id());
        if !self.visible().0.iter().any(|row| row.row_id() == at.row_id()) {
            self.top = Some(self.document.step(at, -self.page() / 2).row_id());
        }
    }
}
