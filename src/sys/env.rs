//! Environment variables, read once and passed in.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

/// It holds keys, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Env(Arc<BTreeMap<String, String>>);

impl Env {
    pub fn of_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(text).collect()
    }

    /// A blank value counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Whether a switch is set to `1`, `true` or the like.
    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["1", "true", "yes", "on"].iter().any(|on| value.eq_ignore_ascii_case(on)))
    }

    /// A copy in which `more` are added, or replace those of the same name.
    pub fn with<'a>(&'a self, more: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.iter().chain(more).collect()
    }

    /// Fills in `${NAME}` and `${NAME:-default}`.
    pub fn expand(&self, mut text: &str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((inner, after)) = rest.split_once('}')
        {
            let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
            let value = self.get(name).or(default).or(self.0.contains_key(name).then_some(""));
            expanded += before;
            expanded +=
                value.with_context(|| format!("{name} is not set; export it, or write ${{{name}:-default}}"))?;
            text = after;
        }
        Ok(expanded + text)
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(Arc::new(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_once() {
        let env: Env = [("A", "${B}"), ("BLANK", "")].into_iter().collect();
        assert_eq!(env.expand("${A}/${B:-b}/${BLANK}/${BLANK:-c}/$A/${").unwrap(), "${B}/b//c/$A/${");
        assert!(env.expand("${B}").unwrap_err().to_string().starts_with("B is not set"));
    }
}
