//! OpenAI's Responses, without state at the service: reasoning comes encrypted, and goes back with the history.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{AnyTool, CacheCounts, DataUrl, EventDecoder, Progress, Prompt, as_json_text, opaque_text, parse, usage};
use crate::protocol::{Effort, Image, Stop, ToolSpec};
use crate::provider::ProviderError;
use crate::provider::history::{AssistantPart, Content, ToolResult, Turn};
use crate::provider::reply_builder::{Kind, ReplyBuilder, Slot};
use crate::provider::table::Reasoning;

/// The service refuses less.
const MIN_OUTPUT: u64 = 16;

pub fn encode_turns(turns: &[Turn], prompt: &Prompt) -> serde_json::Result<Vec<u8>> {
    let is_custom = |name: &str| {
        prompt.quirks.custom_tools && prompt.tools.iter().any(|it| it.name == name && it.grammar.is_some())
    };
    let mut input = Vec::with_capacity(turns.len() * 2);
    for turn in turns {
        match turn {
            Turn::User(user) => {
                input.extend(user.results.iter().map(|result| output(result, is_custom(&result.call.name))));
                let parts = user.content.iter().map(|content| match content {
                    Content::Text(text) => Part::InputText { text },
                    Content::Image(image) => Part::image(image),
                });
                let content = Parts::List(parts.collect());
                let message = Item::Message { role: "user", content, id: None, status: None, phase: None };
                input.extend((!user.content.is_empty()).then_some(message));
            }
            Turn::Assistant(said) => input.extend(said.iter().filter_map(|said| item(said, &is_custom))),
        }
    }
    serde_json::to_vec(&input)
}

pub fn encode(prompt: &Prompt) -> serde_json::Result<Vec<u8>> {
    let quirks = prompt.quirks;
    let reasons = prompt.model.reasoning == Reasoning::Effort || prompt.effort.is_some();
    let tools = prompt.tools.iter().map(|tool| match tool.grammar.filter(|_| quirks.custom_tools) {
        Some(grammar) => {
            let format = json!({ "type": "grammar", "syntax": "lark", "definition": grammar });
            AnyTool::Other(
                json!({ "type": "custom", "name": tool.name, "description": tool.description, "format": format }),
            )
        }
        None => AnyTool::Ours(Tool {
            name: tool.name,
            description: tool.description,
            parameters: tool.schema,
            strict: false,
        }),
    });
    let search = prompt.search_tool(|| json!({ "type": "web_search" }));
    serde_json::to_vec(&Body {
        model: prompt.model.name.id(),
        stream: true,
        store: false,
        max_output_tokens: prompt.max_output.map(|limit| limit.max(MIN_OUTPUT)),
        reasoning: (reasons && quirks.takes("reasoning")).then_some(ReasoningOptions {
            effort: prompt.effort.filter(|_| quirks.takes("reasoning.effort")),
            summary: quirks.takes("reasoning.summary").then_some("auto"),
        }),
        include: (reasons && quirks.takes("include")).then_some(["reasoning.encrypted_content"]),
        prompt_cache_key: prompt.cache_key(),
        tools: tools.chain(search.map(AnyTool::Other)).collect(),
        tool_choice: prompt.forbids_calls().then_some("none"),
        instructions: prompt.system,
        input: [],
    })
}

fn output<'a>(ToolResult { call, text, images, .. }: &'a ToolResult, is_custom: bool) -> Item<'a> {
    let output = match images {
        [] => Parts::Text(text),
        _ => Parts::List(std::iter::once(Part::InputText { text }).chain(images.iter().map(Part::image)).collect()),
    };
    match is_custom {
        true => Item::CustomToolCallOutput { call_id: &call.id, output },
        false => Item::FunctionCallOutput { call_id: &call.id, output },
    }
}

