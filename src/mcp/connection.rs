//! Opening a connection, over either transport and in either generation of the protocol.
//!
//! The handshake is tried first, and discovery only if the server rejects it. The other order would spare new servers
//! one request, but old ones meet an unknown first message with silence or a crash.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientHandler, RoleClient};
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::definitions::Definition;
use super::launch::{self, Launch};
use super::{Surroundings, oauth};
use crate::sys::process::Supervised;
use crate::sys::{lock, text};

const MAX_MESSAGE_BYTES: usize = 64 << 20;
const LAST_WORDS_BYTES: usize = 2_000;
/// How long a server may take to end once its input is closed, before it is told to.
const FAREWELL: Duration = Duration::from_millis(200);

pub type Client = RunningService<RoleClient, Listener>;

/// One life of a server: its process, if it has one, and the client that talks to it.
#[derive(Default)]
pub struct Connection {
    pub client: Option<Arc<Client>>,
    /// Told when the server's tools or prompts have changed.
    pub changed: Arc<Notify>,
    process: Option<(Supervised, JoinHandle<()>)>,
    /// The end of what it wrote to standard error.
    last_words: Arc<Mutex<String>>,
}

impl Connection {
    /// Whatever it has started stays here, even if it fails or is cancelled, for [`close`](Self::close) to end.
    pub async fn open(&mut self, definition: &Definition, around: &Surroundings) -> Result<Arc<Client>> {
        let launch = Launch::expanded(&definition.written, &around.config.env)?;
        let client = match self.attempt(&launch, definition, around, ClientLifecycleMode::Initialize).await? {
            Err(refusal) if may_be_newer(&refusal, &launch) => {
                self.close().await;
                let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                let second = self.attempt(&launch, definition, around, discover).await?;
                second.map_err(|error| if error.is_authorization_required() { error } else { refusal })
            }
            first => first,
        };
        if let Err(ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }) = client
            && self.process.is_some()
            && let Ok(ending) = tokio::time::timeout(FAREWELL, self.ended()).await
        {
            // Its exit status says more than a broken pipe does.
            return Err(ending);
        }
        Ok(self.client.insert(Arc::new(client?)).clone())
    }

    async fn attempt(
        &mut self,
        launch: &Launch,
        definition: &Definition,
        around: &Surroundings,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Result<Client, ClientInitializeError>> {
        match launch {
            Launch::Stdio { command, args, env } => {
                let mut process = tokio::process::Command::new(command);
                let inherited = around.config.env.iter().filter(|(name, _)| !around.withholds(name));
                process.args(args).env_clear().envs(inherited).envs(env).current_dir(&definition.folder);
                process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
                let advice = |error| anyhow!("cannot run {command}: {error}; install it, or correct the command");
                let mut process = Supervised::spawn(process).map_err(advice)?;
                let (output, input) = process.stdout.take().zip(process.stdin.take()).context("it has no pipes")?;
                let listener = tokio::spawn(keep_last_words(process.stderr.take(), self.last_words.clone()));
                self.process = Some((process, listener));
                let transport = AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
                Ok(self.serve(transport, lifecycle).await)
            }
            Launch::Http { url, headers, .. } => {
                let address = launch::address(url)?;
                let (http, settings) = (around.http.client(&address).await?, http_settings(url, headers)?);
                Ok(match oauth::stored(&address, &around.config).await? {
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
        serve_client_with_lifecycle(Listener(self.changed.clone()), transport, lifecycle).await
    }

    /// Returns once its process has ended, which a remote server's never does.
    pub async fn ended(&mut self) -> anyhow::Error {
        let Some((process, _)) = &mut self.process else { return std::future::pending().await };
        process.wait().await.map_or_else(Into::into, |status| anyhow!("it ended ({status})"))
    }

    /// Closes its input, then asks its process group to end, then kills it.
    pub async fn close(&mut self) {
        match self.client.take().map(Arc::try_unwrap) {
            Some(Ok(mut client)) => drop(client.close_with_timeout(FAREWELL * 5).await),
            Some(Err(in_use)) => in_use.cancellation_token().cancel(),
            None => {}
        }
        if let Some((mut process, listener)) = self.process.take() {
            drop(tokio::time::timeout(FAREWELL, process.wait()).await);
            process.stop().await;
            drop(tokio::time::timeout(FAREWELL, listener).await);
        }
    }

    pub fn last_words(&self) -> String {
        text::sanitize(lock(&self.last_words).trim()).into_owned()
    }
}

/// Over HTTP a rejection may come as a bare status.
fn may_be_newer(refusal: &ClientInitializeError, launch: &Launch) -> bool {
    let is_remote = matches!(launch, Launch::Http { .. });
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

/// Also keeps the pipe from filling up, which would stop the server.
async fn keep_last_words(errors: Option<tokio::process::ChildStderr>, kept: Arc<Mutex<String>>) {
    let Some(mut errors) = errors else { return };
    let mut buffer = vec![0; 8 << 10];
    while let Ok(count @ 1..) = errors.read(&mut buffer).await {
        let mut kept = lock(&kept);
        kept.push_str(&String::from_utf8_lossy(&buffer[..count]));
        *kept = text::tail(&kept, LAST_WORDS_BYTES).to_owned();
    }
}

/// Our side of the protocol. It offers a server nothing, and hears when the server's lists change.
pub struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("longrein", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}
