//! What an agent is given: its tools and its sources of context. A feature joins the agent here.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::agents::{AgentSupervisor, TeamHandle};
use super::extensions::SkillTool;
use super::mentions::{Mentions, ResourceMentions};
use super::project::{Audience, Project};
use super::restore::RestoreContext;
use crate::agent::{ChildProfile, CurrentCheckout, Profile, Services};
use crate::config::AidSettings;
use crate::context::{ContextSource, ModeNote, OutsideChanges, Reminders};
use crate::policy::Policy;
use crate::protocol::{AgentId, Mode, ToolSpec};
use crate::sandbox::Runner;
use crate::sys::lock;
use crate::tools::{
    self, Arguments, Jobs, McpResources, McpTools, Prepared, Scope, Tool, ToolFilter, ToolServices, Toolbox,
};
use crate::workspace::Checkpoints;

pub struct AgentSpec {
    pub id: AgentId,
    pub current_checkout: CurrentCheckout,
    pub runner: Arc<dyn Runner>,
    pub tool_filter: ToolFilter,
    pub max_turns: u32,
    pub is_teammate: bool,
    pub child: Option<ChildProfile>,
}

impl Project {
    pub(super) fn profile_for(
        &self,
        supervisor: &Arc<AgentSupervisor>,
        services: &Services,
        AgentSpec { id, current_checkout, runner, tool_filter, max_turns, is_teammate, child }: AgentSpec,
    ) -> Profile {
        let jobs = services.jobs.clone();
        let bash = CheckoutBash {
            agent: id.clone(),
            runner: runner.clone(),
            jobs: jobs.clone(),
            policy: self.policy.clone(),
            env_file: services.folder.env_file(),
            current_checkout: current_checkout.clone(),
            current: Mutex::default(),
        };
        let team = Arc::new(TeamHandle { supervisor: supervisor.clone(), agent: id.clone() });
        let tools = tools::built_in(&ToolServices {
            config: self.config.clone(),
            models: self.models.clone(),
            language_servers: self.language_servers.clone(),
            clock: self.clock.clone(),
            policy: self.policy.clone(),
            jobs,
            team: team.clone(),
            shell: Arc::new(bash),
        });
        let aids = self.config.settings.aids;
        let toolbox = Toolbox {
            tools,
            sources: vec![
                self.memory.clone(),
                Arc::new(SkillTool { extensions: self.extensions.clone(), team }),
                Arc::new(McpResources(self.extensions.servers.clone())),
            ],
            mcp: McpTools {
                servers: self.extensions.servers.clone(),
                policy: self.policy.clone(),
                tool_filter: tool_filter.clone(),
            },
            // A teammate uses the tools for tasks and mail all the time.
            aids: AidSettings { deferred_tools: aids.deferred_tools && !is_teammate, ..aids },
            tool_filter,
            policy: self.policy.clone(),
        };
        let sources = self.sources(services, &current_checkout.get().checkpoints);
        let reviews_by_default = match self.config.settings.permissions.mode {
            None | Some(Mode::Plan) => self.audience == Audience::Person && self.interface_mode() == Mode::Review,
            Some(mode) => mode == Mode::Review,
        };
        Profile {
            reviews_by_default,
            sources,
            id,
            current_checkout,
            toolbox,
            runner,
            max_turns,
            findings: Arc::default(),
            others_are_working: supervisor.members.activity_probe(),
            child,
        }
    }

    pub(super) fn enabled_tools(&self) -> ToolFilter {
        let disabled = self.config.settings.tools.disabled.clone();
        // As in rules, `mcp__server` and `mcp__server__*` stand for all the tools of that server.
        let covers = |off: &str, name: &str| {
            let rest = name.strip_prefix(off.trim_end_matches("__*"));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        };
        Arc::new(move |name| !disabled.iter().any(|off| covers(off, name)))
    }

    fn sources(&self, services: &Services, checkpoints: &Arc<Checkpoints>) -> Vec<Arc<dyn ContextSource>> {
        let aids = self.config.settings.aids;
        let mut sources: Vec<Arc<dyn ContextSource>> = vec![
            self.extensions.instructions.clone(),
            self.extensions.clone(),
            Arc::new(Mentions),
            Arc::new(ResourceMentions(self.extensions.servers.clone())),
            Arc::new(RestoreContext { checkpoints: checkpoints.clone(), folder: services.folder.clone() }),
            Arc::new(Reminders { clock: self.clock.clone(), todos: self.config.settings.context.todo_reminder }),
        ];
        if aids.mode_note {
            sources.push(Arc::new(ModeNote { is_attended: services.asks.attended }));
        }
        if aids.change_notes {
            sources.push(Arc::new(OutsideChanges { opened_at: self.clock.timestamp() }));
        }
        sources
    }
}

/// A shell that starts afresh when its agent moves into a worktree or out of one, so that it cannot stay behind.
struct CheckoutBash {
    agent: AgentId,
    runner: Arc<dyn Runner>,
    jobs: Arc<Jobs>,
    policy: Arc<Policy>,
    env_file: PathBuf,
    current_checkout: CurrentCheckout,
    current: Mutex<Option<(PathBuf, tools::Bash)>>,
}

impl CheckoutBash {
    fn bash(&self) -> tools::Bash {
        let checkout = self.current_checkout.get();
        let mut current = lock(&self.current);
        current.take_if(|(root, _)| *root != checkout.paths.root);
        let fresh = || {
            (
                checkout.paths.root.clone(),
                tools::Bash::new(
                    self.agent.clone(),
                    self.runner.clone(),
                    self.jobs.clone(),
                    checkout.checkpoints.clone(),
                    self.policy.clone(),
                    self.env_file.clone(),
                ),
            )
        };
        current.get_or_insert_with(fresh).1.clone()
    }
}

#[async_trait]
impl Tool for CheckoutBash {
    fn spec(&self) -> ToolSpec {
        self.bash().spec()
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> anyhow::Result<Prepared> {
        self.bash().prepare(arguments, scope).await
    }
}
