//! Port forwarding between the sandbox's loopback and the host's.
#![expect(unsafe_code)]

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::session::Session;
use crate::sandbox::net::{Listening, join, serve};
use crate::sys::blocking;

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// One of the two loopbacks.
#[derive(Clone)]
pub enum Side {
    Host,
    Sandbox(Arc<Session>),
}

impl Side {
    /// It blocks: the sandbox's server has to answer.
    fn socket(&self, address: IpAddr) -> io::Result<TcpSocket> {
        match self {
            Self::Host if address.is_ipv6() => TcpSocket::new_v6(),
            Self::Host => TcpSocket::new_v4(),
            Self::Sandbox(session) => session.socket(address.is_ipv6()),
        }
    }

    pub fn listen(&self, address: IpAddr, port: u16) -> io::Result<TcpListener> {
        let socket = self.socket(address)?;
        socket.set_reuseaddr(true)?;
        // Each command that is granted a port forwards it for itself.
        socket.set_reuseport(port != 0 && matches!(self, Self::Sandbox(_)))?;
        socket.bind((address, port).into())?;
        socket.listen(1024)
    }

    async fn connect(&self, port: u16) -> Option<TcpStream> {
        for address in LOOPBACKS {
            let side = self.clone();
            let socket = blocking(move || side.socket(address)).await.ok()?;
            if let Ok(stream) = socket.connect((address, port).into()).await {
                return Some(stream);
            }
        }
        None
    }

    /// Makes `port` of this side lead to the same port of the other. It is empty if the port is taken here.
    pub fn forward(&self, port: u16, to: &Self) -> Vec<Listening> {
        let listeners = LOOPBACKS.into_iter().map_while(|address| self.listen(address, port).ok());
        let forwarded = listeners.map(|listener| {
            let to = to.clone();
            serve(listener, move |client| {
                let to = to.clone();
                async move {
                    if let Some(server) = to.connect(port).await {
                        join(client, server).await;
                    }
                }
            })
        });
        forwarded.collect()
    }
}

/// A new network namespace has a loopback, but it is down.
pub fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: the request is plain data, for which all zeros is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as libc::c_short;
    // SAFETY: this call reads one such request.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
