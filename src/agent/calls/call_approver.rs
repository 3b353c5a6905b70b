//! Has a program approve a call as soon as it is prepared. The program sees the arguments, and may change them.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;

use super::call::{PendingCall, Refusal};
use super::preparer::{PrepareOutcome, Preparer};
use super::prompter::{Prompter, approval, refusal};
use crate::agent::turn_context::TurnExit;
use crate::policy::Verdict;
use crate::protocol::{Answer, CONFIRMATION_WORD, Consent, Effect, Node, Preview, ToolCall};
use crate::tools::{Arguments, ToolSet};

pub struct CallApprover<'a> {
    pub preparer: &'a Preparer,
    pub prompter: &'a Prompter,
}

/// What became of one question.
enum Approved {
    AsItIs,
    With(Arguments),
    No(Refusal),
}

impl CallApprover<'_> {
    pub async fn prepare(
        &self,
        pending: PendingCall,
        tools: &ToolSet,
        staged: HashMap<PathBuf, Node>,
    ) -> Result<PrepareOutcome, TurnExit> {
        let mut outcome = self.preparer.prepare(pending, tools, staged.clone()).await?;
        let mut approved = self.approve(&mut outcome, None).await?;
        if let Approved::With(input) = approved {
            // Hooks and deny rules judge the new arguments, which need no second approval.
            let mut pending = match into_pending(outcome) {
                Ok(pending) => pending,
                Err(refused) => return Ok(*refused),
            };
            pending.call.input.clone_from(&input);
            pending.note = Some(format!("The user changed the arguments to: {}", Value::from(input.clone())));
            outcome = self.preparer.prepare(pending, tools, staged).await?;
            approved = self.approve(&mut outcome, Some(&input)).await?;
        }
        let refusal = match approved {
            Approved::AsItIs => return Ok(outcome),
            Approved::With(_) => {
                Refusal::denied("The call did not run: a hook and the user each changed its arguments.")
            }
            Approved::No(refusal) => refusal,
        };
        Ok(into_pending(outcome)
            .map_or_else(|refused| *refused, |pending| PrepareOutcome::Refused(pending.refused(refusal))))
    }

    /// Turns each verdict that asks into one that allows. Arguments equal to `given` are approved already.
    async fn approve(&self, outcome: &mut PrepareOutcome, given: Option<&Arguments>) -> Result<Approved, TurnExit> {
        let edit = match outcome {
            PrepareOutcome::Refused(_) => return Ok(Approved::AsItIs),
            PrepareOutcome::Run(run) => {
                return self.ask(&run.pending, &run.pending.call, &run.pending.effects, &mut run.verdict, given).await;
            }
            PrepareOutcome::Edit(edit) => edit,
        };
        let pending = &edit.pending;
        let whole = edit.verdict.iter_mut().map(|verdict| (None, &pending.effects, verdict));
        // A program that guards Edit and Write sees each file of a patch as one of those.
        let files = edit.files.iter_mut().map(|file| (file.call.as_ref(), &file.effects, &mut file.verdict));
        for (of_file, effects, verdict) in whole.chain(files).collect::<Vec<_>>() {
            match self.ask(pending, of_file.unwrap_or(&pending.call), effects, verdict, given).await? {
                Approved::AsItIs => {}
                Approved::With(_) if of_file.is_some() => {
                    let text =
                        "No file was changed: the user rewrote one file's part. Change that file by itself, with Edit.";
                    return Ok(Approved::No(Refusal::denied(text)));
                }
                other => return Ok(other),
            }
        }
        Ok(Approved::AsItIs)
    }

    async fn ask(
        &self,
        pending: &PendingCall,
        call: &ToolCall,
        effects: &[Effect],
        verdict: &mut Verdict,
        given: Option<&Arguments>,
    ) -> Result<Approved, TurnExit> {
        let gate = &self.preparer.gate;
        let judged = std::mem::replace(verdict, Verdict::Deny("The call was not approved.".to_owned()));
        let asking = match gate.run_permission_hooks(call, effects, judged).await? {
            Verdict::Ask(asking) => asking,
            Verdict::Deny(reason) => return Ok(Approved::No(Refusal::denied(reason))),
            allowed => {
                *verdict = allowed;
                return Ok(Approved::AsItIs);
            }
        };
        let mut consent = Consent::default();
        if given != Some(&call.input) {
            let preview = Preview::Text { text: Value::from(call.input.clone()).to_string() };
            let question = approval(&call.name, &pending.title, &[&asking], preview);
            match self.prompter.approve(vec![pending.call.id.clone()], question).await? {
                Some(Answer::Allow(given)) => consent = given,
                Some(Answer::Rewrite { input }) => return Ok(Approved::With(input)),
                answer => return Ok(Approved::No(refusal(answer.as_ref(), &asking.rules))),
            }
        }
        consent.confirmation = Some(CONFIRMATION_WORD.to_owned());
        if let Some(permit) = gate.grant(vec![asking], &consent).await? {
            *verdict = Verdict::Allow(permit);
        }
        Ok(Approved::AsItIs)
    }
}

fn into_pending(outcome: PrepareOutcome) -> Result<PendingCall, Box<PrepareOutcome>> {
    match outcome {
        PrepareOutcome::Run(run) => Ok(run.pending),
        PrepareOutcome::Edit(edit) => Ok(edit.pending),
        refused => Err(Box::new(refused)),
    }
}
