//! The HTTP provider.

use std::collections::HashMap;
use std::error::Error;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::adaptation::{Learned, Refused};
use super::dialect::{self, Decoder, Encoders, Format, Progress};
use super::error::{ErrorCause, MAX_REFUSAL_CHARS};
use super::service::Service;
use super::sources::Sources;
use super::stale_reasoning::StaleReasoning;
use super::table::LocalServer;
use super::{Answer, Listener, Model, Provider, ProviderError, Streamed, printed_calls, prompted_tools};
use crate::protocol::{Message, ModelName, ModelRequest, ToolUse};
use crate::sys::http::{Http, read_up_to};
use crate::sys::lock;
use crate::sys::text::one_line;

const MAX_STREAM_MIB: usize = 128;
/// Keep-alive comments reset the idle timeout, so the whole reply has a time limit too.
const MAX_STREAM_HOURS: u64 = 2;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LISTING_BYTES: usize = 16 << 20;
/// For one request.
const MAX_ADAPTATIONS: usize = 6;
const MAX_DETAIL_CHARS: usize = 400;
/// For reading an error's body, or what follows a reply's last event.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// Together they let a fallback take over from a dead service within ten seconds.
const HEALTH_CHECK_DELAY: Duration = Duration::from_secs(5);
const HEALTH_CHECK_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Remote {
    pub service: Service,
    http: Arc<Http>,
    idle_timeout: Duration,
    has_fallbacks: bool,
    has_answered: AtomicBool,
    learned: Mutex<HashMap<ModelName, Learned>>,
    stale: Mutex<StaleReasoning>,
    encoders: Mutex<Encoders>,
}

#[async_trait]
impl Provider for Remote {
    async fn answer(
        &self,
        model: &Model,
        request: &ModelRequest,
        on: &mut Listener<'_>,
    ) -> Result<Answer, ProviderError> {
        let prompted = (!model.native_tools).then(|| prompted_tools::rewrite(request));
        let sent = prompted.as_ref().unwrap_or(request);
        let mut outcome = self.exchange_adapting(model, sent, on).await;
        if let Some(command) = &self.service.key_command
            && matches!(&outcome, Err(error) if error.cause == ErrorCause::Authentication)
        {
            command.forget().await;
            outcome = self.exchange_adapting(model, sent, on).await;
        }
        if matches!(&outcome, Err(error) if error.cause == ErrorCause::StaleReasoning)
            && lock(&self.stale).extend(&model.name, &request.messages)
        {
            tracing::info!(model = %model.name, "sending the history again without its refused reasoning");
            outcome = self.exchange_adapting(model, sent, on).await;
        }
        let mut answer = outcome.map_err(|error| self.explain(attribute_to_images(error, model, request)))?;
        if model.may_print_calls {
            printed_calls::recover(&mut answer, &request.tools);
        }
        if request.tool_use == ToolUse::Forbidden {
            // Some servers pay no heed to `tool_choice`.
            answer.blocks.retain(|block| block.as_call().is_none());
        }
        Ok(answer)
    }
}

impl Remote {
    pub fn new(service: Service, http: Arc<Http>, idle_timeout: Duration, has_fallbacks: bool) -> Self {
        Self {
            service,
            http,
            idle_timeout,
            has_fallbacks,
            has_answered: AtomicBool::new(false),
            learned: Mutex::default(),
            stale: Mutex::default(),
            encoders: Mutex::default(),
        }
    }

    /// Fetches a small JSON document, with a POST if there is a `body`.
    pub async fn fetch(
        &self,
        url: anyhow::Result<Url>,
        body: Option<Value>,
        limit: Duration,
    ) -> Result<Value, ProviderError> {
        let fetch = async {
            let url = url.map_err(misconfigured)?;
            let request = match body {
                Some(body) => self.post(&url, body.to_string().into()).await?,
                None => self.request(Method::GET, &url, &[]).await?,
            };
            let mut response = self.send(request, &url).await?;
            let body = read_up_to(&mut response, MAX_LISTING_BYTES).await.map_err(|_| ProviderError::cut())?;
            serde_json::from_slice(&body).map_err(|_| ProviderError::of_response(200, response.headers(), &body))
        };
        let late = || self.no_answer(ErrorCause::TimedOut);
        timeout(limit, fetch).await.unwrap_or_else(|_| Err(late())).map_err(|error| self.explain(error))
    }

