//! The listings behind slash commands, and the acts that their rows offer.

use anyhow::{Context, Result};

use super::{Handle, cost};
use crate::context::compaction::Window;
use crate::context::usage_report;
use crate::protocol::{Act, Command, Input, Record, Report, Topic, When};
use crate::sys;

impl Handle {
    pub async fn report(&self, topic: Topic) -> Report {
        let (session, project) = (&self.0, &self.0.project);
        match topic {
            Topic::Agents => session.crew.agents_report(),
            Topic::Tasks => session.crew.tasks_report().await,
            Topic::Context => {
                let window = Window(session.lead.status().context_window);
                session.lead.outlook().await.map(|state| usage_report(&state, window)).unwrap_or_default()
            }
            Topic::Cost => {
                let folder = session.services.folder.clone();
                sys::blocking(move || cost::report(&folder)).await
            }
            Topic::Doctor => project.doctor(Some(&session.lead.status().model)).await,
            Topic::Hooks => project.hooks.report(),
            Topic::Jobs => session.services.jobs.report(),
            Topic::Mcp => project.knowledge.servers.report().await,
            Topic::Memory => project.memory.report().await,
            Topic::Sandbox => project.sandbox_report().await,
            Topic::Skills => project.knowledge.skills_report().await,
            Topic::Permissions => project.policy.report(),
        }
    }

    /// `text` is the offer's draft as the user left it. Returns a line that says what was done.
    pub async fn act(&self, act: Act, text: Option<String>) -> Result<String> {
        match act {
            Act::AddGrant { list } => self.0.project.add_grant(list, text).await,
            Act::RemoveGrant { grant } => self.0.project.remove_grant(grant).await,
            Act::AddRule { list } => {
                let rule =
                    text.filter(|text| !text.trim().is_empty()).context("Write a rule, such as Bash(make test).")?;
                let policy = self.0.project.policy.clone();
                sys::blocking(move || policy.add_rule(&list, &rule)).await
            }
            Act::RemoveRule { list, rule } => {
                let policy = self.0.project.policy.clone();
                sys::blocking(move || policy.remove_rule(&list, &rule)).await
            }
            Act::EditSummary => {
                self.0.lead.edit_summary(text.context("No summary was given.")?).await?;
                Ok("The summary is updated.".to_owned())
            }
            Act::Unpin { text } => {
                self.0.lead.record(Record::Unpinned { text });
                Ok("It is no longer pinned.".to_owned())
            }
            Act::Dream => self.0.memory.dream().await,
            Act::ChooseMemory { .. } | Act::EditFact { .. } | Act::Forget { .. } | Act::RevertDream { .. } => {
                self.0.project.memory.act(act, text).await
            }
            Act::ReconnectServer { name } => self.0.project.knowledge.reconnect(&name).await,
            Act::SignIn { name } => self.0.project.knowledge.sign_in(&name).await,
            Act::Merge { worktree } => {
                self.send(Command::Merge { worktree: Some(worktree) });
                Ok("Its changes are on their way to the review.".to_owned())
            }
            Act::MessageAgent { agent } => {
                let text = text.filter(|text| !text.trim().is_empty()).context("The message is empty.")?;
                self.0.crew.submit(&agent, Input::user(text), When::Steer).map(|()| format!("Sent to {agent}."))
            }
            Act::OpenTranscript { agent } => {
                Ok(format!("Its log is {}.", self.0.services.folder.log(&agent).display()))
            }
            Act::StopAgent { agent } => self.0.crew.dismiss(&agent).map(|()| format!("{agent} is stopping.")),
            Act::StopJob { id } => self.0.services.jobs.stop(&id).await,
        }
    }
}
