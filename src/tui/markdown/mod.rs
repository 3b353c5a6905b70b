//! Markdown as rows. A text is first cut into blocks, cheaply; only those that show are parsed and laid out.

mod prose;
mod split;
mod table;

use std::ops::Range;

use ratatui::text::{Line, Span};

pub use self::split::{Block, extend, with_definitions};
use self::split::{Code, Kind, indentation};
use super::rows::{self, Piece, Row, StyleRef, indent, wrap_line};
use super::text::{Wrap, expand_tabs, part};
use super::theme::Theme;
use crate::sys::text::{sanitize, tail};
use crate::view::diagram::Diagram;
pub use crate::view::diagram::Diagrams;
use crate::view::highlight::{Highlighter, TokenRun};

/// How much of a text, up to its last definition of a link, is searched for one.
const MAX_DEFINITIONS_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct BlockLayout {
    pub rows: Vec<Row>,
    /// A diagram is still being drawn, so these rows will not last.
    pub is_provisional: bool,
}

/// All of a short text at once, for a dialog. Diagrams stay source.
pub fn lines(text: &str, columns: usize, theme: &Theme, highlighter: &Highlighter) -> Vec<Line<'static>> {
    let text = sanitize(text);
    let mut lines = Vec::new();
    for block in blocks(&text) {
        let syntax = syntax(&text, &block, highlighter);
        for row in lay_out(&text, &block, columns, None).rows {
            let mut spans: Vec<Span> = Vec::new();
            for glyph in row.glyphs() {
                let shown = expand_tabs(glyph.text);
                let style = glyph.style(theme, &syntax);
                match spans.last_mut().filter(|span| span.style == style) {
                    Some(span) => span.content.to_mut().push_str(&shown),
                    None => spans.push(Span::styled(shown.into_owned(), style)),
                }
            }
            lines.push(Line::from(spans));
        }
    }
    lines
}

/// How many [`lines`] there are.
pub fn height(text: &str, columns: usize) -> usize {
    let text = sanitize(text);
    blocks(&text).iter().map(|block| lay_out(&text, block, columns, None).rows.len()).sum()
}

fn blocks(text: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    extend(&mut blocks, text, true);
    (0..blocks.len()).map(|index| with_definitions(&blocks, index)).collect()
}

/// Without `diagrams`, their source is shown.
pub fn lay_out(text: &str, block: &Block, columns: usize, diagrams: Option<&mut Diagrams>) -> BlockLayout {
    let margin = block.margin.unwrap_or(0).min(columns / 2);
    let columns = columns - margin;
    let mut layout = match &block.kind {
        Kind::Code(code) => code_rows(text, block, code, columns, diagrams),
        Kind::Table(header) => {
            BlockLayout { rows: prose_rows(text, block, header.clone(), columns), ..BlockLayout::default() }
        }
        Kind::Prose | Kind::Plain => {
            BlockLayout { rows: prose_rows(text, block, 0..0, columns), ..BlockLayout::default() }
        }
    };
    // A fence may share its line with a list marker.
    let marker = match &block.kind {
        Kind::Code(code) if block.margin.is_some() => part(text, block.range.start..code.fence.start),
        _ => "",
    };
    let digits = marker.trim_matches(|c: char| !c.is_ascii_digit());
    let marker = match digits.parse::<u64>() {
        Ok(number) => marker.replacen(digits, &(number + block.repeats).to_string(), 1),
        Err(_) => marker.replace(['-', '*', '+'], "•"),
    };
    indent(
        &mut layout.rows,
        &Piece::decoration(format!("{marker:margin$.margin$}"), StyleRef::ACCENT),
        &Piece::spaces(margin),
    );
    if block.spaced {
        layout.rows.insert(0, Row::decoration(Vec::new(), block.range.start));
    }
    layout
}

/// The tokens of a block of code, by offset in `text`, as far as they are known.
pub fn syntax(text: &str, block: &Block, highlighter: &Highlighter) -> Vec<TokenRun> {
    let Kind::Code(code) = &block.kind else { return Vec::new() };
    // A line that is still arriving would be coloured anew for every few characters.
    let whole = part(text, code.body.clone()).rfind('\n').map_or(0, |at| at + 1);
    let body = code.body.start..code.body.start + whole;
    let before = part(text, code.before.clone().unwrap_or_default());
    let colours = highlighter.colours(part(text, code.language.clone()), before, part(text, body.clone()));
    let placed = rows::lines(text, body).enumerate().flat_map(|(number, line)| {
        colours.runs(number).iter().map(move |(run, token)| (line.start + run.start..line.start + run.end, *token))
    });
    placed.collect()
}

