//! Keeps a turn going until the user's goal command passes.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use super::calls::ToolRunner;
use super::step::{Stopping, TurnStep};
use super::turn_context::{TurnContext, TurnExit};
use crate::protocol::{CallResult, Mode, Notice, Outcome, Record, ToolCall, ToolView, When};
use crate::sys::lock;
use crate::tools;

/// How often in a row the model may stop without having made a call.
const MAX_IDLE_STOPS: u32 = 5;
const WORK_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct GoalCheck {
    pub cx: Arc<TurnContext>,
    pub runner: Arc<ToolRunner>,
    pub others_are_working: Arc<dyn Fn() -> bool + Send + Sync>,
    /// Whether there is anybody to ask.
    pub is_attended: bool,
    pub idle_stops: AtomicU32,
    /// The goal, if it passed at the last stop. A hook may still send the model back.
    pub passed: Mutex<Option<String>>,
}

#[async_trait]
impl TurnStep for GoalCheck {
    async fn after_calls(&self, _: &[ToolCall], _: &[CallResult]) -> Result<(), TurnExit> {
        self.idle_stops.store(0, Ordering::Relaxed);
        Ok(())
    }

    async fn may_stop(&self, stopping: &Stopping) -> Result<bool, TurnExit> {
        *lock(&self.passed) = None;
        let Some(goal) = self.cx.with_log(|log| log.state().goal.clone()).await? else { return Ok(true) };
        if self.cx.agent.mode() == Mode::Plan {
            let text = format!("The goal `{goal}` is not checked in plan mode.");
            if !self.is_attended {
                return Err(TurnExit::failed(text));
            }
            return self.cx.notice(Notice::warning(text)).await.map(|()| true);
        }
        // It has stopped to wait for its agents, whose mail comes as input.
        loop {
            let is_waiting = (self.others_are_working)();
            if self.cx.with_log(|log| log.state().queue.iter().any(|queued| queued.when == When::Steer)).await? {
                return Ok(false);
            }
            if !is_waiting {
                break;
            }
            self.cx.unless_interrupted(tokio::time::sleep(WORK_POLL_INTERVAL)).await?;
        }
        let result = self.runner.run_check(tools::untimed_shell_call(&goal), stopping.tools).await?;
        let result = result.map_err(|why| TurnExit::failed(format!("The goal `{goal}` cannot be checked. {why}")))?;
        if result.outcome == Outcome::Done
            && result.view == (ToolView::Command { exit_code: Some(0), failed_in_pipe: None })
        {
            *lock(&self.passed) = Some(goal);
            return Ok(true);
        }
        if self.idle_stops.fetch_add(1, Ordering::Relaxed) + 1 == MAX_IDLE_STOPS {
            return Err(TurnExit::failed(format!(
                "The goal `{goal}` still fails, and the model has stopped {MAX_IDLE_STOPS} times in a row without \
                 trying anything. Tell it what to do, or change the goal, which is a shell command."
            )));
        }
        let text = "The goal command above does not pass yet. Find the cause and mend it. Do not weaken the check.";
        self.cx.add_context("goal not reached", text).await.map(|()| false)
    }

    async fn after_stop(&self) -> Result<(), TurnExit> {
        let Some(goal) = lock(&self.passed).take() else { return Ok(()) };
        let notice = Notice::info(format!("Goal reached: `{goal}` passes."));
        // The user may have set another meanwhile.
        let cleared = self.cx.with_log(move |log| {
            (log.state().goal == Some(goal)).then(|| log.commit(Record::Goal { command: None })).transpose()
        });
        cleared.await??;
        self.cx.notice(notice).await
    }
}
