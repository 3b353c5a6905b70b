//! The Job tool.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Jobs;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, Outcome, ToolSpec};
use crate::tools::Definition;
use crate::tools::{Arguments, Output, Prepared, Scope, Tool, parse_arguments, spec_of};

pub const JOB: Definition = Definition {
    traits: ToolTraits { kind: ToolKind::Execute, changes_state: true, ..ToolTraits::named("Job") },
    build: |services| Some(Arc::new(Job::new(services.jobs.clone()))),
};

pub struct Job {
    jobs: Arc<Jobs>,
}

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    action: Verb,
    /// Models write it as a number as often as a string, so both are read.
    #[schemars(with = "Option<String>", description = "From Bash")]
    id: Option<Value>,
    /// A line for its stdin; omit to close it
    text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    List,
    Output,
    Input,
    Stop,
}

impl Job {
    pub fn new(jobs: Arc<Jobs>) -> Self {
        Self { jobs }
    }
}

#[async_trait]
impl Tool for Job {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            JOB.traits.name,
            "List background commands, read one's new output, send it input, or stop it.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, _scope: &Scope) -> Result<Prepared> {
        let Parameters { action, id, text } = parse_arguments(arguments)?;
        let id = id.map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned));
        let chosen = || {
            let id = id.clone().context("Give the job's `id`. List the jobs to see their ids.")?;
            anyhow::Ok((self.jobs.find(&id)?, id))
        };
        Ok(match action {
            Verb::List => {
                let lines = self.jobs.lines();
                let text = if lines.is_empty() { "There are no jobs.".to_owned() } else { lines.join("\n") };
                Prepared::ready("list", Output::new(crate::sys::text::counted(lines.len(), "job"), text))
            }
            Verb::Output => {
                let (job, id) = chosen()?;
                Prepared::run(format!("output of {id}"), Vec::new(), move |_| async move {
                    let text = job.fresh_output();
                    Ok(Output::new(text.lines().last().unwrap_or_default().trim_matches(['[', ']']).to_owned(), text))
                })
            }
            Verb::Input => {
                let (job, id) = chosen()?;
                let (command, cwd) = job.command();
                let piped = piped_into(command, text.as_deref().unwrap_or_default());
                let title = format!("input for {id}: {piped}");
                Prepared::run(title, vec![Effect::command(&piped, &cwd)], move |_| async move {
                    job.send(text.as_deref()).await?;
                    Ok(Output::plain(Outcome::Done, if text.is_some() { "Sent." } else { "Its input is closed." }))
                })
            }
            Verb::Stop => {
                let jobs = self.jobs.clone();
                let (_, id) = chosen()?;
                Prepared::run(format!("stop {id}"), Vec::new(), move |_| async move {
                    Ok(Output::plain(Outcome::Done, jobs.stop(&id).await?))
                })
            }
        })
    }
}

/// Input for a shell or an interpreter is a command, so the gate is shown the pipeline that would do the same.
fn piped_into(command: &str, text: &str) -> String {
    let command = command.trim();
    let text = text.replace('\'', r"'\''");
    if command.contains([';', '&', '|', '\n']) {
        format!("echo '{text}' | {{ {command}\n}}")
    } else {
        format!("echo '{text}' | {command}")
    }
}
