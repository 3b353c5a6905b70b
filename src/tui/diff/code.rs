//! Styles the text of one diff line, making invisible characters visible.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::Span;

use super::outline::{Lines, piece_of};
use crate::protocol::{DiffLine, LineKind};
use crate::sys::text::reveal;
use crate::tui::text::{graphemes, part};
use crate::tui::theme::Theme;
use crate::view::highlight::TokenRun;

/// How many lines away to search for a line that differs only in whitespace.
const MATCH_SEARCH_LINES: usize = 100;

/// One piece of `hunk[index]`, with syntax colours, changed words and the whitespace that matters.
pub fn spans(hunk: &[DiffLine], index: usize, item: Lines, runs: &[TokenRun], theme: &Theme) -> Vec<Span<'static>> {
    let line = &hunk[index];
    let Lines { piece, mixed_endings, .. } = item;
    let body = without_ending(&line.text);
    let word = if line.kind == LineKind::Added { theme.added_word } else { theme.removed_word };
    let changed = |at| covering(&line.changed, at, |(start, end)| *start..*end);
    let trailing_from = body.trim_end_matches([' ', '\t']).len();
    let style_at = |at| {
        let syntax = covering(runs, at, |run| run.0.clone()).map(|run| theme.syntax(run.1)).unwrap_or_default();
        if changed(at).is_some() { syntax.patch(word) } else { syntax }
    };
    let is_change = line.kind != LineKind::Context;
    let respaced = is_change && has_whitespace_only_match(hunk, index);
    let marks_blank = |at| is_change && (at >= trailing_from || (respaced && changed(at).is_some()));

    let mut spans = revealed(body, piece_of(body, piece), style_at, marks_blank, theme);
    let within = piece_of(&line.text, piece);
    if is_change && !within.is_empty() && within.end == line.text.len() {
        let ending = match part(&line.text, body.len()..line.text.len()) {
            "" => Some(" <no newline at end>"),
            "\r" => Some(" <CR>"),
            "\n" => mixed_endings.then_some(" <LF>"),
            _ => mixed_endings.then_some(" <CRLF>"),
        };
        spans.extend(ending.map(|ending| Span::styled(ending, theme.warning)));
    }
    spans
}

/// `text[range]` with hidden characters spelt out, and blanks too where `marks_blank` says so. Both functions are
/// given byte offsets into `text`.
pub fn revealed(
    text: &str,
    range: Range<usize>,
    style_at: impl Fn(usize) -> Style,
    marks_blank: impl Fn(usize) -> bool,
    theme: &Theme,
) -> Vec<Span<'static>> {
    let mut spans: Vec<Span<'static>> = Vec::new();
    for (offset, grapheme, _) in graphemes(part(text, range.clone())) {
        let at = range.start + offset;
        let (shown, style) = match grapheme {
            " " if marks_blank(at) => ("·".into(), style_at(at)),
            "\t" if marks_blank(at) => ("→   ".into(), style_at(at)),
            _ => match reveal(grapheme) {
                Cow::Owned(spelt) => (Cow::Owned(spelt), style_at(at).patch(theme.warning)),
                plain @ Cow::Borrowed(_) => (plain, style_at(at)),
            },
        };
        match spans.last_mut() {
            Some(last) if last.style == style => last.content.to_mut().push_str(&shown),
            _ => spans.push(Span::styled(shown.into_owned(), style)),
        }
    }
    spans
}

/// A path or a note as one line in which nothing is hidden.
pub fn label(text: &str) -> String {
    reveal(text).replace('\n', "<LF>")
}

pub fn without_ending(line: &str) -> &str {
    line.strip_suffix("\r\n").or(line.strip_suffix(['\n', '\r'])).unwrap_or(line)
}

/// Whether a line nearby on the other side differs from this one in whitespace alone, as far as their first pieces go.
fn has_whitespace_only_match(hunk: &[DiffLine], index: usize) -> bool {
    fn non_whitespace(line: &DiffLine) -> impl Iterator<Item = u8> {
        part(&line.text, piece_of(&line.text, 0)).bytes().filter(|byte| !byte.is_ascii_whitespace())
    }
    let line = &hunk[index];
    let mut nearby = hunk.iter().take(index + MATCH_SEARCH_LINES).skip(index.saturating_sub(MATCH_SEARCH_LINES));
    let is_opposite = |other: &DiffLine| other.kind != line.kind && other.kind != LineKind::Context;
    !line.changed.is_empty() && nearby.any(|other| is_opposite(other) && non_whitespace(other).eq(non_whitespace(line)))
}

/// The one of `sorted` whose range holds `at`.
fn covering<T>(sorted: &[T], at: usize, range: impl Fn(&T) -> Range<usize>) -> Option<&T> {
    sorted.get(sorted.partition_point(|each| range(each).end <= at)).filter(|each| range(each).start <= at)
}
