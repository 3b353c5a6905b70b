//! Cutting a text into small blocks that can each be laid out alone.
//!
//! A block follows from the one before it and a few lines of text, so a text that grows is only scanned from its last
//! blocks on. Markdown is cut at blank lines, list items and fences; nesting in a list survives as a margin. Whatever
//! is longer than a screenful is cut by size.

use std::ops::Range;

use crate::sys::text::head;
use crate::tui::text::{part, width};

const MAX_LINES: usize = 64;
/// A diagram is drawn only if it is one block.
const MAX_DIAGRAM_LINES: usize = 200;
const MAX_BYTES: usize = 6 << 10;
/// A longer line is taken in several steps, so that no step costs more than this.
const MAX_STEP_BYTES: usize = 2 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub range: Range<usize>,
    /// A blank line precedes it.
    pub spaced: bool,
    /// Its indentation within a list, if it is in one.
    pub margin: Option<usize>,
    pub kind: Kind,
    /// If it is an item of a list whose numbers are all written alike, how many of them come before it.
    pub repeats: u64,
    /// From the first definition of a link in the text to the last, as far as this block.
    pub definitions: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Not Markdown.
    Plain,
    Prose,
    /// More rows of the table that has these two lines as its header.
    Table(Range<usize>),
    Code(Code),
}

/// A fenced block, or one part of a long one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    /// The opening run of backticks or tildes.
    pub fence: Range<usize>,
    pub language: Range<usize>,
    pub body: Range<usize>,
    /// The body of the part before this one.
    pub before: Option<Range<usize>>,
    pub closed: bool,
}

impl Block {
    pub fn plain(range: Range<usize>) -> Self {
        Self { range, spaced: false, margin: None, kind: Kind::Plain, repeats: 0, definitions: 0..0 }
    }
}

/// Brings the blocks of a text up to date after it has grown.
pub fn extend(blocks: &mut Vec<Block>, text: &str, is_markdown: bool) {
    // The last block may have been begun, and the one before it ended, by a line that was not complete.
    blocks.truncate(blocks.len().saturating_sub(2));
    while let Some(mut block) = if is_markdown { markdown(text, blocks.last()) } else { plain(text, blocks.last()) } {
        if is_markdown {
            block.repeats = repeats(text, &block, blocks).unwrap_or(0);
            block.definitions = definitions(text, &block, blocks.last());
        }
        blocks.push(block);
    }
}

/// The block at `index`, with the link definitions of the whole text, including later ones.
pub fn with_definitions(blocks: &[Block], index: usize) -> Block {
    let definitions = blocks.last().map(|last| last.definitions.clone()).unwrap_or_default();
    Block { definitions, ..blocks[index].clone() }
}

fn repeats(text: &str, block: &Block, earlier: &[Block]) -> Option<u64> {
    let own = item_start(text, block).filter(|own| own.contains(|c: char| c.is_ascii_digit()))?;
    let list = earlier.iter().rev().take_while(|block| block.margin.is_some());
    let mut items = list.filter_map(|block| Some((item_start(text, block)?, block.repeats)));
    let (sibling, repeats) = items.find(|(start, _)| indentation(start).len() <= indentation(own).len())?;
    (sibling == own).then_some(repeats + 1)
}

/// The indentation and the marker with which a block opens an item.
fn item_start<'a>(text: &'a str, block: &Block) -> Option<&'a str> {
    let is_continued = matches!(block.kind, Kind::Code(Code { before: Some(_), .. }));
    let own = part(text, block.range.clone());
    block.margin.filter(|_| !is_continued).and_then(|_| item_marker(own)).map(|length| head(own, length).trim_end())
}

fn definitions(text: &str, block: &Block, previous: Option<&Block>) -> Range<usize> {
    let known = previous.map(|block| block.definitions.clone()).unwrap_or_default();
    let label = part(text, block.range.clone()).trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']'));
    if block.kind == Kind::Prose && label.is_some_and(|(_, rest)| rest.starts_with(':')) {
        (if known.is_empty() { block.range.start } else { known.start })..block.range.end
    } else {
        known
    }
}

fn plain(text: &str, previous: Option<&Block>) -> Option<Block> {
    let start = previous.map_or(0, |block| block.range.end);
    (start < text.len()).then(|| Block::plain(start..block_end(text, start, MAX_LINES, |_| false)))
}

