//! Anthropic's Messages.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{AnyTool, CacheMarker, EventDecoder, Progress, Prompt, opaque_text, parse};
use crate::protocol::{Effort, Image, Stop, Usage};
use crate::provider::ProviderError;
use crate::provider::error::ErrorCause;
use crate::provider::history::{AssistantPart, Content, ToolResult, Turn};
use crate::provider::reply_builder::{Kind, ReplyBuilder, Slot};
use crate::provider::table::Reasoning;

pub fn encode_turns(turns: &[Turn], marker: Option<CacheMarker>) -> serde_json::Result<Vec<u8>> {
    let mut messages: Vec<_> = turns.iter().map(message).collect();
    // A marker looks only 20 blocks back, so the end of the previous request gets one too.
    for message in messages.iter_mut().rev().filter(|message| message.role == "user").take(2) {
        if let Some(
            Part::Text { cache_control, .. }
            | Part::Image { cache_control, .. }
            | Part::ToolResult { cache_control, .. },
        ) = message.content.last_mut()
        {
            *cache_control = marker;
        }
    }
    serde_json::to_vec(&messages)
}

pub fn encode(prompt: &Prompt) -> serde_json::Result<Vec<u8>> {
    let thinking = thinking(prompt).filter(|_| prompt.quirks.takes("thinking"));
    let version = prompt.quirks.version_in_body.as_deref();
    let effort = prompt.effort.filter(|_| matches!(thinking, Some(Thinking::Adaptive { .. })));
    let tools = prompt
        .tools
        .iter()
        .map(|tool| AnyTool::Ours(Tool { name: tool.name, description: tool.description, input_schema: tool.schema }));
    let search = prompt.search_tool(|| json!({ "type": "web_search_20250305", "name": "web_search", "max_uses": 3 }));
    serde_json::to_vec(&Body {
        model: version.is_none().then(|| prompt.model.name.id()),
        anthropic_version: version,
        max_tokens: prompt.max_output.unwrap_or_else(|| prompt.model.output_reserve()),
        stream: true,
        thinking,
        output_config: effort.filter(|_| prompt.quirks.takes("output_config")).map(|effort| OutputConfig { effort }),
        tools: tools.chain(search.map(AnyTool::Other)).collect(),
        tool_choice: prompt.forbids_calls().then(|| json!({ "type": "none" })),
        system: prompt.system.map(|text| [Part::Text { text, cache_control: prompt.cache_marker() }]),
        messages: [],
    })
}

fn thinking(prompt: &Prompt) -> Option<Thinking> {
    match prompt.model.reasoning {
        // It cannot be turned on in the middle of a tool loop.
        Reasoning::Budget if !prompt.is_in_plain_loop => {
            Some(Thinking::Enabled { budget_tokens: prompt.thinking_budget()? })
        }
        Reasoning::Budget | Reasoning::No => None,
        Reasoning::Unknown if matches!(prompt.effort, None | Some(Effort::None)) => None,
        Reasoning::Effort | Reasoning::Unknown => Some(Thinking::Adaptive { display: "summarized" }),
    }
}

fn message<'a>(turn: &'a Turn) -> Message<'a> {
    match turn {
        Turn::User(user) => {
            let content = user.content.iter().map(|content| match content {
                Content::Text(text) => Part::text(text),
                Content::Image(image) => Part::image(image),
            });
            Message { role: "user", content: user.results.iter().map(result).chain(content).collect() }
        }
        Turn::Assistant(said) => {
            let content = said.iter().filter_map(|said| match said {
                AssistantPart::Text { text, .. } => Some(Part::text(text)),
                AssistantPart::Thinking { text, opaque } => match opaque_text(Some(opaque), "signature") {
                    Some(signature) => Some(Part::Thinking { thinking: text, signature }),
                    None => Some(Part::RedactedThinking { data: opaque_text(Some(opaque), "redacted")? }),
                },
                AssistantPart::Call(call, input) => Some(Part::ToolUse { id: &call.id, name: &call.name, input }),
            });
            Message { role: "assistant", content: content.collect() }
        }
    }
}

