//! The routes that need no running session.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Refusal;
use crate::protocol::{Act, AgentId, Report, Seq, SessionId};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    project: Option<String>,
    search: String,
    skip: usize,
    since: Option<Date>,
    after: Seq,
}

#[derive(Deserialize)]
pub struct Amendment {
    act: Act,
    /// The offer's draft, as the user left it.
    text: Option<String>,
}

pub async fn about(State(dashboard): super::State) -> Response {
    let (live, today) = (dashboard.session.is_some(), jiff::ZonedDateTime::now().date());
    let version = env!("CARGO_PKG_VERSION");
    let projects = dashboard.read(|archive| archive.projects()).await;
    Json(json!({ "version": version, "live": live, "today": today, "projects": projects })).into_response()
}

pub async fn sessions(State(dashboard): super::State, Query(filter): Query<Filter>) -> Response {
    let Filter { project, search, skip, .. } = filter;
    let page = dashboard.read(move |archive| archive.sessions(project.as_deref(), &search, skip)).await;
    answer(page, StatusCode::BAD_REQUEST)
}

pub async fn session(State(dashboard): super::State, Path((project, id)): Path<(String, SessionId)>) -> Response {
    answer(dashboard.read(move |archive| archive.session(&project, &id)).await, StatusCode::NOT_FOUND)
}

pub async fn log(
    State(dashboard): super::State,
    Path((project, id, agent)): Path<(String, SessionId, AgentId)>,
    Query(Filter { after, .. }): Query<Filter>,
) -> Response {
    dashboard.read(move |archive| answer(archive.log(&project, &id, &agent, after), StatusCode::NOT_FOUND)).await
}

pub async fn team(State(dashboard): super::State, Path((project, id)): Path<(String, SessionId)>) -> Response {
    dashboard.read(move |archive| answer(archive.team(&project, &id), StatusCode::NOT_FOUND)).await
}

pub async fn tasks(State(dashboard): super::State, Path(project): Path<String>) -> Response {
    dashboard.read(move |archive| answer(archive.tasks(&project), StatusCode::NOT_FOUND)).await
}

pub async fn overview(State(dashboard): super::State, Query(filter): Query<Filter>) -> Response {
    Json(dashboard.read(move |archive| archive.overview(filter.project.as_deref(), filter.since)).await).into_response()
}

pub async fn memory(State(dashboard): super::State) -> Json<Report> {
    Json(dashboard.archive.memory().await)
}

/// Answers with a line that says what was done.
pub async fn amend_memory(
    State(dashboard): super::State,
    Json(Amendment { act, text }): Json<Amendment>,
) -> Result<String, Refusal> {
    let session = dashboard.session.as_ref().map(|session| session.borrow().clone());
    let done = match session.filter(|_| act == Act::Dream) {
        Some(handle) => handle.act(act, text).await,
        None => dashboard.archive.amend_memory(act, text).await,
    };
    done.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))
}

pub async fn settings(State(dashboard): super::State) -> Response {
    let config = dashboard.archive.config();
    Json(json!({ "settings": config.listing(), "untrusted": config.untrusted.len() })).into_response()
}

fn answer(result: anyhow::Result<impl Serialize>, on_error: StatusCode) -> Response {
    result.map(Json).map_err(|error| Refusal::new(on_error, error)).into_response()
}
