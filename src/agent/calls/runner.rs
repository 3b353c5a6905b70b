//! Runs tool calls: hooks, preparation, permission, execution and logging.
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

use super::call::{Caller, FinishedCall, PendingCall, Refusal};
use super::command_review::CommandReviewer;
use super::edit_review::{EditReviewer, PendingEdit, TryRunOutput};
use super::gate::{Gate, GateDecision};
use super::overrides::Overrides;
use super::prompter::{Prompter, approval, refusal};
use super::results::ResultWriter;
use super::tool_context::CallContext;
use crate::agent::changes;
use crate::agent::hook_runner::HookRunner;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::context::UserCall;
use crate::hooks::HookEvent;
use crate::policy::{self, CommandReview, Permit, Verdict};
use crate::protocol::{
    Activity, Answer, Approval, CallResult, Effect, MERGE, Node, Notice, Outcome, Preview, Reason, ToolCall, TurnEnd,
};
use crate::sys;
use crate::tools::{Action, Call, Output, Prepared, Proposal, Proposed, Scope, Tool, ToolSet, TryRun, Work};
use crate::workspace::{self, Watch};

/// How long an interrupted call has to return what it has.
const INTERRUPT_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_CONCURRENT_CALLS: usize = 32;

pub struct ToolRunner {
    pub cx: Arc<TurnContext>,
    pub hooks: Arc<HookRunner>,
    pub prompter: Arc<Prompter>,
    pub gate: Arc<Gate>,
    pub overrides: Arc<Overrides>,
    pub edits: Arc<EditReviewer>,
    pub commands: Arc<CommandReviewer>,
    pub results: Arc<ResultWriter>,
}

struct Runnable {
    pending: PendingCall,
    verdict: Verdict,
    action: Box<dyn Action>,
}

enum PrepareOutcome {
    Refused(FinishedCall),
    Edit(PendingEdit),
    Run(Runnable),
}

