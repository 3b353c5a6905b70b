//! Carrying out a command's paused `connect`: to the address that it gave, or to longrein in its place.
#![expect(unsafe_code)]

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::intercept::Call;
use super::network::Side;
use crate::sys::blocking;

/// How long a call is paused for a slow server. After that it returns as "in progress", unless its socket blocks.
const PAUSE_TIMEOUT: Duration = Duration::from_millis(500);
/// Longer than the kernel waits between two tries of one connection.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(70);

pub struct Connect {
    pub call: Call,
    /// A copy of the command's.
    pub socket: OwnedFd,
    pub given: SocketAddr,
}

impl Connect {
    /// Connects the socket to `address`, and returns the port that it comes from.
    pub async fn to(self, address: SocketAddr) -> Option<u16> {
        let Self { call, socket, .. } = self;
        blocking(move || {
            let outcome = rustix::net::connect(&socket, &address);
            let source = rustix::net::getsockname(&socket).ok().and_then(|name| SocketAddr::try_from(name).ok());
            drop(socket);
            call.finish(outcome);
            source.filter(|_| matches!(outcome, Ok(()) | Err(Errno::INPROGRESS))).map(|source| source.port())
        })
        .await
    }

    /// Connects the socket to longrein, and returns that end with what `opening` gave. The command's connection
    /// succeeds only if `opening` does, so a program that merely tests a port is told the truth.
    pub async fn redirect<T>(self, side: Side, opening: impl Future<Output = io::Result<T>>) -> Option<(TcpStream, T)> {
        tokio::pin!(opening);
        let is_v4 = self.given.ip().to_canonical().is_ipv4();
        let loopback: IpAddr = if is_v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
        let prepared = async {
            let opened = timeout(PAUSE_TIMEOUT, &mut opening).await.ok().transpose()?;
            let listener = blocking(move || side.listen(loopback, 0)).await?;
            if opened.is_none() {
                ignore_packets(&listener, true)?;
            }
            io::Result::Ok((opened, listener.local_addr()?.port(), listener))
        };
        let (opened, port, listener) = match prepared.await {
            Ok(prepared) => prepared,
            Err(error) => {
                self.call.finish(Err(Errno::from_io_error(&error).unwrap_or(Errno::HOSTUNREACH)));
                return None;
            }
        };
        let ip = if is_v4 && self.given.is_ipv6() { Ipv4Addr::LOCALHOST.to_ipv6_mapped().into() } else { loopback };
        // If this fails the listener closes, which refuses the command's next try.
        let ready = async move {
            let opened = match opened {
                Some(opened) => opened,
                None => opening.await.and_then(|opened| ignore_packets(&listener, false).map(|()| opened)).ok()?,
            };
            Some((listener, opened))
        };
        let (source, ready) = tokio::join!(self.to(SocketAddr::new(ip, port)), ready);
        let (source, (listener, opened)) = source.zip(ready)?;
        let accepting = async {
            loop {
                // Any other program could have found the port meanwhile.
                let (client, from) = listener.accept().await.ok()?;
                if from.port() == source {
                    return Some(client);
                }
            }
        };
        Some((timeout(ACCEPT_TIMEOUT, accepting).await.ok()??, opened))
    }
}

/// While it does, a connection to it stays in progress, and the kernel tries again every few seconds.
fn ignore_packets(listener: &TcpListener, ignore: bool) -> io::Result<()> {
    let mut keep_nothing = libc::sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: 0 };
    let program = libc::sock_fprog { len: 1, filter: &raw mut keep_nothing };
    let option = if ignore { libc::SO_ATTACH_FILTER } else { libc::SO_DETACH_FILTER };
    let size = size_of_val(&program) as libc::socklen_t;
    // SAFETY: the program outlives the call, which only reads it.
    match unsafe { libc::setsockopt(listener.as_raw_fd(), libc::SOL_SOCKET, option, (&raw const program).cast(), size) }
    {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
