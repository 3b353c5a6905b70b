//! Loading a skill's instructions.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Action, Arguments, Call, Output, Prepared, Scope, Tool, Work, parse_arguments, spec_of};
use crate::policy::Permit;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, SkillOverrides, ToolSpec};
use crate::skills::Skills;
use crate::sys::text;
use crate::tools::Definition;

pub const DEFINITION: Definition =
    Definition { traits: ToolTraits { survives_pruning: true, ..ToolTraits::named("Skill") }, build: |_| None };

pub struct Skill(pub Arc<Skills>);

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

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let parameters: Parameters = parse_arguments(arguments)?;
        let name = parameters.skill.trim().trim_start_matches('/');
        let skill = match self.0.find(name) {
            Some(skill) if skill.for_model => skill,
            Some(_) => bail!("Only the user can start this skill. Suggest that they type /{name}."),
            None => {
                let names: Vec<_> = self.0.for_model().map(|skill| skill.name.as_str()).collect();
                let name = text::one_line(name, 80);
                let names = text::one_line(&names.join(", "), 2_000);
                bail!("There is no skill {name}. Go on without it, or use one of: {names}");
            }
        };
        let output = Output::new("loaded", skill.instructions(&parameters.args.unwrap_or_default()));
        let work = Work::Run(Box::new(Loading { output, overrides: skill.overrides() }));
        Ok(Prepared { title: skill.name.clone(), effects: vec![Effect::Skill { name: skill.name.clone() }], work })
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
