//! Runs tool calls: each is prepared, gets its permit, runs and is logged.
//!
//! The calls of a reply keep their order wherever it can matter. Neighbours that only read run together, neighbouring
//! edits are reviewed together, and anything else runs alone.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::oneshot;

use super::call::{Caller, FinishedCall, PendingCall, Refusal, with_note};
use super::call_approver::CallApprover;
use super::command_review::CommandReviewer;
use super::edit_review::{EditReviewer, PendingEdit, TryRunOutput};
use super::gate::{Gate, GateDecision};
use super::overrides::Overrides;
use super::preparer::{PrepareOutcome, Preparer, Runnable};
use super::prompter::{Prompter, approval, refusal};
use super::results::ResultWriter;
use super::tool_context::CallContext;
use crate::agent::changes;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::context::UserCall;
use crate::policy::{CommandReview, Permit, Verdict};
use crate::protocol::{
    Activity, Answer, Approval, CallResult, Effect, MERGE, Node, Notice, Outcome, Preview, Reason, ToolCall, TurnEnd,
};
use crate::sys;
use crate::tools::{Action, Call, Output, Prepared, Proposal, Proposed, ToolSet, TryRun, Work, shell_call};
use crate::workspace::{self, SeenWatch, Watch};

/// How long an interrupted call has to return what it has.
const INTERRUPT_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_CONCURRENT_CALLS: usize = 32;

pub struct ToolRunner {
    pub cx: Arc<TurnContext>,
    pub preparer: Preparer,
    pub prompter: Arc<Prompter>,
    pub gate: Arc<Gate>,
    pub overrides: Arc<Overrides>,
    pub edits: Arc<EditReviewer>,
    pub commands: Arc<CommandReviewer>,
    pub results: Arc<ResultWriter>,
}

impl ToolRunner {
    /// Commits a result for every call, and returns them.
    pub async fn run_calls(&self, calls: &[ToolCall], tools: &ToolSet) -> Result<Vec<CallResult>, TurnExit> {
        self.cx.activity(Activity::Working);
        let mut results = Vec::new();
        let mut reads = Vec::new();
        let mut edits = Vec::<PendingEdit>::new();
        for call in calls {
            let pending = self.preparer.check(call, tools);
            let declared_effects = tools
                .find(&pending.call.name)
                .map(|tool| tool.declared_effects(&pending.call.input, &self.cx.paths()))
                .unwrap_or_default();
            if declared_effects.iter().any(|effect| matches!(effect, Effect::Write(_))) {
                results.extend(self.run_concurrently(std::mem::take(&mut reads)).await?);
            } else {
                results.extend(self.edits.review_edits(std::mem::take(&mut edits)).await?);
            }
            let staged = edits
                .iter()
                .flat_map(|edit| &edit.files)
                .map(|file| (file.change.path.clone(), file.change.after.clone()))
                .collect();
            match self.prepare(pending, tools, staged).await? {
                PrepareOutcome::Refused(finished) => results.push(self.results.record(finished).await?),
                PrepareOutcome::Edit(edit) => {
                    results.extend(self.run_concurrently(std::mem::take(&mut reads)).await?);
                    edits.push(edit);
                }
                PrepareOutcome::Run(run) if is_concurrent(&run.pending.effects) => reads.push(run),
                PrepareOutcome::Run(run) => {
                    results.extend(self.run_concurrently(std::mem::take(&mut reads)).await?);
                    results.push(self.run_one(run).await?);
                }
            }
        }
        results.extend(self.run_concurrently(reads).await?);
        results.extend(self.edits.review_edits(edits).await?);
        Ok(results)
    }

    /// The model gets the result as context. A refusal is for the user alone.
    pub async fn run_for_user(&self, user_call: UserCall, tools: &ToolSet) -> Result<(), TurnExit> {
        let UserCall { call, subject, if_it_fails } = user_call;
        let warning = match tools.find(&call.name) {
            None => format!("{subject}: the {} tool is disabled", call.name),
            Some(_) => {
                match self.preparer.prepare(PendingCall::new(call, Caller::User), tools, HashMap::new()).await? {
                    PrepareOutcome::Refused(FinishedCall {
                        output: Output { outcome: Outcome::Denied, text, .. },
                        ..
                    }) => {
                        format!("{subject} was refused. {text}")
                    }
                    PrepareOutcome::Refused(finished) => format!("{subject}: {}", finished.output.text),
                    PrepareOutcome::Edit(edit) => return self.edits.review_edits(vec![edit]).await.map(drop),
                    PrepareOutcome::Run(run) => match (self.run_one(run).await?, if_it_fails) {
                        (CallResult { outcome: Outcome::Failed, text, .. }, Some(warning)) => {
                            format!("{warning} {text}")
                        }
                        _ => return Ok(()),
                    },
                }
            }
        };
        self.cx.notice(Notice::warning(warning)).await
    }

