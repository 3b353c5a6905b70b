//! The clipboard. A terminal never says whether it took a copy, so only a system helper can confirm one.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use base64::Engine;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::sys::clipboard;
use crate::sys::env::Env;
use crate::sys::platform::Platform;

/// Terminals drop longer copies, or print them.
const MAX_TERMINAL_BYTES: usize = 512 << 10;
const HELPER_TIMEOUT: Duration = Duration::from_secs(3);

/// The OSC 52 sequence that asks the terminal to copy, unless the text is too long for one.
pub fn sequence(text: &str) -> Option<String> {
    (text.len() <= MAX_TERMINAL_BYTES)
        .then(|| format!("\x1b]52;c;{}\x07", base64::engine::general_purpose::STANDARD.encode(text)))
}

/// Returns whether a helper has confirmed the copy.
pub async fn copy(text: &str, env: &Env) -> bool {
    // tmux ignores OSC 52 from programs by default, but passes its own buffer on. It cannot confirm that either.
    if env.get("TMUX").is_some() {
        pipe_to(&mut clipboard::helper(&["tmux", "load-buffer", "-w", "-"]), text.as_bytes()).await;
    }
    for (mut helper, input) in clipboard::copiers(text, Platform::of(env), env) {
        if pipe_to(&mut helper, &input).await {
            return true;
        }
    }
    false
}

pub async fn image(env: &Env) -> Result<Vec<u8>> {
    for mut helper in clipboard::image_readers(Platform::of(env), env) {
        if let Ok(Ok(output)) = tokio::time::timeout(HELPER_TIMEOUT, helper.stdin(Stdio::null()).output()).await
            && output.status.success()
            && !output.stdout.is_empty()
        {
            return Ok(output.stdout);
        }
    }
    bail!("Found no image on the clipboard (on Linux that takes wl-paste or xclip). Paste the image's path instead.")
}

async fn pipe_to(helper: &mut Command, input: &[u8]) -> bool {
    let run = async {
        let mut child = helper.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().ok()?;
        child.stdin.take()?.write_all(input).await.ok()?;
        child.wait().await.ok()
    };
    matches!(tokio::time::timeout(HELPER_TIMEOUT, run).await, Ok(Some(status)) if status.success())
}
