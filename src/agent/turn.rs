//! The loop: take input, ask the model, run its calls, and again until it is done.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Profile;
use super::calls::{Overrides, ToolRunner, call_result};
use super::context_builder::ContextBuilder;
use super::limits::{Allowance, LimitWarnings};
use super::model::ReplyFetcher;
use super::progress::TurnProgress;
use super::step::{PromptCheck, Stopping, TurnStep};
use super::turn_context::{TurnContext, TurnExit};
use crate::context::Expansion;
use crate::protocol::{Notice, Outcome, Record, Reply, Source, Stop, ToolUse, TurnEnd, When};
use crate::session::Queued;
use crate::sys::lock;
use crate::tools::{Output, ToolSet};

const LIMIT: &str = "limit";
const HAND_OVER: &str = "You have reached your limit, and can call no more tools. Hand over now: all that \
    you found and changed, with paths, what you ruled out, and what is left to do. Only this reply is passed on.";

pub struct Turn {
    pub cx: Arc<TurnContext>,
    pub profile: Arc<Profile>,
    pub context: Arc<ContextBuilder>,
    pub replies: ReplyFetcher,
    pub tools: Arc<ToolRunner>,
    pub overrides: Arc<Overrides>,
    pub steps: Vec<Arc<dyn TurnStep>>,
    pub max_time: Option<Duration>,
}

impl Turn {
    pub async fn run(&self) -> Result<(), TurnExit> {
        let mut steps = std::pin::pin!(self.run_steps());
        let Some(max_time) = self.max_time else { return steps.await };
        let has_prompt = self.cx.with_log(|log| log.state().queue.iter().any(|it| it.input.source == Source::User));
        if self.profile.child.is_none() && has_prompt.await? {
            *lock(&self.cx.budget.prompt_started) = Instant::now();
        }
        let time_left = max_time.saturating_sub(lock(&self.cx.budget.prompt_started).elapsed());
        if let Ok(ended) = tokio::time::timeout(time_left, &mut steps).await {
            return ended;
        }
        self.cx.cancel.cancel();
        steps.await.map_err(|_| {
            let seconds = max_time.as_secs();
            TurnExit::failed(format!(
                "Stopped at the limit of {seconds} s for one prompt (max_seconds). The work so far is kept."
            ))
        })
    }

    async fn run_steps(&self) -> Result<(), TurnExit> {
        let mut prompts = self.take_input(true).await?;
        let tools = self.context.offered_tools().await?;
        for skill in self.profile.child.iter().flat_map(|child| &child.skills) {
            self.overrides.apply(skill.clone()).await?;
        }
        let mut progress = TurnProgress::default();
        let mut warnings =
            LimitWarnings::new(self.profile.max_turns, self.max_time, *lock(&self.cx.budget.prompt_started));
        let mut last_usd = 0.0;
        for step in 0..self.profile.max_turns {
            self.cx.check_budget()?;
            if step > 0 {
                prompts = self.take_input(false).await?;
            }
            // A child's prompt is written by a model, so its slash commands and mentions are not expanded.
            if self.profile.child.is_none() {
                self.expand(&prompts, &tools).await?;
            }
            self.tools.run_skill_commands(&tools).await?;
            for feature in &self.steps {
                feature.before_request().await?;
            }
            self.context.gather(step == 0).await?;
            if self.cx.aids.limit_warnings
                && let Some(warning) = warnings.next(step, self.allowances(&progress), last_usd)
            {
                self.cx.add_context(LIMIT, warning).await?;
            }

            let reply = self.replies.next(&mut progress, ToolUse::Allowed).await?;
            let calls: Vec<_> = reply.calls().cloned().collect();
            let stop = reply.stop;
            let has_no_text = reply.text().trim().is_empty();
            last_usd = reply.metrics.cost_usd.unwrap_or(0.0);
            progress.spent_usd += last_usd;
            self.cx.commit(Record::Reply(reply)).await?;

            let mut results = Vec::new();
            if !calls.is_empty() {
                self.cx.check_budget()?;
                if self.profile.child.as_ref().is_some_and(|child| progress.spent_usd >= child.max_spend_usd) {
                    for call in calls {
                        let output = Output::plain(Outcome::Interrupted, "It did not run: you are at your limit.");
                        self.cx.commit(Record::Result(call_result(call.id, call.name, output))).await?;
                    }
                    self.hand_over(&mut progress).await?;
                    return Err(TurnExit(TurnEnd::MaxBudget));
                }
                results = self.tools.run_calls(&calls, &tools).await?;
                for feature in &self.steps {
                    feature.after_calls(&calls, &results).await?;
                }
            } else if stop == Stop::Finished
                && self
                    .may_stop(&Stopping { tools: &tools, has_request_left: step + 1 < self.profile.max_turns })
                    .await?
            {
                if has_no_text && self.profile.child.is_none() {
                    let text = "The model ended its turn without a word. If work is left, tell it to go on.";
                    self.cx.notice(Notice::warning(text)).await?;
                }
                return Ok(());
            }
            if let Some(advice) = progress.after_step(stop, &calls, &results)? {
                self.cx.add_context("advice", advice).await?;
            }
        }
        self.hand_over(&mut progress).await?;
        Err(TurnExit(TurnEnd::MaxTurns))
    }

