//! Asking the user about what the sandbox blocks, and telling the user and the model what came of it.
//!
//! A connection is held while the user is asked, so the command goes on. Anything else is known only once the command
//! has ended. It is then run again if it had no effects; otherwise the grant is kept for the agent's next command.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::time::{Instant, sleep_until};

use super::capture::Capture;
use super::execution::{CommandRequest, Execution, RunOptions};
use crate::protocol::{AfterGrant, Answer, Grant, Question};
use crate::sandbox::{Access, ConnectionPrompter, GrantDecision, Runner, SandboxDenial, widen};
use crate::sys::{blocking, lock, text};
use crate::tools::{Call, ToolContext};

/// How often one command is run again with a further grant.
const MAX_RERUNS: usize = 8;
/// The most notes that are kept for an agent's next command.
const MAX_NOTES: usize = 32;

/// What one command of an agent leaves for its next.
#[derive(Default)]
pub struct Carryover {
    grants: Vec<Grant>,
    /// A command that may run outside the sandbox, and its directory. The user has seen no other, so no other may.
    unconfined: Option<(String, PathBuf)>,
    /// For the model.
    notes: Vec<String>,
}

/// Handles the sandbox denials of one call, and of whatever its command leaves running.
pub struct DenialHandler {
    request: Arc<CommandRequest>,
    runner: Arc<dyn Runner>,
    context: Arc<dyn ToolContext>,
    carryover: Arc<Mutex<Carryover>>,
    /// How long the present run has waited for answers. It is locked while a question is open.
    waited: tokio::sync::Mutex<Duration>,
    notes: Mutex<Notes>,
}

/// Where notes for the model go.
enum Notes {
    Call(Vec<String>),
    /// The call has returned. They join the job's output, or if there is none the agent's next result.
    Later(Weak<Mutex<Capture>>),
}

impl DenialHandler {
    pub fn new(
        request: Arc<CommandRequest>,
        runner: Arc<dyn Runner>,
        carryover: Arc<Mutex<Carryover>>,
        call: &Call,
    ) -> Arc<Self> {
        let notes = Mutex::new(Notes::Call(Vec::new()));
        Arc::new(Self {
            request,
            runner,
            context: call.context.clone(),
            carryover,
            waited: Duration::ZERO.into(),
            notes,
        })
    }

    /// Adds what the user granted after the last command, and has this one's connections asked about.
    pub fn prepare(self: &Arc<Self>, options: &mut RunOptions) {
        let Carryover { grants, unconfined, notes } = std::mem::take(&mut *lock(&self.carryover));
        notes.into_iter().for_each(|note| self.note(note));
        if options.access != Access::Normal {
            return;
        }
        options.grants.extend(grants);
        options.prompter = Some(self.clone());
        if unconfined.is_some_and(|(command, cwd)| command == self.request.command && cwd == self.request.cwd) {
            options.access = Access::Unconfined;
            self.note("It ran outside the sandbox, as the user allowed.".to_owned());
        }
    }

    /// Asks for write access to those of `folders` that lack it. An error means that the command must not start.
    pub async fn request_folders(&self, folders: Vec<PathBuf>, options: &mut RunOptions, call: &Call) -> Result<()> {
        let Some(grants) = self.runner.sandbox_grants().filter(|_| options.access == Access::Normal) else {
            return Ok(());
        };
        let paths = &self.request.paths;
        let temp = &paths.temp;
        let mut open: Vec<_> = paths.workspace().chain(temp.folder()).map(PathBuf::from).collect();
        open.extend(grants.with(&options.grants).paths().cloned());
        let is_open = |folder: &PathBuf| {
            // The user's own entries of /tmp are read-only.
            let is_temporary = folder.starts_with(temp.variable()) && temp.holds(&temp.resolve(folder));
            is_temporary || open.iter().any(|at| folder.starts_with(at))
        };
        for folder in folders.into_iter().filter(|folder| !is_open(folder)) {
            match call.cancel.run_until_cancelled(self.ask(&Grant::Write(folder))).await {
                Some(GrantDecision::Once(grant)) => options.grants.push(grant),
                Some(GrantDecision::Saved) => {}
                _ => bail!("The command did not run. {}", self.replace_notes(Notes::Call(Vec::new())).join(" ")),
            }
        }
        Ok(())
    }

