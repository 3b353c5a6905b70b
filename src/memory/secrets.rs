//! Keeps secrets out of memory: the values of its own variables, and any text that looks like a secret.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use reqwest::Url;

use crate::sys::env::Env;

pub const URL_VARIABLE: &str = "LONGREIN_MEMORY_URL";
/// The target of a copy from one database to another.
pub const COPY_URL_VARIABLE: &str = "LONGREIN_MEMORY_COPY_URL";
pub const EMBEDDINGS_KEY_VARIABLE: &str = "LONGREIN_EMBEDDINGS_KEY";
pub const SECRET_VARIABLES: [&str; 3] = [URL_VARIABLE, COPY_URL_VARIABLE, EMBEDDINGS_KEY_VARIABLE];

const REDACTED: &str = "[secret]";

/// Patterns of secrets. The `value` and `password` groups are only candidates, which [`redact`] checks further.
static SECRET_PATTERNS: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.)*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
        r#"(?<lead>(?i-u:pass(?:word|wd|phrase)|_pass|secret|(?<token>token)|(?:api|access|secret)[_ -]?key|bearer|authorization: basic)["']?(?: is | *[:=] *| )["'`]?|密码[是为：: ]*|パスワード[は：: ]*)(?<value>[!#-&(-_a-~]{6,})"#,
        r"(?-u:\b)(?:sk|rk|gsk|ghp|gho|ghs|ghu|github_pat|glpat|xox[abprs])[-_][A-Za-z0-9_-]{20,}",
        // Long names of functions and packages start like these too.
        r"(?-u:\b)(?:(?:hf|npm)_[A-Za-z0-9]{20,}|pypi-A[A-Za-z0-9_-]{20,})",
        r"(?-u:\b)(?:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30,})",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+",
        r"(?<user>://[A-Za-z0-9._%-]*:)(?<password>[!-.0-~]+)@",
    ];
    Regex::new(&shapes.join("|")).expect("the patterns are fixed")
});

/// Values that only refer to a secret, such as variables, paths and algorithm names.
static MENTIONS: LazyLock<Regex> = LazyLock::new(|| {
    let term = r"(?i-u:base|sha|hs|rs|es|aes|utf|oauth|argon|md|pbkdf|ed|uuidv?|v)-?[0-9]{1,5}(?:id)?";
    let mentions = [
        r"\$.*|<.*>|\{.*\}|%[A-Z0-9_]+%",
        r"(?:~|\.\.?|/[a-z]+)/[A-Za-z0-9._/-]*",
        r"[A-Z]+(?:_(?:[A-Z]+[0-9]?|[0-9]))+",
        &format!(r"(?:[a-z]+[-_])*{term}(?:[-_][a-z]+)*"),
    ];
    Regex::new(&format!("^(?:{})[.,;:)]*$", mentions.join("|"))).expect("the patterns are fixed")
});

/// `text` without whatever has the shape of a secret.
pub fn redact(text: &str) -> Cow<'_, str> {
    SECRET_PATTERNS.replace_all(text, |found: &Captures| match (found.name("value"), found.name("password")) {
        (Some(value), _) if is_secret(value.as_str(), found.name("token").is_some()) => {
            format!("{}{REDACTED}", &found["lead"])
        }
        // A value that is not a secret may still contain one, such as a variable's default.
        (Some(value), _) => {
            let value = value.as_str();
            let is_shaped = |inner: Captures| inner.name("value").is_none_or(|it| is_secret(it.as_str(), false));
            format!(
                "{}{}",
                &found["lead"],
                if SECRET_PATTERNS.captures_iter(value).any(is_shaped) { REDACTED } else { value }
            )
        }
        (_, Some(password)) if is_placeholder(password.as_str()) => found[0].to_owned(),
        (_, Some(_)) => format!("{}{REDACTED}@", &found["user"]),
        (None, None) => REDACTED.to_owned(),
    })
}

/// Tells `hunter2` from the next word of "the token is refreshed daily", and from `$TOKEN_2` or `base64-encoded`.
fn is_secret(value: &str, follows_token: bool) -> bool {
    // Models count in tokens too.
    let is_count = follows_token && value.len() <= 9 && value.chars().all(|c| c.is_ascii_digit() || ",._".contains(c));
    value.contains(|c: char| c.is_ascii_digit() || "!@#%^&+".contains(c)) && !is_count && !MENTIONS.is_match(value)
}

fn is_placeholder(password: &str) -> bool {
    password.starts_with(['$', '<', '{']) || ["password", "PASSWORD", "pass", "***", REDACTED].contains(&password)
}

/// The values of [`SECRET_VARIABLES`], and the passwords inside them. An address without one is no secret.
pub fn secrets_in(env: &Env) -> Vec<String> {
    let secrets_of = |value: &str| match Url::parse(value).ok().filter(|url| url.query().is_none()) {
        Some(url) => url.password().map(|password| vec![value.to_owned(), password.to_owned()]).unwrap_or_default(),
        None => vec![value.to_owned()],
    };
    SECRET_VARIABLES.into_iter().filter_map(|name| env.get(name)).flat_map(secrets_of).collect()
}
