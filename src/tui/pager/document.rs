//! The cells of a pane, and stepping through their rows. Only blocks that are stepped on are laid out.

use std::ops::Range;
use std::rc::Rc;

use super::cell::{Cell, CellKind, Fold};
use crate::sys::cache::Cache;
use crate::tui::markdown::{self, Block, Diagrams};
use crate::tui::rows::Row;

/// More than the tallest screen shows.
const CACHED_BLOCKS: usize = 256;

type Rows = Rc<[Row]>;

pub struct Document {
    /// Each with a version, which changes on every edit except an append.
    cells: Vec<(u64, Cell)>,
    last_version: u64,
    columns: usize,
    /// Keyed by the cell's version and the block's index.
    cache: Cache<(u64, usize), (Block, Rows)>,
    pub(super) diagrams: Diagrams,
    shows_diagram_source: bool,
    #[cfg(test)]
    pub layout_stats: LayoutStats,
}

/// Counts layout work, for tests.
#[cfg(test)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LayoutStats {
    pub blocks: usize,
    pub bytes: usize,
    pub steps: usize,
}

/// Identifies a row by source offset, so that it can be found again at another width or after its cell has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId {
    pub cell: usize,
    pub offset: usize,
    /// Which of the rows that start at that offset.
    pub nth: usize,
}

/// A row as it is laid out now.
#[derive(Clone)]
pub struct RowRef {
    pub cell: usize,
    pub block: usize,
    index: usize,
    rows: Rows,
}

impl Default for Document {
    fn default() -> Self {
        Self {
            cells: Vec::new(),
            last_version: 0,
            columns: 80,
            cache: Cache::new(CACHED_BLOCKS),
            diagrams: Diagrams::default(),
            shows_diagram_source: false,
            #[cfg(test)]
            layout_stats: LayoutStats::default(),
        }
    }
}

impl Document {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Returns the cell's index.
    pub fn push(&mut self, mut cell: Cell) -> usize {
        cell.is_spaced &= !self.cells.is_empty();
        self.last_version += 1;
        self.cells.push((self.last_version, cell));
        self.cells.len() - 1
    }

    pub fn get(&self, index: usize) -> Option<&Cell> {
        self.cells.get(index).map(|(_, cell)| cell)
    }

    /// The cell will be laid out anew.
    pub fn edit(&mut self, index: usize) -> &mut Cell {
        self.last_version += 1;
        let (version, cell) = &mut self.cells[index];
        *version = self.last_version;
        cell.forget_blocks();
        cell
    }

    /// Adds sanitised text. Only the cell's last blocks will be laid out anew.
    pub fn append(&mut self, index: usize, more: &str) {
        self.cells[index].1.append(more);
    }

    pub fn text(&mut self, index: usize) -> &str {
        self.cells.get_mut(index).map_or("", |(_, cell)| cell.text())
    }

    pub fn truncate(&mut self, cells: usize) {
        self.cells.truncate(cells);
    }

    /// The cells that fold together with this one: a headline and what it stands for.
    pub fn group(&self, index: usize) -> Range<usize> {
        let is_headline = |index| self.get(index).is_some_and(|cell| matches!(cell.kind, CellKind::Headline(_)));
        let start = index.checked_sub(1).filter(|above| is_headline(*above)).unwrap_or(index);
        start..(start + 1 + usize::from(is_headline(start))).min(self.len())
    }

    pub fn can_fold(&self, index: usize) -> bool {
        self.group(index).filter_map(|index| self.get(index)).any(|cell| cell.fold != Fold::Never)
    }

    pub fn set_open(&mut self, index: usize, is_open: bool) {
        self.group(index).for_each(|index| self.edit(index).is_open = is_open);
    }

    pub(super) fn blocks(&mut self, index: usize) -> (&str, &[Block]) {
        self.cells.get_mut(index).map_or(("", &[]), |(_, cell)| cell.blocks())
    }

    pub(super) fn resize(&mut self, columns: usize) {
        if std::mem::replace(&mut self.columns, columns) != columns {
            self.cache = Cache::new(CACHED_BLOCKS);
        }
    }

    pub(super) fn toggle_diagram_source(&mut self) {
        self.shows_diagram_source ^= true;
        self.cache = Cache::new(CACHED_BLOCKS);
    }

