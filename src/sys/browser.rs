//! Showing a web page to the user.

use std::process::Stdio;

use super::env::Env;

/// Tries `$BROWSER`, or else the system's opener. There may be neither, so the caller shows the address too.
pub fn open(url: &str, env: &Env) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let words = super::text::words(env.get("BROWSER").unwrap_or(opener));
    let Some((program, arguments)) = words.split_first() else { return };
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // Not supervised: the browser is the user's, and stays open.
    super::process::detach(&mut command);
    drop(command.spawn());
}
