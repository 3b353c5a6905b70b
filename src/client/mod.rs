//! How a front end reaches sessions: requests out, responses and events in, over any [`Transport`].

pub mod live;
pub mod socket;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;

use crate::protocol::{
    ArchiveRequest, ClientRole, Cursor, ErrorCode, Event, FromResponse, PairingRequest, ProjectSpec, Request,
    RequestError, Response, SessionId, SessionInfo, SessionSummary, SessionTarget,
};

pub type Pending<T> = BoxFuture<'static, Result<T, RequestError>>;

/// Both methods send at once and never block, so requests start in the order of the calls, whether or not their futures
/// are polled. Every event that was published before a response can be read once that response has come.
pub trait Transport: Send + Sync {
    fn request(&self, session: Option<&SessionId>, request: Request) -> Pending<Response>;

    fn subscribe(&self, session: &SessionId, cursor: Cursor) -> Pending<Events>;
}

pub type Events = Box<dyn EventStream>;

/// Each stored entry comes exactly once and in order, however slowly it is read.
#[async_trait]
pub trait EventStream: Send {
    /// `None` once the session has ended and all is read. It is cancel-safe.
    async fn next(&mut self) -> Option<Event>;

    fn try_next(&mut self) -> Option<Event>;
}

/// Pairs devices with a server's sessions, and serves them.
#[async_trait]
pub trait RemoteControl: Send + Sync {
    async fn respond(&self, session: &SessionId, request: PairingRequest) -> anyhow::Result<Response>;

    /// Serves the devices that were paired with this session before. Returns their names.
    fn resume(&self, session: &SessionId) -> anyhow::Result<Vec<String>>;
}

/// A connection to a server, for the requests that need no session.
#[derive(Clone)]
pub struct Connection(Arc<dyn Transport>);

/// A connection that is attached to one session.
#[derive(Clone)]
pub struct Client {
    connection: Connection,
    session: Arc<SessionInfo>,
}

impl Connection {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self(transport)
    }

    pub async fn open(&self, target: SessionTarget, project: Option<ProjectSpec>) -> Result<Client, RequestError> {
        self.attach(self.0.request(None, Request::Open { opening: target, project })).await
    }

    pub async fn join(&self, id: SessionId, role: ClientRole) -> Result<Client, RequestError> {
        self.attach(self.0.request(None, Request::Join { id, role })).await
    }

    pub async fn alert(&self, text: String) -> Result<(), RequestError> {
        self.0.request(None, Request::Alert(text)).await.map(drop)
    }

    pub async fn archive<T: FromResponse>(&self, request: ArchiveRequest) -> Result<T, RequestError> {
        expect_response(self.0.request(None, Request::Archive(request)).await?)
    }

    pub async fn sessions_in(&self, folder: Option<PathBuf>) -> Result<Vec<SessionSummary>, RequestError> {
        expect_response(self.0.request(None, Request::SessionsIn(folder)).await?)
    }

    fn attach(&self, response: Pending<Response>) -> impl Future<Output = Result<Client, RequestError>> + use<> {
        let connection = self.clone();
        async move { Ok(Client { connection, session: expect_response::<Box<SessionInfo>>(response.await?)?.into() }) }
    }
}

impl Client {
    pub fn session(&self) -> &Arc<SessionInfo> {
        &self.session
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn request(&self, request: Request) -> Pending<Response> {
        self.connection.0.request(Some(&self.session.id), request)
    }

    /// A request whose response holds a `T`.
    pub fn call<T: FromResponse>(&self, request: Request) -> impl Future<Output = Result<T, RequestError>> + use<T> {
        self.request(request).and_then(async |response| expect_response(response))
    }

    /// For a request that nothing waits for. A failure is only logged.
    pub fn notify(&self, request: Request) {
        tokio::spawn(self.request(request).inspect_err(|error| tracing::warn!("{error}")));
    }

    pub fn subscribe(&self, cursor: Cursor) -> Pending<Events> {
        self.connection.0.subscribe(&self.session.id, cursor)
    }

    /// For a request that leads to another session, or opens this one anew.
    pub fn switch(&self, request: Request) -> impl Future<Output = Result<Self, RequestError>> + use<> {
        self.connection.attach(self.request(request))
    }
}

fn expect_response<T: FromResponse>(response: Response) -> Result<T, RequestError> {
    T::from_response(response)
        .ok_or_else(|| RequestError::new(ErrorCode::Failed, "longrein has a bug: a response is of the wrong kind."))
}
