//! `--include-partial-messages`: a reply as it streams, in the events of the Messages API, whatever the provider.

use serde_json::{Value, json};

use super::json::{stop_reason, usage};
use crate::protocol::{Body, Live, ModelName, Record};

/// One agent's reply in progress.
#[derive(Default)]
pub struct PartialReply {
    has_started: bool,
    /// The type of the open block.
    open: Option<&'static str>,
    index: usize,
}

impl PartialReply {
    pub fn events(&mut self, body: &Body, model: Option<&ModelName>) -> Vec<Value> {
        let mut events = Vec::new();
        match body {
            Body::Live(Live::Text(text)) => self.delta("text", text, model, &mut events),
            Body::Live(Live::Thinking(text)) => self.delta("thinking", text, model, &mut events),
            Body::Live(Live::Restarted) if self.has_started => self.finish(&mut events),
            Body::Committed(entry) if let Record::Reply(reply) = &entry.record => {
                self.start(Some(&reply.metrics.model), &mut events);
                // Arguments are not passed on until they are whole.
                for call in reply.calls() {
                    self.open_block(
                        "tool_use",
                        json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": {} }),
                        &mut events,
                    );
                    let delta = json!({ "type": "input_json_delta", "partial_json": Value::from(call.input.clone()).to_string() });
                    events.push(json!({ "type": "content_block_delta", "index": self.index, "delta": delta }));
                }
                self.close_block(&mut events);
                let delta = json!({ "stop_reason": stop_reason(reply), "stop_sequence": null });
                events.push(json!({ "type": "message_delta", "delta": delta, "usage": usage(reply.metrics.usage) }));
                self.finish(&mut events);
            }
            _ => {}
        }
        events
    }

    fn delta(&mut self, kind: &'static str, text: &str, model: Option<&ModelName>, events: &mut Vec<Value>) {
        self.start(model, events);
        if self.open != Some(kind) {
            self.open_block(kind, json!({ "type": kind, kind: "" }), events);
        }
        let delta = json!({ "type": format!("{kind}_delta"), kind: text });
        events.push(json!({ "type": "content_block_delta", "index": self.index, "delta": delta }));
    }

    fn start(&mut self, model: Option<&ModelName>, events: &mut Vec<Value>) {
        if !std::mem::replace(&mut self.has_started, true) {
            let id = format!("msg_{}", uuid::Uuid::new_v4().simple());
            let counts = usage(Default::default());
            let message = json!({ "id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": counts });
            events.push(json!({ "type": "message_start", "message": message }));
        }
    }

    fn open_block(&mut self, kind: &'static str, block: Value, events: &mut Vec<Value>) {
        self.close_block(events);
        self.open = Some(kind);
        events.push(json!({ "type": "content_block_start", "index": self.index, "content_block": block }));
    }

    fn close_block(&mut self, events: &mut Vec<Value>) {
        if self.open.take().is_some() {
            events.push(json!({ "type": "content_block_stop", "index": self.index }));
            self.index += 1;
        }
    }

    fn finish(&mut self, events: &mut Vec<Value>) {
        self.close_block(events);
        events.push(json!({ "type": "message_stop" }));
        *self = Self::default();
    }
}
