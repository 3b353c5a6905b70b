//! The provider that speaks HTTP.

use std::error::Error;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::Value;
use tokio::time::timeout;

use super::dialect::{Decoder, Progress, Prompt};
use super::fault::{Cause, MAX_REFUSAL_CHARS};
use super::service::Service;
use super::table::Vendor;
use super::void_reasoning::VoidReasoning;
use super::{Answer, Fault, Listener, Model, Provider};
use crate::protocol::{Message, ModelRequest};
use crate::sys::http::{Http, read_up_to};
use crate::sys::lock;
use crate::sys::text::one_line;

const MAX_STREAM_MIB: usize = 128;
/// Keep-alive comments defeat the idle deadline, so there is one for the whole reply too.
const MAX_STREAM_HOURS: u64 = 2;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LISTING_BYTES: usize = 16 << 20;
const MAX_DETAIL_CHARS: usize = 400;
/// For what is left of a response once its meaning is known.
const REST_LIMIT: Duration = Duration::from_secs(2);
/// Together they let a fallback take over from a dead service within ten seconds.
const SUSPECT_AFTER: Duration = Duration::from_secs(5);
const SIGN_OF_LIFE_LIMIT: Duration = Duration::from_secs(4);
/// Waking for a chunk costs ten times as much as reading it. So a long reply whose chunks come this close together is
/// left to gather for less than a frame at a time. A shorter wait means that the chunk had already arrived.
const DENSE_GAPS: Range<Duration> = Duration::from_micros(200)..Duration::from_millis(5);
const BATCH_AFTER: Duration = Duration::from_millis(250);
const BATCH_PAUSE: Duration = Duration::from_millis(25);

pub struct Remote {
    pub service: Service,
    http: Arc<Http>,
    idle: Duration,
    has_fallbacks: bool,
    has_answered: AtomicBool,
    void: Mutex<VoidReasoning>,
}

#[async_trait]
impl Provider for Remote {
    async fn answer(&self, model: &Model, request: &ModelRequest, on: &mut Listener<'_>) -> Result<Answer, Fault> {
        let mut outcome = self.exchange(model, request, on).await;
        if matches!(&outcome, Err(fault) if fault.cause == Cause::StaleReasoning)
            && lock(&self.void).extend(&model.name, &request.messages)
        {
            tracing::info!(model = %model.name, "sending the history again without its refused reasoning");
            outcome = self.exchange(model, request, on).await;
        }
        outcome.map_err(|fault| self.explain(blame_images(fault, model, request)))
    }
}

impl Remote {
    pub fn new(service: Service, http: Arc<Http>, idle: Duration, has_fallbacks: bool) -> Self {
        Self { service, http, idle, has_fallbacks, has_answered: AtomicBool::new(false), void: Mutex::default() }
    }

    /// Fetches a small JSON document, with a POST if there is a `body`.
    pub async fn fetch(&self, url: anyhow::Result<Url>, body: Option<Value>, limit: Duration) -> Result<Value, Fault> {
        let fetch = async {
            let url = url.map_err(misconfigured)?;
            let request = match body {
                Some(body) => self.request(Method::POST, &url).await?.json(&body),
                None => self.request(Method::GET, &url).await?,
            };
            let mut response = self.send(request, &url).await?;
            let body = read_up_to(&mut response, MAX_LISTING_BYTES).await.map_err(|_| Fault::cut())?;
            serde_json::from_slice(&body).map_err(|_| Fault::of_response(200, response.headers(), &body))
        };
        let late = || self.no_answer(Cause::TimedOut);
        timeout(limit, fetch).await.unwrap_or_else(|_| Err(late())).map_err(|fault| self.explain(fault))
    }

    async fn exchange(&self, model: &Model, request: &ModelRequest, on: &mut Listener<'_>) -> Result<Answer, Fault> {
        let Service { dialect, vendor, .. } = self.service;
        let url = self.service.stream_url(model.name.id()).map_err(misconfigured)?;
        let void_before = lock(&self.void).before(&model.name, &request.messages);
        let body = Prompt::new(dialect, vendor, model, request, void_before).encode();
        let body = body.map_err(|error| Fault::new(Cause::Invalid, error.to_string()))?;
        tracing::debug!(model = %model.name, bytes = body.len(), "request");
        let post = self.request(Method::POST, &url).await?;
        let post = post.header(CONTENT_TYPE, "application/json").header(ACCEPT, "text/event-stream").body(body);
        let response = tokio::select! {
            sent = timeout(self.idle, self.send(post, &url)) => sent.map_err(|_| self.silence())??,
            fault = self.until_found_dead() => return Err(fault),
        };
        self.receive(response, Decoder::new(dialect, on)).await
    }

