//! A reply as each kind of service would put it on the wire.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::reply::Reply;
use super::request::{Dialect, Request, string};

const OUTPUT_TOKENS: usize = 20;
const DELTA_CHARS: usize = 24;

/// Server-sent events, and which of them carry a piece of the reply.
#[derive(Default)]
pub struct Stream {
    pub events: Vec<Vec<u8>>,
    deltas: Vec<usize>,
    /// The first of the events that say that the reply is complete.
    ending: usize,
}

impl Stream {
    pub fn of(request: &Request, reply: &Reply) -> Self {
        let mut stream = Self::default();
        let tokens = reply.input_tokens.unwrap_or(request.bytes / 4);
        match (&reply.body, request.dialect) {
            (Some(body), _) => stream.events.push(body.clone()),
            (None, Dialect::Messages) => stream.messages(request, reply, tokens),
            (None, Dialect::Chat) => stream.chat(reply, tokens),
            (None, Dialect::Responses) => stream.responses(request, reply, tokens),
            (None, Dialect::Gemini) => stream.gemini(reply, tokens),
        }
        stream
    }

    /// How many events precede the delta after the first `count`, or the ending if there is no such delta.
    pub fn place_after(&self, count: usize) -> usize {
        self.deltas.get(count).copied().unwrap_or(self.ending)
    }

    fn event(&mut self, data: Value) {
        let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        self.events.push(format!("{name}data: {data}\n\n").into_bytes());
    }

    fn deltas(&mut self, reply: &Reply, text: &str, wrap: impl Fn(String) -> Value) {
        for piece in text.chars().collect::<Vec<_>>().chunks(reply.delta_chars.unwrap_or(DELTA_CHARS)) {
            self.deltas.push(self.events.len());
            self.event(wrap(piece.iter().collect()));
        }
    }

    fn end(&mut self, data: Value) {
        self.ending = self.events.len();
        self.event(data);
    }

