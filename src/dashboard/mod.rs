//! The dashboard: pages for a browser on this machine, and `/metrics`.
//!
//! `guard` checks every request over HTTP, and `remote` serves the same routes to devices, through a gateway. `stored`
//! and `log` answer from the archive, and `live` from the sessions that `sessions` finds.
//! `annotate` adds view changes and parsed Markdown to what `log` and `live` send.
//! The pages are in `assets/dashboard`. Nothing here runs until [`serve`] is called.

mod annotate;
mod guard;
mod live;
mod log;
mod markdown;
mod metrics;
mod pages;
mod remote;
mod render;
mod sessions;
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
use crate::config::Paths;
use crate::protocol::{ArchiveRequest, DeviceAccess, ErrorCode, FromResponse, RequestError};
use guard::Guard;
pub use pages::static_page;
pub use remote::{Device, Devices, Remote};
use sessions::SessionFinder;

/// Room for a whole file that the user has revised.
const MAX_BODY_BYTES: usize = 8 << 20;
/// Reads of the archive at one time. More wait, so that they never use up the threads that the agent needs.
const MAX_READERS: usize = 4;
const MAX_SUBSCRIBERS: usize = 32;

struct Dashboard {
    connection: Connection,
    sessions: SessionFinder,
    renderer: render::Renderer,
    readers: Arc<Semaphore>,
    subscribers: Arc<Semaphore>,
    log_cursor: Mutex<Option<log::LogCursor>>,
}

type State = axum::extract::State<Arc<Dashboard>>;

/// Serves a running session, and all that is stored. See [`serve`].
pub fn launch(session: watch::Receiver<Client>, paths: &Paths, port: u16) -> Result<String> {
    let connection = session.borrow().connection().clone();
    serve(connection, Some(session), paths, port)
}

/// Serves until the process ends, on any free port if `port` is 0. Returns the address, with its token.
pub fn serve(
    connection: Connection,
    session: Option<watch::Receiver<Client>>,
    paths: &Paths,
    port: u16,
) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}; name another, or none for any free one"))?;
    listener.set_nonblocking(true)?;
    let guard = Arc::new(Guard::new(listener.local_addr()?.port()));
    let address = guard.address();
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let router = Router::new()
        .route("/", get(pages::index))
        .route("/assets/{token}/{name}", get(pages::asset))
        .with_state(guard.clone())
        .merge(routes(connection, SessionFinder::on_this_machine(paths, session)))
        .layer(from_fn_with_state(guard, guard::authorize));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(address)
}

fn routes(connection: Connection, sessions: SessionFinder) -> Router {
    let mut router = Router::new()
        .route("/api/about", get(stored::about))
        .route("/api/running", get(live::running))
        .route("/api/live", get(live::subscribe))
        .route("/api/live/{session}", post(live::command))
        .route("/api/live/{session}/request", post(live::request))
        .route("/api/render", post(render::code));
    if sessions.access == DeviceAccess::Full {
        router = router
            .route("/metrics", get(metrics::scrape))
            .route("/api/sessions", get(stored::sessions))
            .route("/api/sessions/{project}", post(stored::start))
            .route("/api/sessions/{project}/{session}", get(stored::session))
            .route("/api/sessions/{project}/{session}/logs/{agent}", get(log::page))
            .route("/api/sessions/{project}/{session}/team", get(stored::team))
            .route("/api/overview", get(stored::overview))
            .route("/api/tasks/{project}", get(stored::tasks))
            .route("/api/memory", get(stored::memory).post(stored::update_memory))
            .route("/api/settings", get(stored::settings));
    }
    let dashboard = Dashboard {
        connection,
        sessions,
        renderer: render::Renderer::new(),
        readers: Arc::new(Semaphore::new(MAX_READERS)),
        subscribers: Arc::new(Semaphore::new(MAX_SUBSCRIBERS)),
        log_cursor: Mutex::default(),
    };
    router
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "There is no such page."))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(dashboard))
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
