//! Getting the model's next reply. What a service refuses in the history is left out, or every later request would fail too.

use std::sync::Arc;

use super::compactor::Compactor;
use super::stream::{ModelStream, Purpose};
use crate::agent::progress::TurnProgress;
use crate::agent::turn_context::{TurnContext, TurnExit, write_blobs};
use crate::context::{self, compaction};
use crate::protocol::{Notice, Record, Reply, ToolUse};
use crate::provider::{CompletionError, CompletionErrorKind};
use crate::session::Item;

/// How many context overflow errors one step may recover from.
const MAX_OVERFLOWS: u32 = 4;
const MIN_OUTPUT_TOKENS: u64 = 1_024;

pub struct ReplyFetcher {
    pub cx: Arc<TurnContext>,
    pub stream: Arc<ModelStream>,
    pub compactor: Arc<Compactor>,
}

impl ReplyFetcher {
    /// Gets one whole reply, compacting first if needed, and recovering from rejected requests.
    pub async fn next(&self, progress: &mut TurnProgress, tool_use: ToolUse) -> Result<Reply, TurnExit> {
        self.compactor.compact_if_needed(progress).await?;
        let mut overflows = 0;
        loop {
            let answer = match self.send_history(None, &tool_use).await? {
                Err(refusal) if refusal.kind == CompletionErrorKind::Rejected => {
                    match self.retry_with_less_history(&tool_use).await? {
                        Some(reply) => Ok(reply),
                        None if overflows == 0
                            && self.compactor.is_nearly_full()
                            && self.compactor.make_room(false).await? =>
                        {
                            overflows += 1;
                            continue;
                        }
                        None => self.retry_with_omissions(refusal, &tool_use).await?,
                    }
                }
                answer => answer,
            };
            let failure = match answer {
                Ok(reply) => {
                    progress.record_compaction_outcome(self.cx.window().should_summarize(reply.metrics.usage.prompt()));
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let (recovered, advice) = match failure.kind {
                CompletionErrorKind::Overflow { limit } => {
                    overflows += 1;
                    let recovered = overflows <= MAX_OVERFLOWS
                        && self.compactor.recover_from_overflow(limit, overflows > 1).await?;
                    (recovered, " No more room can be made: send less, use a model with a larger window, or /clear.")
                }
                CompletionErrorKind::TooLarge => {
                    overflows += 1;
                    let recovered = overflows <= MAX_OVERFLOWS
                        && (self.drop_images(&failure).await? || self.compactor.make_room(overflows > 1).await?);
                    (recovered, " The request cannot be made smaller: send less, or /clear.")
                }
                CompletionErrorKind::RejectedImage => (self.drop_images(&failure).await?, ""),
                CompletionErrorKind::Rejected | CompletionErrorKind::Refused | CompletionErrorKind::Final => {
                    (false, "")
                }
            };
            if !recovered {
                return Err(TurnExit::failed(failure.message + advice));
            }
        }
    }

    /// Sends the history as it is, or as it would be after the record `assumed`.
    async fn send_history(
        &self,
        assumed: Option<Record>,
        tool_use: &ToolUse,
    ) -> Result<Result<Reply, CompletionError>, TurnExit> {
        let blob_path = self.cx.blob_path_fn();
        let built = self.cx.with_log(move |log| {
            let assumed = assumed.map(|record| log.state().with_records([record]));
            let state = assumed.as_ref().unwrap_or(log.state());
            (log.model().clone(), context::request(state, log.effort(), &blob_path), state.expected_usage())
        });
        let (model, mut request, expected) = built.await?;
        // Some services count the room for the reply against the window.
        let free = self.cx.window().0.saturating_sub(expected.prompt() + expected.prompt() / 20);
        request.max_output = Some(free.max(MIN_OUTPUT_TOKENS));
        request.tool_use = tool_use.clone();
        self.stream.complete(&model, &request, Purpose::Reply, expected).await
    }

    /// Finds an overflow that has no known wording: the service takes the request once old output is pruned from it.
    async fn retry_with_less_history(&self, tool_use: &ToolUse) -> Result<Option<Reply>, TurnExit> {
        let used = self.cx.agent.status().context_used;
        let point = self.cx.with_log(move |log| compaction::trial_prune_point(&log.state().history, used)).await?;
        let Some(before) = point.filter(|_| self.compactor.config.settings.context.prune) else { return Ok(None) };
        let Ok(reply) = self.send_history(Some(Record::Pruned { before }), tool_use).await? else { return Ok(None) };
        self.compactor.prune(move |_| Some(before)).await?;
        self.cx.with_log(move |log| log.limit_window(used)).await?;
        let text = format!("The service refused about {used} tokens and took fewer, so that now counts as the window.");
        self.cx.notice(Notice::warning(text)).await.map(|()| Some(reply))
    }

    /// Returns whether there were any.
    async fn drop_images(&self, refusal: &CompletionError) -> Result<bool, TurnExit> {
        if self.cx.with_log(|log| log.state().history.items.iter().all(|item| item.images().is_empty())).await? {
            return Ok(false);
        }
        self.cx.commit(Record::ImagesDropped).await?;
        let text = format!("An image was refused, so the conversation goes on without its images. {}", refusal.cause);
        self.cx.notice(Notice::warning(text)).await.map(|()| true)
    }

    /// Retries with each candidate set of entries left out. An omission is logged only if the provider then accepts
    /// the request, so an unrelated rejection loses no history.
    async fn retry_with_omissions(
        &self,
        refusal: CompletionError,
        tool_use: &ToolUse,
    ) -> Result<Result<Reply, CompletionError>, TurnExit> {
        let sets = self.cx.with_log(|log| (context::omission_candidates(&log.state().history), log.state().last_seq));
        let (sets, last_seq) = sets.await?;
        let copy = self.cx.named_blob(&format!("refused-{last_seq}"));
        for omission_candidates in sets {
            let note = format!(
                "[Left out: the service refused the request while it held this. Grep finds parts of it in {}.]",
                copy.display()
            );
            let withheld =
                Record::Withheld { entries: omission_candidates.iter().map(|it| it.seq).collect(), note: note.into() };
            let answer = self.send_history(Some(withheld.clone()), tool_use).await;
            if matches!(answer, Ok(Ok(_))) || self.stream.has_begun() {
                let text = context::transcript(&omission_candidates, &self.cx.blob_path_fn()).join("\n\n");
                write_blobs(vec![(copy.clone(), text.into())]).await?;
                self.cx.commit(withheld).await?;
                let what = if omission_candidates.iter().any(Item::is_prompt) {
                    "an earlier prompt"
                } else {
                    "the latest output"
                };
                let text =
                    format!("The service refused {what}, so the conversation goes on without it. {}", refusal.cause);
                self.cx.notice(Notice::warning(text)).await?;
            }
            if !matches!(answer, Ok(Err(CompletionError { kind: CompletionErrorKind::Rejected, .. }))) {
                return answer;
            }
        }
        Ok(Err(refusal))
    }
}
