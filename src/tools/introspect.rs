//! Reports the agent's own status to the model.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;

use super::{Arguments, Jobs, Output, Prepared, Scope, Team, Tool, spec_of};
use crate::protocol::ToolTraits;
use crate::protocol::{Effort, ToolSpec};
use crate::tools::Definition;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { is_deferred: true, ..ToolTraits::named("Introspect") },
    build: |services| Some(Arc::new(Introspect { jobs: services.jobs.clone(), team: services.team.clone() })),
};

pub struct Introspect {
    pub jobs: Arc<Jobs>,
    pub team: Arc<dyn Team>,
}

#[derive(JsonSchema)]
struct Parameters {}

#[async_trait]
impl Tool for Introspect {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "Your model, context used, spend, permission mode, tools, jobs and teammates.",
        )
    }

    async fn prepare(&self, _arguments: &Arguments, _scope: &Scope) -> anyhow::Result<Prepared> {
        let jobs = self.jobs.running();
        let team = self.team.live_agents();
        let listed = |lines: Vec<String>| if lines.is_empty() { "none".to_owned() } else { lines.join("; ") };
        Ok(Prepared::run("", Vec::new(), move |call| async move {
            let status = call.context.status();
            let usage = status.spend.usage;
            let lines = [
                format!("Model: {} (effort {})", status.model, status.effort.map_or("default", Effort::name)),
                format!("Context used: {} of {} tokens", status.context_used, status.context_window),
                format!("Session spend: {}, for {} tokens in and {} out", status.spend, usage.prompt(), usage.output),
                format!("Permission mode: {}", status.mode.name()),
                format!("Sandbox: {:?}", status.confinement),
                format!("Tools: {}", call.context.tools().await.join(", ")),
                format!("Jobs: {}", listed(jobs)),
                format!("Teammates and sub-agents: {}", listed(team)),
            ];
            Ok(Output::new(status.model.to_string(), lines.join("\n")))
        }))
    }
}