    /// Lowers its limits to what refusals have taught.
    pub fn apply_learned(&self, model: &mut Model) {
        let Some(learned) = lock(&self.learned).get(&model.name).cloned() else { return };
        model.context_window = learned.max_request_tokens.unwrap_or(u64::MAX).min(model.context_window);
        let share = learned.max_request_tokens.map(|tokens| tokens / 4);
        model.max_output = [model.max_output, learned.max_output, share].into_iter().flatten().min();
    }

    /// Sends the request again after each refusal that says how to change it.
    async fn exchange_adapting(
        &self,
        model: &Model,
        request: &ModelRequest,
        on: &mut Listener<'_>,
    ) -> Result<Answer, ProviderError> {
        let id = model.name.id();
        let stale_before = lock(&self.stale).before(&model.name, &request.messages);
        let known = lock(&self.learned).get(&model.name).cloned();
        let mut learned =
            known.unwrap_or_else(|| Learned { quirks: self.service.quirks.clone(), ..Learned::default() });
        let mut lowered = None;
        let mut adaptations = 0;
        loop {
            let format = Format { dialect: self.service.dialect_of(id), quirks: learned.quirks.clone(), stale_before };
            let caps = [dialect::max_output(model, request), learned.max_output, lowered];
            let max_output = caps.into_iter().flatten().min();
            let body = lock(&self.encoders).encode(format, model, request, max_output);
            let body = Bytes::from(body.map_err(|error| ProviderError::new(ErrorCause::Invalid, error.to_string()))?);
            let error = match self.exchange(model, body.clone(), &request.tool_use, on).await {
                Err(error) if adaptations < MAX_ADAPTATIONS => error,
                outcome => return outcome,
            };
            let adaptation = learned.adapt(&Refused { error: &error, body: &body, max_output });
            lock(&self.learned).insert(model.name.clone(), learned.clone());
            let Some(adaptation) = adaptation else { return Err(error) };
            tracing::info!(model = %model.name, notice = adaptation.notice, "adapting a refused request");
            if let Some(notice) = adaptation.notice {
                on(Streamed::Adapted(format!("{} {notice}.", model.name)));
            }
            lowered = adaptation.max_output.or(lowered);
            adaptations += 1;
        }
    }

    async fn exchange(
        &self,
        model: &Model,
        body: Bytes,
        tool_use: &ToolUse,
        on: &mut Listener<'_>,
    ) -> Result<Answer, ProviderError> {
        let dialect = self.service.dialect_of(model.name.id());
        let url = self.service.stream_url(model.name.id()).map_err(misconfigured)?;
        tracing::debug!(model = %model.name, bytes = body.len(), "request");
        let post = self.post(&url, body).await?.header(ACCEPT, "text/event-stream");
        let response = tokio::select! {
            sent = timeout(self.idle_timeout, self.send(post, &url)) => sent.map_err(|_| self.idle_timeout_error())??,
            error = self.until_health_check_fails() => return Err(error),
        };
        let mut decoder = Decoder::new(dialect, on);
        decoder.sources = (*tool_use == ToolUse::WebSearch).then(Sources::default);
        self.receive(response, decoder).await
    }

    /// Returns if the service seems to be down. A slow model is silent too, but its service still answers a request for
    /// the model list. Local servers are not checked, since some take one request at a time.
    async fn until_health_check_fails(&self) -> ProviderError {
        if self.has_fallbacks && !self.service.is_local() {
            sleep(HEALTH_CHECK_DELAY).await;
            let any_response = async {
                let url = self.service.api_url(&["models"]).ok()?;
                let request = self.request(Method::GET, &url, &[]).await.ok()?;
                request.send().await.ok()
            };
            if timeout(HEALTH_CHECK_TIMEOUT, any_response).await.is_err() {
                let fix = "Check your network, or try again later.".into();
                return ProviderError { fix, ..self.no_answer(ErrorCause::Silent) };
            }
        }
        std::future::pending().await
    }

