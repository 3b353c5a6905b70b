//! Chat Completions, which most services and local servers speak, each in its own way.
//!
//! Reasoning has no standard field. It goes back to a model in the field that it came in, which the block's opaque
//! value records.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::think_tags::ThinkTags;
use super::{
    CacheCounts, CacheMarker, DataUrl, EventDecoder, Progress, Prompt, as_json_text, opaque_text, parse, usage,
};
use crate::protocol::{Effort, Stop};
use crate::provider::ProviderError;
use crate::provider::error::{ErrorCause, MAX_REFUSAL_CHARS};
use crate::provider::history::{self, AssistantPart, Turn, UserTurn};
use crate::provider::quirks::{EffortField, Quirks};
use crate::provider::reply_builder::{Kind, ReplyBuilder, Slot};

pub fn encode_turns(turns: &[Turn], quirks: &Quirks) -> serde_json::Result<Vec<u8>> {
    let mut messages = Vec::with_capacity(turns.len());
    for turn in turns {
        match turn {
            Turn::User(user) => push_user(user, quirks.strict_roles, &mut messages),
            Turn::Assistant(said) => messages.push(assistant(said, quirks)),
        }
    }
    serde_json::to_vec(&messages)
}

pub fn encode(prompt: &Prompt) -> serde_json::Result<Vec<u8>> {
    let quirks = prompt.quirks;
    let tools = prompt.tools.iter().map(|tool| Tool {
        function: Declaration { name: tool.name, description: tool.description, parameters: tool.schema },
    });
    let model = prompt.model.name.id();
    let is_nested = quirks.effort == EffortField::Nested;
    let is_switched_off = (quirks.effort, prompt.effort) == (EffortField::ThinkingSwitch, Some(Effort::None));
    let nested_effort =
        prompt.effort.filter(|_| is_nested && quirks.takes("reasoning") && quirks.takes("reasoning.effort"));
    serde_json::to_vec(&Body {
        model,
        stream: true,
        stream_options: quirks.takes("stream_options").then(|| json!({ "include_usage": true })),
        max_tokens: prompt.max_output.filter(|_| !quirks.completion_tokens),
        max_completion_tokens: prompt.max_output.filter(|_| quirks.completion_tokens),
        reasoning_effort: prompt.effort.filter(|_| !is_nested && !is_switched_off && quirks.takes("reasoning_effort")),
        reasoning: nested_effort.map(|effort| json!({ "effort": effort })),
        thinking: (is_switched_off && quirks.takes("thinking")).then(|| json!({ "type": "disabled" })),
        cache_control: prompt.cache_marker().filter(|_| quirks.cache_marker_for.iter().any(|it| model.starts_with(it))),
        prompt_cache_key: prompt.cache_key(),
        tools: tools.collect(),
        tool_choice: prompt.forbids_calls().then_some("none"),
        messages: Vec::from_iter(prompt.system.map(|system| Message::new("system", system))),
    })
}

fn push_user<'a>(user: &'a UserTurn, has_strict_roles: bool, messages: &mut Vec<Message<'a>>) {
    for result in &user.results {
        messages.push(Message { tool_call_id: Some(&result.call.id), ..Message::new("tool", &result.text) });
    }
    // A tool's message holds only text, so its images follow as the user's.
    let returned = user.results.iter().flat_map(|result| result.images).map(history::Content::Image);
    let parts = returned.chain(user.content.iter().copied()).map(|content| match content {
        history::Content::Text(text) => Part::Text { text },
        history::Content::Image(image) => Part::ImageUrl { image_url: ImageUrl { url: DataUrl(image) } },
    });
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() {
        return;
    }
    if has_strict_roles && !user.results.is_empty() {
        messages.push(Message::new("assistant", "I have the results."));
    }
    messages.push(Message { role: "user", content: Some(Content::of(parts)), ..Message::default() });
}

fn assistant<'a>(said: &'a [AssistantPart], quirks: &Quirks) -> Message<'a> {
    let mut message = Message { role: "assistant", ..Message::default() };
    let mut parts = Vec::new();
    for said in said {
        match said {
            AssistantPart::Text { text, .. } => parts.push(Part::Text { text }),
            AssistantPart::Thinking { text, opaque } => match opaque_text(Some(opaque), "field") {
                _ if opaque["details"].is_array() => message.reasoning_details = opaque.get("details"),
                Some("reasoning_content") => message.reasoning_content = Some(text),
                Some("reasoning") => message.reasoning = Some(text),
                Some("content") => parts.push(Part::Thinking { thinking: vec![Part::Text { text }] }),
                _ => {}
            },
            AssistantPart::Call(call, input) => message.tool_calls.push(Call {
                id: &call.id,
                function: Function { name: &call.name, arguments: input },
                extra_content: call.opaque.and_then(|opaque| opaque.get("extra_content")),
            }),
        }
    }
    if quirks.reasoning_on_every_reply {
        message.reasoning_content.get_or_insert(" ");
    }
    Message { content: (!parts.is_empty()).then(|| Content::of(parts)), ..message }
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheMarker>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    /// Must be last: the turns are added to it.
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Declaration<'a>,
}

