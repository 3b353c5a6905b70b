//! Changes to files, reviewed before they land: the edits of a reply, a command that was tried first, or a merge.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use super::Seat;
use super::approval::{approval, refusal};
use super::calls::{Admitted, Tried};
use super::results::Finished;
use super::user_calls::user_call_id;
use super::worker::{Halt, Worker};
use crate::policy::{Doubt, Verdict, is_git_record};
use crate::protocol::{
    Answer, CallId, CallResult, Decision, Effect, FileChange, Live, MERGE, Node, Notice, Outcome, Reason, Record,
    Rejection, ToolView, Touched,
};
use crate::sys::{self, text};
use crate::tools::{Output, Proposal, Proposed};
use crate::workspace::{Landed, Review, seen_after};

pub struct Edit {
    pub admitted: Admitted,
    pub verdict: Verdict,
    pub change: FileChange,
}

/// What the user made of a review: what to leave out of it, or the refusal of it all.
type Reviewed = Result<(Review, Vec<Rejection>), (Output, Option<Decision>)>;

impl Worker {
    /// If any of the edits needs approval, all are shown, since a later one may build on an earlier. For the same
    /// reason an edit that is refused here takes the others of its file with it, but none of another file.
    pub async fn review_edits(&self, edits: Vec<Edit>) -> Result<Vec<CallResult>, Halt> {
        let (mut judged, mut refused) = (Vec::new(), HashMap::<PathBuf, Output>::new());
        for Edit { admitted, verdict, change } in edits {
            let (doubt, no) = match self.consult_hooks(&admitted, verdict).await? {
                Verdict::Allow(_) => (None, None),
                Verdict::Ask(doubt) if self.services.asks.attended => (Some(doubt), None),
                Verdict::Ask(doubt) => (None, Some(refusal(None, &doubt.rules).0)),
                Verdict::Deny(reason) => (None, Some(Output::plain(Outcome::Denied, reason))),
            };
            refused.extend(no.map(|output| (change.path.clone(), output)));
            judged.push((admitted, change, doubt));
        }
        let (mut calls, mut changes, mut doubts, mut results) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (admitted, change, doubt) in judged {
            if let Some(output) = refused.get(&change.path) {
                results.push(self.record(Finished::unheard(admitted, output.clone())).await?);
                continue;
            }
            calls.push((admitted, change.path.clone()));
            changes.push(change);
            doubts.extend(doubt);
        }
        let Some((first, _)) = calls.first() else { return Ok(results) };
        let asked = !doubts.is_empty();
        let ids: Vec<CallId> = calls.iter().map(|(edit, _)| edit.call.id.clone()).collect();
        let reviewed = self.review(first, ids, changes, doubts, None).await?;
        let (review, rejected) = match reviewed {
            Ok(taken) => taken,
            Err((output, decision)) => {
                for (edit, _) in calls {
                    results.push(self.record(Finished { decision, ..Finished::unheard(edit, output.clone()) }).await?);
                }
                return Ok(results);
            }
        };

        for (edit, _) in &calls {
            self.start(edit).await?;
        }
        let started = Instant::now();
        let landed = self.land(review, rejected).await?;
        let seen = self.visit(|ledger| ledger.state().seen.clone()).await?;
        let mut calls = calls.into_iter();
        while let Some((edit, path)) = calls.next() {
            let file = landed.iter().find(|file| file.path == path);
            let output = match file {
                None => Output::new("no change", "The file already has that content, so nothing was written."),
                // The last edit of a file reports on all of them.
                Some(file) if calls.as_slice().iter().any(|(_, later)| *later == path) => {
                    Output::plain(file.outcome, "Handled together with the later edit of this file; see its result.")
                }
                Some(file) => {
                    let seen = seen_after(file, seen.get(&path)).into_iter().collect();
                    Output { seen, ..self.report_landed(&edit.call.id, std::slice::from_ref(file)).await? }
                }
            };
            let decision = asked.then(|| decision(file.map(std::slice::from_ref).unwrap_or_default()));
            results.push(self.record(Finished { decision, ..Finished::ran(edit, output, started) }).await?);
        }
        Ok(results)
    }

