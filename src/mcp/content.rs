//! A server's answer, reduced to text and pictures.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::Value;

#[derive(Default)]
pub struct Content {
    pub text: String,
    /// In base64, and not yet checked.
    pub images: Vec<String>,
    pub is_error: bool,
}

impl Content {
    pub(super) fn of_call(result: CallToolResult) -> Self {
        let mut content = Self { is_error: result.is_error == Some(true), ..Self::of_blocks(result.content) };
        if let Some(structured) = result.structured_content.filter(|it| !is_repeated_in(it, &content.text)) {
            content.text = format!("{}\n\n{structured}", content.text.trim_end()).trim_start().to_owned();
        }
        content
    }

    /// From the `contents` of a resource.
    pub(super) fn of_resource(contents: &Value) -> Self {
        let mut content = Self::default();
        let mut texts = Vec::new();
        for part in contents.as_array().into_iter().flatten() {
            match part["blob"].as_str().filter(|_| part["mimeType"].as_str().is_some_and(|it| it.starts_with("image/")))
            {
                Some(picture) => content.images.push(picture.to_owned()),
                None => texts.push(described(part)),
            }
        }
        Self { text: texts.join("\n\n"), ..content }
    }

    pub(super) fn of_blocks(blocks: impl IntoIterator<Item = ContentBlock>) -> Self {
        let mut texts = Vec::new();
        let mut images = Vec::new();
        for block in blocks {
            match block {
                ContentBlock::Text(block) => texts.push(block.text),
                ContentBlock::Image(block) => images.push(block.data),
                other => texts.push(described(&serde_json::to_value(other).unwrap_or_default())),
            }
        }
        Self { text: texts.join("\n\n"), images, is_error: false }
    }
}

/// Servers often send it as text too, and wrap a plain value in `result`.
fn is_repeated_in(structured: &Value, text: &str) -> bool {
    let inner = structured.get("result").filter(|_| structured.as_object().is_some_and(|it| it.len() == 1));
    let parsed = text.parse::<Value>().ok();
    inner.into_iter().chain([structured]).any(|value| *value == text || Some(value) == parsed.as_ref())
}

fn described(block: &Value) -> String {
    let resource = block.get("resource").unwrap_or(block);
    match (resource["uri"].as_str(), resource["text"].as_str()) {
        (Some(uri), Some(text)) => format!("[{uri}]\n{text}"),
        (Some(uri), None) if block["type"] == "resource_link" => format!("[A link to {uri}]"),
        (Some(uri), None) => format!("[{uri} is not text, and is left out]"),
        (None, _) => format!("[Content of type {} is left out]", block["type"]),
    }
}
