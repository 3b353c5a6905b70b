//! The life of a teammate: work, look for more, rest, and in the end retire.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout};

use super::board::SharedTasks;
use super::mail::Mail;
use super::member::{Answer, Member};
use super::members::Members;
use super::merger::Merger;
use crate::protocol::{ApprovalSubject, MailKind, SessionId, TurnEnd};

/// How often a resting teammate looks for tasks that other processes have added.
const SCAN_EVERY: Duration = Duration::from_secs(5);
const AGREED: &str = "it agreed to shut down";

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
        let this = self.clone();
        self.members.tasks.spawn(async move {
            let reason = member.stop_token.run_until_cancelled(this.work_until_retired(&member)).await;
            member.wake_up(&this.members.workload);
            if reason.is_some() || !this.members.closing.is_cancelled() {
                this.retire(&member, reason.unwrap_or("the user stopped it")).await;
            } else {
                this.members.stop(&member).await;
                this.merger.leave_worktree(&member).await;
                this.note(&member, "teammate.suspended", "the session closed");
            }
            member.end_work();
        });
    }

    /// Returns why it is time to retire.
    async fn work_until_retired(self: &Arc<Self>, member: &Arc<Member>) -> &'static str {
        let (name, parent) = (member.name(), &member.roster_entry.parent);
        let (mut last_turn, mut idle_since, mut is_resting) = (None, Instant::now(), false);
        loop {
            member.clear_wake_up();
            let answer = member.answer().await;
            let turn = member.agent.inspect(|state| state.turns.last().copied()).await.flatten();
            if std::mem::replace(&mut last_turn, turn) != turn {
                (idle_since, is_resting) = (Instant::now(), false);
                if answer.end != TurnEnd::Done {
                    member.hold();
                }
            }
            if self.mail.post.has_approved(ApprovalSubject::Shutdown, Some(name), None, member.roster_entry.since) {
                return AGREED;
            }
            // One that has asked something goes on with the answer, not with another task.
            let is_waiting = self.mail.post.pending().iter().any(|request| request.from == *name);
            if !member.is_held() && !is_waiting && self.board.take_next_task(member).await {
                continue;
            }
            if !std::mem::replace(&mut is_resting, true) {
                self.note(member, "teammate.idle", "it has nothing to do");
                let is_news = answer.end != TurnEnd::Interrupted
                    && !self.mail.has_written(name, parent, answer.at.unwrap_or(member.roster_entry.since));
                if is_news && !is_waiting {
                    self.report_idle(member, &answer).await;
                    idle_since = Instant::now();
                }
            }
            let left = if is_waiting { SCAN_EVERY } else { self.idle_timeout.saturating_sub(idle_since.elapsed()) };
            if left.is_zero() {
                return "it had nothing to do";
            }
            let _ = timeout(left.min(SCAN_EVERY), member.rest()).await;
        }
    }

    /// Brings back what it finished in a worktree that it was given, and tells its parent where things stand.
    async fn report_idle(self: &Arc<Self>, member: &Arc<Member>, answer: &Answer) {
        let (name, parent, was_held) = (member.name(), &member.roster_entry.parent, member.is_held());
        let mut notes = vec![format!("{name} is idle. {}", answer.report())];
        if member.roster_entry.worktree.is_some() && answer.end == TurnEnd::Done {
            notes.extend(self.merger.merge_work(member).await);
        }
        if let Ok(Some(task)) = self.board.held_by(member).await {
            notes.push(format!("Task #{} is still in progress, until {name} completes it with TaskUpdate.", task.id));
        }
        let text = notes.join("\n\n");
        // Esc during the review must not wake the lead.
        if member.is_held() && !was_held {
            self.members.mention(parent, name, &text);
        } else {
            self.mail.report(name, parent, MailKind::Message, &text).await;
        }
    }

    async fn retire(self: &Arc<Self>, member: &Arc<Member>, reason: &str) {
        let merged = if member.roster_entry.worktree.is_some() && reason == AGREED {
            member.stop_token.run_until_cancelled(self.merger.merge_work(member)).await.flatten()
        } else {
            None
        };
        self.members.stop(member).await;
        let notes = [
            Some(format!("{} has retired: {reason}.", member.name())),
            merged,
            self.merger.leave_worktree(member).await,
            self.board.give_up_task(member).await,
        ];
        self.mail.discharge(member.name()).await;
        self.note(member, "teammate.retired", reason);
        self.members.mention(
            &member.roster_entry.parent,
            member.name(),
            &notes.into_iter().flatten().collect::<Vec<_>>().join(" "),
        );
        self.mail.refuse_requests_to(member.name()).await;
    }

    fn note(&self, member: &Member, event: &str, reason: &str) {
        self.mail
            .event_log
            .note(event, json!({ "teammate": member.name(), "reason": reason, "session": self.session }));
    }
}
