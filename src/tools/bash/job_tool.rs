//! The Job tool.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::foreground::add_note;
use super::job::{JobEntry, WaitEnd};
use super::{DEFAULT_TIMEOUT_MS, Jobs, MAX_TIMEOUT_MS};
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, Outcome, ToolCall, ToolSpec};
use crate::tools::Definition;
use crate::tools::{Arguments, Call, Output, Prepared, Scope, Tool, parse_arguments, spec_of};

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
    /// For a tty, sent after text in place of Enter: such as Down Enter, Escape or C-c
    keys: Option<String>,
    /// A regex that ends a wait early
    pattern: Option<String>,
    /// Of a wait, in ms
    timeout: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verb {
    List,
    Output,
    Input,
    Wait,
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
            "Lists background commands, reads one's new output or screen, sends it input, waits for it, or stops it.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, _scope: &Scope) -> Result<Prepared> {
        let Parameters { action, id, text, keys, pattern, timeout } = parse_arguments(arguments)?;
        let id = id.map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned));
        let is_given = |it: &Option<String>| it.as_ref().is_some_and(|it| !it.is_empty());
        ensure!(
            matches!(action, Verb::Input) || !(is_given(&text) || is_given(&keys)),
            "Only the action `input` sends text or keys."
        );
        ensure!(matches!(action, Verb::Wait) || !is_given(&pattern), "Only the action `wait` takes a pattern.");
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
                Prepared::run(format!("output of {id}"), Vec::new(), async move |call| {
                    Ok(report(&job, job.fresh_output(false), &call).await)
                })
            }
            Verb::Input => {
                let (job, id) = chosen()?;
                let (command, cwd) = job.command();
                let input = job.encode(text.as_deref(), keys.as_deref().filter(|keys| !keys.trim().is_empty()))?;
                let piped = piped_into(command, &job.lines_of(input.as_deref().unwrap_or_default()));
                let title = format!(
                    "input for {id}: {piped}{}",
                    keys.map(|keys| format!(" (keys: {keys})")).unwrap_or_default()
                );
                Prepared::run(title, vec![Effect::command(&piped, &cwd)], async move |call| {
                    job.send(input.as_deref()).await?;
                    Ok(match (job.request.has_terminal, input) {
                        (true, _) => report(&job, job.fresh_output(true), &call).await,
                        (false, Some(_)) => Output::plain(Outcome::Done, "Sent."),
                        (false, None) => Output::plain(Outcome::Done, "Its input is closed."),
                    })
                })
            }
            Verb::Wait => {
                let (job, id) = chosen()?;
                let pattern = pattern.filter(|pattern| !pattern.is_empty());
                let pattern = pattern.map(|pattern| RegexBuilder::new(&pattern).multi_line(true).build()).transpose();
                let pattern = pattern.context("The pattern is not a regular expression. Escape ( [ and the like")?;
                let millis = timeout.filter(|millis| *millis >= 1.0).map_or(DEFAULT_TIMEOUT_MS, |millis| millis as u64);
                let limit = Duration::from_millis(millis.min(MAX_TIMEOUT_MS));
                Prepared::run(format!("wait for {id}"), Vec::new(), async move |call: Call| {
                    let note = match call.cancel.run_until_cancelled(job.wait(pattern.as_ref(), limit)).await {
                        None => {
                            return Ok(Output::plain(
                                Outcome::Interrupted,
                                "The wait was interrupted. The job runs on.",
                            ));
                        }
                        Some(WaitEnd::Matched) => Some("The pattern has appeared.".to_owned()),
                        Some(WaitEnd::Ended) => pattern.map(|_| "It ended, and the pattern did not appear.".to_owned()),
                        Some(WaitEnd::TimedOut) => Some(format!("The wait timed out after {limit:?}.")),
                    };
                    let mut text = job.fresh_output(false);
                    note.iter().for_each(|note| add_note(&mut text, note));
                    Ok(report(&job, text, &call).await)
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

pub fn is_wait(call: &ToolCall) -> bool {
    &*call.name == JOB.traits.name && call.input.get("action").is_some_and(|action| action == "wait")
}

async fn report(job: &JobEntry, mut text: String, call: &Call) -> Output {
    job.note_secret_prompt(&mut text, call).await;
    Output::new(format!("Job {}: {}.", job.id, job.status()), text)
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
