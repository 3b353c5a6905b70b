//! What a headless run adds up to.

use std::collections::HashMap;

use crate::config::Settings;
use crate::protocol::{AgentId, Body, CallId, Event, Live, Outcome, Record, Spend, Stop, Tone, ToolCall, TurnEnd};

#[derive(Default)]
pub struct Tally {
    has_started: bool,
    pub answer: String,
    /// The lead's model requests.
    pub requests: u32,
    pub spend: Spend,
    pub denied: Vec<ToolCall>,
    pub end: Option<TurnEnd>,
    open_calls: HashMap<(AgentId, CallId), ToolCall>,
    /// The last reply was cut off in its text, so the next one continues the answer.
    answer_goes_on: bool,
}

impl Tally {
    pub fn count(&mut self, Event { agent, body }: &Event) {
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
            Record::Aside(meter) => self.spend.add(meter),
            Record::Reply(reply) => {
                self.spend.add(&reply.meter);
                self.open_calls.extend(reply.calls().map(|call| ((agent.clone(), call.id.clone()), call.clone())));
                if agent.is_lead() {
                    self.requests += 1;
                    let is_cut =
                        matches!(reply.stop, Stop::OutputLimit | Stop::Paused) && reply.calls().next().is_none();
                    if !std::mem::replace(&mut self.answer_goes_on, is_cut) {
                        self.answer.clear();
                    }
                    self.answer += &reply.text();
                }
            }
            Record::Result(result) => {
                let call = self.open_calls.remove(&(agent.clone(), result.call.clone()));
                self.denied.extend(call.filter(|_| result.outcome == Outcome::Denied));
            }
            _ => {}
        }
    }

    /// Why the run failed, if it did.
    pub fn problem(&self, settings: &Settings) -> Option<String> {
        Some(match &self.end {
            Some(TurnEnd::Done) => return None,
            Some(TurnEnd::Failed { message }) => message.clone(),
            Some(TurnEnd::MaxTurns) => {
                format!(
                    "Stopped at the limit of {} turns. Raise --max-turns, or go on with --continue.",
                    settings.max_turns
                )
            }
            Some(TurnEnd::MaxBudget) => format!(
                "Stopped at the budget of ${}, having spent {}. Raise --max-budget-usd, or go on with --continue.",
                settings.max_budget_usd.unwrap_or_default(),
                self.spend
            ),
            Some(TurnEnd::Interrupted) | None => "Interrupted. Go on with --continue.".to_owned(),
        })
    }
}
