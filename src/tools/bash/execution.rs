//! One run of a command, whether a call waits for it or it goes on as a job.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::capture::Capture;
use super::pipeline::{REPORT_STAGES, hidden_failure, may_end_in_pipeline};
use super::setup::Setup;
use super::terminal::Terminal;
use crate::config::Paths;
use crate::protocol::{AgentId, Grant};
use crate::sandbox::{
    Access, CommandInput, CommandOutput, ConnectionPrompter, Guard, Launch, Process, Runner, SandboxDenial,
};
use crate::sys::lock;
use crate::sys::process::STOP_TIMEOUT;

/// Errors join the output, which frees their pipe for reports, each after a zero byte: one that is empty at the start,
/// the variables before (`<`) and after (`>`) the command, and last the directory. The command comes by a variable, so
/// that `pkill -f` does not find the shell that runs it.
const SCRIPT: &str = concat!(
    r#"printf '\0' >&2; exec 7>&2 2>&1; _variables() { printf '\0%s' "$1"; export -p; } >&7; "#,
    r#"_piped() { printf '\0%s ' "$@" >&7; return "$1"; }; "#,
    r#"_command=$LONGREIN_COMMAND _cwd=$LONGREIN_CWD _setup=$LONGREIN_SETUP; "#,
    r#"unset LONGREIN_COMMAND LONGREIN_CWD LONGREIN_SETUP; eval "$_setup"; "#,
    r#"trap '{ _variables ">"; printf "\0"; pwd -P; } 2>/dev/null >&7' EXIT; "#,
    r#"cd -- "$_cwd" || { echo 'The command was not run.'; exit 1; }; eval "$_command""#,
);

/// For a command with a terminal. It makes no reports, since a container's terminal has no pipe beside it. A relay may
/// have taken the place of standard input. Pagers stay off, but an editor can be used.
const TERMINAL_SCRIPT: &str = concat!(
    r#"exec 2>&1; _variables() { :; }; "#,
    r#"export TERM=xterm-256color; unset EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_TERMINAL_PROMPT; "#,
    r#"_command=$LONGREIN_COMMAND _cwd=$LONGREIN_CWD _setup=$LONGREIN_SETUP; "#,
    r#"unset LONGREIN_COMMAND LONGREIN_CWD LONGREIN_SETUP; eval "$_setup"; exec <&1; "#,
    r#"cd -- "$_cwd" || { echo 'The command was not run.'; exit 1; }; eval "$_command""#,
);

/// How long the shell's descendants get to exit after it, before they count as left running.
const DESCENDANT_TIMEOUT: Duration = Duration::from_millis(100);
/// Room for the environment twice.
const MAX_REPORT_BYTES: usize = 4 << 20;
/// How much of the end of the output is searched for signs of the sandbox.
const SEARCHED_TAIL_BYTES: usize = 8 << 10;

/// A command as the permission check saw it.
pub struct CommandRequest {
    pub agent: AgentId,
    pub command: String,
    pub cwd: PathBuf,
    pub paths: Arc<Paths>,
    pub has_terminal: bool,
    /// No rule forbids running it again outside the sandbox.
    pub may_leave_sandbox: bool,
}

pub struct Execution {
    pub request: Arc<CommandRequest>,
    pub capture: Arc<Mutex<Capture>>,
    pub process: Box<dyn Process>,
    pub stdin: Option<pipe::Sender>,
    pub setup: Setup,
    pub access: Access,
    pub guard: Option<Arc<Guard>>,
    /// Each is `None` once it has closed.
    output: Option<pipe::Receiver>,
    reports: Option<pipe::Receiver>,
    report: Vec<u8>,
    buffer: Vec<u8>,
    exit_reason: Option<ExitReason>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExitReason {
    Exited(i32),
    Signalled(i32),
    /// The runner failed, for this reason.
    Lost(String),
}

impl Execution {
    pub async fn start(
        runner: &dyn Runner,
        request: Arc<CommandRequest>,
        options: &RunOptions,
        blob: &Path,
    ) -> Result<Self> {
        let epilogue = if !request.has_terminal && may_end_in_pipeline(&request.command) { REPORT_STAGES } else { "" };
        let (setup_script, relay) = options.setup.script(options.access)?;
        let variables = vec![
            ("LONGREIN_SETUP".to_owned(), setup_script),
            ("LONGREIN_COMMAND".to_owned(), request.command.clone() + epilogue),
            ("LONGREIN_CWD".to_owned(), request.cwd.to_string_lossy().into_owned()),
        ];
        let RunOptions { access, grants, takes_input, prompter, setup } = options.clone();
        relay.iter().for_each(|relay| request.paths.temp.will_read(&relay.stub));
        let relay = relay.map(|relay| Arc::new(relay.socket));
        let (terminal, theirs) = request.has_terminal.then(Terminal::open).transpose()?.unzip();
        let input = match theirs {
            Some(theirs) => CommandInput::Terminal(Arc::new(theirs)),
            None if takes_input => CommandInput::Pipe,
            None => CommandInput::Empty,
        };
        let launch = Launch {
            script: if request.has_terminal { TERMINAL_SCRIPT } else { SCRIPT },
            command: request.command.clone(),
            variables,
            paths: request.paths.clone(),
            access,
            grants,
            input,
            prompter,
            relay,
        };
        request.paths.temp.share(&request.command, &request.cwd);
        let guard = runner.guard();
        if let Some(guard) = guard.clone().filter(|_| access == Access::Unconfined) {
            // What a job has planted must not run with this command.
            crate::sys::blocking(move || guard.revert_risky_changes()).await;
        }
        let running = runner.spawn(launch).await?;
        let (stdin, output) = match terminal.as_ref().map(Terminal::streams).transpose()? {
            Some((keyboard, screen)) => (Some(keyboard), screen),
            None => (running.stdin, running.stdout),
        };
        let mut capture = Capture::new(blob.to_owned()).masking(running.process.masked());
        capture.terminal = terminal.map(|terminal| terminal.masking(running.process.masked()));
        Ok(Self {
            request,
            capture: Arc::new(Mutex::new(capture)),
            process: running.process,
            stdin,
            setup,
            access,
            guard,
            output: Some(output),
            reports: Some(running.stderr),
            report: Vec::new(),
            buffer: Vec::with_capacity(64 << 10),
            exit_reason: None,
        })
    }

