//! Starts a session in a process of its own, as `longrein --bg` in its folder would.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::protocol::SessionTarget;
use crate::session::{SessionDir, Sessions};
use crate::sys::env::Env;
use crate::sys::{command, process};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A new session starts where the project's last one did, or else in `usual`. It blocks.
pub fn command(
    sessions: &Sessions,
    target: &SessionTarget,
    usual: Option<&std::path::Path>,
    env: &Env,
) -> Result<Command> {
    let mut command = Command::new(process::own_program()?);
    command.arg0("longrein").arg("--bg").env_clear().envs(env.iter());
    let earlier = match target {
        SessionTarget::New => sessions.folders(),
        SessionTarget::Resume(id) | SessionTarget::Fork(id) => {
            let folder = sessions.find(id)?;
            command.arg(format!("--resume={}", folder.id));
            command.args(matches!(target, SessionTarget::Fork(_)).then_some("--fork-session"));
            vec![folder]
        }
    };
    let folders = earlier.iter().filter_map(SessionDir::summary).map(|summary| summary.cwd);
    let folder = folders.chain(usual.map(ToOwned::to_owned)).find(|folder| folder.is_dir());
    command.current_dir(folder.context("That project's folder is gone. Start longrein where it is now.")?);
    Ok(command)
}

/// Returns the session's id.
pub async fn run(command: Command) -> Result<String> {
    Ok(command::output_text(command, "", TIMEOUT).await.context("The session did not start")?.trim().to_owned())
}
