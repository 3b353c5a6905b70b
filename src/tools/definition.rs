//! How a built-in tool is registered.

use std::sync::{Arc, LazyLock};

use super::{BUILT_IN, Jobs, Team, Tool};
use crate::config::Config;
use crate::lsp::LanguageServers;
use crate::policy::Policy;
use crate::protocol::{ToolCatalog, ToolTraits};
use crate::provider::Models;
use crate::sys::clock::Clock;

pub struct Definition {
    pub traits: ToolTraits,
    /// Returns `None` for a tool that a [`ToolSource`](super::ToolSource) provides.
    pub build: fn(&ToolServices) -> Option<Arc<dyn Tool>>,
}

/// What the tools of one agent are built from.
pub struct ToolServices {
    pub config: Arc<Config>,
    pub models: Arc<Models>,
    pub language_servers: Arc<LanguageServers>,
    pub clock: Clock,
    pub policy: Arc<Policy>,
    pub jobs: Arc<Jobs>,
    pub team: Arc<dyn Team>,
    /// The host builds it, since it follows the agent into a worktree.
    pub shell: Arc<dyn Tool>,
}

pub fn built_in(services: &ToolServices) -> Vec<Arc<dyn Tool>> {
    BUILT_IN.iter().filter_map(|tool| (tool.build)(services)).collect()
}

pub fn catalog() -> ToolCatalog {
    static TRAITS: LazyLock<Vec<ToolTraits>> = LazyLock::new(|| BUILT_IN.iter().map(|tool| tool.traits).collect());
    ToolCatalog(&TRAITS)
}
