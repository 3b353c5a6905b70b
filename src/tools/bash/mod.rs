//! The Bash tool, and the background jobs that its commands can become.

mod blocked;
mod capture;
mod execution;
mod foreground;
mod job_tool;
mod jobs;
mod pipeline;
mod servers;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

pub use job_tool::Job;
pub use jobs::Jobs;

use self::blocked::Carryover;
use self::execution::Order;
use self::foreground::Invocation;
use super::{Arguments, Prepared, Scope, Tool, Work, parse_arguments, spec_of};
use crate::protocol::{AgentId, Effect, ToolSpec};
use crate::sandbox::Runner;
use crate::sys::lock;
use crate::workspace::Checkpoints;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;
/// Linux takes at most 128 KiB in one argument or variable.
const MAX_COMMAND_BYTES: usize = 120 << 10;

/// One for each agent, since it keeps the agent's working directory.
#[derive(Clone)]
pub struct Bash {
    agent: AgentId,
    runner: Arc<dyn Runner>,
    jobs: Arc<Jobs>,
    checkpoints: Arc<Checkpoints>,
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
}

impl Bash {
    pub fn new(agent: AgentId, runner: Arc<dyn Runner>, jobs: Arc<Jobs>, checkpoints: Arc<Checkpoints>) -> Self {
        Self { agent, runner, jobs, checkpoints, directory: Arc::default(), carryover: Arc::default() }
    }
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> ToolSpec {
        let description = "Run a bash command, with no terminal or stdin. The directory is kept between calls; variables \
            are not. It may be sandboxed: no network, writes only in the project and a private $TMPDIR. For files, \
            prefer Read, Edit, Grep and Glob.";
        spec_of::<Parameters>("Bash", description)
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { command, timeout, run_in_background } = parse_arguments(arguments)?;
        ensure!(!command.trim().is_empty(), "The command is empty. Give the command to run in `command`.");
        ensure!(!command.contains('\0'), "The command holds a zero byte. Spell it as an escape, as in printf '\\0'.");
        ensure!(
            command.len() <= MAX_COMMAND_BYTES,
            "The command is longer than {} KiB. Put its text in a file with Write, and run that.",
            MAX_COMMAND_BYTES >> 10
        );
        let millis = timeout.filter(|millis| *millis >= 1.0).map_or(DEFAULT_TIMEOUT_MS, |millis| millis as u64);
        let cwd = lock(&self.directory).clone().unwrap_or_else(|| scope.places.cwd.clone());
        let effects = vec![Effect::Exec { command: command.clone(), cwd: cwd.clone() }];
        let invocation = Invocation {
            bash: self.clone(),
            timeout: Duration::from_millis(millis.min(MAX_TIMEOUT_MS)),
            in_background: run_in_background,
            never_ends: servers::never_ends(&command),
            order: Arc::new(Order {
                agent: self.agent.clone(),
                command: command.clone(),
                cwd,
                places: scope.places.clone(),
            }),
        };
        Ok(Prepared { title: command, effects, work: Work::Run(Box::new(invocation)) })
    }
}
