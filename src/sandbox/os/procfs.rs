//! What /proc tells of processes and sockets.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::Pid;

use super::listeners;

/// All that descend from `ancestor`.
pub fn descendants(ancestor: Pid) -> Vec<Pid> {
    let family = |entry: fs::DirEntry| {
        let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The fields follow the program's name, which may hold anything.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        Some((Pid::from_raw(fields.split_whitespace().nth(1)?.parse().ok()?)?, process))
    };
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    for (parent, child) in fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(family) {
        children.entry(parent).or_default().push(child);
    }
    let mut found = children.remove(&ancestor).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found
}

/// The inodes of the sockets that `processes` hold.
pub fn sockets_of(processes: &[Pid]) -> HashSet<u64> {
    let files = processes.iter().flat_map(|process| fs::read_dir(format!("/proc/{}/fd", process.as_raw_pid())));
    let inode = |file: fs::DirEntry| {
        file.path().read_link().ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
    };
    files.flatten().flatten().filter_map(inode).collect()
}

/// The TCP ports that `processes` listen on.
pub fn ports_of(processes: &[Pid]) -> Vec<u16> {
    let sockets = sockets_of(processes);
    if sockets.is_empty() {
        return Vec::new();
    }
    let theirs = listeners::here().into_iter().filter(|listener| sockets.contains(&listener.inode));
    let mut ports: Vec<_> = theirs.map(|listener| listener.address.port()).collect();
    ports.sort_unstable();
    ports.dedup();
    ports
}

/// The paths that Unix sockets in this process's network are bound to.
pub fn unix_sockets() -> HashSet<PathBuf> {
    let path = |line: &[u8]| {
        let start = line.windows(2).position(|pair| pair == b" /")?;
        Some(PathBuf::from(OsStr::from_bytes(&line[start + 1..])))
    };
    fs::read("/proc/net/unix").unwrap_or_default().split(|byte| *byte == b'\n').filter_map(path).collect()
}
