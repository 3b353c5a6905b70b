//! Retries and failover.
//!
//! The chosen model and its fallbacks form a queue. While another model is available, a failing one gets only a few
//! quick retries. Then it enters a cooldown and the next is tried. A model with a transient error stays in the queue,
//! so when all are down they take turns until each has used up its retries. Later requests try models in cooldown last.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::error::ErrorCause;
use super::history::make_ids_unique;
use super::{CompletionError, CompletionErrorKind, Listener, Model, Provider, ProviderError, Streamed};
use crate::protocol::{ModelName, ModelRequest, Reply, RequestMetrics};
use crate::sys::clock::{Clock, millis_since};
use crate::sys::lock;

/// Retries of one model while another is ready to take over.
const QUICK_RETRIES: u32 = 2;

pub struct Retrier {
    policy: RetryPolicy,
    /// When the cooldown of each failed model ends.
    cooldowns: Mutex<HashMap<ModelName, Instant>>,
}

#[derive(Clone, Copy)]
pub struct RetryPolicy {
    /// It doubles with each failure.
    pub initial_delay: Duration,
    pub max_backoff: Duration,
    /// If a service asks for a longer wait, the request fails instead.
    pub max_delay: Duration,
    /// From a model's first failure to its last quick retry.
    pub failover_timeout: Duration,
    pub cooldown: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            initial_delay: Duration::from_millis(500),
            max_backoff: Duration::from_secs(30),
            max_delay: Duration::from_mins(5),
            failover_timeout: Duration::from_secs(4),
            cooldown: Duration::from_mins(1),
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

    async fn attempt(&self, request: &ModelRequest, on: &mut Listener<'_>) -> Result<Reply, ProviderError> {
        let start = Instant::now();
        let mut first_token_ms = None;
        let mut timed = |streamed| {
            if !matches!(streamed, Streamed::Usage(_) | Streamed::Adapted(_)) {
                first_token_ms.get_or_insert_with(|| millis_since(start));
            }
            on(streamed);
        };
        let mut answer = self.provider.answer(&self.model, request, &mut timed).await?;
        make_ids_unique(&mut answer.blocks, &request.messages);
        let metrics = RequestMetrics {
            model: self.model.name.clone(),
            usage: answer.usage,
            cost_usd: answer.cost_usd.or_else(|| self.model.cost_usd(answer.usage)),
            first_token_ms,
            duration_ms: millis_since(start),
        };
        Ok(Reply { blocks: answer.blocks.into(), stop: answer.stop, metrics })
    }
}

impl Retrier {
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy, cooldowns: Mutex::default() }
    }

    /// `candidates` is in order of preference.
    pub async fn complete(
        &self,
        mut candidates: Vec<Candidate<'_>>,
        request: &ModelRequest,
        on: &mut Listener<'_>,
    ) -> Result<Reply, CompletionError> {
        let chosen = candidates.first().map(|candidate| candidate.model.name.clone());
        candidates.sort_by_cached_key(|candidate| self.is_cooling_down(&candidate.model.name));
        let mut given_up = Vec::new();
        while let Some(current) = candidates.first_mut() {
            let model = current.model.name.clone();
            let error = match current.attempt(request, on).await {
                Ok(reply) => {
                    lock(&self.cooldowns).remove(&model);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            tracing::warn!(%model, cause = ?error.cause, detail = error.detail, "a request failed");
            // A refusal is final, and the caller recovers from the others. A request that only a fallback finds invalid
            // may still suit the next.
            if matches!(
                error.cause,
                ErrorCause::Refused | ErrorCause::Overflow { .. } | ErrorCause::TooLarge | ErrorCause::Image
            ) || (error.cause == ErrorCause::Invalid && Some(&model) == chosen.as_ref())
            {
                return Err(self.failure(&model, &error));
            }
            if !self.reorder(&mut candidates, &error) {
                given_up.push(self.failure(&model, &error));
            }
            let Some(next) = candidates.first() else { break };
            let wait = next.not_before.map(|at| at.saturating_duration_since(Instant::now())).unwrap_or_default();
            let fallback = Some(next.model.name.clone()).filter(|next| *next != model);
            // A wrong address fails within seconds, so only the final error is shown.
            if error.cause != ErrorCause::Unreachable || fallback.is_some() {
                on(Streamed::Retry { model, cause: error.detail, wait, fallback });
            }
            tokio::time::sleep(wait).await;
        }
        let kind = given_up
            .iter()
            .map(|it| it.kind)
            .find(|it| *it == CompletionErrorKind::Rejected)
            .unwrap_or(CompletionErrorKind::Final);
        let (messages, causes): (Vec<_>, Vec<_>) = given_up.into_iter().map(|it| (it.message, it.cause)).unzip();
        Err(CompletionError { kind, message: messages.join("\n"), cause: causes.join("\n") })
    }

    fn is_cooling_down(&self, model: &ModelName) -> bool {
        lock(&self.cooldowns).get(model).is_some_and(|until| *until > Instant::now())
    }

    /// Moves the model to try next to the front. Returns false if the failed model has no retries left.
    fn reorder(&self, candidates: &mut Vec<Candidate>, error: &ProviderError) -> bool {
        let now = Instant::now();
        let mut failed = candidates.remove(0);
        failed.failures += 1;
        let retry_at = self.wait(error, failed.failures).map(|wait| now + wait);
        let deadline = *failed.first_failure.get_or_insert(now) + self.policy.failover_timeout;
        let quick = failed.failures <= QUICK_RETRIES && error.cause != ErrorCause::Silent;
        failed.not_before = retry_at;
        if retry_at.is_some_and(|at| quick && at <= deadline) {
            candidates.insert(0, failed);
            return true;
        }
        let cooldown = self.policy.cooldown.max(error.retry_after.unwrap_or_default());
        lock(&self.cooldowns).insert(failed.model.name.clone(), now + cooldown);
        candidates.extend(retry_at.map(|_| failed));
        candidates.sort_by_key(|candidate| candidate.not_before);
        retry_at.is_some()
    }

    /// `None` when it is time to give up on the model.
    fn wait(&self, error: &ProviderError, failures: u32) -> Option<Duration> {
        let retries = match error.cause {
            ErrorCause::Busy => 8,
            // Each of these tries is paid for, or slow.
            ErrorCause::Broken | ErrorCause::Silent => 4,
            ErrorCause::Unreachable => 2,
            _ => 0,
        };
        let RetryPolicy { initial_delay, max_backoff, max_delay, .. } = self.policy;
        let backoff = initial_delay.saturating_mul(2u32.saturating_pow(failures - 1)).min(max_backoff);
        // Jitter keeps agents that failed together from coming back together.
        let jittered = backoff.mul_f64(1.0 - fastrand::f64() / 4.0);
        let wait = error.retry_after.map_or(jittered, |asked| asked.max(initial_delay));
        (failures <= retries && wait <= max_delay).then_some(wait)
    }

    fn failure(&self, model: &ModelName, error: &ProviderError) -> CompletionError {
        let cause = format!("{model}: {}.", error.detail.trim_end_matches('.'));
        let is_a_limit = |wait: &Duration| *wait > self.policy.max_delay && error.cause != ErrorCause::Refused;
        let (kind, fix) = match error.retry_after.filter(is_a_limit) {
            Some(wait) => (
                CompletionErrorKind::Final,
                format!("The limit resets {}. Try again then, or choose another model.", when(wait)),
            ),
            None => (error.kind(), error.fix.clone()),
        };
        CompletionError { kind, message: format!("{cause} {fix}").trim_end().to_owned(), cause }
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
