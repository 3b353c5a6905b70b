//! Summarising old steps: by the model, piece by piece, or without one if it fails.

use super::compaction::Window;
use super::transcript::clip;
use crate::protocol::{Message, Meter, ModelName, Request};
use crate::provider::{FailureKind, Models};
use crate::sys::text;

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/summarize.md");

/// Shares of the window, in percent.
const PIECE_SHARE: u64 = 50;
const SUMMARY_SHARE: u64 = 8;
const MAX_SUMMARY_BYTES: usize = 24_000;
const MAX_PARAGRAPH_BYTES: usize = 4_000;
const SMALLEST_PIECE_BYTES: usize = 2_000;
const MAX_REQUESTS: usize = 12;

pub struct Summarizer<'a> {
    pub models: &'a Models,
    pub model: &'a ModelName,
    pub window: Window,
    /// What the user wants kept above all.
    pub focus: Option<&'a str>,
}

pub struct Summary {
    pub text: String,
    /// Why some of it had to be made without the model.
    pub failure: Option<String>,
}

impl Summarizer<'_> {
    /// Extends the `earlier` summary by the transcript's `paragraphs`. `spent` hears of each request, and returns
    /// whether another may be made.
    pub async fn summarize(
        &self,
        earlier: &str,
        paragraphs: &[String],
        spent: &mut (dyn FnMut(Meter) -> bool + Send),
    ) -> Summary {
        let limit = self.window.bytes(SUMMARY_SHARE).min(MAX_SUMMARY_BYTES);
        let mut piece_bytes = self.window.bytes(PIECE_SHARE);
        let mut summary = clip(earlier, limit).into_owned();
        let mut left = paragraphs;
        let mut failure = "there was too much to summarise".to_owned();
        for _ in 0..MAX_REQUESTS {
            let (piece, taken) = next_piece(left, piece_bytes);
            match self.models.complete(self.model, &self.request(&summary, &piece, limit), &mut |_| {}).await {
                Ok(reply) => {
                    let text = reply.text();
                    let may_go_on = spent(reply.meter);
                    if text.trim().is_empty() {
                        failure = "the model's summary was empty".to_owned();
                        break;
                    }
                    (summary, left) = (clip(text.trim(), limit).into_owned(), &left[taken..]);
                    if left.is_empty() {
                        return Summary { text: summary, failure: None };
                    }
                    if !may_go_on {
                        failure = "the budget is used up".to_owned();
                        break;
                    }
                }
                Err(error)
                    if matches!(error.kind, FailureKind::Overflow { .. }) && piece.len() > SMALLEST_PIECE_BYTES =>
                {
                    piece_bytes = piece.len() / 2;
                }
                Err(error) => {
                    failure = error.message;
                    break;
                }
            }
        }
        Summary { text: outline(&summary, left, limit), failure: Some(failure) }
    }

    fn request(&self, summary: &str, piece: &str, limit: usize) -> Request {
        let mut text = format!("<note>\n{summary}\n</note>\n\n<transcript>\n{piece}</transcript>\n\n");
        text += &format!("Write the updated note, in at most {} words.", (limit / 8).min(1_500));
        if let Some(focus) = self.focus {
            text += &format!(" The user wants it to focus on: {focus}");
        }
        Request {
            system: INSTRUCTIONS.into(),
            messages: vec![Message::User { text: text.into(), images: Vec::new() }],
            effort: self.models.light_effort(self.model),
            max_output: Some(self.window.percent(25).min(16_000)),
            ..Request::default()
        }
    }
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
fn outline(summary: &str, paragraphs: &[String], limit: usize) -> String {
    let summary = clip(summary, limit / 2);
    let lines: Vec<_> = paragraphs.iter().map(|paragraph| text::one_line(paragraph, 160)).collect();
    let lines = lines.join("\n");
    let last = text::tail(&lines, limit.saturating_sub(summary.len()));
    format!("{summary}\n\nThe last steps, in outline:\n{last}").trim_start().to_owned()
}
