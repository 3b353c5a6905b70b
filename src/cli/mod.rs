//! Dispatches the command line to a front end or subcommand, and maps its result to an exit code.

mod args;
mod attach;
mod background;
mod dashboard;
mod devices;
mod doctor;
mod export;
mod flag_values;
mod gateway;
mod interactive;
mod listings;
mod manual;
mod mcp;
mod memory;
mod permissions;
mod plugin;
mod print;
mod prompt;
mod server;
mod session_target;
mod task;
mod tour;
mod undo;
mod worktree;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::client::Client;
use crate::config::{Config, Overrides, Paths};
use crate::headless::{Driver, Opening};
use crate::host::{Audience, Observer, Project};
use crate::mcp::Definitions;
use crate::provider::Models;
use crate::skills::Skills;
use crate::sys::env::Env;
use crate::sys::launcher::Launcher;
use crate::team::AgentKinds;
use crate::workspace::pdf;
use crate::worktree::Worktree;
use crate::{acp, headless, sandbox, telemetry, tools};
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
    crate::sys::allocator::release_large_blocks();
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
    let may_detach = args.subcommand.is_none() && !args.is_headless() && !args.demo;
    let launcher = may_detach.then(Launcher::fork).transpose().context("cannot start a process")?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
    let outcome = runtime.block_on(dispatch(args, launcher));
    // All that matters is saved by now, and a thread may be stuck in a read that never ends.
    runtime.shutdown_timeout(Duration::from_millis(100));
    outcome
}

async fn dispatch(args: &Arc<Args>, launcher: Option<Launcher>) -> CliResult {
    match &args.subcommand {
        Some(Subcommand::Acp { login: false }) => {
            let server = server::start(args, None, Audience::Editor);
            server::list_as_live(&server, &Paths::find("/".as_ref(), &Env::of_process())?);
            Ok(acp::serve(server::connect(&server)?).await?)
        }
        Some(Subcommand::Completions { shell }) => manual::completions(*shell),
        Some(Subcommand::Mcp { command, json }) => mcp::run(load(args)?, command.as_ref(), *json).await,
        Some(Subcommand::Task { command, json }) => task::run(&load(args)?, command.as_ref(), *json),
        Some(Subcommand::Memory { command, json }) => memory::run(&load(args)?, command.as_ref(), *json).await,
        Some(Subcommand::Dashboard { port }) => dashboard::run(load(args)?, *port).await,
        Some(Subcommand::Man) => manual::man_page(),
        Some(Subcommand::Attach { id }) => attach::run(args, id.as_deref()).await,
        Some(Subcommand::Stop { id }) => attach::stop(&paths()?, id).await,
        Some(Subcommand::Gateway(flags)) => gateway::run(flags).await,
        Some(Subcommand::Devices { command, json }) => devices::run(&paths()?, command.as_ref(), *json),
        Some(Subcommand::Sessions { live: true, json }) => listings::live_sessions(&paths()?, *json),
        Some(Subcommand::Sessions { live: false, json }) => listings::sessions(&load(args)?, *json),
        Some(Subcommand::Models { refresh, json }) => listings::models(&load(args)?, *refresh, *json).await,
        Some(Subcommand::Export { id, format }) => export::run(&load(args)?, id.as_deref(), *format),
        Some(Subcommand::Undo(flags)) => undo::undo(&load(args)?, flags),
        Some(Subcommand::Redo(flags)) => undo::redo(&load(args)?, flags),
        Some(Subcommand::Config { json }) => listings::settings(&load(args)?, *json),
        Some(Subcommand::Permissions { command }) => permissions::run(load(args)?, command).await,
        Some(Subcommand::Doctor { json }) => doctor::run(load(args)?, *json).await,
        Some(Subcommand::Plugin { command }) => {
            let config = read_settings(&working_directory()?, &args.overrides())?;
            plugin::run(&config, &args.plugin_dirs(), command.as_ref()).await
        }
        Some(Subcommand::Login | Subcommand::Acp { login: true }) => interactive::login(args).await,
        None if args.has_streaming_input() => run_for_program(args).await,
        None if args.print && args.demo => tour::headless(args).await,
        None if args.is_headless() => run_headless(args).await,
        None => match launcher {
            Some(launcher) if args.bg => background::start(args, &launcher).await,
            Some(launcher) => interactive::run(args, &launcher).await,
            None => interactive::tour(args).await,
        },
    }
}

async fn run_headless(args: &Args) -> CliResult {
    let options = args.headless_options().map_err(Failure::Usage)?;
    let config = load(args)?;
    let prompt = prompt::with_piped_input(args.prompt.as_deref()).map_err(Failure::Usage)?;
    in_session(args, config, Audience::Script, |client| headless::run(client, prompt, options)).await
}

