//! Serves the dashboard's routes to paired devices, through a gateway that sees only ciphertext.
//!
//! Each pairing has a room of its own. `room` keeps a connection waiting there, `tunnel` serves the device that comes,
//! and `noise` encrypts. A link holds the room, this machine's public key and a secret that works once.

mod devices;
mod noise;
mod offer;
mod room;
mod socket;
mod tunnel;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use reqwest::Url;
use tokio_util::task::AbortOnDropHandle;

pub use devices::{Device, Devices};

use super::sessions::SessionFinder;
use crate::client::{Connection, RemoteControl};
use crate::config::Config;
use crate::protocol::{DeviceAccess, PairingRequest, Response, SessionId};
use crate::sys::http::{Http, is_loopback};
use crate::sys::{self, lock};
use offer::Offer;
use room::Room;
use socket::Socket;

const PAGE_TIMEOUT: Duration = Duration::from_secs(10);

/// It does nothing until a device is paired.
pub struct Remote {
    config: Arc<Config>,
    /// For the archive.
    connection: Connection,
    offer: Mutex<Option<Arc<Offer>>>,
    /// By id. One that is replaced stops.
    rooms: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
}

impl Remote {
    pub fn new(config: Arc<Config>, connection: Connection) -> Self {
        Self { config, connection, offer: Mutex::default(), rooms: Mutex::default() }
    }

    async fn offer(&self, session: &SessionId, access: DeviceAccess) -> Result<String> {
        let settings = &self.config.settings.gateway;
        let written = settings.url.as_deref().context(
            "No gateway is set. Run `longrein gateway` on a server that both sides can reach, and name it as \
             gateway.url in your settings.",
        )?;
        let gateway = socket::web_address(written)?;
        let offer = Arc::new(Offer::new()?);
        lock(&self.offer).replace(offer.clone()).inspect(|earlier| earlier.decide(false));
        let devices = Devices::of(&self.config.paths);
        let host_key = sys::blocking(move || devices.host_key()).await?;
        let id = noise::encode(noise::random::<16>()?);
        let room = self.room(session, access, gateway.clone(), id.clone(), Some(offer.clone()));
        let socket = Socket::connect(&room.http, &gateway, &id).await;
        let socket = socket.with_context(|| format!("The gateway at {written} cannot be reached"))?;
        let mut link = self.page(&gateway, &room.http).await?;
        let secret = noise::encode(offer.secret().context("The link was withdrawn.")?);
        // The page looks for the gateway where it comes from, unless it is told otherwise.
        let elsewhere = if link == gateway { String::new() } else { format!(".{}", noise::encode(gateway.as_str())) };
        link.set_fragment(Some(&format!("pair={id}.{}.{secret}{elsewhere}", host_key.public)));
        self.serve(room, host_key, Some(socket));
        Ok(link.into())
    }

    fn serve(&self, room: Room, host_key: noise::KeyPair, connected: Option<Socket>) {
        let mut rooms = lock(&self.rooms);
        rooms.retain(|_, serving| !serving.is_finished());
        rooms.insert(room.id.clone(), AbortOnDropHandle::new(tokio::spawn(room.serve(host_key, connected))));
    }

    async fn page(&self, gateway: &Url, http: &Http) -> Result<Url> {
        let page = match &self.config.settings.gateway.page_url {
            Some(written) => Url::parse(written.trim()).context("gateway.page_url must be an address")?,
            None => {
                let response = http.client(gateway).await?.get(gateway.clone()).timeout(PAGE_TIMEOUT).send().await?;
                let advice = "Name where it is served as gateway.page_url, or start the gateway with --serve-page";
                ensure!(response.status().is_success(), "The gateway serves no page for devices. {advice}.");
                gateway.clone()
            }
        };
        ensure!(
            page.scheme() == "https" || is_loopback(&page),
            "A browser encrypts only on a page that comes over https, and {page} does not. Put a TLS proxy in front of it."
        );
        Ok(page)
    }

    fn room(
        &self,
        session: &SessionId,
        access: DeviceAccess,
        gateway: Url,
        id: String,
        offer: Option<Arc<Offer>>,
    ) -> Room {
        let paths = &self.config.paths;
        Room {
            id,
            gateway,
            session: session.clone(),
            access,
            offer,
            paths: paths.clone(),
            http: Http::new(self.config.env.clone()),
            routes: tunnel::Routes::new(super::routes(
                self.connection.clone(),
                SessionFinder::for_device(paths, session.clone(), access),
            )),
        }
    }
}

#[async_trait]
impl RemoteControl for Remote {
    async fn respond(&self, session: &SessionId, request: PairingRequest) -> Result<Response> {
        let offer = lock(&self.offer).clone().context("There is no link. Type /remote for one.");
        Ok(match request {
            PairingRequest::Offer(access) => self.offer(session, access).await?.into(),
            PairingRequest::NextDevice => offer?.candidate().await?.into(),
            PairingRequest::Decide(false) => {
                if let Ok(offer) = offer {
                    offer.decide(false);
                }
                Response::Done(())
            }
            PairingRequest::Decide(true) => {
                let name = offer?.admit().await?;
                format!("Paired as {name}. `longrein devices revoke {name}` ends that.").into()
            }
        })
    }

    fn resume(&self, session: &SessionId) -> Result<Vec<String>> {
        let devices = Devices::of(&self.config.paths);
        let serve = |device: Device| {
            let room = self.room(session, device.access, device.gateway.parse()?, device.room, None);
            self.serve(room, devices.host_key()?, None);
            Ok(device.name)
        };
        devices.list()?.into_iter().filter(|device| device.session == *session).map(serve).collect()
    }
}
