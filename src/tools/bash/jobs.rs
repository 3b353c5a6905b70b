//! A session's background jobs. Each has a task that supervises it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::capture::{Capture, MAX_SHOWN_BYTES};
use super::execution::{CommandRequest, Execution, ExitReason};
use super::foreground::add_note;
use crate::protocol::{AgentId, Input, Report, Row, RowAction, RowOption, RunningJob, Seq, Source, Tone};
use crate::sandbox::Process;
use crate::sys::process::STOP_TIMEOUT;
use crate::sys::{blocking, lock, text};
use crate::tools::ToolContext;
use crate::workspace::{Checkpoints, Origin, Watch};

const MAX_RUNNING: usize = 32;
/// Of the jobs that have ended, the newest are remembered.
const MAX_ENDED: usize = 32;
/// How much output the message about a job's exit includes.
const EXIT_MESSAGE_BYTES: usize = 4_000;
/// Once a job has filled its spool it is read this slowly, so that an endless flood cannot keep a core busy.
const FLOOD_DELAY: Duration = Duration::from_millis(10);
const INPUT_TIMEOUT: Duration = Duration::from_secs(5);
/// No event says when a server starts to listen. So ports are polled after each output, and then at growing intervals
/// until the job has been silent for minutes.
const MIN_PORT_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PORT_POLL_INTERVAL: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Jobs {
    all: Mutex<Vec<Arc<JobEntry>>>,
    last_id: AtomicU64,
    /// Commands that have ended and left only daemons, which live as long as the agent that ran them.
    daemons: Mutex<Vec<(AgentId, Box<dyn Process>)>>,
    move_asked: Notify,
    listed: watch::Sender<Vec<RunningJob>>,
}

/// Who is notified when a job's shell exits.
pub struct JobObservers {
    /// Receives the exit message.
    pub context: Option<Arc<dyn ToolContext>>,
    /// Records its changes for undo.
    pub watch: Option<(Watch, Arc<Checkpoints>)>,
    pub turn: Seq,
}

pub struct JobEntry {
    id: String,
    request: Arc<CommandRequest>,
    started: Instant,
    capture: Arc<Mutex<Capture>>,
    stdin: tokio::sync::Mutex<Option<pipe::Sender>>,
    state: Mutex<State>,
    stop: CancellationToken,
    over: CancellationToken,
    listed: watch::Sender<Vec<RunningJob>>,
}

#[derive(Default)]
struct State {
    /// How far the model has read.
    read: u64,
    ports: Vec<u16>,
    /// Set if it ended by itself.
    exit_reason: Option<ExitReason>,
}

impl Jobs {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn report(&self) -> Report {
        let rows = lock(&self.all).iter().rev().map(|job| job.row()).collect();
        let empty = "No command has run in the background.".to_owned();
        Report { title: "Jobs".to_owned(), rows, empty }
    }

    /// A line for each job that runs.
    pub fn running(&self) -> Vec<String> {
        lock(&self.all).iter().filter(|job| job.is_running()).map(|job| job.line()).collect()
    }

    pub fn watch_running(&self) -> watch::Receiver<Vec<RunningJob>> {
        self.listed.subscribe()
    }

    pub async fn stop(&self, id: &str) -> Result<String> {
        let job = self.find(id)?;
        if !job.is_running() {
            return Ok(format!("Job {} was not running: {}.", job.id, job.status()));
        }
        job.stop.cancel();
        job.over.cancelled().await;
        Ok(format!("Stopped job {}.", job.id))
    }

    pub async fn stop_all(&self) {
        self.stop_where(|_| true).await;
    }

    /// Stops the jobs of an agent that has ended.
    pub async fn stop_for_agent(&self, agent: &AgentId) {
        self.stop_where(|owner| owner == agent).await;
    }

    async fn stop_where(&self, is_meant: impl Fn(&AgentId) -> bool) {
        let meant: Vec<_> = lock(&self.all).iter().filter(|job| is_meant(&job.request.agent)).cloned().collect();
        meant.iter().for_each(|job| job.stop.cancel());
        for job in meant {
            job.over.cancelled().await;
        }
        lock(&self.daemons).retain(|(owner, _)| !is_meant(owner));
    }

    /// Moves every command that a call is waiting for.
    pub fn move_to_background(&self) {
        self.move_asked.notify_waiters();
    }

