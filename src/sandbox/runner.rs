//! The contract between the tools that run commands and the places where they run.

use std::io;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::net::unix::pipe;

use super::SandboxGrants;
use super::{Guard, Outside, Ticket};
use crate::config::Paths;
use crate::protocol::{Confinement, Grant, Row, TriedChanges};

#[async_trait]
pub trait Runner: Send + Sync {
    fn confinement(&self) -> Confinement;

    /// What is enforced, and what is not.
    fn doctor(&self) -> Vec<Row>;

    /// Whether [`Access::TryRun`] works here.
    fn can_try_first(&self) -> bool {
        false
    }

    /// Starts on what the first command would otherwise wait for, and returns at once.
    fn warm_up(&self) {}

    /// What takes back a command's changes to hooks and settings, if commands are confined.
    fn guard(&self) -> Option<Arc<Guard>> {
        None
    }

    async fn spawn(&self, launch: Launch) -> Result<Running>;

    /// The ports of this machine that every command can reach.
    fn granted_ports(&self) -> Vec<u16> {
        Vec::new()
    }

    /// How to start a program outside on behalf of a command. `None` where commands cannot reach a relay.
    fn outside(&self, _places: &Paths) -> Option<Outside> {
        None
    }

    /// What is granted to every command. `None` where there is no sandbox.
    fn holes(&self) -> Option<&SandboxGrants> {
        None
    }

    /// Ends every command, and removes what was made for them.
    async fn shut_down(&self) {}
}

#[derive(Clone)]
pub struct Launch {
    /// For bash, or for `sh` where there is none. It starts in `paths.cwd`.
    pub script: &'static str,
    /// What the script is to run, as the model wrote it.
    pub command: String,
    /// Added to the user's environment.
    pub variables: Vec<(String, String)>,
    /// Those of the calling agent, whose workspace may be a worktree.
    pub paths: Arc<Paths>,
    pub access: Access,
    /// Holes for this command alone.
    pub grants: Vec<Grant>,
    /// Without it, standard input is empty.
    pub takes_input: bool,
    /// The shell's end of a relay, which takes the place of standard input.
    pub relay: Option<Arc<OwnedFd>>,
    /// Without one, a connection that is not granted is refused.
    pub asker: Option<Arc<dyn Asker>>,
}

/// Asks the user about a connection, which is held meanwhile. Dropping the future withdraws the question.
#[async_trait]
pub trait Asker: Send + Sync {
    async fn ask(&self, wanted: &Grant) -> Decision;
}

/// Its grant may be wider than the one that was wanted.
pub enum Decision {
    Once(Grant),
    /// It was given to [`SandboxGrants::remember`].
    Saved,
    Declined(Grant),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Usual,
    /// The workspace cannot be written either.
    ReadOnly,
    /// The workspace is a throw-away overlay, nothing else can be written, and there is no network.
    TryRun,
    Unconfined,
}

pub struct Running {
    pub stdin: Option<pipe::Sender>,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    pub process: Box<dyn Process>,
}

/// A shell and all that it started. Dropping it kills them.
#[async_trait]
pub trait Process: Send + Sync {
    /// Waits for the shell alone. Safe to cancel and to repeat.
    async fn wait(&mut self) -> io::Result<ExitStatus>;

    /// Asks them all to end.
    fn terminate(&mut self);

    /// Kills them all.
    async fn kill(&mut self);

    /// Whether any of them is left now that the shell has ended.
    fn lingers(&mut self) -> bool;

    /// Lets the user's own programs reach the servers that commands have started, and returns their ports.
    async fn publish(&mut self) -> Vec<u16> {
        Vec::new()
    }

    /// What the sandbox stopped, as far as can be told from the command and the end of its output.
    fn obstacle(&self, _attempt: &Attempt) -> Option<SandboxDenial> {
        None
    }

    /// Whether it has plainly changed no file and reached no server, so that it can be run again.
    async fn had_no_effects(&mut self) -> bool {
        false
    }

    /// What the sandbox has to say about a command that has just ended.
    fn remarks(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The guard's ticket, once all that the command started has ended.
    fn take_ticket(&mut self) -> Option<Ticket> {
        None
    }

    /// The secret values that the command can read.
    fn masked(&self) -> Vec<String> {
        Vec::new()
    }

    /// Ends a rehearsal, and returns what it would have changed.
    async fn changes(&mut self) -> Result<TriedChanges> {
        bail!("commands cannot be tried first here")
    }
}

/// A command that has run.
pub struct Attempt<'a> {
    pub command: &'a str,
    pub cwd: &'a std::path::Path,
    pub output: &'a str,
    pub succeeded: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SandboxDenial {
    /// Completes "The sandbox blocked …".
    pub what: String,
    pub grant: Option<Grant>,
    /// Whether the command seems to have failed for it, so that the user should be asked.
    pub decisive: bool,
}

/// The three standard streams of a command that is about to start.
pub(super) struct Streams {
    /// The command's ends: input, output and errors.
    pub theirs: [OwnedFd; 3],
    pub ours: Ends,
}

pub(super) struct Ends(Option<pipe::Sender>, pipe::Receiver, pipe::Receiver);

impl Streams {
    pub fn open(launch: &Launch) -> io::Result<Self> {
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let (their_stdin, stdin) = if let Some(relay) = &launch.relay {
            (relay.try_clone()?, None)
        } else if launch.takes_input {
            let (reader, writer) = io::pipe()?;
            (reader.into(), Some(pipe::Sender::from_owned_fd(writer.into())?))
        } else {
            (std::fs::File::open("/dev/null")?.into(), None)
        };
        let receiver = |end: io::PipeReader| pipe::Receiver::from_owned_fd(end.into());
        let ours = Ends(stdin, receiver(stdout)?, receiver(stderr)?);
        Ok(Self { theirs: [their_stdin, their_stdout.into(), their_stderr.into()], ours })
    }
}

impl Ends {
    pub fn of(self, process: impl Process + 'static) -> Running {
        Running { stdin: self.0, stdout: self.1, stderr: self.2, process: Box::new(process) }
    }
}
