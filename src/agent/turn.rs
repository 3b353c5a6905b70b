//! The loop: take input, ask the model, run its calls, and again until it is done.

use std::sync::Arc;

use super::progress::Progress;
use super::worker::{Halt, Worker};
use crate::hooks::Moment;
use crate::protocol::{Notice, Record, Source, Stop, TurnEnd, When};
use crate::session::Queued;
use crate::sys::lock;

/// How often in a row a `Stop` hook may send the agent back to work.
const MAX_STOP_BLOCKS: u32 = 8;

impl Worker {
    pub async fn run_turn(&self) -> Result<(), Halt> {
        let mut prompts = self.take_input(true).await?;
        let tools = self.equip().await?;
        let mut progress = Progress::default();
        for step in 0..self.profile.max_turns {
            self.check_budget()?;
            if step > 0 {
                prompts = self.take_input(false).await?;
            }
            // A child's prompt is written by a model, which has no commands and no say-so over files.
            if self.profile.child.is_none() {
                self.expand_commands(&prompts).await?;
                self.attach_mentions(&prompts, &tools).await?;
            }
            self.review_ended_commands().await?;
            self.gather_context(step == 0).await?;

            let reply = self.ask_model(&mut progress).await?;
            let calls: Vec<_> = reply.calls().cloned().collect();
            let (stop, is_wordless) = (reply.stop, reply.text().trim().is_empty());
            progress.spent_usd += reply.meter.cost_usd.unwrap_or(0.0);
            self.commit(Record::Reply(reply)).await?;

            let mut results = Vec::new();
            if !calls.is_empty() {
                self.check_budget()?;
                if self.profile.child.as_ref().is_some_and(|child| progress.spent_usd >= child.max_spend_usd) {
                    return Err(Halt(TurnEnd::MaxBudget));
                }
                results = self.run_calls(&calls, &tools).await?;
            } else if stop == Stop::Finished && self.may_stop(&mut progress).await? {
                if is_wordless && self.profile.child.is_none() {
                    let text = "The model ended its turn without a word. If work is left, tell it to go on.";
                    self.notice(Notice::warning(text)).await?;
                }
                return Ok(());
            }
            if let Some(advice) = progress.after_step(stop, &calls, &results)? {
                self.tell("advice", advice).await?;
            }
        }
        Err(Halt(TurnEnd::MaxTurns))
    }

    /// Moves queued input into the history, and returns the user's part of it. All steering input is taken; a turn
    /// that opens without any takes the first of the rest.
    async fn take_input(&self, opening: bool) -> Result<Vec<Arc<str>>, Halt> {
        let mut due = self.visit(|ledger| ledger.state().queue.clone()).await?;
        if opening && due.iter().all(|queued| queued.when == When::AfterTurn) {
            due.truncate(1);
        } else {
            due.retain(|queued| queued.when == When::Steer);
        }
        let (mut prompts, mut taken, mut refusal) = (Vec::new(), false, None);
        for Queued { seq, input, .. } in due {
            let prompt = (input.source == Source::User).then(|| input.text.clone());
            let heard = match prompt.as_deref().filter(|_| self.profile.child.is_none()) {
                Some(prompt) => self.hear(Moment::UserPromptSubmit(prompt)).await,
                None => Ok(Default::default()),
            };
            // A correction that an interrupt overtakes opens the next turn. Any other prompt would start it all again.
            let is_kept = |Halt(end): &Halt| !opening && *end == TurnEnd::Interrupted;
            if heard.as_ref().is_err_and(|halt| !is_kept(halt)) {
                self.agent.withdraw(seq);
            }
            let heard = heard?;
            if let Some(reason) = heard.block {
                self.commit(Record::Withdrawn { queued: seq }).await?;
                refusal = Some(format!("A hook refused the prompt: {reason}"));
                continue;
            }
            // The user may have taken it back while the hook ran.
            let delivered = self.visit(move |ledger| {
                let still_due = ledger.state().queue.iter().any(|queued| queued.seq == seq);
                still_due.then(|| ledger.commit(Record::Input { input, queued: Some(seq) })).transpose()
            });
            if delivered.await??.is_some() {
                taken = true;
                if prompt.is_some() && self.profile.child.is_none() {
                    let turn = self.visit(|ledger| ledger.state().turn).await?;
                    self.services.lead_turn.fetch_max(turn.unwrap_or(0), std::sync::atomic::Ordering::Relaxed);
                }
                prompts.extend(prompt);
                for text in heard.context {
                    self.tell("UserPromptSubmit hook", text).await?;
                }
            }
        }
        match refusal {
            refusal if opening && !taken => return Err(refusal.map_or(Halt(TurnEnd::Done), Halt::failed)),
            Some(refusal) => self.notice(Notice::warning(refusal)).await?,
            None => {}
        }
        Ok(prompts)
    }

    pub(super) fn check_budget(&self) -> Result<(), Halt> {
        let Some(budget) = self.services.config.settings.max_budget_usd else { return Ok(()) };
        match lock(&self.services.purse).this_run.cost_usd() {
            Some(spent) if spent < budget => Ok(()),
            Some(_) => Err(Halt(TurnEnd::MaxBudget)),
            None => Err(Halt::failed(format!(
                "The budget cannot be kept, because the price of {0} is unknown. Set input_price and output_price under [models.\"{0}\"], or drop the budget.",
                self.agent.status().model
            ))),
        }
    }

    async fn may_stop(&self, progress: &mut Progress) -> Result<bool, Halt> {
        let active = progress.stop_blocks > 0;
        let moment = match &self.profile.child {
            Some(child) => Moment::SubagentStop { agent_type: &child.agent_type, active },
            None => Moment::Stop { active },
        };
        let Some(reason) = self.hear(moment).await?.block else {
            return Ok(true);
        };
        if progress.stop_blocks == MAX_STOP_BLOCKS {
            let text = format!("A Stop hook objected {MAX_STOP_BLOCKS} times in a row and still does: {reason}");
            return self.notice(Notice::warning(text)).await.map(|()| true);
        }
        progress.stop_blocks += 1;
        self.tell("Stop hook", reason).await.map(|()| false)
    }
}
