//! Spawns child processes that cannot outlive longrein.
//!
//! Each child leads its own session, so it has no terminal and its descendants share one process group. The group is
//! killed when its [`KillGuard`] closes, either by a drop or because the kernel closes the files of a killed longrein.
//! A parent-death signal would not do: it is tied to the spawning thread, and reaches only the child.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

#[cfg(target_os = "linux")]
use pipe_guard::KillGuard;
#[cfg(not(target_os = "linux"))]
use shell_guard::KillGuard;

/// How long a child has to exit after SIGTERM, before it is killed.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_ANCESTORS: usize = 256;

/// A child and its process group. Dropping it kills them all, also after the child itself has ended.
pub struct Supervised {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    child: Child,
    group: Pid,
    kill_guard: Option<KillGuard>,
}

impl Supervised {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        detach(&mut command);
        Self::spawn_detached(command)
    }

    /// For a command whose standard output is a pseudo-terminal, which becomes its controlling one.
    pub fn spawn_in_terminal(mut command: Command) -> io::Result<Self> {
        take_terminal(command.as_std_mut());
        Self::spawn_detached(command)
    }

    fn spawn_detached(command: Command) -> io::Result<Self> {
        let (mut child, kill_guard) = KillGuard::spawn(command)?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        Ok(Self { stdin, stdout, stderr, child, group, kill_guard: Some(kill_guard) })
    }

    /// Closes `stdin` and waits for the child itself, not for its group. Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        self.child.wait().await
    }

    /// Sends SIGTERM to the group, and kills it once the child has exited or [`STOP_TIMEOUT`] has passed.
    pub async fn stop(&mut self) {
        self.terminate();
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.wait()).await;
        self.kill().await;
    }

    pub async fn kill(&mut self) {
        self.kill_guard = None;
        let _ = self.wait().await;
    }

    /// Sends SIGTERM to the group, without waiting.
    pub fn terminate(&self) {
        if self.kill_guard.is_some() {
            // A stopped process handles SIGTERM only after SIGCONT.
            for signal in [Signal::TERM, Signal::CONT] {
                let _ = rustix::process::kill_process_group(self.group, signal);
            }
        }
    }

    pub fn group(&self) -> Pid {
        self.group
    }

    /// Whether any process of the group is left.
    pub fn has_running_children(&self) -> bool {
        self.kill_guard.is_some() && rustix::process::test_kill_process_group(self.group).is_ok()
    }
}

/// Gives a child a session of its own, away from the terminal and its signals.
#[expect(unsafe_code)]
pub fn detach(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Gives a child a session of its own, whose controlling terminal is its standard output.
#[expect(unsafe_code)]
pub fn take_terminal(command: &mut std::process::Command) {
    let take = || {
        rustix::process::setsid()?;
        // SAFETY: standard output is open by the time that this runs.
        let terminal = unsafe { std::os::fd::BorrowedFd::borrow_raw(libc::STDOUT_FILENO) };
        Ok(rustix::process::ioctl_tiocsctty(terminal)?)
    };
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, take) };
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
mod pipe_guard {
    use std::io::{self, PipeReader, PipeWriter};
    use std::os::fd::AsRawFd;

    use tokio::process::{Child, Command};

    /// The same on every architecture that Rust supports, but missing from `libc`.
    const F_SETSIG: libc::c_int = 10;

    /// A pipe whose ends are each set to send SIGKILL to the group when the other closes. It needs no watching
    /// process, and the kernel cannot mistake a later group with the same number for this one.
    pub struct KillGuard {
        _ends: (PipeReader, PipeWriter),
    }

    impl KillGuard {
        pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
            let ends = io::pipe()?;
            let numbers = [ends.0.as_raw_fd(), ends.1.as_raw_fd()];
            // The child arms the pipe before exec, so that it never runs unguarded.
            let arm = move || {
                let group = -rustix::process::getpid().as_raw_pid();
                let steps = [(libc::F_SETOWN, group), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)];
                for end in numbers {
                    for (request, value) in steps {
                        // SAFETY: both ends are open until the spawn returns, and each request takes an integer.
                        if unsafe { libc::fcntl(end, request, value) } == -1 {
                            return Err(io::Error::last_os_error());
                        }
                    }
                }
                Ok(())
            };
            // SAFETY: the closure makes only system calls and allocates nothing.
            unsafe { command.pre_exec(arm) };
            Ok((command.spawn()?, Self { _ends: ends }))
        }
    }
}

#[cfg(any(test, not(target_os = "linux")))]
mod shell_guard {
    use std::io;
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::process::{Child, Command};

