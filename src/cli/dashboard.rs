//! `longrein dashboard`: what is stored, without a session.

use tokio::signal::unix::{SignalKind, signal};

use super::{Failure, Outcome, print, project};
use crate::config::Config;
use crate::dashboard;
use crate::host::{Archive, Audience};
use crate::provider::Models;

pub async fn run(config: Config, port: u16) -> Outcome {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let models = Models::new(&config).map_err(Failure::Usage)?;
    let project = project(config, models, Audience::Script, None)?;
    print::line(&dashboard::serve(Archive::new(project.clone()), None, port).map_err(Failure::Usage)?)?;
    print::warning("open that address in a browser. Ctrl+C stops the dashboard.");
    let code = tokio::select! {
        _ = interrupt.recv() => 130,
        _ = terminate.recv() => 143,
    };
    project.shut_down().await;
    Ok(code)
}
