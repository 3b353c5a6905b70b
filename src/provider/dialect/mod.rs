//! The four wire formats. Each file encodes a [`Prompt`] as a request body, and decodes events into a [`ReplyBuilder`].
//! A body ends in the list of turns, which is encoded apart from the rest so that [`Encoders`] can keep it.

mod chat;
mod encoder;
mod gemini;
mod messages;
mod responses;
#[cfg(test)]
pub mod rules;
#[cfg(test)]
mod tests;
mod think_tags;

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;

pub use self::encoder::{Encoders, Format};
use super::error::ErrorCause;
use super::history::Turn;
use super::quirks::Quirks;
use super::reply_builder::ReplyBuilder;
use super::sources::Sources;
use super::sse::SseParser;
use super::table::Model;
use super::{Answer, Listener, ProviderError};
use crate::config::Dialect;
use crate::protocol::{Effort, Image, ModelRequest, ToolUse, Usage};

/// What gateways send as data in place of a comment. Any other text that is not JSON may be a lost part of the reply.
const KEEP_ALIVES: [&str; 3] = ["ping", "keep-alive", "keepalive"];

/// A request without its history, adapted to one model.
struct Prompt<'a> {
    dialect: Dialect,
    quirks: &'a Quirks,
    model: &'a Model,
    system: Option<&'a str>,
    tools: Vec<Tool<'a>>,
    /// The nearest to the one asked for that the model has.
    effort: Option<Effort>,
    /// `None` leaves it to the service.
    max_output: Option<u64>,
    tool_use: &'a ToolUse,
    /// The history ends in a tool loop that began without thinking.
    is_in_plain_loop: bool,
}

struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    schema: &'a Value,
    grammar: Option<&'a str>,
}

/// The limit on the reply that is sent. `None` leaves it to the service.
pub fn max_output(model: &Model, request: &ModelRequest) -> Option<u64> {
    // A hosted service refuses a cap above the model's own, so where that is unknown only a modest one is sent.
    let is_safe = |cap: &u64| model.max_output.is_some() || model.is_local || *cap <= model.output_reserve();
    request.max_output.filter(is_safe).into_iter().chain(model.max_output).min()
}

impl Prompt<'_> {
    /// Sends requests that start alike to the machine that has their start cached.
    fn cache_key(&self) -> Option<String> {
        let system = self.system.filter(|_| self.quirks.cache_key && self.quirks.takes("prompt_cache_key"))?;
        Some(format!("{:.32}", blake3::hash(system.as_bytes()).to_hex().as_str()))
    }

    fn cache_marker(&self) -> Option<CacheMarker> {
        self.quirks.takes("cache_control").then_some(CacheMarker {})
    }

    fn forbids_calls(&self) -> bool {
        *self.tool_use == ToolUse::Forbidden && !self.tools.is_empty()
    }

    /// The service's own search tool, if the request is for that.
    fn search_tool(&self, declaration: fn() -> Value) -> Option<Value> {
        (*self.tool_use == ToolUse::WebSearch).then(declaration)
    }

    /// The body with no turns in its last field.
    fn encode(&self) -> serde_json::Result<Vec<u8>> {
        match self.dialect {
            Dialect::Messages => messages::encode(self),
            Dialect::Chat => chat::encode(self),
            Dialect::Responses => responses::encode(self),
            Dialect::Gemini => gemini::encode(self),
        }
    }

    /// A JSON array. With `is_end`, these are the last turns of the history.
    fn encode_turns(&self, turns: &[Turn], is_end: bool) -> serde_json::Result<Vec<u8>> {
        match self.dialect {
            Dialect::Messages => messages::encode_turns(turns, self.cache_marker().filter(|_| is_end)),
            Dialect::Chat => chat::encode_turns(turns, self.quirks),
            Dialect::Responses => responses::encode_turns(turns, self),
            Dialect::Gemini => gemini::encode_turns(turns),
        }
    }

    /// For models that take a number of tokens in place of an effort. It leaves half the output for the answer.
    fn thinking_budget(&self) -> Option<u64> {
        let budget = match self.effort? {
            Effort::None => return None,
            Effort::Low => 2_048,
            Effort::Medium => 8_192,
            Effort::High => 16_384,
            Effort::Xhigh | Effort::Max => 24_576,
        };
        Some(budget.min(self.max_output.unwrap_or(u64::MAX) / 2)).filter(|budget| *budget >= 1_024)
    }
}

/// Turns the bytes of a response into an answer.
pub struct Decoder<'a, 'b> {
    parser: SseParser,
    events: Box<dyn EventDecoder>,
    reply: ReplyBuilder<'a, 'b>,
    started: bool,
    /// Set to collect the pages that a search cites.
    pub sources: Option<Sources>,
}

