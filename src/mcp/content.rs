//! A server's answer, reduced to text and pictures.

use rmcp::model::{CallToolResult, ContentBlock};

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
        // Where there is text, it is meant to say the same.
        if let Some(structured) = result.structured_content.filter(|_| content.text.trim().is_empty()) {
            content.text = structured.to_string();
        }
        content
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

fn described(block: &serde_json::Value) -> String {
    let resource = block.get("resource").unwrap_or(block);
    match (resource["uri"].as_str(), resource["text"].as_str()) {
        (Some(uri), Some(text)) => format!("[{uri}]\n{text}"),
        (Some(uri), None) if block["type"] == "resource_link" => format!("[A link to {uri}]"),
        (Some(uri), None) => format!("[{uri} is not text, and is left out]"),
        (None, _) => format!("[Content of type {} is left out]", block["type"]),
    }
}
