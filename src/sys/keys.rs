//! Keeping the keys that the program holds out of any text that it shows, stores or sends.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const WITHHELD: &str = "[key withheld]";
/// Anything shorter is a placeholder, such as local servers take, and would match ordinary words.
const SHORTEST: usize = 12;
const SHORTEST_WITH_A_DIGIT: usize = 8;
/// Fields that are not prose, and would no longer work if they were changed.
const VERBATIM: [&str; 5] = ["base64", "blob", "model", "opaque", "path"];

/// It has no `Debug`.
pub struct Keys(Vec<String>);

impl Keys {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let shortest =
            |key: &str| if key.bytes().any(|b| b.is_ascii_digit()) { SHORTEST_WITH_A_DIGIT } else { SHORTEST };
        Self::with_words(values.into_iter().filter(|key| key.len() >= shortest(key)))
    }

    /// Also takes keys that may be ordinary words, for text that is likely to quote one and that nobody works on.
    pub fn with_words(values: impl IntoIterator<Item = String>) -> Self {
        let mut keys: Vec<_> = values.into_iter().filter(|key| key.len() >= SHORTEST_WITH_A_DIGIT).collect();
        // One key may hold another, and would be left in pieces if that went first.
        keys.sort_by_key(|key| Reverse(key.len()));
        Self(keys)
    }

    pub fn values(&self) -> &[String] {
        &self.0
    }

    pub fn withhold<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let without =
            |text: Cow<'a, str>, key| if text.contains(key) { text.replace(key, WITHHELD).into() } else { text };
        self.0.iter().map(String::as_str).fold(Cow::Borrowed(text), without)
    }

    /// The same for every text in `data`. It goes by the serialised form, so a new field is covered without a word.
    pub fn withhold_in<T: Serialize + DeserializeOwned>(&self, data: T) -> T {
        if self.0.is_empty() {
            return data;
        }
        let Ok(mut value) = serde_json::to_value(&data) else { return data };
        if self.withhold_in_value(&mut value) { serde_json::from_value(value).unwrap_or(data) } else { data }
    }

    /// Returns whether there was any.
    fn withhold_in_value(&self, value: &mut Value) -> bool {
        let inner: Vec<&mut Value> = match value {
            Value::String(text) => {
                let Cow::Owned(clean) = self.withhold(text) else { return false };
                *text = clean;
                return true;
            }
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => {
                fields.iter_mut().filter(|(name, _)| !VERBATIM.contains(&name.as_str())).map(|(_, it)| it).collect()
            }
            _ => return false,
        };
        inner.into_iter().filter_map(|it| self.withhold_in_value(it).then_some(())).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_go_whole_and_placeholders_stay() {
        let keys = Keys::new(["dummy-01", "dummy-01-and-more", "not-needed", ""].map(String::from));
        let text = keys.withhold("dummy-01-and-more, dummy-01, not-needed");
        assert_eq!(text, "[key withheld], [key withheld], not-needed");
    }
}
