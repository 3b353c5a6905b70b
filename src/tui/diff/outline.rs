//! The items that a diff is drawn from, in order.
//!
//! An outline holds positions and numbers but no text, so making one costs next to nothing. Each item is small
//! enough to lay out within a frame: a line that is not is listed as several pieces.

use std::num::NonZeroU32;
use std::ops::Range;

use crate::protocol::{ChangeKind, DiffLine, FileDiff, Hunk, LineKind};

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
    pub piece: u32,
    pub last_piece: bool,
    /// The hunk has both kinds of line ending, so they are spelt out.
    pub mixed_endings: bool,
}

/// Small, since an outline has one or two for each line. Compared files are at most 32 MiB, so `u32` is enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NumberedLine {
    index: u32,
    number: NonZeroU32,
}

impl NumberedLine {
    fn new(index: usize, number: usize) -> Self {
        Self { index: index as u32, number: NonZeroU32::new(number as u32).unwrap_or(NonZeroU32::MIN) }
    }

    /// Into the hunk's lines.
    pub fn index(self) -> usize {
        self.index as usize
    }

    /// In its version of the file.
    pub fn number(self) -> usize {
        self.number.get() as usize
    }
}

pub fn outline(files: &[FileDiff], side_by_side: bool) -> impl Iterator<Item = Item> {
    files.iter().enumerate().flat_map(move |(file, diff)| {
        let heading = Item { part: Part { file, hunk: (!diff.hunks.is_empty()).then_some(0) }, kind: ItemKind::File };
        let hunks = diff.hunks.iter().enumerate().flat_map(move |(index, hunk)| {
            let heading = (diff.hunks.len() > 1).then_some(ItemKind::Hunk);
            let kinds = heading.into_iter().chain(lines_of(hunk, side_by_side && has_two_sides(diff)));
            kinds.map(move |kind| Item { part: Part { file, hunk: Some(index) }, kind })
        });
        std::iter::once(heading).chain(hunks)
    })
}

fn lines_of(hunk: &Hunk, paired: bool) -> impl Iterator<Item = ItemKind> {
    let mixed_endings = has_mixed_endings(hunk);
    pairs(hunk, paired).flat_map(move |(old, new)| {
        let length = |side: Option<NumberedLine>| side.map_or(0, |line| hunk.lines[line.index()].text.len());
        let pieces = length(old).max(length(new)).div_ceil(PIECE_BYTES).max(1) as u32;
        (0..pieces).map(move |piece| {
            ItemKind::Lines(Lines { old, new, piece, last_piece: piece + 1 == pieces, mixed_endings })
        })
    })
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
pub fn piece_of(text: &str, piece: u32) -> Range<usize> {
    let piece = piece as usize;
    text.floor_char_boundary(piece * PIECE_BYTES)..text.floor_char_boundary((piece + 1) * PIECE_BYTES)
}

fn has_mixed_endings(hunk: &Hunk) -> bool {
    let mut crlf = hunk.lines.iter().filter(|line| line.text.ends_with('\n')).map(|line| line.text.ends_with("\r\n"));
    crlf.next().is_some_and(|first| crlf.any(|other| other != first))
}

/// Numbers the lines, and if `paired` puts the added lines of a block beside its removed ones.
fn pairs(hunk: &Hunk, paired: bool) -> impl Iterator<Item = (Option<NumberedLine>, Option<NumberedLine>)> {
    let mut next = (0, hunk.old_start, hunk.new_start);
    hunk.lines.chunk_by(DiffLine::shares_block).flat_map(move |block| {
        let (index, old_number, new_number) = next;
        let old_count = block.partition_point(|line| line.kind != LineKind::Added);
        let removed = block.partition_point(|line| line.kind == LineKind::Removed);
        let new_count = block.len() - removed;
        next = (index + block.len(), old_number + old_count, new_number + new_count);
        let first_new_row = if paired { 0 } else { removed };
        (0..old_count.max(first_new_row + new_count)).map(move |row| {
            let old = (row < old_count).then(|| NumberedLine::new(index + row, old_number + row));
            let new = row.checked_sub(first_new_row).filter(|nth| *nth < new_count);
            (old, new.map(|nth| NumberedLine::new(index + removed + nth, new_number + nth)))
        })
    })
}
