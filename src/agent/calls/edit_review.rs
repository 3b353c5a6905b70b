//! Changes that are reviewed before they are written: the edits of a reply, a tried command's, or a merge's.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::call::{FinishedCall, PendingCall, Refusal};
use super::gate::Gate;
use super::prompter::{Prompter, approval, refusal};
use super::results::ResultWriter;
use crate::agent::new_errors::ErrorChecker;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::policy::{self, PendingApproval, Permit, Verdict, is_git_record};
use crate::protocol::{
    Answer, CallId, CallResult, ChangedFile, Decision, Effect, FileChange, Live, MERGE, Node, Notice, Outcome, Reason,
    Record, Rejection, ToolCall, ToolView,
};
use crate::sys::{self, text};
use crate::tools::{Checkout, Output, Proposal, Proposed};
use crate::workspace::{FileTimes, Review, WriteResult, first_stale, seen_after};

pub struct EditReviewer {
    pub cx: Arc<TurnContext>,
    pub gate: Arc<Gate>,
    pub prompter: Arc<Prompter>,
    pub results: Arc<ResultWriter>,
    pub errors: Arc<ErrorChecker>,
}

/// A call that changes files. If there are several, they are written together or not at all.
pub struct PendingEdit {
    pub pending: PendingCall,
    /// On the call as a whole, if it adds to those on its files.
    pub verdict: Option<Verdict>,
    pub files: Vec<PendingFile>,
    /// The old and new path of each file that moves.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// The result, if all is written as proposed.
    pub summary: Option<String>,
}

pub struct PendingFile {
    /// What hooks see of it, if not the call itself.
    pub call: Option<ToolCall>,
    pub effects: Vec<Effect>,
    pub verdict: Verdict,
    pub change: FileChange,
}

/// A [`PendingEdit`] whose changes have gone to the review.
struct ReviewedEdit {
    pending: PendingCall,
    files: Vec<(PathBuf, Option<ToolCall>)>,
    summary: Option<String>,
}

/// What a command printed on an overlay, and what it changed there.
pub struct TryRunOutput {
    pub output: Output,
    pub changes: Vec<FileChange>,
    pub times: FileTimes,
}

/// Changes that share one question.
struct Batch<'a> {
    tool: &'a str,
    title: &'a str,
    calls: Vec<CallId>,
    changes: Vec<FileChange>,
    checkout: Checkout,
    /// What the policy said of them. The strictest counts.
    verdicts: Vec<Verdict>,
    /// What the command that made them printed. With it, the user is always asked.
    command_output: Option<String>,
    /// Set if they are to be written together or not at all, with the files among them that move.
    atomic_moves: Option<Vec<(PathBuf, PathBuf)>>,
}

/// All that a write needs.
struct Approved {
    permit: Permit,
    review: Review,
    rejected: Vec<Rejection>,
    checkout: Checkout,
}

impl EditReviewer {
    /// If any of the edits needs approval, all are shown, since a later one may build on an earlier. For the same
    /// reason an edit that is refused here takes the others of its file with it, but none of another file.
    pub async fn review_edits(&self, edits: Vec<PendingEdit>) -> Result<Vec<CallResult>, TurnExit> {
        let (edits, mut results) = self.refuse_unanswerable(edits).await?;
        let mut calls = Vec::new();
        let mut changes = Vec::new();
        let mut verdicts = Vec::new();
        let mut all_moves = None::<Vec<_>>;
        for PendingEdit { pending, verdict, files, moves, summary } in edits {
            verdicts.extend(verdict);
            if files.len() > 1 {
                all_moves.get_or_insert_default().extend(moves);
            }
            let mut edit = ReviewedEdit { pending, files: Vec::new(), summary };
            for PendingFile { call, verdict, change, .. } in files {
                edit.files.push((change.path.clone(), call));
                changes.push(change);
                verdicts.push(verdict);
            }
            calls.push(edit);
        }
        let Some(first) = calls.first() else { return Ok(results) };
        let asked = verdicts.iter().any(|verdict| matches!(verdict, Verdict::Ask(_)));
        let ids = calls.iter().map(|edit| edit.pending.call.id.clone()).collect();
        let batch = Batch { calls: ids, atomic_moves: all_moves, ..self.batch(&first.pending, changes, verdicts) };
        let approved = match self.review(batch).await? {
            Ok(approved) => approved,
            Err(refused_with) => {
                for edit in calls {
                    results.push(self.results.record(edit.pending.refused(refused_with.clone())).await?);
                }
                return Ok(results);
            }
        };

        for edit in &calls {
            self.results.log_start(&edit.pending).await?;
        }
        let started = Instant::now();
        let written = self.write(approved).await?;
        let mut calls = calls.into_iter();
        while let Some(edit) = calls.next() {
            let own: Vec<_> = written.iter().filter(|file| edit.changes(&file.path)).collect();
            let output = self.report_edit(&edit, &own, calls.as_slice()).await?;
            let was_tried =
                |path: &PathBuf| own.iter().all(|file| file.path != *path || file.outcome != Outcome::Denied);
            let file_calls =
                edit.files.into_iter().filter(|(path, _)| was_tried(path)).filter_map(|(_, call)| call).collect();
            let decision = asked.then(|| decision(&own));
            results.push(
                self.results.record(FinishedCall { decision, file_calls, ..edit.pending.ran(output, started) }).await?,
            );
        }
        Ok(results)
    }