    /// A slow model and a dead service are equally silent, but only the dead one also ignores a request for its list
    /// of models. Local servers are not asked, since some take one request at a time.
    async fn until_found_dead(&self) -> Fault {
        if self.has_fallbacks && !self.service.is_local() {
            tokio::time::sleep(SUSPECT_AFTER).await;
            let any_response = async {
                let url = self.service.api_url(&["models"]).ok()?;
                let request = self.request(Method::GET, &url).await.ok()?;
                request.send().await.ok()
            };
            if timeout(SIGN_OF_LIFE_LIMIT, any_response).await.is_err() {
                let fix = "Check your network, or try again later.".into();
                return Fault { fix, ..self.no_answer(Cause::Silent) };
            }
        }
        std::future::pending().await
    }

    async fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, Fault> {
        let headers = self.service.headers().map_err(misconfigured)?;
        Ok(self.http.client(url).await.map_err(misconfigured)?.request(method, url.clone()).headers(headers))
    }

    async fn send(&self, request: RequestBuilder, url: &Url) -> Result<Response, Fault> {
        let mut response = request.send().await.map_err(|error| self.unsent(error, url))?;
        self.has_answered.store(true, Ordering::Relaxed);
        if response.status().is_success() {
            return Ok(response);
        }
        let body = timeout(REST_LIMIT, read_up_to(&mut response, MAX_ERROR_BYTES)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        Err(Fault::of_response(response.status().as_u16(), response.headers(), &body))
    }

    async fn receive(&self, mut response: Response, mut decoder: Decoder<'_, '_>) -> Result<Answer, Fault> {
        let (start, mut size, mut since_pause) = (Instant::now(), 0, 0);
        // Kept until the first event, in case this is no stream at all.
        let mut opening = Vec::new();
        loop {
            let asked = Instant::now();
            let next = timeout(self.idle, response.chunk()).await.map_err(|_| decoder.refusal_or(self.silence()))?;
            let Some(chunk) = next.map_err(|_| decoder.refusal_or(Fault::cut()))? else { break };
            let waited = asked.elapsed();
            size += chunk.len();
            since_pause += 1;
            if size > MAX_STREAM_MIB << 20 {
                return Err(Fault::oversized(format!("a stream of more than {MAX_STREAM_MIB} MiB")));
            } else if start.elapsed() > Duration::from_hours(MAX_STREAM_HOURS) {
                return Err(Fault::oversized(format!("a stream of more than {MAX_STREAM_HOURS} hours")));
            } else if decoder.feed(&chunk)? == Progress::Done {
                // A connection is only used again if its response was read to the end.
                tokio::spawn(
                    async move { drop(timeout(REST_LIMIT, read_up_to(&mut response, MAX_ERROR_BYTES)).await) },
                );
                return decoder.finish();
            } else if !decoder.started() {
                opening.extend(chunk.iter().take(MAX_ERROR_BYTES - opening.len()));
            } else if start.elapsed() > BATCH_AFTER && is_worth_a_pause(waited, since_pause) {
                since_pause = 0;
                tokio::time::sleep(BATCH_PAUSE).await;
            }
        }
        let text = String::from_utf8_lossy(&opening);
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let is_stream =
            [":", "data:", "event:", "id:"].iter().any(|lead| text.starts_with(lead) || lead.starts_with(text));
        if decoder.started() || is_stream {
            decoder.finish()
        } else {
            Err(Fault::of_response(200, response.headers(), &opening))
        }
    }

    fn silence(&self) -> Fault {
        Fault::new(Cause::Silent, format!("nothing arrived for {} s", self.idle.as_secs()))
    }

    fn no_answer(&self, cause: Cause) -> Fault {
        Fault::new(cause, format!("{} does not answer", self.service.shown_address()))
    }

    fn unsent(&self, error: reqwest::Error, url: &Url) -> Fault {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        let reason = if error.is_timeout() { "timed out" } else { root.split(" (os error").next().unwrap_or(&root) };
        if !error.is_connect() && !error.is_timeout() {
            return Fault::new(Cause::Broken, format!("the connection failed: {reason}"));
        }
        let proxy = self.http.proxy_variable(url).map(|variable| format!(" ({variable} is set)")).unwrap_or_default();
        let detail = format!("cannot reach {}{proxy}: {reason}", self.service.shown_address());
        if reason.contains("certificate") {
            let fix = "If you trust its issuer, add that to the system's certificates or set SSL_CERT_FILE.".into();
            return Fault { fix, ..Fault::new(Cause::Misdirected, detail) };
        }
        let cause = match (self.has_answered.load(Ordering::Relaxed), error.is_timeout()) {
            (true, _) => Cause::Busy,
            (false, true) => Cause::TimedOut,
            (false, false) => Cause::Unreachable,
        };
        Fault::new(cause, detail)
    }

    /// Makes a fault fit to be shown, and adds the way out.
    fn explain(&self, fault: Fault) -> Fault {
        let Service { name, address_source, key, key_variables, vendor, .. } = &self.service;
        let fix = match fault.cause {
            _ if !fault.fix.is_empty() => fault.fix,
            Cause::Busy | Cause::Broken => "Try again later, or set fallback_models.".into(),
            Cause::Silent => "If the model is only slow, raise stream_idle_seconds.".into(),
            Cause::Unreachable | Cause::TimedOut if self.service.is_local() => {
                format!("Start the server, or set {address_source} to its address.")
            }
            Cause::Unreachable | Cause::TimedOut => format!("Check your network and {address_source}."),
            Cause::Authentication => match (key, key_variables.first()) {
                (Some(key), _) => format!("Check the API key in {}.", key.source),
                (None, Some(variable)) => format!("Set {variable} to its API key."),
                (None, None) => format!("Name the variable that holds its API key in providers.{name}.api_key_env."),
            },
            Cause::Quota => format!("Check the credit and limits of your {name} account, or choose another model."),
            Cause::Misdirected if *vendor == Vendor::Ollama => {
                format!("Check the model's name with `ollama list`, and {address_source}.")
            }
            Cause::Misdirected => format!("Check the model's name, {address_source} and any proxy."),
            // The caller mends these, and knows what is left to try.
            Cause::Overflow { .. } | Cause::Image => String::new(),
            Cause::StaleReasoning | Cause::Invalid => "Rewind the last turn, or choose another model.".into(),
            Cause::Refused => "It was not sent again. To go on, /rewind to before it, or /clear.".into(),
            Cause::Oversized => "Ask for less at a time, or check the server.".into(),
        };
        let max_chars = if fault.cause == Cause::Refused { MAX_REFUSAL_CHARS } else { MAX_DETAIL_CHARS };
        // Services and proxies like to quote the key that they refuse.
        Fault { detail: one_line(&self.service.secrets.withhold(&fault.detail), max_chars), fix, ..fault }
    }
}

fn misconfigured(error: anyhow::Error) -> Fault {
    Fault { fix: "Then start longrein again.".into(), ..Fault::new(Cause::Misdirected, error.to_string()) }
}

/// A busy machine also makes us wait for chunks that have arrived, and a pause for each would hold the reply back. If
/// the gaps really are that short, the last pause has gathered many.
fn is_worth_a_pause(waited: Duration, chunks_since_pause: u32) -> bool {
    DENSE_GAPS.contains(&waited) && waited * chunks_since_pause >= BATCH_PAUSE / 2
}

/// A service need not say that an image is what it refuses: one that is new in this request is the first suspect.
fn blame_images(fault: Fault, model: &Model, request: &ModelRequest) -> Fault {
    let shows = |message: &Message| match message {
        Message::User { images, .. } | Message::Result { images, .. } => model.images && !images.is_empty(),
        Message::Assistant { .. } => false,
    };
    let mut new = request.messages.iter().rev().take_while(|message| !matches!(message, Message::Assistant { .. }));
    match fault.cause {
        Cause::Image if !request.messages.iter().any(shows) => Fault { cause: Cause::Invalid, ..fault },
        Cause::Invalid if new.any(shows) => Fault { cause: Cause::Image, ..fault },
        _ => fault,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_that_gathered_little_is_not_repeated() {
        let pauses = |millis, chunks| is_worth_a_pause(Duration::from_millis(millis), chunks);
        assert_eq!([pauses(2, 12), pauses(2, 2), pauses(0, 1_000), pauses(20, 12)], [true, false, false, false]);
    }
}
