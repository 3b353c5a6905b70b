//! Text laid out for one width.
//!
//! A row knows which bytes of the source each of its glyphs stands for. Scrolling, selection and search all work in
//! those offsets, so they survive a resize and never see a border or a wrap. Rows name their styles rather than hold
//! them, so they also outlive a change of theme.

use std::ops::Range;

use ratatui::style::{Modifier, Style};

use super::text::{self, Wrap, part};
use super::theme::Theme;
use crate::view::highlight::TokenRun;

#[derive(Clone)]
pub struct Row {
    pub pieces: Vec<Piece>,
    /// What selecting the whole row gives, markup included.
    pub source: Range<usize>,
}

#[derive(Clone)]
pub struct Piece {
    pub text: String,
    pub style: StyleRef,
    /// `None` for decoration. If it is as long as `text`, the two match byte for byte.
    pub source: Option<Range<usize>>,
}

/// A reference to a theme style, resolved when it is drawn.
#[derive(Clone, Copy)]
pub struct StyleRef {
    role: fn(&Theme) -> Style,
    extra: Modifier,
}

pub struct Glyph<'a> {
    pub text: &'a str,
    pub column: usize,
    pub cells: usize,
    pub source: Option<Range<usize>>,
    style: StyleRef,
}

impl Row {
    /// A row that stands for no text, at offset `at`.
    pub fn decoration(pieces: Vec<Piece>, at: usize) -> Self {
        Self { pieces, source: at..at }
    }

    pub fn width(&self) -> usize {
        self.pieces.iter().map(|piece| text::width(&piece.text)).sum()
    }

    /// Leaves out whatever takes no room, and so every control character.
    pub fn glyphs(&self) -> impl Iterator<Item = Glyph<'_>> {
        let all = self.pieces.iter().flat_map(|piece| text::graphemes(&piece.text).map(move |glyph| (piece, glyph)));
        all.filter(|(_, (_, _, cells))| *cells > 0).scan(0, |column, (piece, (at, text, cells))| {
            *column += cells;
            let source = piece.source_of(at..at + text.len());
            Some(Glyph { text, column: *column - cells, cells, source, style: piece.style })
        })
    }
}

impl Glyph<'_> {
    /// `syntax` holds tokens by source offset, in order.
    pub fn style(&self, theme: &Theme, syntax: &[TokenRun]) -> Style {
        let token = self.source.as_ref().and_then(|source| {
            let (range, token) = syntax.get(syntax.partition_point(|(range, _)| range.end <= source.start))?;
            range.contains(&source.start).then_some(*token)
        });
        token.map_or_else(|| self.style.resolve(theme), |token| theme.syntax(token))
    }
}

impl Piece {
    pub fn of(source: &str, range: Range<usize>, style: StyleRef) -> Self {
        Self { text: part(source, range.clone()).to_owned(), style, source: Some(range) }
    }

    pub fn decoration(text: impl Into<String>, style: StyleRef) -> Self {
        Self { text: text.into(), style, source: None }
    }

    pub fn spaces(count: usize) -> Self {
        Self::decoration(" ".repeat(count), StyleRef::PLAIN)
    }

    fn source_of(&self, within: Range<usize>) -> Option<Range<usize>> {
        let source = self.source.clone()?;
        Some(if source.len() == self.text.len() {
            source.start + within.start..source.start + within.end
        } else {
            source
        })
    }
}

impl StyleRef {
    pub const PLAIN: Self = Self::of(|_| Style::new());
    pub const BOLD: Self = Self::PLAIN.with(Modifier::BOLD);
    pub const MUTED: Self = Self::of(|theme| theme.muted);
    pub const ACCENT: Self = Self::of(|theme| theme.accent);
    pub const RULE: Self = Self::of(|theme| theme.border);
    pub const GOOD: Self = Self::of(|theme| theme.good);
    pub const WARNING: Self = Self::of(|theme| theme.warning);
    pub const ERROR: Self = Self::of(|theme| theme.error);

    pub const fn of(role: fn(&Theme) -> Style) -> Self {
        Self { role, extra: Modifier::empty() }
    }

    pub const fn with(self, extra: Modifier) -> Self {
        Self { role: self.role, extra: self.extra.union(extra) }
    }

    /// Another role, with the same emphasis.
    pub fn as_role(self, role: fn(&Theme) -> Style) -> Self {
        Self { role, ..self }
    }

    fn resolve(self, theme: &Theme) -> Style {
        (self.role)(theme).add_modifier(self.extra)
    }
}

/// Wraps one line. `line` is its whole source: the first row starts there, and the last ends there.
pub fn wrap_line(pieces: &[Piece], line: Range<usize>, columns: usize, wrap: Wrap) -> Vec<Row> {
    let whole: String = pieces.iter().map(|piece| piece.text.as_str()).collect();
    let mut rows = Vec::new();
    let mut reached = line.start;
    // The first piece that is not used up, and where it starts in `whole`.
    let mut next = 0;
    let mut base = 0;
    for range in text::rows(&whole, columns, wrap) {
        let mut row = Vec::new();
        while let Some(piece) = pieces.get(next).filter(|_| base < range.end) {
            let within = range.start.saturating_sub(base)..(range.end - base).min(piece.text.len());
            if !within.is_empty() {
                let text = part(&piece.text, within.clone()).to_owned();
                row.push(Piece { text, style: piece.style, source: piece.source_of(within) });
            }
            if base + piece.text.len() > range.end {
                break;
            }
            next += 1;
            base += piece.text.len();
        }
        let mut sources = row.iter().filter_map(|piece| piece.source.clone());
        let first = sources.next().unwrap_or(reached..reached);
        reached = sources.next_back().map_or(first.end, |last| last.end);
        rows.push(Row { source: if rows.is_empty() { line.start } else { first.start }..reached, pieces: row });
    }
    if let Some(last) = rows.last_mut() {
        last.source.end = line.end;
    }
    rows
}

/// Puts `first` before the first row, and `rest` before each of the others.
pub fn indent(rows: &mut [Row], first: &Piece, rest: &Piece) {
    for (number, row) in rows.iter_mut().enumerate().filter(|_| !first.text.is_empty()) {
        row.pieces.insert(0, if number == 0 { first } else { rest }.clone());
    }
}

/// The range of each line of `source[range]`, without its line end.
pub fn lines(source: &str, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    part(source, range.clone()).split_inclusive('\n').scan(range.start, |at, line| {
        let start = std::mem::replace(at, *at + line.len());
        Some(start..start + line.trim_end_matches('\n').len())
    })
}
