//! The routes that need no running session.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Dashboard, Refusal};
use crate::protocol::{
    AgentId, ArchiveRequest, ArchivedSession, FromResponse, LogPage, Overview, ProjectFolder, Report, Request,
    RowAction, Seq, SessionId, SessionPage, SettingsPage, TaskBoard, TeamRecord,
};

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
    act: RowAction,
    /// The offer's draft, as the user left it.
    text: Option<String>,
}

type Answer<T> = Result<Json<T>, Refusal>;

pub async fn about(State(dashboard): super::State) -> Answer<Value> {
    let Json::<Vec<ProjectFolder>>(projects) = find(&dashboard, ArchiveRequest::Projects).await?;
    let live = dashboard.session.is_some();
    let today = jiff::ZonedDateTime::now().date();
    Ok(Json(json!({ "version": env!("CARGO_PKG_VERSION"), "live": live, "today": today, "projects": projects })))
}

pub async fn sessions(State(dashboard): super::State, Query(filter): Query<Filter>) -> Answer<SessionPage> {
    let Filter { project, search, skip, .. } = filter;
    let page = dashboard.read(ArchiveRequest::Sessions { project, search, skip }).await;
    page.map(Json).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))
}

pub async fn session(
    State(dashboard): super::State,
    Path((project, id)): Path<(String, SessionId)>,
) -> Answer<Box<ArchivedSession>> {
    find(&dashboard, ArchiveRequest::Session { project, id }).await
}

pub async fn log(
    State(dashboard): super::State,
    Path((project, id, agent)): Path<(String, SessionId, AgentId)>,
    Query(Filter { after, .. }): Query<Filter>,
) -> Answer<LogPage> {
    find(&dashboard, ArchiveRequest::Log { project, id, agent, after }).await
}

pub async fn team(
    State(dashboard): super::State,
    Path((project, id)): Path<(String, SessionId)>,
) -> Answer<TeamRecord> {
    find(&dashboard, ArchiveRequest::Team { project, id }).await
}

pub async fn tasks(State(dashboard): super::State, Path(project): Path<String>) -> Answer<TaskBoard> {
    find(&dashboard, ArchiveRequest::Tasks { project }).await
}

pub async fn overview(State(dashboard): super::State, Query(filter): Query<Filter>) -> Answer<Box<Overview>> {
    find(&dashboard, ArchiveRequest::Overview { project: filter.project, since: filter.since }).await
}

pub async fn memory(State(dashboard): super::State) -> Answer<Report> {
    find(&dashboard, ArchiveRequest::Memory).await
}

/// Answers with a line that says what was done.
pub async fn amend_memory(
    State(dashboard): super::State,
    Json(Amendment { act, text }): Json<Amendment>,
) -> Result<String, Refusal> {
    let session = dashboard.session.as_ref().map(|session| session.borrow().clone());
    let done = match session.filter(|_| act == RowAction::Dream) {
        Some(client) => client.call(Request::RowAction { act, text }).await,
        None => dashboard.connection.archive(ArchiveRequest::AmendMemory { act, text }).await,
    };
    done.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))
}

pub async fn settings(State(dashboard): super::State) -> Answer<SettingsPage> {
    find(&dashboard, ArchiveRequest::Settings).await
}

async fn find<T: FromResponse + Send + 'static>(dashboard: &Dashboard, request: ArchiveRequest) -> Answer<T> {
    dashboard.read(request).await.map(Json).map_err(|error| Refusal::new(StatusCode::NOT_FOUND, error))
}
