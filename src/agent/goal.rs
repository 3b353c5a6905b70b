//! Keeps a turn going until the user's goal command passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use async_trait::async_trait;

use super::calls::ToolRunner;
use super::step::{Stopping, TurnStep};
use super::turn_context::{TurnContext, TurnExit};
use crate::protocol::{CallResult, Mode, Notice, Outcome, Record, ToolCall, ToolView};
use crate::tools;

/// How often in a row the model may stop without having made a call.
const MAX_IDLE_STOPS: u32 = 5;

pub struct GoalCheck {
    pub cx: Arc<TurnContext>,
    pub runner: Arc<ToolRunner>,
    pub idle_stops: AtomicU32,
}

#[async_trait]
impl TurnStep for GoalCheck {
    async fn after_calls(&self, _: &[ToolCall], _: &[CallResult]) -> Result<(), TurnExit> {
        self.idle_stops.store(0, Ordering::Relaxed);
        Ok(())
    }

    async fn may_stop(&self, stopping: &Stopping) -> Result<bool, TurnExit> {
        let Some(goal) = self.cx.with_log(|log| log.state().goal.clone()).await? else { return Ok(true) };
        if self.cx.agent.mode() == Mode::Plan {
            let text = format!("The goal `{goal}` is not checked in plan mode.");
            return self.cx.notice(Notice::warning(text)).await.map(|()| true);
        }
        let result = self.runner.run_check(tools::untimed_shell_call(&goal), stopping.tools).await?;
        let result = result.map_err(|why| TurnExit::failed(format!("The goal `{goal}` cannot be checked. {why}")))?;
        if result.outcome == Outcome::Done
            && result.view == (ToolView::Command { exit_code: Some(0), failed_in_pipe: None })
        {
            let reached = goal.clone();
            // The user may have set another while it ran.
            let cleared = self.cx.with_log(move |log| {
                (log.state().goal == Some(reached)).then(|| log.commit(Record::Goal { command: None })).transpose()
            });
            cleared.await??;
            return self.cx.notice(Notice::info(format!("Goal reached: `{goal}` passes."))).await.map(|()| true);
        }
        if self.idle_stops.fetch_add(1, Ordering::Relaxed) + 1 == MAX_IDLE_STOPS {
            return Err(TurnExit::failed(format!(
                "The goal `{goal}` still fails, and the model has stopped {MAX_IDLE_STOPS} times in a row without \
                 trying anything. Tell it what to do, or change the goal."
            )));
        }
        let text = "The goal command above does not pass yet. Find the cause and mend it. Do not weaken the check.";
        self.cx.add_context("goal not reached", text).await.map(|()| false)
    }
}
