//! `longrein acp`: sessions for an editor, each with the settings of its own folder.

use std::path::Path;

use super::args::Args;
use super::{Failure, Outcome, load_in, project};
use crate::acp;
use crate::host::{Audience, Handle};
use crate::protocol::Opening;
use crate::provider::Models;
use crate::sys::paths;

pub async fn run(args: &Args) -> Outcome {
    let opener = |cwd: &Path, servers: String, opening: &Opening| {
        open(args, cwd, servers, opening).map_err(|(Failure::Usage(error) | Failure::Run(error))| error)
    };
    Ok(acp::serve(&opener).await?)
}

fn open(args: &Args, cwd: &Path, servers: String, opening: &Opening) -> Result<Handle, Failure> {
    let mut config = load_in(args, &paths::resolve(cwd))?;
    config.mcp_configs.push(servers);
    let models = Models::new(&config)?;
    Ok(Handle::start(project(config, models, Audience::Editor, None)?, opening)?)
}
