//! A call of the Bash tool: watching its command, and telling the model how it went.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use tokio::time::{Instant, sleep_until};

use super::blocked::Blocks;
use super::execution::{Ending, Execution, Order, Terms};
use super::jobs::Care;
use super::{Bash, servers};
use crate::policy::{Permit, Placement};
use crate::protocol::{Outcome, Preview, ToolView, TriedChanges};
use crate::sandbox::{Access, local_git_folder};
use crate::sys::process::GRACE;
use crate::sys::{blocking, lock};
use crate::tools::{Action, Call, Output, TryRun};
use crate::workspace::Origin;

/// Front ends get at most this much output this often. They keep only the end anyway.
const SHOW_EVERY: Duration = Duration::from_millis(50);
const MAX_SHOW_BYTES: usize = 4 << 10;
/// A cancelled call has half a second in all.
const CANCEL_GRACE: Duration = Duration::from_millis(200);
/// A known server stays in the foreground this long, so that a failure to start is the call's own result.
const SERVER_START: Duration = Duration::from_secs(2);
/// Any other command counts as one if it is silent this long after saying that it is ready.
const SERVER_SILENCE: Duration = Duration::from_secs(4);

pub struct Invocation {
    pub bash: Bash,
    pub order: Arc<Order>,
    pub timeout: Duration,
    pub in_background: bool,
    pub never_ends: bool,
    pub description: Option<String>,
}

/// Why a call stopped watching its command.
enum Parting {
    Ended(Ending),
    TimedOut,
    Cancelled,
    MovedByUser,
    Serving,
}

#[async_trait]
impl Action for Invocation {
    fn preview(&self) -> Option<Preview> {
        Some(Preview::Command { command: self.order.command.clone(), cwd: self.order.cwd.clone() })
    }

    fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    async fn run(self: Box<Self>, permit: Permit, call: Call) -> Result<Output> {
        let access = match permit.placement() {
            Placement::Inside if permit.read_only() => Access::ReadOnly,
            Placement::Inside => Access::Usual,
            Placement::Outside | Placement::User => Access::Unconfined,
        };
        let blocks = self.blocks(&call);
        let setup = self.bash.setup(Some(&permit), &self.order, &blocks).await;
        let mut terms = Terms { access, grants: Vec::new(), takes_input: self.in_background, asker: None, setup };
        blocks.prepare(&mut terms);
        blocks.clear(self.folders_to_ask_about().await, &mut terms, &call).await?;
        if self.in_background {
            return self.run_as_job(&terms, &blocks, &call).await;
        }
        let mut notes = Vec::new();
        loop {
            let mut execution = self.start(&terms, &call).await?;
            let parting = self.watch(&mut execution, &blocks, &call, true).await;
            notes.extend(execution.remarks(&*call.context, &call.cancel).await);
            if matches!(parting, Parting::Ended(_) | Parting::TimedOut)
                && blocks.overcome(&mut execution, &mut terms, &call).await
            {
                execution.process.kill().await;
                continue;
            }
            notes.extend(blocks.detach(&execution));
            return Ok(self.conclude(execution, parting, notes, &call).await);
        }
    }

    fn try_run(&self) -> Option<&dyn TryRun> {
        let is_possible = !self.in_background && !self.never_ends && self.bash.runner.can_try_first();
        (is_possible && !self.bash.policy.writes_to_remote(&self.order.command, &self.order.cwd)).then_some(self)
    }
}

