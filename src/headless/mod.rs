//! One prompt in; text or JSON out.

mod json;
mod stats;

use std::io::{self, Write};
use std::time::Instant;

use crate::client::{Client, Events};
use crate::protocol::{
    AgentId, Body, Cursor, Event, Input, Live, Outcome, Record, Report, ReportKind, Request, RequestError, Tone,
    TurnEnd, When,
};
use crate::sys::signals::StopSignals;
use crate::sys::text;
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

/// Runs the prompt to its end, closes the session, and returns the exit code.
pub async fn run(client: Client, prompt: String, format: Format) -> anyhow::Result<u8> {
    let mut signals = StopSignals::listen()?;
    let events = client.subscribe(Cursor::START).await?;
    let mut run = Run { events, client, format, stats: RunStats::default(), started: Instant::now() };
    run.skip_history();
    if let Err(error) = run.begin(prompt).await {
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
    let code = run.print_result()?;
    Ok(signalled.unwrap_or(code))
}

struct Run {
    client: Client,
    events: Events,
    format: Format,
    stats: RunStats,
    started: Instant,
}

impl Run {
    fn skip_history(&mut self) {
        while let Some(event) = self.events.try_next() {
            match &event.body {
                Body::Live(Live::CaughtUp) => break,
                Body::Live(Live::Notice(notice)) => print_stderr(&format!("longrein: {}", notice.text)),
                Body::Live(Live::Status(status)) if event.agent.is_lead() && self.format == Format::StreamJson => {
                    print_json(&json::init(self.client.session(), status));
                }
                _ => {}
            }
        }
    }

    /// Handles the few slash commands that work without a screen. Any other prompt, including a skill's command, goes
    /// to the agent.
    async fn begin(&mut self, prompt: String) -> Result<(), RequestError> {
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
                let input = Input::user(prompt);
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
        self.stats.record(event);
        let record = match &event.body {
            Body::Committed(entry) => &entry.record,
            Body::Live(Live::Notice(notice)) if notice.tone != Tone::Error => {
                return print_stderr(&format!("longrein: {}", notice.text));
            }
            Body::Live(_) => return,
        };
        if self.format == Format::StreamJson
            && let Some(message) = json::message(self.client.session(), &event.agent, record)
        {
            print_json(&message);
        }
        if let Record::Notice(notice) = record {
            print_stderr(&format!("longrein: {}", notice.text));
        } else if let Some(line) = progress(record) {
            let who = if event.agent.is_lead() { String::new() } else { format!("[{}] ", event.agent) };
            print_stderr(&format!("{who}{line}"));
        }
    }

    fn print_result(&self) -> io::Result<u8> {
        let error_message = self.stats.error_message(self.client.session());
        if let Some(error_message) = &error_message {
            print_stderr(&format!("longrein: {error_message}"));
        }
        let mut out = io::stdout().lock();
        match self.format {
            Format::Text if error_message.is_some() || self.stats.answer().is_empty() => {}
            Format::Text => writeln!(out, "{}", text::sanitize(self.stats.answer().trim_end()))?,
            Format::Json | Format::StreamJson => {
                writeln!(
                    out,
                    "{}",
                    json::result(self.client.session(), &self.stats, error_message.as_deref(), self.started)
                )?;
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
