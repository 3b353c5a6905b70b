//! The first half of a call: its arguments are checked, hooks see it, its tool prepares it, and the policy judges it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::call::{Caller, FinishedCall, PendingCall, Refusal};
use super::edit_review::{PendingEdit, PendingFile};
use super::gate::Gate;
use crate::agent::hook_runner::HookRunner;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::config::PermissionLevel;
use crate::hooks::{HookEvent, HookOutcome};
use crate::policy::{self, Verdict};
use crate::protocol::{Effect, Node, Outcome, ToolCall};
use crate::sys;
use crate::tools::{
    Action, CheckedCall, FileEdit, FileEdits, Output, Prepared, Scope, ToolSet, Work, check_call, names,
};

pub struct Preparer {
    pub cx: Arc<TurnContext>,
    pub hooks: Arc<HookRunner>,
    pub gate: Arc<Gate>,
}

pub struct Runnable {
    pub pending: PendingCall,
    pub verdict: Verdict,
    pub action: Box<dyn Action>,
}

pub enum PrepareOutcome {
    Refused(FinishedCall),
    Edit(PendingEdit),
    Run(Runnable),
}

impl Preparer {
    /// The model's call as hooks, the gate and the tool are to see it.
    pub fn check(&self, call: &ToolCall, tools: &ToolSet) -> PendingCall {
        let call = tools.unwrap_call(call);
        let CheckedCall { call, note } = match tools.spec(&call.name).filter(|_| call.malformed.is_none()) {
            Some(spec) => check_call(call, &spec, &self.cx.paths(), tools.may_repair),
            None => CheckedCall { call, note: None },
        };
        PendingCall { note, ..PendingCall::new(call, Caller::Model) }
    }

    /// `staged` has the files as the earlier edits of the same reply would leave them.
    pub async fn prepare(
        &self,
        mut pending: PendingCall,
        tools: &ToolSet,
        staged: HashMap<PathBuf, Node>,
    ) -> Result<PrepareOutcome, TurnExit> {
        let refused = |pending: PendingCall, refusal| Ok(PrepareOutcome::Refused(pending.refused(refusal)));
        let Some(tool) = tools.find(&pending.call.name) else {
            let names: Vec<_> = tools.specs.iter().map(|spec| spec.name.as_str()).collect();
            let text = format!(
                "Unknown tool {:?}: there is no such tool. Use one of: {}.",
                pending.call.name,
                names.join(", ")
            );
            return refused(pending, Refusal::failed(text));
        };
        if let Some(problem) = &pending.call.malformed {
            let text = format!("The call did not run, because its arguments are invalid: {problem}");
            return refused(pending, Refusal::failed(text));
        }

        let is_check = pending.caller == Caller::Check;
        let outcome = match pending.is_hooked() {
            true => self.hooks.run(HookEvent::PreToolUse(&pending.call)).await?,
            false => HookOutcome { permission: is_check.then_some(PermissionLevel::Allow), ..Default::default() },
        };
        pending.hook_context = outcome.context;
        if let Some(reason) = outcome.block {
            return refused(pending, blocked_by_hook(&reason));
        }
        pending.call.input = outcome.input.unwrap_or(pending.call.input);
        let declared_effects = tool.declared_effects(&pending.call.input, &self.cx.paths());
        if !declared_effects.is_empty()
            && let Verdict::Deny(reason) =
                self.gate.evaluate(&pending.call.name, &declared_effects, outcome.permission).await
        {
            return refused(pending, Refusal::denied(reason));
        }

        let seen = self.cx.with_log(|log| log.state().seen.clone()).await?;
        let scope = Scope {
            paths: self.cx.paths(),
            seen,
            staged,
            window: self.cx.window().0,
            is_check,
            is_by_user: pending.caller == Caller::User,
        };
        let started = Instant::now();
        let Prepared { title, effects, work } =
            match self.cx.unless_interrupted(tool.prepare(&pending.call.input, &scope)).await? {
                Ok(prepared) => prepared,
                Err(error) if pending.caller != Caller::Model => {
                    return refused(pending, Refusal::failed(format!("{error:#}")));
                }
                // To the model and to hooks, an edit that finds nothing to replace has failed like any other call.
                Err(error) => {
                    let text = self.explain_failure(&error, &pending.call.name, declared_effects, &scope).await;
                    return Ok(PrepareOutcome::Refused(pending.ran(Output::plain(Outcome::Failed, text), started)));
                }
            };
        let pending = PendingCall { title, effects, ..pending };
        let verdict = self.gate.evaluate(&pending.call.name, &pending.effects, outcome.permission).await;
        match (work, verdict) {
            (_, Verdict::Deny(reason)) => refused(pending, Refusal::denied(reason)),
            (Work::Run(action), verdict) => Ok(PrepareOutcome::Run(Runnable { pending, verdict, action })),
            (Work::Edit(change), verdict) => {
                let files = vec![PendingFile { call: None, effects: pending.effects.clone(), verdict, change }];
                Ok(PrepareOutcome::Edit(PendingEdit {
                    pending,
                    verdict: None,
                    files,
                    moves: Vec::new(),
                    summary: None,
                }))
            }
            (Work::Edits(edits), Verdict::Allow(_)) => {
                self.prepare_files(pending, edits, Some(PermissionLevel::Allow), tools, scope).await
            }
            (Work::Edits(edits), Verdict::Ask(_)) => {
                // A rule or a hook that asks about the tool itself holds, whatever is allowed for edits.
                let unless_forced = outcome.permission.or(Some(PermissionLevel::Allow));
                let verdict = self.gate.evaluate(&pending.call.name, &pending.effects, unless_forced).await;
                let forced = Some(verdict).filter(|it| pending.is_hooked() && !matches!(it, Verdict::Allow(_)));
                Ok(match self.prepare_files(pending, edits, None, tools, scope).await? {
                    PrepareOutcome::Edit(edit) => {
                        PrepareOutcome::Edit(PendingEdit { verdict: forced.or(edit.verdict), ..edit })
                    }
                    refused => refused,
                })
            }
        }
    }

