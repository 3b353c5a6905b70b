//! Running one hook within its limits.

use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::{Caller, Hook, HookEvent, Hooks};
use crate::protocol::{HookKind, HookShell};
use crate::sys::process::Supervised;
use crate::sys::{self, clock, files};

const ENV_FILE_VARIABLE: &str = "CLAUDE_ENV_FILE";
/// The limit for each stream. The rest is read and dropped, so that the hook does not block on it.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// How long after a hook has ended we wait for output, which a background process of its own may hold open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct FinishedHook {
    /// An error completes "The hook …".
    pub exit_code: Result<i32, String>,
    pub stdout: String,
    pub stderr: String,
    pub duration_ms: u64,
}

/// The working directory and input that all hooks of one event share.
pub(super) struct HookInput {
    cwd: PathBuf,
    input: String,
    env_file: Option<PathBuf>,
}

impl FinishedHook {
    pub fn not_started(problem: String) -> Self {
        Self { exit_code: Err(problem), stdout: String::new(), stderr: String::new(), duration_ms: 0 }
    }
}

impl Hooks {
    pub(super) fn launch(&self, caller: &Caller, event: &HookEvent<'_>) -> HookInput {
        HookInput {
            cwd: caller.cwd.clone(),
            input: event.input(caller, &self.home).to_string() + "\n",
            env_file: event.env_file().map(Path::to_owned),
        }
    }

    pub(super) async fn start(&self, hook: &Hook, launch: &HookInput) -> FinishedHook {
        let started = Instant::now();
        if hook.spec.kind == HookKind::Callback {
            let answer = self.call_back(hook, launch).await;
            let duration_ms = clock::millis_since(started);
            let stdout = answer.clone().unwrap_or_default();
            return FinishedHook { exit_code: answer.map(|_| 0), stdout, stderr: String::new(), duration_ms };
        }
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let ran = async {
            let command = self.command(hook, launch)?;
            self.communicate(hook, command, &launch.input, (&mut stdout, &mut stderr)).await
        };
        let exit_code = match ran.await {
            Ok(Some(status)) => status.code().ok_or_else(|| "was ended by a signal".to_owned()),
            Ok(None) => Err(format!("timed out after {} s", hook.timeout.as_secs_f64())),
            Err(error) => Err(format!("could not be run: {error}")),
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').trim().to_owned();
        FinishedHook {
            exit_code,
            stdout: text(&stdout),
            stderr: text(&stderr),
            duration_ms: clock::millis_since(started),
        }
    }

    /// Returns the answer as a command would print it.
    async fn call_back(&self, hook: &Hook, launch: &HookInput) -> Result<String, String> {
        let program = self.program.as_ref().ok_or("has no program to call")?;
        let input: Value = launch.input.parse().unwrap_or_default();
        let id = &hook.spec.command;
        let request = json!({ "subtype": "hook_callback", "callback_id": id, "tool_use_id": input["tool_use_id"], "input": input });
        match timeout(hook.timeout, program.call(request)).await {
            Ok(Ok(Value::Null)) => Ok(String::new()),
            Ok(Ok(answer)) => Ok(answer.to_string()),
            Ok(Err(error)) => Err(format!("failed ({error:#})")),
            Err(_) => Err(format!("timed out after {} s", hook.timeout.as_secs_f64())),
        }
    }

    fn command(&self, hook: &Hook, launch: &HookInput) -> io::Result<Command> {
        let folders = [&[("CLAUDE_PROJECT_DIR", self.project.clone())], hook.folders.as_slice()].concat();
        let expand = |word: &String| sys::paths::fill_in(word, &folders);
        let written = hook.spec.command.as_str();
        let mut command;
        match (&hook.spec.args, hook.spec.shell) {
            (Some(args), _) => {
                command = Command::new(expand(&hook.spec.command));
                command.args(args.iter().map(expand));
            }
            (None, Some(HookShell::PowerShell)) => {
                command = Command::new("pwsh");
                command.args(["-NoProfile", "-NonInteractive", "-Command", written]);
            }
            (None, None | Some(HookShell::Bash)) => command = sys::command::in_shell(written, &self.env),
        }
        command.current_dir(&launch.cwd).env_clear().envs(self.env.iter()).envs(folders);
        // An inherited file belongs to the agent that started longrein.
        command.env_remove(ENV_FILE_VARIABLE);
        if let Some(path) = &launch.env_file {
            // Created here so that it is private whatever the hook's umask.
            files::open_append(path)?;
            command.env(ENV_FILE_VARIABLE, path);
        }
        Ok(command)
    }

    /// Runs the command with `input` on stdin, and collects its output. `None` on a timeout.
    async fn communicate(
        &self,
        hook: &Hook,
        mut command: Command,
        input: &str,
        output: (&mut Vec<u8>, &mut Vec<u8>),
    ) -> io::Result<Option<ExitStatus>> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = Supervised::spawn(command)?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A hook need not read its input.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        };
        let mut pipes = pin!(async { tokio::join!(feed, collect(stdout, output.0), collect(stderr, output.1)) });
        let ended = timeout(hook.timeout, async {
            tokio::select! {
                _ = &mut pipes => child.wait().await,
                status = child.wait() => {
                    let _ = timeout(DRAIN_TIMEOUT, pipes).await;
                    status
                }
            }
        });
        let Ok(status) = ended.await else {
            child.stop().await;
            return Ok(None);
        };
        let mut lingering = sys::lock(&self.lingering);
        lingering.push(child);
        lingering.retain(Supervised::has_running_children);
        status.map(Some)
    }
}

async fn collect(stream: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut stream) = stream else { return };
    let mut piece = vec![0; 16 << 10];
    while let Ok(length @ 1..) = stream.read(&mut piece).await {
        kept.extend(piece.iter().take(length.min(MAX_OUTPUT_BYTES - kept.len())));
    }
}
