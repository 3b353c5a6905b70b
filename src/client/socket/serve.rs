//! The server's end of the socket.

use std::collections::HashMap;

use anyhow::{Result, bail};
use futures_util::future::{BoxFuture, select_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::net::UnixStream;

use super::{ClientFrame, FrameId, FrameReader, FrameWriter, ServerFrame, split};
use crate::client::{Events, Transport};
use crate::protocol::{ErrorCode, Event, RequestError, Response, VERSION};

/// Passes what comes over `socket` to `server`, until the client closes the connection or breaks the protocol.
pub async fn serve(socket: UnixStream, server: &dyn Transport) -> Result<()> {
    let (mut reader, mut writer) = split(socket);
    let served = exchange(&mut reader, &mut writer, server).await;
    if let Err(error) = &served {
        writer.write(&ServerFrame::Refused(format!("{error:#}"))).await?;
        writer.flush().await?;
    }
    served
}

async fn exchange(reader: &mut FrameReader, writer: &mut FrameWriter, server: &dyn Transport) -> Result<()> {
    if !matches!(reader.read().await, Ok(Some(ClientFrame::Hello { version })) if version == VERSION) {
        let process = std::process::id();
        bail!(
            "it runs in another version of longrein ({VERSION}). Attach with that, or `kill {process}` and resume it"
        );
    }
    let mut responses = FuturesUnordered::<BoxFuture<(FrameId, Result<Response, RequestError>)>>::new();
    let mut subscriptions = HashMap::<FrameId, Events>::new();
    loop {
        tokio::select! {
            frame = reader.read() => match frame? {
                None => return Ok(()),
                Some(ClientFrame::Hello { .. }) => bail!("the version was sent twice"),
                Some(ClientFrame::Request { id, session, request }) => {
                    responses.push(server.request(session.as_ref(), request).map(move |result| (id, result)).boxed());
                }
                Some(ClientFrame::Subscribe { id, session, cursor }) => {
                    let subscribed = server.subscribe(&session, cursor).await;
                    let result = subscribed.map(|events| drop(subscriptions.insert(id, events))).map(Response::Done);
                    responses.push(std::future::ready((id, result)).boxed());
                }
                Some(ClientFrame::Unsubscribe { id }) => drop(subscriptions.remove(&id)),
            },
            Some((id, result)) = responses.next() => {
                write_ready_events(&mut subscriptions, writer).await?;
                // A response that JSON cannot hold, such as a path that is not UTF-8, fails only its own request.
                match writer.write(&ServerFrame::Response { id, result }).await {
                    Err(error) if error.is::<serde_json::Error>() => {
                        let result = Err(RequestError::new(ErrorCode::Failed, format!("It cannot be sent: {error}.")));
                        writer.write(&ServerFrame::Response { id, result }).await?;
                    }
                    written => written?,
                }
            }
            (id, event) = next_event(&mut subscriptions) => match event {
                Some(event) => {
                    writer.write(&ServerFrame::Event { id, event }).await?;
                    write_ready_events(&mut subscriptions, writer).await?;
                }
                None => {
                    subscriptions.remove(&id);
                    writer.write(&ServerFrame::EndOfEvents { id }).await?;
                }
            },
        }
        writer.flush().await?;
    }
}

async fn next_event(subscriptions: &mut HashMap<FrameId, Events>) -> (FrameId, Option<Event>) {
    if subscriptions.is_empty() {
        return std::future::pending().await;
    }
    select_all(subscriptions.iter_mut().map(|(id, events)| events.next().map(|event| (*id, event)))).await.0
}

async fn write_ready_events(subscriptions: &mut HashMap<FrameId, Events>, writer: &mut FrameWriter) -> Result<()> {
    for (&id, events) in subscriptions {
        while let Some(event) = events.try_next() {
            writer.write(&ServerFrame::Event { id, event }).await?;
        }
    }
    Ok(())
}
