//! Puts a plan to the user, whose approval ends plan mode.

use std::sync::Arc;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Call, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::protocol::OfferedTo;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Answer, Mode, Outcome, Question, ToolSpec};
use crate::sys::{self, files, text};
use crate::tools::Definition;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Plan,
        offered_to: OfferedTo::Lead,
        survives_pruning: true,
        ..ToolTraits::named("ExitPlanMode")
    },
    build: |_| Some(Arc::new(ExitPlanMode)),
};

pub struct ExitPlanMode;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    /// In Markdown.
    plan: String,
}

#[async_trait]
impl Tool for ExitPlanMode {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(DEFINITION.traits.name, "In plan mode, ask the user to approve your finished plan.")
    }

    async fn prepare(&self, arguments: &Arguments, _scope: &Scope) -> anyhow::Result<Prepared> {
        let Parameters { plan } = parse_arguments(arguments)?;
        ensure!(!plan.trim().is_empty(), "The plan is empty. Put the whole plan in `plan`.");
        Ok(Prepared::run(text::one_line(&plan, 80), Vec::new(), |call| propose(plan, call)))
    }
}

async fn propose(plan: String, call: Call) -> anyhow::Result<Output> {
    ensure!(
        call.context.status().mode == Mode::Plan,
        "Plan mode is off, so no approval is needed. Go on with the work."
    );
    let path = call.blob.with_extension("plan.md");
    let save = |plan: String| {
        let path = path.clone();
        sys::blocking(move || {
            files::save(&path, plan.as_bytes()).with_context(|| format!("cannot save {}", path.display()))
        })
    };
    save(plan.clone()).await?;
    let refusal = match call.context.ask(Question::Plan { plan: plan.clone() }).await {
        Some(Answer::Plan { plan: approved, mode }) => {
            call.context.set_mode(mode);
            save(approved.clone()).await?;
            let how = if approved == plan { "approved" } else { "edited and approved" };
            let text = format!("The user {how} this plan, saved in {}. Carry it out.\n\n{approved}", path.display());
            return Ok(Output::new(format!("Plan {how}"), text));
        }
        Some(Answer::Deny { comment: Some(comment) }) => format!("The user wants the plan changed: {comment}"),
        Some(_) => "The user did not approve the plan. Ask what to change.".to_owned(),
        None => "Nobody approved the plan. Give it as your answer.".to_owned(),
    };
    Ok(Output::plain(Outcome::Denied, format!("{refusal}\nPlan mode is still on.")))
}
