//! Having the kernel pause some system calls of a command until longrein answers them (seccomp's user notification).
//!
//! This is not a security boundary: a call that continues is still subject to the namespace or Landlock, since the
//! command could change its arguments after they were read. Anything more, longrein does itself, with its own copy.
#![expect(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use serde::{Deserialize, Serialize};

/// Which calls are paused.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Intercepted {
    pub connects: bool,
    /// The `ioctl` that opens the other end of a pseudo-terminal.
    pub terminals: bool,
}

/// Applies to the calling thread and what it starts. It fails if another program already intercepts calls.
pub fn install(calls: Intercepted) -> io::Result<OwnedFd> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let skip_unless = |value: u32, steps: u8| step(libc::BPF_JMP | libc::BPF_JEQ, value, 0, steps);
    let pause_if = |is_paused: bool| {
        step(libc::BPF_RET, if is_paused { libc::SECCOMP_RET_USER_NOTIF } else { libc::SECCOMP_RET_ALLOW }, 0, 0)
    };
    // The session's filter has checked the architecture, and all that it knows are little-endian.
    let mut steps = [
        load(offset_of!(libc::seccomp_data, nr)),
        skip_unless(libc::SYS_connect as u32, 1),
        pause_if(calls.connects),
        skip_unless(libc::SYS_ioctl as u32, 3),
        load(offset_of!(libc::seccomp_data, args) + size_of::<u64>()),
        skip_unless(libc::TIOCGPTPEER as u32, 1),
        pause_if(calls.terminals),
        pause_if(false),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let attempt = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the program outlives the call, which only reads it.
        let number =
            unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
        // SAFETY: the call returned a new descriptor.
        checked(number as libc::c_int).map(|number| unsafe { OwnedFd::from_raw_fd(number) })
    };
    // From Linux 5.19, a signal need not interrupt a call that is being answered.
    Ok(attempt(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| attempt(0))?)
}

/// Hands each paused call to `handle`, until all the command's processes have gone.
pub fn serve(listener: OwnedFd, handle: impl Fn(Call)) {
    let listener = Arc::new(listener);
    loop {
        let mut watched = [PollFd::new(&listener, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut watched, None)).is_err() || !watched[0].revents().contains(PollFlags::IN) {
            return;
        }
        // SAFETY: it is plain data, and the kernel wants it zeroed.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills in one such value.
        match checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice) }) {
            Ok(_) => handle(Call { listener: listener.clone(), notice, outcome: None }),
            // The caller was interrupted meanwhile.
            Err(Errno::NOENT | Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

/// A paused call. Dropping it lets the kernel go on with it as usual.
pub struct Call {
    listener: Arc<OwnedFd>,
    notice: libc::seccomp_notif,
    outcome: Option<Result<RawFd, Errno>>,
}

impl Call {
    pub fn is_connect(&self) -> bool {
        libc::c_long::from(self.notice.data.nr) == libc::SYS_connect
    }

    pub fn thread(&self) -> u32 {
        self.notice.pid
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.notice.data.args[index]
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> io::Result<()> {
        File::open(format!("/proc/{}/mem", self.thread()))?.read_exact_at(into, address)
    }

    /// A copy of the descriptor that is the call's first argument.
    pub fn file(&self) -> io::Result<OwnedFd> {
        let status = fs::read(format!("/proc/{}/status", self.thread()))?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?));
        let process = pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        // Otherwise its id may belong to another process by now.
        if !self.is_waiting() {
            return Err(Errno::SRCH.into());
        }
        Ok(pidfd_getfd(process, self.argument(0) as RawFd, PidfdGetfdFlags::empty())?)
    }

    pub fn is_waiting(&self) -> bool {
        // SAFETY: this request reads one id.
        unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const self.notice.id) == 0
        }
    }

    /// Makes the call return this, without the kernel running it.
    pub fn finish(mut self, outcome: Result<(), Errno>) {
        self.outcome = Some(outcome.map(|()| 0));
    }

    /// Answers `TIOCGPTPEER`. Landlock can open `/dev/pts` only as a whole, the user's own terminals included. Whoever
    /// holds a terminal's master has made it, so it may have the other end.
    pub fn open_terminal(mut self) {
        let Ok(master) = self.file() else { return };
        let flags = self.argument(2) as libc::c_int;
        let own_flags = flags & (libc::O_ACCMODE | libc::O_NONBLOCK) | libc::O_NOCTTY | libc::O_CLOEXEC;
        // SAFETY: this request takes a number, and touches no memory.
        let opened = checked(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, own_flags) });
        // SAFETY: it returned a new descriptor.
        let peer = opened.map(|number| unsafe { OwnedFd::from_raw_fd(number) });
        self.outcome = Some(peer.and_then(|peer| self.hand_over(peer, flags & libc::O_CLOEXEC)));
    }

    /// Returns the file's number in the caller.
    fn hand_over(&self, file: impl AsFd, flags: libc::c_int) -> Result<RawFd, Errno> {
        let request = libc::seccomp_notif_addfd {
            id: self.notice.id,
            flags: 0,
            srcfd: file.as_fd().as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: flags as u32,
        };
        // SAFETY: this request reads one such value.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) })
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (val, error, flags) = match self.outcome {
            None => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Some(Ok(value)) => (value.into(), 0, 0),
            Some(Err(error)) => (0, -error.raw_os_error(), 0),
        };
        let response = libc::seccomp_notif_resp { id: self.notice.id, val, error, flags };
        // SAFETY: this request reads one such value. It fails only if the caller waits no more.
        let send =
            || unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response) };
        let _ = retry_on_intr(|| checked(send()));
    }
}

fn checked(returned: libc::c_int) -> Result<libc::c_int, Errno> {
    if returned < 0 {
        Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO))
    } else {
        Ok(returned)
    }
}
