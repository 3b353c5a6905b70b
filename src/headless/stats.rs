//! The totals and final result of a headless run.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use crate::protocol::{
    AgentId, Body, CallId, Event, Live, Outcome, Record, SessionInfo, Spend, Tone, ToolCall, TurnEnd,
};
use crate::view::AgentView;

#[derive(Default)]
pub struct RunStats {
    has_started: bool,
    /// Built from this run's events only, not from resumed history.
    agents: BTreeMap<AgentId, AgentView>,
    /// What a slash command printed, in place of an answer.
    pub report: Option<String>,
    /// The lead's model requests.
    pub requests: u32,
    pub denied: Vec<ToolCall>,
    pub end: Option<TurnEnd>,
    open_calls: HashMap<(AgentId, CallId), ToolCall>,
}

impl RunStats {
    pub fn record(&mut self, Event { agent, body }: &Event) {
        self.agents.entry(agent.clone()).or_default().apply(body, Instant::now());
        let record = match body {
            Body::Committed(entry) => &entry.record,
            Body::Live(Live::Notice(notice)) if notice.tone == Tone::Error => {
                return self.end = Some(TurnEnd::Failed { message: notice.text.clone() });
            }
            Body::Live(_) => return,
        };
        match record {
            Record::TurnStarted if agent.is_lead() => (self.has_started, self.end) = (true, None),
            Record::TurnEnded { end } if agent.is_lead() && self.has_started => self.end = Some(end.clone()),
            Record::Reply(reply) => {
                self.open_calls.extend(reply.calls().map(|call| ((agent.clone(), call.id.clone()), call.clone())));
                self.requests += u32::from(agent.is_lead());
            }
            Record::Result(result) => {
                let call = self.open_calls.remove(&(agent.clone(), result.call.clone()));
                self.denied.extend(call.filter(|_| result.outcome == Outcome::Denied));
            }
            _ => {}
        }
    }

    pub fn answer(&self) -> &str {
        let said = || self.agents.get(&AgentId::lead())?.history.final_answer();
        self.report.as_deref().or_else(said).unwrap_or_default()
    }

    pub fn spend(&self) -> Spend {
        let mut total = Spend::default();
        self.agents.values().for_each(|agent| total += agent.state.spend);
        total
    }

    /// Why the run failed, if it did.
    pub fn error_message(&self, session: &SessionInfo) -> Option<String> {
        Some(match &self.end {
            Some(TurnEnd::Done) => return None,
            Some(TurnEnd::Failed { message }) => message.clone(),
            Some(TurnEnd::MaxTurns) => {
                format!(
                    "Stopped at the limit of {} turns. Raise --max-turns, or go on with --continue.",
                    session.max_turns
                )
            }
            Some(TurnEnd::MaxBudget) => format!(
                "Stopped at the budget of ${}, having spent {}. Raise --max-budget-usd, or go on with --continue.",
                session.max_budget_usd.unwrap_or_default(),
                self.spend()
            ),
            Some(TurnEnd::Interrupted) | None => "Interrupted. Go on with --continue.".to_owned(),
        })
    }
}
