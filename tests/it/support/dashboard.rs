//! A client of the dashboard that speaks plain HTTP, so that a test decides on every header.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::Value;

use super::{BINARY, Provider, Scene, Terminal, WAIT_TIMEOUT};

pub struct Dashboard {
    pub port: u16,
    pub token: String,
    /// `longrein dashboard`, which is killed when this is dropped.
    server: Option<(Child, Provider)>,
}

impl Dashboard {
    pub fn serve(scene: &Scene) -> Self {
        let (provider, mut first_line) = (Provider::new([]), String::new());
        let mut command = scene.program(BINARY, &provider);
        let mut child = command.arg("dashboard").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("a start");
        BufReader::new(child.stdout.take().expect("a pipe")).read_line(&mut first_line).expect("a first line");
        let (port, token) = address_in(&first_line).expect("an address");
        Self { port, token, server: Some((child, provider)) }
    }

    /// Types `/dashboard`.
    pub fn of(terminal: &Terminal) -> Self {
        terminal.submit("/dashboard").wait_until("the address shows", |screen| address_in(screen).is_some());
        let (port, token) = address_in(&terminal.text()).expect("an address");
        Self { port, token, server: None }
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    /// The headers of a request that is let in.
    pub fn credentials(&self) -> String {
        format!("Host: 127.0.0.1:{}\r\nAuthorization: Bearer {}\r\n", self.port, self.token)
    }

    /// In HTTP/1.0, so that the answer comes without chunks and ends with the connection.
    pub fn open(&self, request: &str, headers: &str, body: &str) -> BufReader<TcpStream> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).expect("the dashboard listens");
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).expect("a timeout");
        let about = format!("Content-Type: application/json\r\nContent-Length: {}\r\n", body.len());
        // A request may be refused before all of it is sent.
        drop(stream.write_all(format!("{request} HTTP/1.0\r\n{headers}{about}\r\n{body}").as_bytes()));
        BufReader::new(stream)
    }

    /// The status, and the whole answer with its headers.
    pub fn ask(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        let mut bytes = Vec::new();
        drop(self.open(request, headers, body).read_to_end(&mut bytes));
        let answer = String::from_utf8_lossy(&bytes).into_owned();
        (answer.split(' ').nth(1).and_then(|status| status.parse().ok()).expect("a status"), answer)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let (status, answer) = self.ask(&format!("GET {path}"), &self.credentials(), "");
        assert_eq!(status, 200, "{answer}");
        answer.split_once("\r\n\r\n").expect("a body").1.to_owned()
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        self.get(path).parse().expect("JSON")
    }

    pub fn post(&self, path: &str, body: &Value) -> u16 {
        self.ask(&format!("POST {path}"), &self.credentials(), &body.to_string()).0
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.server {
            drop(child.kill().and_then(|()| child.wait()));
        }
    }
}

fn address_in(text: &str) -> Option<(u16, String)> {
    let pattern = regex::Regex::new(r"http://127\.0\.0\.1:(\d+)/\?token=(\w{32})").expect("a pattern");
    let found = pattern.captures(text)?;
    Some((found[1].parse().ok()?, found[2].to_owned()))
}

/// Stores the log `tests/fixtures/session-1.jsonl` as a session, with times that are `number`'s own. Returns its path.
pub fn store_session(scene: &Scene, project: &str, number: usize, change: impl Fn(String) -> String) -> String {
    let log = include_str!("../../fixtures/session-1.jsonl").replace("Z\"", &format!(".{number:06}Z\""));
    let path = format!("~/.local/share/longrein/projects/{project}-0123456789ab/sessions/{number:08}/lead.jsonl");
    scene.file(&path, change(log));
    path
}
