//! The words and marks in the row of one call.

use crate::protocol::{CallResult, FileDiff, Outcome, ToolCall, ToolView};
use crate::sys::text::{head, one_line, tail};
use crate::tui::export;
use crate::tui::pager::{Cell, Document, Look};
use crate::tui::rows::Ink;

const MAX_TITLE_BYTES: usize = 16 << 10;

pub fn show_outcome(document: &mut Document, cell: usize, outcome: Outcome, note: String) {
    let (mark, ink) = match outcome {
        Outcome::Done => ("✓", Ink::GOOD),
        Outcome::Failed => ("✗", Ink::ERROR),
        Outcome::Denied => ("⊘", Ink::WARNING),
        Outcome::Interrupted => ("■", Ink::WARNING),
    };
    set_state(document, cell, (mark, ink), (note, if outcome == Outcome::Done { Ink::MUTED } else { ink }));
}

pub fn set_state(document: &mut Document, cell: usize, mark: (&'static str, Ink), note: (String, Ink)) {
    let is_same =
        |cell: &Cell| matches!(&cell.look, Look::Headline(now) if now.mark == Some(mark.0) && now.note == note.0);
    if !document.get(cell).is_some_and(is_same)
        && let Look::Headline(headline) = &mut document.edit(cell).look
    {
        (headline.mark, headline.mark_ink) = (Some(mark.0), mark.1);
        (headline.note, headline.note_ink) = note;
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

/// What a call is about, until its tool says so itself. A refused call never gets that far.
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

/// The headline has the name of a single file already.
pub fn patch(files: &[FileDiff]) -> String {
    let whole: String = files.iter().map(export::patch).collect();
    whole.split_inclusive('\n').skip_while(|line| files.len() == 1 && !line.starts_with("@@")).collect()
}

pub fn patch_ink(line: &str) -> Ink {
    match line.chars().next() {
        Some('+') => Ink::of(|theme| theme.added),
        Some('-') => Ink::of(|theme| theme.removed),
        Some('@') => Ink::of(|theme| theme.hunk),
        _ => Ink::MUTED,
    }
}
