//! A device that is no browser, so that a test decides on every frame.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;
use snow::{Builder, TransportState};
use tokio_tungstenite::tungstenite::Message;

use crate::support::*;

const KNOWN: &str = "Noise_IK_25519_AESGCM_SHA256";
const PAIRING: &str = "Noise_IKpsk1_25519_AESGCM_SHA256";

#[derive(Clone)]
pub struct Device {
    pub secret: [u8; 32],
    port: u16,
    room: String,
    host_key: Vec<u8>,
    private_key: Vec<u8>,
}

pub struct Connection {
    pub code: String,
    socket: WebSocket,
    state: TransportState,
}

impl Device {
    pub fn new(link: &str, port: u16) -> Self {
        let parts: Vec<_> = link.split_once("#pair=").unwrap().1.split('.').collect();
        let bytes = |part: usize| URL_SAFE_NO_PAD.decode(parts[part]).unwrap();
        let secret = bytes(2).try_into().unwrap();
        Self { secret, port, room: parts[0].to_owned(), host_key: bytes(1), private_key: Vec::new() }.with_other_key()
    }

    pub fn with_other_key(&self) -> Self {
        Self { private_key: Builder::new(KNOWN.parse().unwrap()).generate_keypair().unwrap().private, ..self.clone() }
    }

    /// `None` if the handshake gets no answer.
    pub fn connect(&self, is_pairing: bool) -> Option<Connection> {
        let mut joined = None;
        eventually("the session waits in its room", || {
            joined = web_socket(self.port, &format!("/rooms/{}/device", self.room)).ok();
            joined.is_some()
        });
        let mut socket = joined?;
        let builder = match is_pairing {
            true => Builder::new(PAIRING.parse().unwrap()).psk(1, &self.secret).unwrap(),
            false => Builder::new(KNOWN.parse().unwrap()),
        };
        let prologue = format!("longrein 1 {}", self.room);
        let builder = builder.local_private_key(&self.private_key).unwrap().remote_public_key(&self.host_key).unwrap();
        let mut handshake = builder.prologue(prologue.as_bytes()).unwrap().build_initiator().unwrap();
        let mut buffer = [0; 256];
        let length = handshake.write_message(&[], &mut buffer).unwrap();
        socket.send(Message::binary([&[u8::from(is_pairing)], &buffer[..length]].concat())).ok()?;
        handshake.read_message(&next_frame(&mut socket)?, &mut buffer).unwrap();
        let code = format!("{:04}", u32::from_be_bytes(*handshake.get_handshake_hash().first_chunk()?) % 10_000);
        let mut connection = Connection { code, socket, state: handshake.into_transport_mode().unwrap() };
        connection.send(&json!({"type": "hello", "name": "My phone"}));
        Some(connection)
    }

    pub fn admitted(&self) -> Connection {
        let mut connection = self.connect(false).unwrap();
        assert_eq!(connection.receive().unwrap()["type"], "admitted");
        connection
    }
}

impl Connection {
    pub fn seal(&mut self, message: &Value) -> Vec<u8> {
        let plain = format!("\0{message}");
        let mut frame = vec![0; plain.len() + 16];
        self.state.write_message(plain.as_bytes(), &mut frame).unwrap();
        frame
    }

    /// The other side may have closed by now.
    pub fn send_frame(&mut self, frame: Vec<u8>) {
        drop(self.socket.send(Message::binary(frame)));
    }

    pub fn send(&mut self, message: &Value) {
        let frame = self.seal(message);
        self.send_frame(frame);
    }

    /// `None` once the connection is closed.
    pub fn receive(&mut self) -> Option<Value> {
        let frame = next_frame(&mut self.socket)?;
        let mut plain = vec![0; frame.len()];
        let length = self.state.read_message(&frame, &mut plain).unwrap();
        Some(serde_json::from_slice(&plain[1..length]).unwrap())
    }

    pub fn get(&mut self, path: &str) -> (u64, String) {
        self.exchange(&json!({"type": "get", "id": 1, "path": path}))
    }

    pub fn post(&mut self, path: &str, key: &str, body: &Value) -> (u64, String) {
        self.exchange(&json!({"type": "post", "id": 1, "path": path, "key": key, "body": body.to_string()}))
    }

    fn exchange(&mut self, request: &Value) -> (u64, String) {
        self.send(request);
        let status = self.receive().unwrap()["status"].as_u64().unwrap();
        (status, std::iter::from_fn(|| self.receive().unwrap()["text"].as_str().map(str::to_owned)).collect())
    }
}
