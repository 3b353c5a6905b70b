//! Hands a task to a sub-agent, or starts a teammate.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, DelegateRequest, Prepared, Scope, Team, Tool, parse_arguments, spec_of};
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, ToolSpec};
use crate::sys::text;
use crate::team::AgentKinds;
use crate::tools::Definition;

const DESCRIPTION_CHARS: usize = 200;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { kind: ToolKind::Delegate, changes_state: true, ..ToolTraits::named("Agent") },
    build: |services| Some(Arc::new(Agent(services.team.clone()))),
};

pub struct Agent(pub Arc<dyn Team>);

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    /// The whole task: it sees nothing of this conversation
    prompt: String,
    /// A few words for the user
    description: Option<String>,
    subagent_type: Option<String>,
    /// Such as "reviewer"
    role: Option<String>,
    #[serde(default)]
    run_in_background: bool,
    isolation: Option<Isolation>,
    /// Makes it a teammate, which stays on, gets messages and claims open tasks
    name: Option<String>,
    /// "plan": a teammate changes nothing until you approve its plan
    mode: Option<String>,
    /// Another model than yours
    model: Option<String>,
    /// The name of a sub-agent that has ended, to have it go on with this prompt
    resume: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Isolation {
    Worktree,
}

#[async_trait]
impl Tool for Agent {
    fn spec(&self) -> ToolSpec {
        let kinds = self
            .0
            .kinds()
            .all
            .iter()
            .map(|kind| format!("{} ({})", kind.name, text::one_line(&kind.description, DESCRIPTION_CHARS)));
        let description = format!(
            "Give a task to a sub-agent, which returns only its summary. Several in one reply run side by side. Types: {}.",
            kinds.collect::<Vec<_>>().join(", ")
        );
        spec_of::<Parameters>(DEFINITION.traits.name, &description)
    }

    async fn prepare(&self, arguments: &Arguments, _scope: &Scope) -> Result<Prepared> {
        let parameters: Parameters = parse_arguments(arguments)?;
        ensure!(!parameters.prompt.trim().is_empty(), "The prompt is empty. Put the whole task in `prompt`.");
        let filled = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let resume = filled(parameters.resume);
        let kinds = self.0.kinds();
        let kind = match (filled(parameters.subagent_type), &resume) {
            (Some(name), _) => kinds.find(&name)?,
            (None, Some(agent)) => kinds.of_agent(agent)?,
            (None, None) => kinds.find(AgentKinds::DEFAULT)?,
        };
        let about = text::one_line(filled(parameters.description).as_deref().unwrap_or(&parameters.prompt), 80);
        let assignment = DelegateRequest {
            prompt: parameters.prompt,
            agent_type: kind.name.clone(),
            role: filled(parameters.role),
            name: filled(parameters.name),
            in_background: parameters.run_in_background || kind.in_background,
            isolated: parameters.isolation.is_some() || kind.isolated,
            needs_plan: parameters.mode.as_deref() == Some("plan"),
            model: filled(parameters.model).filter(|model| model != "inherit"),
            resume,
            skill: None,
        };
        let model =
            assignment.model.as_ref().map(|model| format!(" ({})", text::one_line(model, 60))).unwrap_or_default();
        let title = format!("{}{model}: {about}", assignment.name.as_deref().unwrap_or(&kind.name));
        let team = self.0.clone();
        let effects = vec![Effect::Spawn { agent_type: kind.name.clone() }];
        Ok(Prepared::run(title, effects, |call| async move { team.delegate(assignment, call).await }))
    }
}
