//! The services' rules for a valid history, checked on the JSON that would be sent.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::{Encoders, Format, max_output};
use crate::config::Dialect;
use crate::protocol::{Message, ModelName, ModelRequest};
use crate::provider::table::{Model, Table};

pub const DIALECTS: [Dialect; 4] = [Dialect::Messages, Dialect::Chat, Dialect::Responses, Dialect::Gemini];

/// Encodes `request` in each dialect, for a new model and for each one in the history, and checks the result.
pub fn validate_in_all_dialects(request: &ModelRequest) -> Result<(), String> {
    let mut readers = HashSet::from([ModelName::new("another/model")]);
    readers.extend(request.messages.iter().filter_map(|message| match message {
        Message::Assistant { model, .. } => Some(model.clone()),
        Message::User { .. } | Message::Result { .. } => None,
    }));
    for model in readers.into_iter().map(Model::unknown) {
        for dialect in DIALECTS {
            let body = wire(dialect, "", &model, request);
            check(dialect, &body).map_err(|error| format!("{dialect:?} for {}: {error:#}\n{body}", model.name))?;
        }
    }
    Ok(())
}

/// The body with the quirks of the provider of that name, if the table has one.
pub fn wire(dialect: Dialect, provider: &str, model: &Model, request: &ModelRequest) -> Value {
    static TABLE: LazyLock<Table> = LazyLock::new(|| Table::built_in().unwrap());
    let quirks = TABLE.provider(provider).map(|listed| listed.quirks.clone()).unwrap_or_default();
    let format = Format { dialect, quirks, stale_before: 0 };
    serde_json::from_slice(&Encoders::default().encode(format, model, request, max_output(model, request)).unwrap())
        .unwrap()
}

/// A part of a message, independent of the dialect.
#[derive(Debug, PartialEq)]
enum Piece<'a> {
    Content,
    Reasoning,
    Call(&'a str),
    Result(&'a str),
}

fn check(dialect: Dialect, body: &Value) -> Result<()> {
    let history = ["messages", "input", "contents"].iter().flat_map(|field| list(&body[field]));
    let mut turns: Vec<(bool, Vec<Piece>)> = Vec::new();
    for item in history.filter(|item| item["role"] != "system") {
        let by_user = item["role"] == "user"
            || item["role"] == "tool"
            || item["type"] == "function_call_output"
            || item["type"] == "custom_tool_call_output";
        let pieces = pieces(dialect, item).with_context(|| item.to_string())?;
        ensure!(!pieces.is_empty(), "an empty message");
        match turns.last_mut().filter(|(side, _)| *side == by_user) {
            Some(_) if dialect == Dialect::Messages || (dialect == Dialect::Gemini && !by_user) => {
                bail!("one side speaks twice")
            }
            Some((_, earlier)) => earlier.extend(pieces),
            None => turns.push((by_user, pieces)),
        }
    }
    let ends = [turns.first(), turns.last()];
    ensure!(ends.iter().all(|end| matches!(end, Some((true, _)))), "the user's side must start and end");
    let mut due = Vec::new();
    let mut ids = HashSet::new();
    for (_, pieces) in &turns {
        let (results, rest) = pieces.split_at_checked(due.len()).context("a call has no result")?;
        ensure!(results == due, "{due:?} must come first, not {results:?}");
        ensure!(rest.last() != Some(&Piece::Reasoning), "a reply ends in reasoning");
        due.clear();
        for piece in rest {
            match piece {
                Piece::Result(id) => bail!("a result for the unknown call {id}"),
                Piece::Call(id) if !ids.insert(id) && dialect != Dialect::Gemini => bail!("{id} is used twice"),
                Piece::Call(id) => due.push(Piece::Result(id)),
                Piece::Content | Piece::Reasoning => {}
            }
        }
    }
    Ok(())
}

fn pieces(dialect: Dialect, item: &Value) -> Result<Vec<Piece<'_>>> {
    if dialect == Dialect::Gemini {
        let first_call = list(&item["parts"]).find(|part| part["functionCall"].is_object());
        ensure!(first_call.is_none_or(|call| call["thoughtSignature"].is_string()), "a call without a signature");
        let results = list(&item["parts"]).filter(|part| part["functionResponse"].is_object()).count();
        ensure!(results == 0 || results == list(&item["parts"]).count(), "a result shares its item with other parts");
        return list(&item["parts"]).map(gemini_part).collect();
    }
    match (item["role"].as_str(), &item["content"]) {
        (None, _) => Ok(vec![typed(item)?]),
        (Some("tool"), content) => Ok(vec![result(&item["tool_call_id"], content)?]),
        (_, Value::String(_)) => {
            non_empty(&item["content"])?;
            std::iter::once(Ok(Piece::Content)).chain(list(&item["tool_calls"]).map(typed)).collect()
        }
        (_, content) => list(content).chain(list(&item["tool_calls"])).map(typed).collect(),
    }
}

fn typed(part: &Value) -> Result<Piece<'_>> {
    match non_empty(&part["type"])? {
        "text" | "input_text" | "output_text" => non_empty(&part["text"]).map(|_| Piece::Content),
        "image" | "image_url" | "input_image" => Ok(Piece::Content),
        "thinking" if part["thinking"].is_string() => non_empty(&part["signature"]).map(|_| Piece::Reasoning),
        "thinking" | "redacted_thinking" | "reasoning" => Ok(Piece::Reasoning),
        "tool_use" => call(&part["id"], &part["name"], &part["input"]),
        "function" => call(&part["id"], &part["function"]["name"], &part["function"]["arguments"]),
        "function_call" => call(&part["call_id"], &part["name"], &part["arguments"]),
        "tool_result" => result(&part["tool_use_id"], &part["content"]),
        "custom_tool_call" => non_empty(&part["call_id"]).map(Piece::Call),
        "function_call_output" | "custom_tool_call_output" => result(&part["call_id"], &part["output"]),
        other => bail!("the unknown type {other}"),
    }
}

fn gemini_part(part: &Value) -> Result<Piece<'_>> {
    match (part.get("functionCall"), part.get("functionResponse")) {
        (Some(asked), _) => call(&asked["name"], &asked["name"], &asked["args"]),
        (_, Some(answer)) => non_empty(&answer["name"]).map(Piece::Result),
        _ if part["thought"] == true => Ok(Piece::Reasoning),
        _ => non_empty(part.get("text").unwrap_or(&part["inlineData"]["data"])).map(|_| Piece::Content),
    }
}

fn call<'a>(id: &'a Value, name: &Value, arguments: &Value) -> Result<Piece<'a>> {
    ensure!(non_empty(name)?.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)), "the name {name}");
    let in_text = || arguments.as_str().is_some_and(|text| text.parse::<Map<String, Value>>().is_ok());
    ensure!(arguments.is_object() || in_text(), "arguments that are no object");
    non_empty(id).map(Piece::Call)
}

fn result<'a>(id: &'a Value, content: &'a Value) -> Result<Piece<'a>> {
    non_empty(content.get(0).map_or(content, |first| &first["text"]))?;
    non_empty(id).map(Piece::Result)
}

fn non_empty(text: &Value) -> Result<&str> {
    text.as_str().filter(|text| !text.trim().is_empty()).context("an empty text")
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
