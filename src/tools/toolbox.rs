//! The tools that an agent has, and those of them that a model is offered.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::Tool;
use crate::policy::Policy;
use crate::protocol::{ToolCall, ToolSpec};
use crate::session::spec_tokens;

/// The share of the window, in percent, that tool definitions may take.
const WINDOW_SHARE: u64 = 20;

pub struct Toolbox {
    /// The most useful first, since a small window gets only the first ones.
    pub tools: Vec<Arc<dyn Tool>>,
    pub sources: Vec<Arc<dyn ToolSource>>,
    pub tool_filter: ToolFilter,
    /// A tool that it denies outright is not offered. A call of it still gets the refusal that names the rule.
    pub policy: Arc<Policy>,
}

/// Whether an agent may have the tool of this name.
pub type ToolFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// Provides tools that can change between turns, such as those of an MCP server.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// Called at the start of each turn. The same tools must come in the same order, or the prompt cache is lost.
    /// `budget` is how many tokens are left for their definitions.
    async fn offered(&self, budget: u64) -> Vec<Arc<dyn Tool>>;

    /// A tool that can be called although it was not offered.
    fn find(&self, name: &str) -> Option<Arc<dyn Tool>>;

    /// The inner call, if `call` is only a wrapper.
    fn forwarded(&self, _call: &ToolCall) -> Option<ToolCall> {
        None
    }
}

/// The tools of one turn.
pub struct ToolSet {
    pub specs: Arc<[ToolSpec]>,
    by_name: HashMap<String, Arc<dyn Tool>>,
    sources: Vec<Arc<dyn ToolSource>>,
    tool_filter: ToolFilter,
}

impl Toolbox {
    /// `window` is the model's, in tokens.
    pub async fn offer(&self, window: u64) -> ToolSet {
        let mut specs = Vec::new();
        let mut by_name = HashMap::new();
        // Returns the remaining budget.
        let mut take = |tools: Vec<Arc<dyn Tool>>, mut budget: u64| {
            for tool in tools {
                let spec = tool.spec();
                if !(self.tool_filter)(&spec.name) || by_name.contains_key(&spec.name) {
                    continue;
                }
                by_name.insert(spec.name.clone(), tool);
                if self.policy.denies_tool(&spec.name) {
                    continue;
                }
                let tokens = spec_tokens(&spec);
                if tokens <= budget || super::catalog().traits(&spec.name).is_essential {
                    budget = budget.saturating_sub(tokens);
                    specs.push(spec);
                }
            }
            budget
        };
        let mut budget = take(self.tools.clone(), window / 100 * WINDOW_SHARE);
        for source in &self.sources {
            budget = take(source.offered(budget).await, budget);
        }
        ToolSet { specs: specs.into(), by_name, sources: self.sources.clone(), tool_filter: self.tool_filter.clone() }
    }
}

impl ToolSet {
    /// The call that hooks, the gate and the tool see: the inner one if `call` is a wrapper.
    pub fn unwrap_call(&self, call: &ToolCall) -> ToolCall {
        self.sources.iter().find_map(|source| source.forwarded(call)).unwrap_or_else(|| call.clone())
    }

    pub fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        let late = || self.sources.iter().find_map(|source| source.find(name)).filter(|_| (self.tool_filter)(name));
        self.by_name.get(name).cloned().or_else(late)
    }
}
