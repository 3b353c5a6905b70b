//! What sets one agent apart from another.

use std::sync::{Arc, Mutex};

use super::{ActiveGuards, Agent};
use crate::context::ContextSource;
use crate::lsp::Findings;
use crate::protocol::{AgentId, SkillOverrides};
use crate::sandbox::Runner;
use crate::sys::lock;
use crate::tools::{Checkout, Toolbox};

pub struct Profile {
    pub id: AgentId,
    pub current_checkout: CurrentCheckout,
    pub toolbox: Toolbox,
    pub sources: Vec<Arc<dyn ContextSource>>,
    /// Of its commands.
    pub runner: Arc<dyn Runner>,
    /// Model requests for one prompt.
    pub max_turns: u32,
    /// The errors that its changes have brought, until it is told of them.
    pub findings: Arc<Findings>,
    /// Whether any sub-agent or teammate of the session is at work.
    pub others_are_working: Arc<dyn Fn() -> bool + Send + Sync>,
    /// The session starts in the `review` mode, unless it is told to plan first.
    pub reviews_by_default: bool,
    /// For every agent but the lead.
    pub child: Option<ChildProfile>,
}

pub struct ChildProfile {
    pub parent: Agent,
    pub agent_type: String,
    pub guards: Arc<ActiveGuards>,
    /// Added to the system prompt.
    pub instructions: String,
    /// For one prompt.
    pub max_spend_usd: f64,
    /// Those that are in force from the start of each turn.
    pub skills: Vec<SkillOverrides>,
    pub colour: Option<String>,
}

/// Where an agent works. The host moves it into a worktree and out again between calls.
#[derive(Clone)]
pub struct CurrentCheckout(Arc<Mutex<Checkout>>);

impl CurrentCheckout {
    pub fn new(checkout: Checkout) -> Self {
        Self(Arc::new(Mutex::new(checkout)))
    }

    pub fn get(&self) -> Checkout {
        lock(&self.0).clone()
    }

    pub fn set(&self, checkout: Checkout) {
        *lock(&self.0) = checkout;
    }
}
