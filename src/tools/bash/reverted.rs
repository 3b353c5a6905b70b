//! Asking the user about the changes that the sandbox's guard took back, and telling both sides what came of them.

use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::protocol::{Answer, Approval, Mode, Preview, Question, Reason};
use crate::sandbox::{Guard, RevertedChange};
use crate::sys::{blocking, text};
use crate::tools::ToolContext;
use crate::workspace::Review;

/// How many files are named one by one.
const MAX_NAMED: usize = 12;
const MAX_REASONS: usize = 3;

pub struct RevertedChangesPrompt<'a> {
    pub guard: Arc<Guard>,
    pub command: &'a str,
    pub root: PathBuf,
    pub context: &'a dyn ToolContext,
    /// Withdraws the question.
    pub cancel: &'a CancellationToken,
}

impl RevertedChangesPrompt<'_> {
    /// Returns the notes for the model.
    pub async fn resolve(self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.command.contains("git") && self.guard.has_refusals() {
            let guard = self.guard.clone();
            notes.extend(blocking(move || guard.branch_warnings()).await);
        }
        let (shown, mut refused): (Vec<_>, Vec<_>) =
            self.guard.take_reverted().into_iter().partition(|reverted| reverted.change().is_some());
        if shown.is_empty() && refused.is_empty() {
            return notes;
        }
        let answer = self.ask(&shown).await;
        let mut accepted = Vec::new();
        let mut comments = Vec::new();
        for (number, reverted) in shown.into_iter().enumerate() {
            match &answer {
                Some(Answer::Allow(consent)) if !consent.rejected.iter().any(|rejection| rejection.file == number) => {
                    accepted.push(reverted)
                }
                _ => refused.push(reverted),
            }
        }
        match answer.clone() {
            Some(Answer::Allow(consent)) => comments.extend(consent.rejected.into_iter().filter_map(|it| it.comment)),
            Some(Answer::Deny { comment }) => comments.extend(comment),
            _ => {}
        }
        let guard = self.guard.clone();
        let accept =
            move || accepted.iter().map(|reverted| guard.accept(reverted).map(|()| reverted.name.clone())).collect();
        let outcomes: Vec<anyhow::Result<String>> = blocking(accept).await;
        let names: Vec<_> = outcomes.iter().flatten().take(MAX_NAMED).cloned().collect();
        notes.extend((!names.is_empty()).then(|| format!("The user accepted the change to {}.", names.join(", "))));

        let failures = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        let mut warnings: Vec<_> =
            failures.map(|error| format!("An accepted change was not made: {error:#}.")).collect();
        warnings.extend(refused.iter().take(MAX_NAMED).map(RevertedChange::notice));
        let more = refused.len().saturating_sub(MAX_NAMED);
        warnings.extend((more > 0).then(|| format!("The same goes for {}.", text::counted(more, "other file"))));
        if !warnings.is_empty() {
            self.context.warn(warnings.join("\n")).await;
        }
        notes.extend(warnings);
        if !refused.is_empty() {
            let why = if answer.is_some() { "The user did not accept that" } else { "The user has not been asked" };
            notes.push(format!("{why}, so it is not in effect. Do not try another way; say what is missing."));
        }
        notes.extend(comments.iter().map(|comment| format!("They said: {comment}")));
        refused.into_iter().for_each(|reverted| self.guard.refuse(reverted));
        notes
    }

    async fn ask(&self, reverted: &[RevertedChange]) -> Option<Answer> {
        if reverted.is_empty() || self.context.status().mode == Mode::DontAsk || self.cancel.is_cancelled() {
            return None;
        }
        let changes = reverted.iter().filter_map(RevertedChange::change).collect();
        let root = self.root.clone();
        let mut preview = blocking(move || Review::new(changes, &root).preview(None)).await;
        if let Preview::Changes { proposals, .. } = &mut preview {
            // Each file is put back as the command left it, or not at all.
            proposals.fill(None);
        }
        let state = match reverted.iter().any(|reverted| reverted.is_from_branch) {
            true => "It is what the branch has. Until you accept it, your files differ from the branch.",
            false => "The command has run. The sandbox took this back until you accept it.",
        };
        let whys: Vec<_> = reverted.iter().take(MAX_REASONS).map(RevertedChange::reason).collect();
        let reasons = vec![Reason::new(state), Reason::new(whys.join(" "))];
        let title = text::one_line(self.command, 200);
        let approval = Approval {
            tool: "Bash".to_owned(),
            title,
            preview,
            reasons,
            rules: Vec::new(),
            risk: None,
            can_try: false,
        };
        self.cancel.run_until_cancelled(self.context.ask_across_turns(Question::Approval(approval))).await.flatten()
    }
}
