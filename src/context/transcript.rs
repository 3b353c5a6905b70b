//! History as plain text, for a summary and for the archive that the agent can search.

use std::borrow::Cow;
use std::path::PathBuf;

use crate::protocol::{Block, Seq, Source};
use crate::session::{Item, Part};
use crate::sys::text;

/// One paragraph for each thing that was said or done. Thinking is left out.
pub fn transcript(items: &[Item], blob_of: &dyn Fn(Seq) -> PathBuf) -> Vec<String> {
    let mut paragraphs = Vec::new();
    for item in items {
        match &item.part {
            Part::Input(input) => paragraphs.push(match &input.source {
                Source::User => format!("USER: {}", input.text),
                Source::Context { label } => format!("CONTEXT ({label}): {}", input.text),
                Source::Job { id } => format!("JOB {id}: {}", input.text),
                Source::Mail { sender, .. } => format!("MAIL from {sender}: {}", input.text),
            }),
            Part::Reply { blocks, .. } => paragraphs.extend(blocks.iter().filter_map(|block| match block {
                Block::Text { text, .. } => Some(format!("AGENT: {text}")),
                Block::Call(call) => {
                    Some(format!("CALL {} {}", call.name, serde_json::Value::from(call.input.clone())))
                }
                Block::Thinking { .. } => None,
            })),
            Part::Result { text, is_error, blob, .. } => {
                let kind = if *is_error { "ERROR" } else { "RESULT" };
                paragraphs.push(match text {
                    Some(text) => format!("{kind}: {text}"),
                    None => format!("{kind}: in {}", blob.clone().unwrap_or_else(|| blob_of(item.seq)).display()),
                });
            }
        }
    }
    paragraphs
}

/// `whole`, or its two ends if it is longer than `max_bytes`.
pub fn clip(whole: &str, max_bytes: usize) -> Cow<'_, str> {
    if whole.len() <= max_bytes {
        return Cow::Borrowed(whole);
    }
    Cow::Owned(format!("{}\n[…]\n{}", text::head(whole, max_bytes / 2), text::tail(whole, max_bytes / 2)))
}
