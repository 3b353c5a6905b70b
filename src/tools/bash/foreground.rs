//! A call of the Bash tool: watching its command, and telling the model how it went.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use tokio::time::{Instant, sleep_until};

use super::denials::DenialHandler;
use super::execution::{CommandRequest, Execution, ExitReason, RunOptions};
use super::job::JobObservers;
use super::terminal::Terminal;
use super::{Bash, servers};
use crate::policy::{Permit, Placement};
use crate::protocol::{Outcome, Preview, ToolView, TriedChanges};
use crate::sandbox::{Access, local_git_folder};
use crate::sys::process::STOP_TIMEOUT;
use crate::sys::{blocking, lock};
use crate::tools::{Action, Call, Output, TryRun};
use crate::workspace::Origin;

/// Front ends get at most this much output this often. They keep only the end anyway.
const SHOW_INTERVAL: Duration = Duration::from_millis(50);
const MAX_SHOW_BYTES: usize = 4 << 10;
/// A cancelled call has half a second in all.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(200);
/// A known server stays in the foreground this long, so that a failure to start is the call's own result.
const SERVER_START_DELAY: Duration = Duration::from_secs(2);
/// Any other command counts as one if it is silent this long after saying that it is ready.
const SERVER_IDLE_DELAY: Duration = Duration::from_secs(4);
/// A command with a terminal is taken to wait for keys once it is silent this long: at a prompt, and without one.
const PROMPT_IDLE_DELAY: Duration = Duration::from_secs(1);
const TERMINAL_IDLE_DELAY: Duration = Duration::from_secs(8);

pub struct Invocation {
    pub bash: Bash,
    pub request: Arc<CommandRequest>,
    pub timeout: Duration,
    pub in_background: bool,
    pub never_ends: bool,
    pub description: Option<String>,
}

/// Why a call stopped watching its command.
enum WatchEnd {
    Ended(ExitReason),
    TimedOut,
    Cancelled,
    MovedByUser,
    Serving,
}

#[async_trait]
impl Action for Invocation {
    fn preview(&self) -> Option<Preview> {
        Some(Preview::Command { command: self.request.command.clone(), cwd: self.request.cwd.clone() })
    }

    fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    async fn run(self: Box<Self>, permit: Permit, call: Call) -> Result<Output> {
        let access = match permit.placement() {
            Placement::Inside if permit.read_only() => Access::ReadOnly,
            Placement::Inside => Access::Normal,
            Placement::Outside | Placement::User => Access::Unconfined,
        };
        let denials = self.denials(&call);
        let setup = self.bash.setup(Some(&permit), &self.request, &denials).await;
        let mut options =
            RunOptions { access, grants: Vec::new(), takes_input: self.in_background, prompter: None, setup };
        denials.prepare(&mut options);
        denials.request_folders(self.folders_to_ask_about().await, &mut options, &call).await?;
        if self.in_background {
            return self.run_as_job(&options, &denials, &call).await;
        }
        let mut notes = Vec::new();
        loop {
            let mut execution = self.start(&options, &call).await?;
            let watch_end = self.watch(&mut execution, &denials, &call, true).await;
            notes.extend(execution.warnings(&*call.context, &call.cancel).await);
            if matches!(watch_end, WatchEnd::Ended(_) | WatchEnd::TimedOut)
                && denials.handle_denial(&mut execution, &mut options, &call).await
            {
                execution.process.kill().await;
                continue;
            }
            notes.extend(denials.detach(&execution));
            return Ok(self.conclude(execution, watch_end, notes, &call).await);
        }
    }

    fn try_run(&self) -> Option<&dyn TryRun> {
        let is_possible =
            !self.in_background && !self.never_ends && !self.request.has_terminal && self.bash.runner.can_try_first();
        (is_possible && !self.bash.policy.writes_to_remote(&self.request.command, &self.request.cwd)).then_some(self)
    }
}

#[async_trait]
impl TryRun for Invocation {
    async fn try_first_run(&self, call: Call) -> Result<(Output, TriedChanges)> {
        let denials = self.denials(&call);
        let setup = self.bash.setup(None, &self.request, &denials).await;
        let options =
            RunOptions { access: Access::TryRun, grants: Vec::new(), takes_input: false, prompter: None, setup };
        let mut execution = self.start(&options, &call).await?;
        let watch_end = self.watch(&mut execution, &denials, &call, false).await;
        let mut notes = execution.process.warnings();
        if !notes.is_empty() {
            call.context.warn(notes.join("\n")).await;
        }
        let denial = execution.denial();
        if let Some(denial) = &denial {
            notes.push(format!("It was tried on a copy of the project, where the sandbox blocked {}.", denial.what));
        }
        notes.extend(execution.keep_variables());
        // A folder that it made exists only if the user takes its changes.
        match execution.last_directory().filter(|ended_in| *ended_in != self.request.cwd) {
            Some(ended_in) if ended_in.is_dir() => notes.push(self.move_to(ended_in)),
            Some(_) => notes.push(format!("The working directory is still {}.", self.request.cwd.display())),
            None => {}
        }
        // A command that was cut short has left its work half done.
        let tried = match watch_end {
            WatchEnd::Ended(_) => execution.process.changes().await?,
            _ => TriedChanges::default(),
        };
        let output = self.result(&execution, &watch_end, notes);
        let had_no_result =
            output.outcome == Outcome::Failed || (output.outcome == Outcome::Done && tried.changes.is_empty());
        if let Some(denial) = denial.filter(|denial| denial.decisive && had_no_result) {
            bail!("the sandbox blocked {}", denial.what);
        }
        // An overlay answers the rename of a folder with this error. `mv` copies instead, and most programs give up.
        let printed = output.text.to_lowercase();
        ensure!(!printed.contains("cross-device link") && !printed.contains("exdev"), "a copy cannot rename a folder");
        Ok((output, tried))
    }
}

