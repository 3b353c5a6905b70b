//! Adapts a history to the model that it is sent to, in one pass.
//!
//! The result alternates between user and assistant turns. It holds nothing empty, nothing that another model signed,
//! and nothing that the target cannot take, so a dialect only has to encode it. It borrows from the request. A
//! message's encoding never depends on later messages, which keeps the request prefix stable for the prompt cache.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::protocol::{Block, CallId, Image, Message, ModelName, ToolCall};

const NO_IMAGES: &str = "[An image is left out here: this model does not take images.]";
const NOTHING: &str = "(empty)";
const MAX_NAME: usize = 64;
const MAX_ID: usize = 40;
/// The strictest service takes exactly this many letters and digits.
const SHORT_ID: usize = 9;

pub struct Target<'a> {
    pub model: &'a ModelName,
    pub images: bool,
    /// Its signatures cover all that came before them.
    pub binds_reasoning: bool,
    pub short_ids: bool,
    /// The service has refused the opaque parts of the messages before this index.
    pub stale_before: usize,
}

pub enum Turn<'a> {
    User(UserTurn<'a>),
    Assistant(Vec<AssistantPart<'a>>),
}

#[derive(Default)]
pub struct UserTurn<'a> {
    /// In the order of the calls.
    pub results: Vec<ToolResult<'a>>,
    pub content: Vec<Content<'a>>,
}

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Text(&'a str),
    Image(&'a Image),
}

pub struct ToolResult<'a> {
    pub call: Call<'a>,
    pub text: Cow<'a, str>,
    pub images: &'a [Image],
    pub is_error: bool,
}

pub enum AssistantPart<'a> {
    Text { text: &'a str, opaque: Option<&'a Value> },
    Thinking { text: &'a str, opaque: &'a Value },
    Call(Call<'a>, &'a Map<String, Value>),
}

#[derive(Clone)]
pub struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub opaque: Option<&'a Value>,
    logged_id: &'a CallId,
}

/// A place where a history can be cut, and each side adapted alone: the start of an assistant's turn.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub message: usize,
    pub turn: usize,
}

pub fn adapt<'a>(messages: &'a [Message], target: &Target) -> (Vec<Turn<'a>>, Vec<Cut>) {
    let mut turns = Vec::with_capacity(messages.len());
    let mut cuts = Vec::new();
    let mut user: Option<UserTurn> = None;
    for (index, message) in messages.iter().enumerate() {
        match message {
            Message::User { text, images } => {
                let content = &mut user.get_or_insert_default().content;
                let shown = |image| if target.images { Content::Image(image) } else { Content::Text(NO_IMAGES) };
                content.extend(images.iter().map(shown));
                content.extend((!is_blank(text)).then_some(Content::Text(text)));
            }
            Message::Result { call, tool, text, images, is_error } => {
                let asked = calls(turns.last()).find(|asked| asked.logged_id == call).cloned();
                let call = asked.unwrap_or_else(|| target.call(call, tool, false));
                let text = if is_blank(text) { NOTHING } else { text };
                let (text, images) = match target.images || images.is_empty() {
                    true => (Cow::Borrowed(text), images.as_slice()),
                    false => (Cow::Owned(format!("{text}\n{NO_IMAGES}")), [].as_slice()),
                };
                user.get_or_insert_default().results.push(ToolResult { call, text, images, is_error: *is_error });
            }
            Message::Assistant { model, blocks, history_changed } => {
                let own = model == target.model;
                let stale = index < target.stale_before || (*history_changed && target.binds_reasoning);
                let said = target.said(blocks, own, own && !stale);
                if said.is_empty() {
                    continue;
                }
                close(user.take(), &mut turns);
                match turns.last_mut() {
                    Some(Turn::Assistant(earlier)) => earlier.extend(said),
                    _ => {
                        cuts.push(Cut { message: index, turn: turns.len() });
                        turns.push(Turn::Assistant(said));
                    }
                }
            }
        }
    }
    close(user, &mut turns);
    (turns, cuts)
}

fn close<'a>(user: Option<UserTurn<'a>>, turns: &mut Vec<Turn<'a>>) {
    let Some(mut user) = user else { return };
    if user.results.is_empty() && user.content.is_empty() {
        user.content.push(Content::Text(NOTHING));
    }
    user.results.sort_by_key(|result| calls(turns.last()).position(|call| call.id == result.call.id));
    turns.push(Turn::User(user));
}

fn calls<'t, 'a>(turn: Option<&'t Turn<'a>>) -> impl Iterator<Item = &'t Call<'a>> {
    let said = if let Some(Turn::Assistant(said)) = turn { said.as_slice() } else { &[] };
    said.iter().filter_map(|said| if let AssistantPart::Call(call, _) = said { Some(call) } else { None })
}

impl Target<'_> {
    fn said<'a>(&self, blocks: &'a [Block], own: bool, signed: bool) -> Vec<AssistantPart<'a>> {
        let kept = |opaque: &'a Option<Value>| opaque.as_ref().filter(|_| signed);
        let said = blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } if is_blank(text) => None,
            Block::Text { text, opaque } => Some(AssistantPart::Text { text, opaque: kept(opaque) }),
            Block::Thinking { text, opaque } => Some(AssistantPart::Thinking { text, opaque: kept(opaque)? }),
            Block::Call(ToolCall { id, name, input, opaque, .. }) => {
                Some(AssistantPart::Call(Call { opaque: kept(opaque), ..self.call(id, name, own) }, input))
            }
        });
        let mut said: Vec<_> = said.collect();
        // Services reject a reply that ends in reasoning.
        while said.pop_if(|last| matches!(last, AssistantPart::Thinking { .. })).is_some() {}
        said
    }

    /// A model gets its own ids back as they were, since some read meaning into them.
    fn call<'a>(&self, id: &'a CallId, name: &'a str, own: bool) -> Call<'a> {
        let written = id.as_str();
        let fits = match self.short_ids {
            true => written.len() == SHORT_ID && written.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            false => own || is_plain(written, MAX_ID),
        };
        let name = match name {
            "" => "unnamed".into(),
            _ if is_plain(name, MAX_NAME) => name.into(),
            _ => name.chars().map(|c| if is_plain_char(c) { c } else { '_' }).take(MAX_NAME).collect(),
        };
        let digest = || format!("{:.SHORT_ID$}", blake3::hash(written.as_bytes()).to_hex().as_str());
        Call { id: if fits { written.into() } else { digest().into() }, name, opaque: None, logged_id: id }
    }
}

/// Gives a new id to each call that has none, or one that the history or an earlier call already has.
pub fn make_ids_unique(blocks: &mut [Block], history: &[Message]) {
    let is_in_history = |id: &CallId| history.iter().any(|it| matches!(it, Message::Result { call, .. } if call == id));
    let mut taken = HashSet::new();
    for block in blocks {
        let Block::Call(call) = block else { continue };
        while call.id.as_str().is_empty() || is_in_history(&call.id) || !taken.insert(call.id.clone()) {
            call.id = CallId::new(std::iter::repeat_with(fastrand::alphanumeric).take(SHORT_ID).collect::<String>());
        }
    }
}

fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

fn is_plain(text: &str, max_len: usize) -> bool {
    (1..=max_len).contains(&text.len()) && text.chars().all(is_plain_char)
}

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
