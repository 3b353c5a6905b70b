//! The log entries of a call. Before its result is committed, hooks see it, secrets are redacted and its size is bounded.

use std::borrow::Cow;
use std::sync::Arc;

use super::call::{FinishedCall, NO_OUTPUT, PendingCall, call_result, with_note};
use crate::agent::changes;
use crate::agent::hook_runner::HookRunner;
use crate::agent::turn_context::{TurnContext, TurnExit, write_blobs};
use crate::hooks::HookEvent;
use crate::protocol::{CallResult, Outcome, Record, Seq, ToolCall, ToolView, TurnEnd};
use crate::sys::text;
use crate::tools::max_result_chars;
use crate::workspace::SeenWatch;

/// The share of the window, in percent, that one result may take.
const MAX_RESULT_PERCENT: u64 = 30;
const MIN_RESULT_LIMIT: usize = 2_000;
/// Room for the line that says what was left out.
const TRUNCATION_NOTE_BYTES: usize = 400;

pub struct ResultWriter {
    pub cx: Arc<TurnContext>,
    pub hooks: Arc<HookRunner>,
}

impl ResultWriter {
    pub async fn log_start(&self, PendingCall { call, title, .. }: &PendingCall) -> Result<Seq, TurnExit> {
        let title = title.clone();
        self.cx.commit(Record::CallStarted { call: call.id.clone(), tool: call.name.clone(), title }).await
    }

    pub async fn record(
        &self,
        FinishedCall { call, output, decision, elapsed, mut hook_context, needs_post_hooks, file_calls }: FinishedCall,
    ) -> Result<CallResult, TurnExit> {
        let duration_ms = elapsed.as_millis().try_into().unwrap_or(u64::MAX);
        let mut result =
            CallResult { decision, duration_ms, ..call_result(call.id.clone(), call.name.clone(), output) };
        // What a call did is committed even if its hooks end the turn.
        let mut exited = Ok(());
        if matches!(result.outcome, Outcome::Done | Outcome::Failed) {
            let is_edit = matches!(result.view, ToolView::Diff { .. });
            let edited_files = (is_edit && self.cx.aids.change_notes).then(|| SeenWatch::start(result.seen.iter()));
            for call in needs_post_hooks.then_some(&call).into_iter().chain(&file_calls) {
                exited = exited.and(self.run_post_hooks(call, &mut result, &mut hook_context).await);
            }
            if let Some(watch) = edited_files
                && let Some((seen, note)) = changes::changed_known_files(&self.cx, watch, "by the user's hooks").await
            {
                result.text = with_note(&result.text, &note).into();
                result.seen.extend(seen);
            }
        }
        if !hook_context.is_empty() {
            result.text = format!("{}\n\nFrom the user's hooks:\n{}", result.text, hook_context.join("\n")).into();
        }
        self.redact_and_truncate(&mut result).await?;
        self.cx.commit(Record::Result(result.clone())).await?;
        if self.cx.cancel.is_cancelled() {
            return Err(TurnExit(TurnEnd::Interrupted));
        }
        exited.map(|()| result)
    }

    async fn run_post_hooks(
        &self,
        call: &ToolCall,
        result: &mut CallResult,
        context: &mut Vec<String>,
    ) -> Result<(), TurnExit> {
        let outcome = self.hooks.run_without_stopping(HookEvent::PostToolUse(call, result)).await?;
        let exited = self.hooks.end_turn_if_requested(&outcome).await;
        context.extend(outcome.block.into_iter().chain(outcome.context));
        if let Some(output) = outcome.output {
            replace_output(result, output);
        }
        exited
    }

    /// Redacts before truncating, which could split a secret. The full text goes to disk. If the text is altered,
    /// its lines no longer count as seen.
    async fn redact_and_truncate(&self, result: &mut CallResult) -> Result<(), TurnExit> {
        let whole = result.text.clone();
        if let Cow::Owned(clean) = self.cx.redactor.redact(&result.text) {
            result.text = clean.into();
        }
        let limit = self.cx.window().bytes(MAX_RESULT_PERCENT).max(MIN_RESULT_LIMIT);
        let max_chars = max_result_chars(&result.tool, self.cx.window().0);
        if result.text.len() > limit || result.text.chars().nth(max_chars).is_some() {
            let path = match result.blob.clone() {
                Some(path) => Ok(path),
                None => {
                    let path = self.cx.named_blob(&uuid::Uuid::new_v4().simple().to_string());
                    write_blobs(vec![(path.clone(), result.text.clone())]).await.map(|()| path)
                }
            };
            let rest = path.as_ref().map_or_else(
                |error| format!("They could not be kept: {error:#}"),
                |path| format!("All of it is in {}; use Grep, or Read with offset and limit", path.display()),
            );
            let half = (limit.min(max_chars) - TRUNCATION_NOTE_BYTES).saturating_sub(rest.len()) / 2;
            let head = text::head(&result.text, half);
            let tail = text::tail(&result.text, half);
            let left_out = result.text.len() - head.len() - tail.len();
            result.text = format!("{head}\n[{left_out} bytes left out here. {rest}.]\n{tail}").into();
            result.blob = path.ok();
        }
        if !Arc::ptr_eq(&whole, &result.text) {
            result.seen.iter_mut().for_each(|seen| seen.shown.clear());
        }
        Ok(())
    }
}

/// Also removes the original's blob and images, since the hook may have replaced it to hide a secret.
fn replace_output(result: &mut CallResult, output: String) {
    if output == *result.text {
        return;
    }
    result.text = if output.trim().is_empty() { NO_OUTPUT.into() } else { output.into() };
    result.images.clear();
    result.seen.iter_mut().for_each(|seen| seen.shown.clear());
    if let Some(blob) = result.blob.take() {
        let _ = std::fs::remove_file(blob);
    }
}
