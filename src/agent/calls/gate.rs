//! Getting a permit for a call: from the policy, from a hook, or from the user.

use std::sync::{Arc, Mutex};

use super::call::{Caller, PendingCall, Refusal};
use super::prompter::{Prompter, approval, refusal};
use crate::agent::hook_runner::HookRunner;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::config::{self, Config, Paths, PermissionLevel};
use crate::hooks::HookEvent;
use crate::policy::{PendingApproval, PermissionRequest, Permit, Policy, Verdict};
use crate::protocol::{Answer, Approval, Consent, Decision, Effect, Notice, Preview, Reason, ToolCall};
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

pub enum GateDecision {
    Granted(Permit, Option<Decision>),
    /// To be tried on an overlay, and asked about again.
    TryFirst(PendingApproval),
    Refused(Refusal),
}

impl Gate {
    /// `hook` is a hook's permission decision, if any.
    pub async fn evaluate(&self, tool: &str, effects: &[Effect], hook: Option<PermissionLevel>) -> Verdict {
        self.evaluate_in(self.cx.paths(), tool, effects, hook).await
    }

    /// The same in another checkout than the agent's own.
    pub async fn evaluate_in(
        &self,
        paths: Arc<Paths>,
        tool: &str,
        effects: &[Effect],
        hook: Option<PermissionLevel>,
    ) -> Verdict {
        let agent = &self.cx.agent;
        let is_command = effects.iter().any(|effect| matches!(effect, Effect::Exec { .. }));
        let hook = hook.or((is_command && agent.runs_read_only_unasked()).then_some(PermissionLevel::Allow));
        let mode = agent.mode();
        let runner = agent.runner.clone();
        let denied = agent.guards.denied();
        let allowed = sys::lock(&self.skill_rules).clone();
        let policy = self.policy.clone();
        let tool = tool.to_owned();
        let effects = effects.to_vec();
        sys::blocking(move || {
            let confinement = if is_command { runner.prove() } else { runner.confinement() };
            let case = PermissionRequest { tool: &tool, effects: &effects, mode, confinement, paths: &paths, hook };
            policy.judge_under(&case, &allowed, denied)
        })
        .await
    }

    pub async fn decide(
        &self,
        pending: &PendingCall,
        verdict: Verdict,
        action: &dyn Action,
    ) -> Result<GateDecision, TurnExit> {
        if pending.caller == Caller::User && !matches!(verdict, Verdict::Deny(_)) {
            return Ok(GateDecision::Granted(Permit::for_user(), None));
        }
        let verdict = match verdict {
            Verdict::Ask(unasked) if pending.caller == Caller::Check => Verdict::Allow(unasked.into_check_permit()),
            verdict => self.run_permission_hooks(&pending.call, &pending.effects, verdict).await?,
        };
        let pending_approval = match verdict {
            Verdict::Allow(permit) => return Ok(GateDecision::Granted(permit, None)),
            Verdict::Deny(reason) => return Ok(GateDecision::Refused(Refusal::denied(reason))),
            Verdict::Ask(pending_approval) => pending_approval,
        };
        let can_try = self.prompter.can_ask() && pending_approval.can_be_tried() && action.try_run().is_some();
        if can_try && self.config.settings.sandbox.try_first {
            return Ok(GateDecision::TryFirst(pending_approval));
        }
        self.ask_user(pending, pending_approval, action, can_try).await
    }

    pub async fn ask_user(
        &self,
        pending: &PendingCall,
        pending_approval: PendingApproval,
        action: &dyn Action,
        can_try: bool,
    ) -> Result<GateDecision, TurnExit> {
        let preview = action.preview().unwrap_or_else(|| Preview::Text { text: pending.title.clone() });
        let mut approval =
            Approval { can_try, ..approval(&pending.call.name, &pending.title, &[&pending_approval], preview) };
        let description =
            action.description().map(|it| sys::text::one_line(it, MAX_DESCRIPTION_CHARS)).filter(|it| !it.is_empty());
        let said = |description| Reason { is_routine: true, ..Reason::new(format!("The model says: {description}")) };
        approval.reasons.extend(description.map(said));
        let answer = self.prompter.approve(vec![pending.call.id.clone()], approval).await?;
        let refused = refusal(answer.as_ref(), &pending_approval.rules);
        Ok(match answer {
            Some(Answer::Try) if can_try => GateDecision::TryFirst(pending_approval),
            Some(Answer::Allow(consent)) => match self.grant(vec![pending_approval], &consent).await? {
                Some(permit) => GateDecision::Granted(permit, Some(Decision::Allowed)),
                None => GateDecision::Refused(refused),
            },
            _ => GateDecision::Refused(refused),
        })
    }

    /// Lets `PermissionRequest` hooks answer in the user's place, within what the policy lets a hook allow.
    pub async fn run_permission_hooks(
        &self,
        call: &ToolCall,
        effects: &[Effect],
        verdict: Verdict,
    ) -> Result<Verdict, TurnExit> {
        if !matches!(verdict, Verdict::Ask(_)) {
            return Ok(verdict);
        }
        let outcome = self.hooks.run(HookEvent::PermissionRequest(call)).await?;
        Ok(match (outcome.block, outcome.permission) {
            (Some(reason), _) => Verdict::Deny(format!("A hook denied this call: {reason}")),
            (None, Some(PermissionLevel::Allow)) => self.evaluate(&call.name, effects, outcome.permission).await,
            (None, _) => verdict,
        })
    }

    /// Turns the user's approval into a permit, and saves the rules that came with it. `None` if a confirmation is missing.
    pub async fn grant(
        &self,
        pending_approvals: Vec<PendingApproval>,
        consent: &Consent,
    ) -> Result<Option<Permit>, TurnExit> {
        let Some(mut permits) = pending_approvals
            .into_iter()
            .map(|pending_approval| pending_approval.into_permit(consent))
            .collect::<Option<Vec<_>>>()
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
                    |rule: &String| config::save_local_item(&config.paths, "permissions.allow", rule.as_str().into());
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
