//! What goes before the user's words: the system prompt, the tools, and what the context sources have to say.

use std::sync::Arc;

use super::Profile;
use super::turn_context::{Halt, TurnContext};
use crate::config::Config;
use crate::context::{self, Expansion, Situation};
use crate::protocol::{Live, Record};
use crate::provider::Models;
use crate::session::State;
use crate::sys::clock::Clock;
use crate::tools::ToolSet;

pub struct ContextBuilder {
    pub cx: Arc<TurnContext>,
    pub profile: Arc<Profile>,
    pub config: Arc<Config>,
    pub models: Arc<Models>,
    pub clock: Clock,
}

impl ContextBuilder {
    /// Settles the system prompt and the tools for this turn, and logs them if they are new.
    pub async fn offered_tools(&self) -> Result<ToolSet, Halt> {
        for notice in self.cx.unless_interrupted(self.models.probe(&self.cx.agent.status().model)).await? {
            self.cx.notice(notice).await?;
        }
        let (tools, prefix) = self.prefix().await?;
        if let Some(prefix) = prefix {
            self.cx.commit(prefix).await?;
        }
        Ok(tools)
    }

    pub async fn gather(&self, fresh: bool) -> Result<(), Halt> {
        let situation = self.situation(fresh).await?;
        for source in &self.profile.sources {
            for record in self.cx.unless_interrupted(source.gather(&situation)).await? {
                self.cx.commit(record).await?;
            }
        }
        Ok(())
    }

    /// What the sources make of a prompt of the user's.
    pub async fn expand(&self, prompt: &str) -> Result<Vec<Expansion>, Halt> {
        let places = self.cx.places();
        let mut expansions = Vec::new();
        for source in &self.profile.sources {
            expansions.extend(self.cx.unless_interrupted(source.expand(prompt, &places)).await??);
        }
        Ok(expansions)
    }

    /// The state that the next request starts from. It logs nothing, so that asking leaves no empty session behind.
    pub async fn next_state(&self) -> Result<State, Halt> {
        let state = self.cx.visit(|ledger| ledger.state().clone()).await?;
        if !state.turns.is_empty() {
            return Ok(state);
        }
        let mut records = Vec::from_iter(self.prefix().await?.1);
        let situation = self.situation(true).await?;
        for source in &self.profile.sources {
            for record in source.gather(&situation).await {
                match record {
                    Record::Notice(notice) => self.cx.live(Live::Notice(notice)),
                    record => records.push(record),
                }
            }
        }
        Ok(state.supposing(records))
    }

    /// The tools, and the entry to log if they or the system prompt have changed.
    async fn prefix(&self) -> Result<(ToolSet, Option<Record>), Halt> {
        let profile = &self.profile;
        let logged = self.cx.visit(|ledger| {
            ledger.refresh_status();
            (ledger.state().system.clone(), ledger.state().tools.clone())
        });
        let logged = logged.await?;
        let briefing = profile.child.as_ref().map(|child| child.briefing.as_str());
        let places = self.cx.places();
        let system = context::system_prompt(&logged.0, &self.config.settings, briefing, &places, &self.clock);
        let both = async { tokio::join!(system, profile.toolbox.offer(self.cx.window().0)) };
        let (system, tools) = self.cx.unless_interrupted(both).await?;
        let prefix = self.cx.keys.withhold_in(Record::Prefix { system, tools: tools.specs.clone() });
        let is_new = prefix != Record::Prefix { system: logged.0, tools: logged.1 };
        Ok((tools, is_new.then_some(prefix)))
    }

    async fn situation(&self, fresh: bool) -> Result<Situation, Halt> {
        let (agent, places, mode) = (self.cx.id.clone(), self.cx.places(), self.cx.agent.mode());
        let situation = self.cx.visit(move |ledger| Situation {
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
