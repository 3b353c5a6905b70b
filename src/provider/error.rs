//! Classifies the errors of model requests.
//!
//! Services are inconsistent: the same problem may come as a status, as an error inside a 200, or as a gateway's web
//! page, and the status often misleads. So one classifier handles them all, and checks the message before the status.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// Why a request got no reply, after every retry and fallback.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct CompletionError {
    pub kind: CompletionErrorKind,
    /// The cause and a suggested fix, for the user. It never holds a key.
    pub message: String,
    /// The cause alone, for a caller that suggests its own fix.
    pub cause: String,
}

/// Tells the caller how it can recover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompletionErrorKind {
    Overflow {
        limit: Option<u64>,
    },
    /// It has too many bytes, which says nothing about the window.
    TooLarge,
    RejectedImage,
    /// Something in the request was refused, and the service does not say what.
    Rejected,
    /// The service stopped it on purpose. It must not be sent again, in any form or to any model.
    Refused,
    /// Changing the request would not help.
    Final,
}

/// Why one attempt failed.
#[derive(Clone, Debug, PartialEq)]
pub struct ProviderError {
    pub cause: ErrorCause,
    /// One line, mostly in the service's own words.
    pub detail: String,
    /// What the user can do if it persists.
    pub fix: String,
    pub retry_after: Option<Duration>,
    /// The parameter that the service blames.
    pub parameter: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCause {
    /// Overloaded, rate limited, or down for now.
    Busy,
    /// The reply was cut or garbled.
    Broken,
    Silent,
    /// Cannot connect to an address that has never answered, and so is probably wrong.
    Unreachable,
    /// Like `Unreachable`, but the connection timed out.
    TimedOut,
    Authentication,
    Quota,
    /// No such model or path, or something else answers at the address.
    Misdirected,
    Overflow {
        limit: Option<u64>,
    },
    TooLarge,
    Image,
    /// The service no longer accepts its own signatures in the history.
    StaleReasoning,
    /// The service finds the request invalid for a reason that we do not know.
    Invalid,
    /// A safety stop, a content filter or the model's own refusal.
    Refused,
    Oversized,
}

/// The limit on the displayed explanation of a refusal.
pub const MAX_REFUSAL_CHARS: usize = 4_000;
/// Adding more to a time could overflow.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(365 * 24);

const REFUSAL_CODES: [&str; 9] = [
    "policy_violation",
    "policyviolation",
    "cyber_policy",
    "bio_policy",
    "\"content_filter\"",
    "moderation_blocked",
    "prohibited_content",
    "guardrail_intervened",
    "data_inspection_failed",
];
/// A rate limit or an outage may be worded like these, so they count only with a status that blames the request.
const REFUSAL_WORDS: [&str; 9] = [
    "content filter",
    "content management policy",
    "content policy",
    "content exists risk",
    "usage polic",
    "safety system",
    "safety reasons",
    "safety_check",
    "was flagged",
];
const STALE_REASONING: [&str; 6] = [
    "bound to a different conversation",
    "invalid `signature`",
    "blocks in the latest assistant message cannot be modified",
    "invalid_encrypted_content",
    "corrupted thought signature",
    "thought signature is not valid",
];
const OVERFLOW: [&str; 25] = [
    "prompt is too long",
    "input is too long",
    "context_length_exceeded",
    "exceed_context_size_error",
    "exceed context limit",
    "exceeds the context window",
    "maximum context length",
    "maximum prompt length",
    "reduce the length of the messages",
    "exceeds the available context size",
    "greater than the context length",
    "longer than the context length",
    "exceeds the maximum number of tokens allowed",
    "prompt token count of",
    "context window exceeds limit",
    "exceeded model token limit",
    "model's context length",
    "prompt too long",
    "max context length",
    "configured context size",
    "maximum allowed input length",
    "context length is only",
    "more than max tokens allowed",
    "too many tokens",
    "token limit exceeded",
];
/// Limits on tokens a minute are worded much like limits on the window.
const RATE_LIMIT: [&str; 4] = ["rate limit", "too many requests", "throttling", "per minute"];
const QUOTA: [&str; 8] = [
    "insufficient_quota",
    "billing_error",
    "credit_balance_exhausted",
    "credit balance is too low",
    "spend_limit",
    "insufficient balance",
    "api usage limits",
    "perday",
];
const AUTHENTICATION: [&str; 5] =
    ["authentication_error", "permission_error", "invalid_api_key", "api_key_invalid", "api key not valid"];
const INVALID: [&str; 5] =
    ["invalid_request", "invalid_prompt", "invalid_argument", "policy", "data_residency_mismatch"];

impl ProviderError {
    pub fn new(cause: ErrorCause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into(), fix: String::new(), retry_after: None, parameter: None }
    }

