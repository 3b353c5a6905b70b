//! Opens a connection, over stdio or HTTP, in the older or the newer protocol.
//!
//! The older `initialize` handshake is tried first, and discovery only if the server rejects it. The other order would
//! save newer servers one request, but older ones hang or crash on an unknown first message.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProtocolVersion};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, RequestContext, RunningService,
    serve_client_with_lifecycle,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::definitions::Definition;
use super::elicitation::Elicitor;
use super::endpoint::{self, Endpoint};
use super::{ServerContext, oauth, transports};
use crate::sys::process::Supervised;
use crate::sys::{lock, text};

pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
const STDERR_TAIL_BYTES: usize = 2_000;
/// How long a server has to exit after its stdin closes, before it gets SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);

pub type Client = RunningService<RoleClient, Handler>;

/// One run of a server: its process, if it has one, and the client that talks to it.
pub struct Connection {
    elicitor: Arc<Elicitor>,
    pub client: Option<Arc<Client>>,
    /// Notified when the server's tools or prompts change.
    pub changed: Arc<Notify>,
    process: Option<(Supervised, JoinHandle<()>)>,
    /// The end of what it wrote to standard error.
    stderr_tail: Arc<Mutex<String>>,
}

impl Connection {
    pub fn new(elicitor: Arc<Elicitor>) -> Self {
        Self { elicitor, client: None, changed: Arc::default(), process: None, stderr_tail: Arc::default() }
    }

    /// The process stays in `self` even if this fails or is cancelled, so that [`close`](Self::close) can stop it.
    pub async fn open(&mut self, definition: &Definition, context: &ServerContext) -> Result<Arc<Client>> {
        let endpoint = Endpoint::expanded(&definition.written, &context.config.env)?;
        let client = match self.attempt(&endpoint, definition, context, ClientLifecycleMode::Initialize).await? {
            Err(refusal) if may_need_discovery(&refusal, &endpoint) => {
                self.close().await;
                let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                let second = self.attempt(&endpoint, definition, context, discover).await?;
                second.map_err(|error| if error.is_authorization_required() { error } else { refusal })
            }
            first => first,
        };
        if let Err(ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }) = client
            && self.process.is_some()
            && let Ok(ending) = tokio::time::timeout(EXIT_TIMEOUT, self.wait_for_exit()).await
        {
            // Its exit status says more than a broken pipe does.
            return Err(ending);
        }
        Ok(self.client.insert(Arc::new(client?)).clone())
    }

    async fn attempt(
        &mut self,
        endpoint: &Endpoint,
        definition: &Definition,
        context: &ServerContext,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Result<Client, ClientInitializeError>> {
        match endpoint {
            Endpoint::Stdio { command, args, env } => {
                let mut process = tokio::process::Command::new(command);
                let inherited = context.config.env.iter().filter(|(name, _)| !context.is_secret_variable(name));
                process.args(args).env_clear().envs(inherited).envs(env).current_dir(&definition.folder);
                process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
                let advice = |error| anyhow!("cannot run {command}: {error}; install it, or correct the command");
                let mut process = Supervised::spawn(process).map_err(advice)?;
                let (output, input) = process.stdout.take().zip(process.stdin.take()).context("it has no pipes")?;
                let stderr_task = tokio::spawn(capture_stderr(process.stderr.take(), self.stderr_tail.clone()));
                self.process = Some((process, stderr_task));
                let transport = AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
                Ok(self.serve(transport, lifecycle).await)
            }
            Endpoint::Program { name } => {
                let program = context
                    .config
                    .program
                    .clone()
                    .context("a server of the type sdk needs --input-format stream-json")?;
                Ok(self.serve(transports::in_program(program, name.clone()), lifecycle).await)
            }
            Endpoint::Http { url, headers, oauth, is_sse } => {
                let address = endpoint::address(url)?;
                let http = context.http.client(&address).await?;
                let settings = http_settings(url, headers)?;
                let tokens = oauth::stored(&address, oauth, &context.config).await?;
                if *is_sse {
                    let transport =
                        transports::sse(http, address, settings.custom_headers.into_iter().collect(), tokens).await?;
                    return Ok(self.serve(transport, lifecycle).await);
                }
                Ok(match tokens {
                    Some(manager) => {
                        let http = AuthClient::new(http, manager);
                        self.serve(StreamableHttpClientTransport::with_client(http, settings), lifecycle).await
                    }
                    None => self.serve(StreamableHttpClientTransport::with_client(http, settings), lifecycle).await,
                })
            }
        }
    }

    async fn serve<E: std::error::Error + Send + Sync + 'static, A>(
        &self,
        transport: impl IntoTransport<RoleClient, E, A>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Client, ClientInitializeError> {
        serve_client_with_lifecycle(
            Handler { changed: self.changed.clone(), elicitor: self.elicitor.clone() },
            transport,
            lifecycle,
        )
        .await
    }

    /// Returns when the process exits. For a remote server it never returns.
    pub async fn wait_for_exit(&mut self) -> anyhow::Error {
        let Some((process, _)) = &mut self.process else { return std::future::pending().await };
        process.wait().await.map_or_else(Into::into, |status| anyhow!("it ended ({status})"))
    }

    /// Closes its input, then asks its process group to end, then kills it.
    pub async fn close(&mut self) {
        match self.client.take().map(Arc::try_unwrap) {
            Some(Ok(mut client)) => drop(client.close_with_timeout(EXIT_TIMEOUT * 5).await),
            Some(Err(in_use)) => in_use.cancellation_token().cancel(),
            None => {}
        }
        if let Some((mut process, stderr_task)) = self.process.take() {
            drop(tokio::time::timeout(EXIT_TIMEOUT, process.wait()).await);
            process.stop().await;
            drop(tokio::time::timeout(EXIT_TIMEOUT, stderr_task).await);
        }
    }

    pub fn stderr_tail(&self) -> String {
        text::sanitize(lock(&self.stderr_tail).trim()).into_owned()
    }
}

