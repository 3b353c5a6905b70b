//! Showing a web page to the user.

use std::process::Stdio;

use super::env::Env;
use super::platform::Platform;

/// Tries `$BROWSER`, or else the system's opener. There may be neither, so the caller shows the address too.
pub fn open(url: &str, env: &Env) {
    let opener = match Platform::of(env) {
        Platform::Linux => "xdg-open",
        Platform::MacOs => "open",
        // Unlike `cmd.exe /c start`, it takes the `&` of an address for text.
        Platform::Wsl => "rundll32.exe url.dll,FileProtocolHandler",
    };
    let words = super::text::words(env.get("BROWSER").unwrap_or(opener));
    let Some((program, arguments)) = words.split_first() else { return };
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // Not supervised: the browser is the user's, and stays open.
    super::process::detach(&mut command);
    drop(command.spawn());
}
