//! Standard input and output, as a line of JSON for each message. Control requests go both ways.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::io::BufReader;
use tokio::sync::{mpsc, oneshot};

use super::{print_json, print_stderr};
use crate::protocol::Program;
use crate::sys::lines::read_line;
use crate::sys::{lock, text};

const MAX_LINE_MIB: u64 = 64;

pub struct Link {
    /// Our requests that wait for a response, by id. `None` once the input has ended.
    waiting: Mutex<Option<HashMap<String, oneshot::Sender<Value>>>>,
    last_id: AtomicU64,
}

/// All that the program sends but its responses.
pub type Inbox = mpsc::UnboundedReceiver<Value>;

impl Link {
    pub fn open() -> (Arc<Self>, Inbox) {
        let link = Arc::new(Self { waiting: Mutex::new(Some(HashMap::new())), last_id: AtomicU64::new(0) });
        let (sender, inbox) = mpsc::unbounded_channel();
        tokio::spawn(link.clone().read(sender));
        (link, inbox)
    }

    async fn read(self: Arc<Self>, inbox: mpsc::UnboundedSender<Value>) {
        let mut input = BufReader::new(tokio::io::stdin());
        while let Ok((line, is_whole)) = read_line(&mut input, MAX_LINE_MIB << 20).await
            && !line.is_empty()
        {
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_start_matches('\u{feff}').trim();
            match line.parse::<Value>() {
                _ if line.is_empty() => {}
                _ if !is_whole => reject(&format!("it is over {MAX_LINE_MIB} MiB")),
                Err(error) => reject(&format!("it is not JSON ({error}): {}", text::one_line(line, 80))),
                Ok(mut message) if message["type"] == "control_response" => self.deliver(message["response"].take()),
                Ok(message) => drop(inbox.send(message)),
            }
        }
        *lock(&self.waiting) = None;
    }

    fn deliver(&self, response: Value) {
        let Some(id) = response["request_id"].as_str() else { return reject("its `response` has no `request_id`") };
        // One that was withdrawn may still be answered.
        if let Some(sender) = lock(&self.waiting).as_mut().and_then(|waiting| waiting.remove(id)) {
            let _ = sender.send(response);
        }
    }
}

#[async_trait]
impl Program for Link {
    async fn call(&self, request: Value) -> Result<Value> {
        const GONE: &str = "the program has closed longrein's standard input";
        let id = format!("longrein-{}", self.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let (sender, response) = oneshot::channel();
        lock(&self.waiting).as_mut().context(GONE)?.insert(id.clone(), sender);
        print_json(&json!({ "type": "control_request", "request_id": id, "request": request }));
        let _guard = WithdrawGuard { link: self, id };
        let mut response = response.await.ok().context(GONE)?;
        if response["subtype"] != "success" {
            bail!("{}", text::one_line(response["error"].as_str().unwrap_or("the response is not a success"), 500));
        }
        Ok(response["response"].take())
    }
}

struct WithdrawGuard<'a> {
    link: &'a Link,
    id: String,
}

impl Drop for WithdrawGuard<'_> {
    fn drop(&mut self) {
        if lock(&self.link.waiting).as_mut().and_then(|waiting| waiting.remove(&self.id)).is_some() {
            print_json(&json!({ "type": "control_cancel_request", "request_id": self.id }));
        }
    }
}

/// Answers a control request of the program's.
pub fn respond(message: &Value, outcome: Result<Value>) {
    let id = &message["request_id"];
    let response = match outcome {
        Ok(response) => json!({ "subtype": "success", "request_id": id, "response": response }),
        Err(error) => json!({ "subtype": "error", "request_id": id, "error": format!("{error:#}") }),
    };
    print_json(&json!({ "type": "control_response", "response": response }));
}

/// For a message that has no id to answer by.
pub fn reject(cause: &str) {
    let text = format!("A line of standard input was ignored: {cause}.");
    print_stderr(&format!("longrein: {text}"));
    print_json(&json!({ "type": "system", "subtype": "input_error", "error": text }));
}
