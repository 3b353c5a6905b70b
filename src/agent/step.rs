//! Getting the model's next reply.

mod aside;

use super::progress::Progress;
use super::streaming::Purpose;
use super::worker::{Halt, Worker};
use crate::context;
use crate::protocol::{Record, Reply};
use crate::provider::{Failure, FailureKind};

/// How often one step makes room after the service has said that there is none.
const MAX_OVERFLOWS: u32 = 4;
const LEAST_OUTPUT_TOKENS: u64 = 1_024;

impl Worker {
    /// Gets one whole reply, making room first, and mending what the service refuses.
    pub async fn ask_model(&self, progress: &mut Progress) -> Result<Reply, Halt> {
        self.make_room(progress).await?;
        let mut overflows = 0;
        loop {
            let answer = match self.send_history(None).await? {
                Err(refusal) if refusal.kind == FailureKind::Rejected => self.ask_without_suspects(refusal).await?,
                answer => answer,
            };
            let failure = match answer {
                Ok(reply) => {
                    progress.judge_last_compaction(self.window().is_full(reply.meter.usage.prompt()));
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let (mended, advice) = match failure.kind {
                FailureKind::Overflow { limit } => {
                    overflows += 1;
                    let mended = overflows <= MAX_OVERFLOWS && self.recover_from_overflow(limit, overflows > 1).await?;
                    (mended, " No more room can be made: send less, use a model with a larger window, or /clear.")
                }
                FailureKind::RejectedImage => (self.drop_images(&failure).await?, ""),
                FailureKind::Rejected | FailureKind::Refused | FailureKind::Final => (false, ""),
            };
            if !mended {
                return Err(Halt::failed(failure.message + advice));
            }
        }
    }

    /// Sends the history as it is, or as it would be after the entry `supposed`.
    pub async fn send_history(&self, supposed: Option<Record>) -> Result<Result<Reply, Failure>, Halt> {
        let blob_of = self.blob_namer();
        let built = self.visit(move |ledger| {
            let supposed = supposed.map(|record| ledger.state().supposing([record]));
            let state = supposed.as_ref().unwrap_or(ledger.state());
            (ledger.model().clone(), context::request(state, ledger.choice().effort, &blob_of), state.expected_usage())
        });
        let (model, mut request, expected) = built.await?;
        // Some services count the room for the reply against the window.
        let free = self.window().0.saturating_sub(expected.prompt() + expected.prompt() / 20);
        request.max_output = Some(free.max(LEAST_OUTPUT_TOKENS));
        self.complete(&model, &request, Purpose::Reply, expected).await
    }
}
