//! longrein's side of the helper.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, Shutdown, SocketFlags, SocketType};
use rustix::process::Pid;
use tokio::net::TcpSocket;

use super::dns::FakeDns;
use super::{Shared, procfs, wire};
use crate::sandbox::plan::{Scratch, remove_tree};
use crate::sys::lock;

/// The server answers at once, unless something is badly wrong.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Session {
    pub scratch: Scratch,
    /// Whether commands have a network apart from this machine's.
    pub has_own_network: bool,
    /// The ports that its commands were last seen listening on.
    pub served_ports: Mutex<BTreeSet<u16>>,
    pub dns: FakeDns,
    helper: Option<Pid>,
    /// The inodes of the sockets that its commands were last seen holding.
    sockets: Mutex<HashSet<u64>>,
    server: Mutex<OwnedFd>,
}

impl Session {
    pub fn start(shared: &Shared) -> Result<Self> {
        let has_namespaces = shared.backend.has_namespaces();
        let has_network = shared.grants.network;
        let (ours, theirs) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        set_socket_timeout(&ours, Timeout::Recv, Some(REPLY_TIMEOUT))?;
        let scratch = Scratch::create(&shared.env, &shared.paths)?;
        // Not supervised, since it must outlive a killed longrein for a moment to tidy up. This path still leads to
        // the running program after an upgrade has replaced it.
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.arg0(wire::HELPER_NAME).arg(&scratch.path).env_clear().current_dir("/");
        command.args(has_namespaces.then_some(wire::WITH_NAMESPACES)).args(has_network.then_some(wire::WITH_NETWORK));
        let spawned = command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        drop(command);
        let helper = spawned.as_ref().ok().and_then(|child| Pid::from_raw(child.id()?.cast_signed()));
        let first_message = spawned.and_then(|_| wire::receive(&ours)).map(|(first_message, _)| first_message);
        if !first_message.as_ref().is_ok_and(|first_message| first_message == wire::READY) {
            remove_tree(&scratch.path);
            let reason =
                first_message.map_or_else(|error| error.to_string(), |text| String::from_utf8_lossy(&text).into());
            bail!(
                "the sandbox did not start ({reason}). The user can set sandbox.runner to \"landlock\" or \"direct\""
            );
        }
        let has_own_network = has_namespaces && !has_network;
        Ok(Self {
            scratch,
            has_own_network,
            served_ports: Mutex::default(),
            dns: FakeDns::default(),
            helper,
            sockets: Mutex::default(),
            server: Mutex::new(ours),
        })
    }

    pub fn is_alive(&self) -> bool {
        let server = lock(&self.server);
        poll(&mut [PollFd::new(&*server, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(0)
    }

    /// Has a reaper forked for these streams. Returns the socket to it, and the one for [`wire::CALLS`].
    pub fn spawn_reaper(&self, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Result<(UnixStream, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let (our_calls, their_calls) = UnixStream::pair()?;
        let files = [theirs.as_fd(), their_calls.as_fd(), stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        wire::send(&*lock(&self.server), wire::RUN, &files).context("the sandbox has gone")?;
        Ok((ours, our_calls))
    }

    /// Whether one of its commands holds this socket. It blocks.
    pub fn owns(&self, inode: u64) -> bool {
        let mut sockets = lock(&self.sockets);
        if !sockets.contains(&inode) {
            *sockets = procfs::sockets_of(&self.helper.map(procfs::descendants).unwrap_or_default());
        }
        sockets.contains(&inode)
    }

    /// A socket of the network that commands see.
    pub fn socket(&self, is_v6: bool) -> io::Result<TcpSocket> {
        if !self.has_own_network {
            return if is_v6 { TcpSocket::new_v6() } else { TcpSocket::new_v4() };
        }
        let server = lock(&self.server);
        wire::send(&*server, if is_v6 { wire::SOCKET_V6 } else { wire::SOCKET_V4 }, &[])?;
        let socket = wire::receive(&*server)?.1.pop().ok_or(io::ErrorKind::Unsupported)?;
        Ok(TcpSocket::from_std_stream(socket.into()))
    }

    /// Waits for the reapers, so that the workspace is tidy by the time that longrein exits.
    pub fn close(&self) {
        let server = lock(&self.server);
        let _ = rustix::net::shutdown(&*server, Shutdown::Write).map(|()| wire::receive(&*server));
    }
}
