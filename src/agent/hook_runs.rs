//! Running the hooks of a moment for an agent, and logging what they did.

use std::time::Duration;

use super::Agent;
use super::worker::{Halt, Worker};
use crate::hooks::{self, Due, Heard, Moment};
use crate::policy::{self, Fit, Policy};
use crate::protocol::{CallId, Input, Live, Notice, Record, ToolView, TurnEnd, When};
use crate::sys::{self, text};

/// A hook's `statusMessage` is shown once it has run this long.
const STATUS_DELAY: Duration = Duration::from_millis(500);
const BACKGROUND_LABEL: &str = "background hook";

impl Worker {
    /// Runs the hooks of a moment and logs what they did. One that says to stop ends the turn.
    pub async fn hear(&self, moment: Moment<'_>) -> Result<Heard, Halt> {
        let heard = self.run_hooks(moment).await?;
        self.end_turn_if_told(&heard).await.map(|()| heard)
    }

    pub async fn run_hooks(&self, moment: Moment<'_>) -> Result<Heard, Halt> {
        let caller = self.caller();
        let due = self.services.hooks.matching(&caller, &moment, &self.agent.guards.hooks());
        let due = self.test_conditions(due, &moment).await;
        let (background, due): (Vec<_>, Vec<_>) = due.into_iter().partition(|it| it.hook.is_background());
        let agent = self.agent.clone();
        self.services.hooks.start_in_background(background, &caller, &moment, move |heard| deliver(&agent, heard));

        // What a formatter does to the agent's work is part of that work, and undo must take both back.
        let follows_work = match &moment {
            Moment::PostToolUse(call, result) => {
                (!matches!(result.view, ToolView::Text { .. })).then(|| call.id.clone())
            }
            Moment::Stop { .. } | Moment::SubagentStop { .. } => Some(CallId::new("hook")),
            _ => None,
        };
        let watch = match follows_work.filter(|_| !due.is_empty()) {
            Some(call) => Some((self.start_watch(None).await?, call)),
            None => None,
        };
        let status = due.iter().find_map(|it| it.hook.status_message()).map(|it| text::one_line(it, 200));
        let running = self.services.hooks.run_due(due, &caller, &moment);
        let heard = self.unless_interrupted(self.with_status(status, running)).await;
        if let Some((watch, call)) = watch {
            self.end_watch(watch, call, "").await?;
        }
        let mut heard = heard?;
        for record in take_records(&mut heard) {
            self.commit(record).await?;
        }
        Ok(heard)
    }

    pub async fn end_turn_if_told(&self, heard: &Heard) -> Result<(), Halt> {
        let Some(reason) = &heard.halt else { return Ok(()) };
        self.notice(Notice::warning(format!("A hook ended the turn. {reason}").trim_end())).await?;
        Err(Halt(TurnEnd::Done))
    }

    /// Adds what background hooks have said since the last request.
    pub async fn tell_of_background_hooks(&self) -> Result<(), Halt> {
        for text in self.services.hooks.take_context(&self.services.folder.id, &self.profile.id) {
            self.tell(BACKGROUND_LABEL, text).await?;
        }
        Ok(())
    }

    /// Keeps the hooks whose `if` matches the call.
    async fn test_conditions(&self, mut due: Vec<Due>, moment: &Moment<'_>) -> Vec<Due> {
        let has_condition = due.iter().any(|it| it.hook.condition().is_some());
        let Some(call) = moment.call().filter(|_| has_condition).cloned() else { return due };
        let policy = self.services.policy.clone();
        let places = self.places();
        let confinement = self.profile.confinement;
        sys::blocking(move || {
            due.retain_mut(|it| {
                let fit = it.hook.condition().map_or(Fit::Whole, |rule| policy.fit(rule, &call, &places, confinement));
                it.may_allow = fit == Fit::Whole;
                fit != Fit::No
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
                Err(_) => self.live(Live::Notice(Notice::info(status))),
            }
        }
        work.await
    }
}

fn take_records(heard: &mut Heard) -> Vec<Record> {
    heard.runs.drain(..).map(Record::Hook).chain(heard.notices.drain(..).map(Record::Notice)).collect()
}

/// For a background hook, whose turn may have ended.
fn deliver(agent: &Agent, mut heard: Heard) {
    take_records(&mut heard).into_iter().for_each(|record| agent.record(record));
    if let Some(reason) = heard.block {
        agent.submit(Input::context(BACKGROUND_LABEL, reason), When::Steer);
    }
}

impl hooks::Rules for Policy {
    fn tools(&self) -> Vec<&'static str> {
        policy::TOOLS.split_ascii_whitespace().chain(["ToolSearch"]).collect()
    }

    fn tools_of(&self, rule: &str) -> Result<Vec<&'static str>, hooks::Flaw> {
        self.tools_governed_by(rule).map_err(|flaw| match flaw {
            policy::Flaw::Malformed(fix) => hooks::Flaw::Mistake(fix),
            policy::Flaw::Unsupported(why) => hooks::Flaw::Lacking(why),
        })
    }
}
