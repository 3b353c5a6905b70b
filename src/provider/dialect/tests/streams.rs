//! Reading replies.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::config::Dialect;
use crate::protocol::{Block, Stop, Usage};
use crate::provider::dialect::rules::DIALECTS;
use crate::provider::dialect::{Decoder, Progress};
use crate::provider::error::ErrorCause;
use crate::provider::{Answer, ProviderError, Streamed};

const TEXT: &str = "日本語🙂";

/// A reply that thinks, speaks and makes two calls, the first without arguments and the second with `arguments`.
pub fn events(dialect: Dialect, arguments: &str, out_of_tokens: bool) -> Vec<Value> {
    let reason = |cut, finished| if out_of_tokens { cut } else { finished };
    let (head, tail) = arguments.split_at(arguments.floor_char_boundary(4));
    let events = match dialect {
        Dialect::Messages => {
            let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
            let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            let usage = json!({"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 90});
            json!([
                {"type": "message_start", "message": {"usage": usage}},
                start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
                delta(0, json!({"type": "thinking_delta", "thinking": "Hm."})),
                delta(0, json!({"type": "signature_delta", "signature": "sealed"})),
                {"type": "new_kind_of_event", "delta": 3},
                start(1, json!({"type": "text", "text": ""})),
                delta(1, json!({"type": "text_delta", "text": TEXT})),
                delta(1, json!({"type": "citations_delta", "citation": {}})),
                start(2, json!({"type": "tool_use", "id": "a", "name": "List", "input": {}})),
                delta(2, json!({"type": "input_json_delta", "partial_json": ""})),
                start(3, json!({"type": "tool_use", "id": "b", "name": "Read", "input": {}})),
                delta(3, json!({"type": "input_json_delta", "partial_json": head})),
                delta(3, json!({"type": "input_json_delta", "partial_json": tail})),
                {"type": "message_delta", "delta": {"stop_reason": reason("max_tokens", "tool_use")},
                    "usage": {"input_tokens": null, "output_tokens": 7}},
                {"type": "message_stop"},
            ])
        }
        Dialect::Chat => json!([
            chunk(json!({"role": "assistant", "content": null, "reasoning_content": "Hm."})),
            chunk(json!({"content": TEXT})),
            fragment(json!({"index": 0, "id": "a", "function": {"name": "List", "arguments": ""}})),
            fragment(json!({"index": 1, "id": "b", "function": {"name": "Read", "arguments": head}})),
            fragment(json!({"index": 1, "function": {"name": "", "arguments": tail}})),
            {"choices": [{"delta": {}, "finish_reason": reason("length", "tool_calls")}], "usage":
                {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 90}}},
        ]),
        Dialect::Responses => {
            let item = |stage, index, item: &Value| json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item});
            let delta = |kind, index, delta| json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": delta});
            let reasoning =
                |sealed| json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": sealed});
            let call = |id, name, arguments| json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments});
            let message = json!({"type": "message", "id": "msg", "phase": "commentary", "content": []});
            let status = reason("incomplete", "completed");
            json!([
                item("added", 0, &reasoning("partial")),
                delta("reasoning_summary_text", 0, "Hm."),
                item("done", 0, &reasoning("sealed")),
                item("added", 1, &message),
                delta("output_text", 1, TEXT),
                item("done", 1, &message),
                item("done", 2, &call("a", "List", "")),
                item("added", 3, &call("b", "Read", "")),
                delta("function_call_arguments", 3, head),
                item("done", 3, &call("b", "Read", arguments)),
                {"type": format!("response.{status}"), "response": {"status": status, "error": null, "usage":
                    {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 90}}}},
            ])
        }
        Dialect::Gemini => {
            let part = |part| json!({"candidates": [{"content": {"parts": [part]}}]});
            let args = arguments.parse::<Value>().unwrap_or(arguments.into());
            json!([
                part(json!({"text": "Hm.", "thought": true})),
                part(json!({"text": TEXT})),
                part(json!({"functionCall": {"id": "a", "name": "List"}, "thoughtSignature": "sealed"})),
                part(json!({"functionCall": {"id": "b", "name": "Read", "args": args}})),
                {"candidates": [{"finishReason": reason("MAX_TOKENS", "STOP")}], "usageMetadata": {"promptTokenCount": 100,
                    "cachedContentTokenCount": 90, "candidatesTokenCount": 5, "thoughtsTokenCount": 2}},
            ])
        }
    };
    serde_json::from_value(events).unwrap()
}

fn chunk(delta: Value) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": null}]})
}

fn fragment(call: Value) -> Value {
    chunk(json!({"tool_calls": [call]}))
}

fn framed(events: &[Value], line_end: &str) -> Vec<u8> {
    let frame = |event| format!(": waiting{line_end}event: any{line_end}data: {event}{line_end}{line_end}");
    events.iter().map(frame).collect::<String>().into_bytes()
}

