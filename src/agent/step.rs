//! The points at which a feature can act on the turn loop, which knows none of them.

use async_trait::async_trait;

use super::turn_context::TurnExit;
use crate::protocol::{CallResult, Input, ToolCall};
use crate::tools::ToolSet;

#[async_trait]
pub trait TurnStep: Send + Sync {
    /// For each prompt of the user's, before it enters the history.
    async fn check_prompt(&self, _prompt: &str) -> Result<PromptCheck, TurnExit> {
        Ok(PromptCheck::default())
    }

    async fn before_request(&self) -> Result<(), TurnExit> {
        Ok(())
    }

    /// When all calls of a reply have their results.
    async fn after_calls(&self, _calls: &[ToolCall], _results: &[CallResult]) -> Result<(), TurnExit> {
        Ok(())
    }

    /// When the model has finished. `false` sends it back to work.
    async fn may_stop(&self, _stopping: &Stopping) -> Result<bool, TurnExit> {
        Ok(true)
    }

    /// When every step has let it stop.
    async fn after_stop(&self) -> Result<(), TurnExit> {
        Ok(())
    }
}

pub struct Stopping<'a> {
    pub tools: &'a ToolSet,
    /// Without one, sending the model back ends the turn at its limit.
    pub has_request_left: bool,
}

#[derive(Default)]
pub struct PromptCheck {
    /// For the user: why the prompt is not taken.
    pub refusal: Option<String>,
    /// Follows the prompt into the history.
    pub context: Vec<Input>,
}