    /// Lands what the user takes of the changes that a command made on an overlay, without running it again.
    pub async fn review_tried(
        &self,
        admitted: Admitted,
        doubt: Option<Doubt>,
        Tried { mut output, changes, times }: Tried,
        started: Instant,
    ) -> Result<Finished, Halt> {
        let elapsed = started.elapsed();
        // A commit is no riskier for having been tried.
        let is_routine = |change: &FileChange| change.after != Node::Absent && is_git_record(&change.path);
        let writes: Vec<_> = changes
            .iter()
            .filter(|change| !is_routine(change))
            .map(|change| Effect::Write(change.path.clone()))
            .collect();
        let reviewed = match self.judge(&admitted.call.name, &writes, None).await {
            Verdict::Deny(reason) => Err((Output::plain(Outcome::Denied, reason), None)),
            verdict => {
                let mut doubts = Vec::from_iter(doubt);
                if let Verdict::Ask(mut risky @ Doubt { risk: Some(_), .. }) = verdict {
                    // The risk says it all, and there would be two reasons for every file.
                    (risky.rules, risky.reasons) = Default::default();
                    doubts.push(risky);
                }
                self.review(&admitted, vec![admitted.call.id.clone()], changes, doubts, Some(output.text.clone()))
                    .await?
            }
        };
        let (review, rejected) = match reviewed {
            Ok(taken) => taken,
            Err((mut refused, decision)) => {
                refused.text +=
                    &format!("\nIt was only tried on a copy, so nothing changed. There it printed:\n{}", output.text);
                return Ok(Finished { decision, ..Finished::unheard(admitted, refused) });
            }
        };
        let landed = self.land(review, rejected).await?;
        let landed = sys::blocking(move || {
            times.apply(&landed);
            landed
        });
        let landed = landed.await;
        let report = self.report_landed(&admitted.call.id, &landed).await?;
        output.text +=
            &format!("\n\nIt ran on a copy, without network, and the user reviewed its changes.\n{}", report.text);
        if report.outcome == Outcome::Failed {
            output.outcome = Outcome::Failed;
        }
        Ok(Finished { decision: Some(decision(&landed)), elapsed, ..Finished::ran(admitted, output, started) })
    }

    /// Takes changes that were made elsewhere through the gate and the review, as if they were edits at their site.
    pub async fn propose(&self, id: &CallId, Proposal { title, changes, site }: Proposal) -> Result<Proposed, Halt> {
        let there = Self { seat: Seat::new(site), ..self.clone() };
        let effects: Vec<_> = changes.iter().map(|change| Effect::Write(change.path.clone())).collect();
        let doubts = match there.judge("Edit", &effects, None).await {
            Verdict::Deny(reason) => {
                return Ok(Proposed { output: Output::plain(Outcome::Denied, reason), decision: None });
            }
            Verdict::Ask(doubt) => vec![doubt],
            Verdict::Allow(_) => Vec::new(),
        };
        let admitted = Admitted { effects, ..Admitted::unasked(id.clone(), MERGE, title) };
        let (output, decision) = match there.review(&admitted, vec![id.clone()], changes, doubts, None).await? {
            Ok((review, rejected)) => {
                let landed = there.land(review, rejected).await?;
                (there.report_landed(id, &landed).await?, Some(decision(&landed)))
            }
            Err(refused) => refused,
        };
        Ok(Proposed { output, decision })
    }

    /// The same between turns, as a call of its own.
    pub async fn propose_alone(&self, proposal: Proposal) -> Result<Proposed, Halt> {
        let admitted = Admitted::unasked(user_call_id(), MERGE, proposal.title.clone());
        self.start(&admitted).await?;
        let proposed = self.propose(&admitted.call.id, proposal).await?;
        self.record(Finished::unheard(admitted, proposed.output.clone())).await.map(|_| proposed)
    }

