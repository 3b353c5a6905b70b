//! The points at which a feature can act on the turn loop, which knows none of them.

use async_trait::async_trait;

use super::turn_context::TurnExit;
use crate::protocol::Input;

#[async_trait]
pub trait TurnStep: Send + Sync {
    /// For each prompt of the user's, before it enters the history.
    async fn check_prompt(&self, _prompt: &str) -> Result<PromptCheck, TurnExit> {
        Ok(PromptCheck::default())
    }

    async fn before_request(&self) -> Result<(), TurnExit>;

    /// When the model has finished. `false` sends it back to work.
    async fn may_stop(&self) -> Result<bool, TurnExit> {
        Ok(true)
    }
}

#[derive(Default)]
pub struct PromptCheck {
    /// For the user: why the prompt is not taken.
    pub refusal: Option<String>,
    /// Follows the prompt into the history.
    pub context: Vec<Input>,
}
