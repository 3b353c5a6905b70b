//! Adding a folder to the workspace of an open session.
//!
//! The gate, the sandbox and the checkpoints each read the workspace once. So the session is closed, and opened again
//! in a project that has the folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::project::Project;
use super::session::Session;
use crate::protocol::{Input, Mode, Notice, Record, SessionTarget};
use crate::sys::{self, paths};

/// The folder that the user wrote, if it is one that the workspace lacks.
pub fn folder_to_add(session: &Session, written: &str) -> Result<PathBuf> {
    let hint = "Quit, and go on with `longrein -c -w NAME --add-dir FOLDER`";
    ensure!(session.project.worktree.is_none(), "A session in a worktree takes a folder only at its start. {hint}.");
    let paths = &session.project.config.paths;
    let folder = paths::resolve(&paths.absolute(written));
    ensure!(folder.is_dir(), "{} is not a folder. Create it, or check the spelling.", folder.display());
    let is_known = paths.workspace().any(|known| folder.starts_with(known));
    ensure!(!is_known, "{} is in the workspace already.", folder.display());
    Ok(folder)
}

/// Goes on with this session in `project`, whose workspace has `added` too. If that fails, it goes on as it was.
pub async fn reopen(session: &Session, project: Arc<Project>, added: &Path) -> Result<Arc<Session>> {
    let old = session.project.clone();
    let options = session.lead.options().await;
    let note = format!("The user added {} to the workspace. Commands start afresh.", added.display());
    // This also gives a new session the log by which it is found again.
    session.lead.record(Record::Input { input: Input::context("folder added", note), queued: None });
    session.stop().await;
    session.run_end_hooks("resume").await;
    let open = |project: Arc<Project>| {
        let target = SessionTarget::Resume(session.id().clone());
        let options = options.clone();
        sys::blocking(move || Session::open(project, &target, options))
    };
    let (session, unused, notice) = match open(project.clone()).await {
        Ok(session) => (session, old, Notice::info(format!("{} is now part of the workspace.", added.display()))),
        Err(error) => {
            let session = open(old).await?;
            let note = Input::context("folder not added", "That failed. The workspace is as it was.");
            session.lead.record(Record::Input { input: note, queued: None });
            (session, project, Notice::error(format!("The folder was not added: {error:#}")))
        }
    };
    unused.shut_down().await;
    if let Some(mut options) = options {
        if options.mode == Mode::Review && options.review_by_default {
            options.mode = session.project.interface_mode();
        }
        // A flag would otherwise take back what the user has chosen since the start.
        session.lead.set_options(move |current| *current = options);
    }
    session.bus.publish_sticky(notice);
    Ok(session)
}
