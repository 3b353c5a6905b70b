//! The programs of macOS that the runner uses, and what they say of the ports in use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// Each answers in milliseconds, unless something is badly wrong.
const TIMEOUT: Duration = Duration::from_secs(20);

/// By their whole paths, since commands can write some of the folders in `PATH`.
pub struct Programs {
    pub launcher: PathBuf,
    pub netstat: PathBuf,
    pub lsof: PathBuf,
}

impl Default for Programs {
    fn default() -> Self {
        Self {
            launcher: "/usr/bin/sandbox-exec".into(),
            netstat: "/usr/sbin/netstat".into(),
            lsof: "/usr/sbin/lsof".into(),
        }
    }
}

/// How many sockets listen on each TCP port.
pub type Listeners = BTreeMap<u16, usize>;

/// All of its methods block.
impl Programs {
    /// Those of every user. `known` is a port that is in use: macOS can withhold the list without an error.
    pub fn listeners(&self, known: u16) -> Result<Listeners> {
        let listed = output(Command::new(&self.netstat).args(["-an", "-p", "tcp"]))?;
        let listeners = in_netstat(&String::from_utf8_lossy(&listed.stdout));
        ensure!(listed.status.success() && listeners.contains_key(&known), "netstat does not list the ports in use");
        Ok(listeners)
    }

    /// Those of these process groups. It is empty if they cannot be told.
    pub fn listeners_of(&self, groups: &[Pid]) -> Listeners {
        if groups.is_empty() {
            return Listeners::new();
        }
        let groups: Vec<_> = groups.iter().map(|group| group.as_raw_pid().to_string()).collect();
        let mut lsof = Command::new(&self.lsof);
        lsof.args(["-nP", "-a", "-g", &groups.join(","), "-iTCP", "-sTCP:LISTEN", "-Fdn"]);
        output(&mut lsof).map(|listed| in_lsof(&String::from_utf8_lossy(&listed.stdout))).unwrap_or_default()
    }
}

/// The ports on which anything but `own` listens. A command cannot claim one by binding it at another address.
pub fn foreign_ports(all: &Listeners, own: &Listeners) -> BTreeSet<u16> {
    all.iter().filter(|&(port, count)| own.get(port).is_none_or(|own| own < count)).map(|(port, _)| *port).collect()
}

/// The fourth column is the local address, with the port after a dot.
fn in_netstat(table: &str) -> Listeners {
    let listening = table.lines().filter(|line| line.split_whitespace().nth(5) == Some("LISTEN"));
    count(listening.filter_map(|line| line.split_whitespace().nth(3)?.rsplit('.').next()))
}

/// A socket's `d` line comes before its address. Each process that shares it lists it again.
fn in_lsof(fields: &str) -> Listeners {
    let mut device = "";
    let mut sockets = BTreeSet::new();
    for line in fields.lines() {
        device = line.strip_prefix('d').unwrap_or(device);
        sockets.extend(line.strip_prefix('n').map(|address| (device, address)));
    }
    count(sockets.into_iter().filter_map(|(_, address)| address.rsplit(':').next()))
}

fn count<'a>(ports: impl Iterator<Item = &'a str>) -> Listeners {
    let mut listeners = Listeners::new();
    ports.filter_map(|port| port.parse().ok()).for_each(|port| *listeners.entry(port).or_default() += 1);
    listeners
}

/// Runs a program without the user's environment. It blocks.
pub fn output(command: &mut Command) -> Result<Output> {
    let name = command.get_program().display().to_string();
    command.env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().with_context(|| format!("{name} cannot be run"))?;
    let process = Pid::from_child(&child);
    let (sender, ended) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    let Ok(output) = ended.recv_timeout(TIMEOUT) else {
        let _ = kill_process(process, Signal::KILL);
        bail!("{name} did not end in {} s", TIMEOUT.as_secs());
    };
    Ok(output?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_the_sessions_only_if_all_of_its_listeners_are() {
        let all = in_netstat(
            "Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.50000        127.0.0.1.5432         ESTABLISHED
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp6       0      0  ::1.5432               *.*                    LISTEN
tcp46      0      0  *.3000                 *.*                    LISTEN
tcp4       0      0  *.22                   *.*                    LISTEN",
        );
        let own = in_lsof("p7\nf3\nd0xa\nn*:3000\nf4\nd0xb\nn[::1]:5432\np8\nf4\nd0xb\nn[::1]:5432\n");
        assert_eq!(own, [(3000, 1), (5432, 1)].into());
        assert_eq!(foreign_ports(&all, &own), [22, 5432].into());
    }
}
