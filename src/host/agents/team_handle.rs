//! What one agent's tools can ask of the other agents and of the task board.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::AgentSupervisor;
use super::report::activity_summary;
use crate::protocol::{AgentId, Task};
use crate::tasks::{Listing, Update};
use crate::team::AgentKinds;
use crate::tools::{Call, DelegateRequest, OutgoingMessage, Output, Team};

pub struct TeamHandle {
    pub supervisor: Arc<AgentSupervisor>,
    pub agent: AgentId,
}

impl TeamHandle {
    async fn supervisor(&self) -> &Arc<AgentSupervisor> {
        self.supervisor.started.wait().await;
        &self.supervisor
    }
}

#[async_trait]
impl Team for TeamHandle {
    fn kinds(&self) -> &AgentKinds {
        self.supervisor.spawner.kinds()
    }

    async fn delegate(&self, assignment: DelegateRequest, call: Call) -> Result<Output> {
        self.supervisor().await.delegate(&self.agent, assignment, call).await
    }

    async fn send(&self, message: OutgoingMessage) -> Result<String> {
        self.supervisor().await.mail.send(&self.agent, message).await
    }

    async fn create_task(&self, subject: String, description: String, blocked_by: Vec<String>) -> Result<Task> {
        self.supervisor().await.board.change_board(move |board| board.create(&subject, &description, &blocked_by)).await
    }

    async fn update_task(&self, id: String, update: Update, call: Call) -> Result<Output> {
        self.supervisor().await.board.update_task(&self.agent, id, update, call).await
    }

    async fn tasks(&self) -> Listing {
        self.supervisor().await.board.tasks().await
    }

    fn live_agents(&self) -> Vec<String> {
        let agents = self.supervisor.bus.agents();
        let others = self.supervisor.members.all().into_iter().filter(|member| *member.name() != self.agent);
        others
            .filter_map(|member| Some(format!("{} ({})", member.name(), activity_summary(agents.get(member.name())?))))
            .collect()
    }
}
