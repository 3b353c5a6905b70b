use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName};
use serde_json::json;

use crate::provider::ProviderError;
use crate::provider::error::ErrorCause;

fn error(status: u16, headers: &[(&'static str, &str)], body: &str) -> ProviderError {
    let header = |(name, value): &(&'static str, &str)| (HeaderName::from_static(name), value.parse().unwrap());
    ProviderError::of_response(status, &headers.iter().map(header).collect::<HeaderMap>(), body.as_bytes())
}

#[test]
fn words_count_before_the_status() {
    let said = |message: &str| json!({"error": {"message": message}}).to_string();
    let overflow = |limit| ErrorCause::Overflow { limit };
    for (status, body, cause) in [
        (529, said("Overloaded"), ErrorCause::Busy),
        (429, said("Too many tokens a minute; reduce the length of the messages"), ErrorCause::Busy),
        (429, json!({"error": {"type": "insufficient_quota", "code": null}}).to_string(), ErrorCause::Quota),
        (
            429,
            json!({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}).to_string(),
            ErrorCause::Quota,
        ),
        (400, said("Your credit balance is too low"), ErrorCause::Quota),
        (402, String::new(), ErrorCause::Quota),
        (401, "Unauthorized".into(), ErrorCause::Authentication),
        (400, json!([{"error": {"message": "API key not valid."}}]).to_string(), ErrorCause::Authentication),
        (400, said("prompt is too long: 210000 tokens > 200000 maximum"), overflow(Some(200_000))),
        (400, said("This model's maximum context length is 131,072 tokens."), overflow(Some(131_072))),
        (
            400,
            json!({"error": {"type": "exceed_context_size_error", "n_ctx": 8192}}).to_string(),
            overflow(Some(8_192)),
        ),
        (413, "<html>".into(), ErrorCause::TooLarge),
        (413, json!({"error": {"type": "request_too_large"}}).to_string(), ErrorCause::TooLarge),
        (400, said("prompt token count of 21000 exceeds the limit of 20000"), overflow(Some(20_000))),
        (400, said("Your request exceeded model token limit: 262144"), overflow(Some(262_144))),
        (
            400,
            said("The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
            overflow(Some(8_192)),
        ),
        (400, said("prompt too long; exceeded max context length by 1000 tokens"), overflow(None)),
        (400, said("Input length 9000 exceeds this model's usable context length"), overflow(None)),
        (400, said("Throttling error: too many tokens, please wait"), ErrorCause::Busy),
        (400, said("image exceeds 5 MB maximum"), ErrorCause::Image),
        (400, said("messages.3: the block is bound to a different conversation"), ErrorCause::StaleReasoning),
        (400, said("Output blocked by content filtering policy"), ErrorCause::Refused),
        (403, said("This model requires moderation. Your input was flagged"), ErrorCause::Refused),
        (200, json!({"error": {"code": "cyber_policy"}}).to_string(), ErrorCause::Refused),
        (429, said("Slow down, as our fair usage policy asks"), ErrorCause::Busy),
        (503, json!({"error": {"code": "content_filter_error"}}).to_string(), ErrorCause::Busy),
        (400, said("unknown field"), ErrorCause::Invalid),
        (404, json!({"error": "model 'x' not found"}).to_string(), ErrorCause::Misdirected),
        (302, String::new(), ErrorCause::Misdirected),
        (502, "<html><title>Bad Gateway</title>".into(), ErrorCause::Busy),
        (403, "<!DOCTYPE html>".into(), ErrorCause::Misdirected),
        (200, json!({"error": {"code": 401}}).to_string(), ErrorCause::Authentication),
        (200, json!({"error": {"code": "data_residency_mismatch"}}).to_string(), ErrorCause::Invalid),
        (200, json!({"choices": []}).to_string(), ErrorCause::Misdirected),
    ] {
        assert_eq!(error(status, &[], &body).cause, cause, "{status} {body}");
    }
}

#[test]
fn a_wait_is_read_in_every_form() {
    let in_body = json!({"error": {"details": [{}, {"retryDelay": "7s"}]}}).to_string();
    for (headers, body, millis) in [
        (&[("retry-after", "2")][..], "", Some(2_000)),
        (&[("retry-after", "2"), ("retry-after-ms", "1500")], "", Some(1_500)),
        (&[], &in_body, Some(7_000)),
        (&[], r#"{"error": {"resets_in_seconds": 18000}}"#, Some(18_000_000)),
        (&[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")], "", Some(365 * 24 * 3_600_000)),
        (&[("retry-after", "1e18")], "", Some(365 * 24 * 3_600_000)),
        (&[("retry-after", "Thu, 01 Jan 2015 00:00:00 GMT")], "", None),
        (&[("retry-after", "-1")], "", None),
        (&[("retry-after", "NaN")], "", None),
    ] {
        assert_eq!(error(429, headers, body).retry_after, millis.map(Duration::from_millis), "{headers:?}");
    }
}
