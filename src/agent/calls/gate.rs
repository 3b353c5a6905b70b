//! Getting a permit for a call: from the policy, from a hook, or from the user.

use std::sync::{Arc, Mutex};

use super::call::{Caller, PendingCall, Refusal};
use super::prompter::{Prompter, approval, refusal};
use crate::agent::hook_runner::HookRunner;
use crate::agent::turn_context::{Halt, TurnContext};
use crate::config::{self, Config, Places, Stance};
use crate::hooks::Moment;
use crate::policy::{Case, Doubt, Permit, Policy, Verdict};
use crate::protocol::{Answer, Approval, Consent, Decision, Effect, Notice, Preview, Reason};
use crate::sys;
use crate::tools::Action;

const MAX_DESCRIPTION_CHARS: usize = 160;

pub struct Gate {
    pub cx: Arc<TurnContext>,
    pub config: Arc<Config>,
    pub policy: Arc<Policy>,
    pub hooks: Arc<HookRunner>,
    pub prompter: Arc<Prompter>,
    /// Allow rules that skills have added for this turn.
    pub skill_rules: Mutex<Vec<String>>,
}

pub enum Ruling {
    Granted(Permit, Option<Decision>),
    /// To be tried on an overlay, and asked about again.
    Rehearse(Doubt),
    Refused(Refusal),
}

impl Gate {
    /// `hook` is what a hook has said of the call.
    pub async fn judge(&self, tool: &str, effects: &[Effect], hook: Option<Stance>) -> Verdict {
        self.judge_in(self.cx.places(), tool, effects, hook).await
    }

    /// The same in another checkout than the agent's own.
    pub async fn judge_in(&self, places: Arc<Places>, tool: &str, effects: &[Effect], hook: Option<Stance>) -> Verdict {
        let agent = &self.cx.agent;
        let is_command = effects.iter().any(|effect| matches!(effect, Effect::Exec { .. }));
        let hook = hook.or((is_command && agent.runs_read_only_unasked()).then_some(Stance::Allow));
        let mode = agent.mode();
        let confinement = agent.status().confinement;
        let denied = agent.guards.denied();
        let allowed = sys::lock(&self.skill_rules).clone();
        let policy = self.policy.clone();
        let tool = tool.to_owned();
        let effects = effects.to_vec();
        sys::blocking(move || {
            let case = Case { tool: &tool, effects: &effects, mode, confinement, places: &places, hook };
            policy.judge_under(&case, &allowed, denied)
        })
        .await
    }

    pub async fn rule_on_action(
        &self,
        admitted: &PendingCall,
        verdict: Verdict,
        action: &dyn Action,
    ) -> Result<Ruling, Halt> {
        if admitted.caller == Caller::User && !matches!(verdict, Verdict::Deny(_)) {
            return Ok(Ruling::Granted(Permit::for_user(), None));
        }
        let doubt = match self.consult_hooks(admitted, verdict).await? {
            Verdict::Allow(permit) => return Ok(Ruling::Granted(permit, None)),
            Verdict::Deny(reason) => return Ok(Ruling::Refused(Refusal::denied(reason))),
            Verdict::Ask(doubt) => doubt,
        };
        let can_try = self.prompter.is_attended() && doubt.can_be_tried() && action.rehearsal().is_some();
        if can_try && self.config.settings.sandbox.try_first {
            return Ok(Ruling::Rehearse(doubt));
        }
        self.ask_about(admitted, doubt, action, can_try).await
    }

    pub async fn ask_about(
        &self,
        admitted: &PendingCall,
        doubt: Doubt,
        action: &dyn Action,
        can_try: bool,
    ) -> Result<Ruling, Halt> {
        let preview = action.preview().unwrap_or_else(|| Preview::Text { text: admitted.title.clone() });
        let mut approval = Approval { can_try, ..approval(&admitted.call.name, &admitted.title, &[&doubt], preview) };
        let said =
            action.description().map(|it| sys::text::one_line(it, MAX_DESCRIPTION_CHARS)).filter(|it| !it.is_empty());
        approval.reasons.extend(said.map(|said| Reason::new(format!("The model says: {said}"))));
        let answer = self.prompter.approve(vec![admitted.call.id.clone()], approval).await?;
        let refused = refusal(answer.as_ref(), &doubt.rules);
        Ok(match answer {
            Some(Answer::Try) if can_try => Ruling::Rehearse(doubt),
            Some(Answer::Allow(consent)) => match self.grant(vec![doubt], &consent).await? {
                Some(permit) => Ruling::Granted(permit, Some(Decision::Allowed)),
                None => Ruling::Refused(refused),
            },
            _ => Ruling::Refused(refused),
        })
    }

    /// Lets `PermissionRequest` hooks answer in the user's place, as far as the gate takes a hook's word.
    pub async fn consult_hooks(
        &self,
        PendingCall { call, effects, .. }: &PendingCall,
        verdict: Verdict,
    ) -> Result<Verdict, Halt> {
        if !matches!(verdict, Verdict::Ask(_)) {
            return Ok(verdict);
        }
        let heard = self.hooks.run(Moment::PermissionRequest(call)).await?;
        Ok(match (heard.block, heard.stance) {
            (Some(reason), _) => Verdict::Deny(format!("A hook denied this call: {reason}")),
            (None, Some(Stance::Allow)) => self.judge(&call.name, effects, heard.stance).await,
            (None, _) => verdict,
        })
    }

    /// Turns a yes into a permit, and saves the rules that came with it. `None` if a confirmation is missing.
    pub async fn grant(&self, doubts: Vec<Doubt>, consent: &Consent) -> Result<Option<Permit>, Halt> {
        let Some(mut permits) = doubts.into_iter().map(|doubt| doubt.settle(consent)).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        if !consent.rules.is_empty() {
            let policy = self.policy.clone();
            let config = self.config.clone();
            let rules = consent.rules.clone();
            let saved = sys::blocking(move || {
                policy.allow(&rules)?;
                let save =
                    |rule: &String| config::save_local_item(&config.places, "permissions.allow", rule.as_str().into());
                rules.iter().try_for_each(save)
            });
            let notice = match saved.await {
                Ok(()) => Notice::info(format!("Always allowed in this project: {}", consent.rules.join(", "))),
                Err(error) => Notice::warning(format!("The call is allowed, but its rule was not saved: {error:#}")),
            };
            self.cx.notice(notice).await?;
        }
        Ok(permits.pop())
    }
}
