//! Runs the user's command for the status line, with the input that Claude Code gives one.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::session::Session;
use crate::protocol::AgentId;
use crate::sys::command;

const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn run(session: &Session) -> Result<String> {
    let config = &session.project.config;
    let Some(script) = &config.settings.ui.status_line else { return Ok(String::new()) };
    let status = session.lead.status();
    let cwd = config.paths.cwd.to_string_lossy();
    let root = config.paths.root.to_string_lossy();
    let used = (status.context_used.saturating_mul(100) / status.context_window.max(1)).min(100);
    let input = json!({
        "session_id": session.id(),
        "transcript_path": session.services.folder.log(&AgentId::lead()).to_string_lossy(),
        "cwd": cwd,
        "version": env!("CARGO_PKG_VERSION"),
        "model": { "id": status.model.id(), "display_name": status.model.id() },
        "workspace": { "current_dir": cwd, "project_dir": root },
        "output_style": { "name": config.settings.output_style.as_deref().unwrap_or("default") },
        "cost": { "total_cost_usd": status.spend.priced_usd },
        "context_window": {
            "context_window_size": status.context_window,
            "used_percentage": used,
            "remaining_percentage": 100 - used,
            "total_input_tokens": status.spend.usage.prompt(),
            "total_output_tokens": status.spend.usage.output,
        },
        "exceeds_200k_tokens": status.context_used > 200_000,
    });
    let mut process = command::in_shell(script, &config.env);
    process.current_dir(&config.paths.cwd).env("CLAUDE_PROJECT_DIR", &config.paths.root);
    let printed =
        command::output_text(process, &format!("{input}\n"), TIMEOUT).await.context("The status line's command")?;
    Ok(session.services.redactor.redact(&printed).into_owned())
}