fn item<'a>(said: &'a AssistantPart, is_custom: &dyn Fn(&str) -> bool) -> Option<Item<'a>> {
    Some(match said {
        AssistantPart::Text { text, opaque } => {
            let id = opaque_text(*opaque, "id");
            // With an id it is one of the service's own messages, which has a stricter shape.
            let content = match id {
                Some(_) => Parts::List(vec![Part::OutputText { text, annotations: [] }]),
                None => Parts::Text(text),
            };
            let phase = opaque_text(*opaque, "phase");
            Item::Message { role: "assistant", content, id, status: id.map(|_| "completed"), phase }
        }
        AssistantPart::Thinking { opaque, .. } => Item::Verbatim(opaque.get("item")?),
        AssistantPart::Call(call, arguments) => {
            let is_custom = is_custom(&call.name);
            // An id says which kind of call it belongs to, and the tools may have changed since.
            let id = opaque_text(call.opaque, "id").filter(|id| id.starts_with("ctc_") == is_custom);
            if is_custom {
                let input = arguments.get(ToolSpec::FREEFORM_ARGUMENT).and_then(Value::as_str).unwrap_or_default();
                Item::CustomToolCall { id, call_id: &call.id, name: &call.name, input }
            } else {
                Item::FunctionCall { id, call_id: &call.id, name: &call.name, arguments }
            }
        }
    })
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<ReasoningOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<AnyTool<Tool<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    /// Must be last: the turns are added to it.
    input: [(); 0],
}

