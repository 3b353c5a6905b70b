//! `attach` and `stop`.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow};

use super::args::Args;
use super::interactive::check_terminal;
use super::{CliResult, Failure, load_in, paths, print};
use crate::client::live::{self, Listed};
use crate::config::Paths;
use crate::dashboard;
use crate::protocol::{ClientRole, ErrorCode, Request, SessionId};
use crate::session::{SessionDir, Sessions};
use crate::sys::process;
use crate::tui::{ExitInfo, Screen};

pub async fn run(args: &Args, id: Option<&str>) -> CliResult {
    check_terminal()?;
    let paths = paths()?;
    let wanted = id.map(SessionId::new).or_else(|| latest(&paths));
    let wanted = wanted.context("this folder has no session; `longrein sessions --live` lists those of all projects");
    let wanted = wanted.map_err(Failure::Usage)?;
    match live::find(&paths, &wanted).map_err(Failure::Usage)? {
        Some(_) if args.sets_up_a_session() => {
            Err(Failure::Usage(anyhow!("that session is running, and would ignore these flags. Leave them out")))
        }
        Some(listed) => follow(args, show(args, &listed, None).await?).await,
        None => Err(resume(&paths, &wanted, id)),
    }
}

/// The one that was written last, and a live one before any other.
fn latest(paths: &Paths) -> Option<SessionId> {
    let sessions = Sessions::of(&paths.project);
    let written: Vec<_> = sessions.folders().into_iter().map(|folder| folder.id).collect();
    let here = live::list(paths).into_iter().map(|it| it.session).filter(|it| it.cwd == paths.cwd && it.takes_clients);
    let age = |id: &SessionId| written.iter().position(|known| known == id).unwrap_or(usize::MAX);
    here.map(|session| session.id).min_by_key(age).or_else(|| sessions.latest(&paths.cwd))
}

/// Becomes `longrein --resume` in the session's folder, with the same flags. It returns only if that fails.
fn resume(paths: &Paths, id: &SessionId, written_id: Option<&str>) -> Failure {
    let command = stored(paths, id).and_then(|(id, cwd)| {
        let mut flags: Vec<_> = std::env::args_os().skip(1).collect();
        for word in ["attach"].into_iter().chain(written_id) {
            flags.iter().position(|flag| flag == word).map(|at| flags.remove(at));
        }
        let mut command = Command::new(process::own_program()?);
        command.arg0("longrein").args(flags).arg(format!("--resume={id}")).current_dir(&cwd);
        Ok((command, cwd))
    });
    match command {
        Ok((mut command, cwd)) => Failure::Run(anyhow!("cannot resume it in {}: {}", cwd.display(), command.exec())),
        Err(error) => Failure::Usage(error),
    }
}

/// The whole id and the folder of a session of any project.
fn stored(paths: &Paths, id: &SessionId) -> Result<(SessionId, PathBuf)> {
    let others = paths.stored_projects();
    let mut found = [paths.project.clone()].into_iter().chain(others).filter_map(|it| Sessions::of(&it).find(id).ok());
    let summary = found.next().as_ref().and_then(SessionDir::summary);
    let missing = || format!("no one session has an id that starts with {id}; `longrein sessions` lists them");
    summary.map(|summary| (summary.id, summary.cwd)).with_context(missing)
}

pub async fn show(args: &Args, listed: &Listed, prompt: Option<String>) -> Result<ExitInfo, Failure> {
    let config = load_in(args, &listed.session.cwd)?;
    let client = listed.join(ClientRole::Holder).await?;
    Ok(Screen::enter(&config)
        .map_err(Failure::Usage)?
        .attached()
        .run(client, &config, prompt, dashboard::launch)
        .await?)
}

/// Shows each session that the user turns to, and then prints what the last has to say.
pub async fn follow(args: &Args, mut exit: ExitInfo) -> CliResult {
    while let Some(next) = &exit.next {
        let missing = || anyhow!("no live session has the id {next}; `longrein sessions --live` lists them");
        exit = show(args, &live::find(&paths()?, next)?.ok_or_else(missing)?, None).await?;
    }
    // The terminal may be gone, and that is no failure.
    if !exit.summary.is_empty() {
        let _ = print::line(exit.summary.trim_end());
    }
    Ok(exit.exit_code)
}

pub async fn stop(paths: &Paths, id: &str) -> CliResult {
    let id = SessionId::new(id);
    let Some(listed) = live::find(paths, &id).map_err(Failure::Usage)? else {
        let (id, _) = stored(paths, &id).map_err(Failure::Usage)?;
        print::line(&format!("{id} has ended already."))?;
        return Ok(0);
    };
    match listed.join(ClientRole::Visitor).await?.request(Request::End).await {
        // A process may exit before it has answered.
        Err(error) if error.code != ErrorCode::Disconnected => return Err(error.into()),
        _ => print::line(&format!("Stopped {}.", listed.session.id))?,
    }
    Ok(0)
}
