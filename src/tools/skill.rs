//! Loading a skill's instructions.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Action, Arguments, Call, DelegateRequest, Output, Prepared, Scope, Team, Tool, Work, parse_arguments, spec_of,
};
use crate::policy::Permit;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, SkillOverrides, ToolCall, ToolSpec};
use crate::skills::Skills;
use crate::sys::text;
use crate::team::AgentKinds;
use crate::tools::Definition;

pub const DEFINITION: Definition =
    Definition { traits: ToolTraits { survives_pruning: true, ..ToolTraits::named("Skill") }, build: |_| None };

pub struct Skill {
    pub skills: Arc<Skills>,
    pub team: Arc<dyn Team>,
}

/// A call that starts a skill in the user's name.
pub fn skill_call(name: &str, arguments: &str) -> ToolCall {
    let input = [("skill", name), ("args", arguments)].map(|(key, value)| (key.to_owned(), value.into()));
    ToolCall::by_user(DEFINITION.traits.name, Arguments::from_iter(input))
}

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    skill: String,
    args: Option<String>,
}

#[async_trait]
impl Tool for Skill {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "Loads the instructions of a listed skill. Do so before a task that one fits.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let parameters: Parameters = parse_arguments(arguments)?;
        let name = parameters.skill.trim().trim_start_matches('/');
        let skill = match self.skills.find(name) {
            Some(skill) if skill.for_model || scope.is_by_user => skill,
            Some(_) => bail!("Only the user can start this skill. Suggest that they type /{name}."),
            None => {
                let names: Vec<_> = self.skills.for_model().map(|skill| skill.name.as_str()).collect();
                let name = text::one_line(name, 80);
                let names = text::one_line(&names.join(", "), 2_000);
                bail!("There is no skill {name}. Go on without it, or use one of: {names}");
            }
        };
        let arguments = parameters.args.unwrap_or_default();
        let title = skill.name.clone();
        let instructions = skill.instructions(&arguments);
        let overrides = skill.overrides(&arguments);
        let mut effects = vec![Effect::Skill { name: skill.name.clone() }];
        let Some(kind) = &skill.fork else {
            let work = Work::Run(Box::new(Loading { output: Output::new("loaded", instructions), overrides }));
            return Ok(Prepared { title, effects, work });
        };
        let kinds = self.team.kinds();
        let kind = kinds.find(match kind.as_str() {
            "" => AgentKinds::DEFAULT,
            // Claude Code's planner can only read too.
            "Plan" if kinds.find("Plan").is_err() => "Explore",
            named => named,
        })?;
        effects.push(Effect::Spawn { agent_type: kind.name.clone() });
        let assignment = DelegateRequest {
            prompt: instructions,
            agent_type: kind.name.clone(),
            isolated: kind.isolated,
            skill: Some(overrides),
            ..DelegateRequest::default()
        };
        let team = self.team.clone();
        Ok(Prepared::run(title, effects, |call| async move { team.delegate(assignment, call).await }))
    }
}

struct Loading {
    output: Output,
    overrides: SkillOverrides,
}

#[async_trait]
impl Action for Loading {
    async fn run(self: Box<Self>, _: Permit, _: Call) -> Result<Output> {
        Ok(self.output)
    }

    fn overrides(&self) -> Option<SkillOverrides> {
        Some(self.overrides.clone())
    }
}
