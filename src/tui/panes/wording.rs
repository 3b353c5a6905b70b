//! Rewrites tool results for the user. They are written for the model, whose instructions would only mislead a person.

use std::sync::Arc;

use crate::protocol::ToolKind;
use crate::protocol::{CallResult, Decision, Outcome, ToolView};

/// Prefixes of the sentences that tell the model what to do next.
const ADVICE: &[&str] = &[
    "Add ",
    "Ask ",
    "Call ",
    "Carry ",
    "Check ",
    "Copy ",
    "Decide ",
    "Do ",
    "Give ",
    "Go on",
    "If it needs",
    "If you",
    "List the",
    "Look ",
    "Put ",
    "Read ",
    "Say ",
    "Send ",
    "Stop ",
    "Tell ",
    "The Job tool",
    "To have the user",
    "Try ",
    "Use ",
    "Work ",
    "Write ",
    "You will",
];
const SECOND_PERSON: [(&str, &str); 7] = [
    ("The user allowed", "You allowed"),
    ("The user had", "You had"),
    ("The user moved", "You moved"),
    ("the user chose", "you chose"),
    ("the user can", "you can"),
    ("in their own", "in your own"),
    ("; see the Job tool", "; see /jobs"),
];
/// Prefixes of the notes on a command that repeat its headline or the user's own comment.
const REDUNDANT_NOTES: [&str; 3] = ["Exit code ", "A command ahead of the pipe", "They said: "];
/// What follows one of these in a command's result reports the review, which the user has just made.
const REVIEW_REPORTS: [&str; 3] = ["\n\nIt ran on a copy", "\n\nThe user kept ", "\n\nThe user rejected what "];

pub fn of_result(result: &CallResult, kind: ToolKind) -> Arc<str> {
    let is_question = matches!(kind, ToolKind::Plan | ToolKind::Question);
    match (&result.view, result.outcome) {
        (ToolView::Command { exit_code: None, .. }, Outcome::Done) if !result.text.contains('\n') => {
            without_advice(&result.text).into()
        }
        (ToolView::Command { .. }, _) => {
            let reviewed = REVIEW_REPORTS.iter().filter(|_| result.decision.is_some());
            let printed =
                reviewed.filter_map(|start| result.text.rsplit_once(start)).map(|(printed, _)| printed).next();
            of_output(&printed.map_or_else(|| result.text.clone(), Arc::from))
        }
        (_, Outcome::Done) => result.text.clone(),
        (_, Outcome::Denied) if is_question || result.decision == Some(Decision::Denied) => "".into(),
        (_, Outcome::Failed | Outcome::Denied | Outcome::Interrupted) => match result.text.split_once('\n') {
            Some((cause, details)) => format!("{}\n{details}", without_advice(cause)).into(),
            None => without_advice(&result.text).into(),
        },
    }
}

/// What a command printed, with the facts from the notes in brackets that follow it.
pub fn of_output(text: &Arc<str>) -> Arc<str> {
    let mut printed = &**text;
    let mut notes = Vec::new();
    while let (before, last) = printed.rsplit_once('\n').unwrap_or(("", printed))
        && let Some(note) = note_in(last)
    {
        printed = before;
        if !REDUNDANT_NOTES.iter().any(|start| note.starts_with(start)) {
            notes.push(format!("[{}]", without_advice(note)));
        }
    }
    if printed.len() == text.len() {
        return text.clone();
    }
    let lines =
        std::iter::once(printed).filter(|printed| !printed.is_empty()).chain(notes.iter().rev().map(String::as_str));
    lines.collect::<Vec<_>>().join("\n").into()
}

fn note_in(line: &str) -> Option<&str> {
    let note = line.strip_prefix('[')?.strip_suffix(']')?;
    let is_sentence = note.starts_with(char::is_uppercase) && note.ends_with('.');
    (is_sentence || REDUNDANT_NOTES.iter().any(|start| note.starts_with(start))).then_some(note)
}

/// The first sentence gives the cause, and always stays. "The user" becomes "you".
fn without_advice(line: &str) -> String {
    let is_advice = |sentence: &str| ADVICE.iter().any(|start| sentence.starts_with(start));
    let sentences = line.split_inclusive(". ").enumerate();
    let kept: String = sentences.filter(|(index, it)| *index == 0 || !is_advice(it)).map(|(_, it)| it).collect();
    SECOND_PERSON.iter().fold(kept.trim_end().to_owned(), |text, (told, shown)| text.replace(told, shown))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_keep_their_facts_and_output_stays_whole() {
        let cases = [
            ("[1, 2]\n[Exit code 1.]", "[1, 2]"),
            ("[Exit code 0, no output.]", ""),
            ("Use less. Do it.\n[INFO]", "Use less. Do it.\n[INFO]"),
            ("no\n[The sandbox blocked x. Do without it, or tell the user.]", "no\n[The sandbox blocked x.]"),
            ("[The user moved it as job 1. You will be told when it ends.]", "[You moved it as job 1.]"),
        ];
        for (told, shown) in cases {
            assert_eq!(&*of_output(&told.into()), shown);
        }
    }
}
