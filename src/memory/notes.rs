//! All that is remembered at one moment, and what of it may still be shown.
//!
//! A fact that was forgotten is likely to stand, in other words, in the conversation that it came from. Those
//! sentences are left out whenever older text is read. That also reaches the user's other projects, and destroys
//! nothing if it takes a sentence too many.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, anyhow};
use jiff::civil::Date;
use unicode_segmentation::UnicodeSegmentation;

use super::entry::{Entry, Kind, Scope};
use super::store::Loaded;
use super::terms::{self, Term};

/// A sentence with this share of a forgotten fact's telling words, in percent, counts as saying it.
const SAME_SHARE: usize = 60;
/// Put before a forgotten fact's id, it makes the id of the fact's mark.
const MARK: &str = "not-";
/// In a mark's text, it stands before the words that a correction kept.
const KEPT: &str = " / ";

pub struct Notes {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// What could not be read, each with its place.
    pub damage: Vec<String>,
    /// Why the store could not be read.
    pub failure: Option<String>,
    pub(super) expired: Vec<Entry>,
    pub(super) today: Date,
    forgotten: Vec<Mark>,
}

/// The telling words of a fact that was forgotten or corrected.
struct Mark {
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
        let forgotten = entries.iter().filter(|entry| entry.kind == Kind::Forgotten).map(Mark::read).collect();
        Self { entries, damage, failure, expired, today, forgotten }
    }

    /// Fails if the store could not be read.
    pub fn whole(self) -> Result<Self> {
        self.failure.clone().map_or(Ok(self), |failure| Err(anyhow!(failure)))
    }

    pub fn of(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }

    /// An entry as it may be shown or sent. A fact is there because somebody wants it, so it stays whole.
    pub fn shown(&self, entry: &Entry) -> Entry {
        let text = if entry.kind == Kind::Fact { entry.text.clone() } else { self.since(entry.day, &entry.text) };
        Entry { text, ..entry.clone() }
    }

    /// A text of `day`, without what has been forgotten on that day or later.
    pub fn since(&self, day: Date, text: &str) -> String {
        if self.forgotten.iter().all(|mark| mark.day < day) {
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
        self.forgotten.iter().any(|mark| mark.day >= since && mark.is_said_by(&said))
    }
}

impl Mark {
    fn read(entry: &Entry) -> Self {
        let words = |text: &str| text.split(' ').filter_map(|word| Term::from_str_radix(word, 16).ok()).collect();
        let (dropped, kept) = entry.text.split_once(KEPT).unwrap_or((&entry.text, ""));
        Self { day: entry.day, dropped: words(dropped), kept: words(kept) }
    }

    /// A sentence must say the old fact as a whole, and in it what was wrong.
    fn is_said_by(&self, said: &BTreeSet<Term>) -> bool {
        let (dropped, kept) = (self.dropped.intersection(said).count(), self.kept.intersection(said).count());
        let is_most = |found: usize, of: usize| found * 100 >= of * SAME_SHARE;
        dropped > 0
            && is_most(dropped, self.dropped.len())
            && is_most(dropped + kept, self.dropped.len() + self.kept.len())
    }
}

/// The entry that keeps `fact` from coming back. There is none for a correction that only adds to it.
pub fn mark_of(fact: &Entry, correction: &str, today: Date) -> Option<Entry> {
    let (words, new) = (terms::telling(&fact.text), terms::all(correction));
    let spelt = |words: BTreeSet<Term>| words.iter().map(|word| format!("{word:x}")).collect::<Vec<_>>().join(" ");
    let text = match (spelt(&words - &new), spelt(&words & &new)) {
        (dropped, _) if dropped.is_empty() => return None,
        (dropped, kept) if kept.is_empty() => dropped,
        (dropped, kept) => format!("{dropped}{KEPT}{kept}"),
    };
    Some(mark(&fact.id, fact.scope, today, text))
}

pub fn mark(fact_id: &str, scope: Scope, day: Date, text: String) -> Entry {
    Entry { id: format!("{MARK}{fact_id}"), kind: Kind::Forgotten, scope, day, text, dream: None }
}

/// The facts that were forgotten, and not saved again.
pub fn forgotten_ids(entries: &[Entry]) -> HashSet<&str> {
    let present: HashSet<_> = entries.iter().map(|entry| entry.id.as_str()).collect();
    present.iter().filter_map(|id| id.strip_prefix(MARK)).filter(|id| !present.contains(id)).collect()
}