    /// The row with this id, or if that is gone, the nearest before it.
    pub(super) fn find(&mut self, row_id: RowId) -> Option<RowRef> {
        let blocks = self.blocks(row_id.cell).1;
        if blocks.is_empty() {
            return self.last_before(row_id.cell.min(self.len())).or_else(|| self.first_row_from_cell(0));
        }
        let block = blocks.partition_point(|block| block.range.start <= row_id.offset).saturating_sub(1);
        let at = self.first_row_of_block(row_id.cell, block);
        let before = at.rows.partition_point(|row| row.source.start < row_id.offset);
        let through = at.rows.partition_point(|row| row.source.start <= row_id.offset);
        Some(RowRef { index: before.saturating_add(row_id.nth).min(through.saturating_sub(1)), ..at })
    }

    pub(super) fn next(&mut self, at: &RowRef) -> Option<RowRef> {
        if at.index + 1 < at.rows.len() {
            Some(RowRef { index: at.index + 1, ..at.clone() })
        } else if at.block + 1 < self.blocks(at.cell).1.len() {
            Some(self.first_row_of_block(at.cell, at.block + 1))
        } else {
            self.first_row_from_cell(at.cell + 1)
        }
    }

    pub(super) fn previous(&mut self, at: &RowRef) -> Option<RowRef> {
        match (at.index.checked_sub(1), at.block.checked_sub(1)) {
            (Some(index), _) => Some(RowRef { index, ..at.clone() }),
            (None, Some(block)) => Some(self.first_row_of_block(at.cell, block).at_end()),
            (None, None) => self.last_before(at.cell),
        }
    }

    /// As far as there are rows; negative is up.
    pub(super) fn step(&mut self, mut at: RowRef, rows: isize) -> RowRef {
        for _ in 0..rows.unsigned_abs() {
            let Some(further) = (if rows < 0 { self.previous(&at) } else { self.next(&at) }) else { break };
            at = further;
        }
        at
    }

    pub(super) fn last(&mut self) -> Option<RowRef> {
        self.last_before(self.len())
    }

    fn first_row_from_cell(&mut self, cell: usize) -> Option<RowRef> {
        let cell = (cell..self.len()).find(|cell| !self.blocks(*cell).1.is_empty())?;
        Some(self.first_row_of_block(cell, 0))
    }

    fn last_before(&mut self, cell: usize) -> Option<RowRef> {
        let (cell, block) = (0..cell).rev().find_map(|cell| Some((cell, self.blocks(cell).1.len().checked_sub(1)?)))?;
        Some(self.first_row_of_block(cell, block).at_end())
    }

    /// The first row of a block that exists.
    fn first_row_of_block(&mut self, index: usize, block: usize) -> RowRef {
        #[cfg(test)]
        (self.layout_stats.steps += 1);
        let (version, cell) = &mut self.cells[index];
        let key = (*version, block);
        let wanted = markdown::with_definitions(cell.blocks().1, block);
        let rows = self.cache.get(&key).filter(|(cached, _)| *cached == wanted).map(|(_, rows)| rows);
        let rows = rows.unwrap_or_else(|| {
            #[cfg(test)]
            (self.layout_stats = LayoutStats {
                blocks: self.layout_stats.blocks + 1,
                bytes: self.layout_stats.bytes + wanted.range.len(),
                ..self.layout_stats
            });
            let layout = cell.lay_out(block, self.columns, (!self.shows_diagram_source).then_some(&mut self.diagrams));
            let rows = Rows::from(layout.rows);
            if !layout.is_provisional {
                self.cache.insert(key, (wanted, rows.clone()));
            }
            rows
        });
        RowRef { cell: index, block, index: 0, rows }
    }
}

impl RowRef {
    pub fn row(&self) -> &Row {
        &self.rows[self.index]
    }

    pub fn row_id(&self) -> RowId {
        let offset = self.row().source.start;
        RowId { cell: self.cell, offset, nth: self.index - self.rows.partition_point(|row| row.source.start < offset) }
    }

    fn at_end(self) -> Self {
        Self { index: self.rows.len() - 1, ..self }
    }
}
