//! What has changed in the project since the model last replied: between two prompts, or while the session was closed.

use async_trait::async_trait;
use jiff::Timestamp;

use super::git::{self, GitState};
use super::prompt::AT_THE_START;
use super::{ContextQuery, ContextSource};
use crate::protocol::Record;
use crate::sys::text::listed;
use crate::sys::{self, paths};
use crate::workspace::changed_since;

const MAX_FILES: usize = 20;
const MAX_COMMITS: usize = 10;

pub struct OutsideChanges {
    /// A reply from before this was made before the session was resumed.
    pub opened_at: Timestamp,
}

#[async_trait]
impl ContextSource for OutsideChanges {
    async fn gather(&self, query: &ContextQuery) -> Vec<Record> {
        let Some(since) = query.last_reply_at.filter(|_| query.fresh) else { return Vec::new() };
        let seen = query.seen.clone();
        let cwd = query.paths.cwd.clone();
        let mut files: Vec<_> = sys::blocking(move || {
            seen.values().filter(|seen| changed_since(seen, since)).map(|seen| paths::shown(&seen.path, &cwd)).collect()
        })
        .await;
        files.sort();
        let mut lines = Vec::new();
        if !files.is_empty() {
            lines.push(format!("Changed or removed since you read it: {}.", listed(files, MAX_FILES)));
        }
        if since < self.opened_at {
            let root = &query.paths.root;
            let (state, commits) = tokio::join!(GitState::of(root), git::commits(root, MAX_COMMITS, Some(since)));
            let is_new = |commit: &String| !query.system.contains(commit);
            let commits: Vec<_> = commits.into_iter().filter(is_new).collect();
            lines.extend(
                (!commits.is_empty()).then(|| format!("Commits since your last reply:\n{}", commits.join("\n"))),
            );
            lines.extend((!query.system.ends_with(&state.describe(AT_THE_START))).then(|| state.describe("now")));
        }
        Vec::from_iter((!lines.is_empty()).then(|| ContextQuery::record("changes meanwhile", lines.join("\n"))))
    }
}
