//! What a store holds. This is a stored format: add fields with defaults, and never rename one.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// Of all stores, and of the outbox.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub kind: Kind,
    pub scope: Scope,
    /// In the user's time zone.
    pub day: Date,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dream: Option<Box<Dream>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Fact,
    /// A prompt and its answer.
    Exchange,
    Digest,
    /// What one dream changed.
    Dream,
    /// A tombstone, which keeps a forgotten fact from coming back. Its text is hashes of the fact's words.
    Forgotten,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    User,
    #[default]
    Project,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dream {
    /// The days whose digests it read. No later dream reads them again.
    pub days: Vec<Date>,
    pub added: Vec<Entry>,
    pub removed: Vec<Entry>,
}

/// Idempotent, so a delivery that may have failed can be repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Replaces any entry of the same id.
    Put(Entry),
    Remove(Entry),
}

impl Entry {
    /// The id is a hash of the text, so a hand-written line needs no id, and no fact is stored twice.
    pub fn fact(scope: Scope, text: &str, day: Date) -> Self {
        let words = format!("{} {}", scope.name(), text.trim_end_matches(['.', '。']).to_lowercase());
        let id = format!("{:.12}", blake3::hash(words.as_bytes()).to_hex().as_str());
        Self { id, kind: Kind::Fact, scope, day, text: text.to_owned(), dream: None }
    }

    pub fn digest(day: Date, text: String) -> Self {
        Self { id: day.to_string(), kind: Kind::Digest, scope: Scope::Project, day, text, dream: None }
    }

    /// In days.
    pub fn age(&self, today: Date) -> i64 {
        today.duration_since(self.day).as_secs() / 86_400
    }

    /// "user fact", "digest", "conversation".
    pub fn label(&self) -> &'static str {
        match (self.kind, self.scope) {
            (Kind::Fact, Scope::User) => "user fact",
            (Kind::Fact, Scope::Project) => "project fact",
            (Kind::Exchange, _) => "conversation",
            (Kind::Digest, _) => "digest",
            (Kind::Dream, _) => "dream",
            (Kind::Forgotten, _) => "forgotten",
        }
    }
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Project => "project",
        }
    }
}

impl Change {
    pub fn entry(&self) -> &Entry {
        let (Self::Put(entry) | Self::Remove(entry)) = self;
        entry
    }

    pub fn put(&self) -> Option<&Entry> {
        matches!(self, Self::Put(_)).then(|| self.entry())
    }

    /// The last change to each entry, sorted by id.
    pub fn last_of_each(changes: &[Self]) -> impl Iterator<Item = &Self> {
        changes.iter().map(|change| (&change.entry().id, change)).collect::<BTreeMap<_, _>>().into_values()
    }
}

pub fn check_version(found: &str) -> anyhow::Result<()> {
    let version: u32 = found.trim().parse().map_err(|_| anyhow::anyhow!("its format version is not a number"))?;
    anyhow::ensure!(version <= FORMAT_VERSION, "a newer longrein wrote it, in format {version}; upgrade this one");
    Ok(())
}
