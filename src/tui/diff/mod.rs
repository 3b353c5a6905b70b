//! Diffs on screen.
//!
//! A diff is first listed as small items ([`outline`]), and only the items in view are ever laid out ([`rows`]). A
//! position is an item and a row within it, so no height but that of the window is needed, and a frame costs the same
//! for 20 lines as for 20,000.

mod code;
mod draw;
mod navigate;
mod outline;
mod rows;
mod selection;
mod syntax;
#[cfg(test)]
pub mod tests;

use std::cell::RefCell;
use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Span;

pub use self::code::{label, revealed};
use self::navigate::RowPosition;
pub use self::outline::Part;
use self::outline::{Item, ItemKind, NumberedLine, outline};
use self::rows::ItemRenderer;
pub use self::rows::{LineComment, LineComments, LineRef};
pub use self::selection::{CheckState, Selection};
use self::syntax::Syntax;
use super::text;
use super::theme::Theme;
use crate::protocol::{ChangeKind, FileDiff};
use crate::sys::cache::Cache;
use crate::sys::text::{counted, head, one_line};

/// From this width on, old and new go side by side if every line fits, unless the user says otherwise.
const SIDE_BY_SIDE_FROM: usize = 120;
/// A line of so many bytes fits in half of no window.
const MEASURED_BYTES: usize = 2_048;
const QUOTE_CHARS: usize = 200;
const CACHED_HEIGHTS: usize = 1_024;

/// A scrolling diff with a cursor, and a list of its files when they do not all show.
#[derive(Default)]
pub struct DiffView {
    files: Arc<[FileDiff]>,
    /// If set, files and hunks have checkboxes.
    pub selection: Option<Selection>,
    pub notes: LineComments,
    /// The cursor is on a line. Otherwise it is on a part, and the arrow keys scroll.
    by_line: bool,
    items: Vec<Item>,
    digits: usize,
    /// The columns that the widest line takes.
    widest: usize,
    side_by_side: bool,
    /// The user's choice of `side_by_side`.
    split: Option<bool>,
    top: RowPosition,
    cursor: RowPosition,
    /// Where the rows were last drawn.
    body: Rect,
    /// Where the list was last drawn, and its first file.
    list: (Rect, usize),
    heights: HeightCache,
    saved: Option<SavedState>,
}

/// The state that navigation keys can change.
struct SavedState {
    selection: Option<Selection>,
    side_by_side: bool,
    split: Option<bool>,
    top: RowPosition,
    cursor: RowPosition,
}

/// Cached row counts, by item, width and layout. Navigation measures the same few items many times.
struct HeightCache(RefCell<Cache<(Item, usize, bool), usize>>);

impl Default for HeightCache {
    fn default() -> Self {
        Self(RefCell::new(Cache::new(CACHED_HEIGHTS)))
    }
}

impl DiffView {
    pub fn new(files: Arc<[FileDiff]>, selection: Option<Selection>) -> Self {
        Self {
            items: outline(&files, false).collect(),
            digits: rows::digits(&files),
            widest: widest(&files),
            files,
            selection,
            ..Self::default()
        }
    }

    /// An empty one, whose cursor is on a line.
    pub fn by_line() -> Self {
        Self { by_line: true, ..Self::default() }
    }

    pub fn files(&self) -> &Arc<[FileDiff]> {
        &self.files
    }

    /// Shows a newer state of the same changes, at the same place in the same file, or else at the file after it.
    pub fn replace(&mut self, files: Arc<[FileDiff]>) {
        let was = self.part().map_or(0, |part| part.file);
        let path = self.files.get(was).map(|file| file.path.clone());
        let start = self.start_of_file(was);
        self.widest = widest(&files);
        self.items = outline(&files, self.side_by_side).collect();
        self.digits = rows::digits(&files);
        self.files = files;
        self.heights = HeightCache::default();
        self.saved = None;
        let Some(file) = self.files.iter().position(|file| Some(&file.path) == path.as_ref()) else {
            let item = self.start_of_file(was.min(self.files.len().saturating_sub(1)));
            self.top = RowPosition { item, row: 0 };
            self.cursor = RowPosition { item, row: 0 };
            return;
        };
        let moved = |position: RowPosition| {
            let item = (position.item + self.start_of_file(file)).saturating_sub(start);
            RowPosition { item: item.min(self.start_of_file(file + 1) - 1), ..position }
        };
        (self.top, self.cursor) = (moved(self.top), moved(self.cursor));
    }

