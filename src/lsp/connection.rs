//! JSON-RPC with one server, over its standard streams.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::problems::Diagnostic;
use super::{ServerProcess, path_of};
use crate::sys::{lock, text};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: u64 = 4 << 10;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// More than either within the period is a flood.
const FLOOD_PERIOD: Duration = Duration::from_secs(10);
const FLOOD_MESSAGES: usize = 20_000;
const FLOOD_BYTES: usize = 64 << 20;
const MAX_REPORTED_FILES: usize = 5_000;
const ERROR_OUTPUT_BYTES: usize = 8 << 10;
/// The codes with which a server asks for a request to be sent again: it was cancelled, or the content changed.
const TRY_AGAIN: [i64; 3] = [-32800, -32801, -32802];
const RETRY_DELAY: Duration = Duration::from_millis(50);

/// Dropping it kills the server.
pub struct Connection {
    shared: Arc<Shared>,
    last_id: AtomicU64,
    _stop: tokio_util::sync::DropGuard,
}

struct Shared {
    outgoing: mpsc::UnboundedSender<Value>,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    reports: watch::Sender<Reports>,
}

/// What the server has said without being asked.
#[derive(Default)]
pub struct Reports {
    pub published: HashMap<PathBuf, Published>,
    /// How often it has published, for any file.
    pub count: u64,
    /// The tokens of the work that it has announced and not finished.
    pub busy: HashSet<String>,
    /// Why the connection has ended.
    pub failure: Option<String>,
}

pub struct Published {
    pub version: Option<i64>,
    /// [`Reports::count`] once this had come.
    pub count: u64,
    pub errors: Vec<Diagnostic>,
}

/// The server answered with an error, and is otherwise well.
#[derive(Debug, thiserror::Error)]
#[error("The language server says: {0}")]
pub struct Declined(String);

/// A token in [`Reports::busy`], for rust-analyzer's own way to say that it is loading.
pub const LOADING: &str = "loading";

impl Connection {
    pub fn open(ServerProcess { stdin, stdout, mut stderr, handle }: ServerProcess) -> Self {
        let (outgoing, queue) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared { outgoing, waiting: Mutex::default(), reports: watch::Sender::default() });
        let stop = CancellationToken::new();
        let served = shared.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let mut said = Vec::new();
            let ended = tokio::select! {
                ended = served.read(stdout) => ended,
                ended = write(stdin, queue) => ended,
                ended = async {
                    read_errors(&mut stderr, &mut said).await?;
                    std::future::pending().await
                } => ended,
            };
            drop(handle);
            let _ = timeout(RETRY_DELAY, read_errors(&mut stderr, &mut said)).await;
            let said = String::from_utf8_lossy(&said);
            let mut lines = said.lines().filter(|line| !line.trim().is_empty());
            let last_words = lines.clone().find(|line| line.to_lowercase().contains("error")).or(lines.next_back());
            let why = ended.err().map_or("it stopped".to_owned(), |error| error.to_string());
            let failure = last_words.map_or(why.clone(), |line| format!("{why} ({})", text::one_line(line, 200)));
            served.reports.send_modify(|reports| reports.failure = Some(failure));
            lock(&served.waiting).clear();
        }));
        Self { shared, last_id: AtomicU64::new(0), _stop: stop.drop_guard() }
    }

    pub fn reports(&self) -> &watch::Sender<Reports> {
        &self.shared.reports
    }

    pub fn check(&self) -> Result<()> {
        self.reports().borrow().failure.clone().map_or(Ok(()), |failure| Err(anyhow!(failure)))
    }

    pub fn notify(&self, method: &str, parameters: Value) {
        self.shared.send(json!({ "method": method, "params": parameters }));
    }

    /// An error other than [`Declined`] means that the server is of no more use.
    pub async fn request(&self, method: &str, parameters: Value) -> Result<Value> {
        let asking = async {
            loop {
                let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
                let (sender, receiver) = oneshot::channel();
                lock(&self.shared.waiting).insert(id, sender);
                self.check()?;
                self.shared.send(json!({ "id": id, "method": method, "params": parameters }));
                let Ok(mut response) = receiver.await else { return self.check().map(|()| Value::Null) };
                match response.get("error").filter(|error| !error.is_null()) {
                    None => return Ok(response["result"].take()),
                    Some(error) if TRY_AGAIN.iter().any(|code| error["code"] == *code) => sleep(RETRY_DELAY).await,
                    Some(error) => bail!(Declined(text::one_line(error["message"].as_str().unwrap_or("no"), 400))),
                }
            }
        };
        timeout(REQUEST_TIMEOUT, asking).await.map_err(|_| anyhow!("it did not answer within {REQUEST_TIMEOUT:?}"))?
    }
}

