//! Measuring, clipping and wrapping text by grapheme and display width.
//!
//! Text must be sanitised first (`sys::text::sanitize`); a control character that slips through takes no room, and
//! ratatui does not draw it. A tab is always [`TAB`] wide, so that a row's width does not depend on where it starts.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::CellWidth;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

pub const TAB: &str = "    ";

/// Where a row may end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrap {
    /// Between words where possible. The spaces at a break belong to no row.
    Words,
    /// At the edge, keeping every character: for code and commands.
    Anywhere,
}

/// The byte ranges of the rows that one line of text takes. There is always at least one.
pub fn rows(line: &str, columns: usize, wrap: Wrap) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let mut start = 0;
    let mut used = 0;
    // The last place to break at: where the row would end, where the next would start, and the columns before that.
    let mut gap: Option<(usize, usize, usize)> = None;
    let mut word_end = 0;
    for (at, grapheme, cells) in graphemes(line) {
        let blank = wrap == Wrap::Words && matches!(grapheme, " " | "\t");
        let follows_word = word_end > start;
        if wrap == Wrap::Words && !blank && follows_word && (word_end < at || cells > 1) {
            gap = Some((word_end, at, used));
        }
        if used + cells > columns && at > start && !(blank && follows_word) {
            let (end, next, spent) = gap.take().unwrap_or((at, at, used));
            rows.push(start..end);
            start = next;
            used -= spent;
            if used + cells > columns && at > start {
                rows.push(start..at);
                start = at;
                used = 0;
            }
        }
        used += cells;
        if !blank {
            word_end = at + grapheme.len();
        }
    }
    rows.push(start..if used > columns && word_end > start { word_end } else { line.len() });
    rows
}

/// A styled line as rows of at most `columns`, with tabs expanded. A line end within it starts a new row.
pub fn wrap(line: &Line<'_>, columns: usize, wrap: Wrap) -> Vec<Line<'static>> {
    let whole: String = line.spans.iter().map(|span| span.content.as_ref()).collect();
    let mut wrapped = Vec::new();
    let mut base = 0;
    for text in whole.split('\n') {
        wrapped.extend(rows(text, columns, wrap).into_iter().map(|row| cut(line, base + row.start..base + row.end)));
        base += text.len() + 1;
    }
    wrapped
}

/// The start of a styled line that fits in `columns`, with tabs expanded, ending in an ellipsis if it was cut.
pub fn clip_line(line: &Line<'_>, columns: usize) -> Line<'static> {
    let whole: String = line.spans.iter().map(|span| span.content.as_ref()).collect();
    if fit(&whole, columns) == whole.len() {
        return cut(line, 0..whole.len());
    }
    let mut clipped = cut(line, 0..fit(&whole, columns.saturating_sub(1)));
    let style = clipped.spans.last().map(|span| span.style).unwrap_or_default();
    clipped.spans.extend((columns > 0).then(|| Span::styled("…", style)));
    clipped
}

/// The start of `text` that fits in `columns`, ending in an ellipsis if it was cut.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    match columns {
        _ if fit(text, columns) == text.len() => Cow::Borrowed(text),
        0 => Cow::Borrowed(""),
        _ => Cow::Owned(format!("{}…", part(text, 0..fit(text, columns - 1)))),
    }
}

/// The end of `text` that fits in `columns`, after an ellipsis if it was cut: for paths.
pub fn clip_start(text: &str, columns: usize) -> Cow<'_, str> {
    if fit(text, columns) == text.len() {
        return Cow::Borrowed(text);
    }
    let mut used = 1;
    let kept = text.grapheme_indices(true).rev().take_while(|(_, grapheme)| {
        used += cells(grapheme);
        used <= columns
    });
    let start = kept.last().map_or(text.len(), |(at, _)| at);
    Cow::Owned(format!("{}{}", if columns > 0 { "…" } else { "" }, part(text, start..text.len())))
}

/// The columns that `text` takes.
pub fn width(text: &str) -> usize {
    graphemes(text).map(|(_, _, cells)| cells).sum()
}

