//! Gets a reply through an outage.
//!
//! The chosen model and its fallbacks form a line. While another waits behind it, a model gets only a couple of quick
//! retries; then it rests and the next one is tried. A model whose trouble may pass stays in the line, so when all are
//! down they take turns until each has used up its retries. Later requests start behind the models that still rest.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::fault::Cause;
use super::history::make_ids_unique;
use super::{Failure, FailureKind, Fault, Listener, Model, Provider, Streamed};
use crate::protocol::{ModelName, ModelRequest, Reply, RequestMetrics};
use crate::sys::clock::{Clock, millis_since};
use crate::sys::lock;

/// Retries of one model while another is ready to take over.
const QUICK_RETRIES: u32 = 2;

pub struct Retrier {
    patience: Patience,
    /// Until when each model that failed is passed over.
    resting: Mutex<HashMap<ModelName, Instant>>,
}

#[derive(Clone, Copy)]
pub struct Patience {
    /// It doubles with each failure.
    pub first_wait: Duration,
    pub longest_backoff: Duration,
    /// A service that asks for more is reported instead.
    pub longest_wait: Duration,
    /// From a model's first failure to its last quick retry.
    pub before_failover: Duration,
    pub rest: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            first_wait: Duration::from_millis(500),
            longest_backoff: Duration::from_secs(30),
            longest_wait: Duration::from_mins(5),
            before_failover: Duration::from_secs(4),
            rest: Duration::from_mins(1),
        }
    }
}

pub struct Candidate<'a> {
    model: Model,
    provider: &'a dyn Provider,
    failures: u32,
    first_failure: Option<Instant>,
    not_before: Option<Instant>,
}

impl<'a> Candidate<'a> {
    pub fn new(model: Model, provider: &'a dyn Provider) -> Self {
        Self { model, provider, failures: 0, first_failure: None, not_before: None }
    }

    async fn attempt(&self, request: &ModelRequest, on: &mut Listener<'_>) -> Result<Reply, Fault> {
        let (start, mut first_token_ms) = (Instant::now(), None);
        let mut timed = |streamed| {
            if !matches!(streamed, Streamed::Usage(_)) {
                first_token_ms.get_or_insert_with(|| millis_since(start));
            }
            on(streamed);
        };
        let mut answer = self.provider.answer(&self.model, request, &mut timed).await?;
        make_ids_unique(&mut answer.blocks, &request.messages);
        let meter = RequestMetrics {
            model: self.model.name.clone(),
            usage: answer.usage,
            cost_usd: answer.cost_usd.or_else(|| self.model.cost_usd(answer.usage)),
            first_token_ms,
            duration_ms: millis_since(start),
        };
        Ok(Reply { blocks: answer.blocks.into(), stop: answer.stop, meter })
    }
}

impl Retrier {
    pub fn new(patience: Patience) -> Self {
        Self { patience, resting: Mutex::default() }
    }

