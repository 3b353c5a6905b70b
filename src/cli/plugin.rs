//! `longrein plugin`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;
use tokio::process::Command;

use super::{CliResult, Failure, print};
use crate::config::Config;
use crate::config::plugins::{self, Contents, Plugin};
use crate::sys::{command, files, paths};

const COPY_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Debug, clap::Subcommand)]
pub enum PluginCommand {
    /// Show what a plugin would run, and add it. Adding it again updates it
    Add {
        /// A folder, a git address, or NAME@MARKETPLACE for one that Claude Code has installed
        source: String,
        /// The plugin to take, if the source is a marketplace
        #[arg(long)]
        name: Option<String>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// List the plugins, and what each runs
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a plugin. One of Claude Code's stays installed there
    Remove {
        /// The plugin
        name: String,
    },
}

pub async fn run(config: &Config, given: &[String], command: Option<&PluginCommand>) -> CliResult {
    let all = plugins::all(config, given).map_err(Failure::Usage)?;
    let installed = |name: &str| {
        all.iter().find(|it| it.id.split_once('@').is_some_and(|(short, _)| it.id == name || short == name))
    };
    let done = match command.unwrap_or(&PluginCommand::List { json: false }) {
        PluginCommand::List { json } => return list(config, &all, *json),
        PluginCommand::Add { source, name, yes } => match installed(source).filter(|_| !Path::new(source).is_dir()) {
            Some(Plugin { id, contents, state, .. }) => {
                let contents = contents.as_ref().with_context(|| format!("{id} is {}", state.words()))?;
                confirm(config, contents, *yes)?;
                plugins::answer(&config.paths, id, Some(contents))?;
                format!("{id} is used from the next start on.")
            }
            None => add(config, source, name.as_deref(), *yes).await.with_context(|| format!("cannot add {source}"))?,
        },
        PluginCommand::Remove { name } if plugins::remove(&config.paths, name)? => format!("Removed {name}."),
        PluginCommand::Remove { name } => {
            let missing = || Failure::Usage(anyhow!("there is no plugin {name}; `longrein plugin list` shows them"));
            let id = &installed(name).ok_or_else(missing)?.id;
            if config.is_managed_plugin(id) {
                return Err(Failure::Usage(anyhow!("the managed settings switch {id} on; ask your administrator")));
            }
            plugins::answer(&config.paths, id, None)?;
            format!("{name} is no longer used here. It stays installed for Claude Code.")
        }
    };
    print::line(&done)?;
    Ok(0)
}

/// What is shown is a copy, so that it cannot change between the question and the answer.
async fn add(config: &Config, source: &str, name: Option<&str>, yes: bool) -> Result<String> {
    let folder = plugins::folder(&config.paths);
    files::create_private_dir(&folder)?;
    let staging = tempfile::tempdir_in(&folder)?;
    let stem = source.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next();
    let local = paths::resolve(&config.paths.absolute(source));
    let is_bare = local.join("HEAD").is_file() && local.join("objects").is_dir();
    let (mut copying, source, stem) = if local.is_dir() && !is_bare {
        let mut cp = Command::new("cp");
        cp.args(["-RP", "--"]);
        (cp, local.to_string_lossy().into_owned(), local.file_name().and_then(|name| name.to_str()))
    } else {
        ensure!(is_bare || source.contains(':'), "it is no folder, git address or plugin of Claude Code's");
        let mut git = Command::new("git");
        git.args(["-c", "core.hooksPath=/dev/null", "clone", "--quiet", "--depth=1", "--"]);
        (git, source.to_owned(), stem)
    };
    let copy = staging.path().join(stem.filter(|stem| !stem.trim_matches('.').is_empty()).unwrap_or("plugin"));
    copying.arg(&source).arg(&copy).env_clear().envs(config.process_env.iter()).env("GIT_TERMINAL_PROMPT", "0");
    command::output_text(copying, "", COPY_TIMEOUT).await.context("it cannot be copied")?;
    let (root, name) = plugins::from_marketplace(&copy, name)?;
    let contents = Contents::read(&config.paths, &root, name.as_deref())?;
    confirm(config, &contents, yes)?;
    plugins::add(&config.paths, &contents.dirs.name, &root, &source)?;
    Ok(format!("Added {}. It is used from the next start on.", contents.dirs.name))
}

fn confirm(config: &Config, contents: &Contents, yes: bool) -> Result<()> {
    print::line(&format!("The plugin {}:", contents.dirs.name))?;
    contents.description(&config.paths).iter().try_for_each(|line| print::line(&format!("  {line}")))?;
    if yes {
        return Ok(());
    }
    print::line("Its hooks and servers run with all your rights. Use it? [y/N]")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "it was not added; answer y, or pass --yes");
    Ok(())
}

fn list(config: &Config, all: &[Plugin], json: bool) -> CliResult {
    let description =
        |plugin: &Plugin| plugin.contents.iter().flat_map(|it| it.description(&config.paths)).collect::<Vec<_>>();
    if json {
        let entry = |it: &Plugin| json!({ "name": it.id, "source": it.source, "state": it.state.words(), "contents": description(it) });
        print::json(&all.iter().map(entry).collect::<Vec<_>>())?;
        return Ok(0);
    }
    if all.is_empty() {
        print::line("No plugins. `longrein plugin add` takes a folder or a git address.")?;
    }
    for plugin in all {
        print::line(&format!("{} (from {}): {}", plugin.id, plugin.source, plugin.state.words()))?;
        description(plugin).iter().try_for_each(|line| print::line(&format!("  {line}")))?;
    }
    Ok(0)
}
