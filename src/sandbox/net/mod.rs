//! The way from a command to the hosts that it is granted: a proxy, and the question that holds a connection.
#![cfg_attr(
    not(target_os = "linux"),
    allow(dead_code, reason = "only Linux takes over connections that skip the proxy")
)]

mod admission;
mod dial;
mod proxy;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

pub use admission::Admission;
pub use proxy::Proxy;

/// The most open connections for one listener. More wait, so that a command cannot use up longrein's descriptors.
const MAX_CONNECTIONS: usize = 128;

/// Listens until it is dropped.
pub type Listening = AbortOnDropHandle<()>;

pub fn serve<F>(listener: TcpListener, handle: impl Fn(TcpStream) -> F + Send + 'static) -> Listening
where
    F: Future<Output = ()> + Send + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((client, _)) => {
                    let handling = handle(client);
                    tokio::spawn(async move { (handling.await, slot) });
                }
                // Most likely out of files, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }))
}

pub async fn join(mut one: TcpStream, mut other: TcpStream) {
    let _ = (one.set_nodelay(true), other.set_nodelay(true));
    let _ = tokio::io::copy_bidirectional(&mut one, &mut other).await;
}

#[cfg(target_os = "linux")]
fn has_hung_up(stream: &TcpStream) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(&mut [PollFd::new(stream, PollFlags::RDHUP)], Some(&Timespec::default())) != Ok(0)
}

/// Unread bytes hide the end of the stream here.
#[cfg(not(target_os = "linux"))]
fn has_hung_up(stream: &TcpStream) -> bool {
    let peeked = rustix::net::recv(stream, &mut [0u8; 1][..], rustix::net::RecvFlags::PEEK);
    matches!(peeked, Ok((0, _)) | Err(rustix::io::Errno::CONNRESET))
}
