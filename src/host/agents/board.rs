//! Agents and the task board. A teammate's task has a worktree, from its claim until its work has come back.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::mail::Mail;
use super::member::Member;
use super::members::Members;
use super::merger::{MergeOutcome, Merger, NO_CHANGES, add_written_files};
use super::run_blocking;
use crate::agent::Publisher;
use crate::host::bus::EventBus;
use crate::protocol::{AgentId, Input, Live, MailKind, Mode, Outcome, Task, When, WorkStatus};
use crate::tasks::{Board, Listing, Update};
use crate::tools::names::TASK_UPDATE;
use crate::tools::{Call, Output};

pub struct SharedTasks {
    pub board: Board,
    pub bus: Arc<EventBus>,
    pub members: Arc<Members>,
    pub mail: Arc<Mail>,
    pub merger: Arc<Merger>,
    /// Whether a task gets a worktree.
    pub uses_worktrees: bool,
}

impl SharedTasks {
    pub async fn tasks(self: &Arc<Self>) -> Listing {
        run_blocking(self, |tasks| tasks.board.list()).await
    }

    pub async fn publish_board(self: &Arc<Self>) {
        let tasks = self.tasks().await.tasks;
        if self.bus.tasks()[..] != tasks[..] {
            self.bus.live(&AgentId::lead(), Live::Tasks(tasks.into()));
        }
    }