    /// Runs the commands of the skills that were loaded since the last request. The model gets each result as context.
    pub async fn run_skill_commands(&self, tools: &ToolSet) -> Result<(), TurnExit> {
        let commands = std::mem::take(&mut *sys::lock(&self.overrides.commands));
        for command in commands {
            self.cx.activity(Activity::Working);
            let pending = PendingCall::new(shell_call(&command), Caller::Skill);
            match self.prepare(pending, tools, HashMap::new()).await? {
                PrepareOutcome::Run(run) => drop(self.run_one(run).await?),
                PrepareOutcome::Refused(FinishedCall { output, .. }) => {
                    let text = format!("The skill's command `{command}` did not run. {}", output.text);
                    self.cx.add_context("skill command", text.as_str()).await?;
                    self.cx.notice(Notice::warning(text)).await?;
                }
                PrepareOutcome::Edit(_) => {}
            }
        }
        Ok(())
    }

    /// Where a program approves calls, it is asked at once, since it may change the arguments.
    async fn prepare(
        &self,
        pending: PendingCall,
        tools: &ToolSet,
        staged: HashMap<PathBuf, Node>,
    ) -> Result<PrepareOutcome, TurnExit> {
        if !self.prompter.asks.is_by_call {
            return self.preparer.prepare(pending, tools, staged).await;
        }
        CallApprover { preparer: &self.preparer, prompter: &self.prompter }.prepare(pending, tools, staged).await
    }

    /// Runs a command that the user set to check the work. The error says why it did not run.
    pub async fn run_check(&self, call: ToolCall, tools: &ToolSet) -> Result<Result<CallResult, String>, TurnExit> {
        self.cx.activity(Activity::Working);
        match self.preparer.prepare(PendingCall::new(call, Caller::Check), tools, HashMap::new()).await? {
            PrepareOutcome::Run(run) => self.run_one(run).await.map(Ok),
            PrepareOutcome::Refused(finished) => Ok(Err(finished.output.text)),
            PrepareOutcome::Edit(_) => Ok(Err("It is no command.".to_owned())),
        }
    }

    /// Whether the policy would let the model make this call without a question.
    pub async fn allows(&self, call: ToolCall, tools: &ToolSet) -> Result<bool, TurnExit> {
        let prepared = self.preparer.prepare(PendingCall::new(call, Caller::User), tools, HashMap::new()).await?;
        Ok(matches!(prepared, PrepareOutcome::Run(Runnable { verdict: Verdict::Allow(_), .. })))
    }

    /// Runs a merge between turns as a call of its own. Its changes are checked and approved in their review.
    pub async fn run_proposal(&self, proposal: Proposal, done: oneshot::Sender<Proposed>) -> Result<(), TurnExit> {
        let pending = PendingCall::new(ToolCall::by_user(MERGE, Default::default()), Caller::User);
        let (sender, mut receiver) = oneshot::channel();
        let Prepared { title, work, .. } =
            Prepared::run(proposal.title.clone(), Vec::new(), async move |call: Call| {
                let proposed = call.context.propose(proposal).await?;
                let output = proposed.output.clone();
                let _ = sender.send(proposed);
                Ok(output)
            });
        let Work::Run(action) = work else { return Ok(()) };
        let verdict = Verdict::Allow(Permit::for_user());
        let ran = self.run_one(Runnable { pending: PendingCall { title, ..pending }, verdict, action }).await.map(drop);
        // Sent last, so that what the caller reports follows the result in the log.
        if let Ok(proposed) = receiver.try_recv() {
            let _ = done.send(proposed);
        }
        ran
    }

    /// Waits for every call, so that a `TurnExit` from one does not lose the results of the others.
    async fn run_concurrently(&self, runs: Vec<Runnable>) -> Result<Vec<CallResult>, TurnExit> {
        let mut waiting = runs.into_iter();
        let mut running = FuturesUnordered::new();
        let mut ended = Vec::new();
        loop {
            while running.len() < MAX_CONCURRENT_CALLS
                && let Some(run) = waiting.next()
            {
                running.push(self.run_one(run));
            }
            match running.next().await {
                Some(result) => ended.push(result),
                None => return ended.into_iter().collect(),
            }
        }
    }

