//! What fills the window, for `/context`.

use std::sync::Arc;

use super::compaction::ContextWindow;
use crate::protocol::{Report, Row, RowAction, RowOption, Source, Tone};
use crate::session::{Part, State, estimate_tokens};
use crate::sys::text::{compact_number, one_line};

pub fn usage_report(state: &State, window: ContextWindow) -> Report {
    let system = estimate_tokens(state.system.len());
    let mut parts = vec![
        ("System prompt", system),
        ("Tool definitions", state.prefix_tokens() - system),
        ("Progress note and summary", state.history.compacted_tokens()),
    ];
    for item in &state.history.items {
        let kind = match &item.part {
            Part::Input(input) if input.source == Source::User => "Your messages",
            Part::Input(_) => "Instructions and other context",
            Part::Reply { .. } => "Replies and calls",
            Part::Result { .. } => "Tool output",
        };
        match parts.iter_mut().find(|(name, _)| *name == kind) {
            Some((_, tokens)) => *tokens += item.tokens,
            None => parts.push((kind, item.tokens)),
        }
    }
    parts.retain(|(_, tokens)| *tokens > 0);

    // Only the total is the service's own count; the parts are estimates, scaled to add up to it.
    let used = state.context_tokens();
    let estimated = parts.iter().map(|(_, tokens)| tokens).sum::<u64>();
    let bar = |section: &str, label: &str, tokens: u64| Row {
        share: Some((tokens as f32 / window.0.max(1) as f32).min(1.0)),
        ..Row::new(section, label, format!("{} tokens", compact_number(tokens)))
    };
    let tone = if window.should_prune(used) { Tone::Warning } else { Tone::Plain };
    let section = format!("A window of {} tokens", compact_number(window.0));
    let mut rows: Vec<_> = state.history.compacted.iter().map(summary_row).collect();
    rows.extend([Row { tone, ..bar(&section, "In use", used) }, bar(&section, "Free", window.0.saturating_sub(used))]);
    let scaled = |tokens: u64| tokens.saturating_mul(used) / estimated.max(1);
    rows.extend(parts.into_iter().map(|(label, tokens)| bar("Estimated parts", label, scaled(tokens))));
    rows.extend(state.pinned.iter().map(|text| pin_row(text)));
    Report { title: "Context".to_owned(), rows, empty: String::new() }
}

fn summary_row((progress, summary): &(Arc<str>, Arc<str>)) -> Row {
    let draft = Some(summary.to_string());
    Row {
        detail: Some(format!("{summary}\n\n{progress}")),
        offers: vec![RowOption { key: 'e', label: "edit the summary".to_owned(), draft, act: RowAction::EditSummary }],
        ..Row::new("Earlier steps", "Summary", one_line(summary, 40))
    }
}

fn pin_row(text: &str) -> Row {
    let unpin =
        RowOption { key: 'x', label: "unpin".to_owned(), draft: None, act: RowAction::Unpin { text: text.to_owned() } };
    Row { detail: Some(text.to_owned()), offers: vec![unpin], ..Row::new("Pinned", one_line(text, 30), "") }
}