/// Decodes one dialect's events.
trait EventDecoder: Send {
    fn read(&mut self, data: &[u8], reply: &mut ReplyBuilder) -> Result<Progress, ProviderError>;

    /// Writes any buffered content to the reply, at the end of the stream.
    fn flush(&mut self, _draft: &mut ReplyBuilder) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    More,
    Done,
}

impl<'a, 'b> Decoder<'a, 'b> {
    pub fn new(dialect: Dialect, on: &'a mut Listener<'b>) -> Self {
        let events: Box<dyn EventDecoder> = match dialect {
            Dialect::Messages => Box::<messages::Stream>::default(),
            Dialect::Chat => Box::<chat::Stream>::default(),
            Dialect::Responses => Box::<responses::Stream>::default(),
            Dialect::Gemini => Box::new(gemini::Stream),
        };
        Self { parser: SseParser::default(), events, reply: ReplyBuilder::new(on), started: false, sources: None }
    }

    /// Decodes one chunk. The listener gets its adjacent deltas as one.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Progress, ProviderError> {
        let progress = self.read_events(bytes);
        self.reply.emit_pending();
        progress
    }

    fn read_events(&mut self, mut bytes: &[u8]) -> Result<Progress, ProviderError> {
        while self.parser.advance(&mut bytes)? {
            if self.read_event().map_err(|error| self.refusal_or(error))? == Progress::Done {
                return Ok(Progress::Done);
            }
        }
        Ok(Progress::More)
    }

    /// The refusal if there was one, or else `error`. A stream that breaks after a refusal must not be retried.
    pub fn refusal_or(&self, error: ProviderError) -> ProviderError {
        self.reply.refusal.clone().unwrap_or(error)
    }

    /// Whether an event has arrived.
    pub fn started(&self) -> bool {
        self.started
    }

    pub fn finish(mut self) -> Result<Answer, ProviderError> {
        if self.parser.finish() {
            self.read_event().map_err(|error| self.refusal_or(error))?;
        }
        self.events.flush(&mut self.reply);
        let mut answer = self.reply.finish()?;
        answer.blocks.extend(self.sources.map(Sources::into_block));
        Ok(answer)
    }

    fn read_event(&mut self) -> Result<Progress, ProviderError> {
        let event = self.parser.event();
        self.started = true;
        if event.named_error {
            let words = || String::from_utf8_lossy(&event.data).into();
            return Err(ProviderError::of_error(
                None,
                &serde_json::from_slice(&event.data).unwrap_or_else(|_| words()),
            ));
        }
        if KEEP_ALIVES.iter().any(|word| event.data.eq_ignore_ascii_case(word.as_bytes())) {
            return Ok(Progress::More);
        }
        if let Some(sources) = &mut self.sources {
            sources.read(&event.data);
        }
        let progress = self.events.read(&event.data, &mut self.reply)?;
        self.reply.check_limits().map(|()| progress)
    }
}

fn parse<T: DeserializeOwned>(data: &[u8]) -> Result<T, ProviderError> {
    serde_json::from_slice(data).map_err(|error| match serde_json::from_slice::<Value>(data) {
        // Gateways report their own errors in one shape, whatever the dialect.
        Ok(body) if !body["error"].is_null() => ProviderError::of_error(None, &body),
        _ => ProviderError::new(ErrorCause::Broken, format!("the reply holds an event that cannot be read: {error}")),
    })
}

/// From the counts of a service whose `prompt` includes the cached tokens.
fn usage(prompt: Option<u64>, output: Option<u64>, cache_read: Option<u64>, cache_write: Option<u64>) -> Usage {
    let [prompt, output, cache_read, cache_write] = [prompt, output, cache_read, cache_write].map(|n| n.unwrap_or(0));
    Usage { input: prompt.saturating_sub(cache_read).saturating_sub(cache_write), output, cache_read, cache_write }
}

/// How Chat Completions and Responses report the cache.
#[derive(Default, serde::Deserialize)]
struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

/// An item of a request's tools: one of ours, or one that the service runs.
#[derive(Serialize)]
#[serde(untagged)]
enum AnyTool<T> {
    Ours(T),
    Other(Value),
}

/// Asks for everything up to here to be cached.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct CacheMarker {}

/// A text field of an opaque value.
fn opaque_text<'a>(opaque: Option<&'a Value>, field: &str) -> Option<&'a str> {
    opaque?.get(field)?.as_str()
}

/// An image as a `data:` address, written without a copy.
struct DataUrl<'a>(&'a Image);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&fmt::from_fn(|f| write!(f, "data:{};base64,{}", self.0.media_type, self.0.base64)))
    }
}

/// For the dialects that carry a call's arguments as JSON inside a string.
fn as_json_text<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&serde_json::to_string(value).map_err(serde::ser::Error::custom)?)
}
