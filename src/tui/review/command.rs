//! The rows that show a command, or any other call, and why it is asked about.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::scroller::hanging;
use crate::protocol::Reason;
use crate::tui::diff::{label, revealed};
use crate::tui::text::{Wrap, clip, part, wrap};
use crate::tui::theme::Theme;

/// The most columns of a command that a reason repeats.
const QUOTE_COLUMNS: usize = 40;

/// All of `text`, after `marker`, with the parts that `reasons` name underlined. A row that only continues a line
/// is marked, so that it cannot be mistaken for a command of its own, nor the other way round.
pub fn exact(
    marker: &'static str,
    text: &str,
    reasons: &[Reason],
    columns: usize,
    theme: &Theme,
) -> Vec<Line<'static>> {
    let asks = |at| reasons.iter().filter_map(|reason| reason.span).any(|(start, end)| (start..end).contains(&at));
    let style_at = |at| if asks(at) { theme.warning.underlined() } else { Style::new() };
    let mut rows = Vec::new();
    let mut start = 0;
    for line in text.trim_end_matches('\n').split('\n') {
        let spans = revealed(text, start..start + line.len(), style_at, |_| false, theme);
        for (index, row) in
            wrap(&spans.into(), columns.saturating_sub(2).max(2), Wrap::Anywhere).into_iter().enumerate()
        {
            let marker = match (start, index) {
                (0, 0) => marker,
                (_, 0) => "  ",
                _ => "↳ ",
            };
            rows.push([Span::styled(marker, theme.muted)].into_iter().chain(row).collect());
        }
        start += line.len() + 1;
    }
    rows
}

/// Each reason, after the part of `command` that it is about unless that is all of it.
pub fn reasons(reasons: &[Reason], command: &str, columns: usize, theme: &Theme) -> Vec<Line<'static>> {
    let rows = |reason: &Reason| {
        let about = reason.span.map(|(start, end)| part(command, start..end));
        let about = about.filter(|about| !about.is_empty() && *about != command.trim());
        let quote = about.map(|about| Span::styled(format!("{}: ", clip(&label(about), QUOTE_COLUMNS)), theme.warning));
        let text = quote.into_iter().chain([Span::styled(label(&reason.text), theme.muted)]).collect();
        hanging(Span::styled("• ", theme.muted), text, columns)
    };
    reasons.iter().flat_map(rows).collect()
}
