//! Runs the tour in a temporary project and home folder.

use std::fs;
use std::sync::Arc;

use anyhow::Context;
use tempfile::TempDir;

use super::args::Args;
use super::server;
use super::{CliResult, Failure, print, project};
use crate::client::Client;
use crate::config::{Config, Overrides};
use crate::host::Audience;
use crate::protocol::SessionTarget;
use crate::provider::{Models, TourGuide};
use crate::sys::env::Env;
use crate::tui::Screen;
use crate::{dashboard, headless};

const PROMPT: &str = "The test fails. Find out why, and fix it.";

const FILES: [(&str, &str); 2] =
    [("price.sh", include_str!("../../assets/tour/price.sh")), ("test.sh", include_str!("../../assets/tour/test.sh"))];

/// Allow rules for the headless tour, which cannot ask for approval.
const HEADLESS_RULES: [&str; 2] = ["Bash(sh test.sh)", "Edit(./price.sh)"];

/// Prefixes of the environment variables that the tour keeps. The rest, including API keys and settings, are dropped.
const KEPT_VARIABLES: [&str; 16] = [
    "COLOR",
    "DISPLAY",
    "EDITOR",
    "LANG",
    "LC_",
    "NO_COLOR",
    "PATH",
    "SHELL",
    "SSH_CONNECTION",
    "SSH_TTY",
    "TERM",
    "TMPDIR",
    "TMUX",
    "TZ",
    "VISUAL",
    "WAYLAND_",
];

/// `screen` is that of the set-up, if the tour was chosen there.
pub async fn interactive(args: &Args, screen: Option<Screen>) -> CliResult {
    let (_folder, config) = prepare(args.overrides())?;
    let screen = screen.map_or_else(|| Screen::enter(&config), Ok).map_err(Failure::Usage)?;
    let exit = screen.run(start(config.clone(), true).await?, &config, Some(PROMPT.into()), dashboard::launch).await?;
    // The terminal may be gone, and that is no failure.
    let _ = print::line("The tour's project is removed. Run `longrein` in a project of your own.");
    Ok(exit.exit_code)
}

pub async fn headless(args: &Args) -> CliResult {
    let mut overrides = args.overrides();
    overrides.flags.push(("--demo", "permissions.allow", HEADLESS_RULES.to_vec().into()));
    let (_folder, config) = prepare(overrides)?;
    Ok(headless::run(start(config, false).await?, PROMPT.into(), args.headless_options().map_err(Failure::Usage)?)
        .await?)
}

async fn start(config: Config, is_interactive: bool) -> Result<Client, Failure> {
    let audience = if is_interactive { Audience::Person } else { Audience::Script };
    let project = project(config, Models::demo(Arc::new(TourGuide { is_interactive })), audience, None)?;
    Ok(server::connect(&server::single_project(project))?.open(SessionTarget::New, None).await?)
}

/// Dropping the folder removes the project, and all the state that was kept about it.
fn prepare(overrides: Overrides) -> Result<(TempDir, Config), Failure> {
    let folder = tempfile::Builder::new().prefix("longrein-tour-").tempdir();
    let folder = folder.context("cannot make a temporary folder for the tour; set TMPDIR to one that is writable")?;
    let home = folder.path().join("home");
    let project = folder.path().join("shop");
    let made = [&home, &project].into_iter().try_for_each(fs::create_dir);
    made.and_then(|()| FILES.iter().try_for_each(|(name, text)| fs::write(project.join(name), text)))
        .with_context(|| format!("cannot write the tour's project in {}", folder.path().display()))?;

    let outside = Env::of_process();
    let home = home.to_string_lossy();
    let kept = outside.iter().filter(|(name, _)| KEPT_VARIABLES.iter().any(|start| name.starts_with(start)));
    let env = kept.chain([("HOME", &*home)]).collect();
    let mut config = Config::load(&project, env, &Overrides { trust: true, ..overrides }).map_err(Failure::Usage)?;
    config.settings.model = None;
    Ok((folder, config))
}