    /// Returns once the command has run for `timeout`, not counting its waits for the user. Safe to cancel.
    pub async fn time_out(&self, started: Instant, timeout: Duration) {
        loop {
            let deadline = started + timeout + *self.waited.lock().await;
            if Instant::now() >= deadline {
                return;
            }
            sleep_until(deadline).await;
        }
    }

    /// The notes so far. Later ones go with the output of `execution`.
    pub fn detach(&self, execution: &Execution) -> Vec<String> {
        self.replace_notes(Notes::Later(Arc::downgrade(&execution.capture)))
    }

    fn replace_notes(&self, new: Notes) -> Vec<String> {
        match std::mem::replace(&mut *lock(&self.notes), new) {
            Notes::Call(notes) => notes,
            Notes::Later(_) => Vec::new(),
        }
    }

    /// Asks about the denial that stopped a command. Returns whether to run it again with the updated `options`.
    pub async fn handle_denial(&self, execution: &mut Execution, options: &mut RunOptions, call: &Call) -> bool {
        let Some(SandboxDenial { what, grant, decisive }) = execution.denial() else { return false };
        if execution.process.has_running_children() && self.waited.try_lock().is_err() {
            self.note("What it left running waits for the user's answer about a connection.".to_owned());
            return false;
        }
        let grant = grant.filter(|grant| !options.grants.iter().any(|given| given.covers(grant)));
        let grant = grant.map(|grant| widen(&grant, &self.request.command));
        if !decisive || options.access != Access::Normal || options.grants.len() >= MAX_RERUNS {
            self.note(format!("The sandbox blocked {what}."));
            self.warn(&what, grant.as_ref().filter(|_| options.access == Access::Normal)).await;
            return false;
        }
        let may_rerun = !execution.setup.outside_runs().has_started
            && call.cancel.run_until_cancelled(execution.process.had_no_effects()).await == Some(true);
        let then = if may_rerun { AfterGrant::RunsAgain } else { AfterGrant::NextCommand };
        let asking = self.context.ask(self.question(&what, grant.clone(), then));
        match (call.cancel.run_until_cancelled(asking).await.flatten(), grant) {
            (Some(Answer::Grant { always }), Some(grant)) => {
                let is_saved = always && self.save(&grant).await;
                if may_rerun {
                    self.note(format!(
                        "The sandbox blocked {what}. The user allowed it, and the command was run again."
                    ));
                } else {
                    let scope = if is_saved { "from now on" } else { "for your next command" };
                    self.note(format!("The sandbox blocked {what}. The user allowed it {scope}. {NOT_RERUN}"));
                    let kept = options.grants.iter().chain((!is_saved).then_some(&grant));
                    lock(&self.carryover).grants.extend(kept.cloned());
                }
                options.grants.push(grant);
            }
            (Some(Answer::Unconfined), _) if !self.request.may_leave_sandbox => {
                let text = "A rule denies `Outside`, so the command was not run outside the sandbox.";
                self.note(format!("The sandbox blocked {what}. {text}"));
                self.context.warn(text.to_owned()).await;
                return false;
            }
            (Some(Answer::Unconfined), _) if may_rerun => {
                options.access = Access::Unconfined;
                self.note(format!("The sandbox blocked {what}. The user had the command run again outside it."));
            }
            (Some(Answer::Unconfined), _) => {
                lock(&self.carryover).unconfined = Some((self.request.command.clone(), self.request.cwd.clone()));
                self.note(format!("The sandbox blocked {what}. {NOT_RERUN} {SAME_COMMAND_OUTSIDE}"));
            }
            (answer, grant) => {
                self.refused(&what, grant.as_ref(), answer).await;
                return false;
            }
        }
        if may_rerun {
            *self.waited.lock().await = Duration::ZERO;
            self.context.show("[running it again]\n".to_owned());
        }
        may_rerun
    }

