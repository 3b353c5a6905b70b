//! One request to the model, and what streams back.

use std::time::Instant;

use jiff::Timestamp;

use super::progress::Progress;
use super::worker::{Halt, Worker};
use crate::context;
use crate::protocol::{Activity, Block, Live, Meter, ModelName, Notice, Record, Reply, Stop, Usage};
use crate::provider::{Failure, FailureKind, Streamed};
use crate::sys::clock::millis_since;
use crate::sys::lock;

/// How often one step makes room after the service has said that there is none.
const MAX_OVERFLOWS: u32 = 4;
const LEAST_OUTPUT_TOKENS: u64 = 1_024;

/// The reply so far.
pub struct Streaming {
    model: ModelName,
    text: String,
    started: Instant,
}

impl Streaming {
    /// Half a call or unsigned thinking cannot be sent back, so only the text is kept.
    pub fn into_partial_reply(self) -> Option<Reply> {
        // The service reports usage only at the end, so there is none to count.
        let (usage, duration_ms) = (Usage::default(), millis_since(self.started));
        let meter = Meter { model: self.model, usage, cost_usd: Some(0.0), first_token_ms: None, duration_ms };
        let reply = Reply { blocks: [Block::text(&self.text)].into(), stop: Stop::Interrupted, meter };
        (!self.text.trim().is_empty()).then_some(reply)
    }
}

impl Worker {
    /// Gets one whole reply, making room first, and again if the service finds the request too large.
    pub async fn ask_model(&self, progress: &mut Progress) -> Result<Reply, Halt> {
        self.make_room(progress).await?;
        let mut overflows = 0;
        loop {
            self.activity(Activity::Thinking);
            let failure = match self.stream().await? {
                Ok(reply) => {
                    progress.judge_last_compaction(self.window().is_full(reply.meter.usage.prompt()));
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let mended = match failure.kind {
                FailureKind::Overflow { limit } if overflows < MAX_OVERFLOWS => {
                    overflows += 1;
                    self.recover_from_overflow(limit, overflows > 1).await?
                }
                FailureKind::RejectedImage => self.drop_images(&failure).await?,
                _ => false,
            };
            if !mended {
                let advice = match failure.kind {
                    FailureKind::Overflow { .. } => {
                        " No more room can be made: send less, use a model with a larger window, or /clear."
                    }
                    _ => "",
                };
                return Err(Halt::failed(failure.message + advice));
            }
            lock(&self.streaming).take();
            self.live(Live::Restarted);
        }
    }

    async fn stream(&self) -> Result<Result<Reply, Failure>, Halt> {
        let blob_of = self.blob_namer();
        let built = self.visit(move |ledger| {
            (ledger.model().clone(), context::request(ledger.state(), ledger.choice().effort, &blob_of))
        });
        let (model, mut request) = built.await?;
        // Some services count the room for the reply against the window.
        let status = self.agent.status();
        let free = status.context_window.saturating_sub(status.context_used + status.context_used / 20);
        request.max_output = Some(free.max(LEAST_OUTPUT_TOKENS));

        *lock(&self.streaming) =
            Some(Streaming { model: status.model.clone(), text: String::new(), started: Instant::now() });
        let mut retrying = false;
        let mut show = |streamed| self.show(streamed, &mut retrying);
        let answer = self.unless_interrupted(self.services.models.complete(&model, &request, &mut show)).await?;
        if answer.is_ok() {
            lock(&self.streaming).take();
        }
        Ok(answer)
    }

    fn show(&self, streamed: Streamed, retrying: &mut bool) {
        if std::mem::replace(retrying, matches!(streamed, Streamed::Retry { .. })) && !*retrying {
            self.activity(Activity::Thinking);
        }
        let mut guard = lock(&self.streaming);
        let Some(so_far) = guard.as_mut() else { return };
        match streamed {
            Streamed::Text(text) => {
                so_far.text += &text;
                self.live(Live::Text(text));
            }
            Streamed::Thinking(text) => self.live(Live::Thinking(text)),
            Streamed::Call { tool } => self.activity(Activity::Drafting { tool }),
            Streamed::Retry { model, cause, wait, fallback } => {
                so_far.text.clear();
                so_far.model = fallback.clone().unwrap_or_else(|| model.clone());
                self.live(Live::Restarted);
                let until = Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX);
                self.activity(Activity::Retrying { until, cause: cause.clone() });
                self.agent.record(Record::Retried { model, cause, fallback });
            }
        }
    }

    async fn drop_images(&self, failure: &Failure) -> Result<bool, Halt> {
        if self.visit(|ledger| ledger.state().history.items.iter().all(|item| item.images().is_empty())).await? {
            return Ok(false);
        }
        self.commit(Record::ImagesDropped).await?;
        let text = format!("An image was refused, so the conversation goes on without its images. {}", failure.message);
        self.notice(Notice::warning(text)).await.map(|()| true)
    }
}
