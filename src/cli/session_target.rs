//! Which session the flags ask for.

use anyhow::{Context, Result};

use super::args::Args;
use crate::config::Config;
use crate::protocol::{SessionId, SessionTarget};
use crate::session::Sessions;

/// `None` if the user is to pick one.
pub fn chosen(args: &Args, config: &Config) -> Result<Option<SessionTarget>> {
    Ok(match &args.resume {
        Some(id) => id.as_deref().map(|id| of(args, SessionId::new(id))),
        None if args.continue_last => Some(of(args, latest(config)?)),
        None => Some(SessionTarget::New),
    })
}

pub fn of(args: &Args, id: SessionId) -> SessionTarget {
    if args.fork_session { SessionTarget::Fork(id) } else { SessionTarget::Resume(id) }
}

pub fn latest(config: &Config) -> Result<SessionId> {
    let sessions = Sessions::of(&config.paths.project);
    sessions.latest(&config.paths.cwd).context("this folder has no earlier session; `longrein` starts one")
}
