//! The life of a sub-agent: one task, one summary.

use std::sync::Arc;

use super::board::SharedTasks;
use super::mail::Mail;
use super::member::{Answer, Member};
use super::members::Members;
use super::merger::Merger;
use crate::protocol::{MailKind, Outcome, TurnEnd};
use crate::tools::Output;

pub struct SubAgents {
    pub members: Arc<Members>,
    pub mail: Arc<Mail>,
    pub merger: Arc<Merger>,
    pub board: Arc<SharedTasks>,
}

impl SubAgents {
    pub fn supervise_in_background(self: &Arc<Self>, member: Arc<Member>) {
        let (this, work) = (self.clone(), self.members.workload.begin());
        self.members.tasks.spawn(async move {
            let output = this.run_to_end(&member).await;
            if this.members.closing.is_cancelled() && output.outcome == Outcome::Interrupted {
                return;
            }
            let (name, parent, since) = (member.name(), &member.roster_entry.parent, member.roster_entry.since);
            if output.outcome == Outcome::Interrupted {
                this.members.mention(parent, name, &output.text);
            } else if !this.mail.has_written(name, parent, since) {
                this.mail.report(name, parent, MailKind::Message, &output.text).await;
            }
            this.mail.discharge(name).await;
            drop(work);
        });
    }

    /// Waits for its answer, brings its work back, and stops it.
    pub async fn run_to_end(self: &Arc<Self>, member: &Arc<Member>) -> Output {
        let finishing = async {
            let answer = member.answer().await;
            let merged = if answer.end == TurnEnd::Done { self.merger.merge_work(member).await } else { None };
            (answer, merged)
        };
        let (answer, merged) = match member.stop_token.run_until_cancelled(finishing).await {
            Some(finished) => finished,
            None => {
                member.agent.interrupt_and_wait().await;
                (Answer { end: TurnEnd::Interrupted, ..member.answer().await }, None)
            }
        };
        self.members.stop(member).await;
        self.board.sign_off(member.name()).await;
        let notes = [Some(answer.report()), merged, self.merger.leave_worktree(member).await];
        let outcome = match answer.end {
            TurnEnd::Done => Outcome::Done,
            TurnEnd::Interrupted => Outcome::Interrupted,
            _ => Outcome::Failed,
        };
        Output::plain(outcome, notes.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
    }
}
