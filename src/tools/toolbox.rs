//! The tools that an agent has, and those of them that a model is offered.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::Tool;
use crate::protocol::ToolSpec;
use crate::session::spec_tokens;

/// Offered however small the window is.
const ESSENTIAL: [&str; 6] = ["Bash", "Read", "Write", "Edit", "Grep", "Glob"];
/// The share of the window, in percent, that tool definitions may take.
const WINDOW_SHARE: u64 = 20;

pub struct Toolbox {
    /// The most useful first, since a small window gets only the first ones.
    pub tools: Vec<Arc<dyn Tool>>,
    pub sources: Vec<Arc<dyn ToolSource>>,
    /// Whether the agent may have the tool of this name.
    pub admits: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

/// Tools that come and go, such as those of a server.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// Asked at the start of each turn. The same tools must come in the same order, or the prompt cache is lost.
    async fn offered(&self) -> Vec<Arc<dyn Tool>>;

    /// A tool that can be called although it was not offered.
    fn find(&self, name: &str) -> Option<Arc<dyn Tool>>;
}

/// The tools of one turn.
pub struct ToolSet {
    pub specs: Arc<[ToolSpec]>,
    by_name: HashMap<String, Arc<dyn Tool>>,
    sources: Vec<Arc<dyn ToolSource>>,
    admits: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Toolbox {
    /// `window` is the model's, in tokens.
    pub async fn offer(&self, window: u64) -> ToolSet {
        let mut tools = self.tools.clone();
        for source in &self.sources {
            tools.extend(source.offered().await);
        }
        let mut room = window / 100 * WINDOW_SHARE;
        let (mut specs, mut by_name) = (Vec::new(), HashMap::new());
        for tool in tools {
            let spec = tool.spec();
            if !(self.admits)(&spec.name) || by_name.contains_key(&spec.name) {
                continue;
            }
            by_name.insert(spec.name.clone(), tool);
            let tokens = spec_tokens(&spec);
            if tokens <= room || ESSENTIAL.contains(&spec.name.as_str()) {
                room = room.saturating_sub(tokens);
                specs.push(spec);
            }
        }
        ToolSet { specs: specs.into(), by_name, sources: self.sources.clone(), admits: self.admits.clone() }
    }
}

impl ToolSet {
    pub fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        let late = || self.sources.iter().find_map(|source| source.find(name)).filter(|_| (self.admits)(name));
        self.by_name.get(name).cloned().or_else(late)
    }
}
