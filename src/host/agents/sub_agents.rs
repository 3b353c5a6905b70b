//! The life of a sub-agent: one task, one summary.

use std::sync::Arc;

use super::board::SharedTasks;
use super::mail::Mail;
use super::member::{Answer, Member};
use super::members::Members;
use super::merger::Merger;
use crate::protocol::{LetterKind, Outcome, TurnEnd};
use crate::tools::Output;

pub struct SubAgents {
    pub members: Arc<Members>,
    pub mail: Arc<Mail>,
    pub merger: Arc<Merger>,
    pub board: Arc<SharedTasks>,
}

impl SubAgents {
    pub fn mind_in_background(self: &Arc<Self>, member: Arc<Member>) {
        let (this, shift) = (self.clone(), self.members.workload.begin());
        self.members.minders.spawn(async move {
            let output = this.see_through(&member).await;
            if this.members.closing.is_cancelled() && output.outcome == Outcome::Interrupted {
                return;
            }
            let (name, parent, since) = (member.name(), &member.enlisted.parent, member.enlisted.since);
            if output.outcome == Outcome::Interrupted {
                this.members.mention(parent, name, &output.text);
            } else if !this.mail.has_written(name, parent, since) {
                this.mail.report(name, parent, LetterKind::Message, &output.text).await;
            }
            this.mail.discharge(name).await;
            drop(shift);
        });
    }

    /// Waits for its answer, brings its work back, and stops it.
    pub async fn see_through(self: &Arc<Self>, member: &Arc<Member>) -> Output {
        let finishing = async {
            let answer = member.answer().await;
            let merged = if answer.end == TurnEnd::Done { self.merger.hand_in(member).await } else { None };
            (answer, merged)
        };
        let (answer, merged) = match member.dismissal.run_until_cancelled(finishing).await {
            Some(finished) => finished,
            None => {
                member.agent.settle().await;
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
