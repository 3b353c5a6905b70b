//! The steps of a script: what the model says, and what goes wrong on the way.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::Value;
pub use serde_json::json;

use super::{WAIT_TIMEOUT, lock};

/// What [`done`] says.
pub const DONE: &str = "That is all.";

#[derive(Clone, Default)]
pub struct Reply {
    pub(super) thinking: String,
    pub(super) text: String,
    /// Each tool's name, and its arguments as they go on the wire.
    pub(super) calls: Vec<(String, String)>,
    pub(super) truncated: bool,
    pub(super) input_tokens: Option<usize>,
    pub(super) status: Option<u16>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Option<Vec<u8>>,
    pub(super) delta_chars: Option<usize>,
    pub(super) pace: Option<Duration>,
    pub(super) split: Option<usize>,
    pub(super) cut: Option<usize>,
    pub(super) stall: Option<(usize, Gate)>,
    pub(super) before: Option<Arc<dyn Fn() + Send + Sync>>,
}

pub fn say(text: impl Into<String>) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

pub fn done() -> Reply {
    say(DONE)
}

/// Arguments given as a JSON string are sent as that text, however malformed.
pub fn call(tool: &str, arguments: Value) -> Reply {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    Reply { calls: vec![(tool.to_owned(), arguments)], ..Reply::default() }
}

pub fn bash(command: &str) -> Reply {
    call("Bash", json!({"command": command}))
}

pub fn read(path: &str) -> Reply {
    call("Read", json!({"file_path": path}))
}

pub fn write(path: &str, content: &str) -> Reply {
    call("Write", json!({"file_path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

/// An HTTP error, in the shape that the request's dialect gives one.
pub fn status(code: u16) -> Reply {
    Reply { status: Some(code), text: "a scripted failure".into(), ..Reply::default() }
}

/// These very bytes as the stream.
pub fn raw(body: impl Into<Vec<u8>>) -> Reply {
    Reply::default().body(body)
}

impl Reply {
    /// Adds the text and calls of `other` to this reply.
    pub fn and(mut self, other: Self) -> Self {
        self.text += &other.text;
        self.calls.extend(other.calls);
        self
    }

    pub fn thinking(self, text: &str) -> Self {
        Self { thinking: text.into(), ..self }
    }

    /// Stops for lack of output tokens.
    pub fn truncated(self) -> Self {
        Self { truncated: true, ..self }
    }

    /// Reports this usage, in place of a quarter of the request's bytes.
    pub fn input_tokens(self, count: usize) -> Self {
        Self { input_tokens: Some(count), ..self }
    }

    /// The message of a [`status`].
    pub fn message(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    pub fn delta_chars(self, count: usize) -> Self {
        Self { delta_chars: Some(count), ..self }
    }

    /// Leaves this long between writes.
    pub fn paced(self, gap: Duration) -> Self {
        Self { pace: Some(gap), ..self }
    }

    /// Writes so many bytes at a time, cutting lines and characters in two.
    pub fn split(self, bytes: usize) -> Self {
        Self { split: Some(bytes), ..self }
    }

    /// Drops the connection after so many pieces of thinking, text or arguments, or else just before the end.
    pub fn cut(self, deltas: usize) -> Self {
        Self { cut: Some(deltas), ..self }
    }

    /// Falls silent at the place where [`cut`](Self::cut) would cut, until the gate opens.
    pub fn stall(self, deltas: usize, gate: &Gate) -> Self {
        Self { stall: Some((deltas, gate.clone())), ..self }
    }

    /// Runs when the request has arrived, as a user working beside the agent would.
    pub fn before(self, act: impl Fn() + Send + Sync + 'static) -> Self {
        Self { before: Some(Arc::new(act)), ..self }
    }
}

/// Holds a thread until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *lock(&self.0.0) = true;
        self.0.1.notify_all();
    }

    /// Outlasts every other wait, so that a test cannot pass by a gate giving way.
    pub fn pass(&self) {
        drop(self.0.1.wait_timeout_while(lock(&self.0.0), WAIT_TIMEOUT * 10, |open| !*open));
    }
}
