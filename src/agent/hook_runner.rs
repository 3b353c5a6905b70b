//! Running the user's hooks for one agent, and logging what they did.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;

use super::step::{PromptCheck, Stopping, TurnStep};
use super::turn_context::{TurnContext, TurnExit};
use super::{Agent, changes};
use crate::hooks::{self, Caller, HookEvent, HookOutcome, Hooks, PendingHook};
use crate::policy::{self, Policy, RuleMatch};
use crate::protocol::{CallId, Input, Live, Notice, Record, ToolView, TurnEnd, When};
use crate::session::JOBS_ENDED;
use crate::sys::{self, text};

/// A hook's `statusMessage` is shown once it has run this long.
const STATUS_DELAY: Duration = Duration::from_millis(500);
const BACKGROUND_LABEL: &str = "background hook";

/// How often in a row a `Stop` hook may send the agent back to work.
const MAX_STOP_BLOCKS: u32 = 8;

pub struct HookRunner {
    pub cx: Arc<TurnContext>,
    pub hooks: Arc<Hooks>,
    /// Judges the `if` of a hook.
    pub policy: Arc<Policy>,
    /// `None` for the lead.
    pub agent_type: Option<String>,
    pub stop_blocks: AtomicU32,
}

impl HookRunner {
    /// Runs the hooks of an event and logs what they did. One that says to stop ends the turn.
    pub async fn run(&self, event: HookEvent<'_>) -> Result<HookOutcome, TurnExit> {
        let outcome = self.run_without_stopping(event).await?;
        self.end_turn_if_requested(&outcome).await.map(|()| outcome)
    }

    /// The caller passes the outcome to [`Self::end_turn_if_requested`].
    pub async fn run_without_stopping(&self, event: HookEvent<'_>) -> Result<HookOutcome, TurnExit> {
        let caller = self.caller();
        let due = self.hooks.matching(&caller, &event, &self.cx.agent.guards.hooks());
        let due = self.test_conditions(due, &event).await;
        let (background, due): (Vec<_>, Vec<_>) = due.into_iter().partition(|it| it.hook.is_background());
        let agent = self.cx.agent.clone();
        self.hooks.start_in_background(background, &caller, &event, move |outcome| deliver(&agent, outcome));

        // What a formatter does to the agent's work is part of that work, and undo must take both back.
        let follows_work = match &event {
            HookEvent::PostToolUse(call, result) => {
                (!matches!(result.view, ToolView::Text { .. })).then(|| call.id.clone())
            }
            HookEvent::Stop { .. } | HookEvent::SubagentStop { .. } => Some(CallId::new("hook")),
            _ => None,
        };
        let watch = match follows_work.filter(|_| !due.is_empty()) {
            Some(call) => Some((changes::start_watch(&self.cx, None).await?, call)),
            None => None,
        };
        let status = due.iter().find_map(|it| it.hook.status_message()).map(|it| text::one_line(it, 200));
        let running = self.hooks.run_pending(due, &caller, &event);
        let outcome = self.cx.unless_interrupted(self.with_status(status, running)).await;
        if let Some((watch, call)) = watch {
            let files = changes::end_watch(&self.cx, watch).await?.files;
            changes::log_changes(&self.cx, call, files).await?;
        }
        let mut outcome = outcome?;
        for record in take_records(&mut outcome) {
            self.cx.commit(record).await?;
        }
        Ok(outcome)
    }

    pub async fn end_turn_if_requested(&self, outcome: &HookOutcome) -> Result<(), TurnExit> {
        let Some(reason) = &outcome.halt else { return Ok(()) };
        self.cx.notice(Notice::warning(format!("A hook ended the turn. {reason}").trim_end())).await?;
        Err(TurnExit(TurnEnd::Done))
    }

    /// `source` says why the session starts.
    pub async fn session_started(&self, source: &str) -> Result<(), TurnExit> {
        let env_file = self.cx.folder.env_file();
        let event = match &self.agent_type {
            Some(agent_type) => HookEvent::SubagentStart { agent_type },
            None => HookEvent::SessionStart { source, env_file: &env_file },
        };
        if source == "resume" && self.cx.with_log(|log| log.state().expects_jobs).await? {
            self.cx
                .add_context(JOBS_ENDED, "The session was closed and reopened. No earlier job is still running.")
                .await?;
        }
        for text in self.run(event).await?.context {
            self.cx.add_context("start hook", text).await?;
        }
        Ok(())
    }