    /// A small shell that kills the group when its input closes.
    pub struct KillGuard {
        group: Pid,
        pub(super) watcher: Child,
    }

    impl KillGuard {
        pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
            let child = command.kill_on_drop(true).spawn()?;
            let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
            let script = format!("trap '' HUP INT TERM; read -r _; kill -s KILL -- -{}", group.as_raw_pid());
            let mut watcher = Command::new("/bin/sh");
            watcher.args(["-c", &script]).env_clear().current_dir("/").process_group(0);
            watcher.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            Ok((child, Self { group, watcher: watcher.spawn()? }))
        }
    }

    /// macOS cannot open a pipe as close-on-exec in one step, so another child may hold the watcher's input open.
    impl Drop for KillGuard {
        fn drop(&mut self) {
            let _ = kill_process_group(self.group, Signal::KILL);
            let _ = self.watcher.start_kill();
        }
    }
}

/// The parent of a process, that one's parent, and so on.
pub fn ancestors(process: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(parent(process), |process| parent(*process)).take(MAX_ANCESTORS)
}

#[cfg(not(target_os = "macos"))]
fn parent(process: Pid) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{}/stat", process.as_raw_pid())).ok()?;
    Pid::from_raw(String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(1)?.parse().ok()?)
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code)]
fn parent(process: Pid) -> Option<Pid> {
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: all zeros is a valid `proc_bsdinfo`, and the call writes no more than its size.
    let (written, info) = unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        (libc::proc_pidinfo(process.as_raw_pid(), libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size), info)
    };
    Pid::from_raw(info.pbi_ppid.try_into().ok()?).filter(|_| written == size)
}

/// longrein's own program. On Linux this is the running one even if its file has been replaced.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Stdio;

    use tokio::io::AsyncReadExt;

    use super::*;

    /// Returns once `script` has printed a byte. Its output closes only when the whole group has gone.
    async fn started(script: &str) -> (Supervised, ChildStdout) {
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdout(Stdio::piped());
        let runtime = tokio::runtime::Handle::current();
        // From a thread that ends at once: the child must outlive it.
        let spawning = std::thread::spawn(move || {
            let _inside = runtime.enter();
            Supervised::spawn(command).unwrap()
        });
        let mut child = spawning.join().unwrap();
        let mut output = child.stdout.take().unwrap();
        output.read_u8().await.unwrap();
        (child, output)
    }

    async fn rest(mut output: ChildStdout) -> String {
        let mut text = String::new();
        tokio::time::timeout(Duration::from_secs(30), output.read_to_string(&mut text)).await.unwrap().unwrap();
        text
    }

    #[tokio::test]
    async fn dropping_kills_what_the_child_left_behind() {
        let (mut child, output) = started("sleep 300 & echo").await;
        assert!(child.wait().await.unwrap().success());
        assert!(child.has_running_children());
        drop(child);
        assert_eq!(rest(output).await, "");
    }

    #[tokio::test]
    async fn the_shell_guard_kills_the_group_when_it_is_dropped_or_only_its_pipe_closes() {
        for is_dropped in [true, false] {
            let mut command = Command::new("sh");
            command.args(["-c", "sleep 300 & echo"]).stdout(Stdio::piped());
            detach(&mut command);
            let (mut child, mut guard) = shell_guard::KillGuard::spawn(command).unwrap();
            let output = child.stdout.take().unwrap();
            child.wait().await.unwrap();
            // As when longrein is killed, and no destructor runs.
            let _kept = (!is_dropped).then(move || {
                guard.watcher.stdin = None;
                guard
            });
            assert_eq!(rest(output).await, "\n");
        }
    }

    #[tokio::test]
    async fn a_childs_ancestors_begin_with_this_process() {
        let (child, _output) = started("echo; sleep 300").await;
        let own = [Some(rustix::process::getpid()), rustix::process::getppid()];
        assert_eq!(ancestors(child.group).take(2).collect::<Vec<_>>(), own.into_iter().flatten().collect::<Vec<_>>());
    }

    #[tokio::test]
    async fn stopping_asks_first() {
        let (mut child, output) = started("trap 'echo tidy; exit' TERM; sleep 300 & echo; wait").await;
        child.stop().await;
        assert_eq!(rest(output).await, "tidy\n");
    }

    #[tokio::test]
    async fn stopping_kills_a_group_that_does_not_listen() {
        let (mut child, output) = started("trap '' TERM; sleep 300 & echo; wait").await;
        child.stop().await;
        assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGKILL));
        assert_eq!(rest(output).await, "");
    }
}
