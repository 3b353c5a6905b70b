//! The one path of a tool call: hooks, prepare, the gate, run, record.
//!
//! The calls of a reply keep their order wherever it can matter. Neighbours that only read run together, neighbouring
//! edits are reviewed together, and anything else runs alone.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::approval::{Ruling, approval, refusal};
use super::edits::Edit;
use super::results::Finished;
use super::worker::{Halt, Worker};
use crate::config::Stance;
use crate::hooks::Moment;
use crate::policy::{Case, CommandReview, Permit, Verdict};
use crate::protocol::{
    Activity, Answer, Approval, CallId, CallResult, Decision, Effect, FileChange, Node, Outcome, Preview, Reason,
    Record, ToolCall, TurnEnd,
};
use crate::sys;
use crate::tools::{Action, Call, Output, Prepared, Rehearsal, Scope, Tool, ToolSet, Work};
use crate::workspace::{self, Watch};

/// How long an interrupted call has to return what it has.
const GRACE: Duration = Duration::from_millis(500);
const MAX_CALLS_AT_ONCE: usize = 32;

/// A call on its way through the gate. It has a title and effects once it is prepared.
pub struct Admitted {
    /// With the arguments that hooks left.
    pub call: ToolCall,
    pub title: String,
    pub effects: Vec<Effect>,
    /// What hooks want the model to know.
    pub notes: Vec<String>,
}

impl Admitted {
    /// For a call that no model asked for.
    pub fn unasked(id: CallId, tool: &str, title: String) -> Self {
        let call = ToolCall { id, name: tool.into(), input: Default::default(), malformed: None, opaque: None };
        Self { call, title, effects: Vec::new(), notes: Vec::new() }
    }
}

/// What a command printed on an overlay, and what it changed there.
pub struct Tried {
    pub output: Output,
    pub changes: Vec<FileChange>,
    pub times: workspace::FileTimes,
}

type Refusal = (Output, Option<Decision>);

struct Runnable {
    admitted: Admitted,
    verdict: Verdict,
    action: Box<dyn Action>,
}

enum Admission {
    Refused(Finished),
    Edit(Edit),
    Run(Runnable),
}

impl Worker {
    /// Commits a result for every call, and returns them.
    pub async fn run_calls(&self, calls: &[ToolCall], tools: &ToolSet) -> Result<Vec<CallResult>, Halt> {
        self.activity(Activity::Working);
        let (mut results, mut reads, mut edits) = (Vec::new(), Vec::new(), Vec::<Edit>::new());
        for call in calls {
            let call = &tools.opened(call);
            let tool = tools.find(&call.name);
            let reach = tool.as_ref().map(|tool| tool.reach(&call.input, &self.places())).unwrap_or_default();
            if reach.iter().any(|effect| matches!(effect, Effect::Write(_))) {
                results.extend(self.run_together(std::mem::take(&mut reads)).await?);
            } else {
                results.extend(self.review_edits(std::mem::take(&mut edits)).await?);
            }
            let staged = edits.iter().map(|edit| (edit.change.path.clone(), edit.change.after.clone())).collect();
            match self.admit(call.clone(), tool, tools, staged).await? {
                Admission::Refused(finished) => results.push(self.record(finished).await?),
                Admission::Edit(edit) => edits.push(edit),
                Admission::Run(run) if is_concurrent(&run.admitted.effects) => reads.push(run),
                Admission::Run(run) => {
                    results.extend(self.run_together(std::mem::take(&mut reads)).await?);
                    results.push(self.run_one(run).await?);
                }
            }
        }
        results.extend(self.run_together(reads).await?);
        results.extend(self.review_edits(edits).await?);
        Ok(results)
    }

    async fn admit(
        &self,
        call: ToolCall,
        tool: Option<Arc<dyn Tool>>,
        tools: &ToolSet,
        staged: HashMap<PathBuf, Node>,
    ) -> Result<Admission, Halt> {
        let refused = |it, outcome, text| Ok(Admission::Refused(Finished::unheard(it, Output::plain(outcome, text))));
        let mut it = Admitted { call, title: String::new(), effects: Vec::new(), notes: Vec::new() };
        let Some(tool) = tool else {
            let names: Vec<_> = tools.specs.iter().map(|spec| spec.name.as_str()).collect();
            let text =
                format!("Unknown tool {:?}: there is no such tool. Use one of: {}.", it.call.name, names.join(", "));
            return refused(it, Outcome::Failed, text);
        };
        if let Some(problem) = &it.call.malformed {
            let text = format!("The call did not run, because its arguments are invalid: {problem}");
            return refused(it, Outcome::Failed, text);
        }

        let heard = self.hear(Moment::PreToolUse(&it.call)).await?;
        it.notes = heard.context;
        if let Some(reason) = heard.block {
            return refused(it, Outcome::Denied, format!("A hook blocked this call: {reason}"));
        }
        it.call.input = heard.input.unwrap_or(it.call.input);
        let reach = tool.reach(&it.call.input, &self.places());
        if !reach.is_empty()
            && let Verdict::Deny(reason) = self.judge(&it.call.name, &reach, heard.stance).await
        {
            return refused(it, Outcome::Denied, reason);
        }

        let (scope, started) = (self.scope(staged).await?, Instant::now());
        let prepared = self.unless_interrupted(tool.prepare(&it.call.input, &scope)).await?;
        let Prepared { title, effects, work } = match prepared {
            Ok(prepared) => prepared,
            // To the model and to hooks, an edit that finds nothing to replace has failed like any other call.
            Err(error) => {
                let text = self.explain_failure(&error, &it.call.name, reach, &scope).await;
                return Ok(Admission::Refused(Finished::ran(it, Output::plain(Outcome::Failed, text), started)));
            }
        };
        let verdict = self.judge(&it.call.name, &effects, heard.stance).await;
        if let Verdict::Deny(reason) = verdict {
            return refused(it, Outcome::Denied, reason);
        }
        let admitted = Admitted { title, effects, ..it };
        Ok(match work {
            Work::Edit(change) => Admission::Edit(Edit { admitted, verdict, change }),
            Work::Run(action) => Admission::Run(Runnable { admitted, verdict, action }),
        })
    }