/// Each grapheme with its byte offset and its columns.
pub fn graphemes(text: &str) -> impl Iterator<Item = (usize, &str, usize)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let rest = text.get(at..)?;
        // Most text is ASCII, where nothing joins and the segmenter would be the main cost of a frame.
        let grapheme = match rest.as_bytes() {
            [0..0x80] | [0..0x80, 0..0x80, ..] => rest.get(..1)?,
            _ => rest.graphemes(true).next()?,
        };
        at += grapheme.len();
        Some((at - grapheme.len(), grapheme, cells(grapheme)))
    })
}

/// `text[range]`, or nothing if the range does not fall between characters.
pub fn part(text: &str, range: Range<usize>) -> &str {
    text.get(range).unwrap_or_default()
}

pub fn expand_tabs(text: &str) -> Cow<'_, str> {
    if text.contains('\t') { Cow::Owned(text.replace('\t', TAB)) } else { Cow::Borrowed(text) }
}

fn cells(grapheme: &str) -> usize {
    match grapheme {
        "\t" => TAB.len(),
        _ if grapheme.starts_with(char::is_control) => 0,
        _ => grapheme.cell_width().into(),
    }
}

/// How many bytes of `text` fit in `columns`. It looks no further than that.
fn fit(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let over = graphemes(text).find(|(_, _, cells)| {
        used += cells;
        used > columns
    });
    over.map_or(text.len(), |(at, _, _)| at)
}

/// The part of a line that lies in a byte range of its joined spans.
fn cut(line: &Line<'_>, range: Range<usize>) -> Line<'static> {
    let mut base = 0;
    let spans = line.spans.iter().filter_map(|span| {
        let within = range.start.saturating_sub(base)..range.end.saturating_sub(base).min(span.content.len());
        base += span.content.len();
        let text = part(&span.content, within);
        (!text.is_empty()).then(|| Span::styled(expand_tabs(text).into_owned(), span.style))
    });
    Line { spans: spans.collect(), style: line.style, alignment: line.alignment }
}

#[cfg(test)]
mod tests {
    use ratatui::style::Stylize;

    use super::*;

    #[test]
    fn rows_break_where_a_reader_expects() {
        let cases: [(&str, usize, Wrap, &[&str]); 8] = [
            ("", 5, Wrap::Words, &[""]),
            ("one two  three", 7, Wrap::Words, &["one two", "three"]),
            ("  a longword", 5, Wrap::Words, &["  a", "longw", "ord"]),
            ("abc   ", 3, Wrap::Words, &["abc"]),
            ("a 日本語です", 6, Wrap::Words, &["a 日本", "語です"]),
            ("one two", 5, Wrap::Anywhere, &["one t", "wo"]),
            ("👩‍👩‍👧⚠️e\u{301}x", 3, Wrap::Anywhere, &["👩‍👩‍👧", "⚠️e\u{301}", "x"]),
            ("\ta\tb", 6, Wrap::Anywhere, &["\ta", "\tb"]),
        ];
        for (line, columns, wrap, expected) in cases {
            assert_eq!(rows(line, columns, wrap).into_iter().map(|row| part(line, row)).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn rows_fit_and_lose_nothing_but_spaces() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["a", "word", " ", "  ", "\t", "あ", "👩‍👩‍👧", "⚠️", "e\u{301}"];
        for _ in 0..2_000 {
            let line: String = (0..random.usize(..20)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let columns = random.usize(4..12);
            let wrap = if random.bool() { Wrap::Words } else { Wrap::Anywhere };
            let rows: Vec<_> = rows(&line, columns, wrap).into_iter().map(|row| part(&line, row)).collect();
            assert!(rows.iter().all(|row| width(row) <= columns), "{rows:?} in {columns}");
            assert_eq!(rows.concat().replace([' ', '\t'], ""), line.replace([' ', '\t'], ""));
        }
    }

    #[test]
    fn styles_survive_wrapping_and_clipping() {
        let line = Line::from(vec!["one t".red(), "wo\nあああ".blue()]);
        let expected = [vec!["one".red()], vec!["t".red(), "wo".blue()], vec!["ああ".blue()], vec!["あ".blue()]];
        assert_eq!(wrap(&line, 4, Wrap::Words), expected.map(Line::from));
        assert_eq!(clip_line(&line, 4), Line::from(vec!["one".red(), "…".red()]));
        assert_eq!([clip("あああ", 4), clip_start("src/あ.rs", 6), clip("ab", 2)], ["あ…", "…あ.rs", "ab"]);
    }
}