    /// Lets hooks answer for the user. Returns the edits that go on, and the results of those that are refused.
    async fn refuse_unanswerable(
        &self,
        edits: Vec<PendingEdit>,
    ) -> Result<(Vec<PendingEdit>, Vec<CallResult>), TurnExit> {
        let mut evaluated = Vec::new();
        let mut refused = HashMap::<PathBuf, Refusal>::new();
        for mut edit in edits {
            for file in std::mem::take(&mut edit.files) {
                let call = file.call.as_ref().unwrap_or(&edit.pending.call);
                let verdict = self.gate.run_permission_hooks(call, &file.effects, file.verdict).await?;
                let refused_with = match &verdict {
                    Verdict::Ask(pending_approval) if !self.prompter.can_ask() => {
                        Some(refusal(None, &pending_approval.rules))
                    }
                    Verdict::Deny(reason) => Some(Refusal::denied(reason)),
                    _ => None,
                };
                refused.extend(refused_with.map(|refused_with| (file.change.path.clone(), refused_with)));
                edit.files.push(PendingFile { verdict, ..file });
            }
            evaluated.push(edit);
        }
        let mut results = Vec::new();
        loop {
            let refusal_of =
                |edit: &PendingEdit| edit.files.iter().find_map(|file| refused.get(&file.change.path).cloned());
            let found = evaluated.iter().enumerate().find_map(|(index, edit)| Some((index, refusal_of(edit)?)));
            let Some((index, refused_with)) = found else { return Ok((evaluated, results)) };
            let PendingEdit { pending, files, .. } = evaluated.remove(index);
            refused.extend(files.into_iter().map(|file| (file.change.path, refused_with.clone())));
            results.push(self.results.record(pending.refused(refused_with)).await?);
        }
    }

    /// `written` has the edit's files. The last edit of a file reports on all of them.
    async fn report_edit(
        &self,
        edit: &ReviewedEdit,
        written: &[&WriteResult],
        later: &[ReviewedEdit],
    ) -> Result<Output, TurnExit> {
        let (deferred, own): (Vec<&WriteResult>, Vec<_>) =
            written.iter().partition(|file| later.iter().any(|it| it.changes(&file.path)));
        let mut output = match (own.is_empty(), deferred.first()) {
            (true, None) => {
                return Ok(Output::new("no change", "The file already has that content, so nothing was written."));
            }
            (true, Some(file)) => {
                let is_applied = file.outcome == Outcome::Done && !file.is_partial && !file.is_revised;
                let fate = if is_applied { "Applied" } else { "Handled" };
                let text =
                    format!("{fate} together with this file's other edits. The last one's result covers them all.");
                return Ok(Output::plain(file.outcome, text));
            }
            (false, _) => self.report_written(&edit.pending.call.id, &own).await?,
        };
        let seen = self.cx.with_log(|log| log.state().seen.clone()).await?;
        output.seen = own.iter().filter_map(|file| seen_after(file, seen.get(&file.path))).collect();
        let is_as_proposed =
            written.iter().all(|file| file.outcome == Outcome::Done && !file.is_partial && !file.is_revised);
        if let Some(summary) = edit.summary.as_ref().filter(|_| is_as_proposed) {
            output.text.clone_from(summary);
        }
        Ok(output)
    }

