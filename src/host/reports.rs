//! The listings behind slash commands, and the acts that their rows offer.

use anyhow::{Context, Result};

use super::session::Session;
use super::{cost, overview};
use crate::agent::Publisher;
use crate::context::compaction::Window;
use crate::context::usage_report;
use crate::protocol::{Act, AgentId, Input, Live, Notice, Record, Report, Topic, When};
use crate::sys;

pub async fn report(session: &Session, topic: Topic) -> Report {
    let project = &session.project;
    match topic {
        Topic::Agents => session.crew.agents_report(),
        Topic::Tasks => session.crew.tasks_report().await,
        Topic::Context => {
            let window = Window(session.lead.status().context_window);
            session.lead.next_state().await.map(|state| usage_report(&state, window)).unwrap_or_default()
        }
        Topic::Config => overview::config_report(session),
        Topic::Status => overview::status_report(session).await,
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
pub async fn act(session: &Session, act: Act, text: Option<String>) -> Result<String> {
    match act {
        Act::AddGrant { list } => session.project.add_grant(list, text).await,
        Act::RemoveGrant { grant } => session.project.remove_grant(grant).await,
        Act::AddRule { list } => {
            let rule = text.filter(|text| !text.trim().is_empty()).context("Write a rule, such as Bash(make test).")?;
            let policy = session.project.policy.clone();
            sys::blocking(move || policy.add_rule(&list, &rule)).await
        }
        Act::RemoveRule { list, rule } => {
            let policy = session.project.policy.clone();
            sys::blocking(move || policy.remove_rule(&list, &rule)).await
        }
        Act::EditSummary => {
            session.lead.edit_summary(text.context("No summary was given.")?).await?;
            Ok("The summary is updated.".to_owned())
        }
        Act::Unpin { text } => {
            session.lead.record(Record::Unpinned { text });
            Ok("It is no longer pinned.".to_owned())
        }
        Act::Dream => session.memory.dream().await,
        Act::ChooseMemory { .. } | Act::EditFact { .. } | Act::Forget { .. } | Act::RevertDream { .. } => {
            session.project.memory.act(act, text).await
        }
        Act::ReconnectServer { name } => session.project.knowledge.reconnect(&name).await,
        Act::SignIn { name } => session.project.knowledge.sign_in(&name).await,
        Act::Merge { worktree } => {
            merge(session, Some(worktree));
            Ok("Its changes are on their way to the review.".to_owned())
        }
        Act::MessageAgent { agent } => {
            let text = text.filter(|text| !text.trim().is_empty()).context("The message is empty.")?;
            session.crew.members.submit(&agent, Input::user(text), When::Steer).map(|()| format!("Sent to {agent}."))
        }
        Act::OpenTranscript { agent } => Ok(format!("Its log is {}.", session.services.folder.log(&agent).display())),
        Act::StopAgent { agent } => session.crew.members.dismiss(&agent).map(|()| format!("{agent} is stopping.")),
        Act::StopJob { id } => session.services.jobs.stop(&id).await,
    }
}

/// Returns at once, since the review may take long. A notice says how it ended.
pub fn merge(session: &Session, worktree: Option<String>) {
    let merger = session.crew.merger.clone();
    let hub = session.hub.clone();
    tokio::spawn(async move {
        let merged = merger.merge_on_request(worktree.as_deref()).await;
        let notice = merged.map_or_else(|error| Notice::error(format!("{error:#}")), Notice::info);
        hub.live(&AgentId::lead(), Live::Notice(notice));
    });
}
