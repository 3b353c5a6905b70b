//! The words and marks in the row of one call.

use crate::protocol::{CallResult, FileDiff, Outcome, ToolCall, ToolView};
use crate::sys::text::{head, one_line, tail};
use crate::tui::pager::{Cell, CellKind, Document};
use crate::tui::rows::StyleRef;

const MAX_TITLE_BYTES: usize = 16 << 10;

pub fn show_outcome(document: &mut Document, cell: usize, outcome: Outcome, note: String) {
    let (mark, style) = match outcome {
        Outcome::Done => ("✓", StyleRef::GOOD),
        Outcome::Failed => ("✗", StyleRef::ERROR),
        Outcome::Denied => ("⊘", StyleRef::WARNING),
        Outcome::Interrupted => ("■", StyleRef::WARNING),
    };
    set_state(document, cell, (mark, style), (note, if outcome == Outcome::Done { StyleRef::MUTED } else { style }));
}

pub fn set_state(document: &mut Document, cell: usize, mark: (&'static str, StyleRef), note: (String, StyleRef)) {
    let is_same =
        |cell: &Cell| matches!(&cell.kind, CellKind::Headline(now) if now.mark == Some(mark.0) && now.note == note.0);
    if !document.get(cell).is_some_and(is_same)
        && let CellKind::Headline(headline) = &mut document.edit(cell).kind
    {
        headline.mark = Some(mark.0);
        headline.mark_style = mark.1;
        (headline.note, headline.note_style) = note;
    }
}

pub fn summary(result: &CallResult) -> Option<String> {
    match (&result.view, result.outcome) {
        (ToolView::Command { failed_in_pipe: Some(code), .. }, _) => Some(format!("exit {code} ahead of the pipe")),
        (ToolView::Command { exit_code: Some(code), .. }, Outcome::Failed | Outcome::Done) if *code != 0 => {
            Some(format!("exit {code}"))
        }
        (ToolView::Command { exit_code: None, .. }, Outcome::Done) => Some("in the background".into()),
        (ToolView::Text { summary }, Outcome::Done) => Some(one_line(summary, 60)).filter(|line| !line.is_empty()),
        (ToolView::Diff { files }, Outcome::Done) => {
            let (added, removed) = files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed));
            Some(format!("+{added} -{removed}"))
        }
        (_, outcome) => outcome_word(outcome).map(str::to_owned),
    }
}

pub fn outcome_word(outcome: Outcome) -> Option<&'static str> {
    match outcome {
        Outcome::Done => None,
        Outcome::Failed => Some("failed"),
        Outcome::Denied => Some("denied"),
        Outcome::Interrupted => Some("interrupted"),
    }
}

/// A provisional title from the call's arguments, until its tool gives one. A refused call keeps this one.
pub fn subject(call: &ToolCall) -> &str {
    let usual = ["command", "file_path", "pattern", "url", "description"].iter().filter_map(|key| call.input.get(*key));
    usual.chain(call.input.values()).find_map(|value| value.as_str()).unwrap_or_default()
}

pub fn title(name: &str, subject: &str) -> String {
    format!("{name} {}", head(subject.trim(), MAX_TITLE_BYTES)).trim_end().to_owned()
}

/// The end of `text` within `bytes`, from the start of a line if it has one.
pub fn last_lines(text: &str, bytes: usize) -> &str {
    let end = tail(text, bytes);
    end.split_once('\n').map(|(_, lines)| lines).filter(|lines| !lines.is_empty()).unwrap_or(end)
}

/// For a single file the patch header is dropped, since the headline names the file.
pub fn patch(files: &[FileDiff]) -> String {
    let whole: String = files.iter().map(crate::view::patch).collect();
    whole.split_inclusive('\n').skip_while(|line| files.len() == 1 && !line.starts_with("@@")).collect()
}

pub fn patch_style(line: &str) -> StyleRef {
    match line.chars().next() {
        Some('+') => StyleRef::of(|theme| theme.added),
        Some('-') => StyleRef::of(|theme| theme.removed),
        Some('@') => StyleRef::of(|theme| theme.hunk),
        _ => StyleRef::MUTED,
    }
}
