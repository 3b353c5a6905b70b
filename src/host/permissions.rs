//! What the gate would do with a command, for `longrein permissions check`.

use anyhow::Result;
use serde::Serialize;

use super::project::Project;
use crate::policy::{CommandReview, PermissionRequest, Verdict, needs_terminal};
use crate::protocol::{Effect, Mode};
use crate::tools::names::BASH;

#[derive(Serialize)]
pub struct CommandCheck {
    /// `allow`, `ask` or `deny`.
    pub decision: &'static str,
    pub reason: String,
    pub mode: Mode,
    /// What "always" would save.
    pub rules: Vec<String>,
}

impl Project {
    /// In the mode that the interface would start in. Hooks are not run. It blocks.
    pub fn check_command(&self, command: &str) -> Result<CommandCheck> {
        let paths = &self.config.paths;
        let mode = self.usable_mode(self.config.settings.permissions.mode.unwrap_or_else(|| self.interface_mode()))?;
        let effects = [Effect::command(command, &paths.cwd)];
        let case = PermissionRequest {
            tool: BASH,
            effects: &effects,
            mode,
            confinement: self.runner.prove(),
            paths,
            hook: None,
        };
        let verdict = match needs_terminal(command, &paths.cwd, &paths.home, false) {
            Some(problem) => Verdict::Deny(problem),
            None => self.policy.judge(&case),
        };
        Ok(match verdict {
            Verdict::Allow(permit) => {
                let reason = match permit.review() {
                    _ if permit.logins().has_parts_outside() => "A rule lets a part of it run outside the sandbox.",
                    CommandReview::TryFirst => "It is tried on a copy, and you review its changes before they land.",
                    CommandReview::After => {
                        "It runs in the sandbox, and you review its changes before the agent goes on."
                    }
                    CommandReview::None if permit.read_only() => "It runs on the read-only workspace.",
                    CommandReview::None => "Each part only reads, or is allowed by a rule or by the mode.",
                };
                CommandCheck { decision: "allow", reason: reason.to_owned(), mode, rules: Vec::new() }
            }
            Verdict::Ask(pending) => {
                let reasons: Vec<_> = pending.reasons.iter().map(|reason| reason.text.as_str()).collect();
                CommandCheck { decision: "ask", reason: reasons.join(" "), mode, rules: pending.rules }
            }
            Verdict::Deny(reason) => CommandCheck { decision: "deny", reason, mode, rules: Vec::new() },
        })
    }
}
