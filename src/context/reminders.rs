//! Short notes on what has changed around the model: plan mode, the goal, the date, a neglected todo list.

use async_trait::async_trait;

use super::{ContextQuery, ContextSource};
use crate::protocol::{Mode, Record, WorkStatus};
use crate::sys::clock::Clock;

const STEPS_BETWEEN_TODO_REMINDERS: u32 = 5;
const GOAL: &str = "goal";
const PLAN_ON: &str = "plan mode";
const PLAN_OFF: &str = "plan mode ended";

pub struct Reminders {
    pub clock: Clock,
    pub todos: bool,
}

#[async_trait]
impl ContextSource for Reminders {
    async fn gather(&self, query: &ContextQuery) -> Vec<Record> {
        [plan_mode(query), goal(query), self.date(query), self.open_todos(query)].into_iter().flatten().collect()
    }
}

fn plan_mode(query: &ContextQuery) -> Option<Record> {
    let believes_planning = query.labels.get(PLAN_ON) > query.labels.get(PLAN_OFF);
    match (query.mode == Mode::Plan, believes_planning) {
        (true, false) if !query.agent.is_lead() => {
            Some(ContextQuery::record(PLAN_ON, "For now you can only read: every change is refused."))
        }
        (true, false) => Some(ContextQuery::record(
            PLAN_ON,
            "Plan mode is on: every change is refused. Explore, then put your plan to the user with ExitPlanMode.",
        )),
        (false, true) => Some(ContextQuery::record(PLAN_OFF, "Plan mode is off. You can make changes.")),
        _ => None,
    }
}

fn goal(query: &ContextQuery) -> Option<Record> {
    match &query.goal {
        Some(command) => query.record_if_changed(
            GOAL,
            &format!(
                "The user's goal is that `{command}` passes. It is run whenever you stop, and you go on until it does."
            ),
        ),
        None if query.has_version_of(GOAL) => query.record_if_changed(GOAL, "No goal is in force now."),
        None => None,
    }
}

impl Reminders {
    /// The system prompt keeps its first date, so that it stays cached.
    fn date(&self, query: &ContextQuery) -> Option<Record> {
        let now = self.clock.now();
        let then = query.last_reply_at?.to_zoned_datetime(now.time_zone().clone());
        (then.date() != now.date()).then(|| ContextQuery::record("date", format!("Today is {}.", now.date())))
    }

    fn open_todos(&self, query: &ContextQuery) -> Option<Record> {
        let age = query.todo_age;
        let open = query.todos.iter().filter(|todo| todo.status != WorkStatus::Completed);
        let open: Vec<_> = open.map(|todo| format!("- {}", todo.content)).collect();
        (self.todos && !open.is_empty() && age > 0 && age.is_multiple_of(STEPS_BETWEEN_TODO_REMINDERS)).then(|| {
            let text = format!(
                "Reminder: the todo list has had no update for {age} steps. Bring it up to date with TodoWrite. Still open:\n{}",
                open.join("\n")
            );
            ContextQuery::record("todo reminder", text)
        })
    }
}
