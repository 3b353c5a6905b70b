//! Asks the user for approvals and answers on behalf of one agent.

use std::sync::Arc;

use super::call::Refusal;
use crate::agent::OpenQuestions;
use crate::agent::hook_runner::HookRunner;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::policy::PendingApproval;
use crate::protocol::{Answer, Approval, CallId, Decision, Preview, Question};

pub struct Prompter {
    pub cx: Arc<TurnContext>,
    pub asks: Arc<OpenQuestions>,
    pub hooks: Arc<HookRunner>,
}

impl Prompter {
    /// Whether there is anybody to ask.
    pub fn can_ask(&self) -> bool {
        self.asks.attended
    }

    /// `None` if there is nobody to ask.
    pub async fn approve(&self, calls: Vec<CallId>, approval: Approval) -> Result<Option<Answer>, TurnExit> {
        if !self.can_ask() {
            return Ok(None);
        }
        self.hooks.notify_user_needed(format!("longrein needs your permission to use {}", approval.tool));
        self.cx.unless_interrupted(self.asks.ask(&self.cx.id, calls, Question::Approval(approval))).await
    }

    /// An interrupt leaves the question open. `None` if there is nobody to ask.
    pub async fn ask(&self, call: CallId, question: Question) -> Option<Answer> {
        if self.can_ask() {
            self.hooks.notify_user_needed("longrein is waiting for your answer".to_owned());
        }
        self.asks.ask(&self.cx.id, vec![call], question).await
    }
}

pub fn approval(tool: &str, title: &str, pending_approvals: &[&PendingApproval], preview: Preview) -> Approval {
    fn distinct<T: Clone + PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
        items.fold(Vec::new(), |mut kept, item| {
            if !kept.contains(&item) {
                kept.push(item);
            }
            kept
        })
    }
    Approval {
        tool: tool.to_owned(),
        title: title.to_owned(),
        preview,
        reasons: distinct(
            pending_approvals.iter().flat_map(|pending_approval| pending_approval.reasons.iter().cloned()),
        ),
        rules: distinct(pending_approvals.iter().flat_map(|pending_approval| pending_approval.rules.iter().cloned())),
        risk: pending_approvals.iter().find_map(|pending_approval| pending_approval.risk.clone()),
        can_try: false,
    }
}

/// The result that the model gets for a denied call. `rules` are those that would have allowed the call.
pub fn refusal(answer: Option<&Answer>, rules: &[String]) -> Refusal {
    let text = match answer {
        Some(Answer::Deny { comment: Some(comment) }) => format!("The user denied this call, and said: {comment}"),
        Some(_) => "The user denied this call. Do not try another route to the same end; ask what they want instead."
            .to_owned(),
        None => {
            let hint = if rules.is_empty() {
                String::new()
            } else {
                format!(" --allowedTools '{}' would allow it.", rules.join(","))
            };
            format!(
                "Permission denied: this call needs approval, and there is nobody to ask. Go on without it, and say what you could not do.{hint}"
            )
        }
    };
    Refusal { decision: answer.map(|_| Decision::Denied), ..Refusal::denied(text) }
}