    pub fn cut() -> Self {
        Self::new(ErrorCause::Broken, "the reply was cut off")
    }

    /// `reason` is the service's code for it.
    pub fn refused(reason: &str, explanation: Option<&str>) -> Self {
        let explanation = explanation.map(|text| format!(": {}", text.trim())).filter(|text| text.len() > 2);
        Self::new(
            ErrorCause::Refused,
            format!("the service declined to go on ({reason}){}", explanation.unwrap_or_default()),
        )
    }

    pub fn oversized(what: String) -> Self {
        Self::new(ErrorCause::Oversized, format!("stopped reading at {what}"))
    }

    /// A response that is not a stream of events.
    pub fn of_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut error = match serde_json::from_str::<Value>(text) {
            Ok(body) if status != 200 => Self::of_error(Some(status), &body),
            Ok(body) if body.get("error").is_some() => Self::of_error(None, &body),
            Err(_) if text.starts_with('<') => Self::of_page(status, text),
            _ if status != 200 => Self::of_error(Some(status), &text.into()),
            _ => Self::new(ErrorCause::Misdirected, format!("the answer is not a stream of events: {text}")),
        };
        let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
        error.cause = match (error.cause, header("x-should-retry")) {
            (ErrorCause::Busy, Some("false")) if status == 429 => ErrorCause::Quota,
            (ErrorCause::Invalid, Some("true")) => ErrorCause::Busy,
            (cause, _) => cause,
        };
        let millis = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1_000);
        error.retry_after = millis.or_else(|| retry_after(header("retry-after")?)).or(error.retry_after);
        error
    }

    /// An error in any dialect's shape, with the response's status unless that was 200.
    pub fn of_error(status: Option<u16>, body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let said = [error, &error["message"], &error["Message"], &error["detail"]].into_iter().find_map(Value::as_str);
        let mut detail = said.map_or_else(|| error.to_string(), str::to_owned);
        // A router passes on the words of the service behind it.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            detail = format!("{detail}: {upstream}");
        }
        let labels = ["type", "code", "status", "details"].map(|field| error[field].to_string());
        let words = format!("{detail} {}", labels.join(" ")).to_lowercase();
        let inner_status = ["code", "status_code"].iter().find_map(|field| error[field].as_u64()?.try_into().ok());
        let cause = classify(status.or(inner_status), &words, error);
        if let Some(explanation) = error["misalignment"]["detailed_explanation"].as_str() {
            detail = format!("{detail} {explanation}");
        }
        let delays = error["details"].as_array().into_iter().flatten();
        let retry_after = delays.filter_map(|item| seconds(item["retryDelay"].as_str()?.strip_suffix('s')?)).next();
        let retry_after = retry_after.or_else(|| seconds(&error["resets_in_seconds"].to_string()));
        let detail = match status {
            Some(status) if detail.is_empty() => format!("HTTP {status}"),
            Some(status) => format!("{} (HTTP {status})", detail.trim_end_matches('.')),
            None => detail,
        };
        Self { retry_after, parameter: error["param"].as_str().map(str::to_owned), ..Self::new(cause, detail) }
    }

    fn of_page(status: u16, page: &str) -> Self {
        let start = page.to_ascii_lowercase().find("<title>").map(|at| at + "<title>".len());
        let title = start.and_then(|start| page.split_at(start).1.split('<').next()).map(str::trim);
        let title = title.map(|title| format!(" \"{title}\"")).unwrap_or_default();
        let cause = match status {
            408 | 429 | 500.. => ErrorCause::Busy,
            413 => ErrorCause::TooLarge,
            _ => ErrorCause::Misdirected,
        };
        Self::new(cause, format!("a proxy or web server answered with an HTML page{title} (HTTP {status})"))
    }

    pub fn kind(&self) -> CompletionErrorKind {
        match self.cause {
            ErrorCause::Overflow { limit } => CompletionErrorKind::Overflow { limit },
            ErrorCause::TooLarge => CompletionErrorKind::TooLarge,
            ErrorCause::Image => CompletionErrorKind::RejectedImage,
            ErrorCause::Invalid => CompletionErrorKind::Rejected,
            ErrorCause::Refused => CompletionErrorKind::Refused,
            _ => CompletionErrorKind::Final,
        }
    }
}

