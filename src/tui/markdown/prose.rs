//! One block of Markdown, other than fenced code, as rows.

use std::mem::take;
use std::ops::Range;

use pulldown_cmark::{BrokenLink, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::Modifier;

use super::Block;
use super::table::Table;
use crate::tui::rows::{Piece, Row, StyleRef, indent, wrap_line};
use crate::tui::text::{Wrap, part, width};

/// Nesting stops indenting where it would leave less than this.
const MIN_COLUMNS: usize = 12;

/// `text` is that of `block`, and offsets count from its start. Links by reference are looked up in `definitions`.
pub fn rows(text: &str, columns: usize, block: &Block, definitions: &str) -> Vec<Row> {
    let is_nested = block.margin.is_some_and(|margin| margin > 0);
    let mut writer = ProseWriter { text, columns, is_nested, skipped_numbers: block.repeats, ..ProseWriter::default() };
    let definitions = Parser::new(definitions);
    let resolve = |link: BrokenLink| {
        let address = definitions.reference_definitions().get(&link.reference)?.dest.to_string();
        Some((address.into(), "".into()))
    };
    let mut after_paragraph = false;
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    for (event, range) in Parser::new_with_broken_link_callback(text, options, Some(resolve)).into_offset_iter() {
        if after_paragraph && event == Event::Start(Tag::Paragraph) {
            writer.rows.push(Row::decoration(Vec::new(), writer.whole_lines(range.clone()).start));
        }
        after_paragraph = event == Event::End(TagEnd::Paragraph);
        writer.handle_event(event, range);
    }
    writer.end_line();
    writer.rows
}

#[derive(Default)]
struct ProseWriter<'a> {
    text: &'a str,
    /// What is left of the width inside the open containers.
    columns: usize,
    is_nested: bool,
    /// Added to the number with which the first list starts.
    skipped_numbers: u64,
    rows: Vec<Row>,
    line: Vec<Piece>,
    /// One for each open tag.
    styles: Vec<StyleRef>,
    containers: Vec<Container>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    table: Option<Table>,
    is_verbatim: bool,
}

/// A quote or an item, whose rows get their margin when it closes.
struct Container {
    from_row: usize,
    first: Piece,
    rest: Piece,
}

