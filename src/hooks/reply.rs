//! What a hook's exit code and output mean.

use serde_json::Value;

use super::process::Ending;
use super::{Heard, Hook, Moment};
use crate::config::Stance;
use crate::protocol::{HookRun, Notice, Outcome};
use crate::sys::text;

/// Of any one text that goes to the model or the screen.
const MAX_TEXT_BYTES: usize = 10_000;

impl Heard {
    pub(super) fn add(&mut self, hook: &Hook, moment: &Moment, ending: Ending) {
        let Ending { exit_code, stdout, stderr, duration_ms } = ending;
        let problem = match exit_code {
            Ok(0) if stdout.starts_with('{') => match serde_json::from_str(&stdout) {
                Ok(reply) => Ok(self.read(&reply, hook, moment)),
                Err(error) => Err(format!("printed something that starts like JSON but is not ({error})")),
            },
            Ok(0) => {
                let is_context = matches!(moment, Moment::SessionStart { .. } | Moment::UserPromptSubmit(_));
                self.context.extend((is_context && !stdout.is_empty()).then(|| bounded(&stdout)));
                Ok(Outcome::Done)
            }
            Ok(2) if moment.can_block() => Ok(self.blocked(Some(&stderr), hook)),
            Ok(code) => Err(format!("exited with {code}")),
            Err(problem) => Err(problem),
        };
        let outcome = problem.unwrap_or_else(|problem| {
            let said = if stderr.is_empty() { ".".to_owned() } else { format!(": {}", text::one_line(&stderr, 300)) };
            self.notices.push(Notice::warning(format!("{} {problem}{said}", named(hook))));
            Outcome::Failed
        });
        let output = bounded(format!("{stdout}\n{stderr}").trim());
        self.runs.push(HookRun { event: hook.event.clone(), command: hook.shown(), outcome, output, duration_ms });
    }

    /// Each field is read on its own, so that a slip in one cannot void a refusal in another.
    fn read(&mut self, reply: &Value, hook: &Hook, moment: &Moment) -> Outcome {
        let specific = &reply["hookSpecificOutput"];
        let said = |value: &Value| value.as_str().map(bounded).filter(|text| !text.trim().is_empty());
        self.notices.extend(said(&reply["systemMessage"]).map(Notice::warning));
        self.context.extend(said(&specific["additionalContext"]));
        if reply["continue"] == false {
            self.halt.get_or_insert(
                said(&reply["stopReason"]).unwrap_or_else(|| format!("{} ended the turn.", named(hook))),
            );
        }
        let is_before_call = matches!(moment, Moment::PreToolUse(_) | Moment::PermissionRequest(_));
        let decisions = [
            (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
            (&specific["decision"]["behavior"], &specific["decision"]["message"]),
            (&reply["decision"], &reply["reason"]),
        ];
        for (decision, reason) in decisions.into_iter().filter(|(decision, _)| !decision.is_null()) {
            match decision.as_str().unwrap_or_default() {
                "deny" | "block" if moment.can_block() => return self.blocked(reason.as_str(), hook),
                "allow" | "approve" if is_before_call => self.stance = self.stance.max(Some(Stance::Allow)),
                "ask" if is_before_call => {
                    self.stance = self.stance.max(Some(Stance::Ask));
                    self.notices.extend(said(reason).map(Notice::info));
                }
                "allow" | "approve" => {}
                _ => {
                    let decision = text::one_line(&decision.to_string(), 60);
                    self.notices.push(Notice::warning(format!(
                        "{} decided {decision}, which means nothing here.",
                        named(hook)
                    )));
                }
            }
        }
        match (moment, specific["updatedInput"].as_object().or(specific["decision"]["updatedInput"].as_object())) {
            (Moment::PreToolUse(_), Some(input)) => self.input = Some(input.clone()),
            // The call is prepared by now, and a yes to other arguments is no yes to these.
            (Moment::PermissionRequest(_), Some(_)) => {
                self.stance = self.stance.max(Some(Stance::Ask));
                self.notices
                    .push(Notice::warning(format!("{} cannot change arguments; only PreToolUse can.", named(hook))));
            }
            _ => {}
        }
        Outcome::Done
    }

    fn blocked(&mut self, reason: Option<&str>, hook: &Hook) -> Outcome {
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        let reason = reason.map_or_else(|| format!("{} objected, and gave no reason.", named(hook)), bounded);
        self.block = Some(self.block.take().map_or(reason.clone(), |earlier| format!("{earlier}\n{reason}")));
        self.stance = Some(Stance::Deny);
        Outcome::Denied
    }
}

fn named(hook: &Hook) -> String {
    format!("The {} hook `{}`", hook.event, text::one_line(&hook.shown(), 60))
}

fn bounded(output: &str) -> String {
    let (head, tail) = (text::head(output, MAX_TEXT_BYTES * 3 / 4), text::tail(output, MAX_TEXT_BYTES / 4));
    if output.len() <= MAX_TEXT_BYTES {
        return text::sanitize(output).into_owned();
    }
    let left_out = output.len() - head.len() - tail.len();
    format!("{}\n[{left_out} bytes left out]\n{}", text::sanitize(head), text::sanitize(tail))
}
