//! The model that writes digests and dreams, within the budget.

use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;

use crate::memory::Summarizer;
use crate::protocol::{Message, ModelName, ModelRequest, RequestMetrics, Spend};
use crate::provider::Models;
use crate::sys::lock;

/// More of one day would cost more and tell no more.
const MAX_INPUT_BYTES: u64 = 60_000;

pub struct DigestWriter {
    models: Arc<Models>,
    model: ModelName,
    /// In US dollars.
    budget: Option<f64>,
    metrics: Mutex<Vec<RequestMetrics>>,
}

impl DigestWriter {
    pub fn new(models: Arc<Models>, model: ModelName, budget: Option<f64>) -> Self {
        Self { models, model, budget, metrics: Mutex::default() }
    }

    pub fn spend(&self) -> Spend {
        let mut spend = Spend::default();
        lock(&self.metrics).iter().for_each(|metrics| spend.add(metrics));
        spend
    }

    pub(super) fn metrics(&self) -> Vec<RequestMetrics> {
        lock(&self.metrics).clone()
    }

    fn window(&self) -> u64 {
        self.models.context_window(&self.model)
    }
}

#[async_trait]
impl Summarizer for DigestWriter {
    /// A third of the window, at three bytes a token.
    fn max_input_bytes(&self) -> usize {
        self.window().min(MAX_INPUT_BYTES) as usize
    }

    async fn write(&self, instructions: &str, input: String) -> Result<String> {
        let is_affordable = |budget| self.spend().cost_usd().is_some_and(|spent| spent < budget);
        ensure!(self.budget.is_none_or(is_affordable), "the budget is used up");
        let request = ModelRequest {
            system: instructions.into(),
            messages: vec![Message::User { text: input.into(), images: Vec::new() }],
            effort: self.models.light_effort(&self.model),
            max_output: Some((self.window() / 4).min(8_000)),
            ..ModelRequest::default()
        };
        let reply = self.models.complete(&self.model, &request, &mut |_| {}).await;
        let reply = reply.map_err(|failure| anyhow!(failure.message))?;
        lock(&self.metrics).push(reply.metrics.clone());
        Ok(reply.text())
    }
}
