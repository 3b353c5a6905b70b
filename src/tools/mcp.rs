//! The tools of MCP servers, as tools like any other.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use base64::Engine;

use super::{Action, Arguments, Call, Output, Prepared, Scope, Tool, ToolContext, ToolFilter, Work};
use crate::config::Paths;
use crate::mcp::{Asker, Content, Phase, RemoteTool, Server, Servers};
use crate::policy::{PermissionRequest, Permit, Policy, Verdict};
use crate::protocol::{Answer, Confinement, Effect, Image, Mode, Outcome, Preview, Question, ToolSpec};
use crate::session::spec_tokens;
use crate::sys::{self, text};
use crate::workspace;

/// Up to this size, all tools are offered directly. Past it the model finds them by search.
const MAX_DIRECT_TOOLS: usize = 64;
const MAX_DIRECT_TOKENS: u64 = 10_000;
const MAX_IMAGES: usize = 8;

#[derive(Clone)]
pub struct McpTools {
    pub servers: Arc<Servers>,
    pub policy: Arc<Policy>,
    pub tool_filter: ToolFilter,
}

impl McpTools {
    /// Those that this agent has and that no rule denies. Telling the model of any other would only waste its steps.
    pub(super) fn callable(&self, paths: &Paths) -> Vec<ToolSpec> {
        let is_denied = |it: &McpTool| {
            // In this mode only a deny rule refuses a call.
            let mode = Mode::BypassPermissions;
            let confinement = Confinement::None;
            let effects = &[it.effect()];
            let case = PermissionRequest { tool: &it.tool.spec.name, effects, mode, confinement, paths, hook: None };
            matches!(self.policy.judge(&case), Verdict::Deny(_))
        };
        let admitted = McpTool::all(self.servers.known()).filter(|it| (self.tool_filter)(&it.tool.spec.name));
        admitted.filter(|it| !is_denied(it)).map(|it| it.spec()).collect()
    }

    /// The tools to offer directly within `budget` tokens, and whether others have to be found by a search.
    pub(super) async fn offered(&self, budget: u64) -> (Vec<Arc<dyn Tool>>, bool) {
        let servers = self.servers.ready().await;
        let tools: Vec<_> = McpTool::all(servers).collect();
        let tokens: u64 = tools.iter().map(|it| spec_tokens(&it.tool.spec)).sum();
        if tools.len() > MAX_DIRECT_TOOLS || tokens > MAX_DIRECT_TOKENS.min(budget) {
            return (Vec::new(), true);
        }
        // A turn's tools are fixed, so a server that connects late is reached through search.
        let is_one_late = servers.iter().any(|server| matches!(server.state().phase, Phase::Connecting));
        (tools.into_iter().map(|tool| Arc::new(tool) as _).collect(), is_one_late)
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        Some(Arc::new(McpTool::all(self.servers.known()).find(|it| it.tool.spec.name == name)?))
    }
}

#[derive(Clone)]
struct McpTool {
    server: Arc<Server>,
    tool: Arc<RemoteTool>,
}

impl McpTool {
    fn effect(&self) -> Effect {
        Effect::Mcp { server: self.server.name().to_owned(), tool: self.tool.rule_name.clone() }
    }

    fn all(servers: &[Arc<Server>]) -> impl Iterator<Item = Self> {
        servers.iter().flat_map(|server| {
            server.state().catalog.tools.clone().into_iter().map(|tool| Self { server: server.clone(), tool })
        })
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.tool.spec.clone()
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let pairs: Vec<_> = arguments.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        Ok(Prepared {
            title: text::one_line(&pairs.join(", "), 200),
            effects: vec![self.effect()],
            work: Work::Run(Box::new(McpCall { to: self.clone(), arguments: arguments.clone() })),
        })
    }
}

struct McpCall {
    to: McpTool,
    arguments: Arguments,
}

#[async_trait]
impl Action for McpCall {
    fn preview(&self) -> Option<Preview> {
        Some(Preview::Text { text: serde_json::to_string_pretty(&self.arguments).ok()? })
    }

    async fn run(self: Box<Self>, _: Permit, call: Call) -> Result<Output> {
        let calling = self.to.server.call(&self.to.tool, self.arguments, Arc::new(CallAsker(call.context.clone())));
        let Some(content) = call.cancel.run_until_cancelled(calling).await.transpose()? else {
            return Ok(Output::plain(
                Outcome::Interrupted,
                "Interrupted, outcome unknown. The server was told to stop.",
            ));
        };
        let outcome = if content.is_error { Outcome::Failed } else { Outcome::Done };
        let (text, images) = checked_content(content).await;
        Ok(Output { images, ..Output::plain(outcome, text) })
    }
}

struct CallAsker(Arc<dyn ToolContext>);

#[async_trait]
impl Asker for CallAsker {
    async fn ask(&self, question: Question) -> Option<Answer> {
        self.0.ask(question).await
    }
}

/// Text without control sequences, and the pictures that a model service will take.
pub type CheckedContent = (String, Vec<Image>);

pub async fn checked_content(content: Content) -> CheckedContent {
    sys::blocking(move || {
        let mut text = text::sanitize(&content.text).into_owned();
        let mut images = Vec::new();
        for encoded in content.images.iter().take(MAX_IMAGES) {
            let bytes = base64::engine::general_purpose::STANDARD.decode(encoded.trim());
            match bytes.map_err(Into::into).and_then(|bytes| workspace::picture(&bytes)) {
                Ok(image) => images.push(image),
                Err(error) => text += &format!("\n[A picture is left out: {error}]"),
            }
        }
        if content.images.len() > MAX_IMAGES {
            text += &format!("\n[Only the first {MAX_IMAGES} pictures are included.]");
        }
        if text.trim().is_empty() {
            text = if images.is_empty() { "[No content]" } else { "[See the picture]" }.to_owned();
        }
        (text, images)
    })
    .await
}
