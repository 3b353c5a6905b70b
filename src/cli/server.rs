//! The server that a front end talks to, and the connection to it.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::args::Args;
use super::{Failure, load, load_in, project};
use crate::client::Connection;
use crate::config::Paths;
use crate::host::{Audience, Presence, Project, ProjectSource, Server};
use crate::protocol::{ErrorCode, RequestError};
use crate::provider::Models;
use crate::sys::paths;

/// With `socket`, front ends reach the server as they would from another process. It is for tests.
const TRANSPORT_VARIABLE: &str = "LONGREIN_TRANSPORT";

/// A server that loads any further project with the same flags.
pub fn start(args: &Arc<Args>, own: Option<Arc<Project>>, audience: Audience) -> Arc<Server> {
    let args = args.clone();
    Server::new(own, move |source| {
        load_project(&args, source, audience).map_err(|(Failure::Usage(error) | Failure::Run(error))| error)
    })
}

/// A server that loads no further project.
pub fn single_project(project: Arc<Project>) -> Arc<Server> {
    Server::new(Some(project), |_| bail!("This session has only its own folder."))
}

/// For a server that takes no other clients. Its work does not depend on being listed.
pub fn list_as_live(server: &Arc<Server>, paths: &Paths) {
    if let Err(error) = Presence::start(server, paths, None) {
        tracing::warn!("the session is not listed as live: {error:#}");
    }
}

pub fn connect(server: &Arc<Server>) -> Result<Connection> {
    match std::env::var_os(TRANSPORT_VARIABLE) {
        Some(transport) if transport == "socket" => Ok(server.connect_by_socket()?),
        Some(transport) => bail!("{TRANSPORT_VARIABLE} is {transport:?}. Unset it, or set it to socket"),
        None => Ok(server.connect()),
    }
}

/// A session that is open elsewhere is a run failure. Any other error in opening one is a usage error.
pub fn open_failure(error: RequestError) -> Failure {
    if error.code == ErrorCode::InUse { Failure::Run(error.into()) } else { Failure::Usage(error.into()) }
}

/// The settings are read again, since rules and grants may have been saved meanwhile.
fn load_project(args: &Args, source: ProjectSource, audience: Audience) -> Result<Arc<Project>, Failure> {
    let config = match source {
        ProjectSource::Client(spec) => {
            let mut config = load_in(args, &paths::resolve(&spec.cwd))?;
            config.mcp_configs.push(spec.mcp_config);
            config
        }
        ProjectSource::Own(paths) => {
            let mut config = load(args)?;
            config.paths = *paths;
            config
        }
    };
    let models = Models::new(&config)?;
    project(config, models, audience, None)
}
