//! The WebSocket to a gateway.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use reqwest::{StatusCode, Upgraded, Url};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::sys::http::Http;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A gateway pings three times as often.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(90);
const MAX_FRAME_BYTES: usize = 65_535;

pub struct Socket(WebSocketStream<Upgraded>);

/// The gateway's address as that of a web server, with a slash at its end.
pub fn web_address(written: &str) -> Result<Url> {
    let url = Url::parse(&format!("{}/", written.trim().trim_end_matches('/'))).ok();
    let url = url.filter(|url| matches!(url.scheme(), "ws" | "wss" | "http" | "https") && url.query().is_none());
    let url = url.context("gateway.url must be an address such as wss://relay.example.com")?;
    Ok(url.as_str().strip_prefix("ws").map_or(url.to_string(), |rest| format!("http{rest}")).parse()?)
}

impl Socket {
    pub async fn connect(http: &Http, gateway: &Url, room: &str) -> Result<Self> {
        let url = gateway.join(&format!("rooms/{room}/host"))?;
        let request =
            http.upgrading_client(&url).await?.get(url).header("connection", "upgrade").header("upgrade", "websocket");
        let request = request.header("sec-websocket-version", "13").header("sec-websocket-key", generate_key());
        let response = timeout(CONNECT_TIMEOUT, request.send()).await?.map_err(reqwest::Error::without_url)?;
        ensure!(response.status() == StatusCode::SWITCHING_PROTOCOLS, "it answers {}", response.status());
        let config =
            WebSocketConfig::default().max_message_size(Some(MAX_FRAME_BYTES)).max_frame_size(Some(MAX_FRAME_BYTES));
        Ok(Self(WebSocketStream::from_raw_socket(response.upgrade().await?, Role::Client, Some(config)).await))
    }

    /// `None` for a ping. It is cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        match timeout(SILENCE_TIMEOUT, self.0.next()).await?.context("the gateway has closed the connection")?? {
            Message::Binary(frame) => Ok(Some(frame)),
            Message::Ping(_) | Message::Pong(_) => Ok(None),
            other => bail!("the gateway has closed the connection: {other}"),
        }
    }

    pub async fn send(&mut self, frame: Vec<u8>) -> Result<()> {
        Ok(timeout(SILENCE_TIMEOUT, self.0.send(Message::Binary(frame.into()))).await??)
    }
}
