//! What the composer needs of the workspace.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::session::Session;
use crate::protocol::Image;
use crate::sys::{self, paths};
use crate::workspace;

/// Completion offers no more than this many files.
const MAX_FILES: usize = 100_000;

/// The files that can be mentioned, relative to the working directory.
pub async fn files(session: &Session) -> Vec<String> {
    let config = session.project.config.clone();
    let policy = session.project.policy.clone();
    sys::blocking(move || {
        let cwd = &config.paths.cwd;
        let walk = workspace::unignored_files(cwd, &config.paths);
        let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
        let files = files.filter(|entry| !policy.hides(entry.path())).take(MAX_FILES);
        files.map(|entry| paths::shown(entry.path(), cwd)).collect()
    })
    .await
}

/// Checks and scales a pasted image.
pub async fn picture(base64: String) -> Result<Image> {
    sys::blocking(move || workspace::picture(&STANDARD.decode(base64).context("it is not base64")?)).await
}
