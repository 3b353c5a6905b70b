//! Settings as flat `key = value` assignments, and how they merge into one table.

use std::fmt;
use std::sync::Arc;

use toml::{Table, Value};

/// The lists that each layer appends to. A later layer replaces any other list.
const ADDITIVE_LISTS: [&str; 12] = [
    "add_dirs",
    "hooks",
    "mcp.disabled",
    "permissions.allow",
    "permissions.ask",
    "permissions.deny",
    "permissions.secret_exceptions",
    "sandbox.hosts",
    "sandbox.ports",
    "sandbox.readable",
    "sandbox.writable",
    "tools.disabled",
];

#[derive(Clone, Debug)]
pub(super) struct Assignment {
    pub key: Vec<String>,
    /// For an additive list, one item of it. Never a table.
    pub value: Value,
    pub source: Source,
}

/// Where a value was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    /// A longrein settings file: its display name and the line.
    File(Arc<str>, usize),
    /// Another agent's settings file, in which unknown keys are not errors.
    Foreign(Arc<str>, usize),
    Variable(String),
    Flag(&'static str),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(name, line) | Self::Foreign(name, line) => write!(f, "{name}:{line}"),
            Self::Variable(name) => f.write_str(name),
            Self::Flag(flag) => f.write_str(flag),
        }
    }
}

impl Assignment {
    pub fn new(key: &str, value: Value, source: Source) -> Self {
        Self { key: key.split('.').map(str::to_owned).collect(), value, source }
    }

    pub fn is_at(&self, dotted: &str) -> bool {
        self.key.iter().eq(dotted.split('.'))
    }

    pub fn is_under(&self, dotted: &str) -> bool {
        is_under(&self.key, dotted)
    }

    /// The key as TOML spells it.
    pub fn name(&self) -> String {
        key_name(&self.key)
    }
}

pub(super) fn key_name(key: &[String]) -> String {
    key.iter().map(|part| toml_edit::Key::new(part).to_string()).collect::<Vec<_>>().join(".")
}

fn is_under(key: &[String], dotted: &str) -> bool {
    let mut parts = key.iter();
    dotted.split('.').all(|wanted| parts.next().is_some_and(|part| part == wanted))
}

pub(super) fn is_additive(key: &[String]) -> bool {
    ADDITIVE_LISTS.iter().any(|list| is_under(key, list))
}

/// Flattens a nested value into assignments with the same source.
pub(super) fn flatten(key: Vec<String>, value: Value, source: &Source, out: &mut Vec<Assignment>) {
    match value {
        Value::Table(table) => {
            for (name, value) in table {
                flatten([key.as_slice(), &[name]].concat(), value, source, out);
            }
        }
        Value::Array(items) if is_additive(&key) => {
            out.extend(items.into_iter().map(|value| Assignment { key: key.clone(), value, source: source.clone() }));
        }
        value => out.push(Assignment { key, value, source: source.clone() }),
    }
}

/// Merges assignments in order: a later one replaces the value, or appends to an additive list.
pub(super) fn fold(assignments: &[Assignment]) -> Table {
    let mut root = Table::new();
    for Assignment { key, value, .. } in assignments {
        let Some((last, parents)) = key.split_last() else { continue };
        let parent = parents.iter().try_fold(&mut root, |table, name| {
            table.entry(name.as_str()).or_insert_with(|| Table::new().into()).as_table_mut()
        });
        let Some(parent) = parent else { continue };
        if !is_additive(key) {
            parent.insert(last.clone(), value.clone());
        } else if let Value::Array(items) = parent.entry(last.as_str()).or_insert_with(|| Value::Array(Vec::new())) {
            items.push(value.clone());
        }
    }
    root
}

/// Turns byte offsets in a text into line numbers.
pub(super) struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }
}

/// The valid name with the smallest edit distance from `written`, and that distance. Ignores case.
pub fn nearest<'a>(written: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, usize)> {
    let written = crate::sys::text::head(written, 100).to_lowercase();
    let distance = |name: &'a str| (name, strsim::osa_distance(&written, &name.to_lowercase()));
    valid.into_iter().map(distance).min_by_key(|(_, edits)| *edits)
}

/// Formats a value on one line, with invisible characters escaped. Trust fingerprints hash this text, so changing the
/// format makes every trust prompt appear again.
pub(super) fn format_value(value: &Value) -> String {
    match value {
        Value::String(written) => {
            crate::sys::text::reveal(&serde_json::Value::from(written.as_str()).to_string()).into_owned()
        }
        Value::Array(items) => format!("[{}]", items.iter().map(format_value).collect::<Vec<_>>().join(", ")),
        Value::Table(table) => {
            let member =
                |(name, value): (&String, &Value)| format!("{} = {}", toml_edit::Key::new(name), format_value(value));
            let mut members: Vec<_> = table.iter().map(member).collect();
            members.sort();
            format!("{{ {} }}", members.join(", "))
        }
        other => other.to_string(),
    }
}
