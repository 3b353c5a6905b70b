//! Unix sockets in folders of any depth, and who is at their other end.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, geteuid, getpid};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

use super::platform::Platform;
use super::process;

const NAME: &str = "socket";
/// The longest address on macOS.
const MAX_ADDRESS_BYTES: usize = 103;

pub fn listen(folder: &Path) -> io::Result<UnixListener> {
    let listener = net::UnixListener::bind(&Address::of(folder, Platform::BUILT)?.path)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

pub async fn connect(folder: &Path) -> io::Result<UnixStream> {
    let address = Address::of(folder, Platform::BUILT)?;
    UnixStream::connect(&address.path).await
}

/// A short path to a folder's socket, good until it is dropped.
struct Address {
    path: PathBuf,
    _open: File,
    _link: Option<TempDir>,
}

impl Address {
    /// On Linux it goes through the open folder. On macOS a long one goes through a link in a private folder.
    fn of(folder: &Path, platform: Platform) -> io::Result<Self> {
        let open = File::open(folder)?;
        let (short, link) = if platform != Platform::MacOs {
            (format!("/proc/self/fd/{}", open.as_raw_fd()).into(), None)
        } else if folder.join(NAME).as_os_str().len() <= MAX_ADDRESS_BYTES {
            (folder.to_owned(), None)
        } else {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let holder = tempfile::Builder::new().prefix("longrein-").permissions(private).tempdir_in("/tmp")?;
            let link = holder.path().join("to");
            std::os::unix::fs::symlink(folder, &link)?;
            (link, Some(holder))
        };
        Ok(Self { path: short.join(NAME), _open: open, _link: link })
    }
}

/// Whether the peer is this user's, and was not started by this process, as commands and hooks are.
pub fn is_from_user(peer: &UnixStream) -> bool {
    let Ok(peer) = peer.peer_cred() else { return false };
    let mut ancestors = peer.pid().and_then(Pid::from_raw).into_iter().flat_map(process::ancestors);
    peer.uid() == geteuid().as_raw() && !ancestors.any(|ancestor| ancestor == getpid())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_in_a_deep_folder_is_reached_and_no_link_is_left() {
        for platform in [Platform::BUILT, Platform::MacOs] {
            let top = tempfile::tempdir().unwrap();
            let folder = top.path().join("deep".repeat(40));
            std::fs::create_dir(&folder).unwrap();
            let address = || Address::of(&folder, platform).unwrap();
            let _listener = net::UnixListener::bind(&address().path).unwrap();
            net::UnixStream::connect(&address().path).unwrap();
            assert!(folder.join(NAME).exists());
        }
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("deep".repeat(40));
        std::fs::create_dir(&folder).unwrap();
        let path = Address::of(&folder, Platform::MacOs).unwrap().path;
        assert!(!path.ancestors().nth(2).unwrap().exists() && folder.exists());
    }
}
