//! Finding out what this kernel lets an ordinary process confine, and saying so.
#![expect(unsafe_code)]

use std::ffi::{CStr, CString, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};

use super::{mounts, restrict};
use crate::config::Paths;
use crate::protocol::{Row, Tone};
use crate::sandbox::grants::{SandboxGrants, doctor_row};
use crate::sandbox::plan::{Scratch, remove_tree};
use crate::sys::env::Env;
use crate::sys::text::shell_quoted;

const CHILD_STACK_BYTES: usize = 256 << 10;
const HOW_TO_ALLOW_NAMESPACES: &str = "For the full sandbox, allow them or set sandbox.runner to \"docker\"";
/// Ubuntu sets it from 23.10 on.
const APPARMOR_RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const APPARMOR_PROFILE: &str = "/etc/apparmor.d/longrein";

pub enum Backend {
    Namespaces,
    Landlock { why_not_namespaces: String },
}

impl Backend {
    /// The error says why there is none.
    pub fn best(try_namespaces: bool) -> Result<Self, String> {
        let fresh_proc = || mount(c"proc", c"/proc", c"proc", mounts::PROC_FLAGS, None);
        let why = match try_namespaces.then(|| in_namespaces(|| fresh_proc().and_then(|()| mounts::freeze(c"/")))) {
            Some(Ok(())) => return Ok(Self::Namespaces),
            Some(Err(error)) => {
                format!("this system does not allow user namespaces ({error}). {HOW_TO_ALLOW_NAMESPACES}")
            }
            None => "sandbox.runner is \"landlock\"".to_owned(),
        };
        if restrict::are_supported() {
            Ok(Self::Landlock { why_not_namespaces: why })
        } else {
            Err(format!("the kernel has no Landlock that is recent enough, and {why}"))
        }
    }

    pub fn has_namespaces(&self) -> bool {
        matches!(self, Self::Namespaces)
    }

    pub fn doctor(&self, grants: &SandboxGrants) -> Vec<Row> {
        let good = Tone::Good;
        let warning = Tone::Warning;
        let writes = doctor_row(good, "Writes", "only the workspace, a private temp folder and build caches");
        let settings = doctor_row(good, "Settings", "new hooks and settings of git and of agents need your yes");
        let abi = restrict::abi();
        match self {
            Self::Namespaces => vec![
                doctor_row(good, "Confinement", "full, by namespaces"),
                writes,
                settings,
                doctor_row(good, "Secrets", "hidden, inside the workspace too"),
                grants.network_row(good, "closed, but for a loopback of its own"),
                match abi >= restrict::UNIX_SOCKETS_ABI {
                    true => doctor_row(good, "Unix sockets", "this machine's are out of reach"),
                    false => doctor_row(good, "Unix sockets", "those that exist when a command starts are hidden"),
                },
            ],
            Self::Landlock { why_not_namespaces } => [
                doctor_row(warning, "Confinement", format!("partial, by Landlock and seccomp: {why_not_namespaces}")),
                writes,
                settings,
                doctor_row(warning, "Secrets", "hidden outside the workspace only"),
                match abi >= restrict::TCP_ABI {
                    true => grants.network_row(
                        warning,
                        "closed by port number, but for its own servers: an open port is not tied to one address",
                    ),
                    false => grants.network_row(good, "closed, the loopback too; hosts and ports cannot be granted"),
                },
                doctor_row(good, "Unix sockets", "this machine's are out of reach"),
                doctor_row(
                    warning,
                    "Modes and times",
                    "not protected: a command can change those of any file of yours",
                ),
            ]
            .into_iter()
            .chain(steps_to_full_sandbox())
            .collect(),
        }
    }
}

/// One command for each row, to be copied as it stands.
fn steps_to_full_sandbox() -> Vec<Row> {
    let Ok(program) = std::env::current_exe() else { return Vec::new() };
    let is_restricted = std::fs::read_to_string(APPARMOR_RESTRICTION).is_ok_and(|value| value.trim() == "1");
    let lead_in = if is_restricted {
        "AppArmor forbids user namespaces here"
    } else {
        "On Ubuntu 24.04 and later, AppArmor forbids user namespaces"
    };
    let row = |label: &str, value: String| Row::new("Full sandbox", label, value);
    vec![
        row("Why", format!("{lead_in}. These steps allow them for this program and the commands that it starts")),
        row(
            "1. Write a profile",
            format!("echo {} | sudo tee {APPARMOR_PROFILE}", shell_quoted(&profile_for(&program))),
        ),
        row("2. Load it", format!("sudo apparmor_parser -r {APPARMOR_PROFILE}")),
        row("3. Check", "longrein doctor".to_owned()),
    ]
}

fn profile_for(program: &Path) -> String {
    let escape = |c: char| "\\\"*?[]{}^".contains(c).then_some('\\').into_iter().chain([c]);
    let path: String = program.to_string_lossy().chars().flat_map(escape).collect();
    format!("abi <abi/4.0>, profile longrein \"{path}\" flags=(unconfined) {{ userns, }}")
}

/// Whether the workspace can be the lower layer of an overlay whose upper one is in a scratch folder.
pub fn overlays_work(env: &Env, paths: &Paths) -> bool {
    let attempt = |scratch: &Scratch| {
        let layers = mounts::Layers::create(&scratch.fresh())?;
        // An overlay mounts without these attributes, but then cannot replace a folder.
        rustix::fs::setxattr(&layers.upper, "user.test", b"", rustix::fs::XattrFlags::empty())?;
        let options = layers.options(&paths.root)?;
        let merged = CString::new(layers.merged.as_os_str().as_bytes())?;
        in_namespaces(|| mount(c"overlay", &merged, c"overlay", MountFlags::empty(), &*options))
    };
    Scratch::create(env, paths).is_ok_and(|scratch| {
        let works = attempt(&scratch).is_ok();
        remove_tree(&scratch.path);
        works
    })
}

/// Runs `attempt` in a child with new namespaces. Some systems let them be made but not used, so nothing less tells.
///
/// This is on the way to the first frame, so the child borrows this process's memory instead of copying it, and
/// nobody waits for the kernel to take the namespaces down. `attempt` must not allocate, take a lock or panic.
fn in_namespaces(attempt: impl Fn() -> rustix::io::Result<()>) -> io::Result<()> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: this is the closure below, whose owner is suspended until this child ends.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        0
    }

    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    let users = format!("{user} {user} 1");
    let groups = format!("{group} {group} 1");
    let write = |path: &CStr, text: &str| {
        rustix::io::write(rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?, text.as_bytes()).map(drop)
    };
    // Stays so if the child is killed.
    let mut outcome = Err(Errno::PERM);
    let mut work: &mut dyn FnMut() = &mut || {
        outcome = write(c"/proc/self/setgroups", "deny")
            .and_then(|()| write(c"/proc/self/uid_map", &users))
            .and_then(|()| write(c"/proc/self/gid_map", &groups))
            .and_then(|()| attempt());
    };
    let mut stack = Vec::<u128>::with_capacity(CHILD_STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let namespaces = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID;
    let flags = namespaces | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child has an aligned stack of its own and makes only system calls. This thread is suspended until
    // the child ends, so the stack and all that `work` borrows outlive it.
    let child = unsafe { libc::clone(enter, top.cast(), flags, (&raw mut work).cast()) };
    let child = Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error)?;
    // Without a thread the child stays a zombie, which is no reason to settle for a weaker sandbox.
    let _ = std::thread::Builder::new().spawn(move || retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())));
    Ok(outcome?)
}
