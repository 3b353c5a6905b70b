//! The one supervisor of child processes.
//!
//! Each child leads a session of its own, so it has no terminal and its descendants share one process group. The
//! group's life hangs on a [`Tether`], which only this process holds. However the tether goes, by a drop or because
//! the kernel closes the files of a killed process, the group is killed. A parent-death signal would not do: it
//! follows the spawning thread, and reaches the child alone.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use tether::Tether;

/// How long a child may take to end by itself once it is asked to.
pub const GRACE: Duration = Duration::from_secs(1);

/// A child and its process group. Dropping it kills them all, also after the child itself has ended.
pub struct Supervised {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    child: Child,
    group: Pid,
    tether: Option<Tether>,
}

impl Supervised {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        detach(&mut command);
        let (mut child, tether) = Tether::spawn(command)?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        Ok(Self { stdin, stdout, stderr, child, group, tether: Some(tether) })
    }

    /// Closes `stdin` and waits for the child itself, not for its group. Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        self.child.wait().await
    }

    /// Asks the group to end, and kills it once the child has ended or [`GRACE`] has passed.
    pub async fn stop(&mut self) {
        self.terminate();
        let _ = tokio::time::timeout(GRACE, self.wait()).await;
        self.kill().await;
    }

    pub async fn kill(&mut self) {
        self.tether = None;
        let _ = self.wait().await;
    }

    /// Asks the group to end, without waiting.
    pub fn terminate(&self) {
        if self.tether.is_some() {
            // A stopped process would not hear the first signal without the second.
            for signal in [Signal::TERM, Signal::CONT] {
                let _ = rustix::process::kill_process_group(self.group, signal);
            }
        }
    }

    /// Whether any process of the group is left.
    pub fn lingers(&self) -> bool {
        self.tether.is_some() && rustix::process::test_kill_process_group(self.group).is_ok()
    }
}

/// Gives a child a session of its own, away from the terminal and its signals.
#[expect(unsafe_code)]
pub fn detach(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
mod tether {
    use std::io::{self, PipeReader, PipeWriter};
    use std::os::fd::AsRawFd;

    use tokio::process::{Child, Command};

    /// The same on every architecture that Rust supports, but missing from `libc`.
    const F_SETSIG: libc::c_int = 10;

    /// A pipe whose ends are each set to send SIGKILL to the group when the other closes. It needs no watching
    /// process, and the kernel cannot mistake a later group with the same number for this one.
    pub struct Tether {
        _ends: (PipeReader, PipeWriter),
    }

    impl Tether {
        pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
            let ends = io::pipe()?;
            let numbers = [ends.0.as_raw_fd(), ends.1.as_raw_fd()];
            // The child arms the pipe itself, so that there is no moment at which it runs untethered.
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

#[cfg(not(target_os = "linux"))]
mod tether {
    use std::io;
    use std::process::Stdio;

    use tokio::process::{Child, Command};

    /// A small shell that kills the group when its input closes.
    pub struct Tether {
        _watcher: Child,
    }

    impl Tether {
        pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
            let child = command.kill_on_drop(true).spawn()?;
            let group = child.id().ok_or(io::ErrorKind::NotFound)?;
            let mut watcher = Command::new("/bin/sh");
            watcher.arg("-c").arg(format!("read -r _; kill -s KILL -- -{group}")).env_clear().process_group(0);
            watcher.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            Ok((child, Self { _watcher: watcher.spawn()? }))
        }
    }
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
        assert!(child.lingers());
        drop(child);
        assert_eq!(rest(output).await, "");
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
