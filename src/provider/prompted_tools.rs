//! Tools for a model whose chat template has no place for them. Its server would drop them from the request, and every
//! earlier call too. So they are described in the system prompt, and calls and results are written as text.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::protocol::{Block, Message, ModelRequest, ToolSpec, ToolUse};

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/prompted-tools.md");
/// Without it, a small model makes the same call again.
const AFTER_RESULT: &str = "If the task is done, answer in plain words. If not, make the next call.";

const AFTER_REPEAT: &str =
    "That call is done, so do not make it again. In one sentence, what is the answer to my request?";

pub fn rewrite(request: &ModelRequest) -> ModelRequest {
    let mut system = request.system.to_string();
    let repeated = repeated_steps(&request.messages);
    if !request.tools.is_empty() && request.tool_use == ToolUse::Allowed {
        let tools: Vec<_> = request.tools.iter().map(example).collect();
        system += &format!("\n\n{}", INSTRUCTIONS.replace("{tools}", &tools.join("\n")).trim_end());
    }
    let (kept, _) = request.messages.split_at(request.messages.len() - repeated);
    let mut messages: Vec<_> = kept.iter().map(as_text).collect();
    if repeated > 0 {
        messages.push(Message::User { text: AFTER_REPEAT.into(), images: Vec::new() });
    }
    ModelRequest { system: system.into(), tools: Arc::default(), messages, ..request.clone() }
}

/// How many messages at the end only repeat the call and the result before them. Shown those, a small model copies them.
fn repeated_steps(messages: &[Message]) -> usize {
    let is_same = |pair: &[&[Message]]| match (pair[0], pair[1]) {
        (
            [Message::Assistant { blocks, .. }, Message::Result { text, .. }],
            [Message::Assistant { blocks: earlier, .. }, Message::Result { text: earlier_text, .. }],
        ) => text == earlier_text && calls(blocks).eq(calls(earlier)),
        _ => false,
    };
    2 * messages.rchunks_exact(2).collect::<Vec<_>>().windows(2).take_while(|pair| is_same(pair)).count()
}

fn calls(blocks: &[Block]) -> impl Iterator<Item = (&str, &Map<String, Value>)> {
    blocks.iter().filter_map(Block::as_call).map(|call| (&*call.name, &call.input))
}

/// A call of the tool to copy, since a small model writes whatever form it is shown.
fn example(tool: &ToolSpec) -> String {
    let is_required = |name: &str| tool.schema["required"].as_array().into_iter().flatten().any(|it| it == name);
    let all = tool.schema["properties"].as_object().into_iter().flatten();
    let (required, optional): (Vec<_>, Vec<_>) = all.partition(|(name, _)| is_required(name));
    let placeholder =
        |schema: &Value| if is_text(schema) { "...".to_owned() } else { format!("<{}>", type_of(schema)) };
    let arguments: Map<_, _> =
        required.into_iter().map(|(name, schema)| (name.clone(), placeholder(schema).into())).collect();
    let optional: Vec<_> = optional.into_iter().map(|(name, schema)| format!("{name} ({})", type_of(schema))).collect();
    let optional = if optional.is_empty() { String::new() } else { format!(" Optional: {}.", optional.join(", ")) };
    format!("{}{optional}\n{}\n", tool.description, written_call(&tool.name, &arguments))
}

fn is_text(schema: &Value) -> bool {
    schema["type"] == "string" && schema.get("enum").is_none()
}

fn type_of(schema: &Value) -> String {
    match schema["type"].as_str() {
        Some("array" | "object") | None => schema.to_string(),
        Some(kind) => schema.get("enum").map_or(kind.to_owned(), ToString::to_string),
    }
}

fn written_call(name: &str, arguments: &Map<String, Value>) -> String {
    format!("<tool_call>{}</tool_call>", json!({ "name": name, "arguments": arguments }))
}

fn as_text(message: &Message) -> Message {
    match message {
        Message::User { .. } => message.clone(),
        Message::Result { tool, text, images, .. } => Message::User {
            text: format!("Result of {tool}:\n{}\n\n{AFTER_RESULT}", text.trim_end()).into(),
            images: images.clone(),
        },
        Message::Assistant { model, blocks, history_changed } => {
            let block = |block: &Block| match block {
                Block::Call(call) => Block::text(written_call(&call.name, &call.input)),
                other => other.clone(),
            };
            Message::Assistant {
                model: model.clone(),
                blocks: blocks.iter().map(block).collect(),
                history_changed: *history_changed,
            }
        }
    }
}
