//! The agent's checklist. Each call replaces it whole, so the log's last call is the list.

use std::sync::Arc;

use anyhow::ensure;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Todo, ToolSpec, ToolView, WorkStatus};
use crate::sys::text;
use crate::tools::Definition;

const MAX_ITEMS: usize = 200;
const MAX_ITEM_CHARS: usize = 500;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { kind: ToolKind::Todos, ..ToolTraits::named("TodoWrite") },
    build: |_| Some(Arc::new(TodoWrite)),
};

pub struct TodoWrite;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    todos: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    content: String,
    status: WorkStatus,
}

#[async_trait]
impl Tool for TodoWrite {
    fn spec(&self) -> ToolSpec {
        let description = "Replaces the checklist that the user sees. Use it for work of three steps or more. \
            Keep one item in_progress, and mark each completed as soon as it is.";
        spec_of::<Parameters>(DEFINITION.traits.name, description)
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> anyhow::Result<Prepared> {
        let Parameters { todos } = parse_arguments(arguments)?;
        ensure!(todos.len() <= MAX_ITEMS, "The list holds at most {MAX_ITEMS} items. Group small steps into one.");
        let tidy = |item: Item| Todo { content: text::one_line(&item.content, MAX_ITEM_CHARS), status: item.status };
        let todos: Vec<_> = todos.into_iter().map(tidy).collect();
        ensure!(todos.iter().all(|todo| !todo.content.is_empty()), "An item is blank. Describe it or leave it out.");
        let count = |status| todos.iter().filter(|todo| todo.status == status).count();
        let title = format!("{} of {} done", count(WorkStatus::Completed), todos.len());
        let advice = match (count(WorkStatus::InProgress), count(WorkStatus::Pending)) {
            (0, 1..) => " Mark the next item in_progress when you start it.",
            (2.., _) => " Several items are in_progress; keep to one unless they really run side by side.",
            _ => "",
        };
        let output = Output::new(&title, format!("The list is saved: {title}.{advice}"));
        Ok(Prepared::ready(title, Output { view: ToolView::Checklist { todos }, ..output }))
    }
}
