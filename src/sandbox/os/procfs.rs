//! What /proc tells of processes and sockets.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::{Pid, getpid};

/// All that descend from this process.
pub fn descendants() -> Vec<Pid> {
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
    let mut found = children.remove(&getpid()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found
}

/// The TCP ports that `processes` listen on.
pub fn ports_of(processes: &[Pid]) -> Vec<u16> {
    let files = processes.iter().flat_map(|process| fs::read_dir(format!("/proc/{}/fd", process.as_raw_pid())));
    let inode = |file: fs::DirEntry| {
        file.path().read_link().ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
    };
    let sockets: HashSet<_> = files.flatten().flatten().filter_map(inode).collect();
    if sockets.is_empty() {
        return Vec::new();
    }
    let mut ports: Vec<_> = listeners().filter(|(_, inode)| sockets.contains(inode)).map(|(port, _)| port).collect();
    ports.sort_unstable();
    ports.dedup();
    ports
}

/// The port and inode of each listening TCP socket in this process's network.
pub fn listeners() -> impl Iterator<Item = (u16, u64)> {
    const LISTENING: &str = "0A";
    let listener = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let port = u16::from_str_radix(fields.get(1)?.rsplit(':').next()?, 16).ok()?;
        (*fields.get(3)? == LISTENING).then_some((port, fields.get(9)?.parse().ok()?))
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string);
    tables.flat_map(move |table| table.lines().filter_map(listener).collect::<Vec<_>>())
}

/// The paths that Unix sockets in this process's network are bound to.
pub fn unix_sockets() -> HashSet<PathBuf> {
    let path = |line: &[u8]| {
        let start = line.windows(2).position(|pair| pair == b" /")?;
        Some(PathBuf::from(OsStr::from_bytes(&line[start + 1..])))
    };
    fs::read("/proc/net/unix").unwrap_or_default().split(|byte| *byte == b'\n').filter_map(path).collect()
}