fn decode<'a>(
    dialect: Dialect,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> (Result<Answer, ProviderError>, Vec<Streamed>) {
    let mut received = Vec::new();
    let mut on = |streamed| received.push(streamed);
    let mut decoder = Decoder::new(dialect, &mut on);
    let end = pieces.into_iter().map(|piece| decoder.feed(piece)).find(|progress| *progress != Ok(Progress::More));
    let answer = end.transpose().and_then(|_| decoder.finish());
    received.retain(|streamed| !matches!(streamed, Streamed::Arguments(_) | Streamed::Usage(_)));
    (answer, received)
}

pub fn answer(dialect: Dialect, events: &[Value]) -> Result<Answer, ProviderError> {
    decode(dialect, [framed(events, "\n").as_slice()]).0
}

pub fn chat_answer(deltas: Value) -> Answer {
    let mut events: Vec<_> = deltas.as_array().unwrap().iter().cloned().map(chunk).collect();
    events.push(json!({"choices": [{"finish_reason": "stop"}]}));
    answer(Dialect::Chat, &events).unwrap()
}

fn outline(answer: &Answer) -> Vec<String> {
    let line = |block: &Block| match block {
        Block::Text { text, .. } => text.clone(),
        Block::Thinking { text, .. } => format!("({text})"),
        Block::Call(call) => {
            format!("{} {} {}{}", call.id, call.name, json!(call.input), call.malformed.as_deref().unwrap_or_default())
        }
    };
    answer.blocks.iter().map(line).collect()
}

