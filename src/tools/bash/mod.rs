//! The Bash tool, and the background jobs that its commands can become.

mod capture;
mod denials;
mod execution;
mod exports;
mod foreground;
mod job;
mod job_tool;
mod jobs;
mod mask;
mod outside;
mod pipeline;
mod reverted;
mod servers;
mod setup;
mod terminal;
mod warnings;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

pub use job_tool::JOB;
pub use jobs::Jobs;

use self::denials::Carryover;
use self::execution::CommandRequest;
use self::exports::Exports;
use self::foreground::Invocation;
use super::{Arguments, Prepared, Scope, Tool, Work, parse_arguments, spec_of};
use crate::policy::{Policy, needs_terminal};
use crate::protocol::ToolCall;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{AgentId, Effect, ToolSpec};
use crate::sandbox::Runner;
use crate::sys::{blocking, lock};
use crate::tools::Definition;
use crate::workspace::Checkpoints;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;
const WAITING_WORDS: [&str; 3] = ["sleep", "wait", "watch"];
/// Linux takes at most 128 KiB in one argument or variable.
const MAX_COMMAND_BYTES: usize = 120 << 10;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { kind: ToolKind::Execute, is_essential: true, ..ToolTraits::named("Bash") },
    build: |services| Some(services.shell.clone()),
};

/// One for each agent, since it keeps the agent's working directory and variables.
#[derive(Clone)]
pub struct Bash {
    agent: AgentId,
    runner: Arc<dyn Runner>,
    jobs: Arc<Jobs>,
    checkpoints: Arc<Checkpoints>,
    policy: Arc<Policy>,
    /// What `SessionStart` hooks know as `CLAUDE_ENV_FILE`.
    env_file: PathBuf,
    exports: Arc<Mutex<Exports>>,
    /// Those of the commands that the user types, which run outside the sandbox.
    users_exports: Arc<Mutex<Exports>>,
    /// Where the last command ended.
    directory: Arc<Mutex<Option<PathBuf>>>,
    carryover: Arc<Mutex<Carryover>>,
}

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    command: String,
    /// In ms; default 120000
    timeout: Option<f64>,
    /// Return at once with a job id; you are told when it ends
    #[serde(default)]
    run_in_background: bool,
    /// Give it a terminal: for a REPL, a debugger or a program that asks
    #[serde(default)]
    tty: bool,
    /// What it does, in a few words, for the user
    description: Option<String>,
    /// Asks the user. Only after the sandbox has stopped it
    #[serde(default, rename = "dangerouslyDisableSandbox")]
    unconfined: bool,
}

impl Bash {
    pub fn new(
        agent: AgentId,
        runner: Arc<dyn Runner>,
        jobs: Arc<Jobs>,
        checkpoints: Arc<Checkpoints>,
        policy: Arc<Policy>,
        env_file: PathBuf,
    ) -> Self {
        Self {
            agent,
            runner,
            jobs,
            checkpoints,
            policy,
            env_file,
            exports: Arc::default(),
            users_exports: Arc::default(),
            directory: Arc::default(),
            carryover: Arc::default(),
        }
    }
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> ToolSpec {
        let description = "Runs a bash command. It has no terminal or stdin unless `tty` is set. The directory and \
            exported variables last between calls.";
        spec_of::<Parameters>(DEFINITION.traits.name, description)
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { command, timeout, run_in_background, tty, description, unconfined } =
            parse_arguments(arguments)?;
        ensure!(!command.trim().is_empty(), "The command is empty. Give the command to run in `command`.");
        ensure!(!command.contains('\0'), "The command holds a zero byte. Spell it as an escape, as in printf '\\0'.");
        ensure!(
            command.len() <= MAX_COMMAND_BYTES,
            "The command is longer than {} KiB. Put its text in a file with Write, and run that.",
            MAX_COMMAND_BYTES >> 10
        );
        let first_line = command.trim_start().lines().next().unwrap_or_default();
        let is_patch =
            first_line.rsplit(['&', ';']).next().is_some_and(|last| last.trim_start().starts_with("apply_patch"));
        ensure!(
            !is_patch || !command.contains("*** Begin Patch"),
            "Nothing ran: apply_patch is a tool, not a program. Call it with the patch as `input`."
        );
        let millis = timeout.filter(|millis| *millis >= 1.0).map_or(DEFAULT_TIMEOUT_MS, |millis| millis as u64);
        let bash = if scope.is_check {
            Self { directory: Arc::default(), exports: Arc::default(), ..self.clone() }
        } else {
            self.clone()
        };
        let cwd = lock(&bash.directory).clone().unwrap_or_else(|| scope.paths.cwd.clone());
        let parsing = {
            let command = command.clone();
            let cwd = cwd.clone();
            let home = scope.paths.home.clone();
            move || needs_terminal(&command, &cwd, &home, run_in_background)
        };
        if !tty && let Some(problem) = blocking(parsing).await {
            bail!(problem);
        }
        let exported = lock(&bash.exports).pairs();
        let effects = vec![Effect::Exec { command: command.clone(), cwd: cwd.clone(), exported, unconfined }];
        let invocation = Invocation {
            bash,
            timeout: Duration::from_millis(millis.min(MAX_TIMEOUT_MS)),
            in_background: run_in_background,
            description,
            never_ends: servers::never_ends(&command),
            request: Arc::new(CommandRequest {
                may_leave_sandbox: !self.policy.denies_leaving_sandbox(),
                agent: self.agent.clone(),
                command: command.clone(),
                cwd,
                paths: scope.paths.clone(),
                has_terminal: tty,
            }),
        };
        Ok(Prepared { title: command, effects, work: Work::Run(Box::new(invocation)) })
    }
}

/// For a command that the user typed.
pub fn shell_call(command: &str) -> ToolCall {
    ToolCall::by_user(DEFINITION.traits.name, Arguments::from_iter([("command".to_owned(), command.into())]))
}

/// The same with all the time that a command can have.
pub fn untimed_shell_call(command: &str) -> ToolCall {
    let mut call = shell_call(command);
    call.input.insert("timeout".to_owned(), MAX_TIMEOUT_MS.into());
    call
}

/// The command, if this is a call of the shell.
pub fn shell_command(call: &ToolCall) -> Option<&str> {
    call.input.get("command")?.as_str().filter(|_| &*call.name == DEFINITION.traits.name)
}

/// Whether the call is meant to let time pass, so that repeating it is no sign of being stuck.
pub fn is_polling(call: &ToolCall) -> bool {
    let waits = |command: &str| command.split(|c: char| !c.is_alphanumeric()).any(|word| WAITING_WORDS.contains(&word));
    shell_command(call).is_some_and(waits) || job_tool::is_wait(call)
}
