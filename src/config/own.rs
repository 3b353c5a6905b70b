//! Parses longrein's own layers: TOML files, `LONGREIN_*` variables and flags.
//!
//! The types of [`Settings`] are the only list of keys. Serde checks each layer against them, and its error names the
//! valid keys.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use super::assignment::{Assignment, Lines, Source, flatten, is_additive, key_name, nearest};
use super::{HOOK_EVENTS, Settings};
use crate::sys::env::Env;
use crate::sys::text;

/// A file without a `version` key is version 1.
const FORMAT_VERSION: i64 = 1;

/// At zero, each of these would stop every request.
const POSITIVE: [&str; 5] = ["context_window", "max_budget_usd", "max_seconds", "max_turns", "stream_idle_seconds"];

pub(super) fn file(name: &str, content: &str) -> Result<Vec<Assignment>> {
    let file = File { name: name.into(), lines: Lines::of(content) };
    let mut table = DeTable::parse(content).map_err(|error| {
        // Text that was pasted from a web page often has no-break spaces, which look like any other.
        let number = file.lines.at(error.span().map_or(0, |span| span.start));
        let hidden = content.lines().nth(number - 1).and_then(|line| line.chars().find(|c| text::is_hidden(*c)));
        let problem = hidden.map_or("is not valid TOML".to_owned(), |c| format!("hides a U+{:04X}", u32::from(c)));
        anyhow!("{}: {}. This line {problem}; correct or remove it.", file.source_of(&error), error.message())
    })?;
    if let Some(version) = table.get_mut().remove("version") {
        let source = file.source(version.span().start);
        let is_known = i64::deserialize(version.into_deserializer()).is_ok_and(|it| it <= FORMAT_VERSION);
        ensure!(is_known, "{source}: this file is for a newer longrein. Upgrade, or write version = {FORMAT_VERSION}.");
    }
    Settings::deserialize(toml::de::Deserializer::from(table.clone()))
        .map_err(|error| anyhow!("{}: {}", file.source_of(&error), explain(error.message())))?;
    let mut found = Vec::new();
    file.walk(&[], table.into_inner(), &mut found)?;
    validate(found)
}

struct File {
    name: Arc<str>,
    lines: Lines,
}

impl File {
    fn source(&self, offset: usize) -> Source {
        Source::File(self.name.clone(), self.lines.at(offset))
    }

    fn source_of(&self, error: &toml::de::Error) -> Source {
        self.source(error.span().map_or(0, |span| span.start))
    }

    fn walk(&self, parent: &[String], table: DeTable<'_>, out: &mut Vec<Assignment>) -> Result<()> {
        for (name, value) in table {
            let key = [parent, &[name.into_inner().into_owned()]].concat();
            let span = value.span();
            let values = match value.into_inner() {
                DeValue::Table(inner) => {
                    self.walk(&key, inner, out)?;
                    continue;
                }
                DeValue::Array(items) if is_additive(&key) => items.into_iter().collect(),
                other => vec![Spanned::new(span, other)],
            };
            for value in values {
                let source = self.source(value.span().start);
                let value = Value::deserialize(value.into_deserializer())?;
                out.push(Assignment { key: key.clone(), value, source });
            }
        }
        Ok(())
    }
}

/// Each fixed key has a variable: `sandbox.network` is `LONGREIN_SANDBOX_NETWORK`. Other variables are not settings.
pub(super) fn variables(env: &Env) -> Result<Vec<Assignment>> {
    let mut found = Vec::new();
    if env.iter().any(|(name, _)| name.starts_with("LONGREIN_")) {
        for (key, _) in defaults() {
            let name = format!("LONGREIN_{}", key.join("_").to_uppercase());
            if let Some(written) = env.get(&name) {
                found.extend(parse_value(key, written, &Source::Variable(name))?);
            }
        }
    }
    Ok(found)
}

/// One `--set KEY=VALUE`.
pub(super) fn set(pair: &str) -> Result<Vec<Assignment>> {
    let Some((key, written)) = pair.split_once('=') else {
        bail!("--set {}: write KEY=VALUE, such as --set sandbox.network=true.", text::one_line(pair, 80));
    };
    let key = match toml_edit::Key::parse(key.trim()) {
        Ok(parts) => parts.iter().map(|part| part.get().to_owned()).collect(),
        // A shell strips the quotes from models."ollama/qwen3.5".images, so split at the first and last dots only.
        Err(_) => match key.trim().split_once('.').and_then(|(first, rest)| Some((first, rest.rsplit_once('.')?))) {
            Some((first, (middle, last))) => [first, middle, last].map(str::to_owned).to_vec(),
            None => vec![key.to_owned()],
        },
    };
    parse_value(key, written.trim(), &Source::Flag("--set"))
}

