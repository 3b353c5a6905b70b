//! The tools that an agent has, and those of them that a model is offered.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::tool_search::{self, ToolSearch};
use super::{McpTools, ModelFacts, Tool, catalog};
use crate::config::AidSettings;
use crate::policy::Policy;
use crate::protocol::{EditFormat, ToolCall, ToolKind, ToolRange, ToolSpec};
use crate::session::spec_tokens;

/// The share of the window, in percent, that tool definitions may take.
const WINDOW_SHARE: u64 = 20;

pub struct Toolbox {
    /// The most useful first, since a small window gets only the first ones.
    pub tools: Vec<Arc<dyn Tool>>,
    pub sources: Vec<Arc<dyn ToolSource>>,
    pub mcp: McpTools,
    pub tool_filter: ToolFilter,
    /// A tool that it denies outright is not offered. A call of it still gets the refusal that names the rule.
    pub policy: Arc<Policy>,
    pub aids: AidSettings,
}

/// Whether an agent may have the tool of this name.
pub type ToolFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// Provides tools that can change between turns.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// Called at the start of each turn. The same tools must come in the same order, or the prompt cache is lost.
    async fn offered(&self) -> Vec<Arc<dyn Tool>>;

    /// A tool that can be called although it was not offered.
    fn find(&self, name: &str) -> Option<Arc<dyn Tool>>;
}

/// The tools of one turn. Those that are not offered can still be called by name.
pub struct ToolSet {
    pub specs: Vec<ToolSpec>,
    by_name: HashMap<String, (Arc<dyn Tool>, ToolSpec)>,
    sources: Vec<Arc<dyn ToolSource>>,
    mcp: McpTools,
    tool_filter: ToolFilter,
    /// Whether slips in a call are repaired.
    pub may_repair: bool,
}

impl Toolbox {
    pub async fn offer(&self, model: ModelFacts) -> ToolSet {
        let mut set = ToolSet {
            specs: Vec::new(),
            by_name: HashMap::new(),
            sources: self.sources.clone(),
            mcp: self.mcp.clone(),
            tool_filter: self.tool_filter.clone(),
            may_repair: self.aids.call_repair,
        };
        let mut budget = model.window / 100 * WINDOW_SHARE;
        let mut tools = self.tools.clone();
        for source in &self.sources {
            tools.extend(source.offered().await);
        }
        let edit_format = self.edit_format(&model);
        let may_defer = self.aids.deferred_tools && tool_search::NAMES.iter().all(|name| self.may_offer(name));
        let mut deferred = Vec::new();
        for spec in tools.into_iter().filter_map(|tool| self.admit(tool, &model, &mut set)).collect::<Vec<_>>() {
            let traits = catalog().traits(&spec.name);
            if traits.edit_format.is_some_and(|format| format != edit_format) {
                continue;
            }
            match model.profile.tools {
                _ if traits.kind == ToolKind::Answer => set.offer(spec, &mut budget),
                ToolRange::Essential if traits.is_essential => set.offer(with_required_arguments(spec), &mut budget),
                // It is there only if the user has written skills.
                ToolRange::Essential if spec.name == super::names::SKILL => set.offer(spec, &mut budget),
                ToolRange::Essential => {}
                ToolRange::All if traits.is_deferred && may_defer => deferred.push(spec),
                ToolRange::All => set.offer(spec, &mut budget),
            }
        }
        let (mut tools, needs_search) = self.mcp.offered(budget).await;
        if needs_search || !deferred.is_empty() {
            tools.extend(ToolSearch::with_wrapper(&self.mcp, deferred, needs_search));
        }
        for tool in tools {
            if let Some(spec) = self.admit(tool, &model, &mut set) {
                set.offer(spec, &mut budget);
            }
        }
        set
    }

    /// Makes the tool callable if the agent may have it. Returns its definition if it may be offered too.
    fn admit(&self, tool: Arc<dyn Tool>, model: &ModelFacts, set: &mut ToolSet) -> Option<ToolSpec> {
        let fitting = tool.spec_for(model);
        let spec = fitting.clone().unwrap_or_else(|| tool.spec());
        if !(self.tool_filter)(&spec.name) || set.by_name.contains_key(&spec.name) {
            return None;
        }
        set.by_name.insert(spec.name.clone(), (tool, spec));
        fitting.filter(|spec| !self.policy.denies_tool(&spec.name))
    }

    fn may_offer(&self, name: &str) -> bool {
        (self.tool_filter)(name) && !self.policy.denies_tool(name)
    }

    /// A patch does what the other edit tools do, so it takes their place only for an agent that may have them all.
    fn edit_format(&self, model: &ModelFacts) -> EditFormat {
        let mut edit_tools = catalog().0.iter().filter(|tool| tool.edit_format.is_some());
        match self.aids.apply_patch && edit_tools.all(|tool| self.may_offer(tool.name)) {
            true => model.profile.edit_format,
            false => EditFormat::Replace,
        }
    }
}

/// A small model fills in every argument that it is shown. `offset` stays, since a page ends by naming it.
fn with_required_arguments(mut spec: ToolSpec) -> ToolSpec {
    let required = spec.schema["required"].as_array().cloned().unwrap_or_default();
    if let Some(arguments) = spec.schema["properties"].as_object_mut() {
        arguments.retain(|name, _| name == "offset" || required.iter().any(|it| it == name));
    }
    if let Some((first_sentence, _)) = spec.description.split_once(". ").filter(|_| spec.grammar.is_none()) {
        spec.description = format!("{first_sentence}.");
    }
    spec
}

impl ToolSet {
    fn offer(&mut self, spec: ToolSpec, budget: &mut u64) {
        let tokens = spec_tokens(&spec);
        if tokens <= *budget || catalog().traits(&spec.name).is_essential {
            *budget = budget.saturating_sub(tokens);
            self.specs.push(spec);
        }
    }

    /// The call that hooks, the gate and the tool see: the inner one if `call` is a wrapper, under the tool's own name.
    pub fn unwrap_call(&self, call: &ToolCall) -> ToolCall {
        let inner = tool_search::forwarded(call).filter(|inner| self.find(&inner.name).is_some());
        let mut call = inner.unwrap_or_else(|| call.clone());
        if self.may_repair && !self.by_name.contains_key(&*call.name) {
            let real = self.by_name.keys().find(|name| name.eq_ignore_ascii_case(&call.name) && catalog().has(name));
            call.name = real.map_or(call.name, |real| real.as_str().into());
        }
        call
    }

    pub fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        let late = || self.sources.iter().find_map(|source| source.find(name)).or_else(|| self.mcp.find(name));
        self.by_name.get(name).map(|(tool, _)| tool.clone()).or_else(|| late().filter(|_| (self.tool_filter)(name)))
    }

    /// With all of the tool's arguments, whichever the model was shown.
    pub fn spec(&self, name: &str) -> Option<Cow<'_, ToolSpec>> {
        let known = self.by_name.get(name).map(|(_, spec)| Cow::Borrowed(spec));
        known.or_else(|| Some(Cow::Owned(self.find(name)?.spec())))
    }
}
