//! `longrein dashboard`: what is stored, without a session.

use super::{CliResult, Failure, print, project, server};
use crate::config::Config;
use crate::dashboard;
use crate::host::Audience;
use crate::provider::Models;
use crate::sys::signals::StopSignals;

pub async fn run(config: Config, port: u16) -> CliResult {
    let mut signals = StopSignals::listen()?;
    let models = Models::new(&config).map_err(Failure::Usage)?;
    let project = project(config, models, Audience::Script, None)?;
    let connection = server::connect(&server::single_project(project.clone()))?;
    print::line(&dashboard::serve(connection, None, &project.config.paths, port).map_err(Failure::Usage)?)?;
    print::warning("open that address in a browser. Ctrl+C stops the dashboard.");
    let code = signals.next().await;
    project.shut_down().await;
    Ok(code)
}
