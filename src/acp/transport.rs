//! One message on each line of standard input and output. A line that cannot be a message is refused here.

use std::io;
use std::sync::Arc;

use crate::sys::lines::read_line;
use agent_client_protocol::{Error, Lines};
use futures_util::{Sink, Stream, sink, stream};
use regex::bytes::Regex;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader, Stdin, Stdout};
use tokio::sync::Mutex;

/// Room for the largest picture that is accepted, in base64.
const MAX_LINE_BYTES: u64 = 48 << 20;
const READ_BYTES: usize = 256 << 10;

pub fn stdio() -> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send> {
    let output = Arc::new(Mutex::new(tokio::io::stdout()));
    let input = BufReader::with_capacity(READ_BYTES, tokio::io::stdin());
    let outgoing =
        sink::unfold(output.clone(), |output, line: String| async move { write(&output, line).await.map(|()| output) });
    let incoming = stream::unfold((input, output), |(mut input, output)| async move {
        let line = next_message(&mut input, &output).await.transpose()?;
        Some((line, (input, output)))
    });
    Lines::new(outgoing, incoming)
}

async fn write(output: &Mutex<Stdout>, line: String) -> io::Result<()> {
    let mut output = output.lock().await;
    output.write_all((line + "\n").as_bytes()).await?;
    output.flush().await
}

async fn next_message(input: &mut BufReader<Stdin>, output: &Mutex<Stdout>) -> io::Result<Option<String>> {
    loop {
        let (line, whole) = read_line(input, MAX_LINE_BYTES).await?;
        if line.is_empty() {
            return Ok(None);
        }
        let error = match str::from_utf8(&line).map(|text| text.trim_start_matches('\u{feff}').trim()) {
            _ if !whole => {
                let limit = MAX_LINE_BYTES >> 20;
                let message = format!("That message is over {limit} MiB. Name large files rather than embed them.");
                Error::new(Error::invalid_request().code, message)
            }
            Ok("") => continue,
            Ok(text) => return Ok(Some(text.to_owned())),
            Err(_) => Error::new(Error::parse_error().code, "That message is not UTF-8."),
        };
        write(output, json!({ "jsonrpc": "2.0", "id": id_of(&line), "error": error }).to_string()).await?;
    }
}

/// The id of an unparsable request, if it precedes the parameters. The editor needs it to match the error response.
fn id_of(line: &[u8]) -> Option<Value> {
    let found = Regex::new(r#"^\s*\{[^{]{0,200}?"id"\s*:\s*(-?[0-9]+|"[^"\\]*")"#).ok()?.captures(line)?;
    serde_json::from_slice(&found[1]).ok()
}
