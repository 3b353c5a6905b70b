//! Syntax colours for the lines of a diff that are on screen.
//!
//! A hunk interleaves two texts, and a parser must see each on its own. So each side is coloured separately, a block
//! of lines at a time.

use std::collections::BTreeMap;

use super::code::without_ending;
use super::outline::{Part, piece_of};
use crate::protocol::{DiffLine, FileDiff, Hunk, LineKind};
use crate::tui::text::part;
use crate::view::highlight::{HighlightedLines, Highlighter, TokenRun};

const BLOCK_LINES: usize = 64;

/// Lives for one frame, in which it asks for each block once. Without a highlighter there are no colours.
#[derive(Default)]
pub struct Syntax<'a> {
    highlighter: Option<&'a Highlighter>,
    /// By part, block, and whether it is the old side.
    blocks: BTreeMap<(Part, usize, bool), HighlightedLines>,
}

impl<'a> Syntax<'a> {
    pub fn new(highlighter: &'a Highlighter) -> Self {
        Self { highlighter: Some(highlighter), blocks: BTreeMap::new() }
    }

    pub fn runs(&mut self, file: &FileDiff, of: Part, index: usize) -> &[TokenRun] {
        let (Some(highlighter), Some(hunk)) = (self.highlighter, of.hunk) else { return &[] };
        let Hunk { lines, preceding, .. } = &file.hunks[hunk];
        let old = lines[index].kind == LineKind::Removed;
        let on_side = |line: &&DiffLine| line.kind != if old { LineKind::Added } else { LineKind::Removed };
        let text = |block: usize| {
            let bodies = lines.iter().skip(block * BLOCK_LINES).take(BLOCK_LINES).filter(on_side);
            let bodies = bodies.map(|line| without_ending(&line.text));
            bodies.flat_map(|body| [part(body, piece_of(body, 0)), "\n"]).collect::<String>()
        };
        let block = index / BLOCK_LINES;
        let colours = self.blocks.entry((of, block, old)).or_insert_with(|| {
            let (whole, range) = if old { &preceding.old } else { &preceding.new };
            let earlier = block.checked_sub(1).map(text);
            highlighter.colours(&file.path, earlier.as_deref().unwrap_or(part(whole, range.clone())), &text(block))
        });
        colours.runs(lines[block * BLOCK_LINES..index].iter().filter(on_side).count())
    }
}
