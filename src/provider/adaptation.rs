//! Learns from a refusal that names a parameter or a limit. Each lesson changes the request, so none can repeat.

use super::ProviderError;
use super::error::{ErrorCause, number_after};
use super::quirks::Quirks;

/// What a request works without, the more specific first.
const OPTIONAL_PARAMETERS: [&str; 11] = [
    "reasoning.summary",
    "reasoning.effort",
    "reasoning_effort",
    "stream_options",
    "prompt_cache_key",
    "cache_control",
    "output_config",
    "thinkingConfig",
    "thinking",
    "reasoning",
    "include",
];
const OUTPUT_LIMITS: [&str; 4] = ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"];
const UNSUPPORTED: [&str; 8] = [
    "unsupported",
    "not support",
    "unknown",
    "unrecognized",
    "not permitted",
    "not allowed",
    "extra_forbidden",
    "unexpected",
];
/// A shorter reply could not hold an edit.
const MIN_USEFUL_OUTPUT: u64 = 1_024;

/// What is known of one model at one service, for the rest of the session.
#[derive(Clone, Debug, Default)]
pub struct Learned {
    pub quirks: Quirks,
    pub max_output: Option<u64>,
    /// The most that the account may ask for in one request, prompt and output together.
    pub max_request_tokens: Option<u64>,
}

/// The request that was refused.
pub struct Refused<'a> {
    pub error: &'a ProviderError,
    pub body: &'a [u8],
    pub max_output: Option<u64>,
}

pub struct Adaptation {
    /// What has changed for good. It follows the model's name.
    pub notice: Option<String>,
    /// For this request alone.
    pub max_output: Option<u64>,
}

impl Learned {
    /// `None` if sending the request again would not help.
    pub fn adapt(&mut self, refused: &Refused) -> Option<Adaptation> {
        let words = refused.error.detail.to_lowercase();
        let notice = match refused.error.cause {
            ErrorCause::Quota => self.fit_balance(refused, &words),
            ErrorCause::TooLarge => return self.fit_rate_limit(refused, &words),
            ErrorCause::Refused => None,
            _ if words.contains("role") && (words.contains("alternate") || words.contains("after role")) => {
                let is_new = !std::mem::replace(&mut self.quirks.strict_roles, true);
                return is_new.then_some(Adaptation { notice: None, max_output: None });
            }
            ErrorCause::Invalid => {
                self.fit_output_limit(refused, &words).or_else(|| self.omit_parameter(refused, &words))
            }
            _ => None,
        };
        notice.map(|notice| Adaptation { notice: Some(notice), max_output: None })
    }

    /// It leaves a tenth, so that the next requests fit too.
    fn fit_balance(&mut self, refused: &Refused, words: &str) -> Option<String> {
        let affordable = number_after(words, "can only afford ")?;
        let limit = self.lower_output(affordable - affordable / 10, refused)?;
        Some(format!("has credit for only {affordable} tokens of output, so replies are limited to {limit}"))
    }

    fn fit_rate_limit(&mut self, refused: &Refused, words: &str) -> Option<Adaptation> {
        let limit = number_after(words, "limit ").filter(|limit| *limit >= MIN_USEFUL_OUTPUT)?;
        let excess = number_after(words, "requested ")?.checked_sub(limit)?;
        let is_new = self.max_request_tokens.replace(limit) != Some(limit);
        let notice = format!("takes only {limit} tokens a minute on this account, so that counts as its window");
        let fitting = refused.max_output.map_or(limit / 4, |asked| asked.saturating_sub(excess + limit / 100));
        (fitting >= MIN_USEFUL_OUTPUT / 2)
            .then(|| Adaptation { notice: is_new.then_some(notice), max_output: Some(fitting) })
    }

    fn fit_output_limit(&mut self, refused: &Refused, words: &str) -> Option<String> {
        let named = OUTPUT_LIMITS.iter().find(|name| words.contains(*name))?;
        if *named == "max_tokens" && words.contains("max_completion_tokens") && refused.holds("max_tokens") {
            let is_new = !std::mem::replace(&mut self.quirks.completion_tokens, true);
            return is_new.then(|| "wants `max_completion_tokens`, so it gets that".to_owned());
        }
        let numbers = words.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| word.parse::<u64>().ok());
        let stated = numbers.filter(|number| Some(*number) < refused.max_output).max()?;
        let stated = stated - u64::from(words.contains("(exclusive)"));
        Some(format!("writes at most {} tokens, so replies are limited to that", self.lower_output(stated, refused)?))
    }

    fn lower_output(&mut self, limit: u64, refused: &Refused) -> Option<u64> {
        let is_lower = limit >= MIN_USEFUL_OUTPUT && refused.max_output.is_none_or(|asked| limit < asked);
        is_lower.then(|| *self.max_output.insert(limit))
    }

    fn omit_parameter(&mut self, refused: &Refused, words: &str) -> Option<String> {
        let says_unsupported = UNSUPPORTED.iter().any(|phrase| words.contains(phrase));
        let is_named = |name: &str| match refused.error.parameter.as_deref() {
            Some(blamed) if blamed.split(['[', '.']).next() == Some(name) || blamed == name => true,
            _ => says_unsupported && mentions(words, &name.to_lowercase()),
        };
        let is_sent = |name: &str| self.quirks.takes(name) && refused.holds(name.rsplit('.').next().unwrap_or(name));
        let name = OPTIONAL_PARAMETERS.into_iter().find(|name| is_named(name) && is_sent(name))?;
        self.quirks.omit.push(name.to_owned());
        Some(format!("does not take `{name}` here, so that is left out from now on"))
    }
}

impl Refused<'_> {
    fn holds(&self, key: &str) -> bool {
        String::from_utf8_lossy(self.body).contains(&format!("\"{key}\":"))
    }
}

/// A name that is also an ordinary word counts only where it is set off as a name.
fn mentions(words: &str, name: &str) -> bool {
    let is_set_off = ["'", "`", "\""].iter().any(|quote| words.contains(&format!("{quote}{name}{quote}")));
    is_set_off
        || (name.contains(['_', '.']) && words.contains(name))
        || words.starts_with(name)
        || words.contains(&format!("support {name}"))
        || words.contains(&format!(": {name}"))
}
