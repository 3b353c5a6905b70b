//! Redacts API keys from any text that longrein shows, stores or sends.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::lock;

const REDACTED: &str = "[key withheld]";
/// Anything shorter is a placeholder, such as local servers take, and would match ordinary words.
const MIN_LENGTH: usize = 12;
const MIN_LENGTH_WITH_DIGIT: usize = 8;
/// Fields that are not prose, and would no longer work if they were changed.
const VERBATIM: [&str; 5] = ["base64", "blob", "model", "opaque", "path"];
/// How much of a long text is searched at a time.
const SEARCH_BYTES: usize = 256 << 10;

/// The secret values to redact. It has no `Debug`, so that they cannot be logged.
pub struct Redactor {
    keys: Vec<String>,
    fetched: FetchedKeys,
}

/// Keys that become known while a session runs, such as those that a command prints. Clones share them.
#[derive(Clone, Default)]
pub struct FetchedKeys(Arc<Mutex<Vec<String>>>);

impl FetchedKeys {
    pub fn add(&self, key: &str) {
        let mut keys = lock(&self.0);
        if key.len() >= MIN_LENGTH_WITH_DIGIT && !keys.iter().any(|known| known == key) {
            keys.push(key.to_owned());
        }
    }
}

/// Whether a variable or a header of this name is likely to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let has_secret_word =
        |word| matches!(word, "key" | "apikey" | "token" | "secret" | "password" | "auth" | "authorization");
    name.split(['-', '_']).any(has_secret_word) || name.ends_with("headers")
}

impl Redactor {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let shortest =
            |key: &str| if key.bytes().any(|b| b.is_ascii_digit()) { MIN_LENGTH_WITH_DIGIT } else { MIN_LENGTH };
        Self::including_short(values.into_iter().filter(|key| key.len() >= shortest(key)))
    }

    /// Also redacts short keys that may be ordinary words. Use it for error messages, where a false match is harmless.
    pub fn including_short(values: impl IntoIterator<Item = String>) -> Self {
        let mut keys: Vec<_> = values.into_iter().filter(|key| key.len() >= MIN_LENGTH_WITH_DIGIT).collect();
        // Longest first, since one key may contain another.
        keys.sort_by(|one, other| (Reverse(one.len()), one).cmp(&(Reverse(other.len()), other)));
        keys.dedup();
        Self { keys, fetched: FetchedKeys::default() }
    }

    pub fn with_fetched(self, fetched: FetchedKeys) -> Self {
        Self { fetched, ..self }
    }

    pub fn values(&self) -> &[String] {
        &self.keys
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let without =
            |text: Cow<'a, str>, key: &str| if text.contains(key) { text.replace(key, REDACTED).into() } else { text };
        let fetched = lock(&self.fetched.0);
        self.keys.iter().chain(&*fetched).map(String::as_str).fold(Cow::Borrowed(text), without)
    }

    /// Redacts every string in `data`. It works on the serialised form, so new fields are covered automatically.
    pub fn redact_fields<T: Serialize + DeserializeOwned>(&self, data: T) -> T {
        if !self.may_be_in(&data) {
            return data;
        }
        let Ok(mut value) = serde_json::to_value(&data) else { return data };
        if self.redact_value(&mut value) { serde_json::from_value(value).unwrap_or(data) } else { data }
    }

    /// Searches the JSON text, which takes far less time and memory than a tree of values.
    fn may_be_in(&self, data: &impl Serialize) -> bool {
        let fetched = lock(&self.fetched.0).clone();
        if self.keys.is_empty() && fetched.is_empty() {
            return false;
        }
        let in_json = |key: &String| Value::from(key.as_str()).to_string().trim_matches('"').to_owned();
        let mut search =
            KeySearch { keys: self.keys.iter().chain(&fetched).map(in_json).collect(), unsearched: Vec::new() };
        serde_json::to_writer(&mut search as &mut dyn Write, data).is_err() || search.flush().is_err()
    }

    /// Returns whether anything was redacted.
    fn redact_value(&self, value: &mut Value) -> bool {
        let inner: Vec<&mut Value> = match value {
            Value::String(text) => {
                let Cow::Owned(clean) = self.redact(text) else { return false };
                *text = clean;
                return true;
            }
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => {
                fields.iter_mut().filter(|(name, _)| !VERBATIM.contains(&name.as_str())).map(|(_, it)| it).collect()
            }
            _ => return false,
        };
        inner.into_iter().filter_map(|it| self.redact_value(it).then_some(())).count() > 0
    }
}

/// Fails once a key has been written to it and flushed.
struct KeySearch {
    keys: Vec<String>,
    unsearched: Vec<u8>,
}

impl Write for KeySearch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsearched.len() >= SEARCH_BYTES {
            self.flush()?;
        }
        self.unsearched.write(&bytes[..bytes.len().min(SEARCH_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = String::from_utf8_lossy(&self.unsearched);
        if self.keys.iter().any(|key| text.contains(key)) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // The end may be the start of a key.
        let longest = self.keys.iter().map(String::len).max().unwrap_or(0);
        self.unsearched.drain(..self.unsearched.len().saturating_sub(longest));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_go_whole_and_placeholders_stay() {
        let keys = Redactor::new(["dummy-01", "dummy-01-and-more", "not-needed", ""].map(String::from));
        let text = keys.redact("dummy-01-and-more, dummy-01, not-needed");
        assert_eq!(text, "[key withheld], [key withheld], not-needed");
    }

    #[test]
    fn a_key_is_found_across_the_parts_of_a_long_text() {
        let key = "é\t1\t2\t3\té";
        for lead in SEARCH_BYTES - 20..SEARCH_BYTES + 2 {
            let field = Redactor::new([key.to_owned()]).redact_fields("x".repeat(lead) + key + "\tand more");
            assert!(field.ends_with("x[key withheld]\tand more"), "after {lead} bytes");
        }
    }

    #[test]
    fn a_key_that_json_escapes_is_found_in_a_field() {
        for key in [r#""quoted-key-1""#, r"back\slash-1\", "tab\tkey-é-1"] {
            let fields = Redactor::new([key.to_owned()]).redact_fields(vec![format!("a {key} b")]);
            assert_eq!(fields, ["a [key withheld] b"]);
        }
    }
}
