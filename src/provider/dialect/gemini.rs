//! Gemini's own API. Calls arrive whole, often without an id, and any part may carry a signature.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{AnyTool, EventDecoder, Progress, Prompt, opaque_text, parse, usage};
use crate::protocol::{Effort, Image, Stop};
use crate::provider::ProviderError;
use crate::provider::error::ErrorCause;
use crate::provider::history::{self, AssistantPart, ToolResult, Turn};
use crate::provider::reply_builder::{Kind, ReplyBuilder};
use crate::provider::table::Reasoning;

/// Stands in for the signature of a call that another model made: `skip_thought_signature_validator` in Base64.
const UNSIGNED: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub fn encode_turns(turns: &[Turn]) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&turns.iter().flat_map(contents).filter(|content| !content.parts.is_empty()).collect::<Vec<_>>())
}

pub fn encode(prompt: &Prompt) -> serde_json::Result<Vec<u8>> {
    let declarations = prompt.tools.iter().map(|tool| Declaration {
        name: tool.name,
        description: tool.description,
        parameters_json_schema: tool.schema,
    });
    let ours =
        (!prompt.tools.is_empty()).then(|| AnyTool::Ours(Tools { function_declarations: declarations.collect() }));
    let search = prompt.search_tool(|| json!({ "googleSearch": {} }));
    serde_json::to_vec(&Body {
        generation_config: Generation {
            max_output_tokens: prompt.max_output,
            thinking_config: thinking(prompt)
                .filter(|_| ["thinkingConfig", "thinking"].iter().all(|it| prompt.quirks.takes(it))),
        },
        tools: ours.or(search.map(AnyTool::Other)).map(|tools| [tools]),
        tool_config: prompt.forbids_calls().then(|| json!({ "functionCallingConfig": { "mode": "NONE" } })),
        system_instruction: prompt.system.map(|text| Content { role: "user", parts: vec![Data::Text(text).into()] }),
        contents: [],
    })
}

fn thinking(prompt: &Prompt) -> Option<Value> {
    let mut config = json!({ "includeThoughts": true });
    match (prompt.model.reasoning, prompt.effort) {
        (Reasoning::No, _) | (Reasoning::Unknown, None) => return None,
        (_, None) => {}
        (Reasoning::Budget, Some(_)) => config["thinkingBudget"] = prompt.thinking_budget()?.into(),
        (_, Some(Effort::None)) => config["thinkingLevel"] = "MINIMAL".into(),
        (_, Some(effort)) => config["thinkingLevel"] = effort.name().to_uppercase().into(),
    }
    Some(config)
}

/// The service refuses text or a picture in the same item as a result, so those follow in an item of their own.
fn contents<'a>(turn: &'a Turn) -> Vec<Content<'a>> {
    match turn {
        Turn::User(user) => {
            let returned = user.results.iter().flat_map(|result| result.images).map(history::Content::Image);
            let rest = returned.chain(user.content.iter().copied()).map(|content| match content {
                history::Content::Text(text) => Data::Text(text),
                history::Content::Image(Image { media_type, base64, .. }) => {
                    Data::Inline { mime_type: media_type, data: base64 }
                }
            });
            vec![
                Content { role: "user", parts: user.results.iter().map(response).map(Part::from).collect() },
                Content { role: "user", parts: rest.map(Part::from).collect() },
            ]
        }
        Turn::Assistant(said) => {
            let mut parts: Vec<_> = said.iter().map(part).collect();
            if let Some(first) = parts.iter_mut().find(|part| matches!(part.data, Data::FunctionCall { .. })) {
                first.thought_signature.get_or_insert(UNSIGNED);
            }
            vec![Content { role: "model", parts }]
        }
    }
}

fn response<'a>(ToolResult { call, text, is_error, .. }: &'a ToolResult) -> Data<'a> {
    let response = if *is_error { Outcome::Error(text) } else { Outcome::Output(text) };
    Data::FunctionResponse { id: opaque_text(call.opaque, "id"), name: &call.name, response }
}

