//! The review of what a command changed on the real files. It comes before the model's next step.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::prompter::Prompter;
use crate::agent::changes;
use crate::agent::new_errors::ErrorChecker;
use crate::agent::step::TurnStep;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::policy::Policy;
use crate::protocol::{Answer, Approval, CallId, Decision, FileDiff, Notice, Preview, REVIEW, Reason, Rejection};
use crate::sys::{self, text};
use crate::workspace::{CommandChanges, Origin, Recorded, ReviewClaim, ReviewOutcome, Watch, unified};

const NO_OUTPUT: &str = "(its output is in the conversation, or in /jobs)";
const TITLE_CHARS: usize = 80;
/// Limits on the rejected files and diff text that are sent to the model.
const MAX_LISTED_FILES: usize = 40;
const MAX_DIFF_BYTES: usize = 10_000;

pub struct CommandReviewer {
    pub cx: Arc<TurnContext>,
    pub policy: Arc<Policy>,
    pub prompter: Arc<Prompter>,
    pub errors: Arc<ErrorChecker>,
}

/// The result of reviewing a command's changes.
pub struct ReviewReport {
    /// For the model.
    pub text: String,
    /// `None` if there was nobody to ask.
    pub decision: Option<Decision>,
    fully_reverted: HashSet<String>,
}

#[async_trait]
impl TurnStep for CommandReviewer {
    async fn before_request(&self) -> Result<(), TurnExit> {
        self.review_ended_commands().await
    }
}

impl CommandReviewer {
    /// Logs what changed, once the user has reviewed it if that is due. `output` is what the command printed.
    pub async fn end_watch(&self, watch: Watch, call: CallId, output: &str) -> Result<Option<ReviewReport>, TurnExit> {
        let Recorded { mut files, review, contents, .. } = changes::end_watch(&self.cx, watch).await?;
        self.errors.note_recorded(contents).await;
        let reviewed = match review {
            Some(claim) => self.review_command(claim, vec![call.clone()], output).await,
            None => Ok(None),
        };
        if let Ok(Some(reviewed)) = &reviewed {
            files.retain(|file| !reviewed.fully_reverted.contains(&file.path));
        }
        changes::log_changes(&self.cx, call, files).await?;
        reviewed
    }

    /// Has the user review the commands that no call is waiting for: jobs that have ended, and those cut short.
    pub async fn review_ended_commands(&self) -> Result<(), TurnExit> {
        loop {
            let checkpoints = self.cx.checkpoints();
            // A headless run must not revert changes that an interactive run left for review.
            let attended = self.prompter.can_ask();
            let Some(claim) = sys::blocking(move || checkpoints.claim_review(attended)).await else { return Ok(()) };
            if let Some(reviewed) = self.review_command(claim, Vec::new(), NO_OUTPUT).await? {
                self.cx.add_context("review", reviewed.text).await?;
            }
        }
    }

    /// `None` if it changed nothing that needs one. If the turn ends first, the review is still due.
    async fn review_command(
        &self,
        claim: ReviewClaim,
        calls: Vec<CallId>,
        output: &str,
    ) -> Result<Option<ReviewReport>, TurnExit> {
        let checkpoints = self.cx.checkpoints();
        let Some(changes) = sys::blocking(move || checkpoints.command_changes(claim)).await? else { return Ok(None) };
        let output = self.cx.redactor.redact(output).into_owned();
        let mut approval = approval(&changes, output);
        if self.prompter.can_ask() {
            self.errors.annotate(&mut approval.preview, || changes.file_changes()).await?;
        }
        let answer = self.prompter.approve(calls, approval).await?;
        let rejected = match &answer {
            Some(Answer::Allow(consent)) => consent.rejected.clone(),
            _ => changes.reject_all(),
        };
        let changes = Arc::new(changes);
        let settling = {
            let changes = changes.clone();
            let rejected = rejected.clone();
            move || changes.resolve(&rejected)
        };
        let settled = sys::blocking(settling).await.map_err(|error| {
            TurnExit::failed(format!(
                "The rejected changes are still in your files. {error:#} You will be asked again."
            ))
        })?;
        let diffs: Vec<&FileDiff> = changes.diffs().collect();
        let command = text::one_line(&changes.command, TITLE_CHARS);
        if !settled.conflicted.is_empty() {
            let names = names(settled.conflicted.iter().map(|row| diffs[*row]));
            let text = format!("Not taken back, since it has been changed again in the same place: {names}.");
            self.cx.notice(Notice::warning(text)).await?;
        }
        let kept = settled.last_copies.iter().take(MAX_LISTED_FILES);
        let kept: Vec<_> = kept.map(|(row, why)| format!("{} stays, since {why}.", diffs[*row].path)).collect();
        for text in &kept {
            self.cx.notice(Notice::warning(text)).await?;
        }
        if answer.is_none() && !settled.reverted.is_empty() {
            let names = names(settled.reverted.iter().map(|row| diffs[*row]));
            let text = format!("Nobody could review what `{command}` changed, so it was taken back: {names}.");
            self.cx.notice(Notice::warning(text)).await?;
        }
        let is_whole = |row: usize| {
            let hunks = rejected.iter().filter(|it| it.file == row).map(|it| it.hunk);
            hunks.clone().any(|hunk| hunk.is_none()) || hunks.count() >= diffs[row].hunks.len().max(1)
        };
        let decision = match rejected.is_empty() {
            true => Decision::Allowed,
            false if (0..diffs.len()).all(is_whole) => Decision::Denied,
            false => Decision::AllowedInPart,
        };
        let mut lines = vec![match (&answer, decision) {
            (None, _) => {
                format!("`{command}` changed files, and nobody is there to review them. Say what you could not do.")
            }
            (_, Decision::Allowed) => {
                format!("The user kept what `{command}` changed: {}.", names(diffs.iter().copied()))
            }
            (_, Decision::Denied) => {
                format!("The user rejected what `{command}` changed. Do not redo it unless asked.")
            }
            (_, Decision::AllowedInPart) => {
                format!("The user kept only part of what `{command}` changed. Do not redo the rest unless asked.")
            }
        }];
        lines.extend(self.describe_rejections(&diffs, &rejected, &settled));
        lines.extend(kept);
        if changes.has_committed && decision != Decision::Allowed {
            let is_gone =
                decision == Decision::Denied && settled.conflicted.is_empty() && settled.last_copies.is_empty();
            let fate = if is_gone { "was taken back too" } else { "stays, and still holds what was rejected" };
            lines.push(format!("Its commit {fate}."));
        }
        if let Some(Answer::Deny { comment: Some(comment) }) = &answer {
            lines.push(format!("The user said: {comment}"));
        }
        Ok(Some(ReviewReport {
            text: lines.join("\n"),
            decision: answer.map(|_| decision),
            fully_reverted: settled.fully_reverted,
        }))
    }

