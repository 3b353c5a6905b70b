//! Keeps a turn going until the model has given its answer in the shape that the user asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use async_trait::async_trait;

use super::step::{Stopping, TurnStep};
use super::turn_context::{TurnContext, TurnExit};
use crate::protocol::{CallResult, Outcome, ToolCall, ToolKind};
use crate::tools::catalog;

const MAX_REMINDERS: u32 = 3;

pub struct AnswerCheck {
    pub cx: Arc<TurnContext>,
    pub has_answered: AtomicBool,
    pub reminders: AtomicU32,
}

#[async_trait]
impl TurnStep for AnswerCheck {
    async fn after_calls(&self, _: &[ToolCall], results: &[CallResult]) -> Result<(), TurnExit> {
        let is_answer =
            |it: &CallResult| it.outcome == Outcome::Done && catalog().traits(&it.tool).kind == ToolKind::Answer;
        self.has_answered.fetch_or(results.iter().any(is_answer), Ordering::Relaxed);
        Ok(())
    }

    async fn may_stop(&self, stopping: &Stopping) -> Result<bool, TurnExit> {
        if self.has_answered.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let tool = stopping.tools.specs.iter().find(|spec| catalog().traits(&spec.name).kind == ToolKind::Answer);
        let Some(tool) = tool.filter(|_| self.reminders.fetch_add(1, Ordering::Relaxed) < MAX_REMINDERS) else {
            return Err(TurnExit::failed(
                "The model gave no answer that fits --json-schema. Simplify the schema, or use another model.",
            ));
        };
        self.cx
            .add_context("answer missing", format!("Give your answer by calling {}.", tool.name))
            .await
            .map(|()| false)
    }
}