    /// Changes the board, shows it, and wakes idle teammates.
    pub async fn change_board<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&Board) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let changed = run_blocking(self, |tasks| change(&tasks.board)).await?;
        self.publish_board().await;
        self.members
            .all()
            .iter()
            .filter(|member| member.roster_entry.teammate)
            .for_each(|member| member.wake_up(&self.members.workload));
        Ok(changed)
    }

    pub async fn update_task(
        self: &Arc<Self>,
        actor: &AgentId,
        id: String,
        update: Update,
        call: Call,
    ) -> Result<Output> {
        let teammate = self.members.member(actor).ok().filter(|member| member.roster_entry.teammate);
        let planned = run_blocking(self, {
            let id = id.clone();
            let update = update.clone();
            let actor = actor.clone();
            move |tasks| tasks.board.check(&id, &update, actor.as_str())
        })
        .await?;
        let claimed = match &teammate {
            Some(member) => self.claimed_by(member).await?,
            None => None,
        };
        let is_own = claimed.as_ref().is_some_and(|claimed| claimed.id == planned.id);
        let is_claim = planned.status == WorkStatus::InProgress && planned.owner.as_deref() == Some(actor.as_str());
        let mut notes = Vec::new();
        if let Some(member) = &teammate {
            match claimed {
                Some(claimed) if is_claim && !is_own => {
                    bail!("You have task {} in progress. Complete it, or set it to pending, first.", claimed.id)
                }
                Some(claimed) if is_own && !is_claim => {
                    notes = self.finish_task(member, &claimed, planned.status, &call).await?
                }
                _ => ensure!(is_own || !is_claim || self.may_claim(member), "No task can be started in plan mode."),
            }
        }
        let name = actor.clone();
        let task = self.change_board(move |board| board.update(&id, &update, name.as_str())).await?;
        if let Some(member) = teammate.as_ref().filter(|_| is_claim && !is_own) {
            notes.extend(self.enter_task_worktree(member, &task).await?);
        }
        notes.insert(0, format!("Task #{} is now {}.", task.id, task.status_summary()));
        if task.status == WorkStatus::Completed {
            if let Some(path) = task.worktree.as_ref().filter(|path| !is_own && path.exists()) {
                notes.push(format!("Its earlier work in {} is not merged. /agents can merge it.", path.display()));
            }
            let freed = self
                .tasks()
                .await
                .tasks
                .into_iter()
                .filter(|other| other.depends_on.contains(&task.id) && other.blocked_by.is_empty());
            notes.extend(freed.map(|other| format!("Task #{} is unblocked.", other.id)));
        }
        Ok(Output::plain(Outcome::Done, notes.join("\n")))
    }

    /// Claims the next open task for an idle teammate, and gives it that to do. Returns whether there was one.
    pub async fn take_next_task(self: &Arc<Self>, member: &Arc<Member>) -> bool {
        let name = member.name().clone();
        let claiming = async {
            if !self.may_claim(member) || self.claimed_by(member).await?.is_some() {
                return Ok(false);
            }
            let claimed = run_blocking(self, move |tasks| tasks.board.claim_next(name.as_str())).await?;
            self.publish_board().await;
            let Some(task) = claimed else { return Ok(false) };
            member.wake_up(&self.members.workload);
            self.assign(member, &task, "is yours").await.map(|()| true)
        };
        claiming.await.unwrap_or_else(|error: anyhow::Error| self.pause_after_error(member, &error))
    }

    /// After a resume, puts a teammate back at the task that it had. Returns whether it had one.
    pub async fn return_to_task(self: &Arc<Self>, member: &Arc<Member>) -> bool {
        let returning = async {
            let Some(task) = self.claimed_by(member).await? else { return Ok(false) };
            self.assign(member, &task, "is still yours after an interruption; see how far it got").await.map(|()| true)
        };
        returning.await.unwrap_or_else(|error: anyhow::Error| self.pause_after_error(member, &error))
    }

    fn pause_after_error(self: &Arc<Self>, member: &Arc<Member>, error: &anyhow::Error) -> bool {
        member.pause();
        let text = format!("{} takes no tasks: {error:#}", member.name());
        self.bus.warn(text.clone());
        let tasks = self.clone();
        let member = member.clone();
        let work = self.members.workload.begin();
        self.members.tasks.spawn(async move {
            tasks.mail.report(member.name(), &member.roster_entry.parent, MailKind::Message, &text).await;
            drop(work);
        });
        false
    }

    fn may_claim(&self, member: &Member) -> bool {
        (member.tool_filter)(TASK_UPDATE) && self.members.lead.get().is_some_and(|lead| lead.mode() != Mode::Plan)
    }

    async fn assign(self: &Arc<Self>, member: &Member, task: &Task, how: &str) -> Result<()> {
        let location = self.enter_task_worktree(member, task).await?.unwrap_or_default();
        let Task { id, subject, description, .. } = task;
        let text = format!(
            "Task #{id} {how}: {subject}\n\n{description}\n\n{location} When it is done, set it to completed with TaskUpdate."
        );
        member.agent.submit(Input::user(text), When::Steer);
        // Esc found no turn to end while the worktree was being made.
        if member.is_paused() {
            member.agent.interrupt();
        }
        Ok(())
    }

    /// Moves a teammate into its task's worktree, and says so. If there can be none, the claim is given back.
    async fn enter_task_worktree(self: &Arc<Self>, member: &Member, task: &Task) -> Result<Option<String>> {
        if member.roster_entry.worktree.is_some() || !self.uses_worktrees {
            return Ok(None);
        }
        let worktree = match self.merger.open_worktree(&format!("task-{}", task.id)).await {
            Ok(worktree) => worktree,
            Err(error) => {
                self.release_task(member).await;
                bail!("{error:#} With agents.worktrees = false, teammates work in the user's own files.");
            }
        };
        let id = task.id.clone();
        let path = worktree.path.clone();
        self.change_board(move |board| board.set_worktree(&id, Some(path))).await?;
        let checkout = self.merger.checkout_in(&worktree);
        let note = format!(
            "You now work in {}, a git worktree of your own, where relative paths and commands lead.",
            checkout.paths.cwd.display()
        );
        member.current_checkout.set(checkout);
        *member.worktree.lock().await = Some(worktree);
        Ok(Some(note))
    }

    /// Ends a teammate's work on its task. It counts as completed only once that work has come back.
    async fn finish_task(
        self: &Arc<Self>,
        member: &Member,
        task: &Task,
        status: WorkStatus,
        call: &Call,
    ) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        // A review that holds the worktree is waiting for this very turn to end.
        let busy = "Your earlier work is waiting for its review. End your reply, and update the task afterwards.";
        if let Some(worktree) =
            member.worktree.try_lock().context(busy)?.as_ref().filter(|_| status == WorkStatus::Completed)
        {
            let title = format!("Task #{}: {}", task.id, task.subject);
            add_written_files(worktree, &member.current_checkout.get()).await;
            let _guard = self.merger.merge_lock.lock().await;
            match self
                .merger
                .merge(worktree, &title, &self.merger.main_checkout, |proposal| call.context.propose(proposal))
                .await?
            {
                MergeOutcome::Complete(report) | MergeOutcome::Partial(report) => notes.push(report),
                MergeOutcome::Empty => notes.push(NO_CHANGES.to_owned()),
                MergeOutcome::Refused(report) => {
                    bail!("The task is not completed, because its changes did not land. {report}")
                }
                MergeOutcome::Conflict(files) => {
                    worktree.merge_origin().await?;
                    self.bus.warn(format!("The work of {} conflicts with your files in {files}. Nothing was written; it is resolving that in its worktree.", member.name()));
                    bail!(
                        "The task is not completed: your changes conflict with the user's current files in {files}. Those are now merged into your worktree. Resolve the conflicts there, then complete the task again."
                    );
                }
            }
        }
        if member.roster_entry.worktree.is_none() && task.worktree.is_some() {
            match self.merger.leave_worktree(member).await {
                Some(kept) => notes.push(kept),
                None => self.forget_worktree(task).await?,
            }
            notes.push(format!("You are back in {}.", self.merger.main_checkout.paths.cwd.display()));
        }
        Ok(notes)
    }

    async fn forget_worktree(self: &Arc<Self>, task: &Task) -> Result<()> {
        let id = task.id.clone();
        self.change_board(move |board| board.set_worktree(&id, None)).await.map(drop)
    }

    /// Puts the task that a teammate holds back on the board, and says so.
    pub async fn release_task(self: &Arc<Self>, member: &Member) -> Option<String> {
        let task = self.claimed_by(member).await.ok()??;
        let name = member.name().clone();
        if task.worktree.as_ref().is_some_and(|path| !path.exists()) {
            self.forget_worktree(&task).await.ok()?;
        }
        let pending = Update { status: Some(WorkStatus::Pending), ..Update::default() };
        let task = self.change_board(move |board| board.update(&task.id, &pending, name.as_str())).await.ok()?;
        Some(format!("Task #{} is pending again.", task.id))
    }

    pub async fn release_claims(self: &Arc<Self>, actor: &AgentId) {
        let actor = actor.clone();
        if let Err(error) = run_blocking(self, move |tasks| tasks.board.release_claims(actor.as_str())).await {
            tracing::warn!("{error:#}");
        }
    }

    pub async fn claimed_by(self: &Arc<Self>, member: &Member) -> Result<Option<Task>> {
        let name = member.name().clone();
        run_blocking(self, move |tasks| tasks.board.claimed_by(name.as_str())).await
    }
}
