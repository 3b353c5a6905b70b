//! The end of a call: hooks hear of it, its output is made safe and bounded, and it is committed.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::blobs::keep;
use super::calls::Admitted;
use super::worker::{Halt, Worker};
use crate::hooks::Moment;
use crate::protocol::{CallId, CallResult, Decision, Outcome, Record, ToolCall, TurnEnd};
use crate::sys::text;
use crate::tools::{MAX_RESULT_CHARS, Output};

/// The share of the window, in percent, that one result may take.
const RESULT_SHARE: u64 = 30;
const SMALLEST_CAP: usize = 2_000;
/// Room for the line that says what was left out.
const POINTER_BYTES: usize = 400;
const NO_OUTPUT: &str = "(no output)";

pub struct Finished {
    pub call: ToolCall,
    pub output: Output,
    pub decision: Option<Decision>,
    pub elapsed: Duration,
    /// From the hooks that ran before it.
    pub notes: Vec<String>,
    /// Whether hooks are to hear how it went.
    pub heard: bool,
}

impl Finished {
    /// For a call that was refused or that no model asked for.
    pub fn unheard(Admitted { call, notes, .. }: Admitted, output: Output) -> Self {
        Self { call, output, decision: None, elapsed: Duration::ZERO, notes, heard: false }
    }

    pub fn ran(admitted: Admitted, output: Output, started: Instant) -> Self {
        Self { elapsed: started.elapsed(), heard: true, ..Self::unheard(admitted, output) }
    }
}

pub fn call_result(call: CallId, tool: Arc<str>, output: Output) -> CallResult {
    let Output { outcome, text, view, images, blob, seen } = output;
    let text = if text.trim().is_empty() { NO_OUTPUT.into() } else { text.into() };
    CallResult { call, tool, outcome, text, images, view, blob, seen, decision: None, duration_ms: 0 }
}

/// Leaves the model no way to the old output, which a hook may have replaced for a secret in it.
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

impl Worker {
    pub async fn record(
        &self,
        Finished { call, output, decision, elapsed, mut notes, heard }: Finished,
    ) -> Result<CallResult, Halt> {
        let duration_ms = elapsed.as_millis().try_into().unwrap_or(u64::MAX);
        let mut result =
            CallResult { decision, duration_ms, ..call_result(call.id.clone(), call.name.clone(), output) };
        // What a call did is committed even if its hooks end the turn.
        let mut halted = Ok(());
        if heard && matches!(result.outcome, Outcome::Done | Outcome::Failed) {
            match self.run_hooks(Moment::PostToolUse(&call, &result)).await {
                Ok(heard) => {
                    halted = self.end_turn_if_told(&heard).await;
                    notes.extend(heard.block.into_iter().chain(heard.context));
                    if let Some(output) = heard.output {
                        replace_output(&mut result, output);
                    }
                }
                Err(halt) => halted = Err(halt),
            }
        }
        if !notes.is_empty() {
            result.text = format!("{}\n\nFrom the user's hooks:\n{}", result.text, notes.join("\n")).into();
        }
        self.bound(&mut result).await?;
        self.commit(Record::Result(result.clone())).await?;
        if self.cancel.is_cancelled() {
            return Err(Halt(TurnEnd::Interrupted));
        }
        halted.map(|()| result)
    }

    /// Moves what is too long to disk. Keys go first: a cut could halve one, and a file with one is not fully seen.
    async fn bound(&self, result: &mut CallResult) -> Result<(), Halt> {
        let whole = result.text.clone();
        if let Cow::Owned(clean) = self.services.keys.withhold(&result.text) {
            result.text = clean.into();
        }
        let room = self.window().bytes(RESULT_SHARE).max(SMALLEST_CAP);
        if result.text.len() > room || result.text.chars().nth(MAX_RESULT_CHARS).is_some() {
            let path = match result.blob.clone() {
                Some(path) => Ok(path),
                None => {
                    let path = self.blob_called(&uuid::Uuid::new_v4().simple().to_string());
                    keep(vec![(path.clone(), result.text.clone())]).await.map(|()| path)
                }
            };
            let rest = path.as_ref().map_or_else(
                |error| format!("They could not be kept: {error:#}"),
                |path| format!("All of it is in {}; use Grep, or Read with offset and limit", path.display()),
            );
            let half = (room.min(MAX_RESULT_CHARS) - POINTER_BYTES).saturating_sub(rest.len()) / 2;
            let (head, tail) = (text::head(&result.text, half), text::tail(&result.text, half));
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