impl Shared {
    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // If the connection has ended, the next request says why.
        let _ = self.outgoing.send(message);
    }

    async fn read(&self, stdout: pipe::Receiver) -> Result<()> {
        let mut reader = BufReader::new(stdout);
        let mut traffic = Traffic::new();
        while let Some(length) = read_header(&mut reader).await? {
            ensure!(length <= MAX_MESSAGE_BYTES, "it sent a message of over {} MiB", MAX_MESSAGE_BYTES >> 20);
            traffic.count(1, length)?;
            let mut body = vec![0; length];
            reader.read_exact(&mut body).await.context("it stopped in the middle of a message")?;
            let message: Value = serde_json::from_slice(&body).context("it sent a message that is not JSON")?;
            ensure!(message.is_object(), "it sent a message that is not an object");
            self.receive(message);
            // All tasks share one thread, and a full buffer never makes this one wait.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn receive(&self, message: Value) {
        let parameters = &message["params"];
        let set_busy = |token: String, is_busy: bool| {
            self.reports.send_if_modified(|it| if is_busy { it.busy.insert(token) } else { it.busy.remove(&token) });
        };
        match (message["method"].as_str(), message.get("id")) {
            (None, id) => {
                if let Some(waiting) = id.and_then(|id| lock(&self.waiting).remove(&id.as_u64()?)) {
                    let _ = waiting.send(message);
                }
            }
            (Some(method), Some(id)) => {
                let result = match method {
                    "workspace/configuration" => {
                        vec![Value::Null; parameters["items"].as_array().map_or(0, Vec::len)].into()
                    }
                    "workspace/applyEdit" => json!({ "applied": false }),
                    _ => Value::Null,
                };
                self.send(json!({ "id": id, "result": result }));
            }
            (Some("textDocument/publishDiagnostics"), None) => {
                let Some(path) = path_of(&parameters["uri"]) else { return };
                let errors = Diagnostic::errors_in(&parameters["diagnostics"]);
                self.reports.send_modify(|Reports { published, count, .. }| {
                    *count += 1;
                    if published.len() < MAX_REPORTED_FILES || published.contains_key(&path) {
                        published
                            .insert(path, Published { version: parameters["version"].as_i64(), count: *count, errors });
                    }
                });
            }
            (Some("$/progress"), None) if parameters["value"]["kind"] != "report" => {
                set_busy(parameters["token"].to_string(), parameters["value"]["kind"] == "begin");
            }
            (Some("experimental/serverStatus"), None) => set_busy(LOADING.to_owned(), parameters["quiescent"] == false),
            (Some(_), None) => {}
        }
    }
}

/// The length of the next message. `None` once the server has closed its output.
async fn read_header(reader: &mut BufReader<pipe::Receiver>) -> Result<Option<usize>> {
    let mut header = reader.take(MAX_HEADER_BYTES);
    let mut length = None;
    loop {
        let mut line = Vec::new();
        if header.read_until(b'\n', &mut line).await? == 0 {
            ensure!(header.limit() > 0, "it does not speak the protocol");
            return Ok(None);
        }
        match String::from_utf8_lossy(&line).to_lowercase().trim() {
            "" if length.is_some() => return Ok(length),
            line => length = line.strip_prefix("content-length:").and_then(|it| it.trim().parse().ok()).or(length),
        }
    }
}

async fn write(mut stdin: pipe::Sender, mut queue: mpsc::UnboundedReceiver<Value>) -> Result<()> {
    while let Some(message) = queue.recv().await {
        let body = message.to_string();
        let frame = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        timeout(WRITE_TIMEOUT, stdin.write_all(frame.as_bytes()))
            .await
            .context("it does not read")?
            .context("it stopped")?;
    }
    Ok(())
}

/// Keeps the end of what the server prints beside the protocol, until that stream closes.
async fn read_errors(stderr: &mut pipe::Receiver, said: &mut Vec<u8>) -> Result<()> {
    let mut traffic = Traffic::new();
    said.reserve(ERROR_OUTPUT_BYTES);
    while let Ok(bytes @ 1..) = stderr.read_buf(said).await {
        traffic.count(0, bytes)?;
        said.drain(..said.len().saturating_sub(ERROR_OUTPUT_BYTES));
    }
    Ok(())
}

struct Traffic {
    since: Instant,
    messages: usize,
    bytes: usize,
}

impl Traffic {
    fn new() -> Self {
        Self { since: Instant::now(), messages: 0, bytes: 0 }
    }

    fn count(&mut self, messages: usize, bytes: usize) -> Result<()> {
        if self.since.elapsed() > FLOOD_PERIOD {
            *self = Self::new();
        }
        self.messages += messages;
        self.bytes += bytes;
        ensure!(self.messages <= FLOOD_MESSAGES && self.bytes <= FLOOD_BYTES, "it flooded its output");
        Ok(())
    }
}
