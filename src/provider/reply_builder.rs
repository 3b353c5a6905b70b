//! Builds a reply from a stream's deltas. All dialects share it, so the size limits and the rule that a truncated call
//! never runs are in one place.

use serde_json::{Map, Value};

use super::{Answer, Listener, ProviderError, Streamed};
use crate::protocol::{Block, CallId, Stop, ToolCall, Usage};

/// About a million tokens.
const MAX_REPLY_MIB: usize = 4;
const MAX_PARTS: usize = 2_000;
/// Well below the depth at which the log that holds the call could no longer be read.
const MAX_ARGUMENT_DEPTH: usize = 64;

pub struct ReplyBuilder<'a, 'b> {
    pub cost_usd: Option<f64>,
    /// Set once the service has said why the reply ends. Without it the reply is truncated.
    pub stop: Option<Stop>,
    /// Final, whatever follows. The stream is still read to its end, for the usage.
    pub refusal: Option<ProviderError>,
    usage: Usage,
    parts: Vec<Part>,
    size: usize,
    /// Deltas of one kind, merged, that the listener has not received yet.
    pending: Option<Streamed>,
    on: &'a mut Listener<'b>,
}

pub struct Part {
    pub kind: Kind,
    /// For a call, its arguments.
    pub text: String,
    pub opaque: Option<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Text,
    Thinking,
    Call { id: String, name: String },
}

/// The index of a part. Only the builder creates one, so it is always in range.
#[derive(Clone, Copy)]
pub struct Slot(usize);

impl<'a, 'b> ReplyBuilder<'a, 'b> {
    pub fn new(on: &'a mut Listener<'b>) -> Self {
        Self {
            usage: Usage::default(),
            cost_usd: None,
            stop: None,
            refusal: None,
            parts: Vec::new(),
            size: 0,
            pending: None,
            on,
        }
    }

    pub fn open(&mut self, kind: Kind) -> Slot {
        if let Kind::Call { name, .. } = &kind {
            self.emit(Streamed::Call { tool: name.clone() });
        }
        self.parts.push(Part { kind, text: String::new(), opaque: None });
        Slot(self.parts.len() - 1)
    }

    /// The last part if it is of this kind, or else a new one.
    pub fn latest(&mut self, kind: Kind) -> Slot {
        match self.parts.last() {
            Some(last) if last.kind == kind => Slot(self.parts.len() - 1),
            _ => self.open(kind),
        }
    }

    pub fn push(&mut self, slot: Slot, text: String) {
        self.size += text.len();
        let part = &mut self.parts[slot.0];
        part.text.push_str(&text);
        match (&part.kind, &mut self.pending) {
            _ if text.is_empty() => {}
            (Kind::Text, Some(Streamed::Text(pending))) | (Kind::Thinking, Some(Streamed::Thinking(pending))) => {
                pending.push_str(&text);
            }
            (Kind::Call { .. }, Some(Streamed::Arguments(bytes))) => *bytes += text.len(),
            (Kind::Text, _) => self.set_pending(Streamed::Text(text)),
            (Kind::Thinking, _) => self.set_pending(Streamed::Thinking(text)),
            (Kind::Call { .. }, _) => self.set_pending(Streamed::Arguments(text.len())),
        }
    }

    /// Passes the merged deltas to the listener. Call it after each chunk.
    pub fn emit_pending(&mut self) {
        if let Some(delta) = self.pending.take() {
            (self.on)(delta);
        }
    }

    fn set_pending(&mut self, delta: Streamed) {
        self.emit_pending();
        self.pending = Some(delta);
    }

    fn emit(&mut self, streamed: Streamed) {
        self.emit_pending();
        (self.on)(streamed);
    }

    pub fn count(&mut self, usage: Usage) {
        self.usage = usage;
        self.emit(Streamed::Usage(usage));
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn part(&mut self, slot: Slot) -> &mut Part {
        &mut self.parts[slot.0]
    }

    /// Moves a part to the front. This invalidates every slot, so call it last.
    pub fn put_first(&mut self, slot: Slot) {
        self.parts[..=slot.0].rotate_right(1);
    }

    pub fn check_limits(&self) -> Result<(), ProviderError> {
        if self.size > MAX_REPLY_MIB << 20 {
            Err(ProviderError::oversized(format!("a reply of more than {MAX_REPLY_MIB} MiB")))
        } else if self.parts.len() > MAX_PARTS {
            Err(ProviderError::oversized(format!("a reply of more than {MAX_PARTS} parts")))
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> Result<Answer, ProviderError> {
        self.emit_pending();
        if let Some(refusal) = self.refusal {
            return Err(refusal);
        }
        let stop = self.stop.ok_or_else(ProviderError::cut)?;
        let last_call = self.parts.iter().rposition(|part| matches!(part.kind, Kind::Call { .. }));
        let blocks = self.parts.into_iter().enumerate().filter_map(|(index, Part { kind, text, opaque })| match kind {
            Kind::Text if text.is_empty() => None,
            Kind::Thinking if text.is_empty() && opaque.is_none() => None,
            Kind::Text => Some(Block::Text { text, opaque }),
            Kind::Thinking => Some(Block::Thinking { text, opaque }),
            Kind::Call { id, name } => {
                let (input, malformed) = match arguments(&text, stop, Some(index) == last_call) {
                    Ok(input) => (input, None),
                    Err(why) => (Map::new(), Some(why)),
                };
                Some(Block::Call(ToolCall { id: CallId::new(id), name: name.into(), input, malformed, opaque }))
            }
        });
        Ok(Answer { blocks: blocks.collect(), stop, usage: self.usage, cost_usd: self.cost_usd })
    }
}

/// Truncated JSON is never repaired, since part of a command is a different command.
fn arguments(text: &str, stop: Stop, last: bool) -> Result<Map<String, Value>, String> {
    match serde_json::from_str(text) {
        Ok(input) if depth(&input) > MAX_ARGUMENT_DEPTH => {
            Err(format!("the arguments are nested more than {MAX_ARGUMENT_DEPTH} deep"))
        }
        Ok(Value::Object(input)) => Ok(input),
        _ if last && stop == Stop::OutputLimit => Err("the arguments were cut off by the output limit".into()),
        _ if matches!(text.trim(), "" | "null") => Ok(Map::new()),
        Ok(_) => Err("the arguments are not a JSON object".into()),
        Err(error) => Err(format!("the arguments are not valid JSON: {error}")),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
