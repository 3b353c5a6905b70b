//! Recorded changes: showing them, taking them back, and telling the model that they were.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::Handle;
use crate::context::{ContextSource, Situation};
use crate::protocol::{Extent, FileDiff, Record, Restore, RestorePlan};
use crate::sys;
use crate::workspace::Checkpoints;

impl Handle {
    pub async fn changes(&self, extent: Extent) -> Result<Vec<FileDiff>> {
        let checkpoints = self.0.checkpoints.clone();
        sys::blocking(move || checkpoints.changes(extent)).await
    }

    pub async fn plan_restore(&self, restore: Restore) -> Result<RestorePlan> {
        let checkpoints = self.0.checkpoints.clone();
        sys::blocking(move || checkpoints.plan(&restore)).await
    }

    /// A whole turn cannot be taken back while one is running, since it would go on from files that are gone.
    pub async fn restore(&self, restore: Restore, leave_out: Vec<String>) -> Result<RestorePlan> {
        let is_part = matches!(restore, Restore::Part { .. });
        ensure!(is_part || !self.0.hub.is_busy(), "The agent is still working. Stop it with Esc first.");
        let checkpoints = self.0.checkpoints.clone();
        sys::blocking(move || checkpoints.restore(&restore, &leave_out)).await
    }
}

pub struct RestoreNews(pub Arc<Checkpoints>);

#[async_trait]
impl ContextSource for RestoreNews {
    async fn gather(&self, situation: &Situation) -> Vec<Record> {
        if !situation.agent.is_lead() {
            return Vec::new();
        }
        let checkpoints = self.0.clone();
        let news = sys::blocking(move || checkpoints.take_news()).await;
        news.into_iter().map(|news| Situation::say("changes taken back", news)).collect()
    }
}
