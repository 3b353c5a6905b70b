//! The program's side of `--input-format stream-json`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

use super::{BINARY, Provider, Scene, WAIT_TIMEOUT, eventually};

pub struct Driver {
    pub provider: Provider,
    /// Every message that has been read.
    pub seen: Vec<Value>,
    child: Child,
    lines: mpsc::Receiver<String>,
}

impl Driver {
    pub fn start(scene: &Scene, script: impl Into<Provider>, flags: &[&str]) -> Self {
        let provider = script.into();
        let mut command = scene.program(BINARY, &provider);
        command.args(["--input-format=stream-json", "--output-format=stream-json"]).args(scene.with_usual(flags));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the binary starts");
        let output = BufReader::new(child.stdout.take().expect("the output is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { provider, seen: Vec::new(), child, lines }
    }

    pub fn send(&self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_ref().expect("the input is open"), "{line}").expect("it reads its input");
    }

    pub fn prompt(&self, content: impl Into<Value>) {
        self.send(json!({"type": "user", "message": {"role": "user", "content": content.into()}}));
    }

    #[track_caller]
    pub fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line =
                self.lines.recv_timeout(WAIT_TIMEOUT).unwrap_or_else(|error| panic!("{error}: {:#?}", self.seen));
            let message: Value = line.parse().expect("nothing but JSON is printed");
            self.seen.push(message.clone());
            if wanted(&message) {
                return message;
            }
        }
    }

    #[track_caller]
    pub fn next(&mut self, kind: &str) -> Value {
        self.until(|message| message["type"] == kind)
    }

    /// Sends a control request, and returns the body of its response.
    #[track_caller]
    pub fn control(&mut self, request: Value) -> Value {
        self.send(json!({"type": "control_request", "request_id": "asked", "request": request}));
        self.next("control_response")["response"].take()
    }

    pub fn respond(&self, asked: &Value, response: Value) {
        let response = json!({"subtype": "success", "request_id": asked["request_id"], "response": response});
        self.send(json!({"type": "control_response", "response": response}));
    }

    /// Ends its input, and returns the exit code.
    pub fn finish(&mut self) -> i32 {
        self.child.stdin = None;
        eventually("it ends", || matches!(self.child.try_wait(), Ok(Some(_))));
        self.child.wait().ok().and_then(|status| status.code()).unwrap_or(-1)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