fn classify(status: Option<u16>, words: &str, error: &Value) -> ErrorCause {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    match status {
        _ if says(&REFUSAL_CODES) => ErrorCause::Refused,
        None | Some(400 | 403 | 422 | 451) if says(&REFUSAL_WORDS) => ErrorCause::Refused,
        _ if says(&STALE_REASONING) => ErrorCause::StaleReasoning,
        _ if says(&QUOTA) => ErrorCause::Quota,
        Some(429) => ErrorCause::Busy,
        Some(413) if says(&RATE_LIMIT) => ErrorCause::TooLarge,
        _ if says(&RATE_LIMIT) && says(&OVERFLOW) => ErrorCause::Busy,
        _ if says(&OVERFLOW) || (says(&["input length"]) && says(&["context length"])) => {
            ErrorCause::Overflow { limit: error["n_ctx"].as_u64().or_else(|| stated_limit(words)) }
        }
        _ if says(&AUTHENTICATION) => ErrorCause::Authentication,
        Some(401 | 403) => ErrorCause::Authentication,
        Some(402) => ErrorCause::Quota,
        // The model wrote a call that the service could not read. Another sample may do better.
        _ if says(&["tool_use_failed"]) => ErrorCause::Broken,
        None | Some(400 | 404 | 413 | 415 | 422 | 500) if says(&["image", "multimodal"]) => ErrorCause::Image,
        Some(413) => ErrorCause::TooLarge,
        _ if says(&["request_too_large"]) => ErrorCause::TooLarge,
        _ if says(&["model_not_found", "not_found_error"]) => ErrorCause::Misdirected,
        Some(300..400 | 404 | 405 | 407 | 410 | 501) => ErrorCause::Misdirected,
        Some(408 | 409 | 425 | 498 | 500..) => ErrorCause::Busy,
        Some(400..) => ErrorCause::Invalid,
        _ if says(&INVALID) => ErrorCause::Invalid,
        _ => ErrorCause::Busy,
    }
}

/// The window that an overflow message names.
fn stated_limit(words: &str) -> Option<u64> {
    let leads = [
        "> ",
        "context length is ",
        "context length is only ",
        "context length (",
        "prompt length is ",
        "context size (",
        "context size is ",
        "tokens allowed (",
        "the limit of ",
        "token limit: ",
        "input length of ",
        "with ",
    ];
    leads.iter().find_map(|lead| number_after(words, lead).filter(|limit| *limit >= 1_000))
}

/// The first number that follows `lead`.
pub fn number_after(words: &str, lead: &str) -> Option<u64> {
    words.split(lead).skip(1).find_map(|after| {
        after.chars().filter(|c| *c != ',').take_while(char::is_ascii_digit).collect::<String>().parse().ok()
    })
}

fn retry_after(value: &str) -> Option<Duration> {
    seconds(value)
        .or_else(|| {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
            Some(Duration::from_secs(date.as_second().saturating_sub(Timestamp::now().as_second()).try_into().ok()?))
        })
        .map(|wait| wait.min(MAX_RETRY_AFTER))
}

fn seconds(text: &str) -> Option<Duration> {
    let wait = Duration::try_from_secs_f64(text.parse().ok()?).ok()?;
    Some(wait.min(MAX_RETRY_AFTER))
}
