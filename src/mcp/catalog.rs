//! A server's tools and prompts. Each item is parsed separately, so that a bad one does not fail the list.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rmcp::model::{ClientRequest, Prompt};
use serde_json::{Value, json};

use super::connection::Client;
use super::oauth::SignInNeeded;
use super::{names, schema};
use crate::protocol::ToolSpec;
use crate::sys::text;

const MAX_PAGES: usize = 2_000;
const MAX_ITEMS: usize = 10_000;
const MAX_DESCRIPTION_BYTES: usize = 2_048;

#[derive(Default)]
pub struct Catalog {
    pub tools: Vec<Arc<RemoteTool>>,
    /// By the name of the slash command.
    pub prompts: Vec<(String, Prompt)>,
    /// What the server wants the model to know.
    pub instructions: Option<String>,
    pub has_resources: bool,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

pub struct RemoteTool {
    /// The name on the server.
    pub remote_name: String,
    /// The name in permission rules.
    pub rule_name: String,
    pub spec: ToolSpec,
}

impl Catalog {
    pub async fn fetch(server: &str, client: &Client) -> Result<Self> {
        let info = client.peer_info().context("it did not say what it offers")?;
        let instructions = info.instructions.as_deref().map(|it| text::head(it, MAX_DESCRIPTION_BYTES).to_owned());
        let mut catalog = Self { instructions: instructions.filter(|it| !it.trim().is_empty()), ..Self::default() };
        catalog.has_resources = info.capabilities.resources.is_some();
        // Some servers have tools without saying so.
        let mut tools = match list(client, "tools/list", "tools").await {
            Err(error) if info.capabilities.tools.is_none() && SignInNeeded::of(&error).is_none() => Vec::new(),
            listed => listed.context("cannot list its tools")?,
        };
        // A stable order keeps the prompt cache valid. Names that are already valid go first, so they win any
        // collision.
        tools
            .sort_by_cached_key(|tool| tool["name"].as_str().map(|name| (names::plain(name) != name, name.to_owned())));
        tools.dedup_by(|a, b| a["name"] == b["name"]);
        let mut taken = HashSet::new();
        for tool in &tools {
            match remote_tool(server, tool, &mut taken) {
                Ok(tool) => catalog.tools.push(Arc::new(tool)),
                Err(error) => catalog.leave_out(&format!("the tool {}", tool["name"]), &error),
            }
        }
        if info.capabilities.prompts.is_some() {
            let listed = list(client, "prompts/list", "prompts").await;
            for prompt in listed.inspect_err(|error| catalog.leave_out("each prompt", error)).unwrap_or_default() {
                match serde_json::from_value::<Prompt>(prompt.clone()) {
                    Ok(it) => catalog.prompts.push((format!("mcp__{server}__{}", names::plain(&it.name)), it)),
                    Err(error) => catalog.leave_out(&format!("the prompt {}", prompt["name"]), &error.into()),
                }
            }
        }
        Ok(catalog)
    }

    fn leave_out(&mut self, what: &str, error: &anyhow::Error) {
        self.problems.push(text::one_line(&format!("{what} is left out: {error}"), 300));
    }
}

fn remote_tool(server: &str, listed: &Value, taken: &mut HashSet<String>) -> Result<RemoteTool> {
    let remote_name = listed["name"].as_str().filter(|name| !name.is_empty()).context("it has no name")?;
    let schema = schema::normalized(&listed["inputSchema"])?;
    let name = names::qualified(server, remote_name, |name| taken.contains(name));
    taken.insert(name.clone());
    let description = [&listed["description"], &listed["title"]].into_iter().filter_map(Value::as_str);
    let description = description.map(str::trim).find(|it| !it.is_empty()).unwrap_or(remote_name);
    let spec = ToolSpec {
        grammar: None,
        name,
        description: text::head(description, MAX_DESCRIPTION_BYTES).to_owned(),
        schema,
    };
    Ok(RemoteTool { remote_name: remote_name.to_owned(), rule_name: names::plain(remote_name), spec })
}

/// `kind` is the field that holds the items.
pub(super) async fn list(client: &Client, method: &str, kind: &str) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    let mut params = json!({});
    let mut cursors = HashSet::new();
    while cursors.len() < MAX_PAGES && items.len() <= MAX_ITEMS {
        let request: ClientRequest = serde_json::from_value(json!({"method": method, "params": params}))?;
        let mut page = serde_json::to_value(client.send_request(request).await?)?;
        items.append(page.get_mut(kind).and_then(Value::as_array_mut).context("its answer holds no list")?);
        match page["nextCursor"].as_str() {
            Some(cursor) if cursors.insert(cursor.to_owned()) => params = json!({"cursor": cursor}),
            // A repeated cursor would loop forever.
            _ => return Ok(items),
        }
    }
    bail!("the list has over {MAX_ITEMS} items or {MAX_PAGES} pages")
}