fn markdown(text: &str, previous: Option<&Block>) -> Option<Block> {
    let after = previous.map_or(0, |block| block.range.end);
    if let Some(Block { kind: Kind::Code(code @ Code { closed: false, .. }), margin, .. }) = previous {
        let code = Code { body: after..after, before: Some(code.body.clone()), ..code.clone() };
        return (after < text.len()).then(|| fenced(text, after, *margin, code));
    }
    let (start, line) = steps(text, after).find(|(_, line)| !line.trim().is_empty())?;
    let spaced = previous.is_some() && start > after;
    let in_list = previous.is_some_and(|block| block.margin.is_some());
    let indented = width(indentation(line));
    let is_item = is_line_start(text, start) && item_marker(line).is_some() && (in_list || indented < 4);
    let margin = (is_item || in_list && indented > 0).then_some(indented);
    if let Some(fence) = fence(line).filter(|_| is_line_start(text, start) && (margin.is_some() || indented < 4)) {
        let info = part(line, fence.end..line.len()).trim_start();
        let word = info.split(|c: char| c.is_whitespace() || ",{:".contains(c)).next().unwrap_or_default();
        let language = start + line.len() - info.len();
        let body = start + line.len();
        let margin = margin.map(|_| width(part(line, 0..fence.start)));
        let fence = start + fence.start..start + fence.end;
        let language = language..language + word.len();
        let code = Code { fence, language, body: body..body, before: None, closed: false };
        return Some(Block { spaced, ..fenced(text, start, margin, code) });
    }
    let interrupts = |line: &str| line.trim().is_empty() || item_marker(line).is_some() || fence(line).is_some();
    let end = block_end(text, start + line.len(), MAX_LINES, interrupts);
    let continued = previous.filter(|_| !spaced && !interrupts(line)).and_then(|block| table_header(text, block));
    Some(Block { spaced, margin, kind: continued.map_or(Kind::Prose, Kind::Table), ..Block::plain(start..end) })
}

/// Fills in the body of `code`, which starts empty.
fn fenced(text: &str, start: usize, margin: Option<usize>, mut code: Code) -> Block {
    let fence = part(text, code.fence.clone());
    let closes = |line: &str| {
        let run = line.trim();
        let is_run = run.starts_with(fence) && run.bytes().all(|byte| fence.as_bytes().first() == Some(&byte));
        is_run && width(indentation(line)) < margin.unwrap_or(0) + 4
    };
    let most = if part(text, code.language.clone()) == "mermaid" { MAX_DIAGRAM_LINES } else { MAX_LINES };
    code.body.end = block_end(text, code.body.start, most, closes);
    let closing = steps(text, code.body.end).next().filter(|(at, line)| is_line_start(text, *at) && closes(line));
    code.closed = closing.is_some();
    let end = closing.map_or(code.body.end, |(at, line)| at + line.len());
    Block { margin, kind: Kind::Code(code), ..Block::plain(start..end) }
}

fn table_header(text: &str, block: &Block) -> Option<Range<usize>> {
    let is_divider = |line: &str| line.contains('|') && line.trim().chars().all(|c| "|-: ".contains(c));
    match &block.kind {
        Kind::Table(header) => Some(header.clone()),
        Kind::Prose => {
            let lines: Vec<_> = steps(text, block.range.start).take_while(|(at, _)| *at < block.range.end).collect();
            lines.array_windows().find_map(|[(start, _), (at, line)]| is_divider(line).then(|| *start..at + line.len()))
        }
        Kind::Plain | Kind::Code(_) => None,
    }
}

/// Where the lines from `start` on end: before one that `stops`, or when there are enough.
fn block_end(text: &str, start: usize, most_lines: usize, stops: impl Fn(&str) -> bool) -> usize {
    let goes_on = |(at, line): &(usize, &str)| at - start < MAX_BYTES && !(is_line_start(text, *at) && stops(line));
    steps(text, start).take(most_lines).take_while(goes_on).last().map_or(start, |(at, line)| at + line.len())
}

/// Each line with its offset and its line end. A very long one comes in parts, cut after a space if there is one.
fn steps(text: &str, mut at: usize) -> impl Iterator<Item = (usize, &str)> {
    std::iter::from_fn(move || {
        let rest = text.get(at..).filter(|rest| !rest.is_empty())?;
        let window = head(rest, MAX_STEP_BYTES);
        let cut = window.find('\n').or_else(|| window.rfind(' ').filter(|_| window.len() < rest.len()));
        let line = cut.map_or(window, |last| head(window, last + 1));
        at += line.len();
        Some((at - line.len(), line))
    })
}

fn is_line_start(text: &str, at: usize) -> bool {
    at == 0 || text.as_bytes().get(at - 1) == Some(&b'\n')
}

pub fn indentation(line: &str) -> &str {
    head(line, line.len() - line.trim_start_matches([' ', '\t']).len())
}

/// The length of the line's list marker, with the spaces around it.
fn item_marker(line: &str) -> Option<usize> {
    let text = line.trim_start_matches([' ', '\t']);
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = match text.len() - after_number.len() {
        0 => text.strip_prefix(['-', '*', '+']),
        1..=9 => after_number.strip_prefix(['.', ')']),
        _ => None,
    };
    Some(line.len() - rest?.strip_prefix(' ')?.trim_start_matches(' ').len())
}

/// Where the line's opening fence is, which may follow a list marker.
fn fence(line: &str) -> Option<Range<usize>> {
    let start = item_marker(line).unwrap_or_else(|| indentation(line).len());
    let text = line.get(start..)?;
    let sign = text.chars().next().filter(|sign| matches!(sign, '`' | '~'))?;
    let info = text.trim_start_matches(sign);
    let length = text.len() - info.len();
    (length >= 3 && !info.contains(sign)).then_some(start..start + length)
}
