//! One background job: spooling its output, its input, and waiting for it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::capture::{Capture, MAX_SHOWN_BYTES};
use super::execution::{CommandRequest, Execution, ExitReason};
use super::foreground::add_note;
use super::terminal::Terminal;
use crate::protocol::{Input, Row, RowAction, RowOption, RunningJob, Seq, Source, TerminalKey, TerminalScreen, Tone};
use crate::sys::process::STOP_TIMEOUT;
use crate::sys::{blocking, lock, text};
use crate::tools::{Call, ToolContext};
use crate::workspace::{Checkpoints, Origin, Watch};

/// How much output the message about a job's exit includes.
const EXIT_MESSAGE_BYTES: usize = 4_000;
/// Once a job has filled its spool it is read this slowly, so that an endless flood cannot keep a core busy.
const FLOOD_DELAY: Duration = Duration::from_millis(10);
const INPUT_TIMEOUT: Duration = Duration::from_secs(5);
/// No event says when a server starts to listen. So ports are polled after each output, and then at growing intervals
/// until the job has been silent for minutes.
const MIN_PORT_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PORT_POLL_INTERVAL: Duration = Duration::from_secs(120);
/// After keys, the screen is shown once it has been still this long, or at the latest after the timeout.
const SCREEN_IDLE_DELAY: Duration = Duration::from_millis(300);
const SCREEN_TIMEOUT: Duration = Duration::from_secs(3);
/// How much of the output that a wait has searched is searched again, for a match that it cut in two.
const SEARCH_OVERLAP_BYTES: u64 = 4 << 10;

/// Who is notified when a job's shell exits.
pub struct JobObservers {
    /// Receives the exit message.
    pub context: Option<Arc<dyn ToolContext>>,
    /// Records its changes for undo.
    pub watch: Option<(Watch, Arc<Checkpoints>)>,
    pub turn: Seq,
}

pub struct JobEntry {
    pub id: String,
    pub request: Arc<CommandRequest>,
    started: Instant,
    capture: Arc<Mutex<Capture>>,
    stdin: tokio::sync::Mutex<Option<pipe::Sender>>,
    state: Mutex<State>,
    pub stop: CancellationToken,
    pub over: CancellationToken,
    pub listed: watch::Sender<Vec<RunningJob>>,
    /// Rises with each piece of output, and when the shell has ended.
    version: watch::Sender<u64>,
    /// Has a receiver for each call that waits for the job. Such a call reports the end, in place of a message.
    waited_for: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    /// How far the model has read.
    read: u64,
    ports: Vec<u16>,
    /// Set if it ended by itself.
    exit_reason: Option<ExitReason>,
    /// What the model has typed at its terminal since the last Enter.
    typed: String,
    /// Where the output stood when the model last typed at its terminal.
    typed_at: Option<u64>,
    has_been_waited_for: bool,
    /// For the call that was waiting when it ended.
    exit_notes: Vec<String>,
}

pub enum WaitEnd {
    Ended,
    Matched,
    TimedOut,
}

impl JobEntry {
    pub fn new(id: String, execution: &mut Execution, listed: watch::Sender<Vec<RunningJob>>) -> Self {
        Self {
            id,
            request: execution.request.clone(),
            started: Instant::now(),
            capture: execution.capture.clone(),
            stdin: execution.stdin.take().into(),
            state: Mutex::new(State { read: lock(&execution.capture).total(), ..State::default() }),
            stop: CancellationToken::new(),
            over: CancellationToken::new(),
            listed,
            version: watch::Sender::new(1),
            waited_for: watch::Sender::new(()),
        }
    }