fn result<'a>(ToolResult { call, text, images, is_error }: &'a ToolResult) -> Part<'a> {
    // The service takes only text in an error, so one with pictures says in words that it failed.
    let texts = is_error.then_some("The call failed.").into_iter().chain([&**text]);
    let content = match images {
        [] => Output::Text(text),
        _ => Output::Parts(texts.map(Part::text).chain(images.iter().map(Part::image)).collect()),
    };
    Part::ToolResult { tool_use_id: &call.id, content, is_error: *is_error && images.is_empty(), cache_control: None }
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'a str>,
    max_tokens: u64,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<AnyTool<Tool<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Part<'a>; 1]>,
    /// Must be last: the turns are added to it.
    messages: [(); 0],
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Thinking {
    Adaptive { display: &'static str },
    Enabled { budget_tokens: u64 },
}

#[derive(Serialize)]
struct OutputConfig {
    effort: Effort,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMarker>,
    },
    Image {
        source: Source<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMarker>,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    RedactedThinking {
        data: &'a str,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a Map<String, Value>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Output<'a>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMarker>,
    },
}

impl<'a> Part<'a> {
    fn text(text: &'a str) -> Self {
        Self::Text { text, cache_control: None }
    }

    fn image(image: &'a Image) -> Self {
        Self::Image { source: Source { media_type: &image.media_type, data: &image.base64 }, cache_control: None }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Default)]
pub struct Stream {
    /// By the service's index. Blocks of unknown types have none.
    blocks: HashMap<u64, OpenBlock>,
    stop: Option<Stop>,
}

struct OpenBlock {
    slot: Slot,
    signature: String,
    /// Gateways may put a call's arguments in its first event, and send no fragments.
    input: Option<Value>,
}

impl EventDecoder for Stream {
    fn read(&mut self, data: &[u8], reply: &mut ReplyBuilder) -> Result<Progress, ProviderError> {
        match parse(data)? {
            Event::MessageStart { message } => message.usage.unwrap_or_default().update(reply),
            Event::ContentBlockStart { index, content_block } => self.start(index, content_block, reply),
            Event::ContentBlockDelta { index, delta } => match (self.blocks.get_mut(&index), delta) {
                (Some(open), Delta::Text { text }) => reply.push(open.slot, text),
                (Some(open), Delta::Signature { signature }) => open.signature.push_str(&signature),
                (None, _) | (_, Delta::Other) => {}
            },
            Event::MessageDelta { delta, usage } => {
                usage.unwrap_or_default().update(reply);
                if delta.stop_reason.as_deref() == Some("refusal") {
                    let details = delta.stop_details.as_ref();
                    let reason = opaque_text(details, "category").unwrap_or("refusal");
                    reply.refusal = Some(ProviderError::refused(reason, opaque_text(details, "explanation")));
                }
                self.stop = delta.stop_reason.as_deref().map(stop).transpose()?.or(self.stop);
            }
            Event::MessageStop => {
                reply.stop = self.stop;
                return Ok(Progress::Done);
            }
            Event::Error { error } => return Err(ProviderError::of_error(None, &error)),
            Event::Other => {}
        }
        Ok(Progress::More)
    }

    fn flush(&mut self, reply: &mut ReplyBuilder) {
        for (_, OpenBlock { slot, signature, input }) in self.blocks.drain() {
            let part = reply.part(slot);
            if !signature.is_empty() {
                part.opaque = Some(json!({ "signature": signature }));
            }
            if let Some(input) = input.filter(|input| part.text.is_empty() && *input != json!({})) {
                part.text = input.to_string();
            }
        }
    }
}

impl Stream {
    fn start(&mut self, index: u64, block: Started, reply: &mut ReplyBuilder) {
        let (kind, text, signature, input) = match block {
            Started::Text { text } => (Kind::Text, text, None, None),
            Started::Thinking { thinking, signature } => (Kind::Thinking, thinking, signature, None),
            Started::ToolUse { id, name, input } => {
                (Kind::Call { id: id.unwrap_or_default(), name }, None, None, input)
            }
            Started::RedactedThinking { data } => {
                let slot = reply.open(Kind::Thinking);
                return reply.part(slot).opaque = Some(json!({ "redacted": data }));
            }
            Started::Other => return,
        };
        let slot = reply.open(kind);
        reply.push(slot, text.unwrap_or_default());
        self.blocks.insert(index, OpenBlock { slot, signature: signature.unwrap_or_default(), input });
    }
}

fn stop(reason: &str) -> Result<Stop, ProviderError> {
    match reason {
        "max_tokens" => Ok(Stop::OutputLimit),
        "pause_turn" => Ok(Stop::Paused),
        "model_context_window_exceeded" => {
            Err(ProviderError::new(ErrorCause::Overflow { limit: None }, "the context window filled during the reply"))
        }
        "schema_enforcement_failed" => {
            Err(ProviderError::new(ErrorCause::Broken, "the reply did not match a tool's schema"))
        }
        _ => Ok(Stop::Finished),
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    MessageStart {
        message: Head,
    },
    ContentBlockStart {
        index: u64,
        content_block: Started,
    },
    ContentBlockDelta {
        index: u64,
        delta: Delta,
    },
    MessageDelta {
        delta: Ending,
        usage: Option<Counts>,
    },
    MessageStop,
    Error {
        error: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Head {
    usage: Option<Counts>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Started {
    Text {
        text: Option<String>,
    },
    Thinking {
        thinking: Option<String>,
        signature: Option<String>,
    },
    RedactedThinking {
        data: String,
    },
    ToolUse {
        id: Option<String>,
        name: String,
        input: Option<Value>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Delta {
    #[serde(rename = "text_delta", alias = "thinking_delta", alias = "input_json_delta")]
    Text {
        #[serde(alias = "thinking", alias = "partial_json")]
        text: String,
    },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Ending {
    stop_reason: Option<String>,
    stop_details: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

impl Counts {
    /// Counts are totals so far, and an event may leave some out.
    fn update(self, reply: &mut ReplyBuilder) {
        let known = reply.usage();
        reply.count(Usage {
            input: self.input_tokens.unwrap_or(known.input),
            output: self.output_tokens.unwrap_or(known.output),
            cache_read: self.cache_read_input_tokens.unwrap_or(known.cache_read),
            cache_write: self.cache_creation_input_tokens.unwrap_or(known.cache_write),
        });
    }
}