    /// Waits for output, or for the shell or a pipe to end. Safe to cancel. Returns at once if all have ended.
    pub async fn step(&mut self) {
        self.buffer.clear();
        let mut reported = Vec::new();
        tokio::select! {
            () = read(&mut self.output, &mut self.buffer), if self.output.is_some() => {
                lock(&self.capture).push(&self.buffer);
            }
            () = read(&mut self.reports, &mut reported), if self.reports.is_some() => {
                self.report.append(&mut reported);
                self.report.drain(..self.report.len().saturating_sub(MAX_REPORT_BYTES));
            }
            status = self.process.wait(), if self.exit_reason.is_none() => {
                self.exit_reason = Some(match status {
                    Ok(status) => status.code().map_or(ExitReason::Signalled(status.signal().unwrap_or(0)), ExitReason::Exited),
                    Err(error) => ExitReason::Lost(error.to_string()),
                });
            }
            else => {}
        }
    }

    /// How the shell ended, once it has.
    pub fn exit_reason(&self) -> Option<&ExitReason> {
        self.exit_reason.as_ref()
    }

    /// Whether the shell has ended, and nothing that it started holds its pipes.
    pub fn is_over(&self) -> bool {
        self.exit_reason.is_some() && self.output.is_none() && self.reports.is_none()
    }

    /// Takes the output that is still on its way once the shell has ended.
    pub async fn drain_output(&mut self) {
        let limit = if self.process.has_running_children() { DESCENDANT_TIMEOUT } else { STOP_TIMEOUT };
        self.wait_until_over(limit).await;
        let mut capture = lock(&self.capture);
        capture.finish();
        // Without a zero byte the shell never started, and this is the runner saying why.
        if !self.report.contains(&0) {
            capture.push(&self.report);
        }
    }

    /// Asks everything to end, and kills what is left after `grace`.
    pub async fn stop(&mut self, grace: Duration) {
        self.process.terminate();
        self.wait_until_over(grace).await;
        self.process.kill().await;
    }

    async fn wait_until_over(&mut self, limit: Duration) {
        let _ = timeout(limit, async {
            while !self.is_over() {
                self.step().await;
            }
        })
        .await;
    }

    /// Where the shell was when it ended.
    pub fn last_directory(&self) -> Option<PathBuf> {
        let reported = self.report.split(|byte| *byte == 0).skip(2).last()?.strip_suffix(b"\n")?;
        Some(PathBuf::from(OsStr::from_bytes(reported))).filter(|path| path.is_absolute())
    }

    /// What `export -p` printed before the command and after it, if the shell got to both.
    pub fn variables(&self) -> Option<(&[u8], &[u8])> {
        let reports = || self.report.split(|byte| *byte == 0).skip(1);
        self.last_directory()?;
        Some((
            reports().find_map(|it| it.strip_prefix(b"<"))?,
            reports().filter_map(|it| it.strip_prefix(b">")).last()?,
        ))
    }

    /// The first failure in the last pipeline, if that succeeded all the same.
    pub fn failed_in_pipe(&self) -> Option<i32> {
        let code = |report: &[u8]| str::from_utf8(report).ok()?.strip_suffix(' ')?.parse().ok();
        let reported: Vec<i32> = self.report.split(|byte| *byte == 0).filter_map(code).collect();
        hidden_failure(&self.request.command, &reported)
    }

    pub fn denial(&self) -> Option<SandboxDenial> {
        // The errors of a program that ran outside are not the sandbox's.
        if self.setup.outside_runs().last_failed {
            return None;
        }
        let output = lock(&self.capture).last(SEARCHED_TAIL_BYTES).to_owned();
        let cwd = self.last_directory().unwrap_or_else(|| self.request.cwd.clone());
        let succeeded = self.exit_reason == Some(ExitReason::Exited(0));
        self.process.denial(&CommandOutput { command: &self.request.command, cwd: &cwd, output: &output, succeeded })
    }
}

/// What one run of an [`CommandRequest`] may do.
#[derive(Clone)]
pub struct RunOptions {
    pub access: Access,
    pub grants: Vec<Grant>,
    pub takes_input: bool,
    pub setup: Setup,
    pub prompter: Option<Arc<dyn ConnectionPrompter>>,
}

async fn read(pipe: &mut Option<pipe::Receiver>, into: &mut Vec<u8>) {
    if let Some(open) = pipe
        && !matches!(open.read_buf(into).await, Ok(1..))
    {
        *pipe = None;
    }
}

impl fmt::Display for ExitReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit code {code}"),
            Self::Signalled(signal) => write!(f, "signal {signal}"),
            Self::Lost(reason) => write!(f, "an error: {reason}"),
        }
    }
}
