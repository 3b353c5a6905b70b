//! Following and steering the session that is open in the terminal.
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
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::annotate::{Annotations, Annotator};
use super::{Dashboard, HttpError, MAX_SUBSCRIBERS};
use crate::client::{Client, Events};
use crate::protocol::{
    AgentId, Answer, AskId, Body, Cursor, ErrorCode, Event, Input, Live, Mode, Request, Seq, SessionId, When,
};

/// An empty line this often tells the browser that a quiet connection is still alive.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// After this many events, other tasks get their turn.
const MAX_BATCH_EVENTS: usize = 32;

/// What a browser that reconnects has already received.
#[derive(Deserialize)]
pub struct ResumeQuery {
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
    session: watch::Receiver<Client>,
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
    let mut session = dashboard.running_session()?;
    let client = session.borrow_and_update().clone();
    let message = format!("{MAX_SUBSCRIBERS} pages follow this session already. Close one of them.");
    let permit = dashboard.subscribers.clone().try_acquire_owned();
    let _permit = permit.map_err(|_| HttpError::new(StatusCode::TOO_MANY_REQUESTS, message))?;
    let after = query.after.filter(|_| query.session.as_ref() == Some(&client.session().id));
    let after = serde_json::from_str(after.as_deref().unwrap_or("{}"));
    let after =
        after.map_err(|error| HttpError::new(StatusCode::BAD_REQUEST, format!("`after` is unreadable: {error}")))?;

    let hello = Hello { session: client.session().id.clone(), modes: client.session().modes.clone() };
    let events = client.subscribe(Cursor::START).await.map_err(|error| HttpError::new(StatusCode::CONFLICT, error))?;
    let subscriber = Subscriber { events, annotators: HashMap::new(), after, session, _permit };
    let batches =
        stream::unfold(subscriber, |mut subscriber| async move { Some((subscriber.batch().await?, subscriber)) });
    let lines = stream::iter([json_lines([hello])]).chain(batches);
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(lines)).into_response())
}

impl Subscriber {
    async fn batch(&mut self) -> Option<serde_json::Result<Vec<u8>>> {
        tokio::task::yield_now().await;
        let first = tokio::select! {
            // The stream outlasts its session until the next one is known, so that a reconnect finds that.
            Some(event) = self.events.next() => event,
            _ = self.session.changed() => return None,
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
    let client = dashboard.running_session()?.borrow().clone();
    if client.session().id != session {
        return Err(HttpError::new(
            StatusCode::CONFLICT,
            "The terminal has turned to another session. Nothing was sent.",
        ));
    }
    let request = match command {
        LiveCommand::Submit { text, .. } if text.trim().is_empty() => {
            return Err(HttpError::new(StatusCode::BAD_REQUEST, "The prompt is empty."));
        }
        LiveCommand::Mode { mode } | LiveCommand::Answer { answer: Answer::Plan { mode, .. }, .. }
            if !client.session().modes.contains(&mode) =>
        {
            return Err(HttpError::new(StatusCode::BAD_REQUEST, format!("This session has no mode {}.", mode.name())));
        }
        LiveCommand::Submit { agent, text, when } => Request::Submit { agent, input: Input::user(text), when },
        LiveCommand::Withdraw { agent, queued } => Request::Withdraw { agent, queued },
        LiveCommand::Interrupt { agent } => Request::Interrupt { agent },
        LiveCommand::Answer { ask, answer } => Request::Answer { ask, answer },
        LiveCommand::Mode { mode } => Request::SetMode(mode),
    };
    client.request(request).await.map_err(|error| {
        let status = if error.code == ErrorCode::NotAttached { StatusCode::CONFLICT } else { StatusCode::BAD_REQUEST };
        HttpError::new(status, error)
    })?;
    Ok(StatusCode::NO_CONTENT)
}

impl Dashboard {
    fn running_session(&self) -> Result<watch::Receiver<Client>, HttpError> {
        let message = "No session is running here. Type /dashboard in one to follow it.";
        self.session.clone().ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, message))
    }
}
