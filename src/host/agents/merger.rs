//! Opens worktrees for agents, and merges their changes back through the review.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::member::Member;
use super::members::Members;
use crate::agent::Publisher;
use crate::host::bus::EventBus;
use crate::host::project::Project;
use crate::protocol::{AgentId, Decision, FileChange, Live, Node, Notice, Outcome, SessionId};
use crate::sys;
use crate::tools::{Checkout, Proposal, Proposed};
use crate::workspace::{self, Checkpoints};
use crate::worktree::{Worktree, listed};

/// A larger file cannot come back through the review.
const MAX_MERGED_BYTES: u64 = 64 << 20;
pub const NO_CHANGES: &str = "There were no changes to bring back.";

pub struct Merger {
    pub project: Arc<Project>,
    pub session: SessionId,
    pub bus: Arc<EventBus>,
    pub members: Arc<Members>,
    /// Where the lead works, and work comes back to.
    pub main_checkout: Checkout,
    /// Two merges that were worked out against the same files could not both be written.
    pub merge_lock: tokio::sync::Mutex<()>,
}

/// The texts are for a model.
pub enum MergeOutcome {
    Complete(String),
    /// What the user left out exists only in the worktree, which therefore stays.
    Partial(String),
    Empty,
    Refused(String),
    /// Names the files. Nothing was written.
    Conflict(String),
}

impl Merger {
    pub async fn open_worktree(&self, name: &str) -> Result<Worktree> {
        if self.project.config.settings.agents.worktree_setup.is_some() && !self.project.worktrees.path(name).exists() {
            self.bus.live(&AgentId::lead(), Live::Notice(Notice::info(format!("Setting up the worktree {name}."))));
        }
        let opened = self.project.worktrees.open(name).await;
        opened.map_err(|error| anyhow::anyhow!("Isolation cannot be had, so the work was not started: {error:#}."))
    }

    /// Git keeps a worktree's history, and undo is for the user's own files, so nothing is recorded there.
    pub fn checkout_in(&self, worktree: &Worktree) -> Checkout {
        let mut config = (*self.project.config).clone();
        config.settings.checkpoints.enabled = false;
        Checkout {
            checkpoints: Checkpoints::open(&config, &worktree.path, &self.session),
            paths: Arc::new(worktree.paths()),
            is_isolated: true,
        }
    }

    /// Commits the worktree's work, and puts its three-way merge with the files at `checkout` to `propose`.
    ///
    /// It waits for no other merge. Callers that can do so safely hold `merge_lock` around it.
    pub async fn merge<F>(
        &self,
        worktree: &Worktree,
        title: &str,
        checkout: &Checkout,
        propose: impl FnOnce(Proposal) -> F,
    ) -> Result<MergeOutcome>
    where
        F: Future<Output = Result<Proposed>>,
    {
        let tip = worktree.commit(title).await.context("The work cannot be committed")?;
        let changed = worktree.changes().await?;
        let from = worktree.path.clone();
        let to = checkout.paths.root.clone();
        let changes = match sys::blocking(move || three_way(changed, &from, &to)).await? {
            Ok(changes) => changes,
            Err(conflicts) => return Ok(MergeOutcome::Conflict(conflicts)),
        };
        if changes.is_empty() {
            return worktree.mark_merged(&tip).await.map(|()| MergeOutcome::Empty);
        }
        let Proposed { output, decision } =
            propose(Proposal { title: title.to_owned(), changes, checkout: checkout.clone() }).await?;
        let report = format!("The changes were merged into the user's files.\n{}", output.text);
        match (output.outcome, decision) {
            (Outcome::Done, Some(Decision::AllowedInPart)) => Ok(MergeOutcome::Partial(report)),
            (Outcome::Done, _) => worktree.mark_merged(&tip).await.map(|()| MergeOutcome::Complete(report)),
            _ => Ok(MergeOutcome::Refused(output.text)),
        }
    }

    /// Brings back the work of an idle agent that was given a worktree, and says how that went.
    pub async fn merge_work(&self, member: &Member) -> Option<String> {
        let worktree = member.worktree.lock().await;
        let worktree = worktree.as_ref()?;
        let title = format!("The work of {}", member.name());
        add_written_files(worktree, &member.current_checkout.get()).await;
        let _guard = self.merge_lock.lock().await;
        Some(match self.merge(worktree, &title, &self.main_checkout, |proposal| member.agent.propose(proposal)).await {
            Ok(MergeOutcome::Complete(report) | MergeOutcome::Partial(report)) => report,
            Ok(MergeOutcome::Empty) => NO_CHANGES.to_owned(),
            Ok(MergeOutcome::Refused(report)) => format!("Its changes were not merged. {report}"),
            Ok(MergeOutcome::Conflict(files)) => {
                format!("Its changes were not merged: they conflict with the user's in {files}.")
            }
            Err(error) => format!("Its changes were not merged: {error:#}"),
        })
    }

