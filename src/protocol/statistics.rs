//! What stored sessions add up to.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AgentId, Decision, ModelName, Outcome, Record, Reply, RequestMetrics, Spend, TurnEnd};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Statistics {
    pub models: BTreeMap<ModelName, ModelStatistics>,
    pub tools: BTreeMap<Arc<str>, ToolStatistics>,
    /// By what the user decided.
    pub approvals: Counts,
    /// The lead's turns, by how they ended.
    pub turns: Counts,
    /// Those of sub-agents and teammates.
    pub delegated_turns: Counts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModelStatistics {
    pub spend: Spend,
    pub duration: Histogram,
    pub first_token: Histogram,
    pub retries: u64,
    pub failovers: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ToolStatistics {
    pub outcomes: Counts,
    /// Of the calls that were not denied.
    pub duration: Histogram,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Counts(pub BTreeMap<Cow<'static, str>, u64>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Histogram {
    /// For each of [`Self::BOUNDS_MS`], how many took no longer.
    pub within: [u64; Histogram::BOUNDS_MS.len()],
    pub count: u64,
    pub sum_ms: u64,
}

impl Statistics {
    pub fn count(&mut self, agent: &AgentId, record: &Record) {
        match record {
            Record::Reply(Reply { metrics, .. }) | Record::Aside(metrics) => self.count_request(metrics),
            Record::Retried { model, fallback, .. } => {
                let model = self.models.entry(model.clone()).or_default();
                *(if fallback.is_some() { &mut model.failovers } else { &mut model.retries }) += 1;
            }
            Record::Result(result) => {
                let tool = self.tools.entry(result.tool.clone()).or_default();
                let outcome = match result.outcome {
                    Outcome::Done => "done",
                    Outcome::Failed => "failed",
                    Outcome::Denied => "denied",
                    Outcome::Interrupted => "interrupted",
                };
                tool.outcomes.add(outcome, 1);
                if result.outcome != Outcome::Denied {
                    tool.duration.observe(result.duration_ms);
                }
                match result.decision {
                    Some(Decision::Allowed) => self.approvals.add("allowed", 1),
                    Some(Decision::AllowedInPart) => self.approvals.add("allowed_in_part", 1),
                    Some(Decision::Denied) => self.approvals.add("denied", 1),
                    None => {}
                }
            }
            Record::TurnEnded { end } => {
                let outcome = match end {
                    TurnEnd::Done => "done",
                    TurnEnd::Interrupted => "interrupted",
                    TurnEnd::MaxTurns => "max_turns",
                    TurnEnd::MaxBudget => "max_budget",
                    TurnEnd::Failed { .. } => "failed",
                };
                (if agent.is_lead() { &mut self.turns } else { &mut self.delegated_turns }).add(outcome, 1);
            }
            _ => {}
        }
    }

    fn count_request(&mut self, metrics: &RequestMetrics) {
        let model = self.models.entry(metrics.model.clone()).or_default();
        model.spend.add(metrics);
        model.duration.observe(metrics.duration_ms);
        if let Some(millis) = metrics.first_token_ms {
            model.first_token.observe(millis);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (name, theirs) in &other.models {
            let ours = self.models.entry(name.clone()).or_default();
            ours.spend += theirs.spend;
            ours.duration.merge(&theirs.duration);
            ours.first_token.merge(&theirs.first_token);
            ours.retries += theirs.retries;
            ours.failovers += theirs.failovers;
        }
        for (name, theirs) in &other.tools {
            let ours = self.tools.entry(name.clone()).or_default();
            ours.outcomes.merge(&theirs.outcomes);
            ours.duration.merge(&theirs.duration);
        }
        self.approvals.merge(&other.approvals);
        self.turns.merge(&other.turns);
        self.delegated_turns.merge(&other.delegated_turns);
    }

    pub fn spend(&self) -> Spend {
        let mut total = Spend::default();
        self.models.values().for_each(|model| total += model.spend);
        total
    }
}

impl Counts {
    pub fn add(&mut self, name: impl Into<Cow<'static, str>>, count: u64) {
        *self.0.entry(name.into()).or_default() += count;
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, count)| self.add(name.clone(), *count));
    }
}

impl Histogram {
    pub const BOUNDS_MS: [u64; 14] =
        [5, 25, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 20_000, 40_000, 60_000, 120_000, 600_000];

    fn observe(&mut self, millis: u64) {
        let within = Self::BOUNDS_MS.map(|bound| u64::from(millis <= bound));
        self.merge(&Self { within, count: 1, sum_ms: millis });
    }

    fn merge(&mut self, other: &Self) {
        self.within.iter_mut().zip(other.within).for_each(|(ours, theirs)| *ours += theirs);
        self.count += other.count;
        self.sum_ms = self.sum_ms.saturating_add(other.sum_ms);
    }
}
