//! Makes request bodies. The whole history is sent at every step, so each conversation keeps the JSON of its older turns.

use std::sync::{Arc, Weak};

use serde_json::Value;

use super::{Prompt, Tool};
use crate::config::Dialect;
use crate::protocol::{Message, ModelName, ModelRequest, ToolSpec};
use crate::provider::history::{self, AssistantPart, Target, Turn};
use crate::provider::quirks::Quirks;
use crate::provider::schema;
use crate::provider::table::Model;

/// Beyond either limit, a request is encoded anew.
const MAX_CONVERSATIONS: usize = 8;
const MAX_KEPT_BYTES: usize = 8 << 20;

#[derive(Clone, PartialEq)]
pub struct Format {
    pub dialect: Dialect,
    pub quirks: Quirks,
    /// Opaque parts of the messages before this index are left out.
    pub stale_before: usize,
}

/// One for each recent conversation, the last used first.
#[derive(Default)]
pub struct Encoders(Vec<Encoder>);

impl Encoders {
    /// The result does not depend on earlier calls.
    pub fn encode(
        &mut self,
        format: Format,
        model: &Model,
        request: &ModelRequest,
        max_output: Option<u64>,
    ) -> serde_json::Result<Vec<u8>> {
        self.0.retain(|encoder| encoder.system.strong_count() > 0);
        let system = Arc::downgrade(&request.system);
        let last = self.0.extract_if(.., |encoder| encoder.system.ptr_eq(&system)).next();
        let last = last.filter(|encoder| encoder.format == format && encoder.is_continued_by(model, request));
        let mut encoder = last.unwrap_or_else(|| Encoder::new(format, model, request));
        let body = encoder.encode(model, request, max_output)?;
        if body.len() <= MAX_KEPT_BYTES {
            self.0.insert(0, encoder);
            self.0.truncate(MAX_CONVERSATIONS);
        }
        Ok(body)
    }
}

struct Encoder {
    /// Tells conversations apart, and when one has ended.
    system: Weak<str>,
    format: Format,
    model: ModelName,
    takes_images: bool,
    tools: Arc<[ToolSpec]>,
    schemas: Vec<Value>,
    /// Of the last request.
    messages: Vec<Message>,
    older: OlderTurns,
}

/// The turns whose JSON no later message changes.
#[derive(Default)]
struct OlderTurns {
    message_count: usize,
    /// The items of an array, without its brackets.
    json: Vec<u8>,
    loop_start: LoopStart,
}

/// How the model began to answer the user's last words.
#[derive(Clone, Copy, Default, PartialEq)]
enum LoopStart {
    #[default]
    NotYet,
    Thinking,
    Plain,
}

impl LoopStart {
    fn after(self, turn: &Turn) -> Self {
        match (self, turn) {
            (_, Turn::User(user)) if user.results.is_empty() => Self::NotYet,
            (Self::NotYet, Turn::Assistant(said)) => match said.first() {
                Some(AssistantPart::Thinking { .. }) => Self::Thinking,
                _ => Self::Plain,
            },
            _ => self,
        }
    }
}

impl Encoder {
    fn new(format: Format, model: &Model, request: &ModelRequest) -> Self {
        Self {
            system: Arc::downgrade(&request.system),
            model: model.name.clone(),
            takes_images: model.images,
            tools: request.tools.clone(),
            schemas: request.tools.iter().map(|tool| schema::clean(&tool.schema, format.dialect)).collect(),
            format,
            messages: Vec::new(),
            older: OlderTurns::default(),
        }
    }

    fn is_continued_by(&self, model: &Model, request: &ModelRequest) -> bool {
        (&self.model, self.takes_images) == (&model.name, model.images)
            && Arc::ptr_eq(&self.tools, &request.tools)
            && self.messages.len() <= request.messages.len()
            && self.messages.iter().zip(&request.messages).all(|(old, new)| is_same_message(old, new))
    }

    fn encode(
        &mut self,
        model: &Model,
        request: &ModelRequest,
        max_output: Option<u64>,
    ) -> serde_json::Result<Vec<u8>> {
        let Format { dialect, ref quirks, stale_before } = self.format;
        let older = &mut self.older;
        let target = Target {
            model: &model.name,
            images: model.images,
            binds_reasoning: dialect == Dialect::Messages || model.name.id().contains("claude"),
            short_ids: quirks.short_call_ids,
            stale_before: stale_before.saturating_sub(older.message_count),
        };
        let (turns, cuts) = history::adapt(&request.messages[older.message_count..], &target);
        let tools = request.tools.iter().zip(&self.schemas).map(|(tool, schema)| Tool {
            name: &tool.name,
            description: &tool.description,
            schema,
            grammar: tool.grammar.as_deref(),
        });
        let prompt = Prompt {
            dialect,
            quirks,
            model,
            system: Some(&*request.system).filter(|system| !system.trim().is_empty()),
            tools: tools.collect(),
            effort: request.effort.and_then(|effort| model.nearest_effort(effort)),
            max_output,
            tool_use: &request.tool_use,
            is_in_plain_loop: turns.iter().fold(older.loop_start, LoopStart::after) == LoopStart::Plain,
        };

        // The user's last two turns have cache markers, which move on with the next request.
        let cut = cuts.iter().rev().filter(|cut| cut.turn + 1 < turns.len()).nth(1).copied().unwrap_or_default();
        let (now_older, recent) = turns.split_at(cut.turn);
        append_items(&mut older.json, items_of(&prompt.encode_turns(now_older, false)?));
        older.loop_start = now_older.iter().fold(older.loop_start, LoopStart::after);
        older.message_count += cut.message;
        self.messages.extend_from_slice(&request.messages[self.messages.len()..]);

        let recent = prompt.encode_turns(recent, true)?;
        let mut body = prompt.encode()?;
        body.reserve_exact(older.json.len() + recent.len());
        let end = body.split_off(body.len() - "]}".len());
        append_items(&mut body, &older.json);
        append_items(&mut body, items_of(&recent));
        body.extend(end);
        Ok(body)
    }
}

fn items_of(array: &[u8]) -> &[u8] {
    &array[1..array.len() - 1]
}

/// Adds to a JSON array that is still open.
fn append_items(json: &mut Vec<u8>, items: &[u8]) {
    if !items.is_empty() && json.last().is_some_and(|last| *last != b'[') {
        json.push(b',');
    }
    json.extend_from_slice(items);
}

/// Texts and blocks that the two share are not read.
fn is_same_message(old: &Message, new: &Message) -> bool {
    match (old, new) {
        (Message::User { text, images }, Message::User { text: new_text, images: new_images }) => {
            is_shared_or_equal(text, new_text) && images == new_images
        }
        (
            Message::Assistant { model, blocks, history_changed },
            Message::Assistant { model: new_model, blocks: new_blocks, history_changed: has_changed },
        ) => is_shared_or_equal(blocks, new_blocks) && (model, history_changed) == (new_model, has_changed),
        (
            Message::Result { call, tool, text, images, is_error },
            Message::Result { call: new_call, tool: new_tool, text: new_text, images: new_images, is_error: failed },
        ) => {
            is_shared_or_equal(text, new_text)
                && (call, tool, images, is_error) == (new_call, new_tool, new_images, failed)
        }
        _ => false,
    }
}

fn is_shared_or_equal<T: PartialEq + ?Sized>(old: &Arc<T>, new: &Arc<T>) -> bool {
    Arc::ptr_eq(old, new) || old == new
}
