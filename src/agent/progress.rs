//! Detects a stuck turn: repeated calls, truncated replies, or compactions that free nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::turn_context::TurnExit;
use crate::protocol::{CallResult, Stop, ToolCall};
use crate::tools::is_polling;

const MAX_TRUNCATED_REPLIES: u32 = 3;
const MAX_FUTILE_COMPACTIONS: u32 = 2;
/// How many identical cycles in a row get the model a warning, and how many end the turn.
const REPEATS_TO_WARN: usize = 3;
const REPEATS_TO_STOP: usize = 5;
/// The longest cycle of steps that is detected.
const MAX_CYCLE_STEPS: usize = 3;
/// A call that returns sooner has not waited.
const MIN_POLL_MS: u64 = 200;

#[derive(Default)]
pub struct TurnProgress {
    pub spent_usd: f64,
    truncated_replies: u32,
    /// A fingerprint of each step's calls and results.
    steps: Vec<u64>,
    just_compacted: bool,
    futile_compactions: u32,
}

impl TurnProgress {
    /// Returns what the model should be told before it goes on.
    pub fn after_step(
        &mut self,
        stop: Stop,
        calls: &[ToolCall],
        results: &[CallResult],
    ) -> Result<Option<&'static str>, TurnExit> {
        self.truncated_replies = if stop == Stop::OutputLimit { self.truncated_replies + 1 } else { 0 };
        if self.truncated_replies == MAX_TRUNCATED_REPLIES {
            return Err(TurnExit::failed(format!(
                "The model hit its output limit {MAX_TRUNCATED_REPLIES} times in a row. Ask for the work in smaller pieces, or raise the model's max_output."
            )));
        }
        let Some(first) = calls.first() else {
            return Ok(match stop {
                Stop::OutputLimit => {
                    Some("Your reply was cut off at the output limit. Go on from exactly where it ended.")
                }
                _ => None,
            });
        };
        // Waiting for something outside takes the same call, with the same result, until that is ready.
        let has_waited = |call: &ToolCall| {
            is_polling(call) && results.iter().any(|it| it.call == call.id && it.duration_ms >= MIN_POLL_MS)
        };
        if calls.iter().any(has_waited) {
            self.steps.clear();
        }
        self.steps.push(fingerprint(calls, results));
        match (1..=MAX_CYCLE_STEPS).map(|length| self.repeats(length)).max().unwrap_or(0) {
            REPEATS_TO_STOP.. => Err(TurnExit::failed(format!(
                "Stopped: the model repeated the same {} call {REPEATS_TO_STOP} times with the same result. Tell it what to try instead.",
                first.name
            ))),
            _ if stop == Stop::OutputLimit => {
                Ok(Some("Your reply was cut off at the output limit. Work in smaller pieces."))
            }
            REPEATS_TO_WARN => Ok(Some(
                "You are repeating the same call with the same result. Try another way, or say what blocks you.",
            )),
            _ => Ok(None),
        }
    }

    /// How many times in a row the last `length` steps have happened.
    fn repeats(&self, length: usize) -> usize {
        let mut repeats = self.steps.rchunks_exact(length).peekable();
        let last = repeats.peek().copied();
        repeats.take_while(|cycle| Some(*cycle) == last).count()
    }

    /// Counts a compaction as futile if the window was still full on the request that followed it.
    pub fn record_compaction_outcome(&mut self, still_full: bool) {
        if std::mem::take(&mut self.just_compacted) {
            self.futile_compactions = if still_full { self.futile_compactions + 1 } else { 0 };
        }
    }

    pub fn begin_compaction(&mut self) -> Result<(), TurnExit> {
        if self.futile_compactions >= MAX_FUTILE_COMPACTIONS {
            return Err(TurnExit::failed(
                "Stopped: two compactions in a row left the context window full. The work so far is kept. Use a model with a larger window, check the context_window setting, or /clear.",
            ));
        }
        self.just_compacted = true;
        Ok(())
    }
}

fn fingerprint(calls: &[ToolCall], results: &[CallResult]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for call in calls {
        (&call.name, &call.input).hash(&mut hasher);
        for result in results.iter().filter(|result| result.call == call.id) {
            // Each long output names a file of its own, which makes it no different.
            let blob = result.blob.as_ref().map(|path| path.to_string_lossy());
            match &blob {
                Some(blob) => result.text.split(&**blob).for_each(|piece| piece.hash(&mut hasher)),
                None => result.text.hash(&mut hasher),
            }
        }
    }
    hasher.finish()
}