impl ProseWriter<'_> {
    fn handle_event(&mut self, event: Event<'_>, range: Range<usize>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag, range),
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => self.end_line(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                let mut from = range.start;
                for line in text.split_inclusive('\n') {
                    from = self.write(line.trim_end_matches('\n'), from..range.end, self.style());
                    if line.ends_with('\n') {
                        self.end_line();
                    }
                }
            }
            Event::Code(text) => _ = self.write(&text, range, self.style().as_role(|theme| theme.code)),
            // Models break a line where they mean to.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_line();
                let pieces = vec![Piece::decoration("─".repeat(self.columns), StyleRef::RULE)];
                self.rows.push(Row { pieces, source: range });
            }
            _ => _ = self.write(part(self.text, range.clone()), range, self.style()),
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        let style = self.style();
        self.styles.push(match &tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => {
                StyleRef::of(|theme| theme.heading).with(Modifier::UNDERLINED)
            }
            Tag::Heading { level: HeadingLevel::H2, .. } => StyleRef::of(|theme| theme.heading),
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => style.with(Modifier::BOLD),
            Tag::Emphasis => style.with(Modifier::ITALIC),
            Tag::Strikethrough => style.with(Modifier::CROSSED_OUT),
            Tag::Link { .. } | Tag::Image { .. } => style.as_role(|theme| theme.link),
            Tag::BlockQuote(_) => StyleRef::of(|theme| theme.quote),
            Tag::CodeBlock(_) => StyleRef::PLAIN,
            _ => style,
        });
        match tag {
            Tag::BlockQuote(_) => self.enter(Piece::decoration("▎ ", StyleRef::MUTED), true),
            Tag::CodeBlock(_) => {
                self.enter(Piece::decoration("│ ", StyleRef::RULE), true);
                self.is_verbatim = true;
            }
            Tag::List(first) => self.lists.push(first.map(|first| first + take(&mut self.skipped_numbers))),
            Tag::Item => {
                let bullet = if self.is_nested || self.lists.len() > 1 { "◦ " } else { "• " };
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                let marker = number.map_or(bullet.to_owned(), |number| format!("{number}. "));
                self.enter(Piece::decoration(marker, StyleRef::ACCENT), false);
            }
            Tag::Table(alignments) => {
                self.end_line();
                self.table = Some(Table::new(alignments));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.into_string()),
            Tag::Heading { .. } | Tag::Paragraph | Tag::HtmlBlock => self.end_line(),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd, range: Range<usize>) {
        self.styles.pop();
        match tag {
            TagEnd::BlockQuote(_) | TagEnd::Item | TagEnd::CodeBlock => self.leave(range),
            TagEnd::List(_) => _ = self.lists.pop(),
            TagEnd::Link | TagEnd::Image => {
                // The address is always shown, so that a link cannot pass for another.
                let address = self.links.pop().unwrap_or_default();
                if !address.is_empty() && self.line.last().is_none_or(|piece| piece.text != address) {
                    self.line.push(Piece::decoration(" (", StyleRef::MUTED));
                    self.write(&address, range, StyleRef::MUTED);
                    self.line.push(Piece::decoration(")", StyleRef::MUTED));
                }
            }
            TagEnd::TableCell => {
                self.end_line();
                self.table.iter_mut().for_each(Table::end_cell);
            }
            TagEnd::TableHead | TagEnd::TableRow => {
                let source = self.whole_lines(range);
                self.table.iter_mut().for_each(|table| table.end_record(source.clone()));
            }
            TagEnd::Table => self.rows.extend(self.table.take().into_iter().flat_map(|table| table.rows(self.columns))),
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_line(),
            _ => {}
        }
    }

    fn enter(&mut self, mut first: Piece, repeats: bool) {
        self.end_line();
        if self.columns < MIN_COLUMNS + width(&first.text) && !self.containers.is_empty() {
            first.text.clear();
        }
        self.columns = self.columns.saturating_sub(width(&first.text));
        let rest = if repeats { first.clone() } else { Piece::spaces(width(&first.text)) };
        self.containers.push(Container { from_row: self.rows.len(), first, rest });
    }

    fn leave(&mut self, range: Range<usize>) {
        self.end_line();
        self.is_verbatim = false;
        let Some(Container { from_row, first, rest }) = self.containers.pop() else { return };
        if self.rows.len() == from_row {
            self.rows.push(Row { pieces: Vec::new(), source: range });
        }
        indent(&mut self.rows[from_row..], &first, &rest);
        self.columns += width(&first.text);
    }

    /// Adds text that came from somewhere in `range`, and returns where it ended there.
    fn write(&mut self, text: &str, range: Range<usize>, style: StyleRef) -> usize {
        let found = part(self.text, range.clone()).find(text);
        let source = found.map_or(range.clone(), |at| range.start + at..range.start + at + text.len());
        self.line.push(Piece { text: text.to_owned(), style, source: Some(source.clone()) });
        source.end
    }

    fn end_line(&mut self) {
        let line = take(&mut self.line);
        let mut sources = line.iter().filter_map(|piece| piece.source.clone());
        let Some(first) = sources.next() else { return };
        let source = self.whole_lines(first.start..sources.next_back().map_or(first.end, |last| last.end));
        let wrap = if self.is_verbatim { Wrap::Anywhere } else { Wrap::Words };
        match &mut self.table {
            Some(table) => table.add_line(line),
            None => self.rows.extend(wrap_line(&line, source, self.columns, wrap)),
        }
    }

    /// `range`, widened to the lines that it touches.
    fn whole_lines(&self, range: Range<usize>) -> Range<usize> {
        let end = range.start + part(self.text, range.clone()).trim_end_matches('\n').len();
        let start = part(self.text, 0..range.start).rfind('\n').map_or(0, |at| at + 1);
        start..part(self.text, end..self.text.len()).find('\n').map_or(self.text.len(), |at| end + at)
    }

    fn style(&self) -> StyleRef {
        self.styles.last().copied().unwrap_or(StyleRef::PLAIN)
    }
}
