//! The encrypted channel to a device. `assets/dashboard/noise.js` is its other end.
//!
//! The device starts with a byte that says whether it is pairing, and the first message of Noise IK, with the link's
//! secret mixed in if it is. That message can be replayed, so it carries nothing. After the answer, each frame is one
//! Noise message: a byte that says whether more follows, and a part of a JSON text. Nonces count the frames, so one that
//! is changed, repeated, dropped or out of order fails to decrypt.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SecureRandom, SystemRandom};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use snow::{Builder, TransportState};

const KNOWN: &str = "Noise_IK_25519_AESGCM_SHA256";
const PAIRING: &str = "Noise_IKpsk1_25519_AESGCM_SHA256";
const PROLOGUE: &str = "longrein 1 ";
const PART_BYTES: usize = 60_000;
const TAG_BYTES: usize = 16;
/// Above the largest body, as a JSON string.
const MAX_MESSAGE_BYTES: usize = 20 << 20;
/// Enough to say who it is.
const MAX_STRANGERS_MESSAGE_BYTES: usize = 1 << 10;

pub type Secret = [u8; 32];

/// In base64.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyPair {
    private: String,
    pub public: String,
}

pub struct Channel {
    /// The device's public key, in base64.
    pub device_key: String,
    pub is_pairing: bool,
    /// Four digits that both ends can show.
    pub code: String,
    /// Until then it takes only small messages.
    pub is_admitted: bool,
    state: TransportState,
    unfinished: Vec<u8>,
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).ok().context("the system gives no random numbers")?;
    Ok(bytes)
}

impl KeyPair {
    pub fn generate() -> Result<Self> {
        let pair = Builder::new(KNOWN.parse()?).generate_keypair()?;
        Ok(Self { private: encode(pair.private), public: encode(pair.public) })
    }
}

impl Channel {
    /// Also returns the frame to answer with.
    pub fn accept(first: &[u8], host: &KeyPair, room: &str, secret: Option<Secret>) -> Result<(Self, Vec<u8>)> {
        let (builder, message, secret) = match (first.split_first(), &secret) {
            (Some((0, message)), _) => (Builder::new(KNOWN.parse()?), message, None),
            (Some((1, message)), Some(secret)) => {
                (Builder::new(PAIRING.parse()?).psk(1, secret)?, message, Some(secret))
            }
            _ => bail!("the link is used or has expired"),
        };
        let private = URL_SAFE_NO_PAD.decode(&host.private)?;
        let prologue = format!("{PROLOGUE}{room}");
        let mut handshake = builder.local_private_key(&private)?.prologue(prologue.as_bytes())?.build_responder()?;
        let mut buffer = vec![0; first.len().max(128)];
        ensure!(handshake.read_message(message, &mut buffer)? == 0, "the first message must be empty");
        let length = handshake.write_message(&[], &mut buffer)?;
        buffer.truncate(length);
        let hash = handshake.get_handshake_hash().first_chunk().copied().context("there is no hash")?;
        let channel = Self {
            device_key: encode(handshake.get_remote_static().context("the device sent no key")?),
            is_pairing: secret.is_some(),
            code: format!("{:04}", u32::from_be_bytes(hash) % 10_000),
            is_admitted: false,
            state: handshake.into_transport_mode()?,
            unfinished: Vec::new(),
        };
        Ok((channel, buffer))
    }

    pub fn seal(&mut self, message: &impl Serialize) -> Result<Vec<Vec<u8>>> {
        let text = serde_json::to_vec(message)?;
        let count = text.len().div_ceil(PART_BYTES);
        let frame = |(index, part): (usize, &[u8])| {
            let plain = [&[u8::from(index + 1 < count)], part].concat();
            let mut frame = vec![0; plain.len() + TAG_BYTES];
            self.state.write_message(&plain, &mut frame)?;
            Ok(frame)
        };
        text.chunks(PART_BYTES).enumerate().map(frame).collect()
    }

    /// `None` until the last frame of a message. After an error, the connection must be closed.
    pub fn open<T: DeserializeOwned>(&mut self, frame: &[u8]) -> Result<Option<T>> {
        let mut plain = vec![0; frame.len()];
        let length = self.state.read_message(frame, &mut plain)?;
        let (more, part) = plain[..length].split_first().context("a frame is empty")?;
        self.unfinished.extend(part);
        let limit = if self.is_admitted { MAX_MESSAGE_BYTES } else { MAX_STRANGERS_MESSAGE_BYTES };
        ensure!(self.unfinished.len() <= limit, "a message is over {limit} bytes");
        Ok((*more == 0).then(|| serde_json::from_slice(&std::mem::take(&mut self.unfinished))).transpose()?)
    }
}