fn part<'a>(said: &'a AssistantPart) -> Part<'a> {
    let (data, opaque) = match said {
        AssistantPart::Text { text, opaque } => (Data::Text(text), *opaque),
        AssistantPart::Thinking { text, opaque } => (Data::Text(text), Some(*opaque)),
        AssistantPart::Call(call, args) => {
            (Data::FunctionCall { id: opaque_text(call.opaque, "id"), name: &call.name, args }, call.opaque)
        }
    };
    Part {
        data,
        thought: matches!(said, AssistantPart::Thinking { .. }),
        thought_signature: opaque_text(opaque, "signature"),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    generation_config: Generation,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[AnyTool<Tools<'a>>; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_config: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Content<'a>>,
    /// Must be last: the turns are added to it.
    contents: [(); 0],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Generation {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_config: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Declaration<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters_json_schema: &'a Value,
}

#[derive(Serialize)]
struct Content<'a> {
    role: &'static str,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

impl<'a> From<Data<'a>> for Part<'a> {
    fn from(data: Data<'a>) -> Self {
        Self { data, thought: false, thought_signature: None }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Data<'a> {
    Text(&'a str),
    #[serde(rename = "inlineData")]
    Inline {
        mime_type: &'a str,
        data: &'a str,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        args: &'a Map<String, Value>,
    },
    FunctionResponse {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        response: Outcome<'a>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome<'a> {
    Output(&'a str),
    Error(&'a str),
}

/// No event closes the stream, so it is read to its end.
pub struct Stream;

impl EventDecoder for Stream {
    fn read(&mut self, data: &[u8], reply: &mut ReplyBuilder) -> Result<Progress, ProviderError> {
        let chunk: Chunk = parse(data)?;
        if let Some(error) = chunk.error {
            return Err(ProviderError::of_error(None, &error));
        }
        if let Some(reason) = opaque_text(chunk.prompt_feedback.as_ref(), "blockReason") {
            return Err(ProviderError::refused(
                reason,
                opaque_text(chunk.prompt_feedback.as_ref(), "blockReasonMessage"),
            ));
        }
        if let Some(counts) = chunk.usage_metadata.filter(|counts| counts.prompt_token_count.is_some()) {
            let written = [counts.candidates_token_count, counts.thoughts_token_count];
            let output = written.into_iter().flatten().reduce(u64::saturating_add);
            reply.count(usage(counts.prompt_token_count, output, counts.cached_content_token_count, None));
        }
        let Some(candidate) = chunk.candidates.into_iter().flatten().next() else { return Ok(Progress::More) };
        for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
            receive(part, reply);
        }
        let explanation = candidate.finish_message.as_deref();
        reply.stop = candidate.finish_reason.as_deref().map(|it| stop(it, explanation)).transpose()?.or(reply.stop);
        Ok(Progress::More)
    }
}

fn receive(part: Received, reply: &mut ReplyBuilder) {
    let mut opaque = Map::new();
    opaque.extend(part.thought_signature.map(|signature| ("signature".into(), signature.into())));
    let (slot, text) = match (part.function_call, part.text) {
        (Some(FunctionCall { id, name, args }), _) => {
            opaque.extend(id.clone().map(|id| ("id".into(), id.into())));
            (reply.open(Kind::Call { id: id.unwrap_or_default(), name }), args.unwrap_or_default().to_string())
        }
        // The signature of a text comes last, on an empty part.
        (None, Some(text)) if !text.is_empty() || !opaque.is_empty() => {
            (reply.latest(if part.thought == Some(true) { Kind::Thinking } else { Kind::Text }), text)
        }
        (None, _) => return,
    };
    reply.push(slot, text);
    if !opaque.is_empty() {
        reply.part(slot).opaque = Some(opaque.into());
    }
}

fn stop(reason: &str, explanation: Option<&str>) -> Result<Stop, ProviderError> {
    let error = |cause| Err(ProviderError::new(cause, format!("the service ended the reply with {reason}")));
    match reason {
        "MAX_TOKENS" | "CONTINUATION" => Ok(Stop::OutputLimit),
        "SAFETY"
        | "RECITATION"
        | "LANGUAGE"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "ESCALATION"
        | "IMAGE_SAFETY"
        | "IMAGE_PROHIBITED_CONTENT"
        | "IMAGE_RECITATION"
        | "MODEL_ARMOR"
        | "PUP_LIMITED_DISABLED" => Err(ProviderError::refused(reason, explanation)),
        "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" | "TOO_MANY_TOOL_CALLS" | "OTHER" => {
            error(ErrorCause::Broken)
        }
        "MISSING_THOUGHT_SIGNATURE" => error(ErrorCause::StaleReasoning),
        _ => Ok(Stop::Finished),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk {
    candidates: Option<Vec<Candidate>>,
    usage_metadata: Option<Counts>,
    prompt_feedback: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    content: Option<ReceivedContent>,
    finish_reason: Option<String>,
    finish_message: Option<String>,
}

#[derive(Deserialize)]
struct ReceivedContent {
    parts: Option<Vec<Received>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Received {
    text: Option<String>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    function_call: Option<FunctionCall>,
}

#[derive(Deserialize)]
struct FunctionCall {
    id: Option<String>,
    name: String,
    args: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}
