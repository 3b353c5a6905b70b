//! The protocol on a Unix socket, as one line of JSON for each frame.
//!
//! The client starts with its version. Each later frame of the client's has an id, which the server's frames repeat.
//! The server writes the events that are ready before each response, which keeps the order that `Transport` promises.

mod connect;
mod serve;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

pub use connect::connect;
pub use serve::serve;

use crate::protocol::{Cursor, Event, Request, RequestError, Response, SessionId};

/// Above the diff of a whole workspace.
const MAX_FRAME_BYTES: u64 = 1 << 30;

type FrameId = u64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ClientFrame {
    Hello {
        version: String,
    },
    Request {
        id: FrameId,
        session: Option<SessionId>,
        request: Request,
    },
    /// Answered with `Done` after the events that are ready by then.
    Subscribe {
        id: FrameId,
        session: SessionId,
        cursor: Cursor,
    },
    Unsubscribe {
        id: FrameId,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ServerFrame {
    Response {
        id: FrameId,
        result: Result<Response, RequestError>,
    },
    Event {
        id: FrameId,
        event: Event,
    },
    EndOfEvents {
        id: FrameId,
    },
    /// The server closes the connection, for this reason.
    Refused(String),
}

struct FrameReader {
    socket: BufReader<OwnedReadHalf>,
    /// What has come of the next frame.
    line: Vec<u8>,
}

struct FrameWriter(BufWriter<OwnedWriteHalf>);

fn split(socket: UnixStream) -> (FrameReader, FrameWriter) {
    let (reader, writer) = socket.into_split();
    (FrameReader { socket: BufReader::new(reader), line: Vec::new() }, FrameWriter(BufWriter::new(writer)))
}

impl FrameReader {
    /// `None` once the other end has closed the connection. It is cancel-safe.
    async fn read<F: DeserializeOwned>(&mut self) -> Result<Option<F>> {
        let remaining = MAX_FRAME_BYTES - self.line.len() as u64;
        (&mut self.socket).take(remaining).read_until(b'\n', &mut self.line).await?;
        let line = std::mem::take(&mut self.line);
        if line.is_empty() {
            return Ok(None);
        }
        ensure!(line.ends_with(b"\n"), "a frame is cut short, or over {} MiB", MAX_FRAME_BYTES >> 20);
        Ok(Some(serde_json::from_slice(&line)?))
    }
}

impl FrameWriter {
    async fn write(&mut self, frame: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(frame)?;
        line.push(b'\n');
        Ok(self.0.write_all(&line).await?)
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush().await?)
    }
}
