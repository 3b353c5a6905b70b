//! Wires together the parts that one turn or idle task works with. Nothing of them outlasts it.

use std::sync::Arc;

use super::calls::{CommandReviewer, EditReviewer, Gate, Overrides, Prompter, ResultWriter, ToolRunner};
use super::context_builder::ContextBuilder;
use super::hook_runner::HookRunner;
use super::model::{Compactor, ModelStream, ReplyFetcher, SideQuestion};
use super::turn::Turn;
use super::turn_context::TurnContext;
use super::{Agent, Profile, Services};

pub struct TurnParts {
    pub cx: Arc<TurnContext>,
    pub hooks: Arc<HookRunner>,
    pub context: Arc<ContextBuilder>,
    pub stream: Arc<ModelStream>,
    pub compactor: Arc<Compactor>,
    pub tools: Arc<ToolRunner>,
    pub side_question: SideQuestion,
    pub turn: Turn,
}

impl TurnParts {
    pub fn new(agent: Agent, services: &Services, profile: &Arc<Profile>) -> Self {
        let Services { config, models, policy, .. } = services;
        let cx = Arc::new(TurnContext::new(agent, services, profile));
        let hooks = Arc::new(HookRunner {
            cx: cx.clone(),
            hooks: services.hooks.clone(),
            policy: policy.clone(),
            agent_type: profile.child.as_ref().map(|child| child.agent_type.clone()),
            stop_blocks: Default::default(),
        });
        let context = Arc::new(ContextBuilder {
            cx: cx.clone(),
            profile: profile.clone(),
            config: config.clone(),
            models: models.clone(),
            clock: services.clock.clone(),
        });
        let stream = Arc::new(ModelStream::new(cx.clone(), models.clone()));
        let compactor = Arc::new(Compactor {
            cx: cx.clone(),
            config: config.clone(),
            models: models.clone(),
            jobs: services.jobs.clone(),
            stream: stream.clone(),
            hooks: hooks.clone(),
            context: context.clone(),
        });
        let tools = Arc::new(tool_runner(&cx, &hooks, services));
        let side_question =
            SideQuestion { cx: cx.clone(), models: models.clone(), hooks: hooks.clone(), context: context.clone() };
        let turn = Turn {
            cx: cx.clone(),
            profile: profile.clone(),
            context: context.clone(),
            replies: ReplyFetcher { cx: cx.clone(), stream: stream.clone(), compactor: compactor.clone() },
            tools: tools.clone(),
            overrides: tools.overrides.clone(),
            steps: vec![tools.commands.clone(), hooks.clone()],
        };
        Self { cx, hooks, context, stream, compactor, tools, side_question, turn }
    }
}

fn tool_runner(cx: &Arc<TurnContext>, hooks: &Arc<HookRunner>, services: &Services) -> ToolRunner {
    let prompter = Arc::new(Prompter { cx: cx.clone(), asks: services.asks.clone(), hooks: hooks.clone() });
    let gate = Arc::new(Gate {
        cx: cx.clone(),
        config: services.config.clone(),
        policy: services.policy.clone(),
        hooks: hooks.clone(),
        prompter: prompter.clone(),
        skill_rules: Default::default(),
    });
    let results = Arc::new(ResultWriter { cx: cx.clone(), hooks: hooks.clone() });
    let overrides = Arc::new(Overrides { cx: cx.clone(), gate: gate.clone(), models: services.models.clone() });
    let edits = Arc::new(EditReviewer {
        cx: cx.clone(),
        gate: gate.clone(),
        prompter: prompter.clone(),
        results: results.clone(),
    });
    let commands =
        Arc::new(CommandReviewer { cx: cx.clone(), policy: services.policy.clone(), prompter: prompter.clone() });
    ToolRunner { cx: cx.clone(), hooks: hooks.clone(), prompter, gate, overrides, edits, commands, results }
}
