//! Sessions that go on without the terminal that started them.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use super::args::Args;
use super::{CliResult, Failure, load, print, project, server, session_target, worktree};
use crate::dashboard::Remote;
use crate::host::{Audience, Presence, Project, Server};
use crate::protocol::{AgentId, Input, Request, When};
use crate::provider::Models;
use crate::sys::launcher::Launcher;

/// The server of a session that terminals and browsers can attach to.
pub struct Hosted {
    pub server: Arc<Server>,
    project: Arc<Project>,
    /// Without it the session works, but cannot be detached.
    presence: Result<Arc<Presence>>,
}

impl Hosted {
    pub fn new(args: &Arc<Args>, project: Arc<Project>) -> Self {
        let server = server::start(args, Some(project.clone()), Audience::Person);
        let remote = Remote::new(project.config.clone(), server.connect());
        let presence = Presence::start(&server, &project.config.paths, Some(Box::new(remote)));
        Self { server, project, presence }
    }

    /// If a session is still open, gives the shell back and serves until none is.
    pub async fn finish(self, launcher: &Launcher, outcome: CliResult) -> CliResult {
        if let Ok(presence) = &self.presence
            && presence.has_sessions()
        {
            if let Err(Failure::Usage(error) | Failure::Run(error)) = &outcome {
                print::warning(&format!("{error:#}"));
            }
            let mut terminate = signal(SignalKind::terminate())?;
            presence.publish().await;
            launcher.release().context("cannot leave the terminal")?;
            tokio::select! {
                () = presence.until_ended() => {}
                _ = terminate.recv() => {}
            }
            presence.end_all().await;
        }
        let widened = self.server.reopened_projects();
        widened.iter().flat_map(|it| it.unmerged_work_notices()).for_each(|kept| print::warning(&kept));
        // The first project holds the session's own worktree until the end.
        worktree::leave(&self.project).await;
        outcome
    }
}

/// `--bg`.
pub async fn start(args: &Arc<Args>, launcher: &Launcher) -> CliResult {
    let mut config = load(args)?;
    let models = Models::new(&config).map_err(Failure::Usage)?;
    let worktree = worktree::enter(args, &mut config).await.map_err(Failure::Usage)?;
    let target = session_target::chosen(args, &config).map_err(Failure::Usage)?;
    let target =
        target.context("with --bg, --resume needs an id; `longrein sessions` lists them").map_err(Failure::Usage)?;
    config.warnings.iter().for_each(|warning| print::warning(warning));
    if !config.untrusted.is_empty() {
        print::warning("this folder is not trusted, so what its settings grant is left out. Add --trust to take that.");
    }
    let hosted = Hosted::new(args, project(config, models, Audience::Person, worktree)?);
    let starting = async {
        let presence = hosted.presence.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
        let client = hosted.server.connect().open(target, None).await.map_err(server::open_failure)?;
        let submit = |prompt: &String| Request::Submit {
            agent: AgentId::lead(),
            input: Input::user(&**prompt),
            when: When::Steer,
        };
        let prompt = args.prompt.as_ref().filter(|prompt| !prompt.trim().is_empty());
        for request in prompt.map(submit).into_iter().chain([Request::Keep, Request::Leave]) {
            client.request(request).await?;
        }
        presence.publish().await;
        print::line(client.session().id.as_str())?;
        Ok(0)
    };
    let outcome = starting.await;
    hosted.finish(launcher, outcome).await
}
