//! Slash commands that stand for a prompt, and what a skill changes for the rest of its turn.

use std::sync::Arc;

use super::worker::{Halt, Worker};
use crate::context::Expansion;
use crate::protocol::{Notice, Record, Terms};
use crate::sys::lock;

impl Worker {
    pub async fn expand_commands(&self, prompts: &[Arc<str>]) -> Result<(), Halt> {
        for prompt in prompts {
            for source in &self.profile.sources {
                if let Some(expansion) = self.unless_interrupted(source.expand(prompt)).await? {
                    let Expansion { input, terms } = expansion?;
                    self.commit(Record::Input { input, queued: None }).await?;
                    self.adopt(terms).await?;
                }
            }
        }
        Ok(())
    }

    pub async fn adopt(&self, Terms { allow, model, guards }: Terms) -> Result<(), Halt> {
        self.agent.guards.add_skill(&guards, &self.services.policy)?;
        lock(&self.lent).extend(allow);
        match model.map(|written| self.services.models.resolve(&written)) {
            None => Ok(()),
            Some(Ok(model)) => self.visit(|ledger| ledger.borrow_model(model)).await,
            Some(Err(error)) => self.notice(Notice::warning(format!("The skill's model is not used: {error:#}"))).await,
        }
    }
}
