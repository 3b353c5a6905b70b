//! Takes each command to whoever carries it out.

use anyhow::{Context, Result, ensure};

use super::Handle;
use crate::agent::{Agent, Chore, Publisher};
use crate::protocol::{AgentId, Choose, Command, Confinement, Live, Mode, Notice, Record};

impl Handle {
    /// Returns at once. A command that cannot be carried out is answered with a notice.
    pub fn send(&self, command: Command) {
        if let Err(error) = self.dispatch(command) {
            self.0.hub.live(&AgentId::lead(), Live::Notice(Notice::error(format!("{error:#}"))));
        }
    }

    fn dispatch(&self, command: Command) -> Result<()> {
        let (lead, services) = (&self.0.lead, &self.0.services);
        match command {
            Command::Submit { agent, input, when } => {
                self.0.project.runner.warm_up();
                self.agent(&agent)?.submit(input, when);
            }
            Command::Withdraw { agent, queued } => self.agent(&agent)?.withdraw(queued),
            Command::Interrupt { agent } => self.agent(&agent)?.interrupt(),
            Command::Answer { ask, answer } => services.asks.answer(ask, answer),
            Command::Configure(Choose::Model(written)) => {
                let model = services.models.resolve(&written)?;
                lead.choose(|choice| choice.model = model);
            }
            Command::Configure(Choose::Effort(effort)) => lead.choose(move |choice| choice.effort = effort),
            Command::Configure(Choose::Mode(mode)) => {
                let possible = mode != Mode::Sandboxed || services.confinement == Confinement::Full;
                ensure!(possible, "The sandboxed mode needs the full sandbox. /doctor says why it is not in force.");
                lead.choose(move |choice| choice.mode = mode);
            }
            Command::Compact { focus } => lead.schedule(Chore::Compact { focus }),
            Command::Pin { text } => lead.record(Record::Pinned { text }),
            Command::Rewind { turn } => {
                lead.interrupt();
                lead.schedule(Chore::Rewind { turn });
            }
            Command::Shell { command } => lead.schedule(Chore::Shell { command }),
            Command::Background => services.jobs.move_to_background(),
        }
        Ok(())
    }

    fn agent(&self, id: &AgentId) -> Result<Agent> {
        id.is_lead().then(|| self.0.lead.clone()).with_context(|| format!("No agent is called {id}."))
    }
}