    pub(super) fn moved_to_background(&self) -> Notified<'_> {
        self.move_asked.notified()
    }

    pub(super) fn has_capacity(&self) -> bool {
        lock(&self.all).iter().filter(|job| job.is_running()).count() < MAX_RUNNING
    }

    pub(super) fn lines(&self) -> Vec<String> {
        lock(&self.all).iter().map(|job| job.line()).collect()
    }

    pub(super) fn find(&self, id: &str) -> Result<Arc<JobEntry>> {
        let id = id.trim().trim_start_matches("job").trim_start();
        let found = lock(&self.all).iter().find(|job| job.id == id).cloned();
        found.with_context(|| format!("There is no job {:?}. List the jobs to see their ids.", text::one_line(id, 40)))
    }

    /// Returns the new job's id. The model is taken to have seen the output so far.
    pub(super) fn reset_baseline(self: &Arc<Self>, mut execution: Execution, observers: JobObservers) -> String {
        let job = Arc::new(JobEntry {
            id: (self.last_id.fetch_add(1, Ordering::Relaxed) + 1).to_string(),
            request: execution.request.clone(),
            started: Instant::now(),
            capture: execution.capture.clone(),
            stdin: execution.stdin.take().into(),
            state: Mutex::new(State { read: lock(&execution.capture).total(), ..State::default() }),
            stop: CancellationToken::new(),
            over: CancellationToken::new(),
            listed: self.listed.clone(),
        });
        let mut all = lock(&self.all);
        if all.iter().filter(|job| !job.is_running()).count() >= MAX_ENDED
            && let Some(oldest) = all.iter().position(|job| !job.is_running())
        {
            all.remove(oldest);
        }
        all.push(job.clone());
        self.listed
            .send_modify(|jobs| jobs.push(RunningJob { id: job.id.clone(), title: job.title(), ports: Vec::new() }));
        let id = job.id.clone();
        let jobs = Arc::downgrade(self);
        tokio::spawn(async move {
            let _over = job.over.clone().drop_guard();
            job.supervise(&mut execution, observers).await;
            job.listed.send_modify(|jobs| jobs.retain(|listed| listed.id != job.id));
            if let Some(jobs) = jobs.upgrade() {
                jobs.keep_daemons(execution);
            }
        });
        id
    }

    pub(super) fn keep_daemons(&self, mut execution: Execution) {
        if execution.process.has_running_children() {
            let mut daemons = lock(&self.daemons);
            daemons.retain_mut(|(_, earlier)| earlier.has_running_children());
            daemons.push((execution.request.agent.clone(), execution.process));
        }
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        lock(&self.all).iter().for_each(|job| job.stop.cancel());
    }
}

impl JobEntry {
    async fn supervise(&self, execution: &mut Execution, observers: JobObservers) {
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
            let mut exit_message = self.exit_message(&exit_reason, execution);
            warnings.iter().for_each(|warning| add_note(&mut exit_message, warning));
            lock(&self.state).exit_reason = Some(exit_reason);
            if execution.is_over() {
                self.over.cancel();
            }
            context.notify(Input {
                source: Source::Job { id: self.id.clone() },
                text: exit_message.into(),
                images: Vec::new(),
            });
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

    fn exit_message(&self, exit_reason: &ExitReason, execution: &Execution) -> String {
        let mut exit_message = format!("Job {} ended with {exit_reason}: {}\n", self.id, self.title());
        exit_message += &lock(&self.capture).since(0, EXIT_MESSAGE_BYTES);
        if let Some(denial) = execution.denial() {
            let advice = "To have the user asked about it, run the command in the foreground";
            add_note(&mut exit_message, &format!("The sandbox blocked {}. {advice}.", denial.what));
        }
        if !execution.is_over() {
            add_note(&mut exit_message, "What it started is still running.");
        }
        exit_message
    }

    /// What it has printed since the last time that this was asked.
    pub fn fresh_output(&self) -> String {
        let capture = lock(&self.capture);
        let read = std::mem::replace(&mut lock(&self.state).read, capture.total());
        let mut fresh = capture.since(read, MAX_SHOWN_BYTES);
        if fresh.is_empty() {
            add_note(&mut fresh, "No new output.");
        } else if capture.total() - read > MAX_SHOWN_BYTES as u64 {
            add_note(&mut fresh, &capture.location_note());
        }
        add_note(&mut fresh, &format!("Job {}: {}.", self.id, self.status()));
        fresh
    }

    /// Sends a line, or with none closes the input.
    pub async fn send(&self, line: Option<&str>) -> Result<()> {
        let id = &self.id;
        let mut stdin = self.stdin.lock().await;
        let Some(pipe) = stdin.as_mut().filter(|_| self.is_running()) else {
            bail!("Job {id} takes no input. Only a running job that was started with `run_in_background` does.");
        };
        let Some(line) = line else {
            *stdin = None;
            return Ok(());
        };
        let line = format!("{}\n", line.strip_suffix('\n').unwrap_or(line));
        match timeout(INPUT_TIMEOUT, pipe.write_all(line.as_bytes())).await {
            Ok(Ok(())) => Ok(()),
            _ => bail!("Job {id} is not reading its input. Look at its output, or stop it."),
        }
    }

    pub fn command(&self) -> (&str, PathBuf) {
        (&self.request.command, self.request.cwd.clone())
    }

    fn is_running(&self) -> bool {
        !self.over.is_cancelled()
    }

    fn title(&self) -> String {
        text::one_line(&self.request.command, 120)
    }

    fn status(&self) -> String {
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

    fn line(&self) -> String {
        format!("Job {} ({}): {}", self.id, self.status(), self.title())
    }

    fn row(&self) -> Row {
        let act = RowAction::StopJob { id: self.id.clone() };
        let stop = self.is_running().then(|| RowOption { key: 'x', label: "stop".to_owned(), draft: None, act });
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
        Row { tone, detail: Some(detail), offers: stop.into_iter().collect(), ..row }
    }
}
