//! Keeping secrets out of memory: those that longrein itself holds, and whatever has the shape of one.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use reqwest::Url;

use crate::sys::env::Env;

pub const URL_VARIABLE: &str = "LONGREIN_MEMORY_URL";
/// The target of a copy from one database to another.
pub const COPY_URL_VARIABLE: &str = "LONGREIN_MEMORY_COPY_URL";
pub const EMBEDDINGS_KEY_VARIABLE: &str = "LONGREIN_EMBEDDINGS_KEY";
pub const SECRET_VARIABLES: [&str; 3] = [URL_VARIABLE, COPY_URL_VARIABLE, EMBEDDINGS_KEY_VARIABLE];

const WITHHELD: &str = "[secret]";
/// A password such as `postgres` is also a word, and is only withheld as part of its address.
const SHORTEST_KNOWN: usize = 10;

/// The first group, if it took part, is what leads up to the secret. The second is a value that may be a mere word.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.)*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
        r#"((?i-u:pass(?:word|wd|phrase)|_pass|secret|token|(?:api|access|secret)[_ -]?key|bearer|authorization: basic)["']?(?: is | *[:=] *| )["'`]?|密码[是为：: ]*|パスワード[は：: ]*)([!#-&(-_a-~]{6,})"#,
        r"(?-u:\b)(?:sk|rk|gsk|ghp|gho|ghs|ghu|github_pat|glpat|xox[abprs]|hf|npm|pypi)[-_][A-Za-z0-9_-]{20,}",
        r"(?-u:\b)(?:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30,})",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+",
        r"(?<scheme>://[A-Za-z0-9._%-]*:)[!-.0-~]+@",
    ];
    Regex::new(&shapes.join("|")).expect("the patterns are fixed")
});

pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(known: impl Iterator<Item = String>) -> Self {
        Self(known.filter(|secret| secret.len() >= SHORTEST_KNOWN).collect())
    }

    pub fn without_known(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, WITHHELD))
    }

    pub fn redact(&self, text: &str) -> String {
        let withhold = |found: &Captures| match (found.get(1), found.get(2), found.name("scheme")) {
            (_, _, Some(scheme)) => format!("{}{WITHHELD}@", scheme.as_str()),
            (Some(lead), Some(value), _) if looks_random(value.as_str()) => format!("{}{WITHHELD}", lead.as_str()),
            (Some(_), ..) => found[0].to_owned(),
            _ => WITHHELD.to_owned(),
        };
        SHAPES.replace_all(&self.without_known(text), withhold).into_owned()
    }
}

/// Tells `hunter2` from the next word of "the token is refreshed daily", and from `$TOKEN_2`.
fn looks_random(value: &str) -> bool {
    !value.starts_with('$') && value.contains(|c: char| c.is_ascii_digit() || "!@#%^&+".contains(c))
}

/// The values of [`SECRET_VARIABLES`], and the passwords inside them. An address without one is no secret.
pub fn secrets_in(env: &Env) -> Vec<String> {
    let secrets_of = |value: &str| match Url::parse(value).ok().filter(|url| url.query().is_none()) {
        Some(url) => url.password().map(|password| vec![value.to_owned(), password.to_owned()]).unwrap_or_default(),
        None => vec![value.to_owned()],
    };
    SECRET_VARIABLES.into_iter().filter_map(|name| env.get(name)).flat_map(secrets_of).collect()
}