    /// `line` is in the order of preference.
    pub async fn complete(
        &self,
        mut line: Vec<Candidate<'_>>,
        request: &ModelRequest,
        on: &mut Listener<'_>,
    ) -> Result<Reply, Failure> {
        let chosen = line.first().map(|candidate| candidate.model.name.clone());
        line.sort_by_cached_key(|candidate| self.is_resting(&candidate.model.name));
        let mut given_up = Vec::new();
        while let Some(current) = line.first_mut() {
            let model = current.model.name.clone();
            let fault = match current.attempt(request, on).await {
                Ok(reply) => {
                    lock(&self.resting).remove(&model);
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            tracing::warn!(%model, cause = ?fault.cause, detail = fault.detail, "a request failed");
            // A refusal stands, and the others are for the caller to mend. A request that only a fallback finds
            // invalid may still suit the next.
            if matches!(fault.cause, Cause::Refused | Cause::Overflow { .. } | Cause::Image)
                || (fault.cause == Cause::Invalid && Some(&model) == chosen.as_ref())
            {
                return Err(self.failure(&model, &fault));
            }
            if !self.reorder(&mut line, &fault) {
                given_up.push(self.failure(&model, &fault));
            }
            let Some(next) = line.first() else { break };
            let wait = next.not_before.map(|at| at.saturating_duration_since(Instant::now())).unwrap_or_default();
            let fallback = Some(next.model.name.clone()).filter(|next| *next != model);
            // A wrong address is settled in a second or two, and one message about it is enough.
            if fault.cause != Cause::Unreachable || fallback.is_some() {
                on(Streamed::Retry { model, cause: fault.detail, wait, fallback });
            }
            tokio::time::sleep(wait).await;
        }
        let kind =
            given_up.iter().map(|it| it.kind).find(|it| *it == FailureKind::Rejected).unwrap_or(FailureKind::Final);
        let (messages, causes): (Vec<_>, Vec<_>) = given_up.into_iter().map(|it| (it.message, it.cause)).unzip();
        Err(Failure { kind, message: messages.join("\n"), cause: causes.join("\n") })
    }

    fn is_resting(&self, model: &ModelName) -> bool {
        lock(&self.resting).get(model).is_some_and(|until| *until > Instant::now())
    }

    /// Puts the model to try next at the head of the line. False if the one that failed has left the line.
    fn reorder(&self, line: &mut Vec<Candidate>, fault: &Fault) -> bool {
        let (now, mut failed) = (Instant::now(), line.remove(0));
        failed.failures += 1;
        let retry_at = self.wait(fault, failed.failures).map(|wait| now + wait);
        let deadline = *failed.first_failure.get_or_insert(now) + self.patience.before_failover;
        let quick = failed.failures <= QUICK_RETRIES && fault.cause != Cause::Silent;
        failed.not_before = retry_at;
        if retry_at.is_some_and(|at| quick && at <= deadline) {
            line.insert(0, failed);
            return true;
        }
        let rest = self.patience.rest.max(fault.retry_after.unwrap_or_default());
        lock(&self.resting).insert(failed.model.name.clone(), now + rest);
        line.extend(retry_at.map(|_| failed));
        line.sort_by_key(|candidate| candidate.not_before);
        retry_at.is_some()
    }

    /// `None` when it is time to give up on the model.
    fn wait(&self, fault: &Fault, failures: u32) -> Option<Duration> {
        let retries = match fault.cause {
            Cause::Busy => 8,
            // Each of these tries is paid for, or slow.
            Cause::Broken | Cause::Silent => 4,
            Cause::Unreachable => 2,
            _ => 0,
        };
        let Patience { first_wait, longest_backoff, longest_wait, .. } = self.patience;
        let backoff = first_wait.saturating_mul(2u32.saturating_pow(failures - 1)).min(longest_backoff);
        // Jitter keeps agents that failed together from coming back together.
        let jittered = backoff.mul_f64(1.0 - fastrand::f64() / 4.0);
        let wait = fault.retry_after.map_or(jittered, |asked| asked.max(first_wait));
        (failures <= retries && wait <= longest_wait).then_some(wait)
    }

    fn failure(&self, model: &ModelName, fault: &Fault) -> Failure {
        let cause = format!("{model}: {}.", fault.detail.trim_end_matches('.'));
        let is_a_limit = |wait: &Duration| *wait > self.patience.longest_wait && fault.cause != Cause::Refused;
        let (kind, fix) = match fault.retry_after.filter(is_a_limit) {
            Some(wait) => (
                FailureKind::Final,
                format!("The limit resets {}. Try again then, or choose another model.", when(wait)),
            ),
            None => (fault.kind(), fault.fix.clone()),
        };
        Failure { kind, message: format!("{cause} {fix}").trim_end().to_owned(), cause }
    }
}

/// "in 5 hours, at 13:27 on Dec 25".
fn when(wait: Duration) -> String {
    let span = match wait.as_secs().div_ceil(60) {
        minutes @ ..120 => format!("{minutes} minutes"),
        minutes @ ..2_880 => format!("{} hours", (minutes + 30) / 60),
        minutes => format!("{} days", (minutes + 720) / 1_440),
    };
    let at = Clock::default().now().checked_add(wait).map(|at| at.strftime(", at %H:%M on %b %-d").to_string());
    format!("in {span}{}", at.unwrap_or_default())
}
