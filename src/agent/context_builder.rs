//! Builds a request's context: the system prompt, the tool list, and the records of the context sources.

use std::sync::Arc;

use super::Profile;
use super::turn_context::{TurnContext, TurnExit};
use crate::config::Config;
use crate::context::{ContextQuery, Expansion, SystemPrompt};
use crate::policy::Policy;
use crate::protocol::{Live, Notice, Record};
use crate::provider::Models;
use crate::session::State;
use crate::sys::blocking;
use crate::sys::clock::Clock;
use crate::tools::{ModelFacts, ToolSet};

pub struct ContextBuilder {
    pub cx: Arc<TurnContext>,
    pub profile: Arc<Profile>,
    pub config: Arc<Config>,
    pub models: Arc<Models>,
    pub clock: Clock,
    pub policy: Arc<Policy>,
    /// Whether there is anybody to ask.
    pub is_attended: bool,
}

impl ContextBuilder {
    /// Determines the system prompt and the tools for this turn, and logs them if they are new.
    pub async fn offered_tools(&self) -> Result<ToolSet, TurnExit> {
        for notice in self.cx.unless_interrupted(self.models.probe(&self.cx.agent.status().model)).await? {
            self.cx.notice(notice).await?;
        }
        // The system prompt states the sandbox, so the self-test comes first.
        let runner = self.profile.runner.clone();
        self.cx.unless_interrupted(blocking(move || runner.prove())).await?;
        if let Some(warning) = self.profile.runner.take_warning() {
            self.cx.notice(Notice::warning(warning)).await?;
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
        let mut query = self.query(true).await?;
        if let Some(Record::Prefix { system, .. }) = records.first() {
            query.system = system.clone();
        }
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
        let status = self.cx.agent.status();
        let model = ModelFacts {
            profile: self.models.profile(&status.model),
            window: self.cx.window().0,
            can_search: self.models.can_search(&status.model),
        };
        let system = SystemPrompt {
            config: self.config.clone(),
            policy: self.policy.clone(),
            paths: self.cx.paths(),
            length: model.profile.prompt,
            agent_prompt: profile.child.as_ref().map(|child| child.instructions.as_str()),
            confinement: status.confinement,
            mode: self.cx.agent.mode(),
            is_attended: self.is_attended,
        };
        let both = async { tokio::join!(system.text(&logged_system, &self.clock), profile.toolbox.offer(model)) };
        let (system, tools) = self.cx.unless_interrupted(both).await?;
        let prefix = self.cx.redactor.redact_fields(Record::Prefix { system, tools: tools.specs.as_slice().into() });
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
            system: log.state().system.clone(),
            goal: log.state().goal.clone(),
            labels: log.state().history.labels.clone(),
            seen: log.state().seen.clone(),
            todos: log.state().todos.clone(),
            todo_age: log.state().todo_age,
            last_reply_at: log.state().last_reply_at,
        });
        query.await
    }
}