    async fn run_one(&self, Runnable { pending, verdict, action }: Runnable) -> Result<CallResult, TurnExit> {
        let mut gate_decision = self.gate.decide(&pending, verdict, &*action).await?;
        let is_command =
            pending.caller != Caller::User && pending.effects.iter().any(|it| matches!(it, Effect::Exec { .. }));
        let mut known_files = None;
        let mut finished = loop {
            if is_command && self.cx.aids.change_notes {
                known_files = Some(self.cx.with_log(|log| log.state().seen.clone()).await?)
                    .filter(|seen| !seen.is_empty())
                    .map(|seen| SeenWatch::start(seen.values()));
            }
            let mut pending_approval = match gate_decision {
                GateDecision::Refused(refusal) => break self.refused(pending, refusal).await?,
                GateDecision::Granted(permit, decision) => {
                    let started = Instant::now();
                    let finished = match self.try_for_review_mode(&pending, &permit, &*action).await? {
                        Some(tried) => self.edits.review_tried(pending, Verdict::Allow(permit), tried, started).await?,
                        None => self.execute(pending, permit, action).await?,
                    };
                    break FinishedCall { decision: finished.decision.or(decision), ..finished };
                }
                GateDecision::TryFirst(pending_approval) => pending_approval,
            };
            let try_run = action.try_run().ok_or_else(|| TurnExit::failed("This call cannot be tried first."))?;
            let started = Instant::now();
            match self.try_first_run(&pending, try_run).await? {
                Ok(tried) => {
                    break self.edits.review_tried(pending, Verdict::Ask(pending_approval), tried, started).await?;
                }
                Err(error) if self.cx.cancel.is_cancelled() => break pending.ran(failure(error), started),
                // Or else, with `sandbox.try_first`, such a command could never run.
                Err(error) => {
                    pending_approval.reasons.push(Reason::new(format!("Trying it on a copy failed: {error:#}.")));
                    gate_decision = self.gate.ask_user(&pending, pending_approval, &*action, false).await?;
                }
            }
        };
        if let Some(watch) = known_files
            && let Some((seen, note)) = changes::changed_known_files(&self.cx, watch, "while it ran").await
        {
            finished.output.text = with_note(&finished.output.text, &note);
            finished.output.seen.extend(seen);
        }
        self.results.record(finished).await
    }

    /// The error says why the changes that it made on the overlay cannot be used.
    async fn try_first_run(
        &self,
        pending: &PendingCall,
        try_run: &dyn TryRun,
    ) -> Result<anyhow::Result<TryRunOutput>, TurnExit> {
        let call = self.start(pending).await?;
        let started = SystemTime::now();
        let (output, changes) = match self.until_interrupted(try_run.try_first_run(call)).await {
            Ok(tried) => tried,
            Err(error) => return Ok(Err(error)),
        };
        let checked = sys::blocking(move || workspace::check_try_run(changes, started)).await;
        Ok(checked.map(|(changes, times)| TryRunOutput { output, changes, times }))
    }

    /// Tries a command that the review mode knows to change files. `None` if it is to run on the real ones.
    async fn try_for_review_mode(
        &self,
        pending: &PendingCall,
        permit: &Permit,
        action: &dyn Action,
    ) -> Result<Option<TryRunOutput>, TurnExit> {
        let is_due = self.review_of(permit) == CommandReview::TryFirst && self.prompter.can_ask();
        let Some(try_run) = is_due.then(|| action.try_run()).flatten() else { return Ok(None) };
        let tried = self.try_first_run(pending, try_run).await?;
        let checkpoints = self.cx.checkpoints();
        // A failure may be the overlay's, and what needs no review is better done by the command itself.
        let is_usable = move |TryRunOutput { output, changes, .. }: &TryRunOutput| {
            output.outcome == Outcome::Done && checkpoints.needs_review(changes) && !workspace::moves_a_folder(changes)
        };
        self.cx.unless_interrupted(sys::blocking(move || tried.ok().filter(is_usable))).await
    }