    fn messages(&mut self, request: &Request, reply: &Reply, tokens: usize) {
        let usage = json!({"input_tokens": tokens, "output_tokens": 1});
        let message = json!({"id": id("msg"), "role": "assistant", "model": request.model, "usage": usage});
        self.event(json!({"type": "message_start", "message": message}));
        self.event(json!({"type": "ping"}));
        for (index, part) in parts(reply).enumerate() {
            let (block, kind, field, text) = match part {
                Part::Thinking(text) => (json!({"type": "thinking", "thinking": ""}), "thinking", "thinking", text),
                Part::Text(text) => (json!({"type": "text", "text": ""}), "text", "text", text),
                Part::Call(name, arguments) => {
                    let block = json!({"type": "tool_use", "id": id("toolu"), "name": name, "input": {}});
                    (block, "input_json", "partial_json", arguments)
                }
            };
            let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            self.event(json!({"type": "content_block_start", "index": index, "content_block": block}));
            self.deltas(reply, text, |piece| delta(json!({"type": format!("{kind}_delta"), field: piece})));
            if let Part::Thinking(_) = part {
                let signature = request.signature(request.history().len());
                self.event(delta(json!({"type": "signature_delta", "signature": signature})));
            }
            self.event(json!({"type": "content_block_stop", "index": index}));
        }
        let delta = json!({"stop_reason": stop(reply, ["max_tokens", "tool_use", "end_turn"])});
        self.end(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}));
        self.event(json!({"type": "message_stop"}));
    }

    fn chat(&mut self, reply: &Reply, tokens: usize) {
        let chunk = |delta| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
        self.event(chunk(json!({"role": "assistant", "content": ""})));
        self.deltas(reply, &reply.thinking, |piece| chunk(json!({"reasoning_content": piece})));
        self.deltas(reply, &reply.text, |piece| chunk(json!({"content": piece})));
        for (index, (name, arguments)) in reply.calls.iter().enumerate() {
            let start = json!({"index": index, "id": id("call"), "type": "function", "function": {"name": name}});
            self.event(chunk(json!({"tool_calls": [start]})));
            let more = |piece| chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}));
            self.deltas(reply, arguments, more);
        }
        let reason = stop(reply, ["length", "tool_calls", "stop"]);
        self.end(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}));
        self.event(json!({"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS}}));
        self.events.push(b"data: [DONE]\n\n".to_vec());
    }

    fn responses(&mut self, request: &Request, reply: &Reply, tokens: usize) {
        let name = id("resp");
        self.event(json!({"type": "response.created", "response": {"id": name, "status": "in_progress"}}));
        let mut output = Vec::new();
        for (index, part) in parts(reply).enumerate() {
            let is_custom = |name| request.tools().iter().any(|tool| tool["name"] == name && tool["type"] == "custom");
            let freeform;
            let (mut item, kind, text, field, whole) = match part {
                Part::Call(name, arguments) if is_custom(name) => {
                    freeform = arguments.parse::<Value>().unwrap_or_default()["input"].clone();
                    let item = json!({"type": "custom_tool_call", "call_id": id("call"), "name": name, "input": ""});
                    (item, "custom_tool_call_input", string(&freeform), "input", freeform.clone())
                }
                Part::Thinking(text) => {
                    let item = json!({"type": "reasoning", "summary": [], "encrypted_content": id("sealed")});
                    (item, "reasoning_summary_text", text, "summary", json!([{"type": "summary_text", "text": text}]))
                }
                Part::Text(text) => {
                    let item = json!({"type": "message", "role": "assistant", "content": []});
                    (item, "output_text", text, "content", json!([{"type": "output_text", "text": text}]))
                }
                Part::Call(name, arguments) => {
                    let item = json!({"type": "function_call", "call_id": id("call"), "name": name, "arguments": ""});
                    (item, "function_call_arguments", arguments, "arguments", json!(arguments))
                }
            };
            item["id"] = id("item").into();
            self.event(json!({"type": "response.output_item.added", "output_index": index, "item": item}));
            let kind = format!("response.{kind}.delta");
            let delta = |piece| json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": piece});
            self.deltas(reply, text, delta);
            item[field] = whole;
            self.event(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
            output.push(item);
        }
        let status = stop(reply, ["incomplete", "completed", "completed"]);
        let details = reply.truncated.then(|| json!({"reason": "max_output_tokens"}));
        let usage =
            json!({"input_tokens": tokens, "output_tokens": OUTPUT_TOKENS, "total_tokens": tokens + OUTPUT_TOKENS});
        let response =
            json!({"id": name, "status": status, "incomplete_details": details, "output": output, "usage": usage});
        self.end(json!({"type": format!("response.{status}"), "response": response}));
    }

    fn gemini(&mut self, reply: &Reply, tokens: usize) {
        let chunk = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
        self.deltas(reply, &reply.thinking, |piece| chunk(json!({"text": piece, "thought": true})));
        self.deltas(reply, &reply.text, |piece| chunk(json!({"text": piece})));
        for (index, (name, arguments)) in reply.calls.iter().enumerate() {
            let arguments = arguments.parse().unwrap_or_else(|_| json!(arguments));
            let mut part = json!({"functionCall": {"name": name, "args": arguments}});
            if index == 0 {
                part["thoughtSignature"] = "c2lnbmVk".into();
            }
            self.deltas.push(self.events.len());
            self.event(chunk(part));
        }
        let mut last = chunk(json!({"text": ""}));
        last["candidates"][0]["finishReason"] = stop(reply, ["MAX_TOKENS", "STOP", "STOP"]).into();
        last["usageMetadata"] = json!({"promptTokenCount": tokens, "candidatesTokenCount": OUTPUT_TOKENS});
        self.end(last);
    }
}

pub fn error_body(dialect: Dialect, status: u16, message: &str) -> Value {
    let kinds = json!({
        "400": "invalid_request_error", "401": "authentication_error", "402": "billing_error",
        "403": "permission_error", "404": "not_found_error", "429": "rate_limit_error", "529": "overloaded_error",
    });
    let kind = kinds.get(status.to_string()).map_or("api_error", string);
    match dialect {
        Dialect::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
        Dialect::Chat | Dialect::Responses => json!({"error": {"type": kind, "message": message, "code": null}}),
        Dialect::Gemini => json!({"error": {"code": status, "message": message}}),
    }
}

#[derive(Clone, Copy)]
enum Part<'a> {
    Thinking(&'a str),
    Text(&'a str),
    Call(&'a str, &'a str),
}

fn parts(reply: &Reply) -> impl Iterator<Item = Part<'_>> {
    let thinking = (!reply.thinking.is_empty()).then_some(Part::Thinking(&reply.thinking));
    let text = (!reply.text.is_empty()).then_some(Part::Text(&reply.text));
    thinking.into_iter().chain(text).chain(reply.calls.iter().map(|(name, arguments)| Part::Call(name, arguments)))
}

fn stop(reply: &Reply, [truncated, calls, finished]: [&'static str; 3]) -> &'static str {
    match (reply.truncated, reply.calls.is_empty()) {
        (true, _) => truncated,
        (false, false) => calls,
        (false, true) => finished,
    }
}

fn id(prefix: &str) -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("{prefix}_{:08}", COUNT.fetch_add(1, Ordering::Relaxed))
}
