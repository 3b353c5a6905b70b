//! Takes each command to whoever carries it out.

mod comments;
mod overview;
mod revision;
mod widening;

use anyhow::Result;

use super::Handle;
use crate::agent::{Chore, Publisher};
use crate::protocol::{AgentId, Choose, Command, Live, Notice, Spend};
use crate::sys::lock;

impl Handle {
    /// Returns at once. A command that cannot be carried out is answered with a notice.
    pub fn send(&self, command: Command) {
        if let Err(error) = self.dispatch(command) {
            self.0.hub.live(&AgentId::lead(), Live::Notice(Notice::error(format!("{error:#}"))));
        }
    }

    fn dispatch(&self, command: Command) -> Result<()> {
        let (lead, crew, services) = (&self.0.lead, &self.0.crew, &self.0.services);
        match command {
            Command::Submit { agent, input, when } => {
                self.0.project.runner.warm_up();
                crew.submit(&agent, input, when)?;
            }
            Command::Withdraw { agent, queued } => crew.agent(&agent)?.withdraw(queued),
            Command::Interrupt { agent } => crew.interrupt(&agent),
            Command::Answer { ask, answer } => {
                self.log_comments(ask, &answer);
                services.asks.answer(ask, answer);
            }
            Command::Configure(Choose::Model(written)) => {
                let model = services.models.resolve(&written)?;
                lead.choose(|choice| choice.model = model);
            }
            Command::Configure(Choose::Effort(effort)) => lead.choose(move |choice| choice.effort = effort),
            Command::Configure(Choose::Mode(mode)) => {
                let mode = self.0.project.usable_mode(mode)?;
                lead.choose(move |choice| choice.mode = mode);
            }
            Command::Compact { focus } => lead.schedule(Chore::Compact { focus }),
            Command::Pin { text } => lead.pin(text)?,
            Command::Rewind { turn } => {
                crew.interrupt(&AgentId::lead());
                lead.schedule(Chore::Rewind { turn });
            }
            Command::Shell { command } => lead.schedule(Chore::Shell { command }),
            Command::Merge { worktree } => {
                let (crew, hub) = (crew.clone(), self.0.hub.clone());
                tokio::spawn(async move {
                    let merged = crew.merge_on_request(worktree.as_deref()).await;
                    let notice = merged.map_or_else(|error| Notice::error(format!("{error:#}")), Notice::info);
                    hub.live(&AgentId::lead(), Live::Notice(notice));
                });
            }
            Command::Background => services.jobs.move_to_background(),
            Command::RenewBudget => lock(&services.purse).this_run = Spend::default(),
        }
        Ok(())
    }
}
