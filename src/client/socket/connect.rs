//! The client's end of the socket.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use super::{ClientFrame, FrameId, FrameReader, FrameWriter, ServerFrame, split};
use crate::client::{Connection, EventStream, Events, Pending, Transport};
use crate::protocol::{Cursor, ErrorCode, Event, Request, RequestError, Response, SessionId, VERSION};
use crate::sys::lock;

/// The socket is always read, so that a slow subscriber holds up no response. One this far behind ends the connection.
const MAX_UNREAD_EVENTS: usize = 1 << 22;

pub fn connect(socket: UnixStream) -> Connection {
    let (reader, writer) = split(socket);
    let (outgoing, frames) = mpsc::unbounded_channel();
    let routes = Arc::new(Mutex::new(Ok(Routes::default())));
    let transport = Socket { outgoing, routes: routes.clone(), last_id: AtomicU64::new(0) };
    tokio::spawn(async move {
        let ended = tokio::select! {
            ended = receive(reader, &routes) => ended,
            // A refusal that is on its way says more than a failed write.
            Ok(()) = send(writer, frames) => Ok(()),
        };
        let cause = ended.err().map(|error| format!(": {error:#}")).unwrap_or_default();
        let error =
            RequestError::new(ErrorCode::Disconnected, format!("The connection to the session is lost{cause}."));
        if let Ok(routes) = std::mem::replace(&mut *lock(&routes), Err(error.clone())) {
            routes.responses.into_values().for_each(|waiting| drop(waiting.send(Err(error.clone()))));
        }
    });
    Connection::new(Arc::new(transport))
}

struct Socket {
    outgoing: mpsc::UnboundedSender<ClientFrame>,
    /// The error once the connection has ended.
    routes: Arc<Mutex<Result<Routes, RequestError>>>,
    last_id: AtomicU64,
}

/// Who waits for the frames of each id.
#[derive(Default)]
struct Routes {
    responses: HashMap<FrameId, oneshot::Sender<Result<Response, RequestError>>>,
    events: HashMap<FrameId, mpsc::Sender<Event>>,
}

impl Socket {
    fn next_id(&self) -> FrameId {
        self.last_id.fetch_add(1, Ordering::Relaxed)
    }

    fn exchange(&self, id: FrameId, frame: ClientFrame, events: Option<mpsc::Sender<Event>>) -> Pending<Response> {
        let (respond, response) = oneshot::channel();
        match &mut *lock(&self.routes) {
            Ok(routes) => {
                routes.responses.insert(id, respond);
                routes.events.extend(events.map(|events| (id, events)));
                let _ = self.outgoing.send(frame);
            }
            Err(error) => drop(respond.send(Err(error.clone()))),
        }
        let exiting = |_| Err(RequestError::new(ErrorCode::Disconnected, "longrein is exiting."));
        response.map(move |response| response.unwrap_or_else(exiting)).boxed()
    }
}

impl Transport for Socket {
    fn request(&self, session: Option<&SessionId>, request: Request) -> Pending<Response> {
        let id = self.next_id();
        self.exchange(id, ClientFrame::Request { id, session: session.cloned(), request }, None)
    }

    fn subscribe(&self, session: &SessionId, cursor: Cursor) -> Pending<Events> {
        let id = self.next_id();
        let (sender, events) = mpsc::channel(MAX_UNREAD_EVENTS);
        let subscribed =
            self.exchange(id, ClientFrame::Subscribe { id, session: session.clone(), cursor }, Some(sender));
        let events: Events = Box::new(SocketEvents { id, events, outgoing: self.outgoing.clone() });
        subscribed.map(|response| response.map(|_| events)).boxed()
    }
}

async fn send(mut writer: FrameWriter, mut frames: mpsc::UnboundedReceiver<ClientFrame>) -> Result<()> {
    let mut next = Some(ClientFrame::Hello { version: VERSION.to_owned() });
    while let Some(frame) = next {
        writer.write(&frame).await?;
        writer.flush().await?;
        next = frames.recv().await;
    }
    Ok(())
}

async fn receive(mut reader: FrameReader, routes: &Mutex<Result<Routes, RequestError>>) -> Result<()> {
    while let Some(frame) = reader.read().await? {
        let Ok(routes) = &mut *lock(routes) else { break };
        match frame {
            ServerFrame::Response { id, result } => drop(routes.responses.remove(&id).map(|it| it.send(result))),
            ServerFrame::Event { id, event } => match routes.events.get(&id).map(|events| events.try_send(event)) {
                Some(Err(TrySendError::Full(_))) => bail!("{MAX_UNREAD_EVENTS} events were not read"),
                Some(Err(TrySendError::Closed(_))) => drop(routes.events.remove(&id)),
                Some(Ok(())) | None => {}
            },
            ServerFrame::EndOfEvents { id } => drop(routes.events.remove(&id)),
            ServerFrame::Refused(reason) => bail!(reason),
        }
    }
    Ok(())
}

struct SocketEvents {
    id: FrameId,
    events: mpsc::Receiver<Event>,
    outgoing: mpsc::UnboundedSender<ClientFrame>,
}

#[async_trait]
impl EventStream for SocketEvents {
    async fn next(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    fn try_next(&mut self) -> Option<Event> {
        self.events.try_recv().ok()
    }
}

impl Drop for SocketEvents {
    fn drop(&mut self) {
        let _ = self.outgoing.send(ClientFrame::Unsubscribe { id: self.id });
    }
}
