//! The interface between the tools that run commands and the runners.

use std::io;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::net::unix::pipe;

use super::SandboxGrants;
use super::{Guard, GuardToken, Outside};
use crate::config::Paths;
use crate::protocol::{Confinement, Grant, Row, TriedChanges};

#[async_trait]
pub trait Runner: Send + Sync {
    /// What is expected, until [`Self::prove`] has returned. No command may be allowed on the strength of it.
    fn confinement(&self) -> Confinement;

    /// The confinement after the runner's self-test, if it has one. The first call runs that, so it blocks.
    fn prove(&self) -> Confinement {
        self.confinement()
    }

    /// What the user must be told of the self-test. It is returned once.
    fn take_warning(&self) -> Option<String> {
        None
    }

    /// The rows for `doctor`: what is enforced, and what is not.
    fn doctor(&self) -> Vec<Row>;

    /// Whether [`Access::TryRun`] works here.
    fn can_try_first(&self) -> bool {
        false
    }

    /// Starts the first command's slow set-up in the background.
    fn warm_up(&self) {}

    /// What reverts a command's changes to hooks and settings, if commands are confined.
    fn guard(&self) -> Option<Arc<Guard>> {
        None
    }

    async fn spawn(&self, launch: Launch) -> Result<Running>;

    /// The ports of this machine that every command can reach.
    fn granted_ports(&self) -> Vec<u16> {
        Vec::new()
    }

    /// How to start a program outside on behalf of a command. `None` where commands cannot reach a relay.
    fn outside(&self, _paths: &Paths) -> Option<Outside> {
        None
    }

    /// What is granted to every command. `None` where there is no sandbox.
    fn sandbox_grants(&self) -> Option<&SandboxGrants> {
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
    /// Grants for this command alone.
    pub grants: Vec<Grant>,
    pub input: CommandInput,
    /// The shell's end of a relay, which takes the place of standard input.
    pub relay: Option<Arc<OwnedFd>>,
    /// Without one, a connection that is not granted is refused.
    pub prompter: Option<Arc<dyn ConnectionPrompter>>,
}

#[derive(Clone)]
pub enum CommandInput {
    Empty,
    Pipe,
    /// The command's end of a pseudo-terminal, which is its output too.
    Terminal(Arc<OwnedFd>),
}

impl Launch {
    pub(super) fn has_terminal(&self) -> bool {
        matches!(self.input, CommandInput::Terminal(_))
    }
}

/// Asks the user about a connection, which is held meanwhile. Dropping the future withdraws the question.
#[async_trait]
pub trait ConnectionPrompter: Send + Sync {
    async fn ask(&self, wanted: &Grant) -> GrantDecision;
}

/// The user's answer about a connection. Its grant may be wider than the one requested.
pub enum GrantDecision {
    Once(Grant),
    /// It was given to [`SandboxGrants::remember`].
    Saved,
    Declined(Grant),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Normal,
    /// The workspace cannot be written either.
    ReadOnly,
    /// The workspace is a throw-away overlay, nothing else can be written, and there is no network.
    TryRun,
    Unconfined,
}

pub struct Running {
    pub stdin: Option<pipe::Sender>,
    /// It closes at once if the command has a terminal.
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    pub process: Box<dyn Process>,
}

/// A shell and all that it started. Dropping it kills them.
#[async_trait]
pub trait Process: Send + Sync {
    /// Waits for the shell alone. Safe to cancel and to repeat.
    async fn wait(&mut self) -> io::Result<ExitStatus>;

    /// Asks all of the processes to exit.
    fn terminate(&mut self);

    /// Kills all of the processes.
    async fn kill(&mut self);

    /// Whether any of them is left now that the shell has ended.
    fn has_running_children(&mut self) -> bool;

    /// Lets the user's own programs reach the servers that commands have started, and returns their ports.
    async fn publish(&mut self) -> Vec<u16> {
        Vec::new()
    }

    /// What the sandbox stopped, as far as can be told from the command and the end of its output.
    fn denial(&self, _attempt: &CommandOutput) -> Option<SandboxDenial> {
        None
    }

    /// Whether it has plainly changed no file and reached no server, so that it can be run again.
    async fn had_no_effects(&mut self) -> bool {
        false
    }

    /// Warnings about the command, for the user and the model.
    fn warnings(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The guard's token, once all of the command's processes have exited.
    fn take_guard_token(&mut self) -> Option<GuardToken> {
        None
    }

    /// The secret values that the command can read.
    fn masked(&self) -> Vec<String> {
        Vec::new()
    }

    /// Ends a try run, and returns what it would have changed.
    async fn changes(&mut self) -> Result<TriedChanges> {
        bail!("commands cannot be tried first here")
    }
}

/// A command that has run.
pub struct CommandOutput<'a> {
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
    pub ours: PipeEnds,
}

pub(super) struct PipeEnds(Option<pipe::Sender>, pipe::Receiver, pipe::Receiver);

impl Streams {
    pub fn open(launch: &Launch) -> io::Result<Self> {
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        let (their_stdin, stdin) = match (&launch.relay, &launch.input) {
            (Some(relay), _) => (relay.try_clone()?, None),
            (None, CommandInput::Terminal(terminal)) => (terminal.try_clone()?, None),
            (None, CommandInput::Pipe) => {
                let (reader, writer) = io::pipe()?;
                (reader.into(), Some(pipe::Sender::from_owned_fd(writer.into())?))
            }
            (None, CommandInput::Empty) => (std::fs::File::open("/dev/null")?.into(), None),
        };
        let their_stdout = match &launch.input {
            CommandInput::Terminal(terminal) => terminal.try_clone()?,
            CommandInput::Empty | CommandInput::Pipe => their_stdout.into(),
        };
        let receiver = |end: io::PipeReader| pipe::Receiver::from_owned_fd(end.into());
        let ours = PipeEnds(stdin, receiver(stdout)?, receiver(stderr)?);
        Ok(Self { theirs: [their_stdin, their_stdout, their_stderr.into()], ours })
    }
}

impl PipeEnds {
    pub fn of(self, process: impl Process + 'static) -> Running {
        Running { stdin: self.0, stdout: self.1, stderr: self.2, process: Box::new(process) }
    }
}
