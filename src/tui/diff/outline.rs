//! The items that a diff is drawn from, in order.
//!
//! An outline holds positions and numbers but no text, so making one costs next to nothing. Each item is small
//! enough to lay out within a frame: a line that is not is listed as several pieces.

use std::ops::Range;

use crate::protocol::{ChangeKind, FileDiff, Hunk, LineKind};

/// The most of one line that one item holds.
const PIECE_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    /// The part that a key acts on while the cursor is here.
    pub part: Part,
    pub kind: ItemKind,
}

/// The unit that is accepted or rejected: a hunk, or a file that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Part {
    pub file: usize,
    pub hunk: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ItemKind {
    File,
    /// Only in a file that has several.
    Hunk,
    Lines(Lines),
}

/// A line of context is on both sides. Changed lines share an item only side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lines {
    pub old: Option<NumberedLine>,
    pub new: Option<NumberedLine>,
    pub piece: usize,
    pub last_piece: bool,
    /// The hunk has both kinds of line ending, so they are spelt out.
    pub mixed_endings: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NumberedLine {
    /// Into the hunk's lines.
    pub index: usize,
    /// In its version of the file.
    pub number: usize,
}

pub fn outline(files: &[FileDiff], side_by_side: bool) -> Vec<Item> {
    let mut items = Vec::new();
    for (file, diff) in files.iter().enumerate() {
        items.push(Item { part: Part { file, hunk: (!diff.hunks.is_empty()).then_some(0) }, kind: ItemKind::File });
        for (index, hunk) in diff.hunks.iter().enumerate() {
            let part = Part { file, hunk: Some(index) };
            items.extend((diff.hunks.len() > 1).then_some(Item { part, kind: ItemKind::Hunk }));
            let mixed_endings = has_mixed_endings(hunk);
            for (old, new) in pairs(hunk, side_by_side && has_two_sides(diff)) {
                let length = |side: Option<NumberedLine>| side.map_or(0, |line| hunk.lines[line.index].text.len());
                let pieces = length(old).max(length(new)).div_ceil(PIECE_BYTES).max(1);
                let lines = |piece| Lines { old, new, piece, last_piece: piece + 1 == pieces, mixed_endings };
                items.extend((0..pieces).map(|piece| Item { part, kind: ItemKind::Lines(lines(piece)) }));
            }
        }
    }
    items
}

/// A file that is created or deleted would leave one side empty, so it takes the whole width.
pub fn has_two_sides(file: &FileDiff) -> bool {
    file.kind == ChangeKind::Modified
}

/// Every part of `files`, in order.
pub fn parts(files: &[FileDiff]) -> impl Iterator<Item = Part> {
    files.iter().enumerate().flat_map(|(file, diff)| {
        let hunks = (0..diff.hunks.len()).map(Some).chain(diff.hunks.is_empty().then_some(None));
        hunks.map(move |hunk| Part { file, hunk })
    })
}

/// The bytes of `text` that are in a piece. Past the end there are none.
pub fn piece_of(text: &str, piece: usize) -> Range<usize> {
    text.floor_char_boundary(piece * PIECE_BYTES)..text.floor_char_boundary((piece + 1) * PIECE_BYTES)
}

fn has_mixed_endings(hunk: &Hunk) -> bool {
    let mut crlf = hunk.lines.iter().filter(|line| line.text.ends_with('\n')).map(|line| line.text.ends_with("\r\n"));
    crlf.next().is_some_and(|first| crlf.any(|other| other != first))
}

/// Numbers the lines, and if `paired` puts each added line beside the first removed one that is still alone.
fn pairs(hunk: &Hunk, paired: bool) -> Vec<(Option<NumberedLine>, Option<NumberedLine>)> {
    let mut rows: Vec<(Option<NumberedLine>, Option<NumberedLine>)> = Vec::with_capacity(hunk.lines.len());
    let mut old_number = hunk.old_start;
    let mut new_number = hunk.new_start;
    let mut alone = 0;
    for (index, line) in hunk.lines.iter().enumerate() {
        let old = (line.kind != LineKind::Added).then_some(NumberedLine { index, number: old_number });
        let new = (line.kind != LineKind::Removed).then_some(NumberedLine { index, number: new_number });
        old_number += usize::from(old.is_some());
        new_number += usize::from(new.is_some());
        match (line.kind, rows.get_mut(alone)) {
            (LineKind::Removed, _) => rows.push((old, None)),
            (LineKind::Added, Some(row)) if paired => {
                row.1 = new;
                alone += 1;
            }
            _ => {
                rows.push((old, new));
                alone = rows.len();
            }
        }
    }
    rows
}
