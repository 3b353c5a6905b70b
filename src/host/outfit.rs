//! What an agent is given: its tools and its sources of context. A feature joins the agent here.

use std::sync::Arc;

use super::project::Project;
use super::restore::RestoreNews;
use crate::agent::{Profile, Services};
use crate::context::{ContextSource, Reminders};
use crate::protocol::AgentId;
use crate::sys::http::Http;
use crate::tools::{self, Tool, ToolSource, Toolbox};
use crate::workspace::Checkpoints;

impl Project {
    pub(super) fn outfit(&self, services: &Services, checkpoints: Arc<Checkpoints>) -> Profile {
        let settings = &self.config.settings;
        let disabled = settings.tools.disabled.clone();
        let admits = Arc::new(move |name: &str| !disabled.iter().any(|off| off == name));
        Profile {
            id: AgentId::lead(),
            places: Arc::new(self.config.places.clone()),
            sources: self.sources(&checkpoints),
            toolbox: Toolbox { tools: self.tools(services, &checkpoints), sources: self.tool_sources(), admits },
            checkpoints,
            max_turns: settings.max_turns,
        }
    }

    fn tools(&self, services: &Services, checkpoints: &Arc<Checkpoints>) -> Vec<Arc<dyn Tool>> {
        vec![
            Arc::new(tools::Bash::new(self.runner.clone(), services.jobs.clone(), checkpoints.clone())),
            Arc::new(tools::Read),
            Arc::new(tools::Write),
            Arc::new(tools::Edit),
            Arc::new(tools::Grep::new(self.policy.clone())),
            Arc::new(tools::Glob::new(self.policy.clone())),
            Arc::new(tools::TodoWrite),
            Arc::new(tools::ExitPlanMode),
            Arc::new(tools::Job::new(services.jobs.clone())),
            Arc::new(tools::AskUserQuestion),
            Arc::new(tools::WebFetch {
                http: Arc::new(Http::new(self.config.env.clone())),
                policy: self.policy.clone(),
            }),
            Arc::new(tools::Calculate),
            Arc::new(tools::CurrentTime::new(self.clock.clone())),
            Arc::new(tools::WordCount),
            Arc::new(tools::Introspect { jobs: services.jobs.clone() }),
        ]
    }

    fn tool_sources(&self) -> Vec<Arc<dyn ToolSource>> {
        vec![self.knowledge.clone(), Arc::new(tools::McpTools(self.knowledge.servers.clone()))]
    }

    fn sources(&self, checkpoints: &Arc<Checkpoints>) -> Vec<Arc<dyn ContextSource>> {
        vec![
            self.knowledge.instructions.clone(),
            self.knowledge.clone(),
            Arc::new(RestoreNews(checkpoints.clone())),
            Arc::new(Reminders { clock: self.clock.clone(), todos: self.config.settings.context.todo_reminder }),
        ]
    }
}
