//! Command evaluation in review mode, where the sandbox and a review of the changes replace the approval prompt.

use super::CommandReview;
use super::commands::quoted;
use super::evaluation::{CheckResult, Evaluation, PermissionClass, UnmatchedAction};
use super::shell::{ExternalEffect, Run, external_effect, system_effect};
use crate::protocol::{Confinement, Mode, Reason};

/// In a line that cannot be parsed, one of these words is reason enough to ask.
const RISKY_WORDS: [&str; 8] = ["push", "publish", "deploy", "sudo", "curl", "psql", "reset", "rm"];

impl Evaluation<'_> {
    pub fn is_reviewed(&self) -> bool {
        self.case.mode == Mode::Review && self.confinement == Confinement::Full
    }

    pub fn review_after(&mut self) {
        if self.case.mode == Mode::Review {
            self.review = CommandReview::After;
        }
    }

    /// Whether a line that cannot be parsed can be left to the sandbox and the review.
    pub fn may_run_unparsed(&self, command: &str) -> bool {
        let has_risky_word = command.split(|c: char| !c.is_alphanumeric()).any(|word| RISKY_WORDS.contains(&word));
        self.is_reviewed()
            && !has_risky_word
            && !self.rules.restrictions().any(|rule| rule.path_pattern("Edit").is_some())
    }

    /// What a part does that neither a review nor a read-only workspace can hold back. It completes "This part …".
    pub fn beyond_review(&self, run: &Run) -> Option<&'static str> {
        if !self.is_reviewed() && self.case.mode != Mode::Plan {
            return None;
        }
        match system_effect(run, self.policy.platform).or_else(|| external_effect(run))? {
            ExternalEffect::Remote(what) => Some(what),
            ExternalEffect::Database => self.policy.is_port_open(None).then_some("may write to a database"),
            ExternalEffect::LocalRequest(port) => {
                let is_open = self.policy.is_port_open(Some(port).filter(|port| *port != 0));
                is_open.then_some("sends a request that changes something on a server of yours")
            }
        }
    }

    pub fn ask_beyond_review(&mut self, run: &Run, what: &str, proposal: Option<String>) -> CheckResult {
        let shown = quoted(&run.words.join(" "));
        let reason = Reason::new(format!("{shown} {what}, which no review can take back."));
        self.request(UnmatchedAction { class: PermissionClass::Exec, allowed_by_default: false, reason, proposal })
    }
}
