//! The status line, and the words for what the agent is doing.

use std::num::NonZeroU16;

use std::time::Duration;

use jiff::Timestamp;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

use super::text::clip_line;
use super::theme::Theme;
use crate::protocol::{Activity, Confinement, Mode, Status};
use crate::sys::text::{compact_number, counted, one_line, sanitize};

/// How often the spinner advances.
pub const SPINNER_INTERVAL: Duration = Duration::from_millis(250);

const MAX_PRINTED_COLUMNS: NonZeroU16 = NonZeroU16::new(400).unwrap();
/// The second row takes what does not fit the first.
const PRINTED_ROWS: NonZeroU16 = NonZeroU16::new(2).unwrap();
const GAP: &str = "  ";

/// Part of the line. When the line is too long, the part with the lowest rank goes first.
struct Part {
    rank: u8,
    right: bool,
    span: Span<'static>,
}

/// `labels` are states of the interface that the user should know of, such as the tour.
pub fn line(status: Option<&Status>, labels: &[&str], width: usize, theme: &Theme) -> Line<'static> {
    let badge = |label| Part { rank: 8, right: false, span: Span::styled(format!(" {label} "), theme.badge) };
    let mut parts: Vec<_> = labels.iter().map(badge).collect();
    parts.extend(status.map(|status| parts_of(status, theme)).unwrap_or_default());

    let used = |parts: &[Part]| parts.iter().map(|part| part.span.width() + GAP.len()).sum::<usize>() - GAP.len();
    while parts.len() > 1 && used(&parts) > width {
        let least = parts.iter().enumerate().min_by_key(|(_, part)| part.rank).map_or(0, |(index, _)| index);
        parts.remove(least);
    }
    let mut spare = if parts.is_empty() { 0 } else { width.saturating_sub(used(&parts)) };
    let mut line = Line::default();
    for part in parts {
        let gap = if line.spans.is_empty() { 0 } else { GAP.len() };
        line.push_span(" ".repeat(gap + if part.right { std::mem::take(&mut spare) } else { 0 }));
        line.push_span(part.span);
    }
    clip_line(&line, width)
}

fn parts_of(status: &Status, theme: &Theme) -> Vec<Part> {
    let mode = match status.mode {
        Mode::Default | Mode::Review => theme.muted,
        Mode::BypassPermissions => theme.error,
        _ => theme.accent,
    };
    let (sandbox, sandbox_style, sandbox_rank) = match status.confinement {
        Confinement::Full => ("sandbox on", theme.muted, 3),
        Confinement::Partial => ("sandbox partial", theme.warning, 5),
        Confinement::Container => ("in a container", theme.muted, 3),
        Confinement::None => ("no sandbox", theme.warning, 5),
    };
    let percent = status.context_used.saturating_mul(100) / status.context_window.max(1);
    let fullness = if percent >= 80 { theme.warning } else { theme.muted };
    let usage = status.spend.usage;
    let tokens = format!("↑{} ↓{}", compact_number(usage.prompt()), compact_number(usage.output));
    let window = format!("{}/{}", compact_number(status.context_used), compact_number(status.context_window));
    let parts = [
        (7, false, one_line(status.model.id(), 32), Style::new()),
        (2, false, status.effort.map(|effort| format!("{} effort", effort.name())).unwrap_or_default(), theme.muted),
        (9, false, format!("{} mode", status.mode.name()), mode),
        (sandbox_rank, false, sandbox.to_owned(), sandbox_style),
        (6, true, format!("context {percent}%"), fullness),
        (0, true, window, theme.muted),
        (1, true, tokens, theme.muted),
        (4, true, status.spend.to_string(), theme.muted),
    ];
    let part = |(rank, right, text, style)| Part { rank, right, span: Span::styled(text, style) };
    parts.into_iter().filter(|(_, _, text, _)| !text.is_empty()).map(part).collect()
}

/// The style for a colour that an agent's header names.
pub fn agent_style(status: Option<&Status>, theme: &Theme) -> Style {
    let colour = match status.and_then(|status| status.colour.as_deref()) {
        Some("purple") => Some(Color::Magenta),
        Some("pink") => Some(Color::LightMagenta),
        Some("orange") => Some(Color::LightRed),
        named => named.and_then(|name| name.parse().ok()),
    };
    colour.filter(|_| theme.has_colours()).map_or(theme.muted, |colour| Style::new().fg(colour))
}

