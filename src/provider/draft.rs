//! A reply while it is being received. Every dialect writes into one, so the limits and the rule that a cut call
//! never runs are stated once.

use serde_json::{Map, Value};

use super::{Answer, Fault, Listener, Streamed};
use crate::protocol::{Block, CallId, Stop, ToolCall, Usage};

/// About a million tokens.
const MAX_REPLY_MIB: usize = 4;
const MAX_PARTS: usize = 2_000;
/// Well below the depth at which the log that holds the call could no longer be read.
const MAX_ARGUMENT_DEPTH: usize = 64;

pub struct Draft<'a, 'b> {
    pub cost_usd: Option<f64>,
    /// Set once the service has said why the reply ends. Without it the reply is cut.
    pub stop: Option<Stop>,
    /// It stands, whatever follows. The stream is still read on, for what it cost.
    pub refusal: Option<Fault>,
    usage: Usage,
    parts: Vec<Part>,
    size: usize,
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

/// Names a part of a draft. Only the draft makes one, so it is always in range.
#[derive(Clone, Copy)]
pub struct Slot(usize);

impl<'a, 'b> Draft<'a, 'b> {
    pub fn new(on: &'a mut Listener<'b>) -> Self {
        Self { usage: Usage::default(), cost_usd: None, stop: None, refusal: None, parts: Vec::new(), size: 0, on }
    }

    pub fn open(&mut self, kind: Kind) -> Slot {
        if let Kind::Call { name, .. } = &kind {
            (self.on)(Streamed::Call { tool: name.clone() });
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
        match part.kind {
            _ if text.is_empty() => {}
            Kind::Text => (self.on)(Streamed::Text(text)),
            Kind::Thinking => (self.on)(Streamed::Thinking(text)),
            Kind::Call { .. } => (self.on)(Streamed::Arguments(text.len())),
        }
    }

    pub fn count(&mut self, usage: Usage) {
        self.usage = usage;
        (self.on)(Streamed::Usage(usage));
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn part(&mut self, slot: Slot) -> &mut Part {
        &mut self.parts[slot.0]
    }

    /// Voids every slot, so it comes last.
    pub fn put_first(&mut self, slot: Slot) {
        self.parts[..=slot.0].rotate_right(1);
    }

    pub fn check_limits(&self) -> Result<(), Fault> {
        if self.size > MAX_REPLY_MIB << 20 {
            Err(Fault::oversized(format!("a reply of more than {MAX_REPLY_MIB} MiB")))
        } else if self.parts.len() > MAX_PARTS {
            Err(Fault::oversized(format!("a reply of more than {MAX_PARTS} parts")))
        } else {
            Ok(())
        }
    }

    pub fn finish(self) -> Result<Answer, Fault> {
        if let Some(refusal) = self.refusal {
            return Err(refusal);
        }
        let stop = self.stop.ok_or_else(Fault::cut)?;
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

/// Cut JSON is never closed: half a command is another command.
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
