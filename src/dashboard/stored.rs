//! The routes that need no running session.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Dashboard, HttpError};
use crate::protocol::{
    ArchiveRequest, ArchivedSession, DeviceAccess, FromResponse, Overview, ProjectFolder, Report, Request, RowAction,
    SessionId, SessionPage, SessionTarget, SettingsPage, TaskBoard, TeamRecord,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    project: Option<String>,
    search: String,
    skip: usize,
    since: Option<Date>,
    until: Option<Date>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MemoryUpdate {
    act: RowAction,
    /// The option's draft, as the user left it.
    text: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct About {
    version: &'static str,
    /// Whether there is a running session to follow.
    live: bool,
    /// The id of that session.
    session: Option<SessionId>,
    access: DeviceAccess,
    #[cfg_attr(test, schemars(with = "String"))]
    today: Date,
    projects: Vec<ProjectFolder>,
}

type JsonResult<T> = Result<Json<T>, HttpError>;

pub async fn about(State(dashboard): super::State) -> JsonResult<About> {
    let access = dashboard.sessions.access;
    let projects = match access {
        DeviceAccess::Full => find(&dashboard, ArchiveRequest::Projects).await?.0,
        DeviceAccess::Session => Vec::new(),
    };
    let session = dashboard.sessions.own();
    let today = jiff::ZonedDateTime::now().date();
    Ok(Json(About { version: env!("CARGO_PKG_VERSION"), live: session.is_some(), session, access, today, projects }))
}

pub async fn sessions(State(dashboard): super::State, Query(filter): Query<Filter>) -> JsonResult<SessionPage> {
    let Filter { project, search, skip, .. } = filter;
    let page = dashboard.read(ArchiveRequest::Sessions { project, search, skip }).await;
    page.map(Json).map_err(|error| HttpError::new(StatusCode::BAD_REQUEST, error))
}

/// Answers with the id of the session that it has started.
pub async fn start(
    State(dashboard): super::State,
    Path(project): Path<String>,
    Json(target): Json<SessionTarget>,
) -> Result<String, HttpError> {
    let started = dashboard.connection.archive(ArchiveRequest::Start { project, target }).await;
    started.map_err(|error| HttpError::new(StatusCode::BAD_REQUEST, error))
}

pub async fn session(
    State(dashboard): super::State,
    Path((project, id)): Path<(String, SessionId)>,
) -> JsonResult<Box<ArchivedSession>> {
    find(&dashboard, ArchiveRequest::Session { project, id }).await
}

pub async fn team(
    State(dashboard): super::State,
    Path((project, id)): Path<(String, SessionId)>,
) -> JsonResult<TeamRecord> {
    find(&dashboard, ArchiveRequest::Team { project, id }).await
}

pub async fn tasks(State(dashboard): super::State, Path(project): Path<String>) -> JsonResult<TaskBoard> {
    find(&dashboard, ArchiveRequest::Tasks { project }).await
}

pub async fn overview(State(dashboard): super::State, Query(filter): Query<Filter>) -> JsonResult<Box<Overview>> {
    find(&dashboard, ArchiveRequest::Overview { project: filter.project, since: filter.since, until: filter.until })
        .await
}

pub async fn memory(State(dashboard): super::State) -> JsonResult<Report> {
    find(&dashboard, ArchiveRequest::Memory).await
}

/// Answers with a line that says what was done.
pub async fn update_memory(
    State(dashboard): super::State,
    Json(MemoryUpdate { act, text }): Json<MemoryUpdate>,
) -> Result<String, HttpError> {
    let done = match dashboard.sessions.own().filter(|_| act == RowAction::Dream) {
        Some(id) => dashboard.sessions.client(&id).await?.call(Request::RowAction { act, text }).await,
        None => dashboard.connection.archive(ArchiveRequest::AmendMemory { act, text }).await,
    };
    done.map_err(|error| HttpError::new(StatusCode::BAD_REQUEST, error))
}

pub async fn settings(State(dashboard): super::State) -> JsonResult<SettingsPage> {
    find(&dashboard, ArchiveRequest::Settings).await
}

async fn find<T: FromResponse + Send + 'static>(dashboard: &Dashboard, request: ArchiveRequest) -> JsonResult<T> {
    dashboard.read(request).await.map(Json).map_err(|error| HttpError::new(StatusCode::NOT_FOUND, error))
}