    fn describe_rejections(&self, diffs: &[&FileDiff], rejected: &[Rejection], settled: &ReviewOutcome) -> Vec<String> {
        let rejected: Vec<_> = rejected.iter().filter(|rejection| rejection.file < diffs.len()).collect();
        let is_hunk = |it: &&&Rejection| it.hunk.is_some() && settled.reverted.contains(&it.file);
        let hunks: Vec<_> = rejected.iter().filter(is_hunk).take(MAX_LISTED_FILES).collect();
        let mut lines = Vec::new();
        let whole = rejected.iter().filter(|it| it.hunk.is_none() && settled.reverted.contains(&it.file));
        let whole: Vec<&FileDiff> = whole.map(|it| diffs[it.file]).collect();
        lines.extend((!whole.is_empty()).then(|| format!("Taken back: {}.", names(whole.into_iter()))));
        for Rejection { file, hunk, .. } in &hunks {
            let diff = diffs[*file];
            let may_read = self.policy.may_read(&self.cx.paths().root.join(&diff.path));
            let hunk = hunk.and_then(|hunk| diff.hunks.get(hunk..=hunk)).filter(|_| may_read).unwrap_or_default();
            let patch = unified(hunk, MAX_DIFF_BYTES / hunks.len());
            lines.push(format!("Taken back in {}:\n{patch}", diff.path).trim_end().to_owned());
        }
        if !settled.conflicted.is_empty() {
            let names = names(settled.conflicted.iter().map(|row| diffs[*row]));
            lines.push(format!("Rejected but left as it is, since the user has changed it too: {names}."));
        }
        let comments = rejected.iter().filter_map(|it| Some((&diffs[it.file].path, it.comment.as_ref()?)));
        lines.extend(comments.map(|(path, comment)| format!("The user's comment on {path}: {comment}")));
        lines
    }
}

fn approval(changes: &CommandChanges, output: String) -> Approval {
    let mut reasons = Vec::new();
    if changes.origin != Origin::Call {
        reasons.push(
            "These changed while the job ran, so some may be your own. /redo brings back what you reject.".to_owned(),
        );
    }
    if changes.has_committed {
        reasons.push("It also made a commit, which goes only if you reject everything.".to_owned());
    }
    reasons.extend(changes.irreversible.iter().take(3).map(|what| format!("Cannot be taken back: {what}.")));
    let files: Arc<[FileDiff]> = changes.diffs().cloned().collect();
    Approval {
        tool: REVIEW.to_owned(),
        title: changes.command.clone(),
        preview: Preview::Changes {
            proposals: vec![None; files.len()],
            groups: Vec::new(),
            files,
            output: Some(output),
        },
        reasons: reasons.into_iter().map(Reason::new).collect(),
        rules: Vec::new(),
        risk: None,
        can_try: false,
    }
}

fn names<'a>(diffs: impl Iterator<Item = &'a FileDiff>) -> String {
    let name = |diff: &FileDiff| match diff.notes.first().filter(|_| diff.hunks.is_empty()) {
        Some(note) => format!("{} ({note})", diff.path),
        None => diff.path.clone(),
    };
    text::listed(diffs.map(name), MAX_LISTED_FILES)
}
