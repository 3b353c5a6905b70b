//! Traces for an OpenTelemetry collector, if the environment names one.
//!
//! This is a subscriber like any other, so no agent ever waits for it. A span is sent as soon as it ends, along with
//! those that ended during the request before, so there is no timer and little is left to send at the exit.

mod attributes;
mod collector;
mod spans;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use crate::host::Handle;
use crate::protocol::{Body, Event};
use crate::sys::env::Env;
use collector::Collector;
use spans::Spans;

/// While the collector is this many spans behind, further ones are dropped.
const MAX_WAITING: usize = 2_048;
const MAX_BATCH: usize = 64;

pub struct Tracer(Arc<Collector>);

impl Tracer {
    /// `None` unless the environment asks for traces.
    pub fn from_env(env: &Env) -> anyhow::Result<Option<Self>> {
        Ok(Collector::from_env(env)?.map(Arc::new).map(Self))
    }

    /// Exports what happens in the session from now on, and ends once it is closed and all is sent.
    pub fn follow(&self, handle: &Handle) -> BoxFuture<'static, ()> {
        let (collector, handle, mut events) = (self.0.clone(), handle.clone(), handle.subscribe_to_news());
        let mut spans = Spans::new(handle.session_id().clone(), collector.captures_content);
        let (ended, mut waiting) = mpsc::channel(MAX_WAITING);
        let recording = async move {
            let mut take = |event: Event| {
                if let Body::Committed(entry) = &event.body
                    && let Some(span) = spans.take(&event.agent, entry)
                {
                    let _ = ended.try_send(span);
                }
            };
            loop {
                tokio::select! {
                    Some(event) = events.next() => take(event),
                    () = handle.closed() => break,
                }
            }
            std::iter::from_fn(|| events.try_next()).for_each(take);
        };
        let sending = async move {
            let (mut batch, mut failing) = (Vec::new(), false);
            while waiting.recv_many(&mut batch, MAX_BATCH).await > 0 {
                let sent = collector.send(std::mem::take(&mut batch)).await;
                if let (Err(error), false) = (&sent, failing) {
                    tracing::warn!("spans are being dropped: {error:#}");
                }
                failing = sent.is_err();
            }
        };
        futures_util::future::join(recording, sending).map(drop).boxed()
    }
}
