//! What a session has spent, children included, and the limit on that.

use std::sync::Mutex;
use std::time::Instant;

use super::limits::Allowance;
use crate::protocol::{RequestMetrics, Spend};
use crate::sys::lock;

pub struct Budget {
    limit_usd: Option<f64>,
    spent: Mutex<SessionSpend>,
    /// When the lead took up the user's latest prompt. The time limit of every agent counts from then.
    pub(super) prompt_started: Mutex<Instant>,
}

struct SessionSpend {
    total: Spend,
    /// Since the session was opened or its budget was renewed. This is what the limit applies to.
    this_run: Spend,
}

pub enum BudgetError {
    Spent,
    UnknownPrice,
}

impl Budget {
    pub fn new(limit_usd: Option<f64>, earlier: Spend) -> Self {
        Self {
            limit_usd,
            spent: Mutex::new(SessionSpend { total: earlier, this_run: Spend::default() }),
            prompt_started: Instant::now().into(),
        }
    }

    pub fn add(&self, metrics: &RequestMetrics) {
        let mut spent = lock(&self.spent);
        spent.total.add(metrics);
        spent.this_run.add(metrics);
    }

    /// For the log of a child that ran before the session was opened.
    pub fn add_earlier(&self, spend: Spend) {
        lock(&self.spent).total += spend;
    }

    pub fn renew(&self) {
        lock(&self.spent).this_run = Spend::default();
    }

    pub fn total(&self) -> Spend {
        lock(&self.spent).total
    }

    /// `None` if there is no limit.
    pub fn remaining_usd(&self) -> Option<f64> {
        self.limit_usd.map(|limit| limit - lock(&self.spent).this_run.priced_usd)
    }

    pub(super) fn allowance(&self) -> Option<Allowance> {
        Some(Allowance { limit: self.limit_usd?, left: self.remaining_usd()? })
    }

    pub fn check(&self) -> Result<(), BudgetError> {
        let Some(limit) = self.limit_usd else { return Ok(()) };
        match lock(&self.spent).this_run.cost_usd() {
            Some(spent) if spent < limit => Ok(()),
            Some(_) => Err(BudgetError::Spent),
            None => Err(BudgetError::UnknownPrice),
        }
    }
}
