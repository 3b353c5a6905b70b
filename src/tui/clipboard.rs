//! The clipboard. A terminal never says whether it took a copy, so only a system helper can confirm one.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use base64::Engine;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::sys::env::Env;

/// Terminals drop longer copies, or print them.
const MAX_TERMINAL_BYTES: usize = 512 << 10;
const HELPER_TIMEOUT: Duration = Duration::from_secs(3);

/// Each clipboard program, with the environment variable that must be set for it to work.
const COPIERS: &[(Option<&str>, &[&str])] = &[
    (None, &["pbcopy"]),
    (Some("WAYLAND_DISPLAY"), &["wl-copy"]),
    (Some("DISPLAY"), &["xclip", "-selection", "clipboard"]),
    (Some("DISPLAY"), &["xsel", "--clipboard", "--input"]),
];
const IMAGE_READERS: &[(Option<&str>, &[&str])] = &[
    (None, &["pngpaste", "-"]),
    (Some("WAYLAND_DISPLAY"), &["wl-paste", "--type", "image/png"]),
    (Some("DISPLAY"), &["xclip", "-selection", "clipboard", "-target", "image/png", "-out"]),
];

/// The OSC 52 sequence that asks the terminal to copy, unless the text is too long for one.
pub fn sequence(text: &str) -> Option<String> {
    (text.len() <= MAX_TERMINAL_BYTES)
        .then(|| format!("\x1b]52;c;{}\x07", base64::engine::general_purpose::STANDARD.encode(text)))
}

/// Returns whether a helper has confirmed the copy.
pub async fn copy(text: &str, env: &Env) -> bool {
    // tmux ignores OSC 52 from programs by default, but passes its own buffer on. It cannot confirm that either.
    for mut tmux in helpers(&[(Some("TMUX"), &["tmux", "load-buffer", "-w", "-"])], env) {
        pipe_to(&mut tmux, text).await;
    }
    for mut helper in helpers(COPIERS, env) {
        if pipe_to(&mut helper, text).await {
            return true;
        }
    }
    false
}

pub async fn image(env: &Env) -> Result<Vec<u8>> {
    for mut helper in helpers(IMAGE_READERS, env) {
        if let Ok(Ok(output)) = tokio::time::timeout(HELPER_TIMEOUT, helper.stdin(Stdio::null()).output()).await
            && output.status.success()
            && !output.stdout.is_empty()
        {
            return Ok(output.stdout);
        }
    }
    bail!("Found no image on the clipboard (that takes wl-paste, xclip or pngpaste). Paste the image's path instead.")
}

/// Not supervised: on X11 and Wayland a helper's child holds the copy, and must outlive us.
fn helpers(known: &[(Option<&str>, &[&str])], env: &Env) -> Vec<Command> {
    // Over SSH, the machine's own clipboard is not the user's.
    let usable =
        |needs: Option<&str>| needs.map_or(env.get("SSH_CONNECTION").is_none(), |name| env.get(name).is_some());
    let command = |words: &[&str]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).stderr(Stdio::null()).process_group(0).kill_on_drop(true);
        command
    };
    known.iter().filter(|(needs, _)| usable(*needs)).map(|(_, words)| command(words)).collect()
}

async fn pipe_to(helper: &mut Command, text: &str) -> bool {
    let run = async {
        let mut child = helper.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().ok()?;
        child.stdin.take()?.write_all(text.as_bytes()).await.ok()?;
        child.wait().await.ok()
    };
    matches!(tokio::time::timeout(HELPER_TIMEOUT, run).await, Ok(Some(status)) if status.success())
}