#[derive(Serialize)]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

impl<'a> Message<'a> {
    fn new(role: &'static str, text: &'a str) -> Self {
        Self { role, content: Some(Content::Text(text.into())), ..Self::default() }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

impl<'a> Content<'a> {
    /// One string wherever that will do, since it is all that some servers take.
    fn of(parts: Vec<Part<'a>>) -> Self {
        let texts = parts.iter().map(|part| if let Part::Text { text } = part { Some(*text) } else { None });
        match texts.collect::<Option<Vec<_>>>().as_deref() {
            Some([text]) => Self::Text(Cow::Borrowed(text)),
            Some(texts) => Self::Text(texts.join("\n\n").into()),
            None => Self::Parts(parts),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: ImageUrl<'a> },
    Thinking { thinking: Vec<Part<'a>> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(serialize_with = "as_json_text")]
    arguments: &'a Map<String, Value>,
}

/// Decodes a reply into at most one text part and one reasoning part, however the deltas and calls interleave.
#[derive(Default)]
pub struct Stream {
    text: Option<Slot>,
    thinking: Option<Slot>,
    /// The field that the reasoning came in.
    field: Option<&'static str>,
    details: Vec<Value>,
    calls: Vec<OpenCall>,
    tags: ThinkTags,
    /// The text of the model's refusal.
    refusal: String,
}

struct OpenCall {
    slot: Slot,
    index: Option<u64>,
    id: Option<String>,
}

impl EventDecoder for Stream {
    fn read(&mut self, data: &[u8], reply: &mut ReplyBuilder) -> Result<Progress, ProviderError> {
        if data == b"[DONE]" {
            return Ok(Progress::Done);
        }
        let chunk: Chunk = parse(data)?;
        let choice = chunk.choices.into_iter().flatten().next().unwrap_or_default();
        if let Some(error) = chunk.error.or(choice.error) {
            return Err(ProviderError::of_error(None, &error));
        }
        if let Some(counts) = chunk.usage {
            let cache = counts.prompt_tokens_details.unwrap_or_default();
            let read = cache.cached_tokens.or(counts.prompt_cache_hit_tokens);
            reply.count(usage(counts.prompt_tokens, counts.completion_tokens, read, cache.cache_write_tokens));
            reply.cost_usd = counts.cost.as_ref().and_then(Value::as_f64).filter(|cost| *cost >= 0.0);
        }
        self.delta(choice.delta.unwrap_or_default(), reply);
        reply.stop = match choice.finish_reason.as_deref() {
            None | Some("") => reply.stop,
            Some("length" | "model_length") => Some(Stop::OutputLimit),
            Some(reason @ ("content_filter" | "guardrail_intervened" | "refusal" | "safety" | "sensitive")) => {
                reply.refusal.get_or_insert_with(|| ProviderError::refused(reason, None));
                reply.stop
            }
            Some(reason @ ("error" | "insufficient_system_resource")) => {
                return Err(ProviderError::new(
                    ErrorCause::Broken,
                    format!("the service ended the reply with \"{reason}\""),
                ));
            }
            Some(_) => reply.stop.or(Some(Stop::Finished)),
        };
        Ok(Progress::More)
    }

    fn flush(&mut self, reply: &mut ReplyBuilder) {
        let (kind, held) = self.tags.finish();
        self.write(kind, held, reply);
        let Some(slot) = self.thinking else { return };
        reply.part(slot).opaque = match self.details.is_empty() {
            true => self.field.map(|field| json!({ "field": field })),
            false => Some(json!({ "details": self.details })),
        };
        // A signature may arrive after the calls that it belongs to.
        reply.put_first(slot);
    }
}

impl Stream {
    fn delta(&mut self, delta: Delta, reply: &mut ReplyBuilder) {
        // Some servers send both fields with the same text.
        let fields = [("reasoning_content", delta.reasoning_content), ("reasoning", delta.reasoning)];
        if let Some((field, text)) = fields.into_iter().find_map(|(field, text)| Some((field, non_empty(text)?))) {
            self.field = Some(field);
            self.write(Kind::Thinking, text, reply);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.thinking.get_or_insert_with(|| reply.open(Kind::Thinking));
            self.merge_detail(detail);
        }
        self.content(delta.content.unwrap_or_default(), Kind::Text, reply);
        if let Some(words) = non_empty(delta.refusal) {
            if self.refusal.len() < MAX_REFUSAL_CHARS {
                self.refusal += &words;
                reply.refusal = Some(ProviderError::refused("refusal", Some(&self.refusal)));
            }
            self.write(Kind::Text, words, reply);
        }
        for fragment in delta.tool_calls.into_iter().flatten() {
            self.call(fragment, reply);
        }
    }

    /// A string, or Mistral's list of parts, whose thinking is again such a list.
    fn content(&mut self, content: Value, kind: Kind, reply: &mut ReplyBuilder) {
        match content {
            Value::String(text) if kind == Kind::Text && self.tags.is_done() => self.write(kind, text, reply),
            Value::String(text) if kind == Kind::Text => {
                for (kind, text) in self.tags.push(&text) {
                    self.write(kind, text, reply);
                }
            }
            Value::String(text) => {
                self.field = Some("content");
                self.write(kind, text, reply);
            }
            Value::Array(parts) => parts.into_iter().for_each(|part| self.content(part, kind.clone(), reply)),
            Value::Object(mut part) => match part.remove("thinking") {
                Some(thinking) => self.content(thinking, Kind::Thinking, reply),
                None => self.content(part.remove("text").unwrap_or_default(), kind, reply),
            },
            _ => {}
        }
    }

    fn write(&mut self, kind: Kind, text: String, reply: &mut ReplyBuilder) {
        if !text.is_empty() {
            let slot = if kind == Kind::Text { &mut self.text } else { &mut self.thinking };
            let slot = *slot.get_or_insert_with(|| reply.open(kind));
            reply.push(slot, text);
        }
    }

    /// OpenRouter sends a detail's text in pieces, and its signature after them. Encrypted ones come whole.
    fn merge_detail(&mut self, detail: Map<String, Value>) {
        let continues = |last: &Value| {
            let same = |field| last.get(field) == detail.get(field);
            same("type") && same("index") && !detail.contains_key("data")
        };
        let Some(last) = self.details.last_mut().filter(|last| continues(last)) else {
            return self.details.push(detail.into());
        };
        for (field, value) in detail {
            match (&mut last[&field], value) {
                (Value::String(text), Value::String(more)) if field == "text" || field == "summary" => *text += &more,
                (_, Value::Null) => {}
                (_, Value::String(empty)) if empty.is_empty() => {}
                (old, new) => *old = new,
            }
        }
    }

    /// Some servers leave out the index, some give every call the same one, and some repeat the id in each fragment.
    fn call(&mut self, fragment: Fragment, reply: &mut ReplyBuilder) {
        let function = fragment.function.unwrap_or_default();
        let index = fragment.index;
        let id = non_empty(fragment.id);
        let name = non_empty(function.name);
        let continued = match (index, &id) {
            (Some(_), _) => (self.calls.iter().rfind(|open| open.index == index))
                .filter(|open| name.is_none() || id.is_none() || open.id == id),
            (None, Some(_)) => self.calls.iter().rfind(|open| open.id == id),
            (None, None) => self.calls.last().filter(|_| name.is_none()),
        };
        let slot = continued.map(|open| open.slot).unwrap_or_else(|| {
            let kind = Kind::Call { id: id.clone().unwrap_or_default(), name: name.clone().unwrap_or_default() };
            let slot = reply.open(kind);
            self.calls.push(OpenCall { slot, index, id });
            slot
        });
        match function.arguments {
            Some(Value::String(text)) => reply.push(slot, text),
            Some(whole) => reply.push(slot, whole.to_string()),
            None => {}
        }
        let part = reply.part(slot);
        if let (Kind::Call { name: known, .. }, Some(name)) = (&mut part.kind, name) {
            *known = name;
        }
        if let Some(extra) = fragment.extra_content {
            part.opaque = Some(json!({ "extra_content": extra }));
        }
    }
}

fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    tool_calls: Option<Vec<Fragment>>,
}

#[derive(Deserialize)]
struct Fragment {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionFragment>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionFragment {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheCounts>,
    prompt_cache_hit_tokens: Option<u64>,
    cost: Option<Value>,
}