    /// Writes the accepted part of the changes that a command made on an overlay, without running it again.
    pub async fn review_tried(
        &self,
        pending: PendingCall,
        command_verdict: Verdict,
        TryRunOutput { mut output, changes, times }: TryRunOutput,
        started: Instant,
    ) -> Result<FinishedCall, TurnExit> {
        let elapsed = started.elapsed();
        // A commit is no riskier for having been tried.
        let is_routine = |change: &FileChange| change.after != Node::Absent && is_git_record(&change.path);
        let writes: Vec<_> = changes
            .iter()
            .filter(|change| !is_routine(change))
            .map(|change| Effect::Write(change.path.clone()))
            .collect();
        let mut verdict = self.gate.evaluate(&pending.call.name, &writes, None).await;
        if let Verdict::Ask(pending_approval) = &mut verdict {
            // The diff and any risk say it all, and there would be two reasons for every file.
            pending_approval.rules.clear();
            pending_approval.reasons.clear();
        }
        let all = changes.clone();
        let batch = self.batch(&pending, changes, vec![command_verdict, verdict]);
        let approved = match self.review(Batch { command_output: Some(output.text.clone()), ..batch }).await? {
            Ok(approved) => approved,
            Err(mut refused_with) => {
                refused_with.output.text +=
                    &format!("\nIt was only tried on a copy, so nothing changed. There it printed:\n{}", output.text);
                return Ok(pending.refused(refused_with));
            }
        };
        // Half of a command's changes would be a result that no run of it gives.
        if let Some(stale) = sys::blocking(move || first_stale(&all)).await {
            let stale = stale.display();
            let text =
                format!("Nothing was written, since {stale} was saved during the review. Run the command again.");
            return Ok(pending.refused(Refusal::failed(text)));
        }
        let written = self.write(approved).await?;
        let written = sys::blocking(move || {
            times.apply(&written);
            written
        });
        let written = written.await;
        let written: Vec<_> = written.iter().collect();
        let report = self.report_written(&pending.call.id, &written).await?;
        output.text +=
            &format!("\n\nIt ran on a copy, without network, and the user reviewed its changes.\n{}", report.text);
        if report.outcome == Outcome::Failed {
            output.outcome = Outcome::Failed;
        }
        Ok(FinishedCall { decision: Some(decision(&written)), elapsed, ..pending.ran(output, started) })
    }

    /// Treats changes that were made elsewhere as edits of the running call `id`, in the checkout that they are for.
    pub async fn propose(
        &self,
        id: &CallId,
        Proposal { title, changes, checkout }: Proposal,
    ) -> Result<Proposed, TurnExit> {
        let effects: Vec<_> = changes.iter().map(|change| Effect::Write(change.path.clone())).collect();
        let verdicts = vec![self.gate.evaluate_in(checkout.paths.clone(), policy::EDIT_RULE, &effects, None).await];
        let batch = Batch {
            tool: MERGE,
            title: &title,
            calls: vec![id.clone()],
            changes,
            checkout,
            verdicts,
            command_output: None,
            atomic_moves: None,
        };
        Ok(match self.review(batch).await? {
            Ok(approved) => {
                let written = self.write(approved).await?;
                let written: Vec<_> = written.iter().collect();
                Proposed { output: self.report_written(id, &written).await?, decision: Some(decision(&written)) }
            }
            Err(Refusal { output, decision }) => Proposed { output, decision },
        })
    }

