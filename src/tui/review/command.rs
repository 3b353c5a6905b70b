//! The rows that show a command, or any other call, and why it is asked about.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::scroller::hanging;
use crate::protocol::{Approval, Preview, Reason};
use crate::tui::diff::{label, revealed};
use crate::tui::text::{Wrap, clip, part, wrap};
use crate::tui::theme::Theme;

/// The most columns of a command that a reason repeats.
const QUOTE_COLUMNS: usize = 40;
const MAX_REASONS_FOR_CHANGE: usize = 2;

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

/// Why a call is asked about, as far as the rest of the dialog does not say so already.
pub fn reasons(approval: &Approval, columns: usize, theme: &Theme) -> Vec<Line<'static>> {
    let (command, is_change) = match &approval.preview {
        Preview::Command { command, .. } => (command.as_str(), false),
        preview => ("", matches!(preview, Preview::Changes { .. })),
    };
    // Every file of a change has such a reason, and a diff needs the room.
    let is_obvious = |reason: &Reason| is_change && reason.is_routine;
    let is_informative = |reason: &&Reason| Some(&reason.text) != approval.risk.as_ref() && !is_obvious(reason);
    let reasons: Vec<_> = approval.reasons.iter().filter(is_informative).collect();
    let most = if is_change { MAX_REASONS_FOR_CHANGE } else { reasons.len() };

    let line = |reason: &&Reason| {
        let about = reason.span.map(|(start, end)| part(command, start..end));
        let about = about.filter(|about| !about.is_empty() && *about != command.trim() && !reason.text.contains('`'));
        let quote = about.map(|about| Span::styled(format!("{}: ", clip(&label(about), QUOTE_COLUMNS)), theme.warning));
        quote.into_iter().chain([Span::styled(label(&reason.text), theme.muted)]).collect()
    };
    let others =
        (reasons.len() > most).then(|| Span::styled(format!("and {} more", reasons.len() - most), theme.muted));
    let lines = reasons.iter().take(most).map(line).chain(others.map(Line::from));
    lines.flat_map(|line| hanging(Span::styled("• ", theme.muted), line, columns)).collect()
}
