//! A request in flight: showing what arrives, and accounting for it if it never ends.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use jiff::Timestamp;

use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::protocol::{
    Activity, Block, Live, ModelName, ModelRequest, Notice, Record, Reply, RequestMetrics, Stop, Usage,
};
use crate::provider::{CompletionError, CompletionErrorKind, Models, Streamed};
use crate::session::estimate_tokens;
use crate::sys::clock::millis_since;
use crate::sys::lock;

pub struct ModelStream {
    cx: Arc<TurnContext>,
    models: Arc<Models>,
    /// The actor reads it when the turn ends, so it is kept even if the turn panics.
    attempt: Mutex<Option<Attempt>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Reply,
    /// Its text is neither shown nor kept until it is whole.
    Summary,
}

/// One try at a request.
struct Attempt {
    model: ModelName,
    started: Instant,
    /// The service has taken the request.
    begun: bool,
    /// Our estimate, until the service sends its own count.
    usage: Usage,
    /// Bytes of text, thinking and arguments.
    written: usize,
    /// Half a call or unsigned thinking cannot be sent back, so only the text is kept.
    text: String,
    /// What to log if it is not finished.
    stop: Stop,
}

impl Attempt {
    fn new(model: ModelName, usage: Usage) -> Self {
        Self {
            model,
            started: Instant::now(),
            begun: false,
            usage,
            written: 0,
            text: String::new(),
            stop: Stop::Interrupted,
        }
    }

    fn metrics(&self, models: &Models) -> RequestMetrics {
        let usage = Usage { output: self.usage.output.max(estimate_tokens(self.written)), ..self.usage };
        // A service may price its replies only at their end. One that had no end must not void the session's total.
        let cost_usd = models.cost_usd(&self.model, usage).or(Some(0.0));
        RequestMetrics {
            model: self.model.clone(),
            usage,
            cost_usd,
            first_token_ms: None,
            duration_ms: millis_since(self.started),
        }
    }
}

impl ModelStream {
    pub fn new(cx: Arc<TurnContext>, models: Arc<Models>) -> Self {
        Self { cx, models, attempt: Mutex::default() }
    }

    /// After an interrupt, or a failure in mid-reply, [`Self::take_unfinished`] has what is to be logged.
    /// A refusal ends the turn here, so that no caller can work around it.
    pub async fn complete(
        &self,
        model: &ModelName,
        request: &ModelRequest,
        purpose: Purpose,
        expected: Usage,
    ) -> Result<Result<Reply, CompletionError>, TurnExit> {
        let activity = if purpose == Purpose::Reply { Activity::Thinking } else { Activity::Compacting };
        self.cx.activity(activity.clone());
        *lock(&self.attempt) = Some(Attempt::new(self.cx.agent.status().model.clone(), expected));
        let mut retrying = false;
        let mut on_event = |streamed: Streamed| {
            if std::mem::replace(&mut retrying, matches!(streamed, Streamed::Retry { .. })) && !retrying {
                self.cx.activity(activity.clone());
            }
            self.on_streamed(streamed, purpose);
        };
        let answer = self.cx.unless_interrupted(self.models.complete(model, request, &mut on_event)).await?;
        if let Err(CompletionError { kind: CompletionErrorKind::Refused, message, .. }) = answer {
            if let Some(attempt) = lock(&self.attempt).as_mut().filter(|_| purpose == Purpose::Reply) {
                attempt.stop = Stop::Refused;
            }
            return Err(TurnExit::failed(message));
        }
        let failed_mid_stream = matches!(answer, Err(CompletionError { kind: CompletionErrorKind::Final, .. }));
        let ended = lock(&self.attempt).take_if(|attempt| !failed_mid_stream || attempt.written == 0);
        if let Some(ended) = ended.filter(|_| answer.is_err()) {
            self.discard(&ended);
        }
        Ok(answer)
    }

    /// Whether the service took the request that is in flight, or that broke off.
    pub fn has_begun(&self) -> bool {
        lock(&self.attempt).as_ref().is_some_and(|attempt| attempt.begun)
    }

    pub fn take_unfinished(&self) -> Option<Record> {
        let attempt = lock(&self.attempt).take().filter(|attempt| attempt.begun)?;
        let metrics = attempt.metrics(&self.models);
        let blocks = Vec::from_iter((!attempt.text.trim().is_empty()).then(|| Block::text(attempt.text)));
        Some(match attempt.stop {
            Stop::Interrupted if blocks.is_empty() => Record::Aside(metrics),
            stop => Record::Reply(Reply { blocks: blocks.into(), stop, metrics }),
        })
    }

    fn on_streamed(&self, streamed: Streamed, purpose: Purpose) {
        if let Streamed::Adapted(text) = streamed {
            return self.cx.agent.record(Record::Notice(Notice::warning(text)));
        }
        let mut guard = lock(&self.attempt);
        let Some(attempt) = guard.as_mut() else { return };
        attempt.begun = true;
        match &streamed {
            Streamed::Text(text) | Streamed::Thinking(text) => attempt.written += text.len(),
            Streamed::Arguments(bytes) => attempt.written += bytes,
            Streamed::Usage(usage) if usage.prompt() > 0 => attempt.usage = *usage,
            _ => {}
        }
        match streamed {
            Streamed::Retry { model, cause, wait, fallback } => {
                self.discard(attempt);
                *attempt = Attempt::new(
                    fallback.clone().unwrap_or_else(|| model.clone()),
                    Usage { output: 0, ..attempt.usage },
                );
                let until = Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX);
                self.cx.activity(Activity::Retrying { until, cause: cause.clone() });
                self.cx.agent.record(Record::Retried { model, cause, fallback });
            }
            _ if purpose == Purpose::Summary => {}
            Streamed::Text(text) => {
                attempt.text += &text;
                self.cx.live(Live::Text(text));
            }
            Streamed::Thinking(text) => self.cx.live(Live::Thinking(text)),
            Streamed::Call { tool } => self.cx.activity(Activity::Drafting { tool }),
            Streamed::Arguments(_) | Streamed::Usage(_) | Streamed::Adapted(_) => {}
        }
    }

    /// A try that failed is paid for if the model had begun to write.
    fn discard(&self, failed: &Attempt) {
        self.cx.live(Live::Restarted);
        if failed.written > 0 {
            self.cx.agent.record(Record::Aside(failed.metrics(&self.models)));
        }
    }
}