    pub async fn supervise(&self, execution: &mut Execution, observers: JobObservers) {
        self.follow(execution, |execution| execution.exit_reason().is_some()).await;
        if !self.stop.is_cancelled() && observers.context.is_some() {
            execution.drain_output().await;
        }
        let mut warnings = Vec::new();
        if let Some(context) = &observers.context {
            warnings = execution.warnings(&**context, &self.stop).await;
        }
        let mut leftovers = None;
        if let Some((watch, checkpoints)) = observers.watch {
            let goes_on = watch.is_reviewed() && !execution.is_over() && !self.stop.is_cancelled();
            let command = goes_on.then(|| self.request.command.clone());
            leftovers = blocking(move || {
                checkpoints.after_command(watch, observers.turn);
                command.map(|command| (checkpoints.watch(observers.turn, Origin::Server, Some(command)), checkpoints))
            })
            .await;
        }
        if let (Some(context), Some(exit_reason), false) =
            (observers.context, execution.exit_reason().cloned(), self.stop.is_cancelled())
        {
            if let Some(denial) = execution.denial() {
                let advice = "You are asked if it runs in the foreground";
                context.warn(format!("The sandbox blocked {} in job {}. {advice}.", denial.what, self.id)).await;
            }
            let notes = [exit_notes(execution), warnings].concat();
            let is_waited_for = self.waited_for.receiver_count() > 0;
            let message = (!is_waited_for).then(|| self.exit_message(&exit_reason, &notes));
            {
                let mut state = lock(&self.state);
                state.exit_reason = Some(exit_reason);
                state.exit_notes = if is_waited_for { notes } else { Vec::new() };
            }
            if execution.is_over() {
                self.over.cancel();
            }
            self.version.send_modify(|version| *version += 1);
            if let Some(message) = message {
                context.notify(Input::new(Source::Job { id: self.id.clone() }, message));
            }
        }
        if !self.stop.is_cancelled() {
            self.follow(execution, Execution::is_over).await;
        }
        if let Some((watch, checkpoints)) = leftovers {
            blocking(move || checkpoints.after_command(watch, observers.turn)).await;
        }
        // Closes the ports that nothing listens on any more.
        execution.process.publish().await;
    }

