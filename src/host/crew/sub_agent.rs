//! The life of a sub-agent: one task, one summary.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;

use super::Crew;
use super::member::{Answer, Member};
use crate::protocol::{AgentId, Input, Outcome, Record, TurnEnd};
use crate::team::Kind;
use crate::tools::{Assignment, Call, Output};

impl Crew {
    pub(super) async fn delegate(
        self: &Arc<Self>,
        parent: &AgentId,
        assignment: Assignment,
        call: Call,
    ) -> Result<Output> {
        // Only the lead is sure to be there still when a background agent reports.
        let lives_on = assignment.name.is_some() || (assignment.in_background && parent.is_lead());
        let enlisted = self.enlist(parent, assignment)?;
        let name = enlisted.name.clone();
        let member = self.start(enlisted.clone()).await?;
        if !lives_on {
            self.brief(&member);
            // On a task of its own, so that it is wound up properly even if this call is dropped.
            let (crew, dismissal) = (self.clone(), member.dismissal.clone());
            let mut work = self.minders.spawn(async move { crew.see_through(&member).await });
            let _dismissed_on_drop = dismissal.clone().drop_guard();
            if let Some(output) = call.cancel.run_until_cancelled(&mut work).await {
                return output.context("The sub-agent was lost.");
            }
            dismissal.cancel();
            return work.await.context("The sub-agent was lost.");
        }

        if let Err(error) = self.on_disk(|crew| crew.roster.enlist(enlisted)).await {
            self.stop(&member).await;
            return Err(error);
        }
        self.brief(&member);
        let text = if member.enlisted.teammate {
            let about = json!({ "teammate": name, "role": member.enlisted.role, "session": self.services.folder.id });
            self.chronicle.note("teammate.started", about);
            self.mind_teammate(member);
            format!("{name} has started. It reports by mail, which wakes you: end your reply rather than wait.")
        } else {
            self.mind_in_background(member);
            format!("{name} is at work in the background. Its summary comes by mail, which wakes you.")
        };
        Ok(Output::new(format!("{name} started"), text))
    }

    pub(super) fn mind_in_background(self: &Arc<Self>, member: Arc<Member>) {
        let (crew, shift) = (self.clone(), self.workload.begin());
        self.minders.spawn(async move {
            let output = crew.see_through(&member).await;
            if crew.closing.is_cancelled() && output.outcome == Outcome::Interrupted {
                return;
            }
            let (name, parent, since) = (member.name(), &member.enlisted.parent, member.enlisted.since);
            if output.outcome == Outcome::Interrupted {
                crew.mention(parent, name, &output.text);
            } else if !crew.has_written(name, parent, since) {
                crew.report(name, parent, Kind::Message, &output.text).await;
            }
            crew.discharge(name).await;
            drop(shift);
        });
    }

    /// Waits for its answer, brings its work back, and stops it.
    async fn see_through(self: &Arc<Self>, member: &Arc<Member>) -> Output {
        let finishing = async {
            let answer = member.answer().await;
            let merged = if answer.end == TurnEnd::Done { self.hand_in(member).await } else { None };
            (answer, merged)
        };
        let (answer, merged) = match member.dismissal.run_until_cancelled(finishing).await {
            Some(finished) => finished,
            None => {
                member.agent.settle().await;
                (Answer { end: TurnEnd::Interrupted, ..member.answer().await }, None)
            }
        };
        self.stop(member).await;
        self.sign_off(member.name()).await;
        let notes = [Some(answer.report()), merged, self.leave_worktree(member).await];
        let outcome = match answer.end {
            TurnEnd::Done => Outcome::Done,
            TurnEnd::Interrupted => Outcome::Interrupted,
            _ => Outcome::Failed,
        };
        Output::plain(outcome, notes.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
    }

    /// Tells an agent something about another without waking it.
    pub(super) fn mention(&self, reader: &AgentId, about: &AgentId, text: &str) {
        if let Ok(agent) = self.agent(reader) {
            agent.record(Record::Input { input: Input::context(format!("agent {about}"), text), queued: None });
        }
    }

    pub(super) async fn discharge(self: &Arc<Self>, name: &AgentId) {
        let name = name.clone();
        if let Err(error) = self.on_disk(move |crew| crew.roster.discharge(&name)).await {
            self.warn(format!("{error:#}"));
        }
    }
}