#[async_trait]
impl TryRun for Invocation {
    async fn try_first_run(&self, call: Call) -> Result<(Output, TriedChanges)> {
        let blocks = self.blocks(&call);
        let setup = self.bash.setup(None, &self.order, &blocks).await;
        let terms = Terms { access: Access::TryRun, grants: Vec::new(), takes_input: false, asker: None, setup };
        let mut execution = self.start(&terms, &call).await?;
        let parting = self.watch(&mut execution, &blocks, &call, false).await;
        let mut notes = execution.process.remarks();
        if !notes.is_empty() {
            call.context.warn(notes.join("\n")).await;
        }
        let obstacle = execution.obstacle();
        if let Some(obstacle) = &obstacle {
            notes.push(format!("It was tried on a copy of the project, where the sandbox blocked {}.", obstacle.what));
        }
        notes.extend(execution.keep_variables());
        // A folder that it made exists only if the user takes its changes.
        match execution.last_directory().filter(|ended_in| *ended_in != self.order.cwd) {
            Some(ended_in) if ended_in.is_dir() => notes.push(self.move_to(ended_in)),
            Some(_) => notes.push(format!("The working directory is still {}.", self.order.cwd.display())),
            None => {}
        }
        // A command that was cut short has left its work half done.
        let tried = match parting {
            Parting::Ended(_) => execution.process.changes().await?,
            _ => TriedChanges::default(),
        };
        let output = self.result(&execution, &parting, notes);
        let came_to_nothing =
            output.outcome == Outcome::Failed || (output.outcome == Outcome::Done && tried.changes.is_empty());
        if let Some(obstacle) = obstacle.filter(|obstacle| obstacle.decisive && came_to_nothing) {
            bail!("the sandbox blocked {}", obstacle.what);
        }
        // An overlay answers the rename of a folder with this error. `mv` copies instead, and most programs give up.
        let printed = output.text.to_lowercase();
        ensure!(!printed.contains("cross-device link") && !printed.contains("exdev"), "a copy cannot rename a folder");
        Ok((output, tried))
    }
}

impl Invocation {
    async fn start(&self, terms: &Terms, call: &Call) -> Result<Execution> {
        let started = Execution::start(&*self.bash.runner, self.order.clone(), terms, &call.blob).await;
        started.context("The command did not run")
    }

    /// Those that the command is known to write only after it has changed something else.
    async fn folders_to_ask_about(&self) -> Vec<PathBuf> {
        let mut folders = self.bash.policy.late_folders(&self.order.command, &self.order.cwd);
        if self.order.command.contains("push") {
            let policy = self.bash.policy.clone();
            let order = self.order.clone();
            let targets = blocking(move || policy.push_targets(&order.command, &order.cwd)).await;
            let remotes: BTreeSet<_> = targets.iter().filter_map(|path| local_git_folder(path)).collect();
            // No grant opens a hidden place.
            let hidden = self.bash.policy.hidden_places();
            folders.extend(remotes.into_iter().filter(|folder| !hidden.iter().any(|place| folder.starts_with(place))));
        }
        folders
    }

    fn blocks(&self, call: &Call) -> Arc<Blocks> {
        Blocks::new(self.order.clone(), self.bash.runner.clone(), self.bash.carryover.clone(), call)
    }

    async fn run_as_job(&self, terms: &Terms, blocks: &Blocks, call: &Call) -> Result<Output> {
        ensure!(self.bash.jobs.has_room(), "Too many jobs are running. Stop one with the Job tool, or wait for one.");
        let care = self.care(self.never_ends, call).await;
        let execution = self.start(terms, call).await?;
        let notes = blocks.detach(&execution);
        let id = self.bash.jobs.adopt(execution, care);
        let mut text = format!("Started in the background as job {id}. {JOB_ADVICE}");
        notes.iter().for_each(|note| add_note(&mut text, note));
        Ok(Output { view: ToolView::Command { exit_code: None, failed_in_pipe: None }, ..Output::new("", text) })
    }

    async fn care(&self, is_server: bool, call: &Call) -> Care {
        let checkpoints = self.bash.checkpoints.clone();
        let origin = if is_server { Origin::Server } else { Origin::Job };
        let turn = call.turn;
        let command = self.order.command.clone();
        let watch = blocking(move || Some((checkpoints.watch_job(turn, origin, command)?, checkpoints))).await;
        Care { context: Some(call.context.clone()), watch, turn: call.turn }
    }

    /// Shows the output until there is a reason to part. A command that is not to go on has been stopped.
    async fn watch(&self, execution: &mut Execution, blocks: &Blocks, call: &Call, movable: bool) -> Parting {
        let started = Instant::now();
        let moved = self.bash.jobs.moved_to_background();
        tokio::pin!(moved);
        let (mut shown, mut next_show) = (0, started);
        let mut serving_at = self.never_ends.then(|| started + SERVER_START);
        let parting = loop {
            if let Some(ending) = execution.ending() {
                break Parting::Ended(ending.clone());
            }
            let has_news = lock(&execution.capture).total() > shown;
            let movable = movable && self.bash.jobs.has_room();
            tokio::select! {
                biased;
                () = call.cancel.cancelled() => break Parting::Cancelled,
                () = blocks.time_out(started, self.timeout) => break Parting::TimedOut,
                () = &mut moved, if movable => break Parting::MovedByUser,
                () = sleep_until(next_show), if has_news => {
                    show(execution, &mut shown, call);
                    next_show = Instant::now() + SHOW_EVERY;
                    if !self.never_ends {
                        let is_ready = servers::looks_ready(lock(&execution.capture).last(400));
                        serving_at = is_ready.then(|| Instant::now() + SERVER_SILENCE);
                    }
                }
                () = sleep_until(serving_at.unwrap_or(started)), if movable && serving_at.is_some() => {
                    break Parting::Serving;
                }
                () = execution.step() => {}
            }
        };
        match parting {
            Parting::Ended(_) => execution.settle().await,
            Parting::TimedOut => execution.stop(GRACE).await,
            Parting::Cancelled => execution.stop(CANCEL_GRACE).await,
            Parting::MovedByUser | Parting::Serving => {}
        }
        show(execution, &mut shown, call);
        parting
    }

