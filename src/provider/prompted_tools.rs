//! Tools for a model whose chat template has no place for them. Its server would drop them from the request, and every
//! earlier call too. So they are described in the system prompt, and calls and results are written as text.

use std::sync::Arc;

use serde_json::json;

use crate::protocol::{Block, Message, ModelRequest, ToolSpec, ToolUse};

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/prompted-tools.md");

pub fn rewrite(request: &ModelRequest) -> ModelRequest {
    let mut system = request.system.to_string();
    if !request.tools.is_empty() && request.tool_use == ToolUse::Allowed {
        let tools: Vec<_> = request.tools.iter().map(signature).collect();
        system += &format!("\n\n{}", INSTRUCTIONS.replace("{tools}", &tools.join("\n")).trim_end());
    }
    let messages = request.messages.iter().map(as_text).collect();
    ModelRequest { system: system.into(), tools: Arc::default(), messages, ..request.clone() }
}

/// Far fewer tokens than a JSON Schema.
fn signature(tool: &ToolSpec) -> String {
    let is_required = |name: &str| tool.schema["required"].as_array().into_iter().flatten().any(|it| it == name);
    let arguments = tool.schema["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let mark = if is_required(name) { "" } else { "?" };
        match schema["type"].as_str() {
            Some("string") if schema.get("enum").is_none() => format!("{name}{mark}"),
            Some("array" | "object") | None => format!("{name}{mark}: {schema}"),
            Some(kind) => format!("{name}{mark}: {}", schema.get("enum").map_or(kind.to_owned(), ToString::to_string)),
        }
    });
    format!("- {}({}): {}", tool.name, arguments.collect::<Vec<_>>().join(", "), tool.description)
}

fn as_text(message: &Message) -> Message {
    match message {
        Message::User { .. } => message.clone(),
        Message::Result { tool, text, images, .. } => {
            Message::User { text: format!("Result of {tool}:\n{text}").into(), images: images.clone() }
        }
        Message::Assistant { model, blocks, history_changed } => {
            let block = |block: &Block| match block {
                Block::Call(call) => Block::text(format!(
                    "<tool_call>{}</tool_call>",
                    json!({ "name": call.name, "arguments": call.input })
                )),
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