async fn run_for_program(args: &Args) -> CliResult {
    let options = args.headless_options().map_err(Failure::Usage)?;
    let mut driver = Some(Driver::connect().await);
    let running = async {
        let opening = driver.as_ref().map(Driver::opening).unwrap_or_default();
        let mut config = load_for(args, &working_directory()?, &opening)?;
        config.program = driver.as_ref().map(Driver::program);
        let audience = if args.permission_prompt_tool.is_some() { Audience::Program } else { Audience::Script };
        in_session(args, config, audience, async |client| {
            driver.take().context("the input is gone")?.run(client, options).await
        })
        .await
    };
    let outcome = running.await;
    if let (Some(driver), Err(Failure::Usage(error) | Failure::Run(error))) = (&driver, &outcome) {
        driver.refuse(error);
    }
    outcome
}

/// Opens the session that the flags ask for, with no screen to pick one on.
async fn in_session(
    args: &Args,
    mut config: Config,
    audience: Audience,
    front_end: impl AsyncFnOnce(Client) -> anyhow::Result<u8>,
) -> CliResult {
    let models = Models::new(&config).map_err(Failure::Usage)?;
    let worktree = worktree::enter(args, &mut config).await.map_err(Failure::Usage)?;
    let target = session_target::chosen(args, &config).map_err(Failure::Usage)?;
    let target =
        target.context("with -p, --resume needs an id; `longrein sessions` lists them").map_err(Failure::Usage)?;
    let project = project(config, models, audience, worktree)?;
    let running = async {
        let server = server::single_project(project.clone());
        server::list_as_live(&server, &project.config.paths);
        let connection = server::connect(&server)?;
        Ok(front_end(connection.open(target, None).await.map_err(server::open_failure)?).await?)
    };
    let outcome = running.await;
    worktree::leave(&project).await;
    outcome
}

fn working_directory() -> Result<PathBuf, Failure> {
    std::env::current_dir()
        .context("cannot find the working directory; change to one that exists")
        .map_err(Failure::Usage)
}

fn paths() -> Result<Paths, Failure> {
    Paths::find(&working_directory()?, &Env::of_process()).map_err(Failure::Usage)
}

fn load(args: &Args) -> Result<Config, Failure> {
    load_in(args, &working_directory()?)
}

fn load_in(args: &Args, cwd: &Path) -> Result<Config, Failure> {
    load_for(args, cwd, &Opening::default())
}

fn load_for(args: &Args, cwd: &Path, opening: &Opening) -> Result<Config, Failure> {
    let mut overrides = args.overrides();
    opening.add_overrides(&mut overrides);
    let mut config = read_settings(cwd, &overrides)?;
    declare(args, opening, &mut config).map_err(Failure::Usage)?;
    Ok(config)
}

fn read_settings(cwd: &Path, overrides: &Overrides) -> Result<Config, Failure> {
    // Recover first: a command in a killed session may have left settings files that must not take effect.
    crate::config::Paths::find(cwd, &Env::of_process())
        .iter()
        .for_each(|paths| crate::sandbox::recover(&paths.project));
    Config::load(cwd, Env::of_process(), overrides).map_err(Failure::Usage)
}

/// Adds what is no setting, and puts what the project's extensions ask for on the trust prompt.
fn declare(args: &Args, opening: &Opening, config: &mut Config) -> anyhow::Result<()> {
    let resumes = (args.continue_last || args.resume.is_some()) && !args.fork_session;
    ensure!(
        !resumes || args.session_id.is_none(),
        "--session-id names a new session, so add --fork-session or leave it out"
    );
    let ignored = "--betas, --max-thinking-tokens and --thinking-display have no effect here. Use --effort.";
    config.warnings.extend((!args.tuning.is_empty()).then(|| ignored.to_owned()));
    config.mcp_configs = args.mcp_configs();
    config.only_given_servers = args.only_given_servers();
    config.goal.clone_from(&args.goal);
    config.session_id.clone_from(&args.session_id);
    config.agents = args.agents();
    config.output_schema = args.json_schema.clone().map(Into::into);
    opening.add_to(config)?;
    config.output_schema.iter().try_for_each(tools::check_schema).context("--json-schema")?;
    config.load_plugins(&args.plugin_dirs().into_iter().chain(opening.plugin_dirs()).collect::<Vec<_>>())?;
    config.load_output_style();
    Skills::declare(config);
    AgentKinds::declare(config)?;
    Definitions::declare(config)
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