    /// An error from `prepare` may quote a file, so the model gets it only if it may read that file, or has already.
    async fn explain_failure(
        &self,
        error: &anyhow::Error,
        tool: &str,
        mut reach: Vec<Effect>,
        scope: &Scope,
    ) -> String {
        let is_unseen = |path: &PathBuf| path.is_file() && !scope.seen.contains_key(&sys::paths::resolve(path));
        reach.retain(|effect| matches!(effect, Effect::Read(path) if is_unseen(path)));
        if reach.is_empty() || matches!(self.judge("Read", &reach, None).await, Verdict::Allow(_)) {
            return format!("{error:#}");
        }
        format!("{tool} failed, and saying why would show a file that needs approval. Read the file first.")
    }

    pub(super) async fn scope(&self, staged: HashMap<PathBuf, Node>) -> Result<Scope, Halt> {
        let seen = self.visit(|ledger| ledger.state().seen.clone()).await?;
        Ok(Scope { places: self.places(), seen, staged })
    }

    pub(super) async fn judge(&self, tool: &str, effects: &[Effect], hook: Option<Stance>) -> Verdict {
        let (mode, confinement) = (self.agent.mode(), self.profile.confinement);
        let hook = hook.or((tool == "Bash" && self.agent.runs_read_only_unasked()).then_some(Stance::Allow));
        let (policy, places) = (self.services.policy.clone(), self.places());
        let (tool, effects, lent) = (tool.to_owned(), effects.to_vec(), sys::lock(&self.lent).clone());
        let denied = self.agent.guards.denied();
        sys::blocking(move || {
            let case = Case { tool: &tool, effects: &effects, mode, confinement, places: &places, hook };
            policy.judge_under(&case, &lent, denied)
        })
        .await
    }

