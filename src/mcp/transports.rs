//! The transports that the library lacks: the older HTTP with SSE, and a server inside the program that drives the session.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use reqwest::header::{ACCEPT, HeaderMap, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::auth::AuthorizationManager;
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::sync::mpsc;

use super::connection::MAX_MESSAGE_BYTES;
use super::oauth::SignInNeeded;
use crate::protocol::Program;

pub struct Transport {
    send: Box<dyn Fn(ClientJsonRpcMessage) -> BoxFuture<'static, io::Result<()>> + Send>,
    incoming: BoxStream<'static, ServerJsonRpcMessage>,
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        (self.send)(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.next().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct SseServer {
    http: Client,
    headers: HeaderMap,
    tokens: Option<AuthorizationManager>,
}

impl SseServer {
    async fn send(&self, request: RequestBuilder) -> Result<reqwest::Response> {
        let mut request = request.headers(self.headers.clone());
        if let Some(tokens) = &self.tokens {
            request = request.bearer_auth(tokens.get_access_token().await.map_err(|_| SignInNeeded(None))?);
        }
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok()).map(str::to_owned);
        ensure!(response.status() != StatusCode::UNAUTHORIZED, SignInNeeded(challenge));
        Ok(response.error_for_status().map_err(reqwest::Error::without_url)?)
    }
}

/// Messages come on one stream of events, whose first names the address to post ours to.
pub async fn sse(
    http: Client,
    url: Url,
    headers: HeaderMap,
    tokens: Option<AuthorizationManager>,
) -> Result<Transport> {
    let server = Arc::new(SseServer { http, headers, tokens });
    let response = server.send(server.http.get(url.clone()).header(ACCEPT, "text/event-stream")).await?;
    let bytes = response.bytes_stream().scan(0, |line_bytes, chunk| {
        let bytes = chunk.as_deref().unwrap_or_default();
        *line_bytes = bytes.iter().rev().position(|byte| *byte == b'\n').unwrap_or(*line_bytes + bytes.len());
        std::future::ready((*line_bytes <= MAX_MESSAGE_BYTES).then_some(chunk))
    });
    let mut events = Box::pin(SseStream::from_bytes_stream(bytes).scan((), |(), event| std::future::ready(event.ok())));
    let target = loop {
        let event = events.next().await.context("its stream named no address to post to; is its type really sse?")?;
        if event.event.as_deref() == Some("endpoint") {
            break url.join(event.data.unwrap_or_default().trim())?;
        }
    };
    ensure!(target.origin() == url.origin(), "it named another host to post to, which would get its headers");
    let send = move |message: ClientJsonRpcMessage| {
        let server = server.clone();
        let request = server.http.post(target.clone()).json(&message);
        async move { server.send(request).await.map(drop).map_err(io::Error::other) }.boxed()
    };
    let incoming =
        events.filter_map(|event| std::future::ready(event.data.and_then(|data| serde_json::from_str(&data).ok())));
    Ok(Transport { send: Box::new(send), incoming: incoming.boxed() })
}

/// Each message is a control request, whose response holds the server's answer.
pub fn in_program(program: Arc<dyn Program>, name: String) -> Transport {
    let (answers, mut answered) = mpsc::unbounded_channel();
    let send = move |message: ClientJsonRpcMessage| {
        let program = program.clone();
        let answers = answers.clone();
        let message = json!(message);
        let id = message.get("id").filter(|_| message["method"].is_string()).cloned();
        let request = json!({ "subtype": "mcp_message", "server_name": name, "message": message });
        async move {
            let Some(id) = id else { return program.call(request).await.map(drop).map_err(io::Error::other) };
            tokio::spawn(async move {
                let failure = |cause: String| json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32603, "message": cause } });
                let answer = program
                    .call(request)
                    .await
                    .map_or_else(|error| failure(format!("{error:#}")), |mut it: Value| it["mcp_response"].take());
                let parsed =
                    serde_json::from_value(answer).or_else(|error| serde_json::from_value(failure(error.to_string())));
                parsed.into_iter().for_each(|message| drop(answers.send(message)));
            });
            Ok(())
        }.boxed()
    };
    Transport { send: Box::new(send), incoming: stream::poll_fn(move |context| answered.poll_recv(context)).boxed() }
}
