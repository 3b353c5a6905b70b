//! The four wire formats. Each file spells a [`Prompt`] as a request body, and reads events into a [`Draft`].
//! Bodies are serialised straight from borrowed structs, since a long history is sent again at every step.

mod chat;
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

use super::draft::Draft;
use super::fault::Cause;
use super::history::{self, Reader, Turn};
use super::sse::{Event, Framer};
use super::table::{Model, Vendor};
use super::{Answer, Fault, Listener, schema};
use crate::config::Dialect;
use crate::protocol::{Effort, Image, ModelRequest, Usage};

/// What gateways send as data in place of a comment. Any other text that is not JSON may be a lost part of the reply.
const KEEP_ALIVES: [&str; 3] = ["ping", "keep-alive", "keepalive"];

/// A request, fitted to one model.
pub struct Prompt<'a> {
    dialect: Dialect,
    vendor: Vendor,
    model: &'a Model,
    system: Option<&'a str>,
    tools: Vec<Tool<'a>>,
    turns: Vec<Turn<'a>>,
    /// The nearest to the one asked for that the model has.
    effort: Option<Effort>,
    /// `None` leaves it to the service.
    max_output: Option<u64>,
}

struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    schema: Value,
}

impl<'a> Prompt<'a> {
    /// Opaque parts of the messages before `void_before` are left out.
    pub fn new(
        dialect: Dialect,
        vendor: Vendor,
        model: &'a Model,
        request: &'a ModelRequest,
        void_before: usize,
    ) -> Self {
        let reader = Reader {
            model: &model.name,
            images: model.images,
            binds_reasoning: dialect == Dialect::Messages || model.name.id().contains("claude"),
            short_ids: vendor == Vendor::Mistral,
            void_before,
        };
        let tools = request.tools.iter().map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            schema: schema::clean(&tool.schema, dialect),
        });
        // A hosted service refuses a cap above the model's own, so where that is unknown only a modest one is sent.
        let is_safe = |cap: &u64| model.max_output.is_some() || vendor.is_local() || *cap <= model.output_room();
        Self {
            dialect,
            vendor,
            model,
            system: Some(&*request.system).filter(|system| !system.trim().is_empty()),
            tools: tools.collect(),
            turns: history::adapt(&request.messages, &reader),
            effort: request.effort.and_then(|effort| model.nearest_effort(effort)),
            max_output: request.max_output.filter(is_safe).into_iter().chain(model.max_output).min(),
        }
    }

    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        match self.dialect {
            Dialect::Messages => messages::encode(self),
            Dialect::Chat => chat::encode(self),
            Dialect::Responses => responses::encode(self),
            Dialect::Gemini => gemini::encode(self),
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
    framer: Framer,
    events: Box<dyn Events>,
    draft: Draft<'a, 'b>,
    started: bool,
}

/// A dialect's reading of its events.
trait Events: Send {
    fn read(&mut self, data: &[u8], draft: &mut Draft) -> Result<Progress, Fault>;

    /// Puts in the draft what was held back.
    fn flush(&mut self, _draft: &mut Draft) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    More,
    Done,
}

impl<'a, 'b> Decoder<'a, 'b> {
    pub fn new(dialect: Dialect, on: &'a mut Listener<'b>) -> Self {
        let events: Box<dyn Events> = match dialect {
            Dialect::Messages => Box::<messages::Stream>::default(),
            Dialect::Chat => Box::<chat::Stream>::default(),
            Dialect::Responses => Box::<responses::Stream>::default(),
            Dialect::Gemini => Box::new(gemini::Stream),
        };
        Self { framer: Framer::default(), events, draft: Draft::new(on), started: false }
    }

    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<Progress, Fault> {
        while let Some(event) = self.framer.next(&mut bytes)? {
            if self.read(&event).map_err(|fault| self.refusal_or(fault))? == Progress::Done {
                return Ok(Progress::Done);
            }
        }
        Ok(Progress::More)
    }

    /// A stream that breaks after a refusal must not be tried again.
    pub fn refusal_or(&self, fault: Fault) -> Fault {
        self.draft.refusal.clone().unwrap_or(fault)
    }

    /// Whether an event has arrived.
    pub fn started(&self) -> bool {
        self.started
    }

    pub fn finish(mut self) -> Result<Answer, Fault> {
        if let Some(event) = self.framer.finish() {
            self.read(&event).map_err(|fault| self.refusal_or(fault))?;
        }
        self.events.flush(&mut self.draft);
        self.draft.finish()
    }

    fn read(&mut self, event: &Event) -> Result<Progress, Fault> {
        self.started = true;
        if event.named_error {
            let words = || String::from_utf8_lossy(&event.data).into();
            return Err(Fault::of_error(None, &serde_json::from_slice(&event.data).unwrap_or_else(|_| words())));
        }
        if KEEP_ALIVES.iter().any(|word| event.data.eq_ignore_ascii_case(word.as_bytes())) {
            return Ok(Progress::More);
        }
        let progress = self.events.read(&event.data, &mut self.draft)?;
        self.draft.check_limits().map(|()| progress)
    }
}

fn parse<T: DeserializeOwned>(data: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(data).map_err(|error| match serde_json::from_slice::<Value>(data) {
        // Gateways report their own errors in one shape, whatever the dialect.
        Ok(body) if !body["error"].is_null() => Fault::of_error(None, &body),
        _ => Fault::new(Cause::Broken, format!("the reply holds an event that cannot be read: {error}")),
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
