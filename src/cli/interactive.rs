//! Starts the full-screen interface, after the trust prompt, first-run set-up and the session picker.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::anyhow;

use super::args::Args;
use super::background::Hosted;
use super::{CliResult, Failure, attach, load, project, server, session_target, tour, worktree};
use crate::client::{Client, Connection, live};
use crate::config::{self, Config, plugins};
use crate::dashboard;
use crate::host::Audience;
use crate::policy::Policy;
use crate::protocol::{ErrorCode, SessionTarget};
use crate::provider::{self, Models};
use crate::session;
use crate::sys::launcher::Launcher;
use crate::tui::{Screen, SetUp};

/// The first run's set-up alone, which an editor starts in a terminal.
pub async fn login(args: &Arc<Args>) -> CliResult {
    check_terminal()?;
    let config = load(args)?;
    let mut screen = Screen::enter(&config).map_err(Failure::Usage)?;
    match set_up(&mut screen, &config).await? {
        None => Ok(1),
        Some(SetUp::Tour) => tour::interactive(args, Some(screen)).await,
        Some(_) => Ok(0),
    }
}

/// Saves the key or the local model that the user gives.
async fn set_up(screen: &mut Screen, config: &Config) -> anyhow::Result<Option<SetUp>> {
    let discovery_config = config.clone();
    let local = Box::pin(async move { provider::discover_local(&discovery_config).await });
    let chosen = screen.set_up(provider::provider_choices(), local).await?;
    match &chosen {
        Some(SetUp::Key { provider, key }) => config::save_credential(&config.paths, provider, key)?,
        Some(SetUp::Local(model)) => config::save_user_setting(&config.paths, "model", model.as_str().into())?,
        None | Some(SetUp::Tour) => {}
    }
    Ok(chosen)
}

pub fn check_terminal() -> Result<(), Failure> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let hint = "To run one prompt without it, use: longrein -p \"your prompt\"";
        return Err(Failure::Usage(anyhow!("the interface needs a terminal. {hint}")));
    }
    if std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        let hint = "Set TERM to what the terminal is, or run one prompt with: longrein -p \"your prompt\"";
        return Err(Failure::Usage(anyhow!("the interface cannot be drawn on a dumb terminal. {hint}")));
    }
    Ok(())
}

pub async fn tour(args: &Args) -> CliResult {
    check_terminal()?;
    tour::interactive(args, None).await
}

pub async fn run(args: &Arc<Args>, launcher: &Launcher) -> CliResult {
    check_terminal()?;
    let mut config = load(args)?;
    let mut screen = Screen::enter(&config).map_err(Failure::Usage)?;

    if !config.untrusted.is_empty() {
        // Settings that cannot work are better reported before the user is asked to trust them.
        Policy::new(&config).map_err(Failure::Usage)?;
        let Some(trusts) = screen.ask_trust(&config.paths.root, &config.untrusted).await? else { return Ok(0) };
        if trusts {
            config.trust_folder()?;
            config = load(args)?;
        }
    }
    let waiting: Vec<_> =
        config.waiting_plugins().into_iter().filter_map(|it| Some((&it.id, it.contents.as_ref()?))).collect();
    if !waiting.is_empty() {
        let shown: Vec<_> =
            waiting.iter().map(|(id, contents)| (id.to_string(), contents.description(&config.paths))).collect();
        let Some(agrees) = screen.ask_about_plugins(&shown).await? else { return Ok(0) };
        waiting.iter().try_for_each(|(id, contents)| plugins::answer(&config.paths, id, agrees.then_some(contents)))?;
        config = load(args)?;
    }
    let mut models = Models::new(&config).map_err(Failure::Usage)?;
    if config.settings.model.is_none()
        && models.default_model().is_none()
        && !args.continue_last
        && args.resume.is_none()
    {
        match set_up(&mut screen, &config).await? {
            None => return Ok(0),
            Some(SetUp::Tour) => return tour::interactive(args, Some(screen)).await,
            Some(_) => {}
        }
        config = load(args)?;
        models = Models::new(&config).map_err(Failure::Usage)?;
    }
    let worktree = worktree::enter(args, &mut config).await.map_err(Failure::Usage)?;
    let Some(target) = pick(&mut screen, args, &config).await? else { return Ok(0) };
    if let SessionTarget::Resume(id) = &target
        && !args.sets_up_a_session()
        && let Ok(Some(listed)) = live::find(&config.paths, id)
        && !listed.session.is_held
    {
        drop(screen);
        return attach::follow(args, attach::show(args, &listed, args.prompt.clone()).await?).await;
    }
    let hosted = Hosted::new(args, project(config.clone(), models, Audience::Person, worktree)?);
    let outcome = run_session(screen, args, &config, &server::connect(&hosted.server)?, target).await;
    hosted.finish(launcher, outcome).await
}

async fn pick(screen: &mut Screen, args: &Args, config: &Config) -> Result<Option<SessionTarget>, Failure> {
    if let Some(given) = session_target::chosen(args, config).map_err(Failure::Usage)? {
        return Ok(Some(given));
    }
    let sessions = session::resumable(&config.paths);
    if sessions.is_empty() {
        return Err(Failure::Usage(anyhow!("this project has no earlier session; `longrein` starts one")));
    }
    Ok(screen.pick_session(sessions).await?.map(|id| session_target::of(args, id)))
}

/// Offers a copy of a session that is open elsewhere.
async fn open(screen: &mut Screen, connection: &Connection, target: SessionTarget) -> Result<Option<Client>, Failure> {
    let opened = match (connection.open(target.clone(), None).await, target) {
        (Err(error), SessionTarget::Resume(id)) if error.code == ErrorCode::InUse => {
            if !screen.offer_fork().await? {
                return Ok(None);
            }
            connection.open(SessionTarget::Fork(id), None).await
        }
        (opened, _) => opened,
    };
    opened.map(Some).map_err(server::open_failure)
}

async fn run_session(
    mut screen: Screen,
    args: &Args,
    config: &Config,
    connection: &Connection,
    target: SessionTarget,
) -> CliResult {
    let Some(client) = open(&mut screen, connection, target).await? else { return Ok(0) };
    attach::follow(args, screen.run(client, config, args.prompt.clone(), dashboard::launch).await?).await
}
