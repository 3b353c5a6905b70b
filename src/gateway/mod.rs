//! A relay that pairs WebSockets by room, and forwards their frames. It stores nothing, and uses nothing else of longrein.
//!
//! A session waits at `/rooms/ID/host`, and the next device at `/rooms/ID/device` is joined to it. When either leaves,
//! the other is closed. A session that is joined opens another connection to wait with, so a room has no further state.

mod relay;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use bytes::Bytes;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};

/// The largest message of the Noise protocol.
const MAX_FRAME_BYTES: usize = 65_535;
const ROOM_ID_BYTES: std::ops::RangeInclusive<usize> = 16..=64;
/// Most sockets are idle, and the usual buffer would be most of what they cost.
const READ_BUFFER_BYTES: usize = 2 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub rooms: usize,
    pub bytes_per_second: f64,
    pub idle: Duration,
}

/// A file's name, its media type and its content.
pub type PageFile = (&'static str, &'static str, Bytes);

struct Gateway {
    limits: Limits,
    waiting: Mutex<HashMap<String, oneshot::Sender<WebSocket>>>,
    free_rooms: Arc<Semaphore>,
    counters: Counters,
}

#[derive(Default)]
struct Counters {
    frames: AtomicU64,
    bytes: AtomicU64,
    refusals: AtomicU64,
}

pub async fn serve(listener: TcpListener, mut limits: Limits, page: Vec<PageFile>) -> std::io::Result<()> {
    limits.rooms = limits.rooms.min(Semaphore::MAX_PERMITS);
    let free_rooms = Arc::new(Semaphore::new(limits.rooms));
    let gateway = Arc::new(Gateway { limits, waiting: Mutex::default(), free_rooms, counters: Counters::default() });
    let mut router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/metrics", get(metrics))
        .route("/rooms/{room}/host", get(host))
        .route("/rooms/{room}/device", get(device));
    for (name, media_type, content) in page {
        let headers = [
            ("content-type", media_type),
            ("content-security-policy", "frame-ancestors 'none'"),
            ("x-content-type-options", "nosniff"),
            ("cache-control", "no-cache"),
        ];
        router = router.route(&format!("/{}", name.trim_end_matches("index.html")), get((headers, content)));
    }
    axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router.with_state(gateway)).await
}

/// A second host takes the place of the first, whose network may be gone.
async fn host(State(gateway): State<Arc<Gateway>>, Path(room): Path<String>, upgrade: WebSocketUpgrade) -> Response {
    let is_id = room.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_id || !ROOM_ID_BYTES.contains(&room.len()) {
        return gateway.refuse(StatusCode::BAD_REQUEST, "A room's id has 16 to 64 letters, digits, - and _.");
    }
    let Ok(permit) = gateway.free_rooms.clone().try_acquire_owned() else {
        return gateway.refuse(StatusCode::SERVICE_UNAVAILABLE, "The gateway has no room left.");
    };
    let (sender, device) = oneshot::channel();
    gateway.waiting().insert(room.clone(), sender);
    let waiting = Waiting { gateway, room, device };
    limited(upgrade).on_upgrade(async move |socket| {
        let mut waiting = waiting;
        relay::run(socket, &mut waiting.device, waiting.gateway.limits, &waiting.gateway.counters).await;
        drop(permit);
    })
}

async fn device(State(gateway): State<Arc<Gateway>>, Path(room): Path<String>, upgrade: WebSocketUpgrade) -> Response {
    let host = gateway.waiting().remove(&room);
    match host {
        Some(host) => limited(upgrade).on_upgrade(async move |socket| drop(host.send(socket))),
        None => (StatusCode::NOT_FOUND, "No session waits in that room.").into_response(),
    }
}

fn limited(upgrade: WebSocketUpgrade) -> WebSocketUpgrade {
    let upgrade = upgrade.max_frame_size(MAX_FRAME_BYTES).max_message_size(MAX_FRAME_BYTES);
    upgrade.read_buffer_size(READ_BUFFER_BYTES).write_buffer_size(0)
}

async fn metrics(State(gateway): State<Arc<Gateway>>) -> String {
    let Counters { frames, bytes, refusals } = &gateway.counters;
    let figures = [
        ("rooms", "gauge", (gateway.limits.rooms - gateway.free_rooms.available_permits()) as u64),
        ("waiting_rooms", "gauge", gateway.waiting().len() as u64),
        ("frames_total", "counter", frames.load(Ordering::Relaxed)),
        ("bytes_total", "counter", bytes.load(Ordering::Relaxed)),
        ("refusals_total", "counter", refusals.load(Ordering::Relaxed)),
    ];
    let lines =
        |(name, kind, value)| format!("# TYPE longrein_gateway_{name} {kind}\nlongrein_gateway_{name} {value}\n");
    figures.map(lines).concat()
}

impl Gateway {
    fn waiting(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<WebSocket>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refuse(&self, status: StatusCode, cause: &'static str) -> Response {
        self.counters.refusals.fetch_add(1, Ordering::Relaxed);
        (status, cause).into_response()
    }
}

/// A host's place in its room, which it gives up when this is dropped.
struct Waiting {
    gateway: Arc<Gateway>,
    room: String,
    device: oneshot::Receiver<WebSocket>,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.device.close();
        let mut waiting = self.gateway.waiting();
        if waiting.get(&self.room).is_some_and(oneshot::Sender::is_closed) {
            waiting.remove(&self.room);
        }
    }
}