    /// Passes each file by hooks and rules as the Edit or Write that it stands for. One refusal refuses them all.
    /// `permission` counts where no hook decides.
    async fn prepare_files(
        &self,
        mut pending: PendingCall,
        FileEdits { files: edits, moves, mut summary }: FileEdits,
        permission: Option<PermissionLevel>,
        tools: &ToolSet,
        mut scope: Scope,
    ) -> Result<PrepareOutcome, TurnExit> {
        let paths: Vec<_> = edits.iter().map(|edit| edit.change.path.clone()).collect();
        // What is moved can be read in its new place.
        let reads: Vec<_> = moves.iter().map(|(from, _)| Effect::Read(from.clone())).collect();
        let mut verdict = None;
        if !reads.is_empty() {
            match self.gate.evaluate(policy::READ_RULE, &reads, None).await {
                Verdict::Deny(reason) => return Ok(PrepareOutcome::Refused(pending.refused(Refusal::denied(reason)))),
                on_reading => verdict = Some(on_reading),
            }
        }
        let mut files = Vec::new();
        for FileEdit { path, mut change, tool: name, arguments } in edits {
            let shown = sys::paths::shown(&path, &scope.paths.cwd);
            let refused = |pending: PendingCall, mut refusal: Refusal| {
                refusal.output.text = format!("No file was changed. {shown}: {}", refusal.output.text);
                Ok(PrepareOutcome::Refused(pending.refused(refusal)))
            };
            let Some(tool) = tools.find(name) else {
                return refused(
                    pending,
                    Refusal::denied(format!("That takes the {name} tool, which you do not have.")),
                );
            };
            let mut call = ToolCall { id: pending.call.id.clone(), ..ToolCall::by_user(name, arguments) };
            let outcome = self.hooks.run(HookEvent::PreToolUse(&call)).await?;
            pending.hook_context.extend(outcome.context);
            if let Some(reason) = outcome.block {
                return refused(pending, blocked_by_hook(&reason));
            }
            let mut permission = outcome.permission.or(permission);
            let mut effects = vec![Effect::Write(path)];
            if let Some(input) = outcome.input.filter(|input| *input != call.input) {
                let stands_alone = change.after != Node::Absent
                    && paths.iter().filter(|path| **path == change.path).count() == 1
                    && moves.iter().all(|(_, to)| *to != change.path);
                let Some(Ok(Prepared { effects: new_effects, work: Work::Edit(new_change), .. })) = self
                    .cx
                    .unless_interrupted(async { Some(tool.prepare(&input, &scope).await).filter(|_| stands_alone) })
                    .await?
                else {
                    let text = format!("A hook rewrote this change, and its version does not fit here. Use {name}.");
                    return refused(pending, Refusal::failed(text));
                };
                (call.input, effects, change) = (input, new_effects, new_change);
                (permission, summary) = (outcome.permission, None);
            }
            let mut verdict = self.gate.evaluate(name, &effects, permission).await;
            // A model that edits by patch is not offered the tool with which it may replace the file.
            if matches!(verdict, Verdict::Ask(_))
                && permission.is_none()
                && !pending.is_hooked()
                && change.after != Node::Absent
                && matches!(self.gate.evaluate(names::WRITE, &effects, None).await, Verdict::Allow(_))
            {
                verdict = self.gate.evaluate(name, &effects, Some(PermissionLevel::Allow)).await;
            }
            if let Verdict::Deny(reason) = verdict {
                return refused(pending, Refusal::denied(reason));
            }
            scope.staged.insert(change.path.clone(), change.after.clone());
            files.push(PendingFile { call: Some(call), effects, verdict, change });
        }
        Ok(PrepareOutcome::Edit(PendingEdit { pending, verdict, files, moves, summary }))
    }

    /// An error from `prepare` may quote a file, so the model gets it only if it may read that file, or has already.
    async fn explain_failure(
        &self,
        error: &anyhow::Error,
        tool: &str,
        mut declared_effects: Vec<Effect>,
        scope: &Scope,
    ) -> String {
        let is_unseen = |path: &PathBuf| path.is_file() && !scope.seen.contains_key(&sys::paths::resolve(path));
        declared_effects.retain(|effect| matches!(effect, Effect::Read(path) if is_unseen(path)));
        if declared_effects.is_empty()
            || matches!(self.gate.evaluate(policy::READ_RULE, &declared_effects, None).await, Verdict::Allow(_))
        {
            return format!("{error:#}");
        }
        format!("{tool} failed, and saying why would show a file that needs approval. Read the file first.")
    }
}

fn blocked_by_hook(reason: &str) -> Refusal {
    Refusal::denied(format!("A hook blocked this call: {reason}"))
}
