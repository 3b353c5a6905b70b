//! The life of a teammate: run turns, claim tasks, wait while idle, and finally shut down.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout};

use super::board::SharedTasks;
use super::mail::Mail;
use super::member::{Member, TurnOutcome};
use super::members::Members;
use super::merger::Merger;
use crate::protocol::{ApprovalSubject, MailKind, SessionId, TurnEnd};

/// How often an idle teammate looks for tasks that other processes have added.
const TASK_POLL_INTERVAL: Duration = Duration::from_secs(5);
const SHUTDOWN_APPROVED: &str = "it agreed to shut down";

pub struct Teammates {
    pub members: Arc<Members>,
    pub mail: Arc<Mail>,
    pub merger: Arc<Merger>,
    pub board: Arc<SharedTasks>,
    pub session: SessionId,
    /// One that has had nothing to do for this long retires.
    pub idle_timeout: Duration,
}

impl Teammates {
    pub fn supervise(self: &Arc<Self>, member: Arc<Member>) {
        member.wake_up(&self.members.workload);
        let teammates = self.clone();
        self.members.tasks.spawn(async move {
            let reason = member.stop_token.run_until_cancelled(teammates.work_until_retired(&member)).await;
            member.wake_up(&teammates.members.workload);
            if reason.is_some() || !teammates.members.closing.is_cancelled() {
                teammates.retire(&member, reason.unwrap_or("the user stopped it")).await;
            } else {
                teammates.members.stop(&member).await;
                teammates.merger.leave_worktree(&member).await;
                teammates.log_event(&member, "teammate.suspended", "the session closed");
            }
            member.end_work();
        });
    }

    /// Returns why it is time to retire.
    async fn work_until_retired(self: &Arc<Self>, member: &Arc<Member>) -> &'static str {
        let name = member.name();
        let parent = &member.roster_entry.parent;
        let mut last_turn = None;
        let mut idle_since = Instant::now();
        let mut is_idle = false;
        loop {
            member.clear_wake_up();
            let outcome = member.turn_outcome().await;
            let turn = member.agent.inspect(|state| state.turns.last().copied()).await.flatten();
            if std::mem::replace(&mut last_turn, turn) != turn {
                (idle_since, is_idle) = (Instant::now(), false);
                if outcome.end != TurnEnd::Done {
                    member.pause();
                }
            }
            if self.mail.mailboxes.has_approved(ApprovalSubject::Shutdown, Some(name), None, member.roster_entry.since)
            {
                return SHUTDOWN_APPROVED;
            }
            // One that has asked something goes on with the answer, not with another task.
            let is_waiting = self.mail.mailboxes.pending().iter().any(|request| request.from == *name);
            if !member.is_paused() && !is_waiting && self.board.take_next_task(member).await {
                continue;
            }
            if !std::mem::replace(&mut is_idle, true) {
                self.log_event(member, "teammate.idle", "it has nothing to do");
                let should_report = outcome.end != TurnEnd::Interrupted
                    && !self.mail.has_written(name, parent, outcome.at.unwrap_or(member.roster_entry.since));
                if should_report && !is_waiting {
                    self.report_idle(member, &outcome).await;
                    idle_since = Instant::now();
                }
            }
            let left =
                if is_waiting { TASK_POLL_INTERVAL } else { self.idle_timeout.saturating_sub(idle_since.elapsed()) };
            if left.is_zero() {
                return "it had nothing to do";
            }
            let _ = timeout(left.min(TASK_POLL_INTERVAL), member.wait_for_wake_up()).await;
        }
    }

    /// Brings back what it finished in a worktree that it was given, and tells its parent where things stand.
    async fn report_idle(self: &Arc<Self>, member: &Arc<Member>, outcome: &TurnOutcome) {
        let name = member.name();
        let parent = &member.roster_entry.parent;
        let was_paused = member.is_paused();
        let mut notes = vec![format!("{name} is idle. {}", outcome.report())];
        if member.roster_entry.worktree.is_some() && outcome.end == TurnEnd::Done {
            notes.extend(self.merger.merge_work(member).await);
        }
        if let Ok(Some(task)) = self.board.claimed_by(member).await {
            notes.push(format!("Task #{} is still in progress, until {name} completes it with TaskUpdate.", task.id));
        }
        let text = notes.join("\n\n");
        // Esc during the review must not wake the lead.
        if member.is_paused() && !was_paused {
            self.members.add_note(parent, name, &text);
        } else {
            self.mail.report(name, parent, MailKind::Message, &text).await;
        }
    }

    async fn retire(self: &Arc<Self>, member: &Arc<Member>, reason: &str) {
        let merged = if member.roster_entry.worktree.is_some() && reason == SHUTDOWN_APPROVED {
            member.stop_token.run_until_cancelled(self.merger.merge_work(member)).await.flatten()
        } else {
            None
        };
        self.members.stop(member).await;
        let notes = [
            Some(format!("{} has retired: {reason}.", member.name())),
            merged,
            self.merger.leave_worktree(member).await,
            self.board.release_task(member).await,
        ];
        self.mail.remove_agent(member.name()).await;
        self.log_event(member, "teammate.retired", reason);
        self.members.add_note(
            &member.roster_entry.parent,
            member.name(),
            &notes.into_iter().flatten().collect::<Vec<_>>().join(" "),
        );
        self.mail.refuse_requests_to(member.name()).await;
    }

    fn log_event(&self, member: &Member, event: &str, reason: &str) {
        self.mail
            .event_log
            .note(event, json!({ "teammate": member.name(), "reason": reason, "session": self.session }));
    }
}
