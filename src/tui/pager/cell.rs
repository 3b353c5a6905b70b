//! One item of a pane, such as a prompt, a reply, a call's headline or its output, and how it is laid out.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::sys::text::{counted, head, sanitize, tail};
use crate::tui::markdown::{self, Block, BlockLayout, Diagrams};
use crate::tui::rows::{self, Piece, Row, StyleRef, indent, wrap_line};
use crate::tui::text::{Wrap, clip, part, width};

/// The most text that a folded cell lays out to find its few rows.
const MAX_PREVIEW_BYTES: usize = 2 << 10;

pub struct Cell {
    text: Text,
    pub kind: CellKind,
    pub fold: Fold,
    /// The user has unfolded it.
    pub is_open: bool,
    /// A blank row sets it off from the cell above.
    pub is_spaced: bool,
    blocks: Vec<Block>,
    are_blocks_current: bool,
}

/// A cell's text, which is not built, sanitised or copied until it is needed.
pub enum Text {
    Unsanitized(Arc<str>),
    Lazy(Box<dyn Fn() -> String>),
    Shared(Arc<str>),
    Owned(String),
}

#[derive(Clone)]
pub enum CellKind {
    Markdown,
    /// Text as it is, behind a margin: `mark` on the first row and `bar` on the others, both equally wide.
    Literal {
        mark: &'static str,
        bar: &'static str,
        margin: StyleRef,
        style: fn(&str) -> StyleRef,
        wrap: Wrap,
    },
    /// One row, which folds and unfolds together with the next cell.
    Headline(Headline),
}

#[derive(Clone)]
pub struct Headline {
    /// Without one, a triangle tells whether it is open.
    pub mark: Option<&'static str>,
    pub mark_style: StyleRef,
    /// So many bytes at the start of the text are bold, and the rest has `style`.
    pub name_bytes: usize,
    pub style: StyleRef,
    pub note: String,
    pub note_style: StyleRef,
}

/// What shows of a cell that is not open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Never,
    Hidden,
    FirstRows(usize),
    LastRows(usize),
}

impl Cell {
    pub fn new(kind: CellKind, text: impl Into<Text>) -> Self {
        let text = text.into();
        let blocks = Vec::new();
        Self { text, kind, fold: Fold::Never, is_open: false, is_spaced: false, blocks, are_blocks_current: false }
    }

    pub fn spaced(self, is_spaced: bool) -> Self {
        Self { is_spaced, ..self }
    }

    pub fn folded(self, fold: Fold) -> Self {
        Self { fold, ..self }
    }

    pub fn set_text(&mut self, text: impl Into<Text>) {
        self.text = text.into();
        self.forget_blocks();
    }

    /// Sanitised.
    pub fn text(&mut self) -> &str {
        self.text.ensure_sanitized();
        self.text.as_str()
    }

    pub fn shown(&self) -> Fold {
        if self.is_open { Fold::Never } else { self.fold }
    }

    pub(super) fn forget_blocks(&mut self) {
        self.blocks = Vec::new();
        self.are_blocks_current = false;
    }

    /// `more` must be sanitised.
    pub(super) fn append(&mut self, more: &str) {
        match &mut self.text {
            Text::Owned(text) => text.push_str(more),
            _ => self.text = Text::Owned([self.text(), more].concat()),
        }
        self.are_blocks_current = false;
    }

    /// Its text, and the blocks of it that show.
    pub(super) fn blocks(&mut self) -> (&str, &[Block]) {
        let shown = self.shown();
        if !self.are_blocks_current && shown != Fold::Hidden {
            self.text.ensure_sanitized();
            let text = self.text.as_str();
            let only = |range: Range<usize>| Vec::from_iter((!range.is_empty()).then(|| Block::plain(range)));
            match (&self.kind, shown) {
                (CellKind::Headline(_), _) if !self.is_open => {
                    self.blocks = only(0..head(text, MAX_PREVIEW_BYTES).len())
                }
                (_, Fold::FirstRows(_)) => self.blocks = only(0..head(text.trim_end(), MAX_PREVIEW_BYTES).len()),
                (_, Fold::LastRows(_)) => {
                    let text = text.trim_end();
                    self.blocks = only(text.len() - tail(text, MAX_PREVIEW_BYTES).len()..text.len());
                }
                (kind, _) => markdown::extend(&mut self.blocks, text, matches!(kind, CellKind::Markdown)),
            }
            self.are_blocks_current = true;
        }
        (self.text.as_str(), &self.blocks)
    }

