//! The process that starts one command, and answers for all of its descendants, even those that detach.
#![expect(unsafe_code)]

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::wire::{self, News, Request, Walls};
use super::{helper, mounts, procfs, rules};
use crate::sandbox::plan::Reservation;

/// What is killed can fork first, so killing is repeated until none is left.
const KILL_INTERVAL: Duration = Duration::from_millis(5);

/// Returns whether the command started.
pub fn keep([control, stdin, stdout, stderr]: [OwnedFd; 4], scratch: &Path) -> bool {
    let control = UnixStream::from(control);
    let mut reservations = Vec::new();
    let kept =
        start(&control, [stdin, stdout, stderr], scratch, &mut reservations).map(|shell| outlast(shell, &control));
    // Before the news, so that whoever hears it finds the workspace tidy.
    drop(reservations);
    match &kept {
        Ok(Some(status)) => tell(&control, &News::Ended { status: *status, lingers: false }),
        Ok(None) => {}
        Err(error) => tell(&control, &News::Failed(format!("{error:#}"))),
    }
    kept.is_ok()
}

fn start(
    control: &UnixStream,
    streams: [OwnedFd; 3],
    scratch: &Path,
    reservations: &mut Vec<Reservation>,
) -> Result<Pid> {
    helper::ignore_children(false);
    rustix::process::set_child_subreaper(Some(getpid()))?;
    // The server's socket would keep longrein from noticing that the server has gone.
    // SAFETY: both numbers are open, and nothing reads standard input in this process.
    unsafe { libc::dup2(libc::STDOUT_FILENO, libc::STDIN_FILENO) };
    let mut orders = BufReader::new(control.try_clone()?);
    let mut line = String::new();
    orders.read_line(&mut line)?;
    let Request { shell, script, variables, cwd, walls } = serde_json::from_str(&line)?;

    let mut outside = None;
    if let Walls::Mounts(view) = &walls {
        reservations.extend(view.reserved.iter().filter_map(|folder| Reservation::make(Path::new(folder))));
        outside = Some(File::open("/proc/thread-self/ns/mnt")?);
        mounts::enter(view, scratch)?;
    }
    let [stdin, stdout, stderr] = streams;
    let mut command = Command::new(shell);
    command.arg("-c").arg(script).env_clear().envs(variables).current_dir(&cwd);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let mut ruleset = rules::for_command(&walls)?;
    let confine = move || {
        rustix::process::setsid()?;
        rules::restrict_command(ruleset.take())
    };
    // SAFETY: this process still has one thread, so its child may do anything.
    unsafe { command.pre_exec(confine) };
    let child = command.spawn().with_context(|| format!("cannot start a shell in {}", cwd.display()))?;
    drop(command);
    // A reserved folder cannot be removed from a view in which it is a mount.
    if let Some(outside) = outside {
        move_into_link_name_space(outside.as_fd(), Some(LinkNameSpaceType::Mount))?;
    }
    thread::spawn(move || obey(orders));
    Ok(Pid::from_child(&child))
}

/// Reaps until no descendant is left. Returns the shell's status, unless that has been told already.
fn outlast(shell: Pid, control: &UnixStream) -> Option<i32> {
    let mut untold = None;
    loop {
        match wait(if untold.is_some() { WaitOptions::NOHANG } else { WaitOptions::empty() }) {
            Ok(Some((child, status))) if child == shell => untold = Some(status.as_raw()),
            Ok(Some(_)) | Err(rustix::io::Errno::INTR) => {}
            Ok(None) => {
                untold.take().into_iter().for_each(|status| tell(control, &News::Ended { status, lingers: true }))
            }
            Err(_) => return untold,
        }
    }
}

fn obey(mut orders: BufReader<UnixStream>) {
    let signal_all = |signal| procfs::descendants().into_iter().for_each(|process| _ = kill_process(process, signal));
    let mut order = [0];
    while orders.read_exact(&mut order).is_ok() {
        match order {
            [wire::TERMINATE] => [Signal::TERM, Signal::CONT].into_iter().for_each(signal_all),
            _ => tell(orders.get_ref(), &News::Ports(procfs::ports_of(&procfs::descendants()))),
        }
    }
    loop {
        signal_all(Signal::KILL);
        thread::sleep(KILL_INTERVAL);
    }
}

fn tell(mut control: &UnixStream, news: &News) {
    // In one piece, since two threads tell. If it fails, nobody is listening any more.
    let _: io::Result<()> =
        serde_json::to_string(news).map_or(Ok(()), |line| control.write_all((line + "\n").as_bytes()));
}