    /// Moves an agent back to the main checkout. Returns where its worktree is if that must stay, and tells the user too.
    pub async fn leave_worktree(&self, member: &Member) -> Option<String> {
        let worktree = member.worktree.lock().await.take()?;
        add_written_files(&worktree, &member.current_checkout.get()).await;
        member.current_checkout.set(self.main_checkout.clone());
        let is_removed = worktree.remove_if_merged().await.unwrap_or(false);
        let kept = (!is_removed).then(|| unmerged_notice(member.name(), &worktree.location()))?;
        self.bus.warn(kept.clone());
        Some(kept)
    }

    /// For a session that runs in a worktree itself.
    pub async fn add_own_written_files(&self) {
        if let Some(own) = &self.project.worktree {
            add_written_files(own, &self.main_checkout).await;
        }
    }

    /// At the user's request: the session's own worktree, or else the named one that was left behind.
    ///
    /// Its review waits for any turn that the lead has begun meanwhile, and that turn may wait for a merge. So it must
    /// not hold `merge_lock`. If another merge gets to a file first, the writer refuses that file.
    pub async fn merge_on_request(&self, name: Option<&str>) -> Result<String> {
        let lead = self.members.agent(&AgentId::lead())?;
        lead.idle().await;
        self.add_own_written_files().await;
        let left_behind = match name {
            Some(name) => Some(self.project.worktrees.open(name).await?),
            None => None,
        };
        let (worktree, checkout) = match (&left_behind, &self.project.worktree) {
            (Some(worktree), _) => (worktree, self.main_checkout.clone()),
            (None, Some(own)) => {
                let checkpoints = Checkpoints::open(&self.project.config, &own.origin().root, &self.session);
                (own, Checkout { paths: Arc::new(own.origin().clone()), checkpoints, is_isolated: false })
            }
            (None, None) => bail!("This session is not in a worktree. /agents lists those that agents left behind."),
        };
        match self
            .merge(worktree, &format!("The work in {}", worktree.name), &checkout, |proposal| lead.propose(proposal))
            .await?
        {
            MergeOutcome::Complete(_) | MergeOutcome::Empty
                if left_behind.is_some() && worktree.remove_if_merged().await? =>
            {
                Ok("Merged, and the worktree is removed.".to_owned())
            }
            MergeOutcome::Complete(_) => Ok("The changes were merged into your files.".to_owned()),
            MergeOutcome::Partial(_) => Ok("What you took is merged. The rest stays in the worktree.".to_owned()),
            MergeOutcome::Empty => Ok(NO_CHANGES.to_owned()),
            MergeOutcome::Refused(_) => {
                Ok("The merge did not go through, so the work stays in its worktree.".to_owned())
            }
            MergeOutcome::Conflict(files) => {
                worktree.merge_origin().await?;
                bail!(
                    "Nothing was merged, because of a conflict in {files}. It is marked in {}: resolve it there, then merge again.",
                    worktree.location()
                )
            }
        }
    }
}

pub(super) fn unmerged_notice(agent: &AgentId, location: &str) -> String {
    format!("Work of {agent} that is not merged is kept in {location}. /agents can merge it.")
}

/// Adds the files that edit tools wrote to git's index, even those that `.gitignore` excludes.
pub(super) async fn add_written_files(worktree: &Worktree, checkout: &Checkout) {
    let checkpoints = checkout.checkpoints.clone();
    let written = sys::blocking(move || checkpoints.written_by_tools()).await;
    // Git refuses a file of a repository within the worktree, and such a worktree is never removed.
    if let Err(error) = worktree.force_add(&written).await {
        tracing::warn!("{error:#}");
    }
}

/// The changes that merge the files under `from` into those under `to`, or else the names of those that conflict.
fn three_way(changed: Vec<(PathBuf, Node)>, from: &Path, to: &Path) -> Result<Result<Vec<FileChange>, String>> {
    let mut changes = Vec::new();
    let mut conflicts = Vec::new();
    for (path, mut base) in changed {
        let read = |root: &Path| {
            let node = workspace::read_node(&root.join(&path), MAX_MERGED_BYTES)
                .with_context(|| format!("cannot merge {}", path.display()))?;
            // Git knows no folders: what is in one has its own line in the list.
            anyhow::Ok(if matches!(node, Node::Folder { .. }) { Node::Absent } else { node })
        };
        let ours = read(to)?;
        let mut theirs = read(from)?;
        if let Node::File { mode: users, .. } = ours {
            // Git keeps only whether a file can be executed. The rest of the mode stays the user's.
            for node in [&mut base, &mut theirs] {
                if let Node::File { mode, .. } = node {
                    *mode = match (*mode & 0o100 != 0, users & 0o100 != 0) {
                        (true, false) => users | ((users & 0o444) >> 2),
                        (false, true) => users & !0o111,
                        _ => users,
                    };
                }
            }
        }
        match workspace::merge(&base, &ours, &theirs) {
            Some(merged) if merged == ours => {}
            Some(merged) => changes.push(FileChange { path: to.join(path), before: ours, after: merged, group: None }),
            None => conflicts.push(path),
        }
    }
    Ok(if conflicts.is_empty() { Ok(changes) } else { Err(listed(&conflicts)) })
}
