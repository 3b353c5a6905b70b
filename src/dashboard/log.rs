//! A page of a stored log, with the annotations of each entry.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::HttpError;
use super::annotate::{Annotations, Annotator};
use crate::protocol::{AgentId, ArchiveRequest, Body, Entry, LogPage, Seq, SessionId};
use crate::sys::{self, lock};

/// A project, a session and an agent.
type LogId = (String, SessionId, AgentId);

#[derive(Deserialize)]
pub struct LogQuery {
    #[serde(default)]
    after: Seq,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AnnotatedLogPage {
    entries: Vec<AnnotatedEntry>,
    more: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct AnnotatedEntry {
    #[serde(flatten)]
    entry: Arc<Entry>,
    #[serde(flatten)]
    annotations: Annotations,
}

/// How far a log has been folded. It is kept between pages, so that the next one need not start over.
pub struct LogCursor {
    log: LogId,
    seq: Seq,
    annotator: Annotator,
}

pub async fn page(
    State(dashboard): super::State,
    Path(log): Path<LogId>,
    Query(LogQuery { after }): Query<LogQuery>,
) -> Result<Json<AnnotatedLogPage>, HttpError> {
    let cached = lock(&dashboard.log_cursor).take_if(|cursor| cursor.log == log && cursor.seq <= after);
    let mut cursor = cached.unwrap_or_else(|| LogCursor { log, seq: 0, annotator: Annotator::default() });
    loop {
        let (project, id, agent) = cursor.log.clone();
        let stored = dashboard.read(ArchiveRequest::Log { project, id, agent, after: cursor.seq }).await;
        let LogPage { entries, more } = stored.map_err(|error| HttpError::new(StatusCode::NOT_FOUND, error))?;
        let (entries, advanced) = sys::blocking(move || (cursor.advance(entries, after), cursor)).await;
        cursor = advanced;
        if !more || !entries.is_empty() {
            *lock(&dashboard.log_cursor) = more.then_some(cursor);
            return Ok(Json(AnnotatedLogPage { entries, more }));
        }
    }
}

impl LogCursor {
    /// Folds all of `entries`, and returns those that follow `after`.
    fn advance(&mut self, entries: Vec<Entry>, after: Seq) -> Vec<AnnotatedEntry> {
        let mut annotated = Vec::new();
        for entry in entries.into_iter().map(Arc::new) {
            self.seq = self.seq.max(entry.seq);
            let body = Body::Committed(entry.clone());
            if entry.seq > after {
                annotated.push(AnnotatedEntry { entry, annotations: self.annotator.annotate(&body) });
            } else {
                self.annotator.apply(&body);
            }
        }
        annotated
    }
}