impl Invocation {
    async fn start(&self, options: &RunOptions, call: &Call) -> Result<Execution> {
        let started = Execution::start(&*self.bash.runner, self.request.clone(), options, &call.blob).await;
        started.context("The command did not run")
    }

    /// The folders that the command is known to write only after it has changed something else.
    async fn folders_to_ask_about(&self) -> Vec<PathBuf> {
        let mut folders = self.bash.policy.worktree_folders(&self.request.command, &self.request.cwd);
        if self.request.command.contains("push") {
            let policy = self.bash.policy.clone();
            let request = self.request.clone();
            let targets = blocking(move || policy.push_targets(&request.command, &request.cwd)).await;
            let remotes: BTreeSet<_> = targets.iter().filter_map(|path| local_git_folder(path)).collect();
            // No grant opens a hidden path.
            let hidden = self.bash.policy.hidden_paths();
            folders.extend(remotes.into_iter().filter(|folder| !hidden.iter().any(|place| folder.starts_with(place))));
        }
        folders
    }

    fn denials(&self, call: &Call) -> Arc<DenialHandler> {
        DenialHandler::new(self.request.clone(), self.bash.runner.clone(), self.bash.carryover.clone(), call)
    }

    async fn run_as_job(&self, options: &RunOptions, denials: &DenialHandler, call: &Call) -> Result<Output> {
        ensure!(
            self.bash.jobs.has_capacity(),
            "Too many jobs are running. Stop one with the Job tool, or wait for one."
        );
        let observers = self.observers(self.never_ends, call).await;
        let execution = self.start(options, call).await?;
        let notes = denials.detach(&execution);
        let id = self.bash.jobs.add(execution, observers);
        let mut text = format!("Started in the background as job {id}. {}", self.job_advice());
        notes.iter().for_each(|note| add_note(&mut text, note));
        Ok(Output { view: ToolView::Command { exit_code: None, failed_in_pipe: None }, ..Output::new("", text) })
    }

    async fn observers(&self, is_server: bool, call: &Call) -> JobObservers {
        let checkpoints = self.bash.checkpoints.clone();
        let origin = if is_server { Origin::Server } else { Origin::Job };
        let turn = call.turn;
        let command = self.request.command.clone();
        let watch = blocking(move || Some((checkpoints.watch_job(turn, origin, command)?, checkpoints))).await;
        JobObservers { context: Some(call.context.clone()), watch, turn: call.turn }
    }

    /// Streams the output until the command ends, is stopped or moves to the background.
    async fn watch(&self, execution: &mut Execution, denials: &DenialHandler, call: &Call, movable: bool) -> WatchEnd {
        let started = Instant::now();
        let moved = self.bash.jobs.moved_to_background();
        tokio::pin!(moved);
        let mut shown = 0;
        let mut next_show = started;
        let has_terminal = self.request.has_terminal;
        let mut serving_at = self
            .never_ends
            .then_some(SERVER_START_DELAY)
            .or(has_terminal.then_some(TERMINAL_IDLE_DELAY))
            .map(|delay| started + delay);
        let watch_end = loop {
            if let Some(exit_reason) = execution.exit_reason() {
                break WatchEnd::Ended(exit_reason.clone());
            }
            let has_new_output = lock(&execution.capture).total() > shown;
            let movable = movable && self.bash.jobs.has_capacity();
            tokio::select! {
                biased;
                () = call.cancel.cancelled() => break WatchEnd::Cancelled,
                () = denials.time_out(started, self.timeout) => break WatchEnd::TimedOut,
                () = &mut moved, if movable => break WatchEnd::MovedByUser,
                () = sleep_until(next_show), if has_new_output => {
                    show(execution, &mut shown, call);
                    next_show = Instant::now() + SHOW_INTERVAL;
                    if has_terminal && !self.never_ends {
                        let is_at_prompt = lock(&execution.capture).terminal.as_ref().is_some_and(Terminal::shows_a_prompt);
                        serving_at = Some(Instant::now() + if is_at_prompt { PROMPT_IDLE_DELAY } else { TERMINAL_IDLE_DELAY });
                    } else if !self.never_ends {
                        let is_ready = servers::looks_ready(lock(&execution.capture).last(400));
                        serving_at = is_ready.then(|| Instant::now() + SERVER_IDLE_DELAY);
                    }
                }
                () = sleep_until(serving_at.unwrap_or(started)), if movable && serving_at.is_some() => {
                    break WatchEnd::Serving;
                }
                () = execution.step() => {}
            }
        };
        match watch_end {
            WatchEnd::Ended(_) => execution.drain_output().await,
            WatchEnd::TimedOut => execution.stop(STOP_TIMEOUT).await,
            WatchEnd::Cancelled => execution.stop(CANCEL_TIMEOUT).await,
            WatchEnd::MovedByUser | WatchEnd::Serving => {}
        }
        show(execution, &mut shown, call);
        watch_end
    }

