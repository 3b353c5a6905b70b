//! Search for the tools that are not offered directly: rarely used ones, and MCP tools when there are too many.
//!
//! Adding a found tool to the request's tools would invalidate the prompt cache and all signed thinking. So its schema
//! is returned as a result, and the model calls it through the `ToolCall` wrapper. The agent unwraps that call first,
//! so hooks, rules and the user see the inner tool under its own name.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Arguments, MAX_RESULT_CHARS, McpTools, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::mcp::Phase;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{self, ToolSpec};
use crate::sys::text;
use crate::tools::Definition;

pub const WRAPPER_NAME: &str = "ToolCall";
pub const NAMES: [&str; 2] = [DEFINITION.traits.name, WRAPPER_NAME];
const MAX_DESCRIBED: usize = 6;
const MAX_NAMES_CHARS: usize = 8_000;
const MAX_QUERY_WORDS: usize = 32;
/// How long a search waits for servers that are still connecting.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub const DEFINITION: Definition =
    Definition { traits: ToolTraits { kind: ToolKind::Search, ..ToolTraits::named("ToolSearch") }, build: |_| None };

pub struct ToolSearch {
    mcp: McpTools,
    deferred: Arc<[ToolSpec]>,
    /// Some tools of servers are not offered directly.
    has_servers: bool,
}

impl ToolSearch {
    pub fn with_wrapper(mcp: &McpTools, deferred: Vec<ToolSpec>, has_servers: bool) -> [Arc<dyn Tool>; 2] {
        [Arc::new(Self { mcp: mcp.clone(), deferred: deferred.into(), has_servers }), Arc::new(CallWrapper)]
    }
}

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    /// Keywords or a tool's name
    query: String,
}

#[async_trait]
impl Tool for ToolSearch {
    fn spec(&self) -> ToolSpec {
        let mut listed: Vec<_> = self.deferred.iter().map(|tool| tool.name.clone()).collect();
        if self.has_servers {
            let started = self.mcp.servers.known().iter().filter(|server| !server.definition.is_untrusted);
            let names = text::one_line(&started.map(|server| server.name()).collect::<Vec<_>>().join(", "), 1_000);
            listed.push(format!("those of the MCP servers {names}"));
        }
        spec_of::<Parameters>(DEFINITION.traits.name, &format!("Finds more tools: {}.", listed.join(", ")))
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { query } = parse_arguments(arguments)?;
        let deferred = self.deferred.clone();
        if !self.has_servers {
            return Ok(Prepared::ready(
                text::one_line(&query, 200),
                answer(&query, &deferred.iter().collect::<Vec<_>>()),
            ));
        }
        let source = self.mcp.clone();
        let paths = scope.paths.clone();
        Ok(Prepared::run(text::one_line(&query, 200), Vec::new(), |_| async move {
            let servers = source.servers.all().await;
            drop(
                tokio::time::timeout(CONNECT_TIMEOUT, join_all(servers.iter().map(|server| server.wait_for_startup())))
                    .await,
            );
            let mut output = answer(&query, &deferred.iter().chain(&source.callable(&paths)).collect::<Vec<_>>());
            for (server, state) in servers.iter().map(|server| (server, server.state())) {
                if !matches!(state.phase, Phase::Ready(_)) {
                    output.text += &format!("\nThe server {} {}.", server.name(), server.describe(&state.phase));
                }
            }
            Ok(output)
        }))
    }
}

/// The best matches in full, then the names of the others; or all names if nothing matches.
fn answer(query: &str, tools: &[&ToolSpec]) -> Output {
    let names = |tools: &[&ToolSpec]| {
        text::one_line(&tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(", "), MAX_NAMES_CHARS)
    };
    let found = ranked(query, tools);
    if found.is_empty() {
        return Output::new("no tools", format!("Nothing matches. Search for one of these by name: {}", names(tools)));
    }
    let mut text = format!("Run one with {WRAPPER_NAME}.\n");
    for (index, tool) in found.iter().enumerate() {
        let entry = format!("\n{}: {}\nArguments: {}\n", tool.name, tool.description, tool.schema);
        if index == MAX_DESCRIBED || (index > 0 && text.len() + entry.len() > MAX_RESULT_CHARS - MAX_NAMES_CHARS) {
            text += &format!("\nThese match too; search for one by name: {}", names(&found[index..]));
            break;
        }
        text += &entry;
    }
    Output::new(text::counted(found.len(), "tool"), text)
}

/// A word counts for more the fewer tools have it, and for more in a name than in a description.
fn ranked<'a>(query: &str, tools: &[&'a ToolSpec]) -> Vec<&'a ToolSpec> {
    let query = query.trim().to_lowercase();
    let texts: Vec<_> = tools.iter().map(|it| (it.name.to_lowercase(), it.description.to_lowercase())).collect();
    let is_named = |name: &str| name == query || name.ends_with(&format!("__{query}"));
    let mut scores: Vec<_> = texts.iter().map(|(name, _)| if is_named(name) { 1e6 } else { 0.0 }).collect();
    // "a" and "an" are part of most descriptions.
    let is_telling = |word: &&str| word.len() > 2 || **word == query;
    for word in query.split(|c: char| !c.is_alphanumeric()).filter(is_telling).take(MAX_QUERY_WORDS) {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let weight =
            |(name, about): &(String, String)| 2 * u8::from(name.contains(stem)) + u8::from(about.contains(stem));
        let weights: Vec<_> = texts.iter().map(weight).collect();
        let rarity = (tools.len() as f64 / weights.iter().filter(|weight| **weight > 0).count().max(1) as f64).ln_1p();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += rarity * f64::from(weight));
    }
    let mut found: Vec<_> = scores.into_iter().zip(tools).filter(|(score, _)| *score > 0.0).collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().map(|(_, tool)| *tool).collect()
}

/// The `ToolCall` wrapper tool. It runs only when a call could not be unwrapped, to say why.
struct CallWrapper;

#[derive(Deserialize, JsonSchema)]
struct CallParameters {
    name: String,
    #[schemars(with = "Option<Arguments>")]
    arguments: Option<Value>,
}

impl CallParameters {
    /// Some models can only write an object of unknown shape as a string.
    fn open(arguments: &Arguments) -> Result<(String, Arguments)> {
        let Self { name, arguments } = parse_arguments(arguments)?;
        let inner = match arguments {
            None => Ok(Arguments::new()),
            Some(Value::String(written)) => serde_json::from_str(&written),
            Some(value) => serde_json::from_value(value),
        };
        inner.map(|inner| (name, inner)).or_else(|_| bail!("Give `arguments` as a JSON object."))
    }
}

pub fn forwarded(call: &protocol::ToolCall) -> Option<protocol::ToolCall> {
    let (name, input) = (&*call.name == WRAPPER_NAME).then(|| CallParameters::open(&call.input))?.ok()?;
    Some(protocol::ToolCall { name: name.into(), input, ..call.clone() })
}

#[async_trait]
impl Tool for CallWrapper {
    fn spec(&self) -> ToolSpec {
        spec_of::<CallParameters>(WRAPPER_NAME, "Runs a tool that ToolSearch has found.")
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let (name, _) = CallParameters::open(arguments)?;
        bail!("There is no tool {}. Find its full name with ToolSearch.", text::one_line(&name, 100))
    }
}
