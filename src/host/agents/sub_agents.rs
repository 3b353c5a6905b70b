//! The life of a sub-agent: one task, one summary.

use std::sync::Arc;

use super::board::SharedTasks;
use super::mail::Mail;
use super::member::{Member, TurnOutcome};
use super::members::Members;
use super::merger::Merger;
use crate::protocol::{MailKind, Outcome, RosterEntry, TurnEnd};
use crate::tools::Output;

pub struct SubAgents {
    pub members: Arc<Members>,
    pub mail: Arc<Mail>,
    pub merger: Arc<Merger>,
    pub board: Arc<SharedTasks>,
}

impl SubAgents {
    pub fn supervise_in_background(self: &Arc<Self>, member: Arc<Member>) {
        let sub_agents = self.clone();
        let work = self.members.workload.begin();
        self.members.tasks.spawn(async move {
            let output = sub_agents.run_to_end(&member).await;
            if sub_agents.members.closing.is_cancelled() && output.outcome == Outcome::Interrupted {
                return;
            }
            let name = member.name();
            let parent = &member.roster_entry.parent;
            let since = member.roster_entry.since;
            if output.outcome == Outcome::Interrupted {
                sub_agents.members.add_note(parent, name, &output.text);
            } else if !sub_agents.mail.has_written(name, parent, since) {
                sub_agents.mail.report(name, parent, MailKind::Message, &output.text).await;
            }
            sub_agents.mail.remove_agent(name).await;
            drop(work);
        });
    }

    /// Waits for its answer, brings its work back, and stops it.
    pub async fn run_to_end(self: &Arc<Self>, member: &Arc<Member>) -> Output {
        let finishing = async {
            let last_turn = member.turn_outcome().await;
            let merged = if last_turn.end == TurnEnd::Done { self.merger.merge_work(member).await } else { None };
            (last_turn, merged)
        };
        let (last_turn, merged) = match member.stop_token.run_until_cancelled(finishing).await {
            Some(finished) => finished,
            None => {
                member.agent.interrupt_and_wait().await;
                (TurnOutcome { end: TurnEnd::Interrupted, ..member.turn_outcome().await }, None)
            }
        };
        self.members.stop(member).await;
        self.board.release_claims(member.name()).await;
        let RosterEntry { name, agent_type, .. } = &member.roster_entry;
        let way_on = matches!(last_turn.end, TurnEnd::MaxTurns | TurnEnd::MaxBudget).then(|| {
            format!("To have it go on, call Agent with resume \"{name}\", subagent_type \"{agent_type}\" and a prompt.")
        });
        let notes = [Some(last_turn.report()), way_on, merged, self.merger.leave_worktree(member).await];
        let outcome = match last_turn.end {
            TurnEnd::Done => Outcome::Done,
            TurnEnd::Interrupted => Outcome::Interrupted,
            _ => Outcome::Failed,
        };
        Output::plain(outcome, notes.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
    }
}