    /// Everything is taken unasked if there are no doubts, it was not a command that `printed`, and it can be undone.
    async fn review(
        &self,
        about: &Admitted,
        calls: Vec<CallId>,
        changes: Vec<FileChange>,
        doubts: Vec<Doubt>,
        printed: Option<String>,
    ) -> Result<Reviewed, Halt> {
        let root = self.places().root.clone();
        let mut paths: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
        paths.sort();
        paths.dedup();
        let checkpoints = self.checkpoints();
        let (no_undo, mut review) = self
            .unless_interrupted(sys::blocking(move || {
                (checkpoints.lacks_room_for(&changes), Review::new(changes, &root))
            }))
            .await?;
        while !doubts.is_empty() || printed.is_some() || no_undo.is_some() {
            let mut approval = approval(about, &doubts.iter().collect::<Vec<_>>(), review.preview(printed.clone()));
            approval.reasons.extend(no_undo.as_ref().map(Reason::new));
            if calls.len() > 1 && paths.len() > 1 {
                approval.title = text::counted(paths.len(), "file");
            }
            let rules = approval.rules.clone();
            let answer = self.put(calls.clone(), approval).await?;
            match answer {
                Some(Answer::Revise { file, text }) => {
                    let revised;
                    (revised, review) = sys::blocking(move || (review.revise(file, &text), review)).await;
                    if let Err(error) = revised {
                        self.live(Live::Notice(Notice::error(format!("{error:#}"))));
                    }
                }
                Some(Answer::Allow(ref consent)) => {
                    let is_granted = doubts.is_empty() || self.grant(doubts, consent).await?.is_some();
                    let taken = is_granted.then(|| (review, consent.rejected.clone()));
                    return Ok(taken.ok_or_else(|| refusal(answer.as_ref(), &rules)));
                }
                None if let Some(why) = no_undo => {
                    self.notice(Notice::warning(&why)).await?;
                    let text = format!("Nothing was written, and there is nobody to ask. {why}");
                    return Ok(Err((Output::plain(Outcome::Denied, text), None)));
                }
                _ => return Ok(Err(refusal(answer.as_ref(), &rules))),
            }
        }
        Ok(Ok((review, Vec::new())))
    }

    /// Not interruptible: a write is quick, and is better finished than left in doubt.
    async fn land(&self, review: Review, rejected: Vec<Rejection>) -> Result<Vec<Landed>, Halt> {
        self.sync().await?;
        let (checkpoints, turn) = (self.checkpoints(), self.turn());
        Ok(sys::blocking(move || review.land(&rejected, &checkpoints, turn)).await)
    }

    /// Logs which files changed, and words that for the model.
    async fn report_landed(&self, call: &CallId, landed: &[Landed]) -> Result<Output, Halt> {
        for warning in landed.iter().filter_map(|file| file.warning.as_ref()) {
            self.notice(Notice::warning(warning)).await?;
        }
        let diffs: Vec<_> = landed.iter().filter_map(|file| file.diff.clone()).collect();
        let any = |outcome| landed.iter().any(|file| file.outcome == outcome).then_some(outcome);
        let outcome = any(Outcome::Failed).or(any(Outcome::Done)).or(any(Outcome::Denied)).unwrap_or(Outcome::Done);
        let mut texts: Vec<_> = landed.iter().map(|file| file.text.as_str()).collect();
        // Files that land together fail with the same words.
        texts.dedup();
        let mut output =
            Output::plain(outcome, if texts.is_empty() { "No file changed.".to_owned() } else { texts.join("\n") });
        if !diffs.is_empty() {
            let files = diffs.iter().map(|diff| Touched { path: diff.path.clone(), kind: diff.kind }).collect();
            self.commit(Record::Changed { call: call.clone(), files }).await?;
            output.view = ToolView::Diff { files: diffs.into() };
        }
        Ok(output)
    }
}

fn decision(landed: &[Landed]) -> Decision {
    match landed.iter().filter(|file| file.outcome == Outcome::Denied).count() {
        0 if landed.iter().all(|file| !file.in_part) => Decision::Allowed,
        denied if denied == landed.len() => Decision::Denied,
        _ => Decision::AllowedInPart,
    }
}
