//! Messages that carry open files over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

const MAX_FILES: usize = 5;
/// macOS has neither flag.
const FLAGS: (SendFlags, RecvFlags) = cfg_select! {
    target_os = "linux" => { (SendFlags::NOSIGNAL, RecvFlags::CMSG_CLOEXEC) }
    _ => { (SendFlags::empty(), RecvFlags::empty()) }
};

pub fn send(socket: impl AsFd, message: &[u8], files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut extras = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        extras.push(SendAncillaryMessage::ScmRights(files));
    }
    retry_on_intr(|| rustix::net::sendmsg(&socket, &[IoSlice::new(message)], &mut extras, FLAGS.0))?;
    Ok(())
}

/// The message is empty once the other side has gone.
pub fn receive(socket: impl AsFd) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut extras = RecvAncillaryBuffer::new(&mut space);
    let mut message = vec![0; 1024];
    let received =
        retry_on_intr(|| rustix::net::recvmsg(&socket, &mut [IoSliceMut::new(&mut message)], &mut extras, FLAGS.1))?;
    message.truncate(received.bytes);
    let files = extras.drain().filter_map(|extra| match extra {
        RecvAncillaryMessage::ScmRights(files) => Some(files),
        _ => None,
    });
    let files: Vec<_> = files.flatten().collect();
    if FLAGS.1.is_empty() {
        files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;
    }
    Ok((message, files))
}
