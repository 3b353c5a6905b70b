//! The totals and final result of a headless run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use serde_json::Value;

use super::json;
use crate::protocol::{
    AgentId, Body, CallId, Event, Live, ModelName, Outcome, Record, Seq, SessionInfo, Source, Spend, Tone, ToolCall,
    ToolKind, ToolKinds, ToolView, TurnEnd,
};
use crate::view::AgentView;

#[derive(Default)]
pub struct RunStats {
    /// When the prompt was sent.
    pub started: Option<Instant>,
    has_started: bool,
    /// Built from this run's events only, not from resumed history.
    agents: BTreeMap<AgentId, AgentView>,
    /// What a slash command printed, in place of an answer.
    pub report: Option<String>,
    /// The lead's model requests.
    pub requests: u32,
    pub denied: Vec<ToolCall>,
    pub end: Option<TurnEnd>,
    pub api_ms: u64,
    pub by_model: BTreeMap<ModelName, Spend>,
    /// Of the lead's last reply.
    pub stop_reason: Option<&'static str>,
    pub structured_answer: Option<Value>,
    /// A model went on without the output of a call, since its service refused that.
    pub lacks_output: bool,
    results: HashSet<(AgentId, Seq)>,
    /// The call that started each other agent.
    pub parents: HashMap<AgentId, CallId>,
    open_calls: HashMap<(AgentId, CallId), ToolCall>,
}

impl RunStats {
    pub fn record(&mut self, Event { agent, body }: &Event, tools: &ToolKinds) {
        self.agents.entry(agent.clone()).or_default().apply(body, Instant::now());
        let entry = match body {
            Body::Committed(entry) => entry,
            Body::Live(Live::Notice(notice)) if notice.tone == Tone::Error => {
                return self.end = Some(TurnEnd::Failed { message: notice.text.clone() });
            }
            Body::Live(_) => return,
        };
        if let Record::Reply(crate::protocol::Reply { metrics, .. }) | Record::Aside(metrics) = &entry.record {
            self.api_ms += metrics.duration_ms;
            self.by_model.entry(metrics.model.clone()).or_default().add(metrics);
        }
        match &entry.record {
            Record::TurnStarted if agent.is_lead() => (self.has_started, self.end) = (true, None),
            Record::TurnEnded { end } if agent.is_lead() && self.has_started => self.end = Some(end.clone()),
            Record::Reply(reply) => {
                self.open_calls.extend(reply.calls().map(|call| ((agent.clone(), call.id.clone()), call.clone())));
                self.requests += u32::from(agent.is_lead());
                if agent.is_lead() {
                    self.stop_reason = json::stop_reason(reply);
                }
            }
            Record::Result(result) => {
                let call = self.open_calls.remove(&(agent.clone(), result.call.clone()));
                self.denied.extend(call.filter(|_| result.outcome == Outcome::Denied));
                self.results.insert((agent.clone(), entry.seq));
                if let (ToolKind::Answer, Outcome::Done, ToolView::Text { summary }) =
                    (tools.of(&result.tool), result.outcome, &result.view)
                {
                    self.structured_answer = summary.parse().ok();
                }
            }
            Record::Withheld { entries, .. } => {
                self.lacks_output |= entries.iter().any(|seq| self.results.contains(&(agent.clone(), *seq)));
            }
            Record::Input { input, .. } if !agent.is_lead() && input.source == Source::User => {
                let free = self.open_calls.values().filter(|call| !self.parents.values().any(|id| *id == call.id));
                let started_it =
                    |call: &&ToolCall| call.input.get("prompt").is_some_and(|prompt| *prompt == *input.text);
                let parent =
                    free.clone().find(started_it).or(free.clone().next()).map(|call| (agent.clone(), call.id.clone()));
                self.parents.extend(parent);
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
            Some(TurnEnd::Done) if self.lacks_output => {
                "The service refused a tool's output, so the model finished without seeing it. Check its work."
                    .to_owned()
            }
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
