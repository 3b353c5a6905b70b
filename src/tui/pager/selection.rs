//! Selections, which are ranges of source text rather than of the screen.

use std::ops::Range;

use super::cell::Fold;
use super::document::{Document, RowRef};
use crate::tui::text::part;

/// A cell, and an offset in its text.
pub type TextPosition = (usize, usize);

/// From the glyph or row where it began to the one where it is now, both included.
pub struct Selection {
    pub anchor: Range<TextPosition>,
    pub head: Range<TextPosition>,
}

impl Selection {
    pub fn of(extent: Range<TextPosition>) -> Self {
        Self { anchor: extent.clone(), head: extent }
    }

    pub fn range(&self) -> Range<TextPosition> {
        self.anchor.start.min(self.head.start)..self.anchor.end.max(self.head.end)
    }

    /// What is folded away is not part of it.
    pub fn text(&self, document: &mut Document) -> String {
        let Range { start, end } = self.range();
        let mut selected = String::new();
        for index in start.0..=end.0 {
            let Some(cell) = document.get(index).filter(|cell| cell.shown() != Fold::Hidden) else { continue };
            let separator = if cell.is_spaced { "\n\n" } else { "\n" };
            let text = document.text(index);
            let from = if index == start.0 { text.floor_char_boundary(start.1) } else { 0 };
            let to = if index == end.0 { text.ceil_char_boundary(end.1) } else { text.len() };
            let text = part(text, from..to).trim_matches('\n');
            if !selected.is_empty() && !text.is_empty() {
                selected.push_str(separator);
            }
            selected.push_str(text);
        }
        selected
    }
}

/// What is at a column of a row, or the whole row. Beside the text it is the row's start or end, markup included.
pub fn extent(at: &RowRef, column: Option<usize>) -> Range<TextPosition> {
    let row = at.row();
    let mut glyphs = row.glyphs().filter(|glyph| glyph.source.is_some()).peekable();
    let source = match (column, glyphs.peek()) {
        (Some(column), Some(first)) if column < first.column => row.source.start..row.source.start,
        (Some(column), Some(_)) => {
            let under = glyphs.find(|glyph| column < glyph.column + glyph.cells).and_then(|glyph| glyph.source);
            under.unwrap_or(row.source.end..row.source.end)
        }
        _ => row.source.clone(),
    };
    (at.cell, source.start)..(at.cell, source.end)
}

/// The run of glyphs without spaces or quoting around a column: a word, a path, an address.
pub fn word(at: &RowRef, column: usize) -> Option<Selection> {
    let glyphs: Vec<_> = at.row().glyphs().collect();
    let mut words = glyphs.split(|glyph| glyph.source.is_none() || " \t\"'`()[]{}<>,;".contains(glyph.text));
    let word =
        words.find(|word| word.iter().any(|glyph| (glyph.column..glyph.column + glyph.cells).contains(&column)))?;
    Some(Selection { anchor: extent(at, Some(word.first()?.column)), head: extent(at, Some(word.last()?.column)) })
}
