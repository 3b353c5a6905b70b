//! Summarising old steps: by the model, piece by piece, or without one if it fails.

use super::compaction::ContextWindow;
use super::transcript::clip;
use crate::protocol::{Message, ModelRequest, Reply};
use crate::provider::{CompletionError, CompletionErrorKind};
use crate::sys::text;

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/summarize.md");

/// Shares of the window, in percent.
const PIECE_SHARE: u64 = 50;
const SUMMARY_SHARE: u64 = 8;
const MAX_SUMMARY_BYTES: usize = 24_000;
const MAX_PARAGRAPH_BYTES: usize = 4_000;
const SMALLEST_PIECE_BYTES: usize = 2_000;
const MAX_REQUESTS: usize = 12;

/// A summary in progress. It does no I/O: the caller sends each request and passes in the reply.
pub struct Summary<'a> {
    window: ContextWindow,
    /// What the user wants kept above all.
    focus: Option<&'a str>,
    text: String,
    /// The paragraphs that `text` does not cover yet.
    remaining: &'a [String],
    piece_bytes: usize,
    requests: usize,
    failure: Option<String>,
}

impl<'a> Summary<'a> {
    /// It extends the `earlier` summary by the transcript's `paragraphs`.
    pub fn new(window: ContextWindow, focus: Option<&'a str>, earlier: &str, paragraphs: &'a [String]) -> Self {
        let text = clip(earlier, max_summary_bytes(window)).into_owned();
        let piece_bytes = window.bytes(PIECE_SHARE);
        Self { window, focus, text, remaining: paragraphs, piece_bytes, requests: 0, failure: None }
    }

    /// `None` once it is time to [`finish`](Self::finish).
    pub fn next_request(&self) -> Option<ModelRequest> {
        if self.remaining.is_empty() || self.failure.is_some() || self.requests == MAX_REQUESTS {
            return None;
        }
        let (piece, _) = next_piece(self.remaining, self.piece_bytes);
        let mut text = format!("<note>\n{}\n</note>\n\n<transcript>\n{piece}</transcript>\n\n", self.text);
        text +=
            &format!("Write the updated note, in at most {} words.", (max_summary_bytes(self.window) / 8).min(1_500));
        if let Some(focus) = self.focus {
            text += &format!(" The user wants it to focus on: {focus}");
        }
        Some(ModelRequest {
            system: INSTRUCTIONS.into(),
            messages: vec![Message::User { text: text.into(), images: Vec::new() }],
            max_output: Some(self.window.percent(25).min(16_000)),
            ..ModelRequest::default()
        })
    }

    pub fn take(&mut self, answer: Result<Reply, CompletionError>) {
        let (piece, paragraphs) = next_piece(self.remaining, self.piece_bytes);
        self.requests += 1;
        match answer {
            Ok(reply) if reply.text().trim().is_empty() => self.give_up("the model's summary was empty"),
            Ok(reply) => {
                self.text = clip(reply.text().trim(), max_summary_bytes(self.window)).into_owned();
                self.remaining = &self.remaining[paragraphs..];
            }
            Err(CompletionError {
                kind: CompletionErrorKind::Overflow { .. } | CompletionErrorKind::TooLarge, ..
            }) if piece.len() > SMALLEST_PIECE_BYTES => {
                self.piece_bytes = piece.len() / 2;
            }
            Err(failure) => self.give_up(&failure.message),
        }
    }

    pub fn give_up(&mut self, why: &str) {
        self.failure = Some(why.to_owned());
    }

    /// The summary, and the reason if part of it was made without the model.
    pub fn finish(self) -> (String, Option<String>) {
        if self.remaining.is_empty() {
            return (self.text, None);
        }
        let failure = self.failure.unwrap_or_else(|| "there was too much to summarise".to_owned());
        (outline(&self.text, self.remaining, max_summary_bytes(self.window)), Some(failure))
    }
}

/// The maximum size of a summary, in bytes.
fn max_summary_bytes(window: ContextWindow) -> usize {
    window.bytes(SUMMARY_SHARE).min(MAX_SUMMARY_BYTES)
}

/// As many paragraphs as fit, at least one, and how many that is.
fn next_piece(paragraphs: &[String], max_bytes: usize) -> (String, usize) {
    let mut piece = String::new();
    let mut taken = 0;
    for paragraph in paragraphs {
        let paragraph = clip(paragraph, MAX_PARAGRAPH_BYTES.min(max_bytes));
        if taken > 0 && piece.len() + paragraph.len() > max_bytes {
            break;
        }
        piece += &paragraph;
        piece += "\n\n";
        taken += 1;
    }
    (piece, taken)
}

/// A summary that needs no model: the start of each paragraph, as many of the last ones as fit.
fn outline(summary: &str, paragraphs: &[String], max_summary_bytes: usize) -> String {
    let summary = clip(summary, max_summary_bytes / 2);
    let lines: Vec<_> = paragraphs.iter().map(|paragraph| text::one_line(paragraph, 160)).collect();
    let lines = lines.join("\n");
    let last = text::tail(&lines, max_summary_bytes.saturating_sub(summary.len()));
    format!("{summary}\n\nThe last steps, in outline:\n{last}").trim_start().to_owned()
}
