//! Each value with its source, for `longrein config`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value as Json;
use toml::Value;

use super::assignment::{Source, adds_up, key_name};
use super::{Config, Settings};
use crate::sys::text;

const MASK: &str = "****";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Listed {
    pub key: String,
    pub value: String,
    pub source: String,
}

impl Config {
    /// In the order of the keys. A list that adds up has a line for each item.
    pub fn listing(&self) -> Vec<Listed> {
        let mut by_key: BTreeMap<Vec<String>, Vec<(String, String)>> = BTreeMap::new();
        for each in &self.assignments {
            let values = by_key.entry(each.key.clone()).or_default();
            if !adds_up(&each.key) {
                values.clear();
            }
            let value = match each.value.as_str() {
                Some(written) if each.key.iter().any(|part| part.ends_with("url")) => masked_address(written).into(),
                _ => each.value.clone(),
            };
            values.push((spelt(&value), each.source.to_string()));
        }
        for (key, value) in defaults() {
            let value = if value.is_null() { "(not set)".to_owned() } else { value.to_string() };
            by_key.entry(key).or_insert_with(|| vec![(value, Source::Default.to_string())]);
        }
        let file = self.places.shown(&self.places.config.join("credentials.toml"));
        for provider in self.credentials.keys() {
            by_key.insert(vec!["credentials".to_owned(), provider.clone()], vec![(MASK.to_owned(), file.clone())]);
        }
        let lines = |(key, values): (Vec<String>, Vec<(String, String)>)| {
            let key = text::reveal(&key_name(&key)).into_owned();
            values.into_iter().map(move |(value, source)| Listed { key: key.clone(), value, source })
        };
        by_key.into_iter().flat_map(lines).collect()
    }
}

/// Every fixed key with its default. It goes through JSON because TOML would leave out the keys that have none.
pub(super) fn defaults() -> Vec<(Vec<String>, Json)> {
    fn walk(key: Vec<String>, value: Json, out: &mut Vec<(Vec<String>, Json)>) {
        match value {
            Json::Object(members) => {
                members.into_iter().for_each(|(name, value)| walk([key.as_slice(), &[name]].concat(), value, out));
            }
            leaf => out.push((key, leaf)),
        }
    }
    let mut found = Vec::new();
    walk(Vec::new(), serde_json::to_value(Settings::default()).unwrap_or_default(), &mut found);
    found
}

/// A value on one line, with nothing hidden. Trust fingerprints this spelling, so a change to it brings prompts back.
pub(super) fn spelt(value: &Value) -> String {
    match value {
        Value::String(written) => text::reveal(&Json::from(written.as_str()).to_string()).into_owned(),
        Value::Array(items) => format!("[{}]", items.iter().map(spelt).collect::<Vec<_>>().join(", ")),
        Value::Table(table) => {
            let member = |(name, value): (&String, &Value)| format!("{} = {}", toml_edit::Key::new(name), spelt(value));
            let mut members: Vec<_> = table.iter().map(member).collect();
            members.sort();
            format!("{{ {} }}", members.join(", "))
        }
        other => other.to_string(),
    }
}

/// Passwords and tokens travel before an address's host and in its query.
fn masked_address(address: &str) -> String {
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + 3));
    let (rest, query) = rest.split_once('?').map_or((rest, String::new()), |(rest, _)| (rest, format!("?{MASK}")));
    match rest.rsplit_once('@') {
        Some((_, host)) => format!("{scheme}{MASK}@{host}{query}"),
        None => format!("{scheme}{rest}{query}"),
    }
}
