//! What the composer needs of the workspace.

use anyhow::Result;

use super::Handle;
use crate::protocol::{Image, Input, Record};
use crate::sys::{self, paths};
use crate::workspace;

/// Completion offers no more than this many files.
const MAX_FILES: usize = 100_000;

impl Handle {
    /// The files that can be mentioned, relative to the working directory.
    pub async fn files(&self) -> Vec<String> {
        let (cwd, policy) = (self.config().places.cwd.clone(), self.0.project.policy.clone());
        sys::blocking(move || {
            let mut walk = ignore::WalkBuilder::new(&cwd);
            walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
            let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
            let files = files.filter(|entry| !policy.hides(entry.path())).take(MAX_FILES);
            files.map(|entry| paths::shown(entry.path(), &cwd)).collect()
        })
        .await
    }

    /// Gives the model a document to go with the next prompt.
    pub fn attach(&self, text: &str) {
        let input = Input::context("attachment", text);
        self.0.lead.record(Record::Input { input, queued: None });
    }

    /// Checks and scales a pasted image.
    pub async fn picture(&self, bytes: Vec<u8>) -> Result<Image> {
        sys::blocking(move || workspace::picture(&bytes)).await
    }
}
