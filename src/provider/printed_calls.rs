//! Recovers what a server of open models failed to parse, and so left in a reply's text: tool calls, and reasoning
//! whose opening tag was part of the prompt.
//!
//! A call is taken only where it cannot be an example: in the tags of a chat template outside code, or as JSON that
//! ends the reply and names a tool on offer. It then passes hooks and the gate like any other.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::Answer;
use crate::protocol::{Block, CallId, Stop, ToolCall, ToolSpec};

const THINK_END: &str = "</think>";
const OPENERS: [&str; 5] = ["<tool_call>", "<function_call>", "<function=", "[TOOL_CALLS]", "<|python_tag|>"];
const MAX_CALLS: usize = 32;
/// Words around a bare call that show that it is only being described.
const HEDGES: [&str; 8] = ["example", "e.g.", "would", "could", "did not", "didn't", "look like", "looks like"];

pub fn recover(answer: &mut Answer, tools: &[ToolSpec]) {
    let Some(index) = answer.blocks.iter().position(|block| matches!(block, Block::Text { .. })) else { return };
    let Block::Text { text: whole, .. } = &answer.blocks[index] else { return };
    let has_thinking = answer.blocks.iter().any(|block| matches!(block, Block::Thinking { .. }));
    let (thinking, text) = if has_thinking { ("", whole.as_str()) } else { split_thinking(whole) };
    let has_calls = answer.blocks.iter().any(|block| block.as_call().is_some());
    let found = if has_calls || tools.is_empty() {
        None
    } else {
        tagged(text, answer.stop).or_else(|| bare(text, tools, answer.stop)).or_else(|| like_code(text, tools))
    };
    let (said, calls) = found.unwrap_or((text, Vec::new()));
    if said.len() == whole.len() {
        return;
    }
    let thinking = (!thinking.is_empty()).then(|| Block::Thinking { text: thinking.to_owned(), opaque: None });
    let said = (!said.trim().is_empty()).then(|| Block::text(said.trim()));
    let blocks: Vec<_> = thinking.into_iter().chain(said).chain(calls.into_iter().map(Block::Call)).collect();
    answer.blocks.splice(index..=index, blocks);
}

/// The reasoning and the rest, if a closing tag has no opening one.
fn split_thinking(text: &str) -> (&str, &str) {
    let is_lone = |(before, after): &(&str, &str)| {
        let follows_a_sentence = before.is_empty() || before.ends_with(['\n', '.', '!', '?', '。']);
        let ends_a_line = (after.is_empty() || after.starts_with('\n')) && !before.ends_with(' ');
        let is_in_a_call = before.rfind("<tool_call>").max(before.rfind("<function="))
            > before.rfind("</tool_call>").max(before.rfind("</function>"));
        !before.contains("<think>") && !is_in_code(before) && !is_in_a_call && (follows_a_sentence || ends_a_line)
    };
    text.split_once(THINK_END).filter(is_lone).map_or(("", text), |(before, after)| (before.trim(), after.trim_start()))
}

/// Whether the end of `before` is inside a fenced block or a code span.
fn is_in_code(before: &str) -> bool {
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    before.lines().filter(|line| line.trim_start().starts_with("```")).count() % 2 == 1
        || last_line.matches('`').count() % 2 == 1
}

/// The text before the first tag, and the calls that follow one another from there. Text after them is dropped,
/// since the model cannot know their results yet.
fn tagged(text: &str, stop: Stop) -> Option<(&str, Vec<ToolCall>)> {
    let starts = OPENERS.iter().flat_map(|opener| text.match_indices(opener).take(MAX_CALLS).map(|(at, _)| at));
    let (said, mut rest) = text.split_at(starts.filter(|at| !is_in_code(text.split_at(*at).0)).min()?);
    let mut calls = Vec::new();
    while let Some(opener) =
        OPENERS.iter().find(|opener| rest.starts_with(**opener)).filter(|_| calls.len() < MAX_CALLS)
    {
        let body = if *opener == "<function=" { rest } else { rest.split_at(opener.len()).1.trim_start() };
        let Some((found, after)) =
            in_json(body).or_else(|| in_tags(body)).or_else(|| after_name(body)).or_else(|| in_pairs(body))
        else {
            // Prose may name a tag, but does not go on like a call.
            if body.starts_with(['{', '[', '<']) || body.contains("<arg_key>") {
                calls.push(unreadable(body, stop));
            }
            return (!calls.is_empty()).then_some((said, calls));
        };
        calls.extend(found);
        rest = after.trim_start();
        rest = ["</tool_call>", "</function_call>"]
            .iter()
            .find_map(|end| rest.strip_prefix(end))
            .unwrap_or(rest)
            .trim_start();
    }
    if let Some(later) = OPENERS.iter().find_map(|opener| rest.find(opener)) {
        let problem = "it came after text that followed your other calls. Make it again if it is still needed";
        calls.push(ToolCall { malformed: Some(problem.to_owned()), ..unreadable(rest.split_at(later).1, stop) });
    }
    (!calls.is_empty()).then_some((said, calls))
}

