//! What the review mode adds to the judging of a command, whose sandbox and review stand in for a question.

use super::CommandReview;
use super::commands::quoted;
use super::shell::{Outward, Run, outward};
use super::trial::{Class, Evaluation, Request, Ruling};
use crate::protocol::{Confinement, Mode, Reason};

/// In a line that cannot be parsed, one of these words is reason enough to ask.
const TELLING_WORDS: [&str; 8] = ["push", "publish", "deploy", "sudo", "curl", "psql", "reset", "rm"];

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
    pub fn may_run_unread(&self, command: &str) -> bool {
        let is_telling = command.split(|c: char| !c.is_alphanumeric()).any(|word| TELLING_WORDS.contains(&word));
        self.is_reviewed() && !is_telling && !self.rules.limits().any(|rule| rule.path_pattern("Edit").is_some())
    }

    /// What a part does that neither a review nor a read-only workspace can hold back. It completes "This part …".
    pub fn beyond_review(&self, run: &Run) -> Option<&'static str> {
        if !self.is_reviewed() && self.case.mode != Mode::Plan {
            return None;
        }
        match outward(run)? {
            Outward::Remote(what) => Some(what),
            Outward::Database => self.policy.is_port_open(None).then_some("may write to a database"),
            Outward::LocalRequest(port) => {
                let is_open = self.policy.is_port_open(Some(port).filter(|port| *port != 0));
                is_open.then_some("sends a request that changes something on a server of yours")
            }
        }
    }

    pub fn ask_beyond_review(&mut self, run: &Run, what: &str, proposal: Option<String>) -> Ruling {
        let shown = quoted(&run.words.join(" "));
        let reason = Reason::new(format!("{shown} {what}, which no review can take back."));
        self.request(Request { class: Class::Exec, passes: false, reason, proposal })
    }
}
