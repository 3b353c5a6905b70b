//! Who is at the other end of standard input: another stage of a pipeline, or a parent that left a pipe open.

use std::fs;
use std::path::Path;

use rustix::fs::{FileType, fstat};
use rustix::process::{Pid, getpgid, getpgrp, getpid, getppid, test_kill_process};

use crate::sys::process;

pub fn has_earlier_stage() -> bool {
    let is_fifo = fstat(std::io::stdin()).is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::Fifo);
    (is_fifo && follows_group_leader()) || is_output_of_another()
}

/// A shell with job control gives each pipeline a process group, which its first stage leads.
fn follows_group_leader() -> bool {
    let leader = getpgrp();
    leader != getpid()
        && getpgid(getppid()).is_ok_and(|of_parent| of_parent != leader)
        && test_kill_process(leader) != Err(rustix::io::Errno::SRCH)
}

/// Whether a process that did not start us has the pipe as its standard output. Without `/proc`, none is found.
fn is_output_of_another() -> bool {
    let Ok(pipe) = fs::read_link("/proc/self/fd/0") else { return false };
    let ancestors: Vec<_> = process::ancestors(getpid()).chain([getpid()]).collect();
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others = processes.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    others
        .any(|pid| !ancestors.contains(&pid) && fs::read_link(folder_of(pid).join("fd/1")).is_ok_and(|out| out == pipe))
}

fn folder_of(pid: Pid) -> std::path::PathBuf {
    Path::new("/proc").join(pid.as_raw_nonzero().to_string())
}
