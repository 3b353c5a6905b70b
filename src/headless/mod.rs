//! One prompt in, or a program's conversation; text or JSON out.

mod approvals;
mod controls;
mod conversation;
mod json;
mod link;
mod opening;
mod partial;
mod stats;

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

pub use conversation::Driver;
pub use opening::Opening;
use serde_json::json;

use crate::client::{Client, Events};
use crate::protocol::{
    AgentId, Body, Cursor, Event, Input, Inventory, Live, ModelName, Outcome, Record, Report, ReportKind, Request,
    RequestError, Status, Tone, TurnEnd, When,
};
use crate::sys::signals::StopSignals;
use crate::sys::text;
use partial::PartialReply;
use stats::RunStats;

const PROGRESS_CHARS: usize = 240;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Only the final answer
    #[default]
    Text,
    /// One object, with the answer, the cost and what was denied
    Json,
    /// An object on a line for each message, ending with that of `json`
    StreamJson,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub format: Format,
    pub includes_partial_messages: bool,
    /// Each prompt is printed with its uuid.
    pub replays_prompts: bool,
}

/// Runs the prompt to its end, closes the session, and returns the exit code.
pub async fn run(client: Client, prompt: String, options: Options) -> anyhow::Result<u8> {
    let mut signals = StopSignals::listen()?;
    let mut run = Run::start(client, options).await?;
    run.announce().await?;
    if let Err(error) = run.begin(Input::user(prompt)).await {
        run.stats.end = Some(TurnEnd::Failed { message: error.message });
    }
    let signalled = tokio::select! {
        () = run.follow() => None,
        code = signals.next() => Some(code),
    };
    run.client.request(Request::End).await?;
    while let Some(event) = run.events.try_next() {
        run.handle_event(&event);
    }
    let code = run.print_result(None)?;
    Ok(signalled.unwrap_or(code))
}

struct Run {
    client: Client,
    events: Events,
    options: Options,
    stats: RunStats,
    /// The lead's.
    status: Option<Arc<Status>>,
    first_model: Option<ModelName>,
    partial: HashMap<AgentId, PartialReply>,
}

impl Run {
    /// Skips the history.
    async fn start(client: Client, options: Options) -> Result<Self, RequestError> {
        let mut events = client.subscribe(Cursor::START).await?;
        let mut status = None;
        while let Some(event) = events.try_next() {
            match event.body {
                Body::Live(Live::CaughtUp) => break,
                Body::Live(Live::Notice(notice)) => print_stderr(&format!("longrein: {}", notice.text)),
                Body::Live(Live::Status(of_lead)) if event.agent.is_lead() => status = Some(of_lead),
                _ => {}
            }
        }
        let first_model = status.as_ref().map(|status| status.model.clone());
        Ok(Self { client, events, options, stats: RunStats::default(), status, first_model, partial: HashMap::new() })
    }

    /// Starts the clock, and prints the line that precedes a prompt's messages.
    async fn announce(&mut self) -> Result<(), RequestError> {
        self.stats.started = Some(Instant::now());
        if let Some(status) = self.status.as_ref().filter(|_| self.options.format == Format::StreamJson) {
            let inventory: Box<Inventory> = self.client.call(Request::Inventory).await?;
            print_json(&json::init(self.client.session(), status, &inventory));
        }
        Ok(())
    }

    /// Handles the few slash commands that work without a screen. Any other prompt, including a skill's command, goes
    /// to the agent.
    async fn begin(&mut self, input: Input) -> Result<(), RequestError> {
        let prompt = input.text.clone();
        let (word, rest) = prompt.split_once(char::is_whitespace).unwrap_or((&prompt, ""));
        let topic = match (word, rest.trim()) {
            ("/cost", "") => ReportKind::Cost,
            ("/context", "") => ReportKind::Context,
            ("/compact", focus) => {
                self.stats.end = Some(TurnEnd::Done);
                return self
                    .client
                    .call(Request::Compact { focus: (!focus.is_empty()).then(|| focus.to_owned()) })
                    .await;
            }
            _ => {
                return self
                    .client
                    .call(Request::Submit { agent: AgentId::lead(), input, when: When::AfterTurn })
                    .await;
            }
        };
        let report: Report = self.client.call(Request::Report(topic)).await?;
        let lines: Vec<_> = report.rows.iter().map(|row| format!("{}: {}", row.label, row.value)).collect();
        self.stats.report = Some(if lines.is_empty() { report.empty } else { lines.join("\n") });
        self.stats.end = Some(TurnEnd::Done);
        Ok(())
    }

