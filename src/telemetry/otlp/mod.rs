//! Traces for an OpenTelemetry collector, if the environment names one.
//!
//! This is a subscriber like any other, so no agent ever waits for it. A span is sent as soon as it ends, along with
//! those that ended during the request before, so nothing is sent on a timer and little is left to send at the exit.

mod attributes;
mod collector;
mod spans;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use opentelemetry_proto::tonic::trace::v1::Span;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::client::Events;
use crate::protocol::{Body, SessionId};
use crate::sys::env::Env;
use collector::Collector;
use spans::Spans;

/// While the collector is this many spans behind, further ones are dropped.
const MAX_QUEUED_SPANS: usize = 2_048;
const MAX_BATCH: usize = 64;
/// The exit does not wait for a request that is older than this.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(300);

pub struct Tracer(Arc<Collector>);

impl Tracer {
    /// `None` unless the environment asks for traces.
    pub fn from_env(env: &Env) -> anyhow::Result<Option<Self>> {
        Ok(Collector::from_env(env)?.map(Arc::new).map(Self))
    }

    /// Exports what happens in the session from now on, and ends once it is closed and all is sent.
    pub fn follow(&self, session: SessionId, mut events: Events) -> BoxFuture<'static, ()> {
        let collector = self.0.clone();
        let mut spans = Spans::new(session, collector.captures_content);
        let (ended, waiting) = mpsc::channel(MAX_QUEUED_SPANS);
        let closed = CancellationToken::new();
        let closing = closed.clone();
        let recording = async move {
            while let Some(event) = events.next().await {
                if let Body::Committed(entry) = &event.body
                    && let Some(span) = spans.record(&event.agent, entry)
                {
                    let _ = ended.try_send(span);
                }
            }
            closing.cancel();
        };
        let sending = async move { export(waiting, |batch| collector.send(batch), || closed.cancelled()).await };
        futures_util::future::join(recording, sending).map(drop).boxed()
    }
}

/// Sends spans until there are no more, or the session is closed and the collector is unresponsive.
async fn export<Sending: Future<Output = anyhow::Result<()>>, Closed: Future>(
    mut waiting: mpsc::Receiver<Span>,
    send: impl Fn(Vec<Span>) -> Sending,
    closed: impl Fn() -> Closed,
) {
    let mut batch = Vec::new();
    let mut is_failing = false;
    let mut is_unresponsive = false;
    while waiting.recv_many(&mut batch, MAX_BATCH).await > 0 {
        let deadline = Instant::now() + SHUTDOWN_TIMEOUT;
        let giving_up = async {
            closed().await;
            if !is_unresponsive {
                tokio::time::sleep_until(deadline).await;
            }
        };
        let sent = tokio::select! {
            sent = send(std::mem::take(&mut batch)) => sent,
            () = giving_up => return tracing::warn!("spans were dropped at the exit: the collector does not answer"),
        };
        if let (Err(error), false) = (&sent, is_failing) {
            tracing::warn!("spans are being dropped: {error:#}");
        }
        is_failing = sent.is_err();
        is_unresponsive = is_failing && Instant::now() > deadline;
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[tokio::test]
    async fn a_closed_session_gives_up_on_a_silent_collector() {
        let (ended, waiting) = mpsc::channel(1);
        ended.try_send(Span::default()).unwrap();
        let exporting = export(waiting, |_| pending(), || ready(()));
        assert!(tokio::time::timeout(Duration::from_secs(60), exporting).await.is_ok());
    }
}
