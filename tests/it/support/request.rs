//! A request as the fake provider received it, readable in the same way for every dialect.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use super::http::Incoming;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Messages,
    Chat,
    Responses,
    Gemini,
}

impl Dialect {
    pub const ALL: [Self; 4] = [Self::Messages, Self::Chat, Self::Responses, Self::Gemini];

    /// A value for `--model` that speaks it.
    pub fn model(self) -> &'static str {
        match self {
            Self::Messages => super::MODEL,
            Self::Chat => "deepseek/deepseek-flash",
            Self::Responses => "openai/gpt-6.2-sol",
            Self::Gemini => "gemini/gemini-3.8-flash",
        }
    }

    fn of(path: &str) -> Option<Self> {
        let endings = ["/messages", "/chat/completions", "/responses", ":streamGenerateContent"];
        Self::ALL.into_iter().zip(endings).find(|(_, ending)| path.ends_with(ending)).map(|(dialect, _)| dialect)
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub dialect: Dialect,
    pub model: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub bytes: usize,
    pub received: Instant,
    /// Why the provider refused it, as a real service would have.
    pub refused: Option<String>,
}

impl Request {
    pub(super) fn new(incoming: &Incoming) -> Option<Self> {
        let (received, dialect, body) = (Instant::now(), Dialect::of(&incoming.path)?, incoming.json());
        let in_path = incoming.path.rsplit(['/', ':']).nth(1);
        let model = body["model"].as_str().or(in_path).unwrap_or_default().to_owned();
        let (headers, bytes) = (incoming.headers.clone(), incoming.body.len());
        Some(Self { dialect, model, headers, body, bytes, received, refused: None })
    }

    /// Every string of the body, unescaped and one after another, to search in.
    pub fn text(&self) -> String {
        strings(&self.body)
    }

    /// The same for the newest item of the history alone.
    pub fn last(&self) -> String {
        self.history().last().map(strings).unwrap_or_default()
    }

    pub fn history(&self) -> &[Value] {
        items(match self.dialect {
            Dialect::Messages | Dialect::Chat => &self.body["messages"],
            Dialect::Responses => &self.body["input"],
            Dialect::Gemini => &self.body["contents"],
        })
    }

    /// The declaration of each tool on offer.
    pub fn tools(&self) -> Vec<&Value> {
        let tools = items(&self.body["tools"]).iter();
        match self.dialect {
            Dialect::Messages | Dialect::Responses => tools.collect(),
            Dialect::Chat => tools.map(|tool| &tool["function"]).collect(),
            Dialect::Gemini => tools.flat_map(|group| items(&group["functionDeclarations"])).collect(),
        }
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools().into_iter().map(|tool| string(&tool["name"])).collect()
    }

    /// The text of every tool result, oldest first.
    pub fn results(&self) -> Vec<String> {
        let text = |content: &Value| match content {
            Value::Array(blocks) => blocks.iter().map(|block| string(&block["text"])).collect(),
            other => strings(other),
        };
        self.history().iter().flat_map(|item| self.results_in(item)).map(|(_, content)| text(content)).collect()
    }

    /// What each result of one item answers, and its content.
    pub(super) fn results_in<'a>(&self, item: &'a Value) -> Vec<(&'a str, &'a Value)> {
        let pair = |found: &'a Value, id: &str, content: &str| (string(&found[id]), &found[content]);
        match self.dialect {
            Dialect::Messages => blocks(item, "tool_result").map(|it| pair(it, "tool_use_id", "content")).collect(),
            Dialect::Chat if item["role"] == "tool" => vec![pair(item, "tool_call_id", "content")],
            Dialect::Responses if string(&item["type"]).ends_with("_call_output") => {
                vec![pair(item, "call_id", "output")]
            }
            Dialect::Gemini => parts(item, "functionResponse").map(|it| pair(it, "name", "response")).collect(),
            Dialect::Chat | Dialect::Responses => Vec::new(),
        }
    }

    /// What each call of one item is known by, and its arguments.
    pub(super) fn calls_in<'a>(&self, item: &'a Value) -> Vec<(&'a str, &'a Value)> {
        match self.dialect {
            Dialect::Messages => blocks(item, "tool_use").map(|it| (string(&it["id"]), &it["input"])).collect(),
            Dialect::Chat => {
                items(&item["tool_calls"]).iter().map(|it| (string(&it["id"]), &it["function"]["arguments"])).collect()
            }
            Dialect::Responses if item["type"] == "function_call" => {
                vec![(string(&item["call_id"]), &item["arguments"])]
            }
            Dialect::Responses if item["type"] == "custom_tool_call" => {
                vec![(string(&item["call_id"]), &item["input"])]
            }
            Dialect::Responses => Vec::new(),
            Dialect::Gemini => parts(item, "functionCall").map(|it| (string(&it["name"]), &it["args"])).collect(),
        }
    }

    /// What a prompt cache covers, piece by piece. The cache holds while each request's starts with the last one's.
    pub fn prefix(&self) -> Vec<String> {
        self.prefix_before(self.history().len())
    }

    /// Binds thinking to all that came before item `index` of the history.
    pub(super) fn signature(&self, index: usize) -> String {
        format!("signed{:.26}", blake3::hash(self.prefix_before(index).concat().as_bytes()).to_hex().as_str())
    }

    fn prefix_before(&self, index: usize) -> Vec<String> {
        let opening = ["tools", "system", "instructions", "systemInstruction"];
        let mut pieces: Vec<_> = opening.iter().flat_map(|key| cached_pieces(key, &self.body[key])).collect();
        for item in &self.history()[..index] {
            match self.dialect {
                Dialect::Messages => pieces.extend(cached_pieces(string(&item["role"]), &item["content"])),
                Dialect::Gemini => pieces.extend(cached_pieces(string(&item["role"]), &item["parts"])),
                Dialect::Chat | Dialect::Responses => pieces.push(item.to_string()),
            }
        }
        pieces
    }
}

/// Cache markers and thinking are no part of a prefix, and a bare string is the same as one text block.
fn cached_pieces(role: &str, content: &Value) -> Vec<String> {
    let blocks = match content {
        Value::Null => Vec::new(),
        Value::Array(blocks) => blocks.clone(),
        Value::String(text) => vec![serde_json::json!({"type": "text", "text": text})],
        other => vec![other.clone()],
    };
    let spell = |mut block: Value| {
        block.as_object_mut().map(|fields| fields.remove("cache_control"));
        block.sort_all_objects();
        format!("{role} {block}")
    };
    blocks.into_iter().filter(|block| !string(&block["type"]).ends_with("thinking")).map(spell).collect()
}

fn strings(value: &Value) -> String {
    match value {
        Value::Array(values) => values.iter().map(strings).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => fields.values().map(strings).collect::<Vec<_>>().join("\n"),
        other => string(other).to_owned(),
    }
}

pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn blocks<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&message["content"]).iter().filter(move |block| block["type"] == kind)
}

fn parts<'a>(content: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&content["parts"]).iter().filter_map(move |part| part.get(kind))
}
