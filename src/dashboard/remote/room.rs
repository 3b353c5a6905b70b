//! One pairing's room at a gateway: keeping a connection waiting there, and deciding who may come in.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use reqwest::Url;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::devices::{Device, Devices};
use super::noise::{Channel, KeyPair};
use super::offer::Offer;
use super::socket::Socket;
use super::tunnel::{FromDevice, Routes, ToDevice, Tunnel};
use crate::client::live;
use crate::config::Paths;
use crate::protocol::{Candidate, DeviceAccess, SessionId};
use crate::sys::{self, http::Http};

const MIN_RETRY: Duration = Duration::from_millis(250);
const MAX_RETRY: Duration = Duration::from_secs(10);
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 16;

pub struct Room {
    pub id: String,
    pub gateway: Url,
    pub session: SessionId,
    pub access: DeviceAccess,
    pub offer: Option<Arc<Offer>>,
    pub paths: Paths,
    pub http: Http,
    pub routes: Routes,
}

impl Room {
    /// Serves while the session is live, and a device is paired here or still can be.
    pub async fn serve(self, host_key: KeyPair, mut connected: Option<Socket>) {
        let room = Arc::new(self);
        let mut devices = JoinSet::new();
        let mut retry = MIN_RETRY;
        loop {
            match room.next_device(connected.take(), &mut retry).await {
                Ok(Some((socket, first))) => {
                    while devices.try_join_next().is_some() {}
                    if devices.len() < MAX_CONNECTIONS {
                        devices.spawn(room.clone().talk(socket, first, host_key.clone()));
                    }
                }
                Ok(None) => return drop(devices.join_all().await),
                Err(error) => {
                    tracing::info!("no connection to the gateway: {error:#}");
                    sleep(retry.mul_f32(0.5 + fastrand::f32())).await;
                    retry = MAX_RETRY.min(retry * 2);
                    if !room.is_wanted().await {
                        return;
                    }
                }
            }
        }
    }

    /// A connection with its first frame. `None` once the room is no longer wanted.
    async fn next_device(
        self: &Arc<Self>,
        connected: Option<Socket>,
        retry: &mut Duration,
    ) -> Result<Option<(Socket, Bytes)>> {
        let mut socket = match connected {
            Some(socket) => socket,
            None => Socket::connect(&self.http, &self.gateway, &self.id).await?,
        };
        loop {
            let frame = socket.next().await?;
            *retry = MIN_RETRY;
            match frame {
                Some(first) => return Ok(Some((socket, first))),
                None if self.is_wanted().await => {}
                None => return Ok(None),
            }
        }
    }

    async fn is_wanted(self: &Arc<Self>) -> bool {
        let is_offered = self.offer.as_ref().is_some_and(|offer| offer.is_pending());
        let room = self.clone();
        let is_live = sys::blocking(move || {
            live::list(&room.paths)
                .iter()
                .any(|it| it.session.id == room.session && it.session.process == std::process::id())
        })
        .await;
        is_live && (is_offered || !matches!(self.paired_key().await, Ok(None)))
    }

    /// It is read anew each time, so that a revocation in another process holds at once.
    async fn paired_key(self: &Arc<Self>) -> Result<Option<String>> {
        let devices = Devices::of(&self.paths);
        let all = sys::blocking(move || devices.list()).await?;
        Ok(all.into_iter().find(|device| device.room == self.id).map(|device| device.key))
    }

    async fn talk(self: Arc<Self>, mut socket: Socket, first: Bytes, host_key: KeyPair) {
        let talking = async {
            let secret = self.offer.as_ref().and_then(|offer| offer.secret());
            let (channel, answer) = Channel::accept(&first, &host_key, &self.id, secret)?;
            socket.send(answer).await?;
            let mut tunnel = Tunnel { socket, channel };
            let FromDevice::Hello { name } = timeout(HELLO_TIMEOUT, tunnel.receive()).await?? else {
                bail!("it did not say who it is");
            };
            match &self.offer {
                Some(offer) if tunnel.channel.is_pairing => self.pair(offer, name, &tunnel.channel).await?,
                // It may be the device that the user is being asked about.
                Some(offer) if offer.is_pending() => bail!("no device is paired yet"),
                _ => {}
            }
            let key = Some(tunnel.channel.device_key.clone());
            let is_paired = || {
                let (room, key) = (self.clone(), key.clone());
                async move { Ok(room.paired_key().await? == key) }
            };
            tunnel.serve(&self.routes, is_paired).await?;
            tunnel.send(&ToDevice::Refused).await
        };
        if let Err(error) = talking.await {
            tracing::info!("a device's connection has ended: {error:#}");
        }
    }

    async fn pair(&self, offer: &Offer, name: String, channel: &Channel) -> Result<()> {
        if !offer.ask(Candidate { name: name.clone(), code: channel.code.clone() }).await {
            return Ok(());
        }
        let device = Device {
            name,
            key: channel.device_key.clone(),
            session: self.session.clone(),
            access: self.access,
            gateway: self.gateway.to_string(),
            room: self.id.clone(),
            paired: jiff::Timestamp::now(),
        };
        let devices = Devices::of(&self.paths);
        let saved = sys::blocking(move || devices.add(device)).await.context("The device is not paired");
        offer.saved(&saved);
        saved.map(drop)
    }
}