    /// The session's budget, and a child's own.
    fn allowances(&self, progress: &TurnProgress) -> impl Iterator<Item = Allowance> + use<> {
        let own = |limit| Allowance { limit, left: limit - progress.spent_usd };
        self.cx.budget.allowance().into_iter().chain(self.profile.child.as_ref().map(|child| own(child.max_spend_usd)))
    }

    /// A child's parent gets only its last reply, so without this one all that it found would be lost.
    async fn hand_over(&self, progress: &mut TurnProgress) -> Result<(), TurnExit> {
        if self.profile.child.is_none() || !self.cx.aids.hand_over || self.cx.check_budget().is_err() {
            return Ok(());
        }
        self.cx.add_context(LIMIT, HAND_OVER).await?;
        let reply = self.replies.next(progress, ToolUse::Forbidden).await?;
        let blocks = reply.blocks.iter().filter(|block| block.as_call().is_none()).cloned().collect();
        let record = if reply.text().trim().is_empty() {
            Record::Aside(reply.metrics)
        } else {
            Record::Reply(Reply { blocks, ..reply })
        };
        self.cx.commit(record).await.map(drop)
    }

    /// Moves queued input into the history, and returns the user's part of it. All steering input is taken; a turn
    /// that opens without any takes the first of the rest.
    async fn take_input(&self, is_turn_start: bool) -> Result<Vec<Arc<str>>, TurnExit> {
        let mut due = self.cx.with_log(|log| log.state().queue.clone()).await?;
        if is_turn_start && due.iter().all(|queued| queued.when == When::AfterTurn) {
            due.truncate(1);
        } else {
            due.retain(|queued| queued.when == When::Steer);
        }
        let mut prompts = Vec::new();
        let mut taken = false;
        let mut refusal = None;
        for Queued { seq, input, .. } in due {
            let prompt = (input.source == Source::User).then(|| input.text.clone());
            let check = match prompt.as_deref().filter(|_| self.profile.child.is_none()) {
                Some(prompt) => self.check_prompt(prompt).await,
                None => Ok(Default::default()),
            };
            // Interrupted steering input stays queued for the next turn. Other input is withdrawn, or it would
            // restart the turn that just ended.
            let is_kept = |TurnExit(end): &TurnExit| !is_turn_start && *end == TurnEnd::Interrupted;
            if check.as_ref().is_err_and(|exit| !is_kept(exit)) {
                self.cx.agent.withdraw(seq);
            }
            let check = check?;
            if let Some(reason) = check.refusal {
                self.cx.commit(Record::Withdrawn { queued: seq }).await?;
                refusal = Some(reason);
                continue;
            }
            // The user may have taken it back while the hook ran.
            let delivered = self.cx.with_log(move |log| {
                let still_due = log.state().queue.iter().any(|queued| queued.seq == seq);
                still_due.then(|| log.commit(Record::Input { input, queued: Some(seq) })).transpose()
            });
            if delivered.await??.is_some() {
                taken = true;
                if prompt.is_some() && self.profile.child.is_none() {
                    let turn = self.cx.with_log(|log| log.state().turn).await?;
                    self.cx.record_changes_under(turn.unwrap_or(0));
                }
                prompts.extend(prompt);
                for input in check.context {
                    self.cx.commit(Record::Input { input, queued: None }).await?;
                }
            }
        }
        match refusal {
            refusal if is_turn_start && !taken => return Err(refusal.map_or(TurnExit(TurnEnd::Done), TurnExit::failed)),
            Some(refusal) => self.cx.notice(Notice::warning(refusal)).await?,
            None => {}
        }
        Ok(prompts)
    }

    async fn check_prompt(&self, prompt: &str) -> Result<PromptCheck, TurnExit> {
        let mut all = PromptCheck::default();
        for feature in &self.steps {
            let check = feature.check_prompt(prompt).await?;
            if check.refusal.is_some() {
                return Ok(check);
            }
            all.context.extend(check.context);
        }
        Ok(all)
    }

    async fn expand(&self, prompts: &[Arc<str>], tools: &ToolSet) -> Result<(), TurnExit> {
        for prompt in prompts {
            for expansion in self.context.expand(prompt).await? {
                match expansion {
                    Expansion::Record(record) => drop(self.cx.commit(record).await?),
                    Expansion::Overrides(overrides) => self.overrides.apply(overrides).await?,
                    Expansion::Call(call) => self.tools.run_for_user(call, tools).await?,
                }
            }
        }
        Ok(())
    }

    async fn may_stop(&self, stopping: &Stopping<'_>) -> Result<bool, TurnExit> {
        for feature in &self.steps {
            if !feature.may_stop(stopping).await? {
                return Ok(false);
            }
        }
        for feature in &self.steps {
            feature.after_stop().await?;
        }
        Ok(true)
    }
}
