//! What goes before the user's words: the system prompt, the tools, and what the context sources have to say.

use super::worker::{Halt, Worker};
use crate::context::{self, Situation};
use crate::protocol::{Live, Record};
use crate::session::State;
use crate::tools::ToolSet;

impl Worker {
    /// Settles the system prompt and the tools for this turn, and logs them if they are new.
    pub async fn equip(&self) -> Result<ToolSet, Halt> {
        for notice in self.unless_interrupted(self.services.models.probe(&self.agent.status().model)).await? {
            self.notice(notice).await?;
        }
        let (tools, prefix) = self.prefix().await?;
        if let Some(prefix) = prefix {
            self.commit(prefix).await?;
        }
        Ok(tools)
    }

    pub async fn gather_context(&self, fresh: bool) -> Result<(), Halt> {
        self.tell_of_background_hooks().await?;
        let situation = self.situation(fresh).await?;
        for source in &self.profile.sources {
            for record in self.unless_interrupted(source.gather(&situation)).await? {
                self.commit(record).await?;
            }
        }
        Ok(())
    }

    /// Logs nothing, so that a look leaves no session behind.
    pub async fn outlook(&self) -> Result<State, Halt> {
        let state = self.visit(|ledger| ledger.state().clone()).await?;
        if !state.turns.is_empty() {
            return Ok(state);
        }
        let (mut records, situation) = (Vec::from_iter(self.prefix().await?.1), self.situation(true).await?);
        for source in &self.profile.sources {
            for record in source.gather(&situation).await {
                match record {
                    Record::Notice(notice) => self.live(Live::Notice(notice)),
                    record => records.push(record),
                }
            }
        }
        Ok(state.supposing(records))
    }

    /// The tools, and the entry to log if they or the system prompt have changed.
    async fn prefix(&self) -> Result<(ToolSet, Option<Record>), Halt> {
        let (services, profile) = (&self.services, &self.profile);
        let logged = self.visit(|ledger| {
            ledger.refresh_status();
            (ledger.state().system.clone(), ledger.state().tools.clone())
        });
        let logged = logged.await?;
        let (briefing, places) = (profile.child.as_ref().map(|child| child.briefing.as_str()), self.places());
        let system = context::system_prompt(&logged.0, &services.config.settings, briefing, &places, &services.clock);
        let both = async { tokio::join!(system, profile.toolbox.offer(self.window().0)) };
        let (system, tools) = self.unless_interrupted(both).await?;
        let prefix = services.keys.withhold_in(Record::Prefix { system, tools: tools.specs.clone() });
        let is_new = prefix != Record::Prefix { system: logged.0, tools: logged.1 };
        Ok((tools, is_new.then_some(prefix)))
    }

    async fn situation(&self, fresh: bool) -> Result<Situation, Halt> {
        let (agent, places, mode) = (self.profile.id.clone(), self.places(), self.agent.mode());
        let situation = self.visit(move |ledger| Situation {
            agent,
            places,
            fresh,
            mode,
            labels: ledger.state().history.labels.clone(),
            seen: ledger.state().seen.clone(),
            todos: ledger.state().todos.clone(),
            todo_age: ledger.state().todo_age,
            last_reply_at: ledger.state().last_reply_at,
        });
        situation.await
    }
}
