use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;

use crate::protocol::{ModelName, ModelRequest, Reply, Stop, Usage};
use crate::provider::fault::Cause::{self, Broken, Busy, Invalid, Overflow, Quota, Silent, Unreachable};
use crate::provider::retry::{Candidate, Patience, Retrier};
use crate::provider::{Answer, Failure, FailureKind, Fault, Listener, Model, Provider, Streamed};

/// Meets its faults in turn, whichever model is asked, and then answers.
struct Outage {
    faults: Mutex<std::vec::IntoIter<Fault>>,
    asked: Mutex<String>,
}

#[async_trait]
impl Provider for Outage {
    async fn answer(&self, model: &Model, _: &ModelRequest, _: &mut Listener<'_>) -> Result<Answer, Fault> {
        self.asked.lock().unwrap().push_str(model.name.as_str());
        let answer = Answer { blocks: Vec::new(), stop: Stop::Finished, usage: Usage::default(), cost_usd: None };
        self.faults.lock().unwrap().next().map_or(Ok(answer), Err)
    }
}

struct Outcome {
    result: Result<Reply, Failure>,
    /// A letter for each try.
    asked: String,
    heard: Vec<Streamed>,
}

/// `line` has a letter for each model.
async fn complete(retrier: &Retrier, line: &str, faults: Vec<Fault>) -> Outcome {
    let outage = Outage { faults: faults.into_iter().into(), asked: Mutex::default() };
    let line = line.chars().map(|name| Candidate::new(Model::unknown(ModelName::new(name.to_string())), &outage));
    let mut heard = Vec::new();
    let result = retrier.complete(line.collect(), &ModelRequest::default(), &mut |streamed| heard.push(streamed)).await;
    Outcome { result, asked: outage.asked.into_inner().unwrap(), heard }
}

fn hasty() -> Patience {
    Patience { first_wait: Duration::ZERO, before_failover: Duration::from_mins(1), ..Patience::default() }
}

fn faults(causes: &[Cause]) -> Vec<Fault> {
    causes.iter().map(|cause| Fault::new(*cause, format!("{cause:?}"))).collect()
}

fn wait_for(wait: Duration) -> Vec<Fault> {
    vec![Fault { retry_after: Some(wait), ..Fault::new(Busy, "Slow down") }]
}

#[tokio::test]
async fn each_cause_gets_its_share_of_patience() {
    let overflow = Overflow { limit: Some(9) };
    for (line, causes, asked, failure) in [
        ("a", &[Busy, Busy][..], "aaa", None),
        ("a", &[Busy; 20], "aaaaaaaaa", Some(FailureKind::Final)),
        ("a", &[Broken; 20], "aaaaa", Some(FailureKind::Final)),
        ("a", &[Unreachable; 20], "aaa", Some(FailureKind::Final)),
        ("a", &[Cause::Authentication], "a", Some(FailureKind::Final)),
        ("ab", &[Busy, Busy], "aaa", None),
        ("ab", &[Busy, Busy, Busy], "aaab", None),
        ("ab", &[Silent], "ab", None),
        ("abc", &[Quota, Invalid], "abc", None),
        ("ab", &[Busy, Busy, Busy, Quota], "aaaba", None),
        ("ab", &[Busy; 20], "aaabbbabababababab", Some(FailureKind::Final)),
        ("ab", &[Invalid], "a", Some(FailureKind::Rejected)),
        ("ab", &[overflow], "a", Some(FailureKind::Overflow { limit: Some(9) })),
    ] {
        let outcome = complete(&Retrier::new(hasty()), line, faults(causes)).await;
        assert_eq!((outcome.asked.as_str(), outcome.result.err().map(|f| f.kind)), (asked, failure), "{causes:?}");
        assert_eq!(outcome.heard.len(), if causes[0] == Unreachable { 0 } else { asked.len() - 1 });
    }
}

#[tokio::test]
async fn a_model_that_failed_is_passed_over_while_it_rests() {
    for (rest, next) in [(Duration::from_hours(1), "b"), (Duration::ZERO, "a")] {
        let retrier = Retrier::new(Patience { rest, ..hasty() });
        let first = complete(&retrier, "ab", faults(&[Quota])).await;
        let (model, fallback) = (ModelName::new("a"), Some(ModelName::new("b")));
        assert_eq!(first.heard, [Streamed::Retry { model, cause: "Quota".into(), wait: Duration::ZERO, fallback }]);
        assert_eq!(first.result.unwrap().meter.model.as_str(), "b");
        assert_eq!(complete(&retrier, "ab", Vec::new()).await.asked, next);
    }
}

#[tokio::test]
async fn a_long_wait_is_left_to_a_fallback_and_one_of_hours_is_reported() {
    let retrier = || Retrier::new(Patience::default());
    assert_eq!(complete(&retrier(), "ab", wait_for(Duration::from_secs(20))).await.asked, "ab");
    let failure = complete(&retrier(), "a", wait_for(Duration::from_hours(5))).await.result.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Final);
    assert!(failure.message.starts_with("a: Slow down. The limit resets in 5 hours, at "), "{failure}");
}

#[tokio::test]
async fn when_all_fail_each_is_named() {
    let outcome = complete(&Retrier::new(hasty()), "ab", faults(&[Quota, Cause::Authentication])).await;
    let message = outcome.result.unwrap_err().message;
    assert_eq!(message, "a: Quota.\nb: Authentication.");
}
