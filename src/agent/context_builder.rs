//! Builds a request's context: the system prompt, the tool list, and the records of the context sources.

use std::sync::Arc;

use super::Profile;
use super::turn_context::{TurnContext, TurnExit};
use crate::config::Config;
use crate::context::{self, ContextQuery, Expansion};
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
    /// Determines the system prompt and the tools for this turn, and logs them if they are new.
    pub async fn offered_tools(&self) -> Result<ToolSet, TurnExit> {
        for notice in self.cx.unless_interrupted(self.models.probe(&self.cx.agent.status().model)).await? {
            self.cx.notice(notice).await?;
        }
        let (tools, prefix) = self.prefix().await?;
        if let Some(prefix) = prefix {
            self.cx.commit(prefix).await?;
        }
        Ok(tools)
    }

    pub async fn gather(&self, fresh: bool) -> Result<(), TurnExit> {
        let query = self.query(fresh).await?;
        for source in &self.profile.sources {
            for record in self.cx.unless_interrupted(source.gather(&query)).await? {
                self.cx.commit(record).await?;
            }
        }
        Ok(())
    }

    /// Lets each source expand a user's prompt, such as a slash command or a mention.
    pub async fn expand(&self, prompt: &str) -> Result<Vec<Expansion>, TurnExit> {
        let paths = self.cx.paths();
        let mut expansions = Vec::new();
        for source in &self.profile.sources {
            expansions.extend(self.cx.unless_interrupted(source.expand(prompt, &paths)).await??);
        }
        Ok(expansions)
    }

    /// The state that the next request starts from. It logs nothing, so that asking leaves no empty session behind.
    pub async fn next_state(&self) -> Result<State, TurnExit> {
        let state = self.cx.with_log(|log| log.state().clone()).await?;
        if !state.turns.is_empty() {
            return Ok(state);
        }
        let mut records = Vec::from_iter(self.prefix().await?.1);
        let query = self.query(true).await?;
        for source in &self.profile.sources {
            for record in source.gather(&query).await {
                match record {
                    Record::Notice(notice) => self.cx.live(Live::Notice(notice)),
                    record => records.push(record),
                }
            }
        }
        Ok(state.with_records(records))
    }

    /// The tools, and the entry to log if they or the system prompt have changed.
    async fn prefix(&self) -> Result<(ToolSet, Option<Record>), TurnExit> {
        let profile = &self.profile;
        let logged = self.cx.with_log(|log| {
            log.refresh_status();
            (log.state().system.clone(), log.state().tools.clone())
        });
        let (logged_system, logged_tools) = logged.await?;
        let instructions = profile.child.as_ref().map(|child| child.instructions.as_str());
        let paths = self.cx.paths();
        let system = context::system_prompt(&logged_system, &self.config.settings, instructions, &paths, &self.clock);
        let both = async { tokio::join!(system, profile.toolbox.offer(self.cx.window().0)) };
        let (system, tools) = self.cx.unless_interrupted(both).await?;
        let prefix = self.cx.redactor.redact_fields(Record::Prefix { system, tools: tools.specs.clone() });
        let is_new = prefix != Record::Prefix { system: logged_system, tools: logged_tools };
        Ok((tools, is_new.then_some(prefix)))
    }

    async fn query(&self, fresh: bool) -> Result<ContextQuery, TurnExit> {
        let agent = self.cx.id.clone();
        let paths = self.cx.paths();
        let mode = self.cx.agent.mode();
        let query = self.cx.with_log(move |log| ContextQuery {
            agent,
            paths,
            fresh,
            mode,
            labels: log.state().history.labels.clone(),
            seen: log.state().seen.clone(),
            todos: log.state().todos.clone(),
            todo_age: log.state().todo_age,
            last_reply_at: log.state().last_reply_at,
        });
        query.await
    }
}
