//! Dispatches the command line to a front end or subcommand, and maps its result to an exit code.

mod args;
mod dashboard;
mod doctor;
mod export;
mod interactive;
mod listings;
mod manual;
mod mcp;
mod memory;
mod permissions;
mod print;
mod prompt;
mod server;
mod session_target;
mod task;
mod tour;
mod undo;
mod worktree;

use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use crate::config::Config;
use crate::host::{Audience, Observer, Project};
use crate::mcp::Definitions;
use crate::provider::Models;
use crate::skills::Skills;
use crate::sys::env::Env;
use crate::team::AgentKinds;
use crate::workspace::pdf;
use crate::worktree::Worktree;
use crate::{acp, headless, sandbox, telemetry};
use args::{Args, Subcommand};

/// Tasks mostly wait, slow work has threads of its own, and the front end has the main one. A second worker would be
/// woken for every packet.
const WORKER_THREADS: usize = 1;

/// Why the program ends early.
enum Failure {
    /// Bad usage or settings: nothing was started.
    Usage(anyhow::Error),
    Run(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Run(error.into())
    }
}

/// The exit code, or a failure.
type CliResult = Result<u8, Failure>;

pub fn run() -> ExitCode {
    if let Some(code) = sandbox::helper_main().or_else(pdf_helper_main) {
        return code;
    }
    crate::sys::files::umask();
    let (code, error) = match start(&Arc::new(Args::of_process())) {
        Ok(code) => return code.into(),
        Err(Failure::Usage(error)) => (2, error),
        Err(Failure::Run(error)) => (1, error),
    };
    // A broken pipe means that the reader has had enough, which is not worth a message.
    if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        print::warning(&format!("{error:#}"));
    }
    code.into()
}

/// `None` unless this process was started to read a PDF.
fn pdf_helper_main() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    arguments.next().filter(|name| name == pdf::HELPER_NAME)?;
    let pages = arguments.filter_map(|page| page.to_str()?.parse().ok());
    Some(pdf::serve(pages, io::stdin(), io::stdout()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn start(args: &Arc<Args>) -> CliResult {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
    let outcome = runtime.block_on(dispatch(args));
    // All that matters is saved by now, and a thread may be stuck in a read that never ends.
    runtime.shutdown_timeout(Duration::from_millis(100));
    outcome
}

async fn dispatch(args: &Arc<Args>) -> CliResult {
    match &args.subcommand {
        Some(Subcommand::Acp) => Ok(acp::serve(server::connect(&server::start(args, None, Audience::Editor))?).await?),
        Some(Subcommand::Completions { shell }) => manual::completions(*shell),
        Some(Subcommand::Mcp { command, json }) => mcp::run(load(args)?, command.as_ref(), *json).await,
        Some(Subcommand::Task { command, json }) => task::run(&load(args)?, command.as_ref(), *json),
        Some(Subcommand::Memory { command, json }) => memory::run(&load(args)?, command.as_ref(), *json).await,
        Some(Subcommand::Dashboard { port }) => dashboard::run(load(args)?, *port).await,
        Some(Subcommand::Man) => manual::man_page(),
        Some(Subcommand::Sessions { json }) => listings::sessions(&load(args)?, *json),
        Some(Subcommand::Models { refresh, json }) => listings::models(&load(args)?, *refresh, *json).await,
        Some(Subcommand::Export { id, format }) => export::run(&load(args)?, id.as_deref(), *format),
        Some(Subcommand::Undo(flags)) => undo::undo(&load(args)?, flags),
        Some(Subcommand::Redo(flags)) => undo::redo(&load(args)?, flags),
        Some(Subcommand::Config { json }) => listings::settings(&load(args)?, *json),
        Some(Subcommand::Permissions { command }) => permissions::run(load(args)?, command).await,
        Some(Subcommand::Doctor { json }) => doctor::run(load(args)?, *json).await,
        None if args.print && args.demo => tour::headless(args).await,
        None if args.print => run_headless(args).await,
        None => interactive::run(args).await,
    }
}

async fn run_headless(args: &Args) -> CliResult {
    let mut config = load(args)?;
    let prompt = prompt::with_piped_input(args.prompt.as_deref()).map_err(Failure::Usage)?;
    let models = Models::new(&config).map_err(Failure::Usage)?;
    let worktree = worktree::enter(args, &mut config).await.map_err(Failure::Usage)?;
    let target = session_target::chosen(args, &config).map_err(Failure::Usage)?;
    let target =
        target.context("with -p, --resume needs an id; `longrein sessions` lists them").map_err(Failure::Usage)?;
    let project = project(config, models, Audience::Script, worktree)?;
    let running = async {
        let connection = server::connect(&server::single_project(project.clone()))?;
        let client = connection.open(target, None).await.map_err(server::open_failure)?;
        Ok(headless::run(client, prompt, args.output_format.unwrap_or_default()).await?)
    };
    let outcome = running.await;
    worktree::leave(&project).await;
    outcome
}

fn load(args: &Args) -> Result<Config, Failure> {
    let cwd = std::env::current_dir().context("cannot find the working directory; change to one that exists");
    load_in(args, &cwd.map_err(Failure::Usage)?)
}

fn load_in(args: &Args, cwd: &Path) -> Result<Config, Failure> {
    // Recover first: a command in a killed session may have left settings files that must not take effect.
    crate::config::Paths::find(cwd, &Env::of_process())
        .iter()
        .for_each(|paths| crate::sandbox::recover(&paths.project));
    let mut config = Config::load(cwd, Env::of_process(), &args.overrides()).map_err(Failure::Usage)?;
    config.mcp_configs = args.mcp_configs();
    config.goal.clone_from(&args.goal);
    Skills::declare(&mut config);
    AgentKinds::declare(&mut config);
    Definitions::declare(&mut config).map_err(Failure::Usage)?;
    Ok(config)
}

fn project(
    mut config: Config,
    models: Models,
    audience: Audience,
    worktree: Option<Worktree>,
) -> Result<Arc<Project>, Failure> {
    telemetry::start_logging(&config);
    let tracer = telemetry::Tracer::from_env(&config.env).unwrap_or_else(|error| {
        config.warnings.push(format!("No traces are sent: {error:#}."));
        None
    });
    let observer = tracer.map(|tracer| -> Observer { Box::new(move |session, events| tracer.follow(session, events)) });
    Project::new(config, models, audience, worktree, observer).map_err(Failure::Usage)
}
