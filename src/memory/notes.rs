//! A snapshot of all entries, with forgotten facts filtered out.
//!
//! A forgotten fact often also appears, in other words, in the conversation that it came from. Such sentences are
//! hidden when older text is read. Filtering on read also covers the user's other projects, and a false match deletes
//! nothing.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, anyhow};
use jiff::civil::Date;
use unicode_segmentation::UnicodeSegmentation;

use super::entry::{Entry, Kind, Scope};
use super::store::Loaded;
use super::terms::{self, Term};

/// A sentence that has this percentage of a forgotten fact's keywords counts as stating it.
const MATCH_PERCENT: usize = 60;
/// A tombstone's id is this prefix and the forgotten fact's id.
const TOMBSTONE_PREFIX: &str = "not-";
/// In a tombstone's text, the words that a correction kept follow this separator.
const KEPT_SEPARATOR: &str = " / ";

pub struct Notes {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// Unreadable entries, each with its location.
    pub damage: Vec<String>,
    /// Why the store could not be read.
    pub failure: Option<String>,
    pub(super) expired: Vec<Entry>,
    pub(super) today: Date,
    forgotten: Vec<Tombstone>,
}

/// The keywords of a fact that was forgotten or corrected.
struct Tombstone {
    day: Date,
    dropped: BTreeSet<Term>,
    /// Those that the correction still has.
    kept: BTreeSet<Term>,
}

impl Notes {
    pub(super) fn new(loaded: Loaded, failure: Option<String>, today: Date, retention_days: u32) -> Self {
        let Loaded { mut entries, damage } = loaded;
        // Of two lines with one id, the later counts.
        entries.reverse();
        let mut seen = HashSet::with_capacity(entries.len());
        entries.retain(|entry| seen.insert(entry.id.clone()));
        entries.sort_unstable_by(|one, other| (one.day, &one.id).cmp(&(other.day, &other.id)));
        let (entries, expired): (Vec<_>, _) = entries.into_iter().partition(|entry| {
            matches!(entry.kind, Kind::Fact | Kind::Forgotten) || entry.age(today) <= retention_days.into()
        });
        let forgotten = entries.iter().filter(|entry| entry.kind == Kind::Forgotten).map(Tombstone::read).collect();
        Self { entries, damage, failure, expired, today, forgotten }
    }

    /// Fails if the store could not be read.
    pub fn checked(self) -> Result<Self> {
        self.failure.clone().map_or(Ok(self), |failure| Err(anyhow!(failure)))
    }

    pub fn of(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }

    /// The entry with forgotten sentences hidden. A fact was saved on purpose, so it is never filtered.
    pub fn shown(&self, entry: &Entry) -> Entry {
        let text = if entry.kind == Kind::Fact { entry.text.clone() } else { self.since(entry.day, &entry.text) };
        Entry { text, ..entry.clone() }
    }

    /// A text of `day`, without what has been forgotten on that day or later.
    pub fn since(&self, day: Date, text: &str) -> String {
        if self.forgotten.iter().all(|tombstone| tombstone.day < day) {
            return text.to_owned();
        }
        let keep = |sentence| match self.says_forgotten(day, sentence) {
            true if sentence.ends_with('\n') => "[…]\n",
            true => "[…] ",
            false => sentence,
        };
        text.split_sentence_bounds().map(keep).collect()
    }

    pub(super) fn says_forgotten(&self, since: Date, sentence: &str) -> bool {
        let said = terms::all(sentence);
        self.forgotten.iter().any(|tombstone| tombstone.day >= since && tombstone.is_stated_by(&said))
    }
}

impl Tombstone {
    fn read(entry: &Entry) -> Self {
        let words = |text: &str| text.split(' ').filter_map(|word| Term::from_str_radix(word, 16).ok()).collect();
        let (dropped, kept) = entry.text.split_once(KEPT_SEPARATOR).unwrap_or((&entry.text, ""));
        Self { day: entry.day, dropped: words(dropped), kept: words(kept) }
    }

    /// A sentence must match most of the old fact, and most of the words that were dropped from it.
    fn is_stated_by(&self, said: &BTreeSet<Term>) -> bool {
        let dropped = self.dropped.intersection(said).count();
        let kept = self.kept.intersection(said).count();
        let is_most = |found: usize, of: usize| found * 100 >= of * MATCH_PERCENT;
        dropped > 0
            && is_most(dropped, self.dropped.len())
            && is_most(dropped + kept, self.dropped.len() + self.kept.len())
    }
}

/// The tombstone that keeps `fact` from coming back. `None` for a correction that only adds words.
pub fn tombstone_of(fact: &Entry, correction: &str, today: Date) -> Option<Entry> {
    let words = terms::keywords(&fact.text);
    let new = terms::all(correction);
    let spelt = |words: BTreeSet<Term>| words.iter().map(|word| format!("{word:x}")).collect::<Vec<_>>().join(" ");
    let text = match (spelt(&words - &new), spelt(&words & &new)) {
        (dropped, _) if dropped.is_empty() => return None,
        (dropped, kept) if kept.is_empty() => dropped,
        (dropped, kept) => format!("{dropped}{KEPT_SEPARATOR}{kept}"),
    };
    Some(tombstone(&fact.id, fact.scope, today, text))
}

pub fn tombstone(fact_id: &str, scope: Scope, day: Date, text: String) -> Entry {
    Entry { id: format!("{TOMBSTONE_PREFIX}{fact_id}"), kind: Kind::Forgotten, scope, day, text, dream: None }
}

/// The facts that were forgotten, and not saved again.
pub fn forgotten_ids(entries: &[Entry]) -> HashSet<&str> {
    let present: HashSet<_> = entries.iter().map(|entry| entry.id.as_str()).collect();
    present.iter().filter_map(|id| id.strip_prefix(TOMBSTONE_PREFIX)).filter(|id| !present.contains(id)).collect()
}