    /// The wait does not count towards the command's timeout.
    pub async fn ask_while_running(&self, question: Question) -> Option<Answer> {
        let mut waited = self.waited.lock().await;
        let asked = Instant::now();
        let answer = self.context.ask_across_turns(question).await;
        *waited += asked.elapsed();
        answer
    }

    fn question(&self, what: &str, grant: Option<Grant>, then: AfterGrant) -> Question {
        Question::Blocked { command: self.request.command.clone(), what: what.to_owned(), grant, then }
    }

    async fn save(&self, grant: &Grant) -> bool {
        let runner = self.runner.clone();
        let grant = grant.clone();
        let Err(error) =
            blocking(move || runner.sandbox_grants().map_or(Ok(()), |grants| grants.remember(&grant))).await
        else {
            return true;
        };
        let problem = format!("That grant could not be saved: {error:#}.");
        self.note(problem.clone());
        self.context.warn(problem).await;
        false
    }

    async fn refused(&self, what: &str, grant: Option<&Grant>, answer: Option<Answer>) {
        if let Some(Answer::Deny { comment }) = answer {
            self.note(format!("The sandbox blocked {what}, and the user chose not to allow it."));
            comment.into_iter().for_each(|comment| self.note(format!("They said: {comment}")));
        } else {
            let way = grant.map(|grant| format!(" The user can allow it with {}.", flag(grant))).unwrap_or_default();
            self.note(format!("The sandbox blocked {what}. Do without it, or tell the user what you need.{way}"));
            self.warn(what, grant).await;
        }
    }

    /// Reports a denial that the user was not asked about.
    async fn warn(&self, what: &str, grant: Option<&Grant>) {
        let command = text::one_line(&self.request.command, 60);
        let way = match grant {
            Some(grant) => format!("To allow it, use /sandbox or {}", flag(grant)),
            None => "If it is needed, run the command yourself".to_owned(),
        };
        self.context.warn(format!("The sandbox blocked {what} (in `{command}`). {way}.")).await;
    }

    fn note(&self, note: String) {
        match &mut *lock(&self.notes) {
            Notes::Call(notes) => notes.push(note),
            Notes::Later(capture) => match capture.upgrade() {
                Some(capture) => lock(&capture).push(format!("\n[{note}]\n").as_bytes()),
                None => {
                    let command = text::one_line(&self.request.command, 60);
                    let notes = &mut lock(&self.carryover).notes;
                    notes.extend(
                        (notes.len() < MAX_NOTES).then(|| format!("For what `{command}` left running: {note}")),
                    );
                }
            },
        }
    }
}

const NOT_RERUN: &str = "The command was not run again, since part of it may have taken effect. Go on from there.";
const SAME_COMMAND_OUTSIDE: &str = "The user lets this exact command run outside the sandbox, if it is your next one. \
    To run only a part of it there, set dangerouslyDisableSandbox.";

#[async_trait]
impl ConnectionPrompter for DenialHandler {
    async fn ask(&self, wanted: &Grant) -> GrantDecision {
        let what = wanted.action();
        let grant = widen(wanted, &self.request.command);
        let answer = self.ask_while_running(self.question(&what, Some(grant.clone()), AfterGrant::Continues)).await;
        let Some(Answer::Grant { always }) = answer else {
            self.refused(&what, Some(&grant), answer).await;
            return GrantDecision::Declined(grant);
        };
        let is_saved = always && self.save(&grant).await;
        let scope = if is_saved { "from now on" } else { "for this command" };
        self.note(format!("The sandbox held {what} until the user allowed it {scope}."));
        if is_saved { GrantDecision::Saved } else { GrantDecision::Once(grant) }
    }
}

/// The flag that gives `grant`.
fn flag(grant: &Grant) -> String {
    let (key, items) = grant.setting();
    format!("--set {}", text::shell_quoted(&format!("{key}={}", serde_json::Value::from(items))))
}