    /// Lets `Notification` hooks know that the user is needed, without waiting for them.
    pub fn notify_user_needed(self: &Arc<Self>, message: String) {
        let runner = self.clone();
        let kind = "permission_prompt";
        tokio::spawn(async move { runner.run(HookEvent::Notification { kind, message: &message }).await.map(drop) });
    }

    fn caller(&self) -> Caller {
        Caller {
            session: self.cx.folder.id.clone(),
            agent: self.cx.id.clone(),
            transcript: self.cx.folder.log(&self.cx.id),
            cwd: self.cx.paths().cwd.clone(),
            mode: self.cx.agent.mode(),
        }
    }

    /// Keeps the hooks whose `if` matches the call.
    async fn test_conditions(&self, mut due: Vec<PendingHook>, event: &HookEvent<'_>) -> Vec<PendingHook> {
        let has_condition = due.iter().any(|it| it.hook.condition().is_some());
        let Some(call) = event.call().filter(|_| has_condition).cloned() else { return due };
        let policy = self.policy.clone();
        let paths = self.cx.paths();
        let confinement = self.cx.agent.status().confinement;
        sys::blocking(move || {
            due.retain_mut(|it| {
                let fit =
                    it.hook.condition().map_or(RuleMatch::Whole, |rule| policy.fit(rule, &call, &paths, confinement));
                it.may_allow = fit == RuleMatch::Whole;
                fit != RuleMatch::No
            });
            due
        })
        .await
    }

    async fn with_status<T>(&self, status: Option<String>, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        if let Some(status) = status {
            match tokio::time::timeout(STATUS_DELAY, &mut work).await {
                Ok(done) => return done,
                Err(_) => self.cx.live(Live::Notice(Notice::info(status))),
            }
        }
        work.await
    }
}

#[async_trait]
impl TurnStep for HookRunner {
    async fn check_prompt(&self, prompt: &str) -> Result<PromptCheck, TurnExit> {
        let outcome = self.run(HookEvent::UserPromptSubmit(prompt)).await?;
        let context = outcome.context.into_iter().map(|text| Input::context("UserPromptSubmit hook", text)).collect();
        Ok(PromptCheck { refusal: outcome.block.map(|reason| format!("A hook refused the prompt: {reason}")), context })
    }

    /// Adds what background hooks have said since the last request.
    async fn before_request(&self) -> Result<(), TurnExit> {
        for text in self.hooks.take_context(&self.cx.folder.id, &self.cx.id) {
            self.cx.add_context(BACKGROUND_LABEL, text).await?;
        }
        Ok(())
    }

    async fn may_stop(&self, _: &Stopping) -> Result<bool, TurnExit> {
        let blocks = self.stop_blocks.load(Ordering::Relaxed);
        let active = blocks > 0;
        let event = match &self.agent_type {
            Some(agent_type) => HookEvent::SubagentStop { agent_type, active },
            None => HookEvent::Stop { active },
        };
        let Some(reason) = self.run(event).await?.block else { return Ok(true) };
        if blocks == MAX_STOP_BLOCKS {
            let text = format!("A Stop hook objected {MAX_STOP_BLOCKS} times in a row and still does: {reason}");
            return self.cx.notice(Notice::warning(text)).await.map(|()| true);
        }
        self.stop_blocks.store(blocks + 1, Ordering::Relaxed);
        self.cx.add_context("Stop hook", reason).await.map(|()| false)
    }
}

fn take_records(outcome: &mut HookOutcome) -> Vec<Record> {
    outcome.runs.drain(..).map(Record::Hook).chain(outcome.notices.drain(..).map(Record::Notice)).collect()
}

/// For a background hook, whose turn may have ended.
fn deliver(agent: &Agent, mut outcome: HookOutcome) {
    take_records(&mut outcome).into_iter().for_each(|record| agent.record(record));
    if let Some(reason) = outcome.block {
        agent.submit(Input::context(BACKGROUND_LABEL, reason), When::Steer);
    }
}

impl hooks::Rules for Policy {
    fn tools(&self) -> Vec<&'static str> {
        self.tool_names().collect()
    }

    fn tools_of(&self, rule: &str) -> Result<Vec<&'static str>, hooks::HookError> {
        self.tools_governed_by(rule).map_err(|flaw| match flaw {
            policy::RuleError::Malformed(fix) => hooks::HookError::Malformed(fix),
            policy::RuleError::Unsupported(why) => hooks::HookError::Unsupported(why),
        })
    }
}