/// Calls in JSON that are the reply's only fenced block, or its last lines.
fn bare<'a>(text: &'a str, tools: &[ToolSpec], stop: Stop) -> Option<(&'a str, Vec<ToolCall>)> {
    let (said, body, after) = match text.split("```").collect::<Vec<_>>()[..] {
        _ if text.trim_start().starts_with(['{', '[']) => ("", text, ""),
        [said, block, after] => (said, block.trim_start_matches(char::is_alphabetic), after),
        [_] => text.find("\n{").map(|at| text.split_at(at)).map(|(said, body)| (said, body, ""))?,
        _ => return None,
    };
    let prose = [said, after].concat().to_lowercase();
    if HEDGES.iter().any(|hedge| prose.contains(hedge)) {
        return None;
    }
    let mut rest = body.trim();
    let mut calls = Vec::new();
    while !rest.is_empty() && calls.len() < MAX_CALLS {
        let is_broken = rest.starts_with('{') && rest.contains("\"arguments\"") && leading_json(rest).is_none();
        let (found, after) = in_json(rest).or_else(|| is_broken.then(|| (vec![unreadable(rest, stop)], "")))?;
        calls.extend(found);
        rest = after.trim_start();
    }
    let is_offered = |call: &ToolCall| tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(&call.name));
    (!calls.is_empty() && calls.iter().all(is_offered)).then_some((said, calls))
}

/// A reply that is only `NAME(…)`. There is no telling what its arguments mean, so the model is shown the right form.
fn like_code<'a>(text: &'a str, tools: &[ToolSpec]) -> Option<(&'a str, Vec<ToolCall>)> {
    let (name, _) = text.trim().trim_matches(['[', ']']).strip_suffix(')')?.split_once('(')?;
    let written = format!(r#""name": "{name}""#);
    tools.iter().any(|tool| tool.name == name).then(|| ("", vec![unreadable(&written, Stop::Finished)]))
}

/// The JSON value that `text` starts with, and the text after it.
fn leading_json(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, text.split_at(values.byte_offset()).1))
}

/// `{"name": …, "arguments": …}`, or a list of those.
fn in_json(text: &str) -> Option<(Vec<ToolCall>, &str)> {
    let one = |value: &Value| {
        let value = value.get("function").filter(|inner| inner.is_object()).unwrap_or(value);
        let input = match ["arguments", "parameters", "input"].iter().find_map(|key| value.get(key))? {
            Value::String(written) => serde_json::from_str(written).ok()?,
            other => other.as_object()?.clone(),
        };
        Some(call(value["name"].as_str()?, input))
    };
    let (value, rest) = leading_json(text)?;
    let calls: Option<Vec<_>> = match &value {
        Value::Array(items) => items.iter().take(MAX_CALLS).map(one).collect(),
        single => one(single).map(|call| vec![call]),
    };
    Some((calls?, rest))
}

/// `<function=NAME><parameter=KEY>VALUE</parameter></function>`, or with JSON between the outer tags.
fn in_tags(text: &str) -> Option<(Vec<ToolCall>, &str)> {
    let (name, rest) = text.strip_prefix("<function=")?.split_once('>')?;
    let (body, rest) = rest.split_once("</function>")?;
    let parameter = |piece: &str| {
        let (key, value) = piece.split_once('>')?;
        let value = value.rsplit_once("</parameter>")?.0;
        let value = value.strip_prefix('\n').unwrap_or(value);
        Some((key.trim().to_owned(), value.strip_suffix('\n').unwrap_or(value).into()))
    };
    let input = match body.trim_start().starts_with('{') {
        true => serde_json::from_str(body).ok()?,
        false => body.split("<parameter=").skip(1).map(parameter).collect::<Option<_>>()?,
    };
    Some((vec![call(name.trim(), input)], rest))
}

/// `NAME[ARGS]{…}`.
fn after_name(text: &str) -> Option<(Vec<ToolCall>, &str)> {
    let (name, rest) = text.split_once("[ARGS]").filter(|(name, _)| !name.contains(char::is_whitespace))?;
    let (Value::Object(input), rest) = leading_json(rest)? else { return None };
    Some((vec![call(name, input)], rest))
}

/// `NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>`.
fn in_pairs(text: &str) -> Option<(Vec<ToolCall>, &str)> {
    let (body, rest) = text.split_once("</tool_call>").filter(|(body, _)| body.contains("<arg_key>"))?;
    let mut pieces = body.split("<arg_key>");
    let name = pieces.next()?.trim();
    let pair = |piece: &str| {
        let (key, value) = piece.split_once("</arg_key>")?;
        let value = value.trim().strip_prefix("<arg_value>")?.strip_suffix("</arg_value>")?;
        Some((key.trim().to_owned(), value.into()))
    };
    Some((vec![call(name, pieces.map(pair).collect::<Option<_>>()?)], rest))
}

