//! Short notes on what has changed around the model: the mode, the date, a neglected todo list.

use async_trait::async_trait;

use super::{ContextSource, Situation};
use crate::protocol::{Mode, Record, WorkStatus};
use crate::sys::clock::Clock;

const STEPS_BETWEEN_TODO_REMINDERS: u32 = 5;
const PLAN_ON: &str = "plan mode";
const PLAN_OFF: &str = "plan mode ended";

pub struct Reminders {
    pub clock: Clock,
    pub todos: bool,
}

#[async_trait]
impl ContextSource for Reminders {
    async fn gather(&self, situation: &Situation) -> Vec<Record> {
        [plan_mode(situation), self.date(situation), self.open_todos(situation)].into_iter().flatten().collect()
    }
}

fn plan_mode(situation: &Situation) -> Option<Record> {
    let believes_planning = situation.labels.get(PLAN_ON) > situation.labels.get(PLAN_OFF);
    match (situation.mode == Mode::Plan, believes_planning) {
        (true, false) if !situation.agent.is_lead() => {
            Some(Situation::say(PLAN_ON, "For now you can only read: every change is refused."))
        }
        (true, false) => Some(Situation::say(
            PLAN_ON,
            "Plan mode is on: every change is refused. Explore, then put your plan to the user with ExitPlanMode.",
        )),
        (false, true) => Some(Situation::say(PLAN_OFF, "Plan mode is off. You can make changes.")),
        _ => None,
    }
}

impl Reminders {
    /// The system prompt keeps its first date, so that it stays cached.
    fn date(&self, situation: &Situation) -> Option<Record> {
        let now = self.clock.now();
        let then = situation.last_reply_at?.to_zoned_datetime(now.time_zone().clone());
        (then.date() != now.date()).then(|| Situation::say("date", format!("Today is {}.", now.date())))
    }

    fn open_todos(&self, situation: &Situation) -> Option<Record> {
        let age = situation.todo_age;
        let open = situation.todos.iter().filter(|todo| todo.status != WorkStatus::Completed);
        let open: Vec<_> = open.map(|todo| format!("- {}", todo.content)).collect();
        (self.todos && !open.is_empty() && age > 0 && age.is_multiple_of(STEPS_BETWEEN_TODO_REMINDERS)).then(|| {
            let text = format!(
                "Reminder: the todo list has had no update for {age} steps. Bring it up to date with TodoWrite. Still open:\n{}",
                open.join("\n")
            );
            Situation::say("todo reminder", text)
        })
    }
}
