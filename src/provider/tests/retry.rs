use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;

use crate::protocol::{ModelName, ModelRequest, Reply, Stop, Usage};
use crate::provider::error::ErrorCause::{self, Broken, Busy, Invalid, Overflow, Quota, Silent, Unreachable};
use crate::provider::retry::{Candidate, Retrier, RetryPolicy};
use crate::provider::{
    Answer, CompletionError, CompletionErrorKind, Listener, Model, Provider, ProviderError, Streamed,
};

/// Fails with each of its errors in turn, whichever model is asked, and then answers.
struct Outage {
    errors: Mutex<std::vec::IntoIter<ProviderError>>,
    asked: Mutex<String>,
}

#[async_trait]
impl Provider for Outage {
    async fn answer(&self, model: &Model, _: &ModelRequest, _: &mut Listener<'_>) -> Result<Answer, ProviderError> {
        self.asked.lock().unwrap().push_str(model.name.as_str());
        let answer = Answer { blocks: Vec::new(), stop: Stop::Finished, usage: Usage::default(), cost_usd: None };
        self.errors.lock().unwrap().next().map_or(Ok(answer), Err)
    }
}

struct Outcome {
    result: Result<Reply, CompletionError>,
    /// A letter for each try.
    asked: String,
    received: Vec<Streamed>,
}

/// `candidates` has a letter for each model.
async fn complete(retrier: &Retrier, candidates: &str, errors: Vec<ProviderError>) -> Outcome {
    let outage = Outage { errors: errors.into_iter().into(), asked: Mutex::default() };
    let candidates =
        candidates.chars().map(|name| Candidate::new(Model::unknown(ModelName::new(name.to_string())), &outage));
    let mut received = Vec::new();
    let result =
        retrier.complete(candidates.collect(), &ModelRequest::default(), &mut |streamed| received.push(streamed)).await;
    Outcome { result, asked: outage.asked.into_inner().unwrap(), received }
}

fn no_delay() -> RetryPolicy {
    RetryPolicy { initial_delay: Duration::ZERO, failover_timeout: Duration::from_mins(1), ..RetryPolicy::default() }
}

fn errors(causes: &[ErrorCause]) -> Vec<ProviderError> {
    causes.iter().map(|cause| ProviderError::new(*cause, format!("{cause:?}"))).collect()
}

fn wait_for(wait: Duration) -> Vec<ProviderError> {
    vec![ProviderError { retry_after: Some(wait), ..ProviderError::new(Busy, "Slow down") }]
}

#[tokio::test]
async fn each_cause_has_its_own_retry_limit() {
    let overflow = Overflow { limit: Some(9) };
    for (candidates, causes, asked, failure) in [
        ("a", &[Busy, Busy][..], "aaa", None),
        ("a", &[Busy; 20], "aaaaaaaaa", Some(CompletionErrorKind::Final)),
        ("a", &[Broken; 20], "aaaaa", Some(CompletionErrorKind::Final)),
        ("a", &[Unreachable; 20], "aaa", Some(CompletionErrorKind::Final)),
        ("a", &[ErrorCause::Authentication], "a", Some(CompletionErrorKind::Final)),
        ("ab", &[Busy, Busy], "aaa", None),
        ("ab", &[Busy, Busy, Busy], "aaab", None),
        ("ab", &[Silent], "ab", None),
        ("abc", &[Quota, Invalid], "abc", None),
        ("ab", &[Busy, Busy, Busy, Quota], "aaaba", None),
        ("ab", &[Busy; 20], "aaabbbabababababab", Some(CompletionErrorKind::Final)),
        ("ab", &[Invalid], "a", Some(CompletionErrorKind::Rejected)),
        ("ab", &[overflow], "a", Some(CompletionErrorKind::Overflow { limit: Some(9) })),
    ] {
        let outcome = complete(&Retrier::new(no_delay()), candidates, errors(causes)).await;
        assert_eq!((outcome.asked.as_str(), outcome.result.err().map(|f| f.kind)), (asked, failure), "{causes:?}");
        assert_eq!(outcome.received.len(), if causes[0] == Unreachable { 0 } else { asked.len() - 1 });
    }
}

#[tokio::test]
async fn a_failed_model_is_skipped_during_its_cooldown() {
    for (cooldown, next) in [(Duration::from_hours(1), "b"), (Duration::ZERO, "a")] {
        let retrier = Retrier::new(RetryPolicy { cooldown, ..no_delay() });
        let first = complete(&retrier, "ab", errors(&[Quota])).await;
        let model = ModelName::new("a");
        let fallback = Some(ModelName::new("b"));
        assert_eq!(first.received, [Streamed::Retry { model, cause: "Quota".into(), wait: Duration::ZERO, fallback }]);
        assert_eq!(first.result.unwrap().metrics.model.as_str(), "b");
        assert_eq!(complete(&retrier, "ab", Vec::new()).await.asked, next);
    }
}

#[tokio::test]
async fn a_long_wait_is_left_to_a_fallback_and_one_of_hours_is_reported() {
    let retrier = || Retrier::new(RetryPolicy::default());
    assert_eq!(complete(&retrier(), "ab", wait_for(Duration::from_secs(20))).await.asked, "ab");
    let failure = complete(&retrier(), "a", wait_for(Duration::from_hours(5))).await.result.unwrap_err();
    assert_eq!(failure.kind, CompletionErrorKind::Final);
    assert!(failure.message.starts_with("a: Slow down. The limit resets in 5 hours, at "), "{failure}");
}

#[tokio::test]
async fn when_all_fail_each_is_named() {
    let outcome = complete(&Retrier::new(no_delay()), "ab", errors(&[Quota, ErrorCause::Authentication])).await;
    let message = outcome.result.unwrap_err().message;
    assert_eq!(message, "a: Quota.\nb: Authentication.");
}