#[derive(Serialize)]
struct ReasoningOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Parts<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: &'a str,
        name: &'a str,
        #[serde(serialize_with = "as_json_text")]
        arguments: &'a Map<String, Value>,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Parts<'a>,
    },
    CustomToolCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: &'a str,
        name: &'a str,
        input: &'a str,
    },
    CustomToolCallOutput {
        call_id: &'a str,
        output: Parts<'a>,
    },
    #[serde(untagged)]
    Verbatim(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Parts<'a> {
    Text(&'a str),
    List(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: &'a str },
    InputImage { image_url: DataUrl<'a>, detail: &'static str },
    OutputText { text: &'a str, annotations: [(); 0] },
}

impl<'a> Part<'a> {
    fn image(image: &'a Image) -> Self {
        Self::InputImage { image_url: DataUrl(image), detail: "auto" }
    }
}

#[derive(Default)]
pub struct Stream {
    items: Vec<OpenItem>,
    /// An item's id ties it to the reasoning before it. If that cannot be sent back, neither can the id.
    lost_reasoning: bool,
}

struct OpenItem {
    slot: Slot,
    index: Option<u64>,
    /// Its `id` and its `call_id`.
    ids: [Option<String>; 2],
}

impl EventDecoder for Stream {
    fn read(&mut self, data: &[u8], reply: &mut ReplyBuilder) -> Result<Progress, ProviderError> {
        if data == b"[DONE]" {
            return Ok(Progress::Done);
        }
        match parse(data)? {
            Event::Added { output_index, item } => drop(self.open(output_index, &item, reply)),
            Event::Delta { output_index, item_id, delta } => {
                if let Some(slot) = self.find(output_index, [item_id.as_deref(), None]).or(self.last()) {
                    reply.push(slot, delta);
                }
            }
            Event::NextSummary => {
                if let Some(slot) = self.last().filter(|slot| !reply.part(*slot).text.is_empty()) {
                    reply.push(slot, "\n\n".into());
                }
            }
            Event::Done { output_index, item } => self.close(output_index, item, reply),
            Event::Ended { response } => return self.end(response, reply).map(|()| Progress::Done),
            Event::Failed { response } => {
                return Err(ProviderError::of_error(
                    None,
                    &response.error.unwrap_or_else(|| "the response failed".into()),
                ));
            }
            Event::Error(error) => return Err(ProviderError::of_error(None, &error)),
            Event::Other => {}
        }
        Ok(Progress::More)
    }
}

impl Stream {
    fn open(&mut self, index: Option<u64>, item: &Value, reply: &mut ReplyBuilder) -> Option<Slot> {
        let text = |field: &str| item[field].as_str().unwrap_or_default().to_owned();
        let slot = reply.open(match item["type"].as_str()? {
            "message" => Kind::Text,
            "reasoning" => Kind::Thinking,
            "function_call" | "custom_tool_call" => Kind::Call { id: text("call_id"), name: text("name") },
            _ => return None,
        });
        self.items.push(OpenItem { slot, index, ids: ids(item).map(|id| id.map(str::to_owned)) });
        Some(slot)
    }

    /// llama.cpp sends no index, and names a call by its `call_id`.
    fn find(&self, index: Option<u64>, ids: [Option<&str>; 2]) -> Option<Slot> {
        let named = |open: &&OpenItem| open.ids.iter().any(|id| id.is_some() && ids.contains(&id.as_deref()));
        let placed = || self.items.iter().rfind(|open| index.is_some() && open.index == index);
        self.items.iter().rfind(named).or_else(placed).map(|open| open.slot)
    }

    fn last(&self) -> Option<Slot> {
        self.items.last().map(|open| open.slot)
    }

    /// The finished item is authoritative: it replaces the deltas, and only it has the complete encrypted reasoning.
    fn close(&mut self, index: Option<u64>, mut item: Value, reply: &mut ReplyBuilder) {
        if let Some(part) = item["content"].as_array().into_iter().flatten().find(|part| part["type"] == "refusal") {
            reply.refusal = Some(ProviderError::refused("refusal", part["refusal"].as_str()));
        }
        let Some(slot) = self.find(index, ids(&item)).or_else(|| self.open(index, &item, reply)) else { return };
        let whole = match &reply.part(slot).kind {
            Kind::Text => joined(&item["content"], ""),
            Kind::Thinking => joined(&item["summary"], "\n\n") + &joined(&item["content"], "\n\n"),
            Kind::Call { .. } => item["arguments"].as_str().unwrap_or_default().to_owned(),
        };
        if reply.part(slot).text.is_empty() {
            reply.push(slot, whole);
        } else if !whole.is_empty() {
            reply.part(slot).text = whole;
        }
        if item["type"] == "custom_tool_call" {
            let part = reply.part(slot);
            let input = item["input"].as_str().filter(|input| !input.is_empty()).unwrap_or(&part.text);
            // Text that is not JSON makes the call malformed, so one that was cut off never runs.
            if item["status"] != "incomplete" {
                part.text = json!({ ToolSpec::FREEFORM_ARGUMENT: input }).to_string();
            }
        }
        let (part, Some(item)) = (reply.part(slot), item.as_object_mut()) else { return };
        if part.kind == Kind::Thinking {
            let replayable = item.get("encrypted_content").is_some_and(Value::is_string);
            self.lost_reasoning |= !replayable;
            item.shift_remove("status");
            part.opaque = replayable.then(|| json!({ "item": item }));
        } else {
            item.retain(|field, value| {
                value.is_string() && (field == "phase" || field == "id" && !self.lost_reasoning)
            });
            part.opaque = (!item.is_empty()).then(|| json!(item));
        }
    }

    fn end(&mut self, response: Response, reply: &mut ReplyBuilder) -> Result<(), ProviderError> {
        if let Some(error) = response.error {
            return Err(ProviderError::of_error(None, &error));
        }
        if self.items.is_empty() {
            response.output.into_iter().flatten().for_each(|item| self.close(None, item, reply));
        }
        if let Some(counts) = response.usage {
            let cache = counts.input_tokens_details.unwrap_or_default();
            reply.count(usage(
                counts.input_tokens,
                counts.output_tokens,
                cache.cached_tokens,
                cache.cache_write_tokens,
            ));
        }
        if let Some(reason @ "content_filter") = opaque_text(response.incomplete_details.as_ref(), "reason") {
            reply.refusal.get_or_insert_with(|| ProviderError::refused(reason, None));
        }
        let is_incomplete = response.status.as_deref() == Some("incomplete");
        reply.stop = Some(if is_incomplete { Stop::OutputLimit } else { Stop::Finished });
        Ok(())
    }
}

fn ids(item: &Value) -> [Option<&str>; 2] {
    ["id", "call_id"].map(|field| item[field].as_str().filter(|id| !id.is_empty()))
}

fn joined(parts: &Value, separator: &str) -> String {
    let parts = parts.as_array().into_iter().flatten();
    parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect::<Vec<_>>().join(separator)
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "response.output_item.added")]
    Added { output_index: Option<u64>, item: Value },
    #[serde(rename = "response.output_text.delta", alias = "response.refusal.delta")]
    #[serde(alias = "response.reasoning_summary_text.delta", alias = "response.reasoning_text.delta")]
    #[serde(alias = "response.function_call_arguments.delta", alias = "response.custom_tool_call_input.delta")]
    Delta { output_index: Option<u64>, item_id: Option<String>, delta: String },
    #[serde(rename = "response.reasoning_summary_part.added")]
    NextSummary,
    #[serde(rename = "response.output_item.done")]
    Done { output_index: Option<u64>, item: Value },
    #[serde(rename = "response.completed", alias = "response.incomplete")]
    Ended { response: Response },
    #[serde(rename = "response.failed")]
    Failed { response: Response },
    #[serde(rename = "error")]
    Error(Value),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    usage: Option<Counts>,
    incomplete_details: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CacheCounts>,
}
