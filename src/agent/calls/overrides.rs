//! What a skill changes for the rest of its turn: its guards, its allow rules, its model and its effort.

use std::sync::{Arc, Mutex};

use super::gate::Gate;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::protocol::{Notice, SkillOverrides};
use crate::provider::Models;
use crate::sys::lock;

pub struct Overrides {
    pub cx: Arc<TurnContext>,
    pub gate: Arc<Gate>,
    pub models: Arc<Models>,
    /// The commands of skills that have not run yet.
    pub commands: Mutex<Vec<String>>,
}

impl Overrides {
    pub async fn apply(
        &self,
        SkillOverrides { allow, model, effort, guards, commands }: SkillOverrides,
    ) -> Result<(), TurnExit> {
        self.cx.agent.guards.add_skill(&guards, &self.gate.policy)?;
        lock(&self.gate.skill_rules).extend(allow);
        lock(&self.commands).extend(commands);
        if let Some(effort) = effort {
            self.cx.with_log(move |log| log.use_skill_effort(effort)).await?;
        }
        match model.map(|written| self.models.resolve(&written)) {
            None => Ok(()),
            Some(Ok(model)) => self.cx.with_log(|log| log.use_skill_model(model)).await,
            Some(Err(error)) => {
                self.cx.notice(Notice::warning(format!("The skill's model is not used: {error:#}"))).await
            }
        }
    }
}
