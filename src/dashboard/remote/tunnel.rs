//! Requests to the dashboard's routes, and their responses, inside the encrypted channel.
//!
//! A POST has a key. It runs to its end whatever becomes of the connection, and a device that sends the same key again
//! gets the same response, so nothing is done twice.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use axum::Router;
use axum::body::Body;
use axum::http::{Request, header};
use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tower_service::Service;

use super::noise::Channel;
use super::socket::Socket;
use crate::sys::lock;

const MAX_OPEN_REQUESTS: usize = 64;
const REMEMBERED_RESPONSES: usize = 256;
const MAX_KEY_BYTES: usize = 64;
const QUEUED_MESSAGES: usize = 16;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromDevice {
    Hello {
        name: String,
    },
    Get {
        id: u64,
        path: String,
    },
    /// One without a key changes nothing, and is not remembered.
    Post {
        id: u64,
        path: String,
        body: String,
        key: Option<String>,
    },
    Cancel {
        id: u64,
    },
    Ping,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToDevice {
    /// Keys are remembered only while `run` stays the same.
    Admitted {
        run: String,
    },
    Refused,
    Status {
        id: u64,
        status: u16,
    },
    Data {
        id: u64,
        text: String,
    },
    End {
        id: u64,
    },
    Pong,
}

type WholeResponse = Shared<BoxFuture<'static, (u16, String)>>;

/// What all of a device's connections share.
pub struct Routes {
    router: Router,
    run: String,
    responses: Mutex<VecDeque<(String, WholeResponse)>>,
}

pub struct Tunnel {
    pub socket: Socket,
    pub channel: Channel,
}

impl Tunnel {
    /// It is cancel-safe.
    pub async fn receive(&mut self) -> Result<FromDevice> {
        loop {
            if let Some(frame) = self.socket.next().await?
                && let Some(message) = self.channel.open(&frame)?
            {
                return Ok(message);
            }
        }
    }

    pub async fn send(&mut self, message: &ToDevice) -> Result<()> {
        for frame in self.channel.seal(message)? {
            self.socket.send(frame).await?;
        }
        Ok(())
    }

    /// Returns once the device is not paired, which is checked before anything is done for it or sent to it.
    pub async fn serve<F: Future<Output = Result<bool>>>(
        &mut self,
        routes: &Routes,
        is_paired: impl Fn() -> F,
    ) -> Result<()> {
        let (sender, mut outgoing) = mpsc::channel(QUEUED_MESSAGES);
        let mut open = HashMap::<u64, AbortOnDropHandle<()>>::new();
        let mut ready = vec![ToDevice::Admitted { run: routes.run.clone() }];
        let mut request = None;
        while is_paired().await? {
            self.channel.is_admitted = true;
            open.retain(|_, task| !task.is_finished());
            ensure!(open.len() < MAX_OPEN_REQUESTS, "it has {MAX_OPEN_REQUESTS} requests open");
            let spawn =
                |responding: BoxFuture<'static, Option<()>>| AbortOnDropHandle::new(tokio::spawn(responding.map(drop)));
            match request.take() {
                Some(FromDevice::Get { id, path }) => {
                    open.insert(id, spawn(stream(routes.router.clone(), id, path, sender.clone()).boxed()));
                }
                Some(FromDevice::Post { id, path, body, key }) => {
                    open.insert(id, spawn(whole(routes.post(path, body, key)?, id, sender.clone()).boxed()));
                }
                Some(FromDevice::Cancel { id }) => drop(open.remove(&id)),
                Some(FromDevice::Ping) => ready.push(ToDevice::Pong),
                Some(FromDevice::Hello { .. }) => bail!("it said who it is twice"),
                None => {}
            }
            for message in std::mem::take(&mut ready) {
                self.send(&message).await?;
            }
            tokio::select! {
                received = self.receive() => request = Some(received?),
                _ = outgoing.recv_many(&mut ready, QUEUED_MESSAGES) => {}
            }
        }
        Ok(())
    }
}

impl Routes {
    pub fn new(router: Router) -> Self {
        Self { router, run: uuid::Uuid::new_v4().to_string(), responses: Mutex::default() }
    }

    fn post(&self, path: String, body: String, key: Option<String>) -> Result<WholeResponse> {
        ensure!(key.as_ref().is_none_or(|key| key.len() <= MAX_KEY_BYTES), "a key is over {MAX_KEY_BYTES} bytes");
        let mut responses = lock(&self.responses);
        if let Some((_, known)) = responses.iter().find(|(known, _)| Some(known) == key.as_ref()) {
            return Ok(known.clone());
        }
        let request = Request::post(path).header(header::CONTENT_TYPE, "application/json").body(Body::from(body))?;
        let responding = self.router.clone().call(request);
        let running = tokio::spawn(async move {
            let Ok(response) = responding.await;
            let status = response.status().as_u16();
            let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
            (status, String::from_utf8_lossy(&body).into_owned())
        });
        let response =
            running.map(|ended| ended.unwrap_or((500, "That failed inside longrein.".into()))).boxed().shared();
        responses.extend(key.map(|key| (key, response.clone())));
        if responses.len() > REMEMBERED_RESPONSES {
            responses.pop_front();
        }
        Ok(response)
    }
}

async fn whole(response: WholeResponse, id: u64, to: mpsc::Sender<ToDevice>) -> Option<()> {
    let (status, text) = response.await;
    for message in [ToDevice::Status { id, status }, ToDevice::Data { id, text }, ToDevice::End { id }] {
        to.send(message).await.ok()?;
    }
    Some(())
}

/// The routes give whole characters in each part.
async fn stream(mut router: Router, id: u64, path: String, to: mpsc::Sender<ToDevice>) -> Option<()> {
    let request = Request::get(path).body(Body::empty()).unwrap_or_default();
    let Ok(response) = router.call(request).await;
    let status = response.status().as_u16();
    let mut parts = response.into_body().into_data_stream();
    to.send(ToDevice::Status { id, status }).await.ok()?;
    while let Some(Ok(part)) = parts.next().await {
        to.send(ToDevice::Data { id, text: String::from_utf8_lossy(&part).into_owned() }).await.ok()?;
    }
    to.send(ToDevice::End { id }).await.ok()
}
