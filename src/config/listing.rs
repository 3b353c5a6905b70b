//! Each value with its source, for `longrein config`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::assignment::{Source, format_value, is_additive, key_name};
use super::{Config, credentials, own};
use crate::sys::keys::is_secret_name;
use crate::sys::text;

const MASK: &str = "****";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedSetting {
    pub key: String,
    /// Has the key's own type, so one item of an additive list is a list of one. Null if the key is not set.
    pub value: Json,
    /// The value or item, formatted for display.
    #[serde(skip)]
    pub spelt: String,
    pub source: String,
}

impl Config {
    /// Sorted by key. An additive list has a line for each item.
    pub fn listing(&self) -> Vec<ListedSetting> {
        let listed = |key: &[String], value: Json, spelt: String, source: String| {
            let key = text::reveal(&key_name(key)).into_owned();
            ListedSetting { key, value, spelt, source }
        };
        let mut by_key: BTreeMap<Vec<String>, Vec<ListedSetting>> = BTreeMap::new();
        for each in &self.assignments {
            let value = match each.value.as_str() {
                Some(_) if is_secret(&each.key) => MASK.into(),
                Some(written) if each.key.iter().any(|part| part.ends_with("url")) => masked_address(written).into(),
                Some(written) if each.is_under("env") && written.contains("://") => masked_address(written).into(),
                _ => each.value.clone(),
            };
            let lines = by_key.entry(each.key.clone()).or_default();
            let json = if is_additive(&each.key) {
                json!([value])
            } else {
                lines.clear();
                json!(value)
            };
            lines.push(listed(&each.key, json, format_value(&value), each.source.to_string()));
        }
        for (key, mut value) in own::defaults() {
            // Its default depends on the kind of run.
            if key == ["max_turns"] {
                value = self.settings.max_turns.into();
            }
            let spelt = if value.is_null() { "(not set)".to_owned() } else { value.to_string() };
            let default = listed(&key, value, spelt, Source::Default.to_string());
            by_key.entry(key).or_insert_with(|| vec![default]);
        }
        let file = self.paths.shown(&credentials::path(&self.paths));
        for provider in self.credentials.keys() {
            let key = vec!["credentials".to_owned(), provider.clone()];
            by_key.insert(key.clone(), vec![listed(&key, MASK.into(), MASK.to_owned(), file.clone())]);
        }
        by_key.into_values().flatten().collect()
    }
}

fn is_secret(key: &[String]) -> bool {
    matches!(key, [.., table, name] if (table == "env" || table == "headers") && is_secret_name(name))
}

/// Masks a URL's user info and query, which may hold passwords and tokens.
fn masked_address(address: &str) -> String {
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + 3));
    let (rest, query) = rest.split_once('?').map_or((rest, String::new()), |(rest, _)| (rest, format!("?{MASK}")));
    match rest.rsplit_once('@') {
        Some((_, host)) => format!("{scheme}{MASK}@{host}{query}"),
        None => format!("{scheme}{rest}{query}"),
    }
}
