//! What the tools for agents, messages and tasks need from the host.

use anyhow::Result;
use async_trait::async_trait;

use super::{Call, Output};
use crate::protocol::{ApprovalSubject, SkillOverrides, Task};
use crate::tasks::{Listing, Update};
use crate::team::AgentKinds;

/// One agent's access to the other agents and the task board.
#[async_trait]
pub trait Team: Send + Sync {
    fn kinds(&self) -> &AgentKinds;

    /// Starts an agent, and waits for its summary unless it is to work in the background.
    async fn delegate(&self, assignment: DelegateRequest, call: Call) -> Result<Output>;

    /// Returns what to tell the sender.
    async fn send(&self, message: OutgoingMessage) -> Result<String>;

    async fn create_task(&self, subject: String, description: String, blocked_by: Vec<String>) -> Result<Task>;

    /// Starting or completing a task may move the agent into a worktree, or bring its work back from one.
    async fn update_task(&self, id: String, update: Update, call: Call) -> Result<Output>;

    async fn tasks(&self) -> Listing;

    /// The agents that are alive, a line each.
    fn live_agents(&self) -> Vec<String>;
}

#[derive(Default)]
pub struct DelegateRequest {
    pub prompt: String,
    pub agent_type: String,
    pub role: Option<String>,
    /// Makes it a teammate.
    pub name: Option<String>,
    pub in_background: bool,
    pub isolated: bool,
    pub needs_plan: bool,
    pub model: Option<String>,
    /// The sub-agent that is to go on from its log.
    pub resume: Option<String>,
    /// Set if the prompt is a skill's.
    pub skill: Option<SkillOverrides>,
}

pub enum OutgoingMessage {
    Message { to: String, text: String },
    Broadcast { text: String },
    Request { to: String, matter: ApprovalSubject, text: String },
    Response { request_id: String, approve: bool, text: String },
}
