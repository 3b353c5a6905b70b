//! The process that starts one command, and reaps or kills all of its descendants, even those that detach.
#![expect(unsafe_code)]

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions, getpid, kill_process, wait};

use super::wire::{self, Isolation, ReaperEvent, SpawnRequest};
use super::{helper, intercept, mounts, procfs, restrict};
use crate::sandbox::plan::Reservation;
use crate::sys::process::take_terminal;

/// What is killed can fork first, so killing is repeated until none is left.
const KILL_INTERVAL: Duration = Duration::from_millis(5);
/// Spares the usual command, which leaves nothing behind, a search of `/proc`.
static ALL_EXITED: AtomicBool = AtomicBool::new(false);

/// What must live as long as the command's processes. Releasing it is slow, so their exit is reported first.
#[derive(Default)]
struct Resources {
    view: Option<File>,
    reservations: Vec<Reservation>,
}

/// Returns whether the command started.
pub fn run([control, calls, stdin, stdout, stderr]: [OwnedFd; 5], scratch: &Path) -> bool {
    let control = UnixStream::from(control);
    let mut resources = Resources::default();
    let started = start(&control, calls, [stdin, stdout, stderr], scratch, &mut resources);
    match &started {
        Ok(shell) => reap_all(*shell, &control),
        Err(error) => send_event(&control, &ReaperEvent::Failed(format!("{error:#}"))),
    }
    started.is_ok()
}

fn start(
    control: &UnixStream,
    calls: OwnedFd,
    streams: [OwnedFd; 3],
    scratch: &Path,
    resources: &mut Resources,
) -> Result<Pid> {
    helper::ignore_children(false);
    rustix::process::set_child_subreaper(Some(getpid()))?;
    // The server's socket would keep longrein from noticing that the server has gone.
    // SAFETY: both numbers are open, and nothing reads standard input in this process.
    unsafe { libc::dup2(libc::STDOUT_FILENO, libc::STDIN_FILENO) };
    let mut reader = BufReader::new(control.try_clone()?);
    let mut line = String::new();
    reader.read_line(&mut line)?;
    let request: SpawnRequest = serde_json::from_str(&line)?;

    if let Isolation::Mounts(view) = &request.isolation {
        resources.reservations.extend(view.reserved.iter().filter_map(|folder| Reservation::make(Path::new(folder))));
    }
    // Or the command could take this process over through the thread that shares its limits.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let launched =
        thread::scope(|scope| scope.spawn(|| launch(&request, calls, streams, scratch, &mut resources.view)).join());
    let shell = launched.ok().context("the sandbox failed")??;
    thread::spawn(move || serve_messages(reader));
    Ok(shell)
}

/// Confines the calling thread, whose restrictions the shell inherits. That saves a fork, and leaves the reaper's other
/// threads unconfined, so that they can remove a reserved folder.
fn launch(
    request: &SpawnRequest,
    calls: OwnedFd,
    streams: [OwnedFd; 3],
    scratch: &Path,
    mount_namespace: &mut Option<File>,
) -> Result<Pid> {
    let SpawnRequest { shell, script, variables, cwd, has_terminal, isolation, intercepted } = request;
    if let Isolation::Mounts(view) = isolation {
        mounts::enter(view, scratch)?;
        *mount_namespace = File::open("/proc/thread-self/ns/mnt").ok();
    }
    restrict::restrict_command(isolation)?;
    // Without it the command is confined all the same, and has the proxy.
    if let Some(Ok(listener)) = intercepted.map(intercept::install) {
        wire::send(calls, wire::CALLS, &[listener.as_fd()])?;
    }
    let [stdin, stdout, stderr] = streams;
    let mut command = Command::new(shell);
    command.arg("-c").arg(script).env_clear().envs(variables).current_dir(cwd);
    if *has_terminal {
        take_terminal(&mut command);
    } else {
        command.process_group(0);
    }
    let spawned = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn();
    Ok(Pid::from_child(&spawned.with_context(|| format!("cannot start a shell in {}", cwd.display()))?))
}

/// Reaps until no descendant is left, and reports the shell's exit.
fn reap_all(shell: Pid, control: &UnixStream) {
    let mut unreported = None;
    loop {
        let has_running_children =
            match wait(if unreported.is_some() { WaitOptions::NOHANG } else { WaitOptions::empty() }) {
                Ok(Some((child, status))) => {
                    unreported = unreported.or((child == shell).then(|| status.as_raw()));
                    continue;
                }
                Err(rustix::io::Errno::INTR) => continue,
                none_has_ended => none_has_ended.is_ok(),
            };
        ALL_EXITED.store(!has_running_children, Ordering::Relaxed);
        if let Some(status) = unreported.take() {
            send_event(control, &ReaperEvent::Ended { status, has_running_children });
        }
        if !has_running_children {
            return;
        }
    }
}

fn serve_messages(mut reader: BufReader<UnixStream>) {
    let signal_all =
        |signal| procfs::descendants(getpid()).into_iter().for_each(|process| _ = kill_process(process, signal));
    let mut message = [0];
    while reader.read_exact(&mut message).is_ok() {
        match message {
            [wire::TERMINATE] => [Signal::TERM, Signal::CONT].into_iter().for_each(signal_all),
            _ => send_event(reader.get_ref(), &ReaperEvent::Ports(procfs::ports_of(&procfs::descendants(getpid())))),
        }
    }
    while !ALL_EXITED.load(Ordering::Relaxed) {
        signal_all(Signal::KILL);
        thread::sleep(KILL_INTERVAL);
    }
}

fn send_event(mut control: &UnixStream, event: &ReaperEvent) {
    // One write, since two threads send events. If it fails, nobody is listening any more.
    let _: io::Result<()> =
        serde_json::to_string(event).map_or(Ok(()), |line| control.write_all((line + "\n").as_bytes()));
}
