//! What an agent is given: its tools and its sources of context. A feature joins the agent here.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::crew::{Colleague, Crew};
use super::project::Project;
use super::restore::RestoreNews;
use crate::agent::{Child, Profile, Seat};
use crate::context::{ContextSource, Reminders};
use crate::policy::Policy;
use crate::protocol::{AgentId, ToolSpec};
use crate::sandbox::Runner;
use crate::sys::http::Http;
use crate::sys::lock;
use crate::tools::{self, Admits, Arguments, Jobs, Prepared, Scope, Team, Tool, ToolSource, Toolbox};
use crate::workspace::Checkpoints;

pub struct Outfit {
    pub id: AgentId,
    pub seat: Seat,
    pub runner: Arc<dyn Runner>,
    pub admits: Admits,
    pub max_turns: u32,
    pub child: Option<Child>,
}

impl Project {
    pub(super) fn outfit(
        &self,
        crew: &Arc<Crew>,
        Outfit { id, seat, runner, admits, max_turns, child }: Outfit,
    ) -> Profile {
        let (confinement, jobs) = (runner.confinement(), crew.services.jobs.clone());
        let bash = SeatedBash {
            agent: id.clone(),
            runner,
            jobs: jobs.clone(),
            policy: self.policy.clone(),
            env_file: crew.services.folder.env_file(),
            seat: seat.clone(),
            current: Mutex::default(),
        };
        let tools = self.tools(Arc::new(bash), jobs, Arc::new(Colleague { crew: crew.clone(), me: id.clone() }));
        let toolbox =
            Toolbox { tools, sources: self.tool_sources(admits.clone()), admits, policy: self.policy.clone() };
        let sources = self.sources(crew, &seat.get().checkpoints);
        Profile { sources, id, seat, toolbox, confinement, max_turns, child }
    }

    pub(super) fn enabled_tools(&self) -> Admits {
        let disabled = self.config.settings.tools.disabled.clone();
        // As in rules, `mcp__server` and `mcp__server__*` stand for all the tools of that server.
        let covers = |off: &str, name: &str| {
            let rest = name.strip_prefix(off.trim_end_matches("__*"));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        };
        Arc::new(move |name| !disabled.iter().any(|off| covers(off, name)))
    }

    fn tools(&self, bash: Arc<dyn Tool>, jobs: Arc<Jobs>, team: Arc<dyn Team>) -> Vec<Arc<dyn Tool>> {
        vec![
            bash,
            Arc::new(tools::Read),
            Arc::new(tools::Write),
            Arc::new(tools::Edit),
            Arc::new(tools::Grep::new(self.policy.clone())),
            Arc::new(tools::Glob::new(self.policy.clone())),
            Arc::new(tools::TodoWrite),
            Arc::new(tools::ExitPlanMode),
            Arc::new(tools::Job::new(jobs.clone())),
            Arc::new(tools::AskUserQuestion),
            Arc::new(tools::WebFetch {
                http: Arc::new(Http::new(self.config.env.clone())),
                policy: self.policy.clone(),
            }),
            Arc::new(tools::Agent(team.clone())),
            Arc::new(tools::Calculate),
            Arc::new(tools::CurrentTime::new(self.clock.clone())),
            Arc::new(tools::WordCount),
            Arc::new(tools::Introspect { jobs, team: team.clone() }),
            Arc::new(tools::TaskCreate(team.clone())),
            Arc::new(tools::TaskUpdate(team.clone())),
            Arc::new(tools::TaskList(team.clone())),
            Arc::new(tools::SendMessage(team)),
        ]
    }

    fn tool_sources(&self, admits: Admits) -> Vec<Arc<dyn ToolSource>> {
        let mcp = tools::McpTools { servers: self.knowledge.servers.clone(), policy: self.policy.clone(), admits };
        vec![self.memory.clone(), self.knowledge.clone(), Arc::new(mcp)]
    }

    fn sources(&self, crew: &Crew, checkpoints: &Arc<Checkpoints>) -> Vec<Arc<dyn ContextSource>> {
        vec![
            self.knowledge.instructions.clone(),
            self.knowledge.clone(),
            Arc::new(RestoreNews { checkpoints: checkpoints.clone(), folder: crew.services.folder.clone() }),
            Arc::new(Reminders { clock: self.clock.clone(), todos: self.config.settings.context.todo_reminder }),
        ]
    }
}

/// A shell that starts afresh when its agent moves into a worktree or out of one, so that it cannot stay behind.
struct SeatedBash {
    agent: AgentId,
    runner: Arc<dyn Runner>,
    jobs: Arc<Jobs>,
    policy: Arc<Policy>,
    env_file: PathBuf,
    seat: Seat,
    current: Mutex<Option<(PathBuf, tools::Bash)>>,
}

impl SeatedBash {
    fn bash(&self) -> tools::Bash {
        let (site, mut current) = (self.seat.get(), lock(&self.current));
        current.take_if(|(root, _)| *root != site.places.root);
        let fresh = || {
            (
                site.places.root.clone(),
                tools::Bash::new(
                    self.agent.clone(),
                    self.runner.clone(),
                    self.jobs.clone(),
                    site.checkpoints.clone(),
                    self.policy.clone(),
                    self.env_file.clone(),
                ),
            )
        };
        current.get_or_insert_with(fresh).1.clone()
    }
}

#[async_trait]
impl Tool for SeatedBash {
    fn spec(&self) -> ToolSpec {
        self.bash().spec()
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> anyhow::Result<Prepared> {
        self.bash().prepare(arguments, scope).await
    }
}
