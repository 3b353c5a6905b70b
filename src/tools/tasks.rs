//! The three tools of the task graph.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Output, Prepared, Scope, Team, Tool, parse_arguments, spec_of};
use crate::protocol::OfferedTo;
use crate::protocol::ToolTraits;
use crate::protocol::{Outcome, ToolSpec, WorkStatus};
use crate::sys::text;
use crate::tasks::Update;
use crate::tools::Definition;

const LISTED_DESCRIPTION_CHARS: usize = 300;

pub const CREATE: Definition = Definition {
    traits: ToolTraits {
        offered_to: OfferedTo::AllowedAndTeammates,
        changes_state: true,
        is_deferred: true,
        ..ToolTraits::named("TaskCreate")
    },
    build: |services| Some(Arc::new(TaskCreate(services.team.clone()))),
};

pub const UPDATE: Definition = Definition {
    traits: ToolTraits {
        offered_to: OfferedTo::AllowedAndTeammates,
        changes_state: true,
        is_deferred: true,
        ..ToolTraits::named("TaskUpdate")
    },
    build: |services| Some(Arc::new(TaskUpdate(services.team.clone()))),
};

pub const LIST: Definition = Definition {
    traits: ToolTraits {
        offered_to: OfferedTo::AllowedAndTeammates,
        is_deferred: true,
        ..ToolTraits::named("TaskList")
    },
    build: |services| Some(Arc::new(TaskList(services.team.clone()))),
};

pub struct TaskCreate(pub Arc<dyn Team>);
pub struct TaskUpdate(pub Arc<dyn Team>);
pub struct TaskList(pub Arc<dyn Team>);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CreateParameters {
    subject: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    blocked_by: Vec<Id>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct UpdateParameters {
    #[schemars(with = "String")]
    task_id: Id,
    status: Option<WorkStatus>,
    owner: Option<String>,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    add_blocked_by: Vec<Id>,
}

#[derive(JsonSchema)]
struct ListParameters {}

/// Ids look like numbers, so models often send them as such.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a task id")]
enum Id {
    Text(String),
    Number(u64),
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        match id {
            Id::Text(text) => text,
            Id::Number(number) => number.to_string(),
        }
    }
}

#[async_trait]
impl Tool for TaskCreate {
    fn spec(&self) -> ToolSpec {
        spec_of::<CreateParameters>(
            CREATE.traits.name,
            "Add a task to the project's board, which outlasts the session and is shared with teammates.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, _scope: &Scope) -> Result<Prepared> {
        let CreateParameters { subject, description, blocked_by } = parse_arguments(arguments)?;
        let team = self.0.clone();
        Ok(Prepared::run(text::one_line(&subject, 80), Vec::new(), |_| async move {
            let task =
                team.create_task(subject, description, blocked_by.into_iter().map(String::from).collect()).await?;
            Ok(Output::plain(Outcome::Done, format!("Created task #{} ({}).", task.id, task.status_summary())))
        }))
    }
}

#[async_trait]
impl Tool for TaskUpdate {
    fn spec(&self) -> ToolSpec {
        spec_of::<UpdateParameters>(UPDATE.traits.name, "Start, complete, assign or block a task.")
    }

    async fn prepare(&self, arguments: &Arguments, _scope: &Scope) -> Result<Prepared> {
        let UpdateParameters { task_id, status, owner, add_blocked_by } = parse_arguments(arguments)?;
        let team = self.0.clone();
        let id = String::from(task_id);
        let title = text::one_line(&format!("#{id} {}", status.map_or("", WorkStatus::words)), 80);
        let update = Update { status, owner, add_blocked_by: add_blocked_by.into_iter().map(String::from).collect() };
        Ok(Prepared::run(title, Vec::new(), |call| async move { team.update_task(id, update, call).await }))
    }
}

#[async_trait]
impl Tool for TaskList {
    fn spec(&self) -> ToolSpec {
        spec_of::<ListParameters>(LIST.traits.name, "List the board's tasks.")
    }

    async fn prepare(&self, _arguments: &Arguments, _scope: &Scope) -> Result<Prepared> {
        let team = self.0.clone();
        Ok(Prepared::run("", Vec::new(), |_| async move {
            let listing = team.tasks().await;
            let lines = listing.tasks.iter().map(|task| {
                let description = if task.status == WorkStatus::Completed { "" } else { &task.description };
                let line = format!(
                    "#{} [{}] {}\n  {}",
                    task.id,
                    task.status_summary(),
                    task.subject,
                    text::one_line(description, LISTED_DESCRIPTION_CHARS)
                );
                line.trim_end().to_owned()
            });
            let lines: Vec<_> = lines.chain(listing.damaged).collect();
            let text =
                if lines.is_empty() { "There are no tasks. TaskCreate adds one.".to_owned() } else { lines.join("\n") };
            Ok(Output::new(text::counted(listing.tasks.len(), "task"), text))
        }))
    }
}
