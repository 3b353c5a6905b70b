//! The conversation in a form that belongs to no provider.

use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CallId, ModelName, ToolSpec};

/// Everything that a model is sent for one step.
#[derive(Clone, Debug, Default)]
pub struct ModelRequest {
    pub system: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    /// Starts and ends on the user's side. Each call is followed by its result before any other message.
    /// Neighbours of one side are not merged: that is up to the dialect.
    pub messages: Vec<Message>,
    pub effort: Option<Effort>,
    /// Lowers the model's own output limit.
    pub max_output: Option<u64>,
    pub tool_use: ToolUse,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ToolUse {
    #[default]
    Allowed,
    /// The tools stay in the request, which keeps it valid and cached, but the model may call none.
    Forbidden,
    /// The service's own search takes the place of the tools. The reply ends with a block that lists its sources.
    WebSearch,
}

#[derive(Clone, Debug)]
pub enum Message {
    User {
        text: Arc<str>,
        images: Vec<Image>,
    },
    Assistant {
        model: ModelName,
        blocks: Arc<[Block]>,
        /// What precedes this reply is no longer what the model saw, so signatures that cover it are void.
        history_changed: bool,
    },
    Result {
        call: CallId,
        tool: Arc<str>,
        text: Arc<str>,
        images: Vec<Image>,
        is_error: bool,
    },
}

/// One complete, or interrupted, answer of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Reply {
    pub blocks: Arc<[Block]>,
    pub stop: Stop,
    #[serde(flatten)]
    pub metrics: RequestMetrics,
}

impl Reply {
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(Block::as_call)
    }

    pub fn text(&self) -> String {
        Block::words(&self.blocks)
    }
}

/// Part of a reply. `opaque` is whatever the service wants back, such as a signature; only the dialect that
/// wrote it reads it, and only for the model that wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Value>,
    },
    Thinking {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Value>,
    },
    Call(ToolCall),
}

impl Block {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), opaque: None }
    }

    /// What was said in these blocks, without the thinking.
    pub fn words(blocks: &[Self]) -> String {
        let texts = blocks.iter().filter_map(|block| match block {
            Self::Text { text, .. } => Some(text.as_str()),
            Self::Thinking { .. } | Self::Call(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn as_call(&self) -> Option<&ToolCall> {
        match self {
            Self::Call(call) => Some(call),
            Self::Text { .. } | Self::Thinking { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ToolCall {
    pub id: CallId,
    pub name: Arc<str>,
    /// Empty when the arguments were unusable, so that the call can always be replayed.
    pub input: Map<String, Value>,
    /// Why the arguments were unusable. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model finished, with or without calls.
    Finished,
    OutputLimit,
    /// The service paused the reply; sending the history again continues it.
    Paused,
    Refused,
    Interrupted,
}

/// What one model request used and took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RequestMetrics {
    pub model: ModelName,
    pub usage: Usage,
    /// `None` when the price is unknown, which is not the same as free.
    pub cost_usd: Option<f64>,
    pub first_token_ms: Option<u64>,
    pub duration_ms: u64,
}

/// Token counts. The four kinds do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    /// The size of the request, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}

/// A running total of [`RequestMetrics`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Spend {
    pub usage: Usage,
    /// The sum of the known prices.
    pub priced_usd: f64,
    /// Requests whose price is unknown, and so missing from `priced_usd`.
    pub unpriced: u64,
}

impl Spend {
    pub fn add(&mut self, metrics: &RequestMetrics) {
        self.usage += metrics.usage;
        self.priced_usd += metrics.cost_usd.unwrap_or(0.0);
        self.unpriced += u64::from(metrics.cost_usd.is_none());
    }

    pub fn cost_usd(&self) -> Option<f64> {
        (self.unpriced == 0).then_some(self.priced_usd)
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.priced_usd += other.priced_usd;
        self.unpriced += other.unpriced;
    }
}

impl std::fmt::Display for Spend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = if self.priced_usd > 0.0 && self.priced_usd < 0.01 { 4 } else { 2 };
        match self.unpriced {
            0 => write!(f, "${:.digits$}", self.priced_usd),
            _ if self.priced_usd > 0.0 => write!(f, "${:.digits$} + unknown", self.priced_usd),
            _ => f.write_str("cost unknown"),
        }
    }
}

/// How hard a model is asked to reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Effort {
    pub const ALL: [Self; 6] = [Self::None, Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|effort| effort.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Xhigh => "xhigh",
            Self::Max => "max",
        }
    }
}

/// A picture that was checked and scaled on entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Image {
    pub media_type: Arc<str>,
    pub base64: Arc<str>,
    pub width: u32,
    pub height: u32,
}

/// Something said to an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Input {
    pub source: Source,
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The parts of `text` that the user pasted, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pasted: Vec<Arc<str>>,
}

/// The label of the context that lists the errors which a change has brought.
pub const NEW_ERRORS: &str = "new errors from the language server";

impl Input {
    pub fn new(source: Source, text: impl Into<Arc<str>>) -> Self {
        Self { source, text: text.into(), images: Vec::new(), pasted: Vec::new() }
    }

    pub fn user(text: impl Into<Arc<str>>) -> Self {
        Self::new(Source::User, text)
    }

    pub fn context(label: impl Into<String>, text: impl Into<Arc<str>>) -> Self {
        Self::new(Source::Context { label: label.into() }, text)
    }
}

/// Who an [`Input`] is from. Only `User` reaches the model unmarked, so nothing else can pass for the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "from", rename_all = "snake_case")]
pub enum Source {
    /// The user, or for a sub-agent the task that it was given.
    User,
    /// Text that longrein adds: instructions, recall, a reminder, a mentioned file, hook output.
    Context { label: String },
    /// News of a background job.
    Job { id: String },
    /// Another agent. `id` tells a message that was taken from one that is still due.
    Mail { sender: String, id: String },
}

impl ToolCall {
    /// For a call that is in no reply.
    pub fn by_user(tool: &str, input: Map<String, Value>) -> Self {
        let id = CallId::new(format!("user-{}", uuid::Uuid::new_v4().simple()));
        Self { id, name: tool.into(), input, malformed: None, opaque: None }
    }
}