    /// Returns the note for the model.
    fn move_to(&self, directory: PathBuf) -> String {
        let note = format!("The working directory is now {}.", directory.display());
        *lock(&self.bash.directory) = Some(directory);
        note
    }

    /// Keeps the directory and the variables, hands what still runs to the jobs, and words the result.
    async fn conclude(&self, execution: Execution, parting: Parting, mut notes: Vec<String>, call: &Call) -> Output {
        if let Parting::Ended(_) = parting {
            notes.extend(execution.keep_variables());
            let moved = execution.last_directory().filter(|ended_in| *ended_in != self.order.cwd);
            notes.extend(moved.map(|ended_in| self.move_to(ended_in)));
        }
        let mut output = self.result(&execution, &parting, notes);
        let (care, reason) = match parting {
            Parting::MovedByUser => (self.care(self.never_ends, call).await, "The user moved it to the background"),
            Parting::Serving => (self.care(true, call).await, "It looks like a server or watcher, so it runs on"),
            Parting::Ended(_) if !execution.is_over() => {
                let id = self.bash.jobs.adopt(execution, Care { context: None, ..self.care(true, call).await });
                add_note(&mut output.text, &format!("What it left running is job {id}; see the Job tool."));
                return output;
            }
            _ => {
                self.bash.jobs.keep_daemons(execution);
                return output;
            }
        };
        let id = self.bash.jobs.adopt(execution, care);
        add_note(&mut output.text, &format!("{reason} as job {id}. {JOB_ADVICE}"));
        output
    }

    fn result(&self, execution: &Execution, parting: &Parting, notes: Vec<String>) -> Output {
        let capture = lock(&execution.capture);
        let mut text = capture.summary();
        let (outcome, exit_code, verdict) = match parting {
            Parting::Ended(Ending::Exited(0)) if text.is_empty() => {
                (Outcome::Done, Some(0), Some("Exit code 0, no output.".to_owned()))
            }
            Parting::Ended(Ending::Exited(0)) => (Outcome::Done, Some(0), None),
            Parting::Ended(Ending::Exited(code)) => (Outcome::Failed, Some(*code), Some(format!("Exit code {code}."))),
            Parting::Ended(ending) => (Outcome::Failed, None, Some(format!("Ended with {ending}."))),
            Parting::TimedOut => {
                let advice = "If it needs longer, raise `timeout` or use `run_in_background`";
                (Outcome::Failed, None, Some(format!("Timed out after {:?} and was stopped. {advice}.", self.timeout)))
            }
            Parting::Cancelled => (Outcome::Interrupted, None, Some("Interrupted before it ended.".to_owned())),
            Parting::MovedByUser | Parting::Serving => (Outcome::Done, None, None),
        };
        let failed_in_pipe = execution.failed_in_pipe();
        let masked = failed_in_pipe.map(|code| format!("A command ahead of the pipe exited with {code}."));
        verdict.iter().chain(&masked).chain(&notes).for_each(|note| add_note(&mut text, note));
        let blob = capture.blob().map(ToOwned::to_owned);
        Output { outcome, view: ToolView::Command { exit_code, failed_in_pipe }, blob, ..Output::new("", text) }
    }
}

const JOB_ADVICE: &str = "You will be told when it ends. The Job tool reads its output or stops it.";

fn show(execution: &Execution, shown: &mut u64, call: &Call) {
    let capture = lock(&execution.capture);
    if capture.total() > *shown {
        call.context.show(capture.since(*shown, MAX_SHOW_BYTES));
        *shown = capture.total();
    }
}

/// Sets longrein's words apart from the command's.
pub fn add_note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[", note, "]"]);
}
