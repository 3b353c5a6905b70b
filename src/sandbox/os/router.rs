//! Deciding where each TCP connection of a command goes, for programs that know nothing of a proxy.
//!
//! | It connects to | What happens |
//! |---|---|
//! | A server that a command of the session started | It is let through |
//! | Another server of this machine | That takes a grant of the port |
//! | The name server | [`FakeDns`](super::names::Names) answers |
//! | An address from there, or any other | That takes a grant of the host, and longrein forwards the connection |

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{SocketType, sockopt};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::dns;
use super::intercept::Call;
use super::listeners::{self, Listener};
use super::network::Side;
use super::redirect::Connect;
use super::session::Session;
use crate::protocol::Grant;
use crate::sandbox::net::{Admission, Proxy};
use crate::sys::lock;

/// The most connections that one command has pending or forwarded, so that it cannot use up longrein's descriptors.
const MAX_CONNECTIONS: usize = 256;

pub struct Router {
    session: Arc<Session>,
    admission: Arc<Admission>,
    proxy: Arc<Proxy>,
    proxy_port: u16,
    /// The ports on which longrein itself listens in the sandbox, for this machine's servers.
    forwarded: Vec<u16>,
    slots: Arc<Semaphore>,
    runtime: Handle,
}

enum Route {
    /// The kernel needs no help with it.
    Passthrough,
    Refused,
    /// A server of the session, to which Landlock would not let it connect.
    SessionServer,
    HostServer,
    NameServer,
    Host(String),
}

impl Router {
    pub fn new(session: Arc<Session>, proxy: Arc<Proxy>, proxy_port: u16, forwarded: Vec<u16>) -> Arc<Self> {
        let admission = proxy.admission.clone();
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Arc::new(Self { session, admission, proxy, proxy_port, forwarded, slots, runtime: Handle::current() })
    }

    /// It blocks, but never for the user or a server.
    pub fn handle(self: &Arc<Self>, call: Call) {
        let Some(given) = target_of(&call).filter(|given| given.port() != 0) else { return };
        let target = canonical(given);
        let route = self.route(&call, target);
        match route {
            Route::Passthrough => return,
            Route::Refused => return call.finish(Err(Errno::CONNREFUSED)),
            _ => {}
        }
        let socket = match call.file() {
            Ok(socket) if sockopt::socket_type(&socket) == Ok(SocketType::STREAM) => socket,
            Ok(_) => return,
            // The system keeps longrein from the command's sockets, so only what was granted at its start works.
            Err(_) => return self.note_without_socket(&route, target),
        };
        let peer = peer_of(&socket);
        let connect = Connect { call, socket, given };
        let router = self.clone();
        self.runtime.spawn(async move {
            match (peer, route) {
                // Some programs call again to learn how the first call went.
                (Some(peer), _) => drop(connect.to(peer).await),
                (None, Route::SessionServer) => drop(connect.to(given).await),
                (None, route) => router.forward(connect, route, target).await,
            }
        });
    }

    fn route(&self, call: &Call, target: SocketAddr) -> Route {
        if target == (Ipv4Addr::LOCALHOST, self.proxy_port).into() {
            return Route::Passthrough;
        }
        if dns::is_name_server(target) {
            return Route::NameServer;
        }
        if let Some(name) = self.session.dns.name_at(target.ip()) {
            return Route::Host(name);
        }
        let has_own_network = self.session.has_own_network;
        if !target.ip().is_loopback() && (has_own_network || !is_own_address(target)) {
            return Route::Host(target.ip().to_string());
        }
        let accepting = |all: Vec<Listener>| all.into_iter().filter(|it| it.accepts(target)).collect::<Vec<_>>();
        let on_machine = accepting(listeners::here());
        let is_granted = self.admission.known(&self.local_grant(target)) == Some(true);
        let is_inside = || {
            lock(&self.session.served_ports).contains(&target.port())
                || !self.forwarded.contains(&target.port())
                    && !accepting(listeners::of_process(call.thread())).is_empty()
        };
        let route = match (has_own_network, on_machine.is_empty() && !is_granted) {
            (true, is_unserved) if is_unserved || is_inside() => Route::Passthrough,
            (false, true) => return Route::Refused,
            (false, false) if !is_granted && on_machine.iter().all(|it| self.session.owns(it.inode)) => {
                Route::SessionServer
            }
            _ => return Route::HostServer,
        };
        self.admission.note_connection();
        route
    }

    fn local_grant(&self, target: SocketAddr) -> Grant {
        let by_host = Grant::Host(target.ip().to_string());
        if self.admission.known(&by_host) == Some(true) { by_host } else { Grant::Port(target.port()) }
    }

    fn note_without_socket(&self, route: &Route, target: SocketAddr) {
        let port = Grant::Port(target.port());
        let is_open =
            self.admission.known(&port) == Some(true) || lock(&self.session.served_ports).contains(&target.port());
        match route {
            Route::SessionServer | Route::HostServer if is_open => self.admission.note_connection(),
            Route::SessionServer | Route::HostServer => self.admission.note_refusal(&port),
            _ => {}
        }
    }

    async fn forward(&self, connect: Connect, route: Route, target: SocketAddr) {
        let Ok(_slot) = self.slots.try_acquire() else { return connect.call.finish(Err(Errno::NOBUFS)) };
        let side = Side::Sandbox(self.session.clone());
        let (wanted, host, refusal) = match route {
            Route::Host(host) => (Grant::Host(host.clone()), host, Errno::NETUNREACH),
            Route::HostServer => (self.local_grant(target), target.ip().to_string(), Errno::CONNREFUSED),
            _ => {
                if let Some((client, ())) = connect.redirect(side, async { Ok(()) }).await {
                    let _ = self.session.dns.serve(client).await;
                }
                return;
            }
        };
        if !self.admission.admit(&wanted).await || !connect.call.is_waiting() {
            return connect.call.finish(Err(refusal));
        }
        if matches!(wanted, Grant::Port(_)) && !self.session.has_own_network {
            let given = connect.given;
            connect.to(given).await;
            return;
        }
        if let Some((client, server)) = connect.redirect(side, self.proxy.dial(&host, target.port())).await {
            server.join(client).await;
        }
    }
}

/// The address that `connect` was given, if it is one of IP.
fn target_of(call: &Call) -> Option<SocketAddr> {
    let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
    let bytes = bytes.get_mut(..(call.argument(2) as u32 as usize).min(size_of::<libc::sockaddr_in6>()))?;
    call.read(call.argument(1), bytes).ok()?;
    let ip = match i32::from(u16::from_ne_bytes(*bytes.first_chunk()?)) {
        libc::AF_INET => bytes.get(4..8)?,
        libc::AF_INET6 => bytes.get(8..24)?,
        _ => return None,
    };
    Some(SocketAddr::new(listeners::ip_from(ip)?, u16::from_be_bytes([bytes[2], bytes[3]])))
}

/// Where the kernel would take it.
fn canonical(given: SocketAddr) -> SocketAddr {
    let ip = match given.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, given.port())
}

fn peer_of(socket: &OwnedFd) -> Option<SocketAddr> {
    rustix::net::getpeername(socket).ok()??.try_into().ok()
}

/// Whether this machine has the address. The routing table tells, and nothing is sent.
fn is_own_address(target: SocketAddr) -> bool {
    let any: IpAddr = if target.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source = UdpSocket::bind((any, 0)).and_then(|socket| socket.connect(target).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| source.ip() == target.ip())
}