    /// There is at least one row, and the rows start in order within the block: scrolling relies on both.
    pub(super) fn lay_out(&self, index: usize, columns: usize, diagrams: Option<&mut Diagrams>) -> BlockLayout {
        let text = self.text.as_str();
        let block = &markdown::with_definitions(&self.blocks, index);
        let mut layout = match &self.kind {
            CellKind::Markdown => markdown::lay_out(text, block, columns, diagrams),
            CellKind::Headline(headline) => {
                BlockLayout { rows: self.headline(headline, block, columns), ..BlockLayout::default() }
            }
            CellKind::Literal { mark, bar, margin, style, wrap } => {
                let mut rows = self.literal(block, columns.saturating_sub(width(mark)), *style, *wrap);
                let first = if index == 0 { mark } else { bar };
                indent(&mut rows, &Piece::decoration(*first, *margin), &Piece::decoration(*bar, *margin));
                BlockLayout { rows, ..BlockLayout::default() }
            }
        };
        if layout.rows.is_empty() || self.is_spaced && index == 0 {
            layout.rows.insert(0, Row::decoration(Vec::new(), block.range.start));
        }
        let mut reached = block.range.start;
        for row in &mut layout.rows {
            reached = row.source.start.min(block.range.end - 1).max(reached);
            row.source.start = reached;
        }
        layout
    }

    fn literal(&self, block: &Block, columns: usize, style: fn(&str) -> StyleRef, wrap: Wrap) -> Vec<Row> {
        let text = self.text.as_str();
        let wrapped = |line: Range<usize>| {
            wrap_line(&[Piece::of(text, line.clone(), style(part(text, line.clone())))], line, columns, wrap)
        };
        let lines: Vec<_> = rows::lines(text, block.range.clone()).collect();
        match self.shown() {
            Fold::FirstRows(most) => {
                let mut rows: Vec<Row> = lines.into_iter().flat_map(wrapped).take(most).collect();
                let end = rows.last().map_or(0, |row| row.source.end);
                let left = part(text, end..text.len()).trim().lines().count();
                let more = Piece::decoration(format!("… {}", counted(left, "more line")), StyleRef::MUTED);
                rows.extend((left > 0).then(|| Row::decoration(vec![more], end)));
                rows
            }
            Fold::LastRows(most) => {
                let backwards = lines.into_iter().rev().flat_map(|line| wrapped(line).into_iter().rev());
                let mut rows: Vec<Row> = backwards.take(most).collect();
                rows.reverse();
                rows
            }
            Fold::Never | Fold::Hidden => lines.into_iter().flat_map(wrapped).collect(),
        }
    }

    fn headline(&self, headline: &Headline, block: &Block, columns: usize) -> Vec<Row> {
        let text = self.text.as_str();
        let columns = columns.saturating_sub(2);
        let note = Piece::decoration(format!("  {}", clip(&headline.note, columns / 2)), headline.note_style);
        let note = Some(note).filter(|_| !headline.note.is_empty() && block.range.start == 0);
        let available = columns.saturating_sub(note.as_ref().map_or(0, |note| width(&note.text)));
        let wrapped = |line: Range<usize>, columns| {
            let name_end = headline.name_bytes.clamp(line.start, line.end);
            let name = Piece::of(text, line.start..name_end, StyleRef::BOLD);
            wrap_line(&[name, Piece::of(text, name_end..line.end, headline.style)], line, columns, Wrap::Anywhere)
        };
        let mut lines = rows::lines(text, block.range.clone());
        let mut rows: Vec<Row> = match lines.next() {
            Some(line) if !self.is_open && (line.end < text.len() || width(text) > available) => {
                let mut rows = wrapped(line, available.saturating_sub(1));
                rows.truncate(1);
                rows[0].pieces.push(Piece::decoration("…", StyleRef::MUTED));
                rows[0].source.end = text.len();
                rows
            }
            first => first.into_iter().chain(lines).flat_map(|line| wrapped(line, available)).collect(),
        };
        if let Some(first) = rows.first_mut() {
            first.pieces.extend(note);
        }
        let mark = headline.mark.unwrap_or(if self.is_open { "▾" } else { "▸" });
        let mark = if block.range.start == 0 { mark } else { " " };
        indent(&mut rows, &Piece::decoration(format!("{mark} "), headline.mark_style), &Piece::spaces(2));
        rows
    }
}

impl Text {
    fn ensure_sanitized(&mut self) {
        *self = match self {
            Self::Unsanitized(text) => match sanitize(text) {
                Cow::Borrowed(_) => Self::Shared(text.clone()),
                Cow::Owned(clean) => Self::Owned(clean),
            },
            Self::Lazy(make) => Self::Owned(sanitize(&make()).into_owned()),
            Self::Shared(_) | Self::Owned(_) => return,
        };
    }

    /// Empty until it is sanitised.
    fn as_str(&self) -> &str {
        match self {
            Self::Shared(text) => text,
            Self::Owned(text) => text,
            Self::Unsanitized(_) | Self::Lazy(_) => "",
        }
    }
}

impl<T: Into<Arc<str>>> From<T> for Text {
    fn from(text: T) -> Self {
        Self::Unsanitized(text.into())
    }
}

impl CellKind {
    /// Text behind a vertical bar, for output or details below a headline.
    pub fn quoted(style: fn(&str) -> StyleRef) -> Self {
        Self::Literal { mark: "  │ ", bar: "  │ ", margin: StyleRef::RULE, style, wrap: Wrap::Words }
    }
}

impl Headline {
    pub fn quiet(note: String) -> Self {
        Self {
            mark: None,
            mark_style: StyleRef::MUTED,
            name_bytes: 0,
            style: StyleRef::MUTED,
            note,
            note_style: StyleRef::MUTED,
        }
    }
}