    fn batch<'a>(&self, of: &'a PendingCall, changes: Vec<FileChange>, verdicts: Vec<Verdict>) -> Batch<'a> {
        let calls = vec![of.call.id.clone()];
        Batch {
            tool: &of.call.name,
            title: &of.title,
            calls,
            changes,
            checkout: self.cx.current_checkout.get(),
            verdicts,
            command_output: None,
            atomic_moves: None,
        }
    }

    /// Everything is approved unasked if the policy allows it, no command made it, and it can be undone.
    async fn review(&self, batch: Batch<'_>) -> Result<Result<Approved, Refusal>, TurnExit> {
        let Batch { tool, title, calls, changes, checkout, verdicts, command_output, atomic_moves } = batch;
        let mut permit = None;
        let mut pending_approvals: Vec<PendingApproval> = Vec::new();
        for verdict in verdicts {
            match verdict {
                Verdict::Allow(allowed) => permit = Some(allowed),
                Verdict::Ask(pending_approval) => pending_approvals.push(pending_approval),
                Verdict::Deny(reason) => return Ok(Err(Refusal::denied(reason))),
            }
        }
        let files = changes.iter().map(|change| &change.path).collect::<HashSet<_>>().len();
        let title = if calls.len() > 1 && files > 1 { text::counted(files, "file") } else { title.to_owned() };
        let Checkout { paths, checkpoints, .. } = checkout.clone();
        let comparing = sys::blocking(move || (checkpoints.check_space(&changes), Review::new(changes, &paths.root)));
        let (no_undo, mut review) = self.cx.unless_interrupted(comparing).await?;
        if let Some(moves) = atomic_moves {
            review.make_atomic(&moves);
        }
        if let Some(permit) =
            permit.take_if(|_| pending_approvals.is_empty() && command_output.is_none() && no_undo.is_none())
        {
            return Ok(Ok(Approved { permit, review, rejected: Vec::new(), checkout }));
        }
        loop {
            let mut preview = review.preview(command_output.clone());
            if self.prompter.can_ask() && checkout.paths.root == self.cx.paths().root {
                self.errors.annotate(&mut preview, || review.changes()).await?;
            }
            let mut approval = approval(tool, &title, &pending_approvals.iter().collect::<Vec<_>>(), preview);
            approval.reasons.extend(no_undo.as_ref().map(Reason::new));
            let rules = approval.rules.clone();
            let answer = self.prompter.approve(calls.clone(), approval).await?;
            match answer {
                Some(Answer::Revise { file, text }) => {
                    let revised;
                    (revised, review) = sys::blocking(move || (review.revise(file, &text), review)).await;
                    if let Err(error) = revised {
                        self.cx.live(Live::Notice(Notice::error(format!("{error:#}"))));
                    }
                }
                Some(Answer::Allow(ref consent)) => {
                    let permit = if pending_approvals.is_empty() {
                        permit
                    } else {
                        self.gate.grant(pending_approvals, consent).await?
                    };
                    let approved =
                        permit.map(|permit| Approved { permit, review, rejected: consent.rejected.clone(), checkout });
                    return Ok(approved.ok_or_else(|| refusal(answer.as_ref(), &rules)));
                }
                None if let Some(why) = no_undo => {
                    self.cx.notice(Notice::warning(&why)).await?;
                    return Ok(Err(Refusal::denied(format!("Nothing was written, and there is nobody to ask. {why}"))));
                }
                _ => return Ok(Err(refusal(answer.as_ref(), &rules))),
            }
        }
    }

    /// The only place where an agent writes files itself. It is not interruptible: a write is quick, and is better
    /// finished than left unknown.
    async fn write(
        &self,
        Approved { permit: _permit, review, rejected, checkout }: Approved,
    ) -> Result<Vec<WriteResult>, TurnExit> {
        self.cx.sync().await?;
        let turn = self.cx.turn();
        let written = sys::blocking(move || review.apply(&rejected, &checkout.checkpoints, turn)).await;
        self.errors
            .note_written(written.iter().filter(|file| file.written.is_some()).map(|file| (&file.path, &file.before)));
        Ok(written)
    }

    /// Logs which files changed, and describes that for the model.
    async fn report_written(&self, call: &CallId, written: &[&WriteResult]) -> Result<Output, TurnExit> {
        for warning in written.iter().filter_map(|file| file.warning.as_ref()) {
            self.cx.notice(Notice::warning(warning)).await?;
        }
        let diffs: Vec<_> = written.iter().filter_map(|file| file.diff.clone()).collect();
        let any = |outcome| written.iter().any(|file| file.outcome == outcome).then_some(outcome);
        let outcome = any(Outcome::Failed).or(any(Outcome::Done)).or(any(Outcome::Denied)).unwrap_or(Outcome::Done);
        let mut texts: Vec<_> = written.iter().map(|file| file.text.as_str()).collect();
        // Files of one group fail with the same message.
        texts.dedup();
        let mut output =
            Output::plain(outcome, if texts.is_empty() { "No file changed.".to_owned() } else { texts.join("\n") });
        if !diffs.is_empty() {
            let files = diffs.iter().map(|diff| ChangedFile { path: diff.path.clone(), kind: diff.kind }).collect();
            self.cx.commit(Record::Changed { call: call.clone(), files }).await?;
            output.view = ToolView::Diff { files: diffs.into() };
        }
        Ok(output)
    }
}

impl ReviewedEdit {
    fn changes(&self, path: &Path) -> bool {
        self.files.iter().any(|(own, _)| own == path)
    }
}

fn decision(written: &[&WriteResult]) -> Decision {
    match written.iter().filter(|file| file.outcome == Outcome::Denied).count() {
        0 if written.iter().all(|file| !file.is_partial) => Decision::Allowed,
        denied if denied == written.len() => Decision::Denied,
        _ => Decision::AllowedInPart,
    }
}