    /// Returns the note for the model.
    fn move_to(&self, directory: PathBuf) -> String {
        let note = format!("The working directory is now {}.", directory.display());
        *lock(&self.bash.directory) = Some(directory);
        note
    }

    /// Keeps the directory and the variables, hands what still runs to the jobs, and words the result.
    async fn conclude(&self, execution: Execution, watch_end: WatchEnd, mut notes: Vec<String>, call: &Call) -> Output {
        if let WatchEnd::Ended(_) = watch_end {
            notes.extend(execution.keep_variables());
            let moved = execution.last_directory().filter(|ended_in| *ended_in != self.request.cwd);
            notes.extend(moved.map(|ended_in| self.move_to(ended_in)));
        }
        let mut output = self.result(&execution, &watch_end, notes);
        let (observers, reason) = match watch_end {
            WatchEnd::MovedByUser => {
                (self.observers(self.never_ends, call).await, "The user moved it to the background")
            }
            WatchEnd::Serving if self.request.has_terminal => {
                (self.observers(self.never_ends, call).await, "That is its screen. It runs on")
            }
            WatchEnd::Serving => (self.observers(true, call).await, "It looks like a server or watcher, so it runs on"),
            WatchEnd::Ended(_) if !execution.is_over() => {
                let id =
                    self.bash.jobs.add(execution, JobObservers { context: None, ..self.observers(true, call).await });
                add_note(&mut output.text, &format!("What it left running is job {id}; see the Job tool."));
                return output;
            }
            _ => {
                self.bash.jobs.keep_daemons(execution);
                return output;
            }
        };
        let id = self.bash.jobs.add(execution, observers);
        add_note(&mut output.text, &format!("{reason} as job {id}. {}", self.job_advice()));
        if let Ok(job) = self.bash.jobs.find(&id) {
            job.note_secret_prompt(&mut output.text, call).await;
        }
        output
    }

    fn job_advice(&self) -> &'static str {
        match self.request.has_terminal {
            true => "The Job tool sends it text or keys, shows its screen, waits for it or stops it.",
            false => "You will be told when it ends. The Job tool waits for it, reads its output or stops it.",
        }
    }

    fn result(&self, execution: &Execution, watch_end: &WatchEnd, notes: Vec<String>) -> Output {
        let mut capture = lock(&execution.capture);
        let mut text =
            capture.terminal.as_mut().and_then(|it| it.fresh_text(false)).unwrap_or_else(|| capture.summary());
        if text.contains(" rg: command not found") {
            add_note(&mut text, "The Grep and Glob tools do what rg does.");
        }
        let (outcome, exit_code, verdict) = match watch_end {
            WatchEnd::Ended(ExitReason::Exited(0)) if text.is_empty() => {
                (Outcome::Done, Some(0), Some("Exit code 0, no output.".to_owned()))
            }
            WatchEnd::Ended(ExitReason::Exited(0)) => (Outcome::Done, Some(0), None),
            WatchEnd::Ended(ExitReason::Exited(code)) => {
                (Outcome::Failed, Some(*code), Some(format!("Exit code {code}.")))
            }
            WatchEnd::Ended(exit_reason) => (Outcome::Failed, None, Some(format!("Ended with {exit_reason}."))),
            WatchEnd::TimedOut => {
                let advice = "If it needs longer, raise `timeout` or use `run_in_background`";
                (Outcome::Failed, None, Some(format!("Timed out after {:?} and was stopped. {advice}.", self.timeout)))
            }
            WatchEnd::Cancelled => (Outcome::Interrupted, None, Some("Interrupted before it ended.".to_owned())),
            WatchEnd::MovedByUser | WatchEnd::Serving => (Outcome::Done, None, None),
        };
        let failed_in_pipe = execution.failed_in_pipe();
        let masked = failed_in_pipe.map(|code| format!("A command ahead of the pipe exited with {code}."));
        verdict.iter().chain(&masked).chain(&notes).for_each(|note| add_note(&mut text, note));
        let blob = capture.blob().map(ToOwned::to_owned);
        Output { outcome, view: ToolView::Command { exit_code, failed_in_pipe }, blob, ..Output::new("", text) }
    }
}

fn show(execution: &Execution, shown: &mut u64, call: &Call) {
    let capture = lock(&execution.capture);
    if capture.total() > *shown {
        call.context.show(capture.since(*shown, MAX_SHOW_BYTES));
        *shown = capture.total();
    }
}

/// Appends a note in brackets, to tell it from the command's output.
pub fn add_note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[", note, "]"]);
}