    /// Every call is seen to its end, so that a halt in one does not lose the results of the others.
    async fn run_together(&self, runs: Vec<Runnable>) -> Result<Vec<CallResult>, Halt> {
        let (mut waiting, mut running, mut ended) = (runs.into_iter(), FuturesUnordered::new(), Vec::new());
        loop {
            while running.len() < MAX_CALLS_AT_ONCE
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

    async fn run_one(&self, Runnable { admitted, verdict, action }: Runnable) -> Result<CallResult, Halt> {
        let mut ruling = self.rule_on_action(&admitted, verdict, &*action).await?;
        let finished = loop {
            let mut doubt = match ruling {
                Ruling::Refused(output, decision) => {
                    break Finished { decision, ..Finished::unheard(admitted, output) };
                }
                Ruling::Granted(permit, decision) => {
                    let started = Instant::now();
                    let finished = match self.try_unasked(&admitted, &permit, &*action).await? {
                        Some(tried) => self.review_tried(admitted, None, tried, started).await?,
                        None => self.execute(admitted, permit, action).await?,
                    };
                    break Finished { decision: finished.decision.or(decision), ..finished };
                }
                Ruling::Rehearse(doubt) => doubt,
            };
            let rehearsal = action.rehearsal().ok_or_else(|| Halt::failed("This call cannot be tried first."))?;
            let started = Instant::now();
            match self.rehearse(&admitted, rehearsal).await? {
                Ok(tried) => break self.review_tried(admitted, Some(doubt), tried, started).await?,
                Err(error) if self.cancel.is_cancelled() => break Finished::ran(admitted, failure(error), started),
                // Or else, with `sandbox.try_first`, such a command could never run.
                Err(error) => {
                    doubt.reasons.push(Reason::new(format!("Trying it on a copy failed: {error:#}.")));
                    ruling = self.ask_about(&admitted, doubt, &*action, false).await?;
                }
            }
        };
        self.record(finished).await
    }

    /// The error says why the changes that it made on the overlay cannot be used.
    async fn rehearse(&self, admitted: &Admitted, rehearsal: &dyn Rehearsal) -> Result<anyhow::Result<Tried>, Halt> {
        let call = self.start(admitted).await?;
        let started = SystemTime::now();
        let (output, changes) = match self.with_grace(rehearsal.rehearse(call)).await {
            Ok(tried) => tried,
            Err(error) => return Ok(Err(error)),
        };
        let checked = sys::blocking(move || workspace::check_tried(changes, started)).await;
        Ok(checked.map(|(changes, times)| Tried { output, changes, times }))
    }

    /// Tries a command that the review mode knows to change files. `None` if it is to run on the real ones.
    async fn try_unasked(
        &self,
        admitted: &Admitted,
        permit: &Permit,
        action: &dyn Action,
    ) -> Result<Option<Tried>, Halt> {
        let is_due = permit.review() == CommandReview::TryFirst && self.services.asks.attended;
        let Some(rehearsal) = is_due.then(|| action.rehearsal()).flatten() else { return Ok(None) };
        let tried = self.rehearse(admitted, rehearsal).await?;
        let checkpoints = self.checkpoints();
        // A failure may be the overlay's, and what needs no review is better done by the command itself.
        let is_usable = move |Tried { output, changes, .. }: &Tried| {
            output.outcome == Outcome::Done
                && checkpoints.calls_for_review(changes)
                && !workspace::moves_a_folder(changes)
        };
        self.unless_interrupted(sys::blocking(move || tried.ok().filter(is_usable))).await
    }

    async fn execute(&self, admitted: Admitted, permit: Permit, action: Box<dyn Action>) -> Result<Finished, Halt> {
        let changes_things = !admitted.effects.iter().all(Effect::is_concurrent);
        let review =
            (permit.review() != CommandReview::None).then(|| self.services.keys.withhold(&admitted.title).into());
        let is_reviewed = review.is_some();
        let watch = if changes_things { Some(self.start_watch(review).await?) } else { None };
        if is_reviewed
            && !watch.as_ref().is_some_and(Watch::is_recording)
            && let Some((output, decision)) = self.ask_without_undo(&admitted, &*action).await?
        {
            return Ok(Finished { decision, ..Finished::unheard(admitted, output) });
        }
        let call = self.start(&admitted).await?;
        if changes_things || admitted.effects.is_empty() {
            self.sync().await?;
        }

        if let Some(terms) = action.terms() {
            self.adopt(terms).await?;
        }
        let started = Instant::now();
        let output = self.with_grace(action.run(permit, call)).await.unwrap_or_else(failure);
        let mut finished = Finished::ran(admitted, output, started);
        let Some(watch) = watch else { return Ok(finished) };
        // The result is kept whatever becomes of the review. One that is cut short comes up again before the next step.
        match self.end_watch(watch, finished.call.id.clone(), &finished.output.text).await {
            Ok(None) | Err(Halt(TurnEnd::Interrupted)) => {}
            Ok(Some(verdict)) => {
                finished.output.text = format!("{}\n\n{}", finished.output.text.trim_end(), verdict.text);
                finished.decision = verdict.decision;
            }
            Err(halt) => return self.record(finished).await.and(Err(halt)),
        }
        Ok(finished)
    }

    /// For a command that would run unasked while nothing records it. Returns the refusal, unless the user says yes.
    async fn ask_without_undo(&self, admitted: &Admitted, action: &dyn Action) -> Result<Option<Refusal>, Halt> {
        let preview = action.preview().unwrap_or_else(|| Preview::Text { text: admitted.title.clone() });
        let reasons = vec![Reason::new("Checkpoints cannot be written, so what it changes cannot be taken back.")];
        let answer =
            self.put(vec![admitted.call.id.clone()], Approval { reasons, ..approval(admitted, &[], preview) }).await?;
        Ok((!matches!(answer, Some(Answer::Allow(_)))).then(|| refusal(answer.as_ref(), &[])))
    }

    /// Logs that a call is starting, and makes what it runs with.
    pub(super) async fn start(&self, Admitted { call, title, .. }: &Admitted) -> Result<Call, Halt> {
        let title = title.clone();
        let seq = self.commit(Record::CallStarted { call: call.id.clone(), tool: call.name.clone(), title }).await?;
        // Old output makes room for new, by this ending. What compaction keeps has another.
        let blob = self.services.folder.blob(&self.profile.id, seq).with_extension("log");
        Ok(Call { cancel: self.cancel.child_token(), turn: self.turn(), blob, desk: self.desk(call.id.clone()) })
    }

    /// Runs `work` to its end, or until shortly after an interrupt.
    pub(super) async fn with_grace<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let out_of_time = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            biased;
            done = work => done,
            () = out_of_time => Err(Abandoned.into()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("Interrupted, outcome unknown. Check before you repeat it.")]
struct Abandoned;

pub fn failure(error: anyhow::Error) -> Output {
    Output::plain(if error.is::<Abandoned>() { Outcome::Interrupted } else { Outcome::Failed }, format!("{error:#}"))
}

/// A call without effects changes longrein's own state, where order matters too.
fn is_concurrent(effects: &[Effect]) -> bool {
    !effects.is_empty() && effects.iter().all(Effect::is_concurrent)
}
