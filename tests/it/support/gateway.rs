//! A real gateway, and plain WebSockets to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};

use super::{BINARY, Terminal, WAIT_TIMEOUT};

pub type WebSocket = tungstenite::WebSocket<TcpStream>;

/// Killed when dropped.
pub struct Gateway {
    pub port: u16,
    child: Child,
}

impl Gateway {
    pub fn start(flags: &[&str]) -> Self {
        Self::of(BINARY, flags)
    }

    pub fn of(program: &str, flags: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(["gateway", "--listen=127.0.0.1:0"]).args(flags).env_clear().stdout(Stdio::piped());
        let mut child = command.spawn().expect("the gateway starts");
        let mut address = String::new();
        BufReader::new(child.stdout.take().expect("a pipe")).read_line(&mut address).expect("a first line");
        let port = address.trim().strip_prefix("ws://127.0.0.1:").and_then(|port| port.parse().ok());
        Self { port: port.expect("an address"), child }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The flag that has a session use it.
    pub fn flag(&self) -> String {
        format!("--set=gateway.url=ws://127.0.0.1:{}", self.port)
    }

    /// `side` is `host` or `device`.
    pub fn join(&self, room: &str, side: &str) -> Result<WebSocket, String> {
        web_socket(self.port, &format!("/rooms/{room}/{side}"))
    }

    /// The whole response.
    pub fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).expect("the gateway listens");
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).expect("a request");
        let mut response = String::new();
        stream.read_to_string(&mut response).expect("a response");
        response
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

pub fn web_socket(port: u16, path: &str) -> Result<WebSocket, String> {
    let stream = TcpStream::connect(("127.0.0.1", port)).map_err(|error| error.to_string())?;
    stream.set_nodelay(true).and_then(|()| stream.set_read_timeout(Some(WAIT_TIMEOUT))).expect("socket options");
    let config = WebSocketConfig::default().read_buffer_size(4 << 10);
    let connected =
        tungstenite::client::client_with_config(format!("ws://127.0.0.1:{port}{path}"), stream, Some(config));
    connected.map(|(socket, _)| socket).map_err(|error| error.to_string())
}

/// `None` once the socket is closed.
#[track_caller]
pub fn next_frame(socket: &mut WebSocket) -> Option<Vec<u8>> {
    loop {
        match socket.read() {
            Ok(Message::Binary(frame)) => return Some(frame.into()),
            Ok(Message::Ping(_)) => {}
            Err(tungstenite::Error::Io(error)) if error.kind() == std::io::ErrorKind::WouldBlock => {
                panic!("nothing came")
            }
            _ => return None,
        }
    }
}

impl Terminal {
    /// Types `command`, and copies the link that it shows.
    pub fn pairing_link(&self, command: &str) -> String {
        self.submit(command).wait_for("copy the link");
        let since = self.output().len();
        self.send(super::key::ENTER).wait_output(since, "\x1b]52;c;");
        let pattern = regex::bytes::Regex::new(r"\x1b\]52;c;([\w+/=]+)[\x07\x1b]").expect("a pattern");
        super::eventually("the link is whole", || pattern.is_match(&self.output()[since..]));
        let output = self.output();
        let copied = pattern.captures(&output[since..]).expect("a link");
        String::from_utf8_lossy(&base64::engine::general_purpose::STANDARD.decode(&copied[1]).expect("base64"))
            .into_owned()
    }
}
