//! Lets the program give its shell back in the middle of its work.
//!
//! A shell waits for the process that it started, and a process with threads cannot fork. So longrein forks first of
//! all. The parent, the launcher, only passes on signals and ends as its child does. To detach, the child has the
//! launcher exit, and goes on alone.
#![expect(unsafe_code)]

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::{mem, ptr};

use libc::c_int;
use rustix::process::{self, Pid, Signal, WaitOptions};

const FORWARDED: [c_int; 6] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGCONT, libc::SIGWINCH];
const RELEASE: Signal = Signal::USR1;

static CHILD: AtomicI32 = AtomicI32::new(0);
static IS_RELEASED: AtomicBool = AtomicBool::new(false);

pub struct Launcher(Pid);

impl Launcher {
    /// Returns only in the child. It must be called before any thread is started.
    pub fn fork() -> io::Result<Self> {
        let launcher = process::getpid();
        let (reader, _writer) = io::pipe()?;
        // SAFETY: there is one thread, the sets are initialised before use, and the handler makes only calls that are
        // safe in one. Signals are held back until the launcher has its handlers.
        let child = unsafe {
            let mut all = mem::zeroed();
            let mut before = mem::zeroed();
            libc::sigfillset(&raw mut all);
            libc::sigprocmask(libc::SIG_BLOCK, &raw const all, &raw mut before);
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let child = libc::fork();
            CHILD.store(child, Ordering::Relaxed);
            for signal in FORWARDED.into_iter().chain([RELEASE.as_raw()]).filter(|_| child > 0) {
                libc::signal(signal, on_signal as *const () as libc::sighandler_t);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
            child
        };
        match child {
            ..0 => Err(io::Error::last_os_error()),
            0 => std::thread::Builder::new().name("launcher".into()).spawn(|| die_with(reader)).map(|_| Self(launcher)),
            _ => end_as_child(),
        }
    }

    /// Gives up the terminal and the standard streams, and has the launcher exit with 0.
    pub fn release(&self) -> io::Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        process::setsid()?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        rustix::stdio::dup2_stderr(&null)?;
        IS_RELEASED.store(true, Ordering::SeqCst);
        Ok(process::kill_process(self.0, RELEASE)?)
    }
}

extern "C" fn on_signal(signal: c_int) {
    // SAFETY: both calls are safe in a signal handler.
    unsafe {
        if signal == RELEASE.as_raw() {
            libc::_exit(0);
        }
        libc::kill(CHILD.load(Ordering::Relaxed), signal);
    }
}

fn end_as_child() -> ! {
    let child = Pid::from_raw(CHILD.load(Ordering::Relaxed));
    let ended = rustix::io::retry_on_intr(|| process::waitpid(child, WaitOptions::empty()));
    let status = ended.ok().flatten().map(|(_, status)| status);
    if let Some(signal) = status.and_then(|status| status.terminating_signal()) {
        // SAFETY: neither call takes a pointer.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(status.and_then(|status| status.exit_status()).unwrap_or(1))
}

/// Whoever kills the launcher means to kill longrein. The pipe closes when the launcher is gone.
fn die_with(mut pipe: PipeReader) {
    let _ = pipe.read_to_end(&mut Vec::new());
    if !IS_RELEASED.load(Ordering::SeqCst) {
        let _ = process::kill_process(process::getpid(), Signal::KILL);
    }
}
