//! The two ways in which a client reaches a [`Server`]: in the same process, or over a Unix socket.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use tokio::net::UnixStream;
use tokio_util::task::TaskTracker;

use super::server::Server;
use super::sessions::ClientId;
use crate::client::{Connection, Events, Pending, Transport, socket};
use crate::protocol::{Cursor, ErrorCode, Request, RequestError, Response, SessionId};
use crate::session::InUse;

/// Nothing is serialised, and a request that waits for nothing is done before `request` returns.
struct InProcess {
    server: Arc<Server>,
    client: ClientId,
    /// The requests that are still running.
    requests: TaskTracker,
}

impl Server {
    pub fn connect(self: &Arc<Self>) -> Connection {
        Connection::new(Arc::new(InProcess::new(self)))
    }

    /// The same through a pair of sockets, as a client in another process would connect.
    pub fn connect_by_socket(self: &Arc<Self>) -> io::Result<Connection> {
        let (ours, theirs) = UnixStream::pair()?;
        tokio::spawn(self.clone().serve(ours));
        Ok(socket::connect(theirs))
    }

    /// When the connection ends, the client leaves its sessions.
    pub async fn serve(self: Arc<Self>, connection: UnixStream) {
        let transport = InProcess::new(&self);
        if let Err(error) = socket::serve(connection, &transport).await {
            tracing::warn!("a client's connection broke: {error:#}");
        }
        self.sessions.leave_all(transport.client).await;
        // A request that was still running may have attached the client to another session.
        transport.requests.close();
        transport.requests.wait().await;
        self.sessions.leave_all(transport.client).await;
    }
}

impl InProcess {
    fn new(server: &Arc<Server>) -> Self {
        static LAST_CLIENT: AtomicU64 = AtomicU64::new(0);
        Self {
            server: server.clone(),
            client: LAST_CLIENT.fetch_add(1, Ordering::Relaxed),
            requests: TaskTracker::new(),
        }
    }
}

impl Transport for InProcess {
    fn request(&self, session: Option<&SessionId>, request: Request) -> Pending<Response> {
        let server = self.server.clone();
        let client = self.client;
        let session = session.cloned();
        let mut responding = async move { server.respond(client, session, request).await.map_err(to_error) }.boxed();
        // Polled here, so that requests start in order. The rest runs off the caller's thread, awaited or not.
        if let Some(response) = (&mut responding).now_or_never() {
            return ready(response).boxed();
        }
        let panicked = |_| Err(RequestError::new(ErrorCode::Failed, "That failed inside longrein; the log says why."));
        self.requests.spawn(responding).map(move |joined| joined.unwrap_or_else(panicked)).boxed()
    }

    fn subscribe(&self, session: &SessionId, cursor: Cursor) -> Pending<Events> {
        ready(self.server.sessions.get(self.client, Some(session)).map(|session| session.subscribe(cursor))).boxed()
    }
}

fn to_error(error: anyhow::Error) -> RequestError {
    error.downcast().unwrap_or_else(|error: anyhow::Error| {
        let code = if error.is::<InUse>() { ErrorCode::InUse } else { ErrorCode::Failed };
        RequestError::new(code, format!("{error:#}"))
    })
}
