//! Putting a call to the user, when the gate has doubts.

use super::calls::Admitted;
use super::worker::{Halt, Worker};
use crate::config::{self, Stance};
use crate::hooks::Moment;
use crate::policy::{Doubt, Permit, Verdict};
use crate::protocol::{Answer, Approval, CallId, Consent, Decision, Notice, Outcome, Preview, Question, Reason};
use crate::sys;
use crate::tools::{Action, Output};

const MAX_DESCRIPTION_CHARS: usize = 160;

pub enum Ruling {
    Granted(Permit, Option<Decision>),
    /// To be tried on an overlay, and asked about again.
    Rehearse(Doubt),
    Refused(Output, Option<Decision>),
}

impl Worker {
    pub async fn rule_on_action(
        &self,
        admitted: &Admitted,
        verdict: Verdict,
        action: &dyn Action,
    ) -> Result<Ruling, Halt> {
        let doubt = match self.consult_hooks(admitted, verdict).await? {
            Verdict::Allow(permit) => return Ok(Ruling::Granted(permit, None)),
            Verdict::Deny(reason) => return Ok(Ruling::Refused(Output::plain(Outcome::Denied, reason), None)),
            Verdict::Ask(doubt) => doubt,
        };
        let can_try = self.services.asks.attended && doubt.can_be_tried() && action.rehearsal().is_some();
        if can_try && self.services.config.settings.sandbox.try_first {
            return Ok(Ruling::Rehearse(doubt));
        }
        self.ask_about(admitted, doubt, action, can_try).await
    }

    pub async fn ask_about(
        &self,
        admitted: &Admitted,
        doubt: Doubt,
        action: &dyn Action,
        can_try: bool,
    ) -> Result<Ruling, Halt> {
        let preview = action.preview().unwrap_or_else(|| Preview::Text { text: admitted.title.clone() });
        let mut approval = Approval { can_try, ..approval(admitted, &[&doubt], preview) };
        let said =
            action.description().map(|it| sys::text::one_line(it, MAX_DESCRIPTION_CHARS)).filter(|it| !it.is_empty());
        approval.reasons.extend(said.map(|said| Reason::new(format!("The model says: {said}"))));
        let answer = self.put(vec![admitted.call.id.clone()], approval).await?;
        let refused = refusal(answer.as_ref(), &doubt.rules);
        Ok(match answer {
            Some(Answer::Try) if can_try => Ruling::Rehearse(doubt),
            Some(Answer::Allow(consent)) => match self.grant(vec![doubt], &consent).await? {
                Some(permit) => Ruling::Granted(permit, Some(Decision::Allowed)),
                None => Ruling::Refused(refused.0, refused.1),
            },
            _ => Ruling::Refused(refused.0, refused.1),
        })
    }

    /// Lets `PermissionRequest` hooks answer in the user's place, as far as the gate takes a hook's word.
    pub async fn consult_hooks(
        &self,
        Admitted { call, effects, .. }: &Admitted,
        verdict: Verdict,
    ) -> Result<Verdict, Halt> {
        if !matches!(verdict, Verdict::Ask(_)) {
            return Ok(verdict);
        }
        let heard = self.hear(Moment::PermissionRequest(call)).await?;
        Ok(match (heard.block, heard.stance) {
            (Some(reason), _) => Verdict::Deny(format!("A hook denied this call: {reason}")),
            (None, Some(Stance::Allow)) => self.judge(&call.name, effects, heard.stance).await,
            (None, _) => verdict,
        })
    }

    /// `None` if there is nobody to ask.
    pub async fn put(&self, calls: Vec<CallId>, approval: Approval) -> Result<Option<Answer>, Halt> {
        if !self.services.asks.attended {
            return Ok(None);
        }
        self.call_user(format!("longrein needs your permission to use {}", approval.tool));
        self.unless_interrupted(self.services.asks.ask(&self.profile.id, calls, Question::Approval(approval))).await
    }

    /// Turns a yes into a permit, and saves the rules that came with it. `None` if a confirmation is missing.
    pub async fn grant(&self, doubts: Vec<Doubt>, consent: &Consent) -> Result<Option<Permit>, Halt> {
        let Some(mut permits) = doubts.into_iter().map(|doubt| doubt.settle(consent)).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        if !consent.rules.is_empty() {
            let (services, rules) = (self.services.clone(), consent.rules.clone());
            let saved = sys::blocking(move || {
                services.policy.allow(&rules)?;
                let save = |rule: &String| {
                    config::save_local_item(&services.config.places, "permissions.allow", rule.as_str().into())
                };
                rules.iter().try_for_each(save)
            });
            let notice = match saved.await {
                Ok(()) => Notice::info(format!("Always allowed in this project: {}", consent.rules.join(", "))),
                Err(error) => Notice::warning(format!("The call is allowed, but its rule was not saved: {error:#}")),
            };
            self.notice(notice).await?;
        }
        Ok(permits.pop())
    }
}

pub fn approval(admitted: &Admitted, doubts: &[&Doubt], preview: Preview) -> Approval {
    fn distinct<T: Clone + PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
        items.fold(Vec::new(), |mut kept, item| {
            if !kept.contains(&item) {
                kept.push(item);
            }
            kept
        })
    }
    Approval {
        tool: admitted.call.name.to_string(),
        title: admitted.title.clone(),
        preview,
        reasons: distinct(doubts.iter().flat_map(|doubt| doubt.reasons.iter().cloned())),
        rules: distinct(doubts.iter().flat_map(|doubt| doubt.rules.iter().cloned())),
        risk: doubts.iter().find_map(|doubt| doubt.risk.clone()),
        can_try: false,
    }
}

/// What the model is told of a no. `rules` are those that would have allowed the call.
pub fn refusal(answer: Option<&Answer>, rules: &[String]) -> (Output, Option<Decision>) {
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
    (Output::plain(Outcome::Denied, text), answer.map(|_| Decision::Denied))
}
