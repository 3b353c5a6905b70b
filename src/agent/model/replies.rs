//! Getting the model's next reply. What a service refuses in the history is left out, or every later request would fail too.

use std::sync::Arc;

use super::compactor::Compactor;
use super::stream::{ModelStream, Purpose};
use crate::agent::progress::Progress;
use crate::agent::turn_context::{TurnContext, TurnExit, write_blobs};
use crate::context;
use crate::protocol::{Notice, Record, Reply};
use crate::provider::{Failure, FailureKind};
use crate::session::Item;

/// How often one step makes room after the service has said that there is none.
const MAX_OVERFLOWS: u32 = 4;
const LEAST_OUTPUT_TOKENS: u64 = 1_024;

pub struct Replies {
    pub cx: Arc<TurnContext>,
    pub stream: Arc<ModelStream>,
    pub compactor: Arc<Compactor>,
}

impl Replies {
    /// Gets one whole reply, making room first, and mending what the service refuses.
    pub async fn next(&self, progress: &mut Progress) -> Result<Reply, TurnExit> {
        self.compactor.make_room(progress).await?;
        let mut overflows = 0;
        loop {
            let answer = match self.send_history(None).await? {
                Err(refusal) if refusal.kind == FailureKind::Rejected => self.ask_without_suspects(refusal).await?,
                answer => answer,
            };
            let failure = match answer {
                Ok(reply) => {
                    progress.judge_last_compaction(self.cx.window().is_full(reply.meter.usage.prompt()));
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let (mended, advice) = match failure.kind {
                FailureKind::Overflow { limit } => {
                    overflows += 1;
                    let mended = overflows <= MAX_OVERFLOWS
                        && self.compactor.recover_from_overflow(limit, overflows > 1).await?;
                    (mended, " No more room can be made: send less, use a model with a larger window, or /clear.")
                }
                FailureKind::RejectedImage => (self.drop_images(&failure).await?, ""),
                FailureKind::Rejected | FailureKind::Refused | FailureKind::Final => (false, ""),
            };
            if !mended {
                return Err(TurnExit::failed(failure.message + advice));
            }
        }
    }

    /// Sends the history as it is, or as it would be after the entry `supposed`.
    async fn send_history(&self, supposed: Option<Record>) -> Result<Result<Reply, Failure>, TurnExit> {
        let blob_of = self.cx.blob_namer();
        let built = self.cx.with_log(move |log| {
            let supposed = supposed.map(|record| log.state().supposing([record]));
            let state = supposed.as_ref().unwrap_or(log.state());
            (log.model().clone(), context::request(state, log.options().effort, &blob_of), state.expected_usage())
        });
        let (model, mut request, expected) = built.await?;
        // Some services count the room for the reply against the window.
        let free = self.cx.window().0.saturating_sub(expected.prompt() + expected.prompt() / 20);
        request.max_output = Some(free.max(LEAST_OUTPUT_TOKENS));
        self.stream.complete(&model, &request, Purpose::Reply, expected).await
    }

    /// Returns whether there were any.
    async fn drop_images(&self, refusal: &Failure) -> Result<bool, TurnExit> {
        if self.cx.with_log(|log| log.state().history.items.iter().all(|item| item.images().is_empty())).await? {
            return Ok(false);
        }
        self.cx.commit(Record::ImagesDropped).await?;
        let text = format!("An image was refused, so the conversation goes on without its images. {}", refusal.cause);
        self.cx.notice(Notice::warning(text)).await.map(|()| true)
    }

    /// The history changes only once the service has taken it in that form, so a refusal of something else costs nothing.
    async fn ask_without_suspects(&self, refusal: Failure) -> Result<Result<Reply, Failure>, TurnExit> {
        let sets = self.cx.with_log(|log| (context::suspects(&log.state().history), log.state().last_seq));
        let (sets, last_seq) = sets.await?;
        let copy = self.cx.blob_called(&format!("refused-{last_seq}"));
        for suspects in sets {
            let note = format!(
                "[Left out: the service refused the request while it held this. Grep finds parts of it in {}.]",
                copy.display()
            );
            let withheld = Record::Withheld { entries: suspects.iter().map(|it| it.seq).collect(), note: note.into() };
            let answer = self.send_history(Some(withheld.clone())).await;
            if matches!(answer, Ok(Ok(_))) || self.stream.has_begun() {
                let text = context::transcript(&suspects, &self.cx.blob_namer()).join("\n\n");
                write_blobs(vec![(copy.clone(), text.into())]).await?;
                self.cx.commit(withheld).await?;
                let what = if suspects.iter().any(Item::is_prompt) { "an earlier prompt" } else { "the latest output" };
                let text =
                    format!("The service refused {what}, so the conversation goes on without it. {}", refusal.cause);
                self.cx.notice(Notice::warning(text)).await?;
            }
            if !matches!(answer, Ok(Err(Failure { kind: FailureKind::Rejected, .. }))) {
                return answer;
            }
        }
        Ok(Err(refusal))
    }
}
