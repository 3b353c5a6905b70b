//! The rules by which real services refuse a request.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::request::{Dialect, Request, blocks, items, string};

pub fn check(request: &Request, window: Option<usize>) -> Result<()> {
    let tokens = request.bytes / 4;
    if let Some(window) = window.filter(|window| tokens > *window) {
        match request.dialect {
            Dialect::Messages => bail!("prompt is too long: {tokens} tokens > {window} maximum"),
            Dialect::Gemini => bail!("{tokens} exceeds the maximum number of tokens allowed ({window})"),
            Dialect::Chat | Dialect::Responses => bail!("the maximum context length is {window} tokens, not {tokens}"),
        }
    }
    ensure!(!request.history().is_empty(), "the history is empty");
    if request.dialect == Dialect::Messages {
        ensure!(request.body["max_tokens"].is_u64(), "max_tokens is required");
        ensure!(request.body.to_string().matches(r#""cache_control":"#).count() <= 4, "more than 4 cache markers");
    }
    check_tools(request)?;
    check_pairs(request)?;
    (0..request.history().len()).try_for_each(|index| check_item(request, index).context(format!("item {index}")))
}

fn check_tools(request: &Request) -> Result<()> {
    let mut names = HashSet::new();
    // The service's own search is declared by its type alone.
    for tool in request.tools().into_iter().filter(|tool| !string(&tool["type"]).starts_with("web_search")) {
        let name = string(&tool["name"]);
        ensure!(is_name(name) && name.len() <= 64, "the tool name {name:?} is invalid");
        ensure!(names.insert(name), "the tool name {name} is used twice");
        let schema = ["input_schema", "parameters", "parametersJsonSchema"].iter().find_map(|key| tool.get(key));
        let Some(schema) = schema else { continue };
        ensure!(schema["type"] == "object", "the schema of {name} is not of an object");
        let combined = ["anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some());
        ensure!(!combined, "the schema of {name} has alternatives at its top");
        for property in schema["properties"].as_object().into_iter().flat_map(Map::values) {
            let known = ["object", "array", "string", "number", "integer", "boolean", "null"];
            ensure!(property["type"].as_str().is_none_or(|kind| known.contains(&kind)), "{name} has an unknown type");
        }
    }
    Ok(())
}

/// Each call is answered once, before anything else is said.
fn check_pairs(request: &Request) -> Result<()> {
    let (mut waiting, mut used) = (Vec::new(), HashSet::new());
    for item in request.history() {
        let (results, calls) = (request.results_in(item), request.calls_in(item));
        for (id, _) in &results {
            let place = waiting.iter().position(|call| call == id);
            waiting.remove(place.with_context(|| format!("a result for the unknown call {id}"))?);
        }
        let more_may_follow = match request.dialect {
            Dialect::Chat => !results.is_empty(),
            Dialect::Responses => item["role"] != "user",
            Dialect::Messages | Dialect::Gemini => false,
        };
        ensure!(waiting.is_empty() || more_may_follow, "calls without results: {waiting:?}");
        for (id, arguments) in calls {
            ensure!(used.insert(id) || request.dialect == Dialect::Gemini, "the call id {id} is used twice");
            let is_object = match request.dialect {
                Dialect::Messages | Dialect::Gemini => arguments.is_object(),
                Dialect::Responses if item["type"] == "custom_tool_call" => arguments.is_string(),
                Dialect::Chat | Dialect::Responses => string(arguments).parse::<Map<String, Value>>().is_ok(),
            };
            ensure!(is_object, "the arguments of {id} are not a JSON object");
            waiting.push(id);
        }
    }
    ensure!(waiting.is_empty(), "calls without results: {waiting:?}");
    Ok(())
}

fn check_item(request: &Request, index: usize) -> Result<()> {
    let item = &request.history()[index];
    let is_blank = |content: &Value| items(content).is_empty() && string(content).trim().is_empty();
    match request.dialect {
        Dialect::Messages => {
            ensure!(!is_blank(&item["content"]), "empty content");
            ensure!(!blocks(item, "text").any(|block| is_blank(&block["text"])), "an empty text block");
            ensure!(blocks(item, "tool_use").all(|call| is_name(string(&call["id"]))), "an invalid call id");
            let mut later = items(&item["content"]).iter().skip_while(|block| block["type"] == "tool_result");
            ensure!(later.all(|block| block["type"] != "tool_result"), "results must come first");
            for signature in blocks(item, "thinking").map(|block| string(&block["signature"])) {
                ensure!(!signature.is_empty(), "thinking without its signature");
                let is_void = signature.starts_with("signed") && signature != request.signature(index);
                ensure!(!is_void, "the thinking block is bound to a different conversation");
            }
        }
        Dialect::Chat => {
            let may_be_blank = item["role"] == "tool" || !is_blank(&item["tool_calls"]);
            ensure!(may_be_blank || !is_blank(&item["content"]), "empty content");
        }
        Dialect::Responses => {
            ensure!(item["type"] != "reasoning" || !is_blank(&item["encrypted_content"]), "reasoning is not stored");
        }
        Dialect::Gemini => {
            ensure!(!is_blank(&item["parts"]), "empty parts");
            let first_call = items(&item["parts"]).iter().find(|part| part.get("functionCall").is_some());
            ensure!(first_call.is_none_or(|part| !is_blank(&part["thoughtSignature"])), "a call without a signature");
        }
    }
    Ok(())
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}
