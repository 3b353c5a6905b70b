//! Notifications on the user's desktop.

use std::time::Duration;

use tokio::process::Command;

use super::command;
use super::env::Env;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Does nothing where there is no desktop.
pub async fn notify(text: &str, env: &Env) {
    let mut program;
    if cfg!(target_os = "macos") {
        program = Command::new("osascript");
        let script = ["on run words", "display notification (item 1 of words) with title \"longrein\"", "end run"];
        program.args(script.into_iter().flat_map(|line| ["-e", line])).arg("--").arg(text);
    } else if ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env.get(name).is_some()) {
        program = Command::new("notify-send");
        program.args(["--", "longrein", &text.replace('&', "&amp;").replace('<', "&lt;")]);
    } else {
        return;
    }
    program.env_clear().envs(env.iter());
    if let Err(error) = command::output_text(program, "", TIMEOUT).await {
        tracing::info!("no desktop notification: {error:#}");
    }
}
