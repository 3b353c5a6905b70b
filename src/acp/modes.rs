//! The permission modes, as an editor lists them.

use agent_client_protocol::v1::schema::{SessionMode, SessionModeState};

use crate::protocol::Mode;

pub fn state(current: Mode, offered: &[Mode]) -> SessionModeState {
    SessionModeState::new(current.name(), offered.iter().copied().map(describe).collect())
}

fn describe(mode: Mode) -> SessionMode {
    let (name, description) = match mode {
        Mode::Default => ("Ask", "Asks before edits and commands"),
        Mode::Review => ("Review", "Runs commands in the sandbox, and asks about every change"),
        Mode::AcceptEdits => ("Accept edits", "Edits the workspace freely, and asks before commands"),
        Mode::Sandboxed | Mode::Auto => {
            ("Sandboxed", "Edits the workspace and runs commands freely, inside the sandbox")
        }
        Mode::Plan => ("Plan", "Only reads, and proposes a plan"),
        Mode::DontAsk => ("Don't ask", "Refuses whatever would need approval"),
        Mode::BypassPermissions => ("Bypass permissions", "Allows whatever is neither denied nor high-risk"),
    };
    SessionMode::new(mode.name(), name).description(description.to_owned())
}
