//! Reminds the model, once in a turn, of tests that it has not run since it changed source files.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::calls::ToolRunner;
use super::step::{Stopping, TurnStep};
use super::turn_context::{TurnContext, TurnExit};
use crate::config::Config;
use crate::context::{ProjectCommands, is_source_file};
use crate::policy::Policy;
use crate::protocol::{CallResult, Mode, Outcome, ToolCall};
use crate::sys::{self, lock};
use crate::tools;

pub struct TestReminder {
    pub cx: Arc<TurnContext>,
    pub config: Arc<Config>,
    pub policy: Arc<Policy>,
    pub runner: Arc<ToolRunner>,
    pub state: Mutex<ReminderState>,
}

#[derive(Default)]
pub enum ReminderState {
    #[default]
    NothingChanged,
    Changed {
        commands_since: Vec<String>,
    },
    Reminded,
}

#[async_trait]
impl TurnStep for TestReminder {
    async fn after_calls(&self, calls: &[ToolCall], results: &[CallResult]) -> Result<(), TurnExit> {
        let changes = self.cx.with_log(|log| log.state().step_changes.clone()).await?;
        let mut state = lock(&self.state);
        for call in calls {
            let changed_source = changes.iter().any(|(by, path)| *by == call.id && is_source_file(path));
            if changed_source && !matches!(*state, ReminderState::Reminded) {
                *state = ReminderState::Changed { commands_since: Vec::new() };
            }
            let has_run = results.iter().any(|result| result.call == call.id && result.outcome != Outcome::Interrupted);
            if let ReminderState::Changed { commands_since } = &mut *state {
                commands_since.extend(tools::shell_command(call).filter(|_| has_run).map(str::to_owned));
            }
        }
        Ok(())
    }

    async fn may_stop(&self, stopping: &Stopping) -> Result<bool, TurnExit> {
        let commands_since = match &*lock(&self.state) {
            ReminderState::Changed { commands_since } if stopping.has_request_left => commands_since.clone(),
            _ => return Ok(true),
        };
        // A goal is the user's own choice of a check.
        if self.cx.agent.mode() == Mode::Plan || self.cx.with_log(|log| log.state().goal.is_some()).await? {
            return Ok(true);
        }
        let paths = self.cx.paths();
        let config = self.config.clone();
        let policy = self.policy.clone();
        let commands = sys::blocking(move || ProjectCommands::find(&paths.root, &config.settings, &policy)).await;
        let Some(test) = commands.test.as_ref().filter(|_| !commands_since.iter().any(|ran| commands.is_test(ran)))
        else {
            return Ok(true);
        };
        if !self.runner.allows(tools::shell_call(test), stopping.tools).await? {
            return Ok(true);
        }
        *lock(&self.state) = ReminderState::Reminded;
        let text = format!(
            "You changed source files, and have not run the project's tests since: `{test}`. Run those that bear on \
             the change, unless the user said not to. Then give your whole final answer again."
        );
        self.cx.add_context("test reminder", text).await.map(|()| false)
    }
}