impl ToolRunner {
    /// Commits a result for every call, and returns them.
    pub async fn run_calls(&self, calls: &[ToolCall], tools: &ToolSet) -> Result<Vec<CallResult>, TurnExit> {
        self.cx.activity(Activity::Working);
        let mut results = Vec::new();
        let mut reads = Vec::new();
        let mut edits = Vec::<PendingEdit>::new();
        for call in calls {
            let call = &tools.unwrap_call(call);
            let tool = tools.find(&call.name);
            let declared_effects =
                tool.as_ref().map(|tool| tool.declared_effects(&call.input, &self.cx.paths())).unwrap_or_default();
            if declared_effects.iter().any(|effect| matches!(effect, Effect::Write(_))) {
                results.extend(self.run_concurrently(std::mem::take(&mut reads)).await?);
            } else {
                results.extend(self.edits.review_edits(std::mem::take(&mut edits)).await?);
            }
            let staged = edits.iter().map(|edit| (edit.change.path.clone(), edit.change.after.clone())).collect();
            match self.prepare(PendingCall::new(call.clone(), Caller::Model), tool, tools, staged).await? {
                PrepareOutcome::Refused(finished) => results.push(self.results.record(finished).await?),
                PrepareOutcome::Edit(edit) => edits.push(edit),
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
            tool => match self.prepare(PendingCall::new(call, Caller::User), tool, tools, HashMap::new()).await? {
                PrepareOutcome::Refused(FinishedCall {
                    output: Output { outcome: Outcome::Denied, text, .. }, ..
                }) => {
                    format!("{subject} was refused. {text}")
                }
                PrepareOutcome::Refused(finished) => format!("{subject}: {}", finished.output.text),
                PrepareOutcome::Edit(edit) => return self.edits.review_edits(vec![edit]).await.map(drop),
                PrepareOutcome::Run(run) => match (self.run_one(run).await?, if_it_fails) {
                    (CallResult { outcome: Outcome::Failed, text, .. }, Some(warning)) => format!("{warning} {text}"),
                    _ => return Ok(()),
                },
            },
        };
        self.cx.notice(Notice::warning(warning)).await
    }

    /// Runs a merge between turns as a call of its own. Its changes are checked and approved in their review.
    pub async fn run_proposal(&self, proposal: Proposal, done: oneshot::Sender<Proposed>) -> Result<(), TurnExit> {
        let pending = PendingCall::new(ToolCall::by_user(MERGE, Default::default()), Caller::User);
        let (sender, mut receiver) = oneshot::channel();
        let prepared = Prepared::run(proposal.title.clone(), Vec::new(), async move |call: Call| {
            let proposed = call.context.propose(proposal).await?;
            let output = proposed.output.clone();
            let _ = sender.send(proposed);
            Ok(output)
        });
        let ran = match prepared_call(pending, prepared, Verdict::Allow(Permit::for_user())) {
            PrepareOutcome::Run(run) => self.run_one(run).await.map(drop),
            PrepareOutcome::Refused(_) | PrepareOutcome::Edit(_) => Ok(()),
        };
        // Sent last, so that what the caller reports follows the result in the log.
        if let Ok(proposed) = receiver.try_recv() {
            let _ = done.send(proposed);
        }
        ran
    }

    async fn prepare(
        &self,
        mut pending: PendingCall,
        tool: Option<Arc<dyn Tool>>,
        tools: &ToolSet,
        staged: HashMap<PathBuf, Node>,
    ) -> Result<PrepareOutcome, TurnExit> {
        let refused = |pending: PendingCall, refusal| Ok(PrepareOutcome::Refused(pending.refused(refusal)));
        let Some(tool) = tool else {
            let names: Vec<_> = tools.specs.iter().map(|spec| spec.name.as_str()).collect();
            let text = format!(
                "Unknown tool {:?}: there is no such tool. Use one of: {}.",
                pending.call.name,
                names.join(", ")
            );
            return refused(pending, Refusal::failed(text));
        };
        if let Some(problem) = &pending.call.malformed {
            let text = format!("The call did not run, because its arguments are invalid: {problem}");
            return refused(pending, Refusal::failed(text));
        }

        let outcome = match pending.caller {
            Caller::Model => self.hooks.run(HookEvent::PreToolUse(&pending.call)).await?,
            Caller::User => Default::default(),
        };
        pending.hook_context = outcome.context;
        if let Some(reason) = outcome.block {
            return refused(pending, Refusal::denied(format!("A hook blocked this call: {reason}")));
        }
        pending.call.input = outcome.input.unwrap_or(pending.call.input);
        let declared_effects = tool.declared_effects(&pending.call.input, &self.cx.paths());
        if !declared_effects.is_empty()
            && let Verdict::Deny(reason) =
                self.gate.evaluate(&pending.call.name, &declared_effects, outcome.permission).await
        {
            return refused(pending, Refusal::denied(reason));
        }

        let seen = self.cx.with_log(|log| log.state().seen.clone()).await?;
        let scope = Scope { paths: self.cx.paths(), seen, staged };
        let started = Instant::now();
        let prepared = self.cx.unless_interrupted(tool.prepare(&pending.call.input, &scope)).await?;
        let prepared = match prepared {
            Ok(prepared) => prepared,
            Err(error) if pending.caller == Caller::User => {
                return refused(pending, Refusal::failed(format!("{error:#}")));
            }
            // To the model and to hooks, an edit that finds nothing to replace has failed like any other call.
            Err(error) => {
                let text = self.explain_failure(&error, &pending.call.name, declared_effects, &scope).await;
                return Ok(PrepareOutcome::Refused(pending.ran(Output::plain(Outcome::Failed, text), started)));
            }
        };
        let verdict = self.gate.evaluate(&pending.call.name, &prepared.effects, outcome.permission).await;
        if let Verdict::Deny(reason) = verdict {
            return refused(pending, Refusal::denied(reason));
        }
        Ok(prepared_call(pending, prepared, verdict))
    }

    /// An error from `prepare` may quote a file, so the model gets it only if it may read that file, or has already.
    async fn explain_failure(
        &self,
        error: &anyhow::Error,
        tool: &str,
        mut declared_effects: Vec<Effect>,
        scope: &Scope,
    ) -> String {
        let is_unseen = |path: &PathBuf| path.is_file() && !scope.seen.contains_key(&sys::paths::resolve(path));
        declared_effects.retain(|effect| matches!(effect, Effect::Read(path) if is_unseen(path)));
        if declared_effects.is_empty()
            || matches!(self.gate.evaluate(policy::READ_RULE, &declared_effects, None).await, Verdict::Allow(_))
        {
            return format!("{error:#}");
        }
        format!("{tool} failed, and saying why would show a file that needs approval. Read the file first.")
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
        let finished = loop {
            let mut pending_approval = match gate_decision {
                GateDecision::Refused(refusal) => break pending.refused(refusal),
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
        let is_mutating = pending.caller == Caller::Model && !pending.effects.iter().all(Effect::is_concurrent);
        let review =
            (self.review_of(&permit) != CommandReview::None).then(|| self.cx.redactor.redact(&pending.title).into());
        let is_reviewed = review.is_some();
        let watch = if is_mutating { Some(changes::start_watch(&self.cx, review).await?) } else { None };
        if is_reviewed
            && !watch.as_ref().is_some_and(Watch::is_recording)
            && let Some(refusal) = self.ask_without_undo(&pending, &*action).await?
        {
            return Ok(pending.refused(refusal));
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

fn prepared_call(call: PendingCall, Prepared { title, effects, work }: Prepared, verdict: Verdict) -> PrepareOutcome {
    let pending = PendingCall { title, effects, ..call };
    match work {
        Work::Edit(change) => PrepareOutcome::Edit(PendingEdit { pending, verdict, change }),
        Work::Run(action) => PrepareOutcome::Run(Runnable { pending, verdict, action }),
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
