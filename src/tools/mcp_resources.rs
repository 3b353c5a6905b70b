//! Listing and reading the resources of MCP servers. They are offered only if a server has any.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Arguments, Definition, Output, Prepared, Scope, Tool, ToolSource, checked_content, parse_arguments, spec_of,
};
use crate::mcp::{Server, Servers};
use crate::protocol::{Effect, Outcome, ToolCall, ToolSpec, ToolTraits};
use crate::sys::text;

pub const LIST: Definition = Definition { traits: ToolTraits::named("ListMcpResourcesTool"), build: |_| None };
pub const READ: Definition = Definition { traits: ToolTraits::named("ReadMcpResourceTool"), build: |_| None };

pub struct McpResources(pub Arc<Servers>);

/// A call that reads a resource in the user's name.
pub fn resource_call(server: &str, uri: &str) -> ToolCall {
    let input = [("server", server), ("uri", uri)].map(|(key, value)| (key.to_owned(), value.into()));
    ToolCall::by_user(READ.traits.name, Arguments::from_iter(input))
}

#[async_trait]
impl ToolSource for McpResources {
    async fn offered(&self) -> Vec<Arc<dyn Tool>> {
        let has_any = self.0.ready().await.iter().any(|server| server.state().catalog.has_resources);
        [LIST, READ].iter().filter(|_| has_any).filter_map(|tool| self.find(tool.traits.name)).collect()
    }

    fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        match name {
            _ if name == LIST.traits.name => Some(Arc::new(List(self.0.clone()))),
            _ if name == READ.traits.name => Some(Arc::new(Read(self.0.clone()))),
            _ => None,
        }
    }
}

struct List(Arc<Servers>);

#[derive(Deserialize, JsonSchema)]
struct ListParameters {
    server: Option<String>,
}

#[async_trait]
impl Tool for List {
    fn spec(&self) -> ToolSpec {
        spec_of::<ListParameters>(LIST.traits.name, "Lists the resources of one MCP server, or of all.")
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let servers = match parse_arguments::<ListParameters>(arguments)?.server.filter(|name| !name.is_empty()) {
            Some(name) => vec![self.0.named(&name).await?.clone()],
            None => self.0.known().iter().filter(|server| server.state().catalog.has_resources).cloned().collect(),
        };
        ensure!(!servers.is_empty(), "No connected MCP server has resources.");
        let title = servers.iter().map(|server| server.name()).collect::<Vec<_>>().join(", ");
        Ok(Prepared::run(title, servers.iter().map(|server| effect(server)).collect(), async move |_| {
            let mut lines = Vec::new();
            for server in &servers {
                match server.resources().await {
                    Ok(resources) => lines.extend(resources.iter().map(|resource| line(server, resource))),
                    Err(error) => lines.push(format!("{error:#}")),
                }
            }
            let listing = if lines.is_empty() { "There are no resources.".to_owned() } else { lines.join("\n") };
            Ok(Output::new(text::counted(lines.len(), "resource"), listing))
        }))
    }
}

fn line(server: &Server, resource: &Value) -> String {
    let facts = ["uri", "uriTemplate", "name", "mimeType", "description"].map(|field| resource[field].as_str());
    text::one_line(
        &format!("{} | {}", server.name(), facts.into_iter().flatten().collect::<Vec<_>>().join(" | ")),
        2_000,
    )
}

struct Read(Arc<Servers>);

#[derive(Deserialize, JsonSchema)]
struct ReadParameters {
    server: String,
    uri: String,
}

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        spec_of::<ReadParameters>(READ.traits.name, "Reads a resource of an MCP server.")
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let ReadParameters { server, uri } = parse_arguments(arguments)?;
        let server = self.0.named(&server).await?.clone();
        Ok(Prepared::run(
            text::one_line(&format!("{}:{uri}", server.name()), 200),
            vec![effect(&server)],
            async move |_| {
                let (text, images) = checked_content(server.read(&uri).await?).await;
                Ok(Output { images, ..Output::plain(Outcome::Done, text) })
            },
        ))
    }
}

fn effect(server: &Server) -> Effect {
    Effect::McpResource { server: server.name().to_owned() }
}
