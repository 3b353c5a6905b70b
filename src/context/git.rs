//! What git says of the project. It runs outside the sandbox, so nothing of the repository's own config may run.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::sys::process::Supervised;
use crate::sys::text::one_line;

const TIMEOUT: Duration = Duration::from_secs(1);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_STATUS_LINES: usize = 20;
const MAX_SUBJECT_CHARS: usize = 90;

pub enum GitState {
    NoRepository,
    Unknown,
    /// The output of `git status`.
    Status(String),
}

impl GitState {
    pub async fn of(root: &Path) -> Self {
        if !root.join(".git").exists() {
            return Self::NoRepository;
        }
        timeout(TIMEOUT, git_status(root)).await.ok().flatten().map_or(Self::Unknown, Self::Status)
    }

    /// `when` is such as "now".
    pub fn describe(&self, when: &str) -> String {
        let mut lines = match self {
            Self::NoRepository => return "Not a git repository.".to_owned(),
            Self::Unknown => return "A git repository.".to_owned(),
            Self::Status(status) => status.lines(),
        };
        let branch = format!("Git branch: {}", lines.next().unwrap_or_default().trim_start_matches("## "));
        let changed = lines.by_ref().take(MAX_STATUS_LINES).collect::<Vec<_>>().join("\n");
        match lines.count() {
            0 if changed.is_empty() => format!("{branch}\nNothing uncommitted {when}."),
            0 => format!("{branch}\nUncommitted {when}:\n{changed}"),
            more => format!("{branch}\nUncommitted {when}:\n{changed}\nand {more} more"),
        }
    }
}

/// The hash and subject of each, newest first.
pub async fn commits(root: &Path, count: usize, since: Option<Timestamp>) -> Vec<String> {
    if !root.join(".git").exists() {
        return Vec::new();
    }
    let count = format!("--max-count={count}");
    let since = since.map(|since| format!("--since=@{} +0000", since.as_second()));
    let arguments: Vec<_> =
        ["log", "--no-show-signature", "--format=%h %s", &count].into_iter().chain(since.as_deref()).collect();
    let log = timeout(TIMEOUT, git(root, &arguments)).await.ok().flatten().unwrap_or_default();
    log.lines().map(|line| one_line(line, MAX_SUBJECT_CHARS)).collect()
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
    command.arg("--no-optional-locks").args(arguments).current_dir(root).env("GIT_NO_LAZY_FETCH", "1");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = Supervised::spawn(command).ok()?;
    let mut output = Vec::new();
    process.stdout.take()?.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await.ok()?;
    Some(String::from_utf8_lossy(&output).into_owned())
}
