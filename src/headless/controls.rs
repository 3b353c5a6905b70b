//! Answers a program's control requests.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::client::Client;
use crate::protocol::{
    AgentId, Inventory, Mode, ModelChoice, ModelName, Request, Restore, RestorePlan, RowAction, Seq, Status,
};

pub struct Controls<'a> {
    pub client: &'a Client,
    pub status: Option<&'a Status>,
    /// The one that the session started with.
    pub first_model: Option<&'a ModelName>,
    /// The turn of each prompt, by its uuid.
    pub turns: &'a HashMap<String, Seq>,
}

impl Controls<'_> {
    pub async fn answer(&self, request: &Value) -> Result<Value> {
        let text = |field: &str| {
            request[field].as_str().map(str::to_owned).with_context(|| format!("`{field}` is needed, as text"))
        };
        let action = match text("subtype")?.as_str() {
            "initialize" => bail!("`initialize` must be the first message"),
            "interrupt" => Request::Interrupt { agent: AgentId::lead() },
            "set_model" => {
                let named = text("model").ok().filter(|model| model != "default");
                Request::SetModel(named.or(self.first_model.map(ToString::to_string)).context("`model` is needed")?)
            }
            "set_permission_mode" => {
                let modes = Mode::ALL.map(Mode::name).join(", ");
                Request::SetMode(
                    serde_json::from_value(request["mode"].clone())
                        .ok()
                        .with_context(|| format!("`mode` is one of {modes}"))?,
                )
            }
            "mcp_reconnect" => {
                Request::RowAction { act: RowAction::ReconnectServer { name: text("serverName")? }, text: None }
            }
            "stop_task" => Request::RowAction { act: RowAction::StopJob { id: text("task_id")? }, text: None },
            "mcp_status" => return self.servers().await,
            // A notification from one of the program's own servers.
            "mcp_message" => return Ok(json!({})),
            "get_context_usage" => return self.context_usage(),
            "rewind_files" => return self.rewind(&text("user_message_id")?, request["dry_run"] == true).await,
            other => bail!("longrein has no control request `{other}`"),
        };
        self.client.request(action).await?;
        Ok(json!({}))
    }

    pub async fn initialize(&self) -> Result<Value> {
        let inventory: Box<Inventory> = self.client.call(Request::Inventory).await?;
        let models: Vec<ModelChoice> = self.client.call(Request::Models).await?;
        let commands = inventory.commands.iter().map(|it| {
            json!({ "name": it.name, "description": it.description, "argumentHint": it.argument_hint.as_deref().unwrap_or_default() })
        });
        let agents =
            inventory.agents.iter().map(|(name, description)| json!({ "name": name, "description": description }));
        let models = models
            .iter()
            .filter(|it| it.ready)
            .map(|it| json!({ "value": it.name, "displayName": it.name.id(), "description": it.note }));
        let style = inventory.output_style.as_deref().unwrap_or("default");
        Ok(json!({
            "commands": commands.collect::<Vec<_>>(),
            "agents": agents.collect::<Vec<_>>(),
            "models": models.collect::<Vec<_>>(),
            "output_style": style,
            "available_output_styles": [style],
            "account": {},
            "hooks_applied": true,
            "hook_on_failure_supported": true,
            "plugins_applied": true,
            "settings_applied": true,
            "mcp_servers_applied": true,
        }))
    }

    async fn servers(&self) -> Result<Value> {
        let inventory: Box<Inventory> = self.client.call(Request::Inventory).await?;
        let servers = inventory.servers.iter().map(|server| {
            let lead = format!("mcp__{}__", server.name);
            let tools: Vec<_> =
                server.tools.iter().map(|name| json!({ "name": name.strip_prefix(&lead).unwrap_or(name) })).collect();
            json!({ "name": server.name, "status": server.status, "tools": tools })
        });
        Ok(json!({ "mcpServers": servers.collect::<Vec<_>>() }))
    }

    fn context_usage(&self) -> Result<Value> {
        let Status { context_used: used, context_window: window, model, .. } =
            self.status.context("there is no status yet")?;
        let category = |name, tokens: u64, kind| json!({ "name": name, "tokens": tokens, "kind": kind, "color": "" });
        Ok(json!({
            "categories": [category("In use", *used, "used"), category("Free space", window.saturating_sub(*used), "free")],
            "totalTokens": used,
            "maxTokens": window,
            "rawMaxTokens": window,
            "percentage": used.saturating_mul(100) / window.max(&1),
            "model": model,
            "gridRows": [],
            "memoryFiles": [],
            "mcpTools": [],
            "agents": [],
        }))
    }

    /// Files that undo would not select by itself stay, and are an error, so that nobody takes the result for whole.
    async fn rewind(&self, prompt: &str, is_dry_run: bool) -> Result<Value> {
        let turn = *self.turns.get(prompt).context("no prompt of this run has that uuid")?;
        let restore = Restore::Since { turn };
        let plan: RestorePlan = self.client.call(Request::PlanRestore(restore.clone())).await?;
        let obstacles = plan.files.iter().filter_map(|file| {
            Some(format!("{}: {}", file.diff.path, file.conflict.as_ref().or(file.unselected.as_ref())?))
        });
        let obstacles: Vec<_> = obstacles.chain(plan.other_branch.clone()).chain(plan.not_covered.clone()).collect();
        let paths: Vec<_> = plan.files.iter().map(|file| &file.diff.path).collect();
        match (obstacles.is_empty(), is_dry_run) {
            (false, true) => return Ok(json!({ "canRewind": false, "error": obstacles.join("; ") })),
            (false, false) => bail!("nothing was rewound; `longrein undo` can take a part. {}", obstacles.join("; ")),
            (true, false) if !paths.is_empty() => {
                drop(self.client.request(Request::Restore { restore, leave_out: Vec::new() }).await?)
            }
            (true, _) => {}
        }
        Ok(json!({ "canRewind": true, "filesChanged": paths }))
    }
}
