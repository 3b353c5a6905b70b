//! Tables that fit the width: the widest columns wrap first, and where even that fails each record is a list.

use std::mem::take;
use std::ops::Range;

use pulldown_cmark::Alignment;

use crate::tui::rows::{Piece, Row, StyleRef, indent, wrap_line};
use crate::tui::text::{Wrap, width};

const SEPARATOR: &str = " │ ";
/// Narrower than this, a wrapped column is no longer readable.
const MIN_WRAPPED_COLUMNS: usize = 10;

/// The lines of one cell.
type Cell = Vec<Vec<Piece>>;

pub struct Table {
    alignments: Vec<Alignment>,
    /// The header comes first.
    records: Vec<(Vec<Cell>, Range<usize>)>,
    record: Vec<Cell>,
    cell: Cell,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, records: Vec::new(), record: Vec::new(), cell: Vec::new() }
    }

    pub fn add_line(&mut self, line: Vec<Piece>) {
        self.cell.push(line);
    }

    pub fn end_cell(&mut self) {
        self.record.push(take(&mut self.cell));
    }

    pub fn end_record(&mut self, source: Range<usize>) {
        self.records.push((take(&mut self.record), source));
    }

    pub fn rows(&self, columns: usize) -> Vec<Row> {
        self.widths(columns).map_or_else(|| self.as_lists(columns), |widths| self.as_grid(&widths))
    }

    fn widths(&self, columns: usize) -> Option<Vec<usize>> {
        let widest = |column: usize| {
            let lines = self.records.iter().filter_map(|(cells, _)| cells.get(column)).flatten();
            lines.map(|line| line.iter().map(|piece| width(&piece.text)).sum()).max().unwrap_or(0)
        };
        let natural: Vec<usize> = (0..self.alignments.len()).map(widest).collect();
        let available = columns.checked_sub(width(SEPARATOR) * natural.len().saturating_sub(1))?;
        let capped = |cap: usize| natural.iter().map(move |width| cap.min(*width));
        let cap = (MIN_WRAPPED_COLUMNS..=available).rev().find(|cap| capped(*cap).sum::<usize>() <= available)?;
        Some(capped(cap).collect())
    }

    fn as_grid(&self, widths: &[usize]) -> Vec<Row> {
        let records: Vec<Vec<Row>> =
            self.records.iter().map(|(cells, source)| self.record(cells, source, widths)).collect();
        let wraps = records.iter().skip(1).any(|rows| rows.len() > 1);
        let rule = widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─");
        let mut rows = Vec::new();
        for (number, (record, (_, source))) in records.into_iter().zip(&self.records).enumerate() {
            if number == 1 || number > 1 && wraps {
                rows.push(Row::decoration(vec![Piece::decoration(&rule, StyleRef::RULE)], source.start));
            }
            rows.extend(record);
        }
        rows
    }

    fn record(&self, cells: &[Cell], source: &Range<usize>, widths: &[usize]) -> Vec<Row> {
        let wrapped: Vec<_> = cells.iter().zip(widths).map(|(cell, width)| wrap(cell, source, *width)).collect();
        let row = |number: usize| {
            let mut pieces = Vec::new();
            for (column, ((rows, width), alignment)) in wrapped.iter().zip(widths).zip(&self.alignments).enumerate() {
                let spare = width.saturating_sub(rows.get(number).map_or(0, Row::width));
                let before = match alignment {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                pieces.extend((column > 0).then(|| Piece::decoration(SEPARATOR, StyleRef::RULE)));
                pieces.push(Piece::spaces(before));
                pieces.extend(rows.get(number).into_iter().flat_map(|row| row.pieces.clone()));
                pieces.push(Piece::spaces(spare - before));
            }
            Row { pieces, source: source.clone() }
        };
        (0..wrapped.iter().map(Vec::len).max().unwrap_or(0).max(1)).map(row).collect()
    }

    fn as_lists(&self, columns: usize) -> Vec<Row> {
        let Some(((names, header), records)) = self.records.split_first() else { return Vec::new() };
        if records.is_empty() {
            return wrap(&names.concat(), header, columns);
        }
        let mut rows = Vec::new();
        for (cells, source) in records {
            let first = rows.len();
            for (name, cell) in names.iter().zip(cells) {
                let name: String = name.iter().flatten().map(|piece| piece.text.as_str()).collect();
                let mut lines = cell.clone();
                if let Some(line) = lines.first_mut() {
                    line.insert(0, Piece::decoration(format!("{name}: "), StyleRef::BOLD));
                }
                rows.extend(wrap(&lines, source, columns.saturating_sub(2)));
            }
            indent(&mut rows[first..], &Piece::decoration("• ", StyleRef::ACCENT), &Piece::spaces(2));
        }
        rows
    }
}

/// Every row stands for the whole record, since cells side by side are not in the order of their source.
fn wrap(cell: &Cell, source: &Range<usize>, columns: usize) -> Vec<Row> {
    let rows = cell.iter().flat_map(|line| wrap_line(line, source.clone(), columns, Wrap::Words));
    rows.map(|row| Row { source: source.clone(), ..row }).collect()
}
