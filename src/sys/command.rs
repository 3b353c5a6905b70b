//! Running a short command of the user's for what it prints.

use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::env::Env;
use super::process::Supervised;
use super::text;

/// For each stream. A command that prints more finds its pipe closed.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub fn in_shell(script: &str, env: &Env) -> Command {
    let shell = if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let mut command = Command::new(shell);
    command.args(["-c", script]).env_clear().envs(env.iter());
    command
}

/// Ends all that it started, also when it is dropped.
pub async fn output(mut command: Command, input: &str, limit: Duration) -> Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = Supervised::spawn(command).context("it cannot be run")?;
    let stdin = child.stdin.take();
    let feeding = async {
        if let Some(mut stdin) = stdin {
            // It need not read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let stdout = read(child.stdout.take());
    let stderr = read(child.stderr.take());
    let ending = async {
        let status = child.wait().await;
        // What it left running would hold the pipes open.
        child.kill().await;
        status
    };
    let ended = tokio::time::timeout(limit, async { tokio::join!(feeding, stdout, stderr, ending) }).await;
    let ((), stdout, stderr, status) =
        ended.ok().with_context(|| format!("it did not end in {} s", limit.as_secs()))?;
    Ok(Output { status: status?, stdout, stderr })
}

/// What it printed, if it succeeded. The error quotes the end of its standard error.
pub async fn output_text(command: Command, input: &str, limit: Duration) -> Result<String> {
    let Output { status, stdout, stderr } = output(command, input, limit).await?;
    let said = text::one_line(text::tail(String::from_utf8_lossy(&stderr).trim(), 300), 300);
    ensure!(status.success(), "it failed ({status}){}{said}", if said.is_empty() { "" } else { ": " });
    Ok(String::from_utf8_lossy(&stdout).into_owned())
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        let _ = stream.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    }
    bytes
}
