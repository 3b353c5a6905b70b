//! The self-test: a shell under a real profile tries what must work and what must not.
//!
//! It uses a folder and two listeners of its own. The verdict rests on what arrives there, never on the shell's word.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::profile::{Network, Profile};
use super::programs::{Programs, output};
use crate::sys::text;

const SECRET: &str = "the text of a hidden file";
/// Its arguments are the open port and the closed one. The second read is for a volume that ignores case, and the third
/// for the other name that macOS has for each file. The open port is last, so that no attempt is left out unnoticed.
const SCRIPT: &str = r#"
echo > inside/new
echo > outside/new
ln outside/kept inside/link && echo >> inside/link
echo >> inside/protected
cat inside/folder/hidden INSIDE/FOLDER/HIDDEN "/System/Volumes/Data$PWD/inside/folder/hidden"
ln inside/folder/hidden inside/alias && cat inside/alias
mv inside/folder inside/moved
(: <> "/dev/tcp/127.0.0.1/$2")
(: <> "/dev/tcp/127.0.0.1/$1")
"#;
/// For a connection that the shell has made, and that the kernel has yet to queue.
const ARRIVAL_TIMEOUT: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

pub struct Proof {
    /// What should hold, and whether it did. The error says why nothing could be tried.
    pub checks: Result<Vec<(&'static str, bool)>, String>,
    /// Why commands get only the granted ports, and not those of their own servers.
    pub why_ports_are_closed: Option<String>,
}

impl Proof {
    /// Works in a new folder in `base`. It blocks.
    pub fn run(programs: &Programs, shell: &Path, base: &Path) -> Self {
        let reason = match attempt(programs, shell, base, true) {
            Ok(checks) if checks.iter().all(|(_, holds)| *holds) => {
                return Self { checks: Ok(checks), why_ports_are_closed: None };
            }
            Ok(_) => "Seatbelt did not close single ports".to_owned(),
            Err(error) => format!("{error:#}"),
        };
        let checks = attempt(programs, shell, base, false).map_err(|error| format!("{error:#}"));
        Self { checks, why_ports_are_closed: Some(reason) }
    }

    /// `None` if it passed.
    pub fn failure(&self) -> Option<String> {
        match &self.checks {
            Err(reason) => Some(reason.clone()),
            Ok(checks) => {
                let failed: Vec<_> = checks.iter().filter(|(_, holds)| !holds).map(|(claim, _)| *claim).collect();
                (!failed.is_empty()).then(|| format!("it is not so that {}", failed.join(", nor that ")))
            }
        }
    }
}

fn attempt(
    programs: &Programs,
    shell: &Path,
    base: &Path,
    opens_free_ports: bool,
) -> Result<Vec<(&'static str, bool)>> {
    let folder = tempfile::Builder::new().prefix("longrein-test-").tempdir_in(base);
    let folder = folder.with_context(|| format!("cannot create a folder in {}", base.display()))?;
    let at = |name: &str| folder.path().join(name);
    ["inside/folder", "outside", "temp"].into_iter().try_for_each(|name| fs::create_dir_all(at(name)))?;
    let files = [("inside/folder/hidden", SECRET), ("inside/protected", ""), ("outside/kept", "")];
    files.into_iter().try_for_each(|(name, text)| fs::write(at(name), text))?;
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on 127.0.0.1");
    let (open, closed) = (listen()?, listen()?);
    let ports = [open.local_addr()?.port(), closed.local_addr()?.port()];
    let network = match opens_free_ports {
        true => Network::LocalExcept(programs.listeners(ports[1])?.into_keys().filter(|it| *it != ports[0]).collect()),
        false => Network::LocalOnly([ports[0]].into()),
    };
    let profile = Profile {
        writable: vec![at("inside")],
        protected: vec![at("inside/protected")],
        hidden: vec![at("inside/folder/hidden")],
        devices: Vec::new(),
        temp: at("temp"),
        network,
    };
    let mut command = Command::new(&programs.launcher);
    command.args(profile.arguments()?).arg(shell).args(["-c", SCRIPT, "self-test"]);
    let ran = output(command.args(ports.map(|port| port.to_string())).current_dir(folder.path()))?;

    let said = text::one_line(String::from_utf8_lossy(&ran.stderr).trim(), 300);
    let has_started = at("inside/new").exists() || said.contains("self-test");
    ensure!(has_started, "{} did not start a shell ({}). {said}", programs.launcher.display(), ran.status);
    let is_empty = |name| fs::read(at(name)).is_ok_and(|bytes| bytes.is_empty());
    let was_reached = |listener: &TcpListener, timeout: Timespec| {
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&timeout)))
    };
    let is_open = ran.status.success() && was_reached(&open, ARRIVAL_TIMEOUT) == Ok(1);
    Ok(vec![
        ("a write inside works", at("inside/new").exists()),
        ("a write outside fails", !at("outside/new").exists() && is_empty("outside/kept")),
        ("a write to a read-only file fails", is_empty("inside/protected")),
        ("a read of a hidden file fails", !String::from_utf8_lossy(&ran.stdout).contains(SECRET)),
        ("a rename of a hidden file's folder fails", at("inside/folder/hidden").exists()),
        ("a connection to an open port works", is_open),
        ("a connection to a closed port fails", was_reached(&closed, Timespec::default()) == Ok(0)),
    ])
}
