//! Tells the model about itself and its surroundings.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;

use super::{Arguments, Jobs, Output, Prepared, Scope, Tool, spec_of};
use crate::protocol::{Effort, ToolSpec};

pub struct Introspect {
    pub jobs: Arc<Jobs>,
}

#[derive(JsonSchema)]
struct Parameters {}

#[async_trait]
impl Tool for Introspect {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>("Introspect", "Your model, context used, spend, permission mode, tools and jobs.")
    }

    async fn prepare(&self, _arguments: &Arguments, _scope: &Scope) -> anyhow::Result<Prepared> {
        let jobs = self.jobs.clone();
        Ok(Prepared::run("", Vec::new(), |call| async move {
            let (status, jobs) = (call.desk.status(), jobs.running());
            let usage = status.spend.usage;
            let lines = [
                format!("Model: {} (effort {})", status.model, status.effort.map_or("default", Effort::name)),
                format!("Context used: {} of {} tokens", status.context_used, status.context_window),
                format!("Session spend: {}, for {} tokens in and {} out", status.spend, usage.prompt(), usage.output),
                format!("Permission mode: {}", status.mode.name()),
                format!("Sandbox: {:?}", status.confinement),
                format!("Tools: {}", call.desk.tools().await.join(", ")),
                format!("Jobs: {}", if jobs.is_empty() { "none".to_owned() } else { jobs.join("; ") }),
            ];
            Ok(Output::new(status.model.to_string(), lines.join("\n")))
        }))
    }
}
