//! The errors that language servers find after an agent's changes, and did not find before.
//!
//! What a step has written is checked once, before the next request. So an error that one edit brings and the next one
//! mends is never reported.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use super::step::{Stopping, TurnStep};
use super::turn_context::{TurnContext, TurnExit};
use crate::lsp::{self, Findings, LanguageServers, Revision, Stage};
use crate::protocol::{FileChange, NEW_ERRORS, Node, Preview};
use crate::sys::{self, lock};
use crate::workspace::{RecordedContents, text_of};

/// How long a request, or a review, waits for a server that has kept up so far.
const REQUEST_DEADLINE: Duration = Duration::from_secs(2);
const REVIEW_DEADLINE: Duration = Duration::from_millis(1_500);
/// More files at once come from a checkout or a generator, not from an edit.
const MAX_FILES: usize = 50;
const MAX_LISTED_ERRORS: usize = 20;
const SCOPE_NOTE: &str = "Files that were neither read nor changed may have more.";

pub struct ErrorChecker {
    pub cx: Arc<TurnContext>,
    pub servers: Arc<LanguageServers>,
    /// The agent's own, so that late errors reach it in a later turn too.
    pub findings: Arc<Findings>,
    /// Each file that was written since the last request, with the text that it had then.
    pub written: Mutex<BTreeMap<PathBuf, Option<String>>>,
}

impl ErrorChecker {
    /// Takes each file with what it held before.
    pub fn note_written<'a>(&self, files: impl Iterator<Item = (&'a PathBuf, &'a Node)>) {
        let mut written = lock(&self.written);
        for (path, before) in files.filter(|(path, _)| self.covers(path)) {
            written.entry(path.clone()).or_insert_with(|| text_of(before));
        }
    }

    /// The same for what a command has changed.
    pub async fn note_recorded(&self, mut contents: RecordedContents) {
        contents.retain(|path| self.covers(path));
        if (1..=MAX_FILES).contains(&contents.paths().count()) {
            let checkpoints = self.cx.checkpoints();
            let changes = sys::blocking(move || contents.load(&checkpoints)).await;
            // A moved file takes its old errors along.
            let is_moved =
                |new: &FileChange| new.before == Node::Absent && changes.iter().any(|old| old.before == new.after);
            self.note_written(changes.iter().map(|it| (&it.path, if is_moved(it) { &it.after } else { &it.before })));
        }
    }

    /// Adds to a review the errors that its changes would bring.
    pub async fn annotate(
        &self,
        preview: &mut Preview,
        changes: impl FnOnce() -> Vec<FileChange>,
    ) -> Result<(), TurnExit> {
        let Preview::Changes { files, .. } = preview else { return Ok(()) };
        let revision = |change: FileChange| Revision {
            before: text_of(&change.before),
            after: text_of(&change.after),
            path: change.path,
        };
        let revisions = changes().into_iter().filter(|change| self.covers(&change.path)).map(revision).collect();
        let findings = Arc::default();
        let is_prompt = self.check(revisions, Stage::Proposed, &findings).await?;
        let problems =
            self.cx.unless_interrupted(findings.take(if is_prompt { REVIEW_DEADLINE } else { Duration::ZERO })).await?;
        if !problems.is_empty() {
            lsp::attach(&problems, Arc::make_mut(files), &self.cx.paths().root);
        }
        Ok(())
    }

    /// An agent's own worktree would need servers of its own, each as large as the project's.
    fn covers(&self, path: &Path) -> bool {
        self.cx.aids.diagnostics && self.servers.may_cover(path) && !self.cx.current_checkout.get().is_isolated
    }

    /// Returns whether the answer is worth waiting for.
    async fn check(&self, revisions: Vec<Revision>, stage: Stage, findings: &Arc<Findings>) -> Result<bool, TurnExit> {
        if !(1..=MAX_FILES).contains(&revisions.len()) {
            return Ok(false);
        }
        let mut known: Vec<_> = self.cx.with_log(|log| log.state().seen.keys().cloned().collect()).await?;
        // Only the first few are checked, and a neighbour is the likeliest to break.
        known.sort_by_cached_key(|path| (path.parent() != revisions[0].path.parent(), path.clone()));
        Ok(self.servers.check(&self.cx.paths(), revisions, &known, stage, findings).await)
    }

    /// Tells the model of the errors that have been found within `deadline`. Returns whether there were any.
    async fn report(&self, deadline: Duration) -> Result<bool, TurnExit> {
        let found = self.cx.unless_interrupted(self.findings.take(deadline)).await?;
        if found.is_empty() {
            return Ok(false);
        }
        let servers = self.servers.clone();
        let problems = sys::blocking(move || servers.still_there(found)).await;
        let paths = self.cx.paths();
        let mut lines: Vec<_> =
            problems.iter().take(MAX_LISTED_ERRORS).map(|problem| problem.shown(&paths.cwd)).collect();
        lines
            .extend((problems.len() > lines.len()).then(|| format!("and {} more", problems.len() - MAX_LISTED_ERRORS)));
        if !lines.is_empty() {
            self.cx.add_context(NEW_ERRORS, format!("{}\n{SCOPE_NOTE}", lines.join("\n"))).await?;
        }
        Ok(!lines.is_empty())
    }
}

#[async_trait]
impl TurnStep for ErrorChecker {
    async fn before_request(&self) -> Result<(), TurnExit> {
        let written = std::mem::take(&mut *lock(&self.written));
        let revisions = written.into_iter().map(|(path, before)| Revision { path, before, after: None }).collect();
        let is_prompt = self.check(revisions, Stage::Written, &self.findings).await?;
        self.report(if is_prompt { REQUEST_DEADLINE } else { Duration::ZERO }).await.map(drop)
    }

    async fn may_stop(&self, stopping: &Stopping) -> Result<bool, TurnExit> {
        Ok(!stopping.has_request_left || !self.report(REQUEST_DEADLINE).await?)
    }
}