    pub fn save_state(&mut self) {
        let Self { side_by_side, split, top, cursor, .. } = *self;
        self.saved = Some(SavedState { selection: self.selection.clone(), side_by_side, split, top, cursor });
    }

    /// Takes back what keys have done since [`Self::save_state`].
    pub fn restore_state(&mut self) {
        let Some(saved) = self.saved.take() else { return };
        if saved.side_by_side != self.side_by_side {
            self.items = outline(&self.files, saved.side_by_side).collect();
        }
        SavedState {
            selection: self.selection,
            side_by_side: self.side_by_side,
            split: self.split,
            top: self.top,
            cursor: self.cursor,
        } = saved;
    }

    /// The part under the cursor.
    pub fn part(&self) -> Option<Part> {
        self.items.get(self.cursor.item).map(|item| item.part)
    }

    pub fn part_count(&self) -> usize {
        self.files.iter().map(|file| file.hunks.len().max(1)).sum()
    }

    /// The line under the cursor, or from a heading the next one that changed, with its text.
    pub fn line(&self) -> Option<(LineRef, String)> {
        let part = self.part()?;
        let hunk = &self.files[part.file].hunks[part.hunk?];
        let on_heading = !matches!(self.items[self.cursor.item].kind, ItemKind::Lines(_));
        self.items[self.cursor.item..].iter().take_while(|item| item.part == part).find_map(|item| {
            let ItemKind::Lines(lines) = item.kind else { return None };
            let is_context = lines.old.map(NumberedLine::index) == lines.new.map(NumberedLine::index);
            let text = &hunk.lines[lines.new.or(lines.old).filter(|_| !(on_heading && is_context))?.index()].text;
            Some((self.renderer(&Theme::default(), 0).line_ref(*item)?, one_line(text, QUOTE_CHARS)))
        })
    }

    /// How many rows it takes at this width, counting to `most`.
    pub fn height(&self, width: u16, most: u16) -> u16 {
        let theme = Theme::default();
        let mut renderer = self.renderer(&theme, width);
        renderer.side_by_side = self.wants_side_by_side(width);
        let other: Option<Vec<_>> = (renderer.side_by_side != self.side_by_side)
            .then(|| outline(&self.files, renderer.side_by_side).take(most.into()).collect());
        let items = other.as_ref().unwrap_or(&self.items);
        items.iter().flat_map(|item| 0..self.rows_of(*item, &renderer)).take(most.into()).count() as u16
    }

    fn rows_of(&self, item: Item, renderer: &ItemRenderer) -> usize {
        let measure = || renderer.rows(item, &mut Syntax::default()).len();
        // Headings and comments change as the user works.
        if !matches!(item.kind, ItemKind::Lines(_)) || renderer.note(item).is_some() {
            return measure();
        }
        let key = (item, renderer.width, renderer.side_by_side);
        let mut known = self.heights.0.borrow_mut();
        let rows = known.get(&key).unwrap_or_else(measure);
        known.insert(key, rows);
        rows
    }

    fn wants_side_by_side(&self, width: u16) -> bool {
        let width = usize::from(width);
        // Each half has a number and a sign. The cursor, the rule between them and the scroll bar take a column each.
        let fits = 2 * (self.widest + self.digits + 3) + 3 <= width;
        let has_two_sides = || self.files.iter().any(|file| file.kind == ChangeKind::Modified);
        self.split.unwrap_or_else(|| width >= SIDE_BY_SIDE_FROM && fits && has_two_sides())
    }

    /// For a window of this width, whose first column is the cursor's and whose last is the scroll bar's.
    fn renderer<'a>(&'a self, theme: &'a Theme, width: u16) -> ItemRenderer<'a> {
        let Self { files, notes, digits, side_by_side, .. } = self;
        let selection = self.selection.as_ref();
        let width = usize::from(width.saturating_sub(2).max(1));
        ItemRenderer { files, selection, notes, width, digits: *digits, side_by_side: *side_by_side, theme }
    }
}

fn widest(files: &[FileDiff]) -> usize {
    let lines = files.iter().flat_map(|file| &file.hunks).flat_map(|hunk| hunk.lines.iter());
    let columns = |line: &str| match line.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        true => line.len(),
        false => text::width(&text::expand_tabs(line)),
    };
    lines.map(|line| columns(head(code::without_ending(&line.text), MEASURED_BYTES))).max().unwrap_or(0)
}

/// "2 files +10 -3".
pub fn summary(files: &[FileDiff], theme: &Theme) -> Vec<Span<'static>> {
    let (added, removed) = files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed));
    [vec![Span::raw(counted(files.len(), "file"))], rows::counts(added, removed, theme)].concat()
}
