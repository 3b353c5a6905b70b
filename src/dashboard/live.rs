//! Following and steering the session that is open in the terminal.
//!
//! The stream is a line of JSON for each event. It is pulled as the browser reads, from a subscription of its own, so a
//! slow browser falls behind and catches up from the log while the agent goes on. It ends when the terminal turns to
//! another session, and the browser then connects again as it would after any break.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::{Dashboard, MAX_FOLLOWERS, Refusal};
use crate::client::{Client, Events};
use crate::protocol::{AgentId, Answer, AskId, Cursor, Input, Mode, Request, Seq, SessionId, When};

/// An empty line this often tells the browser that a quiet connection is still alive.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// After this many events, other tasks get their turn.
const EVENTS_A_BATCH: usize = 32;

/// Where a browser that connects again had got to.
#[derive(Deserialize)]
pub struct Place {
    session: Option<SessionId>,
    /// The last entry of each agent, as JSON: `{"lead":12}`.
    after: Option<String>,
}

struct Follower {
    events: Events,
    session: watch::Receiver<Client>,
    _permit: OwnedSemaphorePermit,
}

/// The body of the released route.
#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum LiveCommand {
    Submit { agent: AgentId, text: String, when: When },
    Withdraw { agent: AgentId, queued: Seq },
    Interrupt { agent: AgentId },
    Answer { ask: AskId, answer: Answer },
    Mode { mode: Mode },
}

pub async fn follow(State(dashboard): super::State, Query(place): Query<Place>) -> Result<Response, Refusal> {
    let mut session = dashboard.running()?;
    let client = session.borrow_and_update().clone();
    let crowded = format!("{MAX_FOLLOWERS} pages follow this session already. Close one of them.");
    let permit = dashboard.followers.clone().try_acquire_owned();
    let _permit = permit.map_err(|_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, crowded))?;
    let after = place.after.filter(|_| place.session.as_ref() == Some(&client.session().id));
    let after = serde_json::from_str(after.as_deref().unwrap_or("{}"));
    let after =
        after.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, format!("`after` is unreadable: {error}")))?;

    let hello = json!({ "session": client.session().id, "modes": client.session().modes });
    let events =
        client.subscribe(Cursor::After(after)).await.map_err(|error| Refusal::new(StatusCode::CONFLICT, error))?;
    let follower = Follower { events, session, _permit };
    let batches = stream::unfold(follower, |mut follower| async move { Some((follower.batch().await?, follower)) });
    let lines = stream::iter([Ok(format!("{hello}\n").into_bytes())]).chain(batches);
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(lines)).into_response())
}

impl Follower {
    async fn batch(&mut self) -> Option<serde_json::Result<Vec<u8>>> {
        tokio::task::yield_now().await;
        let first = tokio::select! {
            event = self.events.next() => event?,
            _ = self.session.changed() => return None,
            () = tokio::time::sleep(HEARTBEAT) => return Some(Ok(b"\n".to_vec())),
        };
        let mut events =
            std::iter::once(first).chain(std::iter::from_fn(|| self.events.try_next())).take(EVENTS_A_BATCH);
        Some(events.try_fold(Vec::new(), |mut lines, event| {
            serde_json::to_writer(&mut lines, &event)?;
            lines.push(b'\n');
            Ok(lines)
        }))
    }
}

/// A command names its session, since the questions of the next one are numbered afresh.
pub async fn command(
    State(dashboard): super::State,
    Path(session): Path<SessionId>,
    Json(command): Json<LiveCommand>,
) -> Result<StatusCode, Refusal> {
    let client = dashboard.running()?.borrow().clone();
    if client.session().id != session {
        return Err(Refusal::new(
            StatusCode::CONFLICT,
            "The terminal has turned to another session. Nothing was sent.",
        ));
    }
    let request = match command {
        LiveCommand::Submit { text, .. } if text.trim().is_empty() => {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "The prompt is empty."));
        }
        LiveCommand::Mode { mode } | LiveCommand::Answer { answer: Answer::Plan { mode, .. }, .. }
            if !client.session().modes.contains(&mode) =>
        {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, format!("This session has no mode {}.", mode.name())));
        }
        LiveCommand::Submit { agent, text, when } => Request::Submit { agent, input: Input::user(text), when },
        LiveCommand::Withdraw { agent, queued } => Request::Withdraw { agent, queued },
        LiveCommand::Interrupt { agent } => Request::Interrupt { agent },
        LiveCommand::Answer { ask, answer } => Request::Answer { ask, answer },
        LiveCommand::Mode { mode } => Request::SetMode(mode),
    };
    client.request(request).await.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
    Ok(StatusCode::NO_CONTENT)
}

impl Dashboard {
    fn running(&self) -> Result<watch::Receiver<Client>, Refusal> {
        let way = "No session is running here. Type /dashboard in one to follow it.";
        self.session.clone().ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, way))
    }
}