/// A call that does not run, and whose result tells the model why.
fn unreadable(body: &str, stop: Stop) -> ToolCall {
    static NAME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?:"name"\s*:\s*"|<function=)([\w-]+)"#).ok());
    let name = NAME.as_ref().and_then(|pattern| pattern.captures(body)?.get(1)).map_or("unnamed", |it| it.as_str());
    let problem = match stop {
        Stop::OutputLimit => "the arguments were cut off by the output limit",
        _ => r#"it is not valid JSON of the form {"name": "TOOL", "arguments": {…}}"#,
    };
    ToolCall { malformed: Some(problem.to_owned()), ..call(name, Map::new()) }
}

fn call(name: &str, input: Map<String, Value>) -> ToolCall {
    ToolCall { id: CallId::new(""), name: name.into(), input, malformed: None, opaque: None }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::Usage;

    /// Each block in a few characters.
    fn recovered(text: &str) -> Vec<String> {
        let tools = [ToolSpec { name: "Read".into(), description: String::new(), schema: Value::Null, grammar: None }];
        let mut answer =
            Answer { blocks: vec![Block::text(text)], stop: Stop::Finished, usage: Usage::default(), cost_usd: None };
        recover(&mut answer, &tools);
        let spelt = |block: Block| match block {
            Block::Text { text, .. } => text,
            Block::Thinking { text, .. } => format!("({text})"),
            Block::Call(ToolCall { name, malformed: Some(_), .. }) => format!("{name}?"),
            Block::Call(call) => format!("{} {}", call.name, Value::from(call.input)),
        };
        answer.blocks.into_iter().map(spelt).collect()
    }

    const JSON: &str = r#"{"name": "Read", "arguments": {"a": "b"}}"#;
    const READ: &str = r#"Read {"a":"b"}"#;

    #[test]
    fn calls_are_found_in_each_form() {
        let cases: [(String, &[&str]); 18] = [
            (JSON.into(), &[READ]),
            ("Read(a='b')".into(), &["Read?"]),
            (format!("I will look.\n```json\n{JSON}\n```\n"), &["I will look.", READ]),
            (format!("First.\n<tool_call>\n{JSON}\n</tool_call>\n<tool_call>{JSON}"), &["First.", READ, READ]),
            (format!("<tool_call>[{JSON}]</tool_call>\nIt holds a made-up text."), &[READ]),
            (format!("[TOOL_CALLS] [{JSON}]"), &[READ]),
            (r#"[TOOL_CALLS]Read[ARGS]{"a": "b"}"#.into(), &[READ]),
            (r#"<|python_tag|>{"name": "Read", "parameters": "{\"a\": \"b\"}"}"#.into(), &[READ]),
            ("<tool_call>\n<function=Read>\n<parameter=a>\nb\n</parameter>\n</function>\n</tool_call>".into(), &[READ]),
            (r#"<function=Read>{"a": "b"}</function>"#.into(), &[READ]),
            (r#"<tool_call>{"name": "Read", "arguments": {a}}</tool_call>"#.into(), &["Read?"]),
            (format!("I will look.\n{JSON}"), &["I will look.", READ]),
            (format!("```json\n{JSON}\n```\nThis reads it."), &[READ]),
            (JSON.replace('b', "raw\nline"), &["Read?"]),
            ("<tool_call>Read\n<arg_key>a</arg_key>\n<arg_value>b</arg_value>\n</tool_call>".into(), &[READ]),
            (format!("<tool_call>{JSON}</tool_call>And then:<tool_call>{JSON}</tool_call>"), &[READ, "Read?"]),
            (format!("<tool_call>{}", JSON.replace('b', ".</think>")), &[r#"Read {"a":".</think>"}"#]),
            (format!("Maybe {JSON}\n</think>\n\nNo."), &[&format!("(Maybe {JSON})"), "No."]),
        ];
        for (text, expected) in cases {
            assert_eq!(recovered(&text), expected, "{text}");
        }
    }

    #[test]
    fn what_only_shows_a_call_stays_text() {
        for text in [
            format!("It looks like `<tool_call>{JSON}</tool_call>`."),
            format!("So:\n```\n<tool_call>{JSON}</tool_call>\n```\nThat is the form."),
            format!("For example:\n```json\n{JSON}\n```"),
            format!("I did not run it. The call would be:\n```json\n{JSON}\n```"),
            "It splits on \"</think>\" and keeps the rest.".into(),
            format!("{JSON} is such a call."),
            r#"{"name": "heron", "arguments": {}}"#.into(),
            "The <tool_call> tag opens one, and `</think>` or a </think> tag ends reasoning.".into(),
        ] {
            assert_eq!(recovered(&text), [text.as_str()]);
        }
    }

    proptest! {
        #![proptest_config(crate::sys::seeded(300))]

        #[test]
        fn text_without_markup_is_left_alone(text in "[a-zé `\n:]{1,60}", pieces in "(<tool_call>|<function=|</think>|```|[{\\[é>\n])*") {
            prop_assert_eq!(recovered(&text), [text.as_str()]);
            prop_assert!(recovered(&pieces).iter().all(|block| !block.starts_with("Read")));
        }
    }
}
