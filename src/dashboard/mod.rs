//! The dashboard: pages for a browser on this machine, and `/metrics`.
//!
//! `guard` checks every request. `stored` and `log` answer from the archive, and `live` from the session that is open
//! in the terminal, if there is one. `annotate` adds view changes and parsed Markdown to what `log` and `live` send.
//! The pages are in `assets/dashboard`. Nothing here runs until [`serve`] is called.

mod annotate;
mod guard;
mod live;
mod log;
mod markdown;
mod metrics;
mod pages;
mod stored;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::sync::{Semaphore, watch};

use crate::client::{Client, Connection};
use crate::protocol::{ArchiveRequest, ErrorCode, FromResponse, RequestError};
use guard::Guard;

/// Room for a whole file that the user has revised.
const MAX_BODY_BYTES: usize = 8 << 20;
/// Reads of the archive at one time. More wait, so that they never use up the threads that the agent needs.
const MAX_READERS: usize = 4;
const MAX_SUBSCRIBERS: usize = 32;

struct Dashboard {
    connection: Connection,
    /// The terminal's session, which changes with `/clear` and `/resume`.
    session: Option<watch::Receiver<Client>>,
    guard: Guard,
    readers: Arc<Semaphore>,
    subscribers: Arc<Semaphore>,
    log_cursor: Mutex<Option<log::LogCursor>>,
}

type State = axum::extract::State<Arc<Dashboard>>;

/// Serves a running session, and all that is stored. See [`serve`].
pub fn launch(session: watch::Receiver<Client>, port: u16) -> Result<String> {
    let connection = session.borrow().connection().clone();
    serve(connection, Some(session), port)
}

/// Serves until the process ends, on any free port if `port` is 0. Returns the address, with its token.
pub fn serve(connection: Connection, session: Option<watch::Receiver<Client>>, port: u16) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}; name another, or none for any free one"))?;
    listener.set_nonblocking(true)?;
    let guard = Guard::new(listener.local_addr()?.port());
    let address = guard.address();
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let dashboard = Arc::new(Dashboard {
        connection,
        session,
        guard,
        readers: Arc::new(Semaphore::new(MAX_READERS)),
        subscribers: Arc::new(Semaphore::new(MAX_SUBSCRIBERS)),
        log_cursor: Mutex::default(),
    });
    tokio::spawn(axum::serve(listener, routes(dashboard)).into_future());
    Ok(address)
}

fn routes(dashboard: Arc<Dashboard>) -> Router {
    Router::new()
        .route("/", get(pages::index))
        .route("/assets/{token}/{name}", get(pages::asset))
        .route("/metrics", get(metrics::scrape))
        .route("/api/about", get(stored::about))
        .route("/api/sessions", get(stored::sessions))
        .route("/api/sessions/{project}/{session}", get(stored::session))
        .route("/api/sessions/{project}/{session}/logs/{agent}", get(log::page))
        .route("/api/sessions/{project}/{session}/team", get(stored::team))
        .route("/api/overview", get(stored::overview))
        .route("/api/tasks/{project}", get(stored::tasks))
        .route("/api/memory", get(stored::memory).post(stored::update_memory))
        .route("/api/settings", get(stored::settings))
        .route("/api/live", get(live::subscribe))
        .route("/api/live/{session}", post(live::command))
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "There is no such page."))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(dashboard.clone(), guard::authorize))
        .with_state(dashboard)
}

impl Dashboard {
    async fn read<T: FromResponse + Send + 'static>(&self, request: ArchiveRequest) -> Result<T, RequestError> {
        let permit = self.readers.clone().acquire_owned().await;
        let connection = self.connection.clone();
        // The permit is held until the read has ended, even if the browser has gone by then.
        let reading = tokio::spawn(async move { (connection.archive(request).await, permit) });
        let (response, _permit) =
            reading.await.map_err(|error| RequestError::new(ErrorCode::Failed, error.to_string()))?;
        response
    }
}

/// A status, and a sentence that the page shows as it is.
struct HttpError(StatusCode, String);

impl HttpError {
    fn new(status: StatusCode, cause: impl std::fmt::Display) -> Self {
        Self(status, format!("{cause:#}"))
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