/// Over HTTP a rejection may come as a bare status.
fn may_need_discovery(refusal: &ClientInitializeError, endpoint: &Endpoint) -> bool {
    let is_remote = matches!(endpoint, Endpoint::Http { .. });
    matches!(refusal, ClientInitializeError::JsonRpcError(_)) || (is_remote && !refusal.is_authorization_required())
}

fn http_settings(url: &str, headers: &BTreeMap<String, String>) -> Result<StreamableHttpClientTransportConfig> {
    let header = |(name, value): (&String, &String)| {
        let pair = HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value.trim()).ok());
        pair.with_context(|| format!("the header {name} has a character that HTTP forbids; remove it"))
    };
    let settings = StreamableHttpClientTransportConfig::with_uri(url).reinit_on_expired_session(true);
    let settings = settings.max_json_response_size(MAX_MESSAGE_BYTES).max_sse_event_size(MAX_MESSAGE_BYTES);
    Ok(settings.custom_headers(headers.iter().map(header).collect::<Result<_>>()?))
}

/// Keeps the end of stderr. Draining the pipe also keeps the server from blocking on it.
async fn capture_stderr(errors: Option<tokio::process::ChildStderr>, kept: Arc<Mutex<String>>) {
    let Some(mut errors) = errors else { return };
    let mut buffer = vec![0; 8 << 10];
    while let Ok(count @ 1..) = errors.read(&mut buffer).await {
        let mut kept = lock(&kept);
        kept.push_str(&String::from_utf8_lossy(&buffer[..count]));
        *kept = text::tail(&kept, STDERR_TAIL_BYTES).to_owned();
    }
}

/// Answers the server's questions, and listens for changes to its lists.
pub struct Handler {
    changed: Arc<Notify>,
    elicitor: Arc<Elicitor>,
}

impl ClientHandler for Handler {
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let answer = context.ct.run_until_cancelled(self.elicitor.answer(&json!(request))).await;
        let answer = answer.unwrap_or_else(|| json!({ "action": "cancel" }));
        serde_json::from_value(answer).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changed.notify_one();
    }

    fn get_info(&self) -> ClientConfig {
        let capabilities =
            serde_json::from_value(json!({ "elicitation": { "form": {}, "url": {} } })).unwrap_or_default();
        ClientConfig::new(capabilities, Implementation::new("longrein", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}
