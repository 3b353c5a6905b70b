//! The listings behind slash commands, and the actions that their rows offer.

use anyhow::{Context, Result};

use super::session::Session;
use super::{cost, overview};
use crate::agent::Publisher;
use crate::context::compaction::ContextWindow;
use crate::context::usage_report;
use crate::protocol::{AgentId, Input, Live, Notice, Record, Report, ReportKind, RowAction, When};
use crate::sys;

pub async fn report(session: &Session, kind: ReportKind) -> Report {
    let project = &session.project;
    match kind {
        ReportKind::Agents => session.supervisor.agents_report(),
        ReportKind::Tasks => session.supervisor.tasks_report().await,
        ReportKind::Context => {
            let window = ContextWindow(session.lead.status().context_window);
            session.lead.next_state().await.map(|state| usage_report(&state, window)).unwrap_or_default()
        }
        ReportKind::Config => overview::config_report(session),
        ReportKind::Status => overview::status_report(session).await,
        ReportKind::Cost => {
            let folder = session.services.folder.clone();
            sys::blocking(move || cost::report(&folder)).await
        }
        ReportKind::Doctor => project.doctor(Some(&session.lead.status().model)).await,
        ReportKind::Hooks => project.hooks.report(),
        ReportKind::Jobs => session.services.jobs.report(),
        ReportKind::Mcp => project.extensions.servers.report().await,
        ReportKind::Memory => project.memory.report().await,
        ReportKind::Sandbox => project.sandbox_report().await,
        ReportKind::Skills => project.extensions.skills_report().await,
        ReportKind::Permissions => project.policy.report(),
    }
}

/// `text` is the offer's draft as the user left it. Returns a line that says what was done.
pub async fn act(session: &Session, act: RowAction, text: Option<String>) -> Result<String> {
    match act {
        RowAction::AddGrant { list } => session.project.add_grant(list, text).await,
        RowAction::RemoveGrant { grant } => session.project.remove_grant(grant).await,
        RowAction::AddRule { list } => {
            let rule = text.filter(|text| !text.trim().is_empty()).context("Write a rule, such as Bash(make test).")?;
            let policy = session.project.policy.clone();
            sys::blocking(move || policy.add_rule(&list, &rule)).await
        }
        RowAction::RemoveRule { list, rule } => {
            let policy = session.project.policy.clone();
            sys::blocking(move || policy.remove_rule(&list, &rule)).await
        }
        RowAction::EditSummary => {
            session.lead.edit_summary(text.context("No summary was given.")?).await?;
            Ok("The summary is updated.".to_owned())
        }
        RowAction::Unpin { text } => {
            session.lead.record(Record::Unpinned { text });
            Ok("It is no longer pinned.".to_owned())
        }
        RowAction::Dream => session.memory.dream().await,
        RowAction::ChooseMemory { .. }
        | RowAction::EditFact { .. }
        | RowAction::Forget { .. }
        | RowAction::RestoreFact { .. }
        | RowAction::RevertDream { .. } => session.project.memory.act(act, text).await,
        RowAction::ReconnectServer { name } => session.project.extensions.reconnect(&name).await,
        RowAction::SignIn { name } => session.project.extensions.sign_in(&name).await,
        RowAction::Merge { worktree } => {
            merge(session, Some(worktree));
            Ok("Its changes are on their way to the review.".to_owned())
        }
        RowAction::MessageAgent { agent } => {
            let text = text.filter(|text| !text.trim().is_empty()).context("The message is empty.")?;
            session
                .supervisor
                .members
                .submit(&agent, Input::user(text), When::Steer)
                .map(|()| format!("Sent to {agent}."))
        }
        RowAction::OpenTranscript { agent } => {
            Ok(format!("Its log is {}.", session.services.folder.log(&agent).display()))
        }
        RowAction::OpenTerminal { id } => Ok(format!("/terminal {id} in the interface gives you its keyboard.")),
        RowAction::StopAgent { agent } => {
            session.supervisor.members.request_stop(&agent).map(|()| format!("{agent} is stopping."))
        }
        RowAction::StopJob { id } => session.services.jobs.stop(&id).await,
    }
}

/// Returns at once, since the review may take long. A notice says how it ended.
pub fn merge(session: &Session, worktree: Option<String>) {
    let merger = session.supervisor.merger.clone();
    let bus = session.bus.clone();
    tokio::spawn(async move {
        let merged = merger.merge_on_request(worktree.as_deref()).await;
        let notice = merged.map_or_else(|error| Notice::error(format!("{error:#}")), Notice::info);
        bus.live(&AgentId::lead(), Live::Notice(notice));
    });
}
