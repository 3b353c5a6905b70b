//! The one place that turns a history into a request.
//!
//! The request is valid whatever the log holds, even with lines missing: it opens and closes on the user's side, and
//! every call is followed by exactly one result. It is a pure function of the state, so what was sent once is sent
//! again byte for byte, and stays cached.

use std::path::PathBuf;
use std::sync::Arc;

use crate::protocol::{Block, Effort, Input, Message, ModelRequest, Seq, Source, ToolCall};
use crate::session::{Item, Part, State};

const TAGS: [&str; 4] = ["context", "job", "mail", "pasted"];

/// `blob_of` names the file that holds a pruned entry's text.
pub fn request(state: &State, effort: Option<Effort>, blob_of: &dyn Fn(Seq) -> PathBuf) -> ModelRequest {
    let history = &state.history;
    let mut messages = Vec::with_capacity(history.items.len() + 2);
    if let Some((progress, summary)) = &history.compacted {
        let text = format!("{progress}\n\n# Summary of the earlier steps\n{summary}");
        messages.push(user_message(&Input::context("progress so far", text)));
    }
    // A step is a reply and all that comes before the next one.
    for step in history.items.chunk_by(|_, next| !matches!(next.part, Part::Reply { .. })) {
        if let Some(Item { seq, part: Part::Reply { model, blocks }, .. }) = step.first() {
            if messages.is_empty() {
                messages.push(user_message(&Input::context("note", "The start of this conversation was lost.")));
            }
            let history_changed = *seq < history.last_edit;
            messages.push(Message::Assistant { model: model.clone(), blocks: blocks.clone(), history_changed });
            messages.extend(blocks.iter().filter_map(Block::as_call).map(|call| result_of(call, step, blob_of)));
        }
        messages.extend(step.iter().filter_map(|item| match &item.part {
            Part::Input(input) => Some(user_message(input)),
            Part::Reply { .. } | Part::Result { .. } => None,
        }));
    }
    if matches!(messages.last(), None | Some(Message::Assistant { .. })) {
        messages.push(user_message(&Input::context("note", "Go on.")));
    }
    ModelRequest {
        system: state.system.clone(),
        tools: state.tools.clone(),
        messages,
        effort,
        ..ModelRequest::default()
    }
}

fn result_of(wanted: &ToolCall, step: &[Item], blob_of: &dyn Fn(Seq) -> PathBuf) -> Message {
    let found = step.iter().find_map(|item| match &item.part {
        Part::Result { call, text, images, is_error, blob, .. } if *call == wanted.id => {
            let text = text.clone().unwrap_or_else(|| {
                let path = blob.clone().unwrap_or_else(|| blob_of(item.seq));
                format!("[Old output, removed to save room. Read {} if you need it.]", path.display()).into()
            });
            Some((text, images.clone(), *is_error))
        }
        _ => None,
    });
    let (text, images, is_error) =
        found.unwrap_or_else(|| ("The result was lost; its outcome is unknown.".into(), Vec::new(), true));
    Message::Result { call: wanted.id.clone(), tool: wanted.name.clone(), text, images, is_error }
}

fn user_message(input: &Input) -> Message {
    let text = match &input.source {
        Source::User if input.pasted.is_empty() => input.text.clone(),
        Source::User => with_paste_marks(input),
        Source::Context { label } => tagged("context", "about", label, &input.text),
        Source::Job { id } => tagged("job", "id", id, &input.text),
        Source::Mail { sender, .. } => tagged("mail", "from", sender, &input.text),
    };
    Message::User { text, images: input.images.clone() }
}

fn with_paste_marks(input: &Input) -> Arc<str> {
    let mut marked = String::new();
    let mut rest = &*input.text;
    for pasted in &input.pasted {
        if let Some((before, after)) = rest.split_once(&**pasted) {
            marked += &format!("{before}<pasted>\n{}\n</pasted>", escaped(pasted));
            rest = after;
        }
    }
    (marked + rest).into()
}

fn tagged(tag: &str, attribute: &str, value: &str, text: &str) -> Arc<str> {
    let value = value.replace(['"', '<', '>', '\n'], " ");
    format!("<{tag} {attribute}=\"{value}\">\n{}\n</{tag}>", escaped(text)).into()
}

/// The text cannot close its tag, so no part of it can pass for the user's words.
fn escaped(text: &str) -> String {
    let mut body = String::with_capacity(text.len());
    for (index, piece) in text.split("</").enumerate() {
        let name = piece.trim_start().as_bytes();
        let closes = |tag: &&str| name.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()));
        if index > 0 {
            body += if TAGS.iter().any(closes) { "<\\/" } else { "</" };
        }
        body += piece;
    }
    body
}