/// Reads text as TOML, or else as a string. Either may be the single item of a list.
fn parse_value(key: Vec<String>, written: &str, source: &Source) -> Result<Vec<Assignment>> {
    let parsed = written.parse::<Value>().ok();
    let is_whole = parsed.as_ref().is_some_and(|value| value.is_array() || value.is_table());
    let plain: Vec<Value> = parsed.into_iter().chain((!is_whole).then(|| written.into())).collect();
    let listed = plain.iter().map(|item| Value::Array(vec![item.clone()]));
    let fitting = plain.iter().cloned().chain(listed).find(|value| check_type(&key, value).is_ok());
    value(key, fitting.or_else(|| plain.first().cloned()).unwrap_or_else(|| written.into()), source)
}

pub(super) fn value(key: Vec<String>, value: Value, source: &Source) -> Result<Vec<Assignment>> {
    check_type(&key, &value).map_err(|error| anyhow!("{source} ({}): {}", key_name(&key), explain(error.message())))?;
    let mut found = Vec::new();
    flatten(key, value, source, &mut found);
    validate(found)
}

fn check_type(key: &[String], value: &Value) -> Result<Settings, toml::de::Error> {
    key.iter().rfold(value.clone(), |inner, name| Table::from_iter([(name.clone(), inner)]).into()).try_into()
}

/// Validates what the types cannot express.
fn validate(assignments: Vec<Assignment>) -> Result<Vec<Assignment>> {
    for each in &assignments {
        let source = &each.source;
        if let [table, event] = each.key.as_slice()
            && table == "hooks"
            && let Some((meant, _)) = nearest(event, HOOK_EVENTS).filter(|(meant, _)| meant != event)
        {
            bail!("{source}: unknown hook event `{}`. Did you mean `{meant}`?", text::one_line(event, 80));
        }
        let is_positive = |number: f64| number.is_finite() && number > 0.0;
        if POSITIVE.iter().any(|key| each.is_at(key)) && !number(&each.value).is_some_and(is_positive) {
            bail!("{source}: {} must be a number above 0.", each.name());
        }
    }
    Ok(assignments)
}

pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_float().or_else(|| value.as_integer().map(|whole| whole as f64))
}

/// Rewords a serde error for users, and suggests the nearest valid name.
pub(super) fn explain(message: &str) -> String {
    let quoted = |rest: &str| {
        let (written, valid) = rest.rsplit_once("`, expected ")?;
        let valid: Vec<_> = valid.split('`').skip(1).step_by(2).collect();
        let (meant, _) = nearest(written, valid.iter().copied())?;
        Some((text::one_line(written, 80), meant.to_owned(), valid.join(", ")))
    };
    if let Some((written, meant, _)) = message.strip_prefix("unknown field `").and_then(quoted) {
        return format!("unknown key `{written}`. Did you mean `{meant}`?");
    }
    if let Some((written, meant, all)) = message.strip_prefix("unknown variant `").and_then(quoted) {
        return format!("unknown value `{written}`. Did you mean `{meant}`? The choices are {all}.");
    }
    let Some((found, expected)) = message.trim_end().rsplit_once(", expected ") else {
        return format!("{}.", text::one_line(message, 200));
    };
    let expected = match expected {
        "a sequence" => "a list, such as [\"one\", \"two\"]",
        "a boolean" => "true or false",
        "a string" => "text in quotes",
        "f64" => "a number",
        "u16" => "a whole number up to 65535",
        "u32" | "u64" | "usize" => "a whole number",
        table if table == "a map" || table.starts_with("struct ") => "a table of keys",
        other => other,
    };
    format!("expected {expected}, but found {}.", text::one_line(found.split_once(": ").map_or(found, |it| it.1), 80))
}

/// Every fixed key with its default. It goes through JSON because TOML would leave out the keys that have none.
pub(super) fn defaults() -> Vec<(Vec<String>, serde_json::Value)> {
    fn walk(key: Vec<String>, value: serde_json::Value, out: &mut Vec<(Vec<String>, serde_json::Value)>) {
        match value {
            serde_json::Value::Object(members) => {
                members.into_iter().for_each(|(name, value)| walk([key.as_slice(), &[name]].concat(), value, out));
            }
            leaf => out.push((key, leaf)),
        }
    }
    let mut found = Vec::new();
    walk(Vec::new(), serde_json::to_value(Settings::default()).unwrap_or_default(), &mut found);
    found
}