    async fn post(&self, url: &Url, body: Bytes) -> Result<RequestBuilder, ProviderError> {
        Ok(self.request(Method::POST, url, &body).await?.header(CONTENT_TYPE, "application/json").body(body))
    }

    async fn request(&self, method: Method, url: &Url, body: &[u8]) -> Result<RequestBuilder, ProviderError> {
        let headers = self.service.headers(&method, url, body).await;
        let headers = headers.map_err(|error| ProviderError::new(ErrorCause::Authentication, format!("{error:#}")))?;
        Ok(self.http.client(url).await.map_err(misconfigured)?.request(method, url.clone()).headers(headers))
    }

    async fn send(&self, request: RequestBuilder, url: &Url) -> Result<Response, ProviderError> {
        let mut response = request.send().await.map_err(|error| self.send_error(error, url))?;
        self.has_answered.store(true, Ordering::Relaxed);
        if response.status().is_success() {
            return Ok(response);
        }
        let body = timeout(DRAIN_TIMEOUT, read_up_to(&mut response, MAX_ERROR_BYTES)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        Err(ProviderError::of_response(response.status().as_u16(), response.headers(), &body))
    }

    async fn receive(&self, mut response: Response, mut decoder: Decoder<'_, '_>) -> Result<Answer, ProviderError> {
        let start = Instant::now();
        let mut size = 0;
        // One timer for the whole stream: moving its deadline is cheaper than registering a new one for each chunk.
        let mut idle_timer = pin!(sleep(self.idle_timeout));
        // Kept until the first event, in case this is no stream at all.
        let mut prefix = Vec::new();
        loop {
            let next = tokio::select! {
                biased;
                next = response.chunk() => next,
                () = &mut idle_timer => return Err(decoder.refusal_or(self.idle_timeout_error())),
            };
            let Some(chunk) = next.map_err(|_| decoder.refusal_or(ProviderError::cut()))? else { break };
            let now = Instant::now();
            if let Some(deadline) = now.checked_add(self.idle_timeout) {
                idle_timer.as_mut().reset(deadline);
            }
            size += chunk.len();
            if size > MAX_STREAM_MIB << 20 {
                return Err(ProviderError::oversized(format!("a stream of more than {MAX_STREAM_MIB} MiB")));
            } else if now - start > Duration::from_hours(MAX_STREAM_HOURS) {
                return Err(ProviderError::oversized(format!("a stream of more than {MAX_STREAM_HOURS} hours")));
            } else if decoder.feed(&chunk)? == Progress::Done {
                // A connection is only used again if its response was read to the end.
                tokio::spawn(
                    async move { drop(timeout(DRAIN_TIMEOUT, read_up_to(&mut response, MAX_ERROR_BYTES)).await) },
                );
                return decoder.finish();
            } else if !decoder.started() {
                prefix.extend(chunk.iter().take(MAX_ERROR_BYTES - prefix.len()));
            }
        }
        let text = String::from_utf8_lossy(&prefix);
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let is_stream =
            [":", "data:", "event:", "id:"].iter().any(|lead| text.starts_with(lead) || lead.starts_with(text));
        if decoder.started() || is_stream {
            decoder.finish()
        } else {
            Err(ProviderError::of_response(200, response.headers(), &prefix))
        }
    }

    fn idle_timeout_error(&self) -> ProviderError {
        ProviderError::new(ErrorCause::Silent, format!("nothing arrived for {} s", self.idle_timeout.as_secs()))
    }

    fn no_answer(&self, cause: ErrorCause) -> ProviderError {
        ProviderError::new(cause, format!("{} does not answer", self.service.shown_address()))
    }

    fn send_error(&self, error: reqwest::Error, url: &Url) -> ProviderError {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        let reason = if error.is_timeout() { "timed out" } else { root.split(" (os error").next().unwrap_or(&root) };
        if !error.is_connect() && !error.is_timeout() {
            return ProviderError::new(ErrorCause::Broken, format!("the connection failed: {reason}"));
        }
        let proxy = self.http.proxy_variable(url).map(|variable| format!(" ({variable} is set)")).unwrap_or_default();
        let detail = format!("cannot reach {}{proxy}: {reason}", self.service.shown_address());
        if reason.contains("certificate") {
            let usual = "If you trust its issuer, name its certificate in NODE_EXTRA_CA_CERTS";
            let fix =
                format!("{}.", self.http.extra_issuers().err().map_or(usual.to_owned(), |error| error.to_string()));
            return ProviderError { fix, ..ProviderError::new(ErrorCause::Misdirected, detail) };
        }
        let cause = match (self.has_answered.load(Ordering::Relaxed), error.is_timeout()) {
            (true, _) => ErrorCause::Busy,
            (false, true) => ErrorCause::TimedOut,
            (false, false) => ErrorCause::Unreachable,
        };
        ProviderError::new(cause, detail)
    }

    /// Redacts and shortens an error for display, and adds a suggested fix.
    fn explain(&self, error: ProviderError) -> ProviderError {
        let Service { name, address_source, key, key_variables, key_command, local, cloud, .. } = &self.service;
        let fix = match error.cause {
            _ if !error.fix.is_empty() => error.fix,
            ErrorCause::Busy | ErrorCause::Broken => "Try again later, or set fallback_models.".into(),
            ErrorCause::Silent => "If the model is only slow, raise stream_idle_seconds.".into(),
            ErrorCause::Unreachable | ErrorCause::TimedOut if self.service.is_local() => {
                format!("Start the server, or set {address_source} to its address.")
            }
            ErrorCause::Unreachable | ErrorCause::TimedOut => format!("Check your network and {address_source}."),
            ErrorCause::Authentication => match (key, key_variables.first()) {
                (Some(key), _) => format!("Check the API key in {}.", key.source),
                (None, _) if let Some(cloud) = cloud => cloud.how_to_sign_in().to_owned(),
                (None, _) if let Some(command) = key_command => format!("Check {}.", command.source),
                (None, Some(variable)) => format!("Set {variable} to its API key."),
                (None, None) => format!("Name the variable that holds its API key in providers.{name}.api_key_env."),
            },
            ErrorCause::Quota => {
                format!("Check the credit and limits of your {name} account, or choose another model.")
            }
            ErrorCause::Misdirected if *local == Some(LocalServer::Ollama) => {
                format!("Check the model's name with `ollama list`, and {address_source}.")
            }
            ErrorCause::Misdirected => format!("Check the model's name, {address_source} and any proxy."),
            // The caller recovers from these, and suggests its own fix.
            ErrorCause::Overflow { .. } | ErrorCause::TooLarge | ErrorCause::Image => String::new(),
            ErrorCause::StaleReasoning | ErrorCause::Invalid => "Rewind the last turn, or choose another model.".into(),
            ErrorCause::Refused => "It was not sent again. To go on, /rewind to before it, or /clear.".into(),
            ErrorCause::Oversized => "Ask for less at a time, or check the server.".into(),
        };
        let max_chars = if error.cause == ErrorCause::Refused { MAX_REFUSAL_CHARS } else { MAX_DETAIL_CHARS };
        // Services and proxies like to quote the key that they refuse.
        ProviderError { detail: one_line(&self.service.secrets.redact(&error.detail), max_chars), fix, ..error }
    }
}

fn misconfigured(error: anyhow::Error) -> ProviderError {
    ProviderError {
        fix: "Then start longrein again.".into(),
        ..ProviderError::new(ErrorCause::Misdirected, error.to_string())
    }
}

/// Services do not always say that they rejected an image, so an invalid request with a new image counts as an image
/// error.
fn attribute_to_images(error: ProviderError, model: &Model, request: &ModelRequest) -> ProviderError {
    let shows = |message: &Message| match message {
        Message::User { images, .. } | Message::Result { images, .. } => model.images && !images.is_empty(),
        Message::Assistant { .. } => false,
    };
    let mut new = request.messages.iter().rev().take_while(|message| !matches!(message, Message::Assistant { .. }));
    match error.cause {
        ErrorCause::Image if !request.messages.iter().any(shows) => {
            ProviderError { cause: ErrorCause::Invalid, ..error }
        }
        ErrorCause::Invalid if new.any(shows) => ProviderError { cause: ErrorCause::Image, ..error },
        _ => error,
    }
}
