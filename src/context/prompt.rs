//! The system prompt: the rules, then where and when the agent is working.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use crate::config::{Paths, Settings};
use crate::sys::clock::Clock;
use crate::sys::process::Supervised;

const RULES: &str = include_str!("../../assets/prompts/system.md");
const GIT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_GIT_BYTES: u64 = 1 << 20;
const MAX_GIT_LINES: usize = 20;

/// Returns `current` if it has the same rules and folders, since a new date alone is not worth losing the cache.
pub async fn system_prompt(
    current: &Arc<str>,
    settings: &Settings,
    agent_prompt: Option<&str>,
    paths: &Paths,
    clock: &Clock,
) -> Arc<str> {
    let mut text = settings.system_prompt.as_deref().unwrap_or(RULES).trim_end().to_owned();
    for more in settings.append_system_prompt.as_deref().into_iter().chain(agent_prompt) {
        text += &format!("\n\n{}", more.trim_end());
    }
    text += &format!("\n\nWorking directory: {}\n", paths.cwd.display());
    for folder in &paths.extra {
        text += &format!("Also in the workspace: {}\n", folder.display());
    }
    text += &format!("Platform: {} {}\n", std::env::consts::OS, std::env::consts::ARCH);
    if current.starts_with(&text) {
        return current.clone();
    }
    text += &format!("Date: {}\n", clock.now().date());
    text += &git_state(&paths.root).await;
    text.into()
}

async fn git_state(root: &Path) -> String {
    if !root.join(".git").exists() {
        return "Not a git repository.".to_owned();
    }
    let Ok(Some(status)) = tokio::time::timeout(GIT_TIMEOUT, git_status(root)).await else {
        return "A git repository.".to_owned();
    };
    let mut lines = status.lines();
    let mut text = format!("Git branch: {}\n", lines.next().unwrap_or_default().trim_start_matches("## "));
    let changed: Vec<_> = lines.by_ref().take(MAX_GIT_LINES).collect();
    if changed.is_empty() {
        return text + "The work tree was clean at the start.";
    }
    text += &format!("Uncommitted at the start:\n{}", changed.join("\n"));
    match lines.count() {
        0 => text,
        more => format!("{text}\nand {more} more"),
    }
}

/// `git status` runs any filters and fsmonitor in the repository's own config, which the user has not approved.
async fn git_status(root: &Path) -> Option<String> {
    let scopes = git(root, &["config", "--show-scope", "--name-only", "--get-regexp", r"^filter\."]).await?;
    if scopes.lines().any(|line| !line.starts_with("global") && !line.starts_with("system")) {
        return None;
    }
    let status = ["-c", "core.fsmonitor=false", "status", "--porcelain", "--branch", "--ignore-submodules"];
    git(root, &status).await.filter(|status| !status.is_empty())
}

async fn git(root: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = tokio::process::Command::new("git");
    command.arg("--no-optional-locks").args(arguments).current_dir(root);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = Supervised::spawn(command).ok()?;
    let mut output = Vec::new();
    process.stdout.take()?.take(MAX_GIT_BYTES).read_to_end(&mut output).await.ok()?;
    Some(String::from_utf8_lossy(&output).into_owned())
}