    /// Spools the output until the job is `done`, or has been stopped.
    async fn follow(&self, execution: &mut Execution, done: impl Fn(&Execution) -> bool) {
        let mut interval = MIN_PORT_POLL_INTERVAL;
        let mut next_poll = Instant::now() + MIN_PORT_POLL_INTERVAL;
        while !done(execution) {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => return execution.stop(STOP_TIMEOUT).await,
                () = sleep_until(next_poll), if interval <= MAX_PORT_POLL_INTERVAL => {
                    let ports = execution.process.publish().await;
                    self.set_ports(ports);
                    interval = interval.mul_f32(1.5);
                    next_poll = Instant::now() + interval;
                }
                () = execution.step() => {
                    self.version.send_modify(|version| *version += 1);
                    // A job that has been at it for a while is unlikely to be starting a server with each line.
                    interval = (self.started.elapsed() / 10).clamp(MIN_PORT_POLL_INTERVAL, STOP_TIMEOUT);
                    next_poll = next_poll.min(Instant::now() + interval);
                    if lock(&self.capture).overflows() {
                        sleep(FLOOD_DELAY).await;
                    }
                }
            }
        }
    }

    fn set_ports(&self, ports: Vec<u16>) {
        if std::mem::replace(&mut lock(&self.state).ports, ports.clone()) != ports {
            self.listed.send_modify(|jobs| {
                if let Some(listed) = jobs.iter_mut().find(|listed| listed.id == self.id) {
                    listed.ports = ports;
                }
            });
        }
    }

    fn exit_message(&self, exit_reason: &ExitReason, notes: &[String]) -> String {
        let mut capture = lock(&self.capture);
        let output = capture
            .terminal
            .as_mut()
            .and_then(|it| it.fresh_text(true))
            .unwrap_or_else(|| capture.since(0, EXIT_MESSAGE_BYTES));
        let mut exit_message = format!("Job {} ended with {exit_reason}: {}\n{output}", self.id, self.title());
        notes.iter().for_each(|note| add_note(&mut exit_message, note));
        exit_message
    }

    /// What it has printed since the last time that this was asked, or its screen, or the new part of that.
    pub fn fresh_output(&self, only_new: bool) -> String {
        let mut capture = lock(&self.capture);
        let read = std::mem::replace(&mut lock(&self.state).read, capture.total());
        let screen = capture.terminal.as_mut().and_then(|it| it.fresh_text(only_new));
        let mut fresh = screen.unwrap_or_else(|| capture.since(read, MAX_SHOWN_BYTES));
        if fresh.is_empty() {
            add_note(&mut fresh, "No new output.");
        } else if capture.total() - read > MAX_SHOWN_BYTES as u64 {
            add_note(&mut fresh, &capture.location_note());
        }
        let exit_notes = std::mem::take(&mut lock(&self.state).exit_notes);
        exit_notes.iter().for_each(|note| add_note(&mut fresh, note));
        add_note(&mut fresh, &format!("Job {}: {}.", self.id, self.status()));
        fresh
    }

    /// A pattern is looked for in the output that the model has not read, and on the screen. The first wait also looks
    /// at what it has, since a server is often ready by then. After keys, only what follows their echo counts.
    pub async fn wait(&self, pattern: Option<&Regex>, limit: Duration) -> WaitEnd {
        let _waiting = self.waited_for.subscribe();
        let mut versions = self.version.subscribe();
        let (start, typed_at) = {
            let mut state = lock(&self.state);
            let unread = if std::mem::replace(&mut state.has_been_waited_for, true) { state.read } else { 0 };
            (state.typed_at.unwrap_or(unread), state.typed_at.take())
        };
        let mut from = start;
        let mut is_shown = |pattern: &Regex| {
            let mut capture = lock(&self.capture);
            let output = capture.all_since(from);
            // The first line is an echo, or the end of one that has been searched.
            let skips_a_line = typed_at.is_some() || from > start;
            let output = if skips_a_line { output.split_once('\n').map_or("", |(_, rest)| rest) } else { &output };
            from = capture.total().saturating_sub(SEARCH_OVERLAP_BYTES).max(start);
            let screen = capture.terminal.as_mut().filter(|it| typed_at.is_none() || it.is_full_screen());
            pattern.is_match(output) || screen.is_some_and(|it| pattern.is_match(&it.text()))
        };
        let waiting = async {
            loop {
                if pattern.is_some_and(&mut is_shown) {
                    return WaitEnd::Matched;
                }
                if self.has_ended() {
                    return WaitEnd::Ended;
                }
                self.over.run_until_cancelled(versions.changed()).await;
            }
        };
        timeout(limit, waiting).await.unwrap_or(WaitEnd::TimedOut)
    }

    /// What the model's input comes to. At a terminal, `keys` follow the text in place of Enter. `None` closes a pipe.
    pub fn encode(&self, text: Option<&str>, keys: Option<&str>) -> Result<Option<String>> {
        let text = text.map(|text| text.strip_suffix('\n').unwrap_or(text));
        let capture = lock(&self.capture);
        let Some(terminal) = &capture.terminal else {
            ensure!(keys.is_none(), "Job {} has no terminal, so it takes no keys. Send `text`, or use `tty`.", self.id);
            return Ok(text.map(|text| format!("{text}\n")));
        };
        let keys = keys.unwrap_or(if text.is_some() { "Enter" } else { "C-d" });
        let keys: String = keys.split_whitespace().map(|name| terminal.key(name)).collect::<Result<_>>()?;
        Ok(Some(text.unwrap_or_default().replace('\n', "\r") + &keys))
    }

    /// The lines that `input` makes or completes, which is what the gate judges.
    pub fn lines_of(&self, input: &str) -> String {
        let typed = format!("{}{input}", lock(&self.state).typed).replace('\r', "\n");
        text::sanitize(typed.strip_suffix('\n').unwrap_or(&typed)).into_owned()
    }

    /// `None` closes the input. With a terminal, it returns once the screen has settled.
    pub async fn send(&self, input: Option<&str>) -> Result<()> {
        let id = &self.id;
        let mut stdin = self.stdin.lock().await;
        let Some(pipe) = stdin.as_mut().filter(|_| self.is_running()) else {
            bail!(
                "Job {id} takes no input. Only a running job that was started with `run_in_background` or `tty` does."
            );
        };
        let Some(input) = input else {
            *stdin = None;
            return Ok(());
        };
        if self.request.has_terminal {
            let position = lock(&self.capture).total();
            lock(&self.state).typed_at = Some(position);
        }
        let mut versions = self.version.subscribe();
        let written = timeout(INPUT_TIMEOUT, pipe.write_all(input.as_bytes())).await;
        ensure!(matches!(written, Ok(Ok(()))), "Job {id} is not reading its input. Look at its output, or stop it.");
        if self.request.has_terminal {
            let _waiting = self.waited_for.subscribe();
            let unfinished = self.lines_of(&format!("{input}\r")).rsplit('\n').next().unwrap_or_default().to_owned();
            lock(&self.state).typed = unfinished;
            let settling =
                async { while !self.has_ended() && timeout(SCREEN_IDLE_DELAY, versions.changed()).await.is_ok() {} };
            let _ = timeout(SCREEN_TIMEOUT, settling).await;
        }
        Ok(())
    }

    /// If it waits for a password, tells the user how to type it, and the model to leave that to them.
    pub async fn note_secret_prompt(&self, text: &mut String, call: &Call) {
        if !self.has_ended() && lock(&self.capture).terminal.as_ref().is_some_and(Terminal::reads_a_secret) {
            let id = &self.id;
            add_note(
                text,
                &format!("It seems to ask for a secret. Ask the user to type it with /terminal {id}, then wait."),
            );
            call.context
                .warn(format!("Job {id} seems to ask for a password. /terminal {id} gives you its keyboard."))
                .await;
        }
    }

    pub async fn screen(&self, after: u64) -> Result<TerminalScreen> {
        let mut versions = self.version.subscribe();
        self.over.run_until_cancelled(async { drop(versions.wait_for(|version| *version > after).await) }).await;
        let capture = lock(&self.capture);
        let terminal = capture.terminal.as_ref().with_context(|| format!("Job {} has no terminal.", self.id))?;
        Ok(TerminalScreen {
            job: self.id.clone(),
            title: self.title(),
            version: *self.version.borrow(),
            rows: terminal.rows(),
            cursor: terminal.cursor(),
            is_running: self.is_running(),
        })
    }

    pub fn type_key(&self, key: TerminalKey) -> Result<()> {
        let capture = lock(&self.capture);
        let terminal = capture.terminal.as_ref().with_context(|| format!("Job {} has no terminal.", self.id))?;
        let sent = match key {
            TerminalKey::Text(text) => text.replace('\n', "\r"),
            TerminalKey::Named(name) => terminal.key(&name)?,
        };
        terminal.write(&sent).with_context(|| format!("Job {} did not take all of that", self.id))
    }

    /// Whether its shell has, whatever that left running.
    fn has_ended(&self) -> bool {
        !self.is_running() || lock(&self.state).exit_reason.is_some()
    }

    pub fn command(&self) -> (&str, PathBuf) {
        (&self.request.command, self.request.cwd.clone())
    }

    pub fn is_running(&self) -> bool {
        !self.over.is_cancelled()
    }

    pub fn title(&self) -> String {
        text::one_line(&self.request.command, 120)
    }

    pub fn status(&self) -> String {
        let state = lock(&self.state);
        match &state.exit_reason {
            _ if self.is_running() => {
                let seconds = self.started.elapsed().as_secs();
                let age = if seconds < 120 { format!("{seconds} s") } else { format!("{} min", seconds / 60) };
                let ports: Vec<_> = state.ports.iter().map(|port| format!(", localhost:{port}")).collect();
                format!("running for {age}{}", ports.concat())
            }
            Some(exit_reason) => format!("ended with {exit_reason}"),
            None if self.stop.is_cancelled() => "stopped".to_owned(),
            None => "ended".to_owned(),
        }
    }

    pub fn line(&self) -> String {
        format!("Job {} ({}): {}", self.id, self.status(), self.title())
    }

    pub fn row(&self) -> Row {
        let act = RowAction::StopJob { id: self.id.clone() };
        let stop = self.is_running().then(|| RowOption { key: 'x', label: "stop".to_owned(), draft: None, act });
        let act = RowAction::OpenTerminal { id: self.id.clone() };
        let has_keyboard = self.is_running() && self.request.has_terminal;
        let keyboard =
            has_keyboard.then(|| RowOption { key: 't', label: "take the keyboard".to_owned(), draft: None, act });
        let tone = match lock(&self.state).exit_reason {
            _ if self.is_running() => Tone::Good,
            None | Some(ExitReason::Exited(0)) => Tone::Plain,
            Some(_) => Tone::Error,
        };
        let detail = format!(
            "$ {}\n{}",
            text::sanitize(&self.request.command),
            lock(&self.capture).since(0, EXIT_MESSAGE_BYTES)
        );
        let row = Row::new("", format!("{} {}", self.id, text::one_line(&self.request.command, 40)), self.status());
        Row { tone, detail: Some(detail), offers: keyboard.into_iter().chain(stop).collect(), ..row }
    }
}

fn exit_notes(execution: &Execution) -> Vec<String> {
    let advice = "To have the user asked about it, run the command in the foreground";
    let blocked = execution.denial().map(|denial| format!("The sandbox blocked {}. {advice}.", denial.what));
    blocked.into_iter().chain((!execution.is_over()).then(|| "What it started is still running.".to_owned())).collect()
}
