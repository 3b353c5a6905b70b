//! What one agent's tools can ask of the other agents and of the task board.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::Crew;
use super::report::doing;
use crate::protocol::{AgentId, Task};
use crate::tasks::{Listing, Update};
use crate::team::AgentKinds;
use crate::tools::{Assignment, Call, Outgoing, Output, Team};

pub struct Colleague {
    pub crew: Arc<Crew>,
    pub me: AgentId,
}

impl Colleague {
    async fn crew(&self) -> &Arc<Crew> {
        self.crew.assembled.wait().await;
        &self.crew
    }
}

#[async_trait]
impl Team for Colleague {
    fn kinds(&self) -> &AgentKinds {
        self.crew.spawner.kinds()
    }

    async fn delegate(&self, assignment: Assignment, call: Call) -> Result<Output> {
        self.crew().await.delegate(&self.me, assignment, call).await
    }

    async fn send(&self, message: Outgoing) -> Result<String> {
        self.crew().await.mail.send(&self.me, message).await
    }

    async fn create_task(&self, subject: String, description: String, blocked_by: Vec<String>) -> Result<Task> {
        self.crew().await.board.change_board(move |board| board.create(&subject, &description, &blocked_by)).await
    }

    async fn update_task(&self, id: String, update: Update, call: Call) -> Result<Output> {
        self.crew().await.board.update_task(&self.me, id, update, call).await
    }

    async fn tasks(&self) -> Listing {
        self.crew().await.board.tasks().await
    }

    fn colleagues(&self) -> Vec<String> {
        let agents = self.crew.hub.agents();
        let others = self.crew.members.members().into_iter().filter(|member| *member.name() != self.me);
        others.filter_map(|member| Some(format!("{} ({})", member.name(), doing(agents.get(member.name())?)))).collect()
    }
}
