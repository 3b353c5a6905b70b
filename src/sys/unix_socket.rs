//! Unix sockets in folders of any depth, and who is at their other end.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net;
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};

const NAME: &str = "socket";
const MAX_ANCESTORS: usize = 256;

pub fn listen(folder: &Path) -> io::Result<UnixListener> {
    let listener = net::UnixListener::bind(address(folder, &File::open(folder)?))?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

pub async fn connect(folder: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(address(folder, &File::open(folder)?)).await
}

/// An address holds about 100 bytes, so on Linux it goes through the open folder.
fn address(folder: &Path, open: &File) -> PathBuf {
    match cfg!(target_os = "linux") {
        true => format!("/proc/self/fd/{}/{NAME}", open.as_raw_fd()).into(),
        false => folder.join(NAME),
    }
}

/// Whether the peer is this user's, and on Linux was not started by this process, as commands and hooks are.
pub fn is_from_user(peer: &UnixStream) -> bool {
    let Ok(peer) = peer.peer_cred() else { return false };
    let own = rustix::process::getpid().as_raw_pid();
    let mut ancestors = std::iter::successors(peer.pid(), |process| parent(*process)).skip(1).take(MAX_ANCESTORS);
    peer.uid() == rustix::process::geteuid().as_raw() && !ancestors.any(|ancestor| ancestor == own)
}

fn parent(process: i32) -> Option<i32> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(1)?.parse().ok()
}
