//! Finding out what this kernel lets an ordinary process confine, and saying so.
#![expect(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};

use super::{mounts, rules};
use crate::config::Places;
use crate::protocol::{Row, Tone};
use crate::sandbox::holes::{Holes, finding};
use crate::sandbox::plan::{Scratch, remove_tree};
use crate::sys::env::Env;

pub enum Method {
    Namespaces,
    Landlock { why_not_namespaces: String },
}

impl Method {
    /// The error says why there is none.
    pub fn best(try_namespaces: bool) -> Result<Self, String> {
        let fresh_proc = || mount(c"proc", c"/proc", c"proc", mounts::PROC_FLAGS, None);
        let why = match try_namespaces.then(|| in_namespaces(|| fresh_proc().and_then(|()| mounts::freeze(c"/")))) {
            Some(Ok(())) => return Ok(Self::Namespaces),
            Some(Err(error)) => format!("this system does not allow user namespaces ({error})"),
            None => "sandbox.runner is \"landlock\"".to_owned(),
        };
        if rules::are_supported() {
            Ok(Self::Landlock { why_not_namespaces: why })
        } else {
            Err(format!("{why}, and the kernel has no Landlock that is recent enough"))
        }
    }

    pub fn has_namespaces(&self) -> bool {
        matches!(self, Self::Namespaces)
    }

    pub fn doctor(&self, holes: &Holes) -> Vec<Row> {
        let (good, warning) = (Tone::Good, Tone::Warning);
        let writes = finding(good, "Writes", "only the workspace, a private temp folder and build caches");
        let abi = rules::abi();
        match self {
            Self::Namespaces => vec![
                finding(good, "Confinement", "full, by namespaces"),
                writes,
                finding(good, "Settings", "git's hooks and settings and those of agents are read-only"),
                finding(good, "Secrets", "hidden, inside the workspace too"),
                holes.network_row(good, "closed, but for a loopback of its own"),
                match abi >= rules::UNIX_SOCKETS_ABI {
                    true => finding(good, "Unix sockets", "this machine's are out of reach"),
                    false => finding(good, "Unix sockets", "those that exist when a command starts are hidden"),
                },
            ],
            Self::Landlock { why_not_namespaces } => vec![
                finding(warning, "Confinement", format!("partial, by Landlock and seccomp: {why_not_namespaces}")),
                writes,
                finding(
                    warning,
                    "Settings",
                    "not protected: git's hooks and settings and those of agents are writable",
                ),
                finding(warning, "Secrets", "hidden outside the workspace only"),
                match abi >= rules::TCP_ABI {
                    true => holes.network_row(warning, "closed by port number: an open port is open at any address"),
                    false => holes.network_row(good, "closed, the loopback too; hosts and ports cannot be granted"),
                },
                finding(good, "Unix sockets", "this machine's are out of reach"),
                finding(warning, "Modes and times", "not protected: a command can change those of any file of yours"),
            ],
        }
    }
}

/// Whether the workspace can be the lower layer of an overlay whose upper one is in a scratch folder.
pub fn overlays_work(env: &Env, places: &Places) -> bool {
    let attempt = |scratch: &Scratch| {
        let layers = mounts::Layers::create(&scratch.fresh())?;
        // An overlay mounts without these attributes, but then cannot replace a folder.
        rustix::fs::setxattr(&layers.upper, "user.test", b"", rustix::fs::XattrFlags::empty())?;
        let options = layers.options(&places.root)?;
        let merged = CString::new(layers.merged.as_os_str().as_bytes())?;
        in_namespaces(|| mount(c"overlay", &merged, c"overlay", MountFlags::empty(), &*options))
    };
    Scratch::create(env, places).is_ok_and(|scratch| {
        let works = attempt(&scratch).is_ok();
        remove_tree(&scratch.path);
        works
    })
}

/// Runs `attempt` in a child with new namespaces. Some systems let them be made but not used, so nothing less tells.
/// `attempt` must not allocate or take a lock: this process has other threads.
fn in_namespaces(attempt: impl FnOnce() -> rustix::io::Result<()>) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let (users, groups) = (format!("{user} {user} 1"), format!("{group} {group} 1"));
    let write = |path: &CStr, text: &str| {
        rustix::io::write(rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?, text.as_bytes()).map(drop)
    };
    let flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::SIGCHLD;
    // SAFETY: with no stack given this is a fork. The child makes only system calls, and leaves by `_exit`.
    let child = unsafe { libc::syscall(libc::SYS_clone, flags as libc::c_long, 0usize, 0usize, 0usize, 0usize) };
    if child == 0 {
        let done = write(c"/proc/self/setgroups", "deny")
            .and_then(|()| write(c"/proc/self/uid_map", &users))
            .and_then(|()| write(c"/proc/self/gid_map", &groups))
            .and_then(|()| attempt());
        // SAFETY: it ends the child without running anything of the parent's.
        unsafe { libc::_exit(done.err().map_or(0, Errno::raw_os_error)) }
    }
    let child = Pid::from_raw(child.max(0) as i32).ok_or_else(io::Error::last_os_error)?;
    let ended = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
    match ended.and_then(|(_, status)| status.exit_status()) {
        Some(0) => Ok(()),
        code => Err(io::Error::from_raw_os_error(code.unwrap_or(libc::EPERM))),
    }
}
