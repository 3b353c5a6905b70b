//! `longrein permissions`: the gate's verdict on a command, which is not run.

use anyhow::anyhow;

use super::{CliResult, Failure, print};
use crate::config::Config;
use crate::host::{Audience, Project};
use crate::policy::shell_join;
use crate::provider::Models;

#[derive(Debug, clap::Subcommand)]
pub enum PermissionsCommand {
    /// Say whether a command would run, be asked about or be refused, and why. Nothing is run
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// The command line as one argument, or its words after --
        #[arg(required = true, value_name = "COMMAND")]
        words: Vec<String>,
    },
}

pub async fn run(config: Config, PermissionsCommand::Check { json, words }: &PermissionsCommand) -> CliResult {
    let command = if let [line] = words.as_slice() { line.clone() } else { shell_join(words) };
    if command.trim().is_empty() {
        return Err(Failure::Usage(anyhow!("the command is empty; write it as in `permissions check -- 'git push'`")));
    }
    if !config.untrusted.is_empty() {
        print::warning("some of this folder's settings are ignored until it is trusted; --trust includes them");
    }
    let models = Models::new(&config).map_err(Failure::Usage)?;
    let project = Project::new(config, models, Audience::Person, None, None).map_err(Failure::Usage)?;
    let check = project.check_command(&command);
    project.shut_down().await;
    let check = check.map_err(Failure::Usage)?;
    if *json {
        print::json(&check)?;
        return Ok(0);
    }
    print::line(&format!("{} (in {} mode): {}", check.decision, check.mode.name(), check.reason))?;
    if !check.rules.is_empty() {
        print::line(&format!("To allow it: {}", check.rules.join(", ")))?;
    }
    Ok(0)
}
