//! What the model is told of the sandbox and the permission mode.

use async_trait::async_trait;

use super::{ContextQuery, ContextSource};
use crate::config::SandboxSettings;
use crate::protocol::{Confinement, Mode, Record};

const LABEL: &str = "mode";
/// A system prompt without this line is to say nothing of the mode either.
const SANDBOX_START: &str = "\nSandbox: ";

/// Tells the model when the mode is no longer the one that the system prompt states.
pub struct ModeNote {
    pub is_attended: bool,
}

#[async_trait]
impl ContextSource for ModeNote {
    async fn gather(&self, query: &ContextQuery) -> Vec<Record> {
        let is_known = |text: &String| {
            let has_sandbox_line = query.system.contains(SANDBOX_START);
            !has_sandbox_line || (!query.has_version_of(LABEL) && query.system.contains(text))
        };
        let text = mode(query.mode, self.is_attended).filter(|text| !is_known(text));
        Vec::from_iter(text.and_then(|text| query.record_if_changed(LABEL, &text)))
    }
}

pub fn sandbox(confinement: Confinement, settings: &SandboxSettings) -> String {
    let network = match confinement {
        _ if settings.network => "The network is open.",
        Confinement::Full => "The network is closed, except for hosts that the user allows.",
        _ => "The network is closed.",
    };
    let state = match confinement {
        Confinement::None => "none. Commands run with the user's own rights.".to_owned(),
        Confinement::Container => format!("commands run in a container that holds the workspace. {network}"),
        Confinement::Full | Confinement::Partial => {
            format!(
                "commands can write only in the workspace, temporary folders and caches, and cannot read secrets. {network}"
            )
        }
    };
    format!("{}{state}", SANDBOX_START.trim_start())
}

/// `None` for plan mode, which has a note of its own.
pub fn mode(mode: Mode, is_attended: bool) -> Option<String> {
    let unasked = match mode {
        Mode::Plan => return None,
        Mode::BypassPermissions => "all calls run unasked, so take care with what cannot be undone.",
        Mode::Default | Mode::DontAsk => "reading, and what the user's rules allow, runs unasked.",
        Mode::AcceptEdits => "reading, edits in the workspace, and what the user's rules allow run unasked.",
        Mode::Review => {
            "commands run unasked in the sandbox, and each change to a file is kept only if the user takes it."
        }
        Mode::Sandboxed | Mode::Auto => "edits in the workspace, and commands in the sandbox, run unasked.",
    };
    let rest = match mode {
        Mode::BypassPermissions if is_attended => "",
        Mode::BypassPermissions => " Nobody is there to answer questions.",
        Mode::DontAsk => " The rest is refused.",
        _ if is_attended => " For the rest, just make the call: the user is asked.",
        _ => " The rest is refused, and nobody is there to answer questions.",
    };
    Some(format!("Permissions: {unasked}{rest}"))
}
