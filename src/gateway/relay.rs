//! One host's connection: the wait for a device, and the frames between the two.

use std::sync::atomic::Ordering;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::{Counters, Limits};

const BURST_SECONDS: f64 = 8.0;
/// What the smallest frame counts as, so that the limit on bytes is one on frames too.
const MIN_FRAME_COST: usize = 512;
const PINGS_PER_IDLE: u32 = 3;

/// Why the gateway closes a room. `None` if a side has left.
type Refusal = Option<&'static str>;
type Writer = Mutex<SplitSink<WebSocket, Message>>;

pub async fn run(host: WebSocket, device: &mut oneshot::Receiver<WebSocket>, limits: Limits, counters: &Counters) {
    let (to_host, mut from_host) = host.split();
    let to_host = Mutex::new(to_host);
    let joined = tokio::select! {
        device = device => device.map_err(|_| None),
        refusal = forward(&mut from_host, None, limits, counters) => Err(refusal),
        () = ping(&to_host, limits) => Err(None),
    };
    let (to_device, mut from_device) = match joined {
        Ok(device) => device.split(),
        Err(refusal) => return close(&to_host, refusal, limits, counters).await,
    };
    let to_device = Mutex::new(to_device);
    let refusal = tokio::select! {
        refusal = forward(&mut from_host, Some(&to_device), limits, counters) => refusal,
        refusal = forward(&mut from_device, Some(&to_host), limits, counters) => refusal,
        () = ping(&to_host, limits) => None,
        () = ping(&to_device, limits) => None,
    };
    tokio::join!(close(&to_host, refusal, limits, counters), close(&to_device, refusal, limits, counters));
}

/// It reads the next frame only once the last is written, so nothing piles up here.
async fn forward(
    from: &mut SplitStream<WebSocket>,
    to: Option<&Writer>,
    limits: Limits,
    counters: &Counters,
) -> Refusal {
    let burst = limits.bytes_per_second * BURST_SECONDS;
    let mut allowance = burst;
    let mut last = Instant::now();
    loop {
        let (length, data) = match timeout(limits.idle, from.next()).await {
            Err(_) => return Some("a side was silent for too long"),
            Ok(None | Some(Ok(Message::Close(_)))) => return None,
            Ok(Some(Err(_))) => return Some("a connection broke, or a frame was malformed or too large"),
            Ok(Some(Ok(Message::Text(_)))) => return Some("frames must be binary"),
            Ok(Some(Ok(Message::Ping(_) | Message::Pong(_)))) => (0, None),
            Ok(Some(Ok(Message::Binary(data)))) => (data.len(), Some(data)),
        };
        let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
        allowance =
            burst.min(allowance + elapsed.as_secs_f64() * limits.bytes_per_second) - length.max(MIN_FRAME_COST) as f64;
        if allowance < 0.0 {
            return Some("a side sent too fast");
        }
        let Some(data) = data else { continue };
        let Some(to) = to else { return Some("the device speaks first") };
        counters.frames.fetch_add(1, Ordering::Relaxed);
        counters.bytes.fetch_add(length as u64, Ordering::Relaxed);
        if !send(to, Message::Binary(data), limits).await {
            return None;
        }
    }
}

/// Returns once a ping cannot be sent.
async fn ping(to: &Writer, limits: Limits) {
    loop {
        sleep(limits.idle / PINGS_PER_IDLE).await;
        if !send(to, Message::Ping(Default::default()), limits).await {
            return;
        }
    }
}

async fn close(to: &Writer, refusal: Refusal, limits: Limits, counters: &Counters) {
    counters.refusals.fetch_add(refusal.is_some().into(), Ordering::Relaxed);
    let frame = refusal.map(|reason| CloseFrame { code: close_code::POLICY, reason: reason.into() });
    send(to, Message::Close(frame), limits).await;
}

async fn send(to: &Writer, message: Message, limits: Limits) -> bool {
    matches!(timeout(limits.idle, async { to.lock().await.send(message).await }).await, Ok(Ok(())))
}