/// The code between the fences that `blocks[index]` belongs to, if it is code.
pub fn code_at(text: &str, blocks: &[Block], index: usize) -> Option<String> {
    let Block { kind: Kind::Code(Code { fence, .. }), margin, .. } = blocks.get(index)? else { return None };
    let bodies = blocks.iter().filter_map(|block| match &block.kind {
        Kind::Code(code) if code.fence == *fence => Some(part(text, code.body.clone())),
        _ => None,
    });
    let body: String = bodies.collect();
    Some(
        rows::lines(&body, 0..body.len())
            .map(|line| part(&body, dedent(&body, line, *margin)))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

/// `lead` is text from elsewhere that the block needs in order to parse.
fn prose_rows(text: &str, block: &Block, lead: Range<usize>, columns: usize) -> Vec<Row> {
    let start = block.range.start + block.margin.map_or(0, |_| indentation(part(text, block.range.clone())).len());
    let lead = part(text, lead).trim_start();
    let parsed = [lead, part(text, start..block.range.end)].concat();
    let definitions = if parsed.contains('[') { part(text, block.definitions.clone()) } else { "" };
    let mut rows = prose::rows(&parsed, columns, block, tail(definitions, MAX_DEFINITIONS_BYTES));
    let shift = |range: &Range<usize>| {
        start + range.start.saturating_sub(lead.len())..start + range.end.saturating_sub(lead.len())
    };
    for row in &mut rows {
        row.source = shift(&row.source);
        for piece in &mut row.pieces {
            piece.source = piece.source.as_ref().filter(|source| source.start >= lead.len()).map(shift);
        }
    }
    if let Some(first) = rows.first_mut() {
        first.source.start = block.range.start;
        return rows;
    }
    // A block that renders to nothing, such as a link definition, is shown as source.
    let literal =
        |line: Range<usize>| wrap_line(&[Piece::of(text, line.clone(), StyleRef::MUTED)], line, columns, Wrap::Words);
    rows::lines(text, block.range.clone()).flat_map(literal).collect()
}

fn code_rows(text: &str, block: &Block, code: &Code, columns: usize, diagrams: Option<&mut Diagrams>) -> BlockLayout {
    let language = part(text, code.language.clone());
    let is_diagram = language == "mermaid" && code.closed && code.before.is_none();
    let columns = columns.saturating_sub(2);
    let diagram = diagrams.filter(|_| is_diagram).map(|diagrams| diagrams.get(part(text, code.body.clone()), columns));
    let remark = match &diagram {
        Some(Diagram::TooWide) => " · too wide to draw here",
        Some(Diagram::Failed) => " · cannot be drawn",
        _ => "",
    };
    let rule = |text: &str| Piece::decoration(text, StyleRef::RULE);
    let mut rows = Vec::new();
    if code.before.is_none() {
        let pieces = vec![rule("╭─ "), Piece::decoration(format!("{language}{remark}"), StyleRef::MUTED)];
        rows.push(Row { pieces, source: block.range.start..code.body.start });
    }
    if let Some(Diagram::Drawn(drawing)) = &diagram {
        let row = |line| Row {
            pieces: vec![rule("│ "), Piece::decoration(line, StyleRef::PLAIN)],
            source: code.body.clone(),
        };
        rows.extend(drawing.trim_matches('\n').lines().map(row));
    } else {
        for line in rows::lines(text, code.body.clone()) {
            let shown = Piece::of(text, dedent(text, line.clone(), block.margin), StyleRef::PLAIN);
            let mut wrapped = wrap_line(&[shown], line, columns, Wrap::Anywhere);
            indent(&mut wrapped, &rule("│ "), &rule("┆ "));
            rows.append(&mut wrapped);
        }
    }
    if code.closed {
        let fence = part(text, code.body.end..block.range.end).trim_end();
        rows.push(Row { pieces: vec![rule("╰─")], source: code.body.end..code.body.end + fence.len() });
    }
    BlockLayout { rows, is_provisional: matches!(diagram, Some(Diagram::Pending)) }
}

/// A line of code without the indentation of its enclosing list.
fn dedent(text: &str, line: Range<usize>, margin: Option<usize>) -> Range<usize> {
    line.start + indentation(part(text, line.clone())).len().min(margin.unwrap_or(0))..line.end
}

#[cfg(test)]
mod tests;
