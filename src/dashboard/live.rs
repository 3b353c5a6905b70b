//! Following and steering live sessions.
//!
//! The stream is a line of JSON for each event. It is pulled as the browser reads, from a subscription of its own, so a
//! slow browser falls behind and catches up from the log while the agent goes on. It ends when the terminal switches
//! to another session, and the browser then reconnects as it would after any disconnection.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::annotate::{Annotations, Annotator};
use super::{HttpError, MAX_SUBSCRIBERS};
use crate::client::{Client, Events};
use crate::protocol::{
    AgentId, Answer, AskId, Body, Cursor, Event, Input, Live, LiveSession, Mode, Request, Seq, SessionId, When,
};

/// An empty line this often tells the browser that a quiet connection is still alive.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// After this many events, other tasks get their turn.
const MAX_BATCH_EVENTS: usize = 32;

/// What a browser that reconnects has already received.
#[derive(Deserialize)]
pub struct ResumeQuery {
    /// The session to follow, if not the page's own.
    id: Option<SessionId>,
    session: Option<SessionId>,
    /// The last entry of each agent, as JSON: `{"lead":12}`.
    after: Option<String>,
}

/// The first line of the stream.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Hello {
    session: SessionId,
    modes: Vec<Mode>,
    /// The mode to go on in once a plan is approved.
    default_mode: Mode,
}

/// Each later line.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AnnotatedEvent {
    #[serde(flatten)]
    event: Event,
    #[serde(flatten)]
    annotations: Annotations,
}

struct Subscriber {
    /// From the start of each log, since a view change depends on the entries before it.
    events: Events,
    annotators: HashMap<AgentId, Annotator>,
    /// While catching up, the last entry of each agent that the browser already has.
    after: BTreeMap<AgentId, Seq>,
    /// Set if it follows the terminal from session to session.
    terminal: Option<watch::Receiver<Client>>,
    /// Keeps the session attached.
    _client: Client,
    _permit: OwnedSemaphorePermit,
}

/// The body of the released route.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum LiveCommand {
    Submit { agent: AgentId, text: String, when: When },
    Withdraw { agent: AgentId, queued: Seq },
    Interrupt { agent: AgentId },
    Answer { ask: AskId, answer: Answer },
    Mode { mode: Mode },
}

pub async fn subscribe(
    State(dashboard): super::State,
    Query(query): Query<ResumeQuery>,
) -> Result<Response, HttpError> {
    let terminal = dashboard.sessions.terminal().filter(|_| query.id.is_none());
    let none =
        || HttpError::new(StatusCode::NOT_FOUND, "No session is running here. Type /dashboard in one to follow it.");
    let client = dashboard.sessions.client(&query.id.or(dashboard.sessions.own()).ok_or_else(none)?).await?;
    let message = format!("{MAX_SUBSCRIBERS} pages follow this session already. Close one of them.");
    let permit = dashboard.subscribers.clone().try_acquire_owned();
    let _permit = permit.map_err(|_| HttpError::new(StatusCode::TOO_MANY_REQUESTS, message))?;
    let after = query.after.filter(|_| query.session.as_ref() == Some(&client.session().id));
    let after = serde_json::from_str(after.as_deref().unwrap_or("{}"));
    let after =
        after.map_err(|error| HttpError::new(StatusCode::BAD_REQUEST, format!("`after` is unreadable: {error}")))?;

    let info = client.session();
    let hello = Hello { session: info.id.clone(), modes: info.modes.clone(), default_mode: info.default_mode };
    let events = client.subscribe(Cursor::START).await.map_err(|error| HttpError::new(StatusCode::CONFLICT, error))?;
    let subscriber = Subscriber { events, annotators: HashMap::new(), after, terminal, _client: client, _permit };
    let batches =
        stream::unfold(subscriber, |mut subscriber| async move { Some((subscriber.batch().await?, subscriber)) });
    let lines = stream::iter([json_lines([hello])]).chain(batches);
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(lines)).into_response())
}

impl Subscriber {
    async fn batch(&mut self) -> Option<serde_json::Result<Vec<u8>>> {
        tokio::task::yield_now().await;
        let follows_terminal = self.terminal.is_some();
        let next = async {
            match self.events.next().await {
                // The stream outlasts its session until the next one is known, so that a reconnect finds that.
                None if follows_terminal => std::future::pending().await,
                event => event,
            }
        };
        let first = tokio::select! {
            event = next => event?,
            Some(_) = OptionFuture::from(self.terminal.as_mut().map(watch::Receiver::changed)) => return None,
            () = tokio::time::sleep(HEARTBEAT) => return Some(Ok(b"\n".to_vec())),
        };
        let rest = std::iter::from_fn(|| self.events.try_next());
        let events: Vec<_> = std::iter::once(first).chain(rest).take(MAX_BATCH_EVENTS).collect();
        Some(json_lines(events.into_iter().filter_map(|event| self.annotate(event))))
    }

    /// Returns `None` for an entry that the browser already has.
    fn annotate(&mut self, event: Event) -> Option<AnnotatedEvent> {
        let annotator = self.annotators.entry(event.agent.clone()).or_default();
        match &event.body {
            Body::Committed(entry) if self.after.get(&event.agent).is_some_and(|after| entry.seq <= *after) => {
                annotator.apply(&event.body);
                return None;
            }
            Body::Live(Live::CaughtUp) => self.after.clear(),
            _ => {}
        }
        Some(AnnotatedEvent { annotations: annotator.annotate(&event.body), event })
    }
}

fn json_lines(values: impl IntoIterator<Item = impl Serialize>) -> serde_json::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for value in values {
        serde_json::to_writer(&mut lines, &value)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

/// A command names its session, since the questions of the next one are numbered afresh.
pub async fn command(
    State(dashboard): super::State,
    Path(session): Path<SessionId>,
    Json(command): Json<LiveCommand>,
) -> Result<StatusCode, HttpError> {
    let request = match command {
        LiveCommand::Submit { agent, text, when } => Request::Submit { agent, input: Input::user(text), when },
        LiveCommand::Withdraw { agent, queued } => Request::Withdraw { agent, queued },
        LiveCommand::Interrupt { agent } => Request::Interrupt { agent },
        LiveCommand::Answer { ask, answer } => Request::Answer { ask, answer },
        LiveCommand::Mode { mode } => Request::SetMode(mode),
    };
    dashboard.sessions.send(&session, request).await.map(|_| StatusCode::NO_CONTENT)
}

/// The page's own way to all else. Its bodies are the protocol's, and may change.
pub async fn request(
    State(dashboard): super::State,
    Path(session): Path<SessionId>,
    Json(body): Json<Box<RawValue>>,
) -> Result<Json<crate::protocol::Response>, HttpError> {
    // The socket's parser is used, since the one that `Json` would compile for a request takes 300 KB.
    let request = serde_json::from_slice(body.get().as_bytes())
        .map_err(|error| HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, error))?;
    dashboard.sessions.send(&session, request).await.map(Json)
}

pub async fn running(State(dashboard): super::State) -> Json<Vec<LiveSession>> {
    Json(dashboard.sessions.running().await)
}