    async fn execute(
        &self,
        pending: PendingCall,
        permit: Permit,
        action: Box<dyn Action>,
    ) -> Result<FinishedCall, TurnExit> {
        let is_mutating = pending.caller != Caller::User && !pending.effects.iter().all(Effect::is_concurrent);
        let review =
            (self.review_of(&permit) != CommandReview::None).then(|| self.cx.redactor.redact(&pending.title).into());
        let is_reviewed = review.is_some();
        let watch = if is_mutating { Some(changes::start_watch(&self.cx, review).await?) } else { None };
        if is_reviewed
            && !watch.as_ref().is_some_and(Watch::is_recording)
            && let Some(refusal) = self.ask_without_undo(&pending, &*action).await?
        {
            return self.refused(pending, refusal).await;
        }
        let call = self.start(&pending).await?;
        if is_mutating || pending.effects.is_empty() {
            self.cx.sync().await?;
        }

        if let Some(overrides) = action.overrides() {
            self.overrides.apply(overrides).await?;
        }
        let started = Instant::now();
        let output = self.until_interrupted(action.run(permit, call)).await.unwrap_or_else(failure);
        let mut finished = pending.ran(output, started);
        let Some(watch) = watch else { return Ok(finished) };
        // The result is kept whatever becomes of the review. One that is cut short comes up again before the next step.
        match self.commands.end_watch(watch, finished.call.id.clone(), &finished.output.text).await {
            Ok(None) | Err(TurnExit(TurnEnd::Interrupted)) => {}
            Ok(Some(reviewed)) => {
                finished.output.text = format!("{}\n\n{}", finished.output.text.trim_end(), reviewed.text);
                finished.decision = reviewed.decision;
            }
            Err(exit) => return self.results.record(finished).await.and(Err(exit)),
        }
        Ok(finished)
    }

    /// A call that is in no reply needs an entry of its own before its result.
    async fn refused(&self, pending: PendingCall, refusal: Refusal) -> Result<FinishedCall, TurnExit> {
        if pending.caller != Caller::Model {
            self.results.log_start(&pending).await?;
        }
        Ok(pending.refused(refusal))
    }

    fn review_of(&self, permit: &Permit) -> CommandReview {
        if self.cx.current_checkout.get().is_isolated { CommandReview::None } else { permit.review() }
    }

    /// For a command that would run unasked while nothing records it. Returns the refusal, unless the user says yes.
    async fn ask_without_undo(&self, pending: &PendingCall, action: &dyn Action) -> Result<Option<Refusal>, TurnExit> {
        let preview = action.preview().unwrap_or_else(|| Preview::Text { text: pending.title.clone() });
        let reasons = vec![Reason::new("Checkpoints cannot be written, so what it changes cannot be taken back.")];
        let answer = self
            .prompter
            .approve(
                vec![pending.call.id.clone()],
                Approval { reasons, ..approval(&pending.call.name, &pending.title, &[], preview) },
            )
            .await?;
        Ok((!matches!(answer, Some(Answer::Allow(_)))).then(|| refusal(answer.as_ref(), &[])))
    }

    /// Logs that a call is starting, and makes what it runs with.
    async fn start(&self, pending: &PendingCall) -> Result<Call, TurnExit> {
        let seq = self.results.log_start(pending).await?;
        // Only `.log` blobs are evicted to make space, so those of compaction, which are `.txt`, stay.
        let blob = self.cx.folder.blob(&self.cx.id, seq).with_extension("log");
        let context = Arc::new(CallContext {
            cx: self.cx.clone(),
            prompter: self.prompter.clone(),
            edits: self.edits.clone(),
            call: pending.call.id.clone(),
        });
        Ok(Call { cancel: self.cx.cancel.child_token(), turn: self.cx.turn(), blob, context })
    }

    /// Runs `work` to its end, or until shortly after an interrupt.
    async fn until_interrupted<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let timed_out = async {
            self.cx.cancel.cancelled().await;
            tokio::time::sleep(INTERRUPT_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            done = work => done,
            () = timed_out => Err(InterruptTimeout.into()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("Interrupted, outcome unknown. Check before you repeat it.")]
struct InterruptTimeout;

fn failure(error: anyhow::Error) -> Output {
    Output::plain(
        if error.is::<InterruptTimeout>() { Outcome::Interrupted } else { Outcome::Failed },
        format!("{error:#}"),
    )
}

/// A call without effects changes longrein's own state, where order matters too.
fn is_concurrent(effects: &[Effect]) -> bool {
    !effects.is_empty() && effects.iter().all(Effect::is_concurrent)
}
