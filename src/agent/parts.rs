//! Wires together the parts that one turn or idle task works with. Nothing of them outlasts it.

use std::sync::Arc;
use std::time::Duration;

use super::answer_check::AnswerCheck;
use super::calls::{CommandReviewer, EditReviewer, Gate, Overrides, Preparer, Prompter, ResultWriter, ToolRunner};
use super::context_builder::ContextBuilder;
use super::goal::GoalCheck;
use super::hook_runner::HookRunner;
use super::model::{Compactor, ModelStream, ReplyFetcher, SideQuestion};
use super::new_errors::ErrorChecker;
use super::step::TurnStep;
use super::test_reminder::TestReminder;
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
            is_attended: services.asks.attended,
            policy: policy.clone(),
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
        let errors = Arc::new(ErrorChecker {
            cx: cx.clone(),
            servers: services.language_servers.clone(),
            findings: profile.findings.clone(),
            written: Default::default(),
        });
        let tools = Arc::new(tool_runner(&cx, &hooks, &errors, services));
        let mut steps: Vec<Arc<dyn TurnStep>> = vec![tools.commands.clone(), errors];
        if profile.child.is_none() {
            if cx.aids.test_reminder {
                steps.push(Arc::new(TestReminder {
                    cx: cx.clone(),
                    config: config.clone(),
                    policy: policy.clone(),
                    runner: tools.clone(),
                    state: Default::default(),
                }));
            }
            steps.push(Arc::new(GoalCheck {
                cx: cx.clone(),
                runner: tools.clone(),
                others_are_working: profile.others_are_working.clone(),
                is_attended: services.asks.attended,
                idle_stops: Default::default(),
                passed: Default::default(),
            }));
        }
        if profile.child.is_none() && config.output_schema.is_some() {
            steps.push(Arc::new(AnswerCheck { cx: cx.clone(), has_answered: false.into(), reminders: 0.into() }));
        }
        steps.push(hooks.clone());
        let side_question =
            SideQuestion { cx: cx.clone(), models: models.clone(), hooks: hooks.clone(), context: context.clone() };
        let turn = Turn {
            cx: cx.clone(),
            profile: profile.clone(),
            context: context.clone(),
            replies: ReplyFetcher { cx: cx.clone(), stream: stream.clone(), compactor: compactor.clone() },
            tools: tools.clone(),
            overrides: tools.overrides.clone(),
            steps,
            max_time: config.settings.max_seconds.map(Duration::from_secs),
        };
        Self { cx, hooks, context, stream, compactor, tools, side_question, turn }
    }
}

fn tool_runner(
    cx: &Arc<TurnContext>,
    hooks: &Arc<HookRunner>,
    errors: &Arc<ErrorChecker>,
    services: &Services,
) -> ToolRunner {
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
    let overrides = Arc::new(Overrides {
        cx: cx.clone(),
        gate: gate.clone(),
        models: services.models.clone(),
        commands: Default::default(),
    });
    let edits = Arc::new(EditReviewer {
        cx: cx.clone(),
        gate: gate.clone(),
        prompter: prompter.clone(),
        results: results.clone(),
        errors: errors.clone(),
    });
    let commands = Arc::new(CommandReviewer {
        cx: cx.clone(),
        policy: services.policy.clone(),
        prompter: prompter.clone(),
        errors: errors.clone(),
    });
    let preparer = Preparer { cx: cx.clone(), hooks: hooks.clone(), gate: gate.clone() };
    ToolRunner { cx: cx.clone(), preparer, prompter, gate, overrides, edits, commands, results }
}