#[test]
fn every_dialect_yields_the_same_reply() {
    for dialect in DIALECTS {
        let bytes = framed(&events(dialect, r#"{"path":"é"}"#, false), "\r\n");
        let (answer, received) = decode(dialect, bytes.chunks(1));
        let answer = answer.unwrap();
        assert_eq!(outline(&answer), ["(Hm.)", TEXT, "a List {}", r#"b Read {"path":"é"}"#], "{dialect:?}");
        assert_eq!(answer.usage, Usage { input: 10, output: 7, cache_read: 90, cache_write: 0 }, "{dialect:?}");
        assert_eq!(answer.stop, Stop::Finished);
        let call = |tool: &str| Streamed::Call { tool: tool.into() };
        assert_eq!(
            received,
            [Streamed::Thinking("Hm.".into()), Streamed::Text(TEXT.into()), call("List"), call("Read")]
        );
    }
}

#[test]
fn the_deltas_of_one_chunk_arrive_merged_and_in_order_even_before_an_error() {
    let delta = |field: &str, text: &str| chunk(json!({field: text}));
    let first = [delta("reasoning", "H"), delta("reasoning", "m."), delta("content", "a"), delta("content", "b")];
    let second = [delta("content", "c"), delta("content", "d"), json!({"error": "down"})];
    let chunks = [framed(&first, "\n"), framed(&second, "\n")];
    let (answer, received) = decode(Dialect::Chat, chunks.iter().map(Vec::as_slice));
    assert!(answer.is_err());
    assert_eq!(received, [Streamed::Thinking("Hm.".into()), Streamed::Text("ab".into()), Streamed::Text("cd".into())]);
}

#[test]
fn a_keep_alive_is_passed_over_and_other_stray_data_is_not() {
    for dialect in DIALECTS {
        let reply = framed(&events(dialect, "{}", false), "\n");
        assert!(decode(dialect, [b"data: ping\n\n".as_slice(), &reply]).0.is_ok());
        assert_eq!(decode(dialect, [b"data: stray\n\n".as_slice(), &reply]).0.unwrap_err().cause, ErrorCause::Broken);
    }
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn a_stream_split_anywhere_parses_the_same(
        dialect in prop::sample::select(&DIALECTS),
        line_end in prop::sample::select(&["\n", "\r\n", "\r"]),
        content in "\\PC{0,20}",
        sizes in prop::collection::vec(1..80usize, 1..30),
    ) {
        let events = events(dialect, &json!({"content": content}).to_string(), false);
        let bytes = framed(&events, line_end);
        let mut rest = bytes.as_slice();
        let mut sizes = sizes.iter().cycle();
        let pieces = std::iter::from_fn(|| rest.split_off(..rest.len().min(*sizes.next()?)).filter(|p| !p.is_empty()));
        let split = decode(dialect, pieces);
        prop_assert_eq!(&split.0.as_ref().unwrap().blocks[3].as_call().unwrap().input["content"], &content);
        prop_assert_eq!(split, decode(dialect, [framed(&events, "\n").as_slice()]));
    }

    #[test]
    fn a_stream_cut_anywhere_is_retried(dialect in prop::sample::select(&DIALECTS), cut: prop::sample::Index) {
        let bytes = framed(&events(dialect, "{}", false), "\n");
        let kept = &bytes[..cut.index(bytes.trim_ascii_end().len())];
        prop_assert_eq!(decode(dialect, [kept]).0.unwrap_err().cause, ErrorCause::Broken);
    }
}

#[test]
fn unusable_arguments_make_a_malformed_call() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(70), "]".repeat(70));
    for dialect in DIALECTS {
        for (arguments, out_of_tokens, why) in [
            (r#"{"path":"#, false, "JSON"),
            ("[1]", false, "not a JSON object"),
            (r#"{"path":"a"#, true, "cut off by the output limit"),
            ("", true, "cut off by the output limit"),
            (&deep, false, "nested"),
        ] {
            let answer = answer(dialect, &events(dialect, arguments, out_of_tokens)).unwrap();
            let calls: Vec<_> = answer.blocks.iter().filter_map(Block::as_call).collect();
            assert_eq!(calls[0].malformed, None);
            assert!(calls[1].input.is_empty() && calls[1].malformed.as_ref().unwrap().contains(why), "{calls:?}");
            assert_eq!(answer.stop == Stop::OutputLimit, out_of_tokens);
        }
    }
}

#[test]
fn chat_servers_are_understood_in_their_variety() {
    let call = |call: Value| json!({"tool_calls": [call]});
    let whole = |name: &str| json!({"name": name, "arguments": "{}"});
    for (deltas, expected) in [
        (
            json!([
                call(json!({"function": whole("A")})),
                call(json!({"function": {"name": "B", "arguments": "{"}})),
                call(json!({"function": {"arguments": "}"}}))
            ]),
            [" A {}", " B {}"],
        ),
        (
            json!([{"tool_calls": [{"index": 0, "id": "a", "function": whole("A")}, {"index": 0, "id": "b", "function": whole("B")}]}]),
            ["a A {}", "b B {}"],
        ),
        (
            json!([
                call(json!({"index": 1, "id": "a", "function": {"name": "A", "arguments": "{"}})),
                call(json!({"index": 2, "id": "b", "function": {"name": "B", "arguments": {"n": 1}}})),
                call(json!({"index": 1, "id": "a", "function": {"name": "A", "arguments": "}"}}))
            ]),
            ["a A {}", r#"b B {"n":1}"#],
        ),
        (json!([{"reasoning": "Hm.", "reasoning_content": "Hm."}, {"content": "So."}]), ["(Hm.)", "So."]),
        (json!([{"content": "<thi"}, {"content": "nk>Hm.</think>\nSo."}]), ["(Hm.)", "So."]),
        (
            json!([{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]}, {"content": "So."}]),
            ["(Hm.)", "So."],
        ),
    ] {
        assert_eq!(outline(&chat_answer(deltas)), expected);
    }
}

#[test]
fn an_error_inside_a_stream_is_classified() {
    let quota = json!({"type": "insufficient_quota", "message": "No credit."});
    let overflow = ErrorCause::Overflow { limit: None };
    for (dialect, last, cause) in [
        (Dialect::Messages, json!({"type": "error", "error": {"type": "overloaded_error"}}), ErrorCause::Busy),
        (Dialect::Messages, json!({"error": quota}), ErrorCause::Quota),
        (
            Dialect::Messages,
            json!({"type": "message_delta", "delta": {"stop_reason": "model_context_window_exceeded"}}),
            overflow,
        ),
        (
            Dialect::Chat,
            json!({"error": {"code": 502, "message": "Upstream failed."}, "choices": []}),
            ErrorCause::Busy,
        ),
        (Dialect::Chat, json!({"error": {"code": "tool_use_failed", "status_code": 400}}), ErrorCause::Broken),
        (Dialect::Responses, json!({"type": "error", "error": quota}), ErrorCause::Quota),
        (Dialect::Responses, json!({"type": "error", "code": "context_length_exceeded", "message": "Long."}), overflow),
        (
            Dialect::Responses,
            json!({"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
            ErrorCause::Busy,
        ),
        (Dialect::Gemini, json!({"error": {"code": 503, "status": "UNAVAILABLE"}}), ErrorCause::Busy),
        (Dialect::Gemini, json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), ErrorCause::Broken),
    ] {
        let mut events = events(dialect, "{}", false);
        events.insert(events.len() - 1, last.clone());
        assert_eq!(answer(dialect, &events).unwrap_err().cause, cause, "{last}");
    }
}

#[test]
fn an_endless_stream_stops_at_a_limit() {
    let text = framed(&[chunk(json!({"content": "a".repeat(1 << 20)}))], "\n");
    let call = framed(&[fragment(json!({"function": {"name": "A"}}))], "\n");
    for (piece, limit) in [(&text, "4 MiB"), (&call, "2000 parts"), (&vec![b'a'; 1 << 20], "16 MiB")] {
        let error = decode(Dialect::Chat, std::iter::repeat(piece.as_slice())).0.unwrap_err();
        assert!(error.cause == ErrorCause::Oversized && error.detail.contains(limit), "{error:?}");
    }
}