/// What a command printed, in the colours that it asked for. No other control sequence has any effect.
pub fn coloured(printed: &str, theme: &Theme) -> Line<'static> {
    let mut terminal = vt100::Parser::new(PRINTED_ROWS, MAX_PRINTED_COLUMNS, 0);
    terminal.process(printed.as_bytes());
    let colour = |colour| match colour {
        vt100::Color::Idx(index) if theme.has_colours() => Color::Indexed(index),
        vt100::Color::Rgb(red, green, blue) if theme.has_colours() => Color::Rgb(red, green, blue),
        _ => Color::Reset,
    };
    let cells = (0..MAX_PRINTED_COLUMNS.get()).filter_map(|column| terminal.screen().cell(0, column));
    let span = |cell: &vt100::Cell| {
        let style = Style::new().fg(colour(cell.fgcolor())).bg(colour(cell.bgcolor()));
        Span::styled(sanitize(cell.contents()).into_owned(), if cell.bold() { style.bold() } else { style })
    };
    cells.filter(|cell| cell.has_contents()).map(span).collect()
}

/// What the agent has been doing for `elapsed`, and the name, style and activity of each of its `subagents`.
pub fn activity(
    activity: &Activity,
    elapsed: Duration,
    subagents: &[(&str, Style, &str)],
    theme: &Theme,
) -> Line<'static> {
    let doing = match activity {
        Activity::Idle if subagents.is_empty() => return Line::default(),
        Activity::Idle => "Waiting".to_owned(),
        Activity::Thinking => "Thinking".to_owned(),
        Activity::Drafting { tool } => format!("Preparing {}", one_line(tool, 40)),
        Activity::Working => "Working".to_owned(),
        Activity::Compacting => "Compacting".to_owned(),
        Activity::Retrying { until, cause } => {
            let left = (until.as_millisecond() - Timestamp::now().as_millisecond()).max(0).unsigned_abs();
            return Line::styled(
                format!("Retrying in {}s: {}", left.div_ceil(1_000), one_line(cause, 200)),
                theme.warning,
            );
        }
    };
    let spinner = ["◐ ", "◓ ", "◑ ", "◒ "][(elapsed.as_millis() / SPINNER_INTERVAL.as_millis() % 4) as usize];
    let time = match elapsed.as_secs() {
        seconds @ 0..60 => format!(" {seconds}s"),
        seconds => format!(" {}m {:02}s", seconds / 60, seconds % 60),
    };
    // The count comes first, since the line is cut to its room.
    let count = (subagents.len() > 1).then(|| format!(", with {}", counted(subagents.len(), "agent")));
    let muted = |text: String| Span::styled(text, theme.muted);
    let doings = subagents.iter().flat_map(|(name, style, doing)| {
        [muted(" · ".to_owned()), Span::styled(one_line(name, 24), *style), muted(format!(": {doing}"))]
    });
    let own = [Span::styled(spinner, theme.accent), Span::raw(doing), muted(time + &count.unwrap_or_default())];
    own.into_iter().chain(doings).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Effort, ModelName, Spend, Usage};

    #[test]
    fn the_least_important_parts_go_first() {
        let status = Status {
            model: ModelName::new("anthropic/some-model"),
            effort: Some(Effort::High),
            mode: Mode::Plan,
            confinement: Confinement::Full,
            colour: None,
            context_used: 50_000,
            context_window: 200_000,
            spend: Spend { usage: Usage { input: 900, output: 20, ..Usage::default() }, priced_usd: 0.5, unpriced: 0 },
        };
        let at = |width| line(Some(&status), &[], width, &Theme::for_test()).to_string();
        assert_eq!(
            at(92),
            "some-model  high effort  plan mode  sandbox on      context 25%  50.0k/200k  ↑900 ↓20  $0.50"
        );
        assert_eq!(at(54), "some-model  plan mode  sandbox on   context 25%  $0.50");
        assert_eq!(at(42), "some-model  plan mode   context 25%  $0.50");
        assert_eq!(at(6), "plan …");
    }

    #[test]
    fn a_retry_counts_down() {
        let retrying = Activity::Retrying { until: Timestamp::UNIX_EPOCH, cause: "over\x1b[2Jloaded".into() };
        assert_eq!(
            activity(&retrying, Duration::ZERO, &[], &Theme::for_test()).to_string(),
            "Retrying in 0s: overloaded"
        );
    }
}
