//! The process that starts one command, and answers for all of its descendants, even those that detach.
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

use super::wire::{self, News, Request, Walls};
use super::{helper, intercept, mounts, procfs, rules};
use crate::sandbox::plan::Reservation;

/// What is killed can fork first, so killing is repeated until none is left.
const KILL_INTERVAL: Duration = Duration::from_millis(5);
/// Spares the usual command, which leaves nothing behind, a search of `/proc`.
static ALL_HAVE_GONE: AtomicBool = AtomicBool::new(false);

/// What must last as long as the command's processes. Letting go of it takes the kernel a while, so that comes after
/// the news of their end.
#[derive(Default)]
struct Held {
    view: Option<File>,
    reservations: Vec<Reservation>,
}

/// Returns whether the command started.
pub fn keep([control, calls, stdin, stdout, stderr]: [OwnedFd; 5], scratch: &Path) -> bool {
    let (control, mut held) = (UnixStream::from(control), Held::default());
    let started = start(&control, calls, [stdin, stdout, stderr], scratch, &mut held);
    match &started {
        Ok(shell) => outlast(*shell, &control),
        Err(error) => tell(&control, &News::Failed(format!("{error:#}"))),
    }
    started.is_ok()
}

fn start(control: &UnixStream, calls: OwnedFd, streams: [OwnedFd; 3], scratch: &Path, held: &mut Held) -> Result<Pid> {
    helper::ignore_children(false);
    rustix::process::set_child_subreaper(Some(getpid()))?;
    // The server's socket would keep longrein from noticing that the server has gone.
    // SAFETY: both numbers are open, and nothing reads standard input in this process.
    unsafe { libc::dup2(libc::STDOUT_FILENO, libc::STDIN_FILENO) };
    let mut orders = BufReader::new(control.try_clone()?);
    let mut line = String::new();
    orders.read_line(&mut line)?;
    let request: Request = serde_json::from_str(&line)?;

    if let Walls::Mounts(view) = &request.walls {
        held.reservations.extend(view.reserved.iter().filter_map(|folder| Reservation::make(Path::new(folder))));
    }
    // Or the command could take this process over through the thread that shares its limits.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let launched =
        thread::scope(|scope| scope.spawn(|| launch(&request, calls, streams, scratch, &mut held.view)).join());
    let shell = launched.ok().context("the sandbox failed")??;
    thread::spawn(move || obey(orders));
    Ok(shell)
}

/// Confines the calling thread, which the shell then takes after. That spares a fork, and leaves the keeper's other
/// threads outside, where they can remove a reserved folder.
fn launch(
    request: &Request,
    calls: OwnedFd,
    streams: [OwnedFd; 3],
    scratch: &Path,
    held_view: &mut Option<File>,
) -> Result<Pid> {
    let Request { shell, script, variables, cwd, walls, intercepted } = request;
    if let Walls::Mounts(view) = walls {
        mounts::enter(view, scratch)?;
        *held_view = File::open("/proc/thread-self/ns/mnt").ok();
    }
    rules::restrict_command(walls)?;
    // Without it the command is confined all the same, and has the proxy.
    if let Some(Ok(listener)) = intercepted.map(intercept::install) {
        wire::send(calls, wire::CALLS, &[listener.as_fd()])?;
    }
    let [stdin, stdout, stderr] = streams;
    let mut command = Command::new(shell);
    command.arg("-c").arg(script).env_clear().envs(variables).current_dir(cwd).process_group(0);
    let spawned = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn();
    Ok(Pid::from_child(&spawned.with_context(|| format!("cannot start a shell in {}", cwd.display()))?))
}

/// Reaps until no descendant is left, and tells of the shell's end.
fn outlast(shell: Pid, control: &UnixStream) {
    let mut untold = None;
    loop {
        let lingers = match wait(if untold.is_some() { WaitOptions::NOHANG } else { WaitOptions::empty() }) {
            Ok(Some((child, status))) => {
                untold = untold.or((child == shell).then(|| status.as_raw()));
                continue;
            }
            Err(rustix::io::Errno::INTR) => continue,
            none_has_ended => none_has_ended.is_ok(),
        };
        ALL_HAVE_GONE.store(!lingers, Ordering::Relaxed);
        if let Some(status) = untold.take() {
            tell(control, &News::Ended { status, lingers });
        }
        if !lingers {
            return;
        }
    }
}

fn obey(mut orders: BufReader<UnixStream>) {
    let signal_all =
        |signal| procfs::descendants(getpid()).into_iter().for_each(|process| _ = kill_process(process, signal));
    let mut order = [0];
    while orders.read_exact(&mut order).is_ok() {
        match order {
            [wire::TERMINATE] => [Signal::TERM, Signal::CONT].into_iter().for_each(signal_all),
            _ => tell(orders.get_ref(), &News::Ports(procfs::ports_of(&procfs::descendants(getpid())))),
        }
    }
    while !ALL_HAVE_GONE.load(Ordering::Relaxed) {
        signal_all(Signal::KILL);
        thread::sleep(KILL_INTERVAL);
    }
}

fn tell(mut control: &UnixStream, news: &News) {
    // In one piece, since two threads tell. If it fails, nobody is listening any more.
    let _: io::Result<()> =
        serde_json::to_string(news).map_or(Ok(()), |line| control.write_all((line + "\n").as_bytes()));
}
