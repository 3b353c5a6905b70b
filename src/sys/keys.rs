//! Keeping the keys that the program holds out of any text that it shows, stores or sends.

use std::borrow::Cow;
use std::cmp::Reverse;

const WITHHELD: &str = "[key withheld]";
/// Anything shorter is a placeholder, such as local servers take, and would match ordinary words.
const SHORTEST: usize = 12;
const SHORTEST_WITH_A_DIGIT: usize = 8;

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
