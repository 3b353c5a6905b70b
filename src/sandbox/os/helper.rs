//! The helper and its server. They have one thread, which is what makes their forks sound.
#![expect(unsafe_code)]

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, getpid, wait, waitpid};
use rustix::thread::UnshareFlags;

use super::{mounts, network, reaper, restrict, wire};
use crate::sandbox::plan::Scratch;

/// How long the reapers have to tidy up once longrein has gone.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

pub fn helper_main() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    arguments.next().filter(|name| name == wire::HELPER_NAME)?;
    let scratch = PathBuf::from(arguments.next()?);
    let flags: Vec<_> = arguments.collect();
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    let stdin = io::stdin();
    // Standard input is the socket to longrein. If it is not, someone else started this, and nothing may be removed.
    rustix::net::sockopt::socket_type(&stdin).ok().filter(|kind| *kind == SocketType::SEQPACKET)?;
    let _ = rustix::process::setsid();
    // SAFETY: nothing in this process owns a file yet. These are whatever longrein itself was started with.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    let report = |error: anyhow::Error| drop(wire::send(&stdin, format!("{error:#}").as_bytes(), &[]));
    let has_namespaces = has(wire::WITH_NAMESPACES);
    let has_network = has(wire::WITH_NETWORK);
    let server = || serve(stdin.as_fd(), &scratch, has_namespaces, has_network).map_err(report).is_ok();
    let entered = if has_namespaces { enter_namespaces(has_network) } else { Ok(()) };
    let _ = entered.and_then(|()| Ok(wait_for(fork(server)?))).map_err(report);
    Scratch::remove(&scratch);
    Some(ExitCode::SUCCESS)
}

/// Runs `work` in a child, which then exits with success or not.
fn fork(work: impl FnOnce() -> bool) -> io::Result<Pid> {
    // SAFETY: this process has one thread, so the child is as sound as it is.
    match unsafe { libc::fork() } {
        0 => process::exit(i32::from(!work())),
        child => Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error),
    }
}

fn wait_for(child: Pid) -> bool {
    matches!(waitpid(Some(child), WaitOptions::empty()), Ok(Some((_, status))) if status.exit_status() == Some(0))
}

pub fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the table of files, whose splitting is what makes this unsafe, is never among the flags.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

/// Chooses whether the kernel reaps this process's children for it.
pub fn ignore_children(ignore: bool) {
    // SAFETY: neither choice installs a handler.
    unsafe { libc::signal(libc::SIGCHLD, if ignore { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

fn enter_namespaces(has_network: bool) -> Result<()> {
    // Root keeps every user, so that it can work on their files. Only a process left outside may map them.
    let helper = getpid();
    let user = geteuid();
    let group = getegid().as_raw();
    let (mut entered, signal) = io::pipe()?;
    let mut signal = Some(signal);
    let mapper = fork(|| {
        signal = None;
        let _ = entered.read(&mut [0]);
        let write = |name: &str, text: &str| fs::write(format!("/proc/{}/{name}", helper.as_raw_pid()), text).is_ok();
        let all = |name: &str| user.is_root() && identity_map(name).is_some_and(|map| write(name, &map));
        let one = |name: &str, id: u32| write(name, &format!("{id} {id} 1"));
        (all("uid_map") || one("uid_map", user.as_raw()))
            && (all("gid_map") || write("setgroups", "deny") && one("gid_map", group))
    })?;
    let mut flags = UnshareFlags::NEWUSER | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, !has_network);
    let unshared = unshare(flags);
    drop(signal);
    let is_mapped = wait_for(mapper);
    unshared.context("cannot create namespaces")?;
    ensure!(is_mapped, "cannot map the user into a namespace");
    if !has_network {
        network::raise_loopback().context("cannot start a loopback")?;
    }
    Ok(())
}

/// Maps each id that exists here to itself.
fn identity_map(name: &str) -> Option<String> {
    let range = |line: &str| {
        let mut fields = line.split_whitespace();
        let first = fields.next()?;
        let count = fields.nth(1)?;
        Some(format!("{first} {first} {count}\n"))
    };
    fs::read_to_string(format!("/proc/self/{name}")).ok()?.lines().map(range).collect()
}

/// With namespaces this is their first process, so the kernel kills all others when it ends.
fn serve(longrein: BorrowedFd, scratch: &Path, has_namespaces: bool, has_network: bool) -> Result<()> {
    if has_namespaces {
        mounts::prepare_session(scratch).context("cannot set up /dev and /proc")?;
    }
    restrict::restrict_session(has_namespaces, has_network)?;
    ignore_children(true);
    wire::send(longrein, wire::READY, &[])?;
    while let Ok((message, files)) = wire::receive(longrein) {
        match (message.as_slice(), files.try_into()) {
            (wire::RUN, Ok(files)) => drop(fork(|| reaper::run(files, scratch))),
            (wire::SOCKET_V4 | wire::SOCKET_V6, _) => {
                let family = if message == wire::SOCKET_V4 { AddressFamily::INET } else { AddressFamily::INET6 };
                let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK, None).ok();
                wire::send(longrein, &message, socket.as_ref().map(AsFd::as_fd).as_slice())?;
            }
            ([], _) => break,
            _ => {}
        }
    }
    thread::spawn(|| {
        thread::sleep(SHUTDOWN_TIMEOUT);
        process::exit(0);
    });
    // With children ignored, this returns when the last has gone.
    let _ = wait(WaitOptions::empty());
    let _ = rustix::net::shutdown(longrein, rustix::net::Shutdown::Write);
    Ok(())
}
