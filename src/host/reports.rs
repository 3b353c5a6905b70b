//! The listings behind slash commands, and the acts that their rows offer.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::Handle;
use crate::context::compaction::Window;
use crate::context::usage_report;
use crate::protocol::{Act, AgentId, Command, Input, Meter, Record, Report, Row, Spend, Topic, When};
use crate::session::Folder;
use crate::sys;
use crate::sys::text::{compact_number, counted};

/// `/cost` lists this many of the last requests; the log has them all.
const LISTED_REQUESTS: usize = 200;

impl Handle {
    pub async fn report(&self, topic: Topic) -> Report {
        let (session, project) = (&self.0, &self.0.project);
        match topic {
            Topic::Agents => session.crew.agents_report(),
            Topic::Tasks => session.crew.tasks_report().await,
            Topic::Context => {
                let window = Window(session.lead.status().context_window);
                session.lead.inspect(move |state| usage_report(state, window)).await.unwrap_or_default()
            }
            Topic::Cost => {
                let folder = session.services.folder.clone();
                sys::blocking(move || cost_report(&folder)).await
            }
            Topic::Doctor => project.doctor(Some(&session.lead.status().model)).await,
            Topic::Hooks => project.hooks.report(),
            Topic::Jobs => session.services.jobs.report(),
            Topic::Mcp => project.knowledge.servers.report().await,
            Topic::Memory => project.memory.report().await,
            Topic::Skills => project.knowledge.skills_report().await,
            Topic::Permissions => project.policy.report(),
        }
    }

    /// `text` is the offer's draft as the user left it. Returns a line that says what was done.
    pub async fn act(&self, act: Act, text: Option<String>) -> Result<String> {
        match act {
            Act::EditSummary => {
                self.0.lead.edit_summary(text.context("No summary was given.")?).await?;
                Ok("The summary is updated.".to_owned())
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

fn cost_report(folder: &Folder) -> Report {
    let mut requests = Vec::new();
    for agent in folder.agents() {
        for entry in folder.entries(&agent).into_iter().flatten().map_while(Result::ok) {
            match entry.record {
                Record::Reply(reply) => requests.push((entry.at, agent.clone(), reply.meter)),
                Record::Aside(meter) => requests.push((entry.at, AgentId::new("summary"), meter)),
                _ => {}
            }
        }
    }
    requests.sort_by_key(|(at, ..)| *at);
    let (mut total, mut by_model) = (Spend::default(), BTreeMap::<_, Spend>::new());
    for (_, _, meter) in &requests {
        total.add(meter);
        by_model.entry(meter.model.to_string()).or_default().add(meter);
    }
    let mut rows = Vec::new();
    if !requests.is_empty() {
        rows.push(Row::new("Session", counted(requests.len(), "request"), describe(&total)));
    }
    rows.extend(by_model.iter().map(|(model, spend)| Row::new("By model", model, describe(spend))));
    let newest = requests.iter().enumerate().rev().take(LISTED_REQUESTS);
    rows.extend(newest.map(|(index, (_, agent, meter))| {
        let who = if agent.is_lead() { String::new() } else { format!(" {agent}") };
        Row::new("Requests, newest first", format!("#{}{who}", index + 1), describe_request(meter))
    }));
    Report { title: "Cost".to_owned(), rows, empty: "Nothing has been spent yet.".to_owned() }
}

fn describe(spend: &Spend) -> String {
    let (sent, received) = (compact_number(spend.usage.prompt()), compact_number(spend.usage.output));
    let cached = spend.usage.cache_read.saturating_mul(100) / spend.usage.prompt().max(1);
    format!("{spend} · {sent} in ({cached}% cached) · {received} out")
}

fn describe_request(meter: &Meter) -> String {
    let mut spend = Spend::default();
    spend.add(meter);
    let seconds = |ms: u64| format!("{:.1} s", ms as f64 / 1e3);
    let first = meter.first_token_ms.map(|ms| format!(", first token {}", seconds(ms))).unwrap_or_default();
    format!("{} · {}{first}", describe(&spend), seconds(meter.duration_ms))
}