    /// Returns when all the agents are idle, or the lead has failed.
    async fn follow(&mut self) {
        let idle = self.client.request(Request::WaitUntilIdle);
        let reporting = async {
            while let Some(event) = self.events.next().await {
                self.handle_event(&event);
            }
        };
        tokio::select! {
            _ = idle => {}
            () = reporting => {}
        }
    }

    fn handle_event(&mut self, event: &Event) {
        self.stats.record(event, &self.client.session().tools);
        if self.options.format == Format::StreamJson {
            self.print_messages(event);
        }
        let record = match &event.body {
            Body::Committed(entry) => &entry.record,
            Body::Live(Live::Notice(notice)) if notice.tone != Tone::Error => {
                return print_stderr(&format!("longrein: {}", notice.text));
            }
            Body::Live(Live::Status(status)) if event.agent.is_lead() => return self.status = Some(status.clone()),
            Body::Live(_) => return,
        };
        if let Record::Notice(notice) = record {
            print_stderr(&format!("longrein: {}", notice.text));
        } else if let Some(line) = progress(record) {
            let who = if event.agent.is_lead() { String::new() } else { format!("[{}] ", event.agent) };
            print_stderr(&format!("{who}{line}"));
        }
    }

    fn print_messages(&mut self, Event { agent, body }: &Event) {
        let print = |line| print_json(&json::about(line, self.client.session(), agent, self.stats.parents.get(agent)));
        if self.options.includes_partial_messages {
            let model = self.status.as_ref().map(|status| &status.model);
            for event in self.partial.entry(agent.clone()).or_default().events(body, model) {
                print(json!({ "type": "stream_event", "event": event }));
            }
        }
        if let Body::Committed(entry) = body
            && let Some((kind, message)) = json::message(&entry.record)
        {
            print(json!({ "type": kind, "message": message }));
        }
    }

    /// `prompt` is the uuid of the message that it answers.
    fn print_result(&self, prompt: Option<&str>) -> io::Result<u8> {
        let error_message = self.stats.error_message(self.client.session());
        if let Some(error_message) = &error_message {
            print_stderr(&format!("longrein: {error_message}"));
        }
        let mut out = io::stdout().lock();
        match (self.options.format, &self.stats.structured_answer) {
            (Format::Text, _) if self.stats.end != Some(TurnEnd::Done) => {}
            (Format::Text, Some(answer)) => writeln!(out, "{}", text::sanitize(&answer.to_string()))?,
            (Format::Text, None) if self.stats.answer().is_empty() => {}
            (Format::Text, None) => writeln!(out, "{}", text::sanitize(self.stats.answer().trim_end()))?,
            (Format::Json | Format::StreamJson, _) => {
                let mut result = json::result(self.client.session(), &self.stats, error_message.as_deref());
                if let Some(prompt) = prompt {
                    result["user_message_uuid"] = prompt.into();
                }
                writeln!(out, "{result}")?;
            }
        }
        out.flush()?;
        Ok(error_message.is_some().into())
    }
}

fn progress(record: &Record) -> Option<String> {
    let brief = |text: &str| text::one_line(text, PROGRESS_CHARS);
    Some(match record {
        Record::CallStarted { tool, title, .. } => format!("· {tool} {}", brief(title)),
        Record::Result(result) if result.outcome == Outcome::Denied => {
            format!("! {}: {}", result.tool, brief(&result.text))
        }
        Record::Retried { model, cause, fallback: None } => format!("! {model}: {}; retrying", brief(cause)),
        Record::Retried { model, cause, fallback: Some(next) } => {
            format!("! {model}: {}; switching to {next}", brief(cause))
        }
        Record::Compacted { .. } => "· Compacted the conversation".to_owned(),
        _ => return None,
    })
}

/// Ignores write errors, so that a closed pipe does not abort the work. The final write reports them.
fn print_json(message: &serde_json::Value) {
    let _ = writeln!(io::stdout(), "{message}");
}

fn print_stderr(line: &str) {
    let _ = io::stderr().write_all(format!("{}\n", text::sanitize(line)).as_bytes());
}
