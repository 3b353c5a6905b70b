//! Saving, correcting and forgetting.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::entry::Change;
use super::{Entry, Kind, Memory, Notes, Scope, notes, terms};
use crate::sys::text;

const MAX_FACT_CHARS: usize = 1_000;

impl Memory {
    /// Returns whether the store has it. If not, it is delivered later.
    pub async fn save(&self, scope: Scope, text: &str) -> Result<bool> {
        self.apply(vec![Change::Put(self.checked_fact(scope, text)?)]).await
    }

    pub async fn correct(&self, id: &str, text: &str) -> Result<()> {
        let notes = self.notes().await;
        let old = notes.of(Kind::Fact).find(|fact| fact.id == id).context("That fact is no longer there.")?;
        let new = self.checked_fact(old.scope, text)?;
        let tombstone = notes::tombstone_of(old, &new.text, notes.today).map(Change::Put);
        self.apply([Change::Remove(old.clone()), Change::Put(new)].into_iter().chain(tombstone).collect())
            .await
            .map(drop)
    }

    /// `which` is an entry's id, or words that match only one fact. Forgetting a digest also removes its day's
    /// conversations.
    pub async fn forget(&self, which: &str) -> Result<Entry> {
        let notes = self.notes().await;
        let entry = find(&notes, which.trim())?.clone();
        let mut changes = vec![Change::Remove(entry.clone())];
        match entry.kind {
            Kind::Fact => changes.extend(notes::tombstone_of(&entry, "", notes.today).map(Change::Put)),
            Kind::Digest => {
                changes.extend(notes.of(Kind::Exchange).filter(|it| it.day == entry.day).cloned().map(Change::Remove));
            }
            Kind::Exchange | Kind::Dream | Kind::Forgotten => {}
        }
        self.apply(changes).await.map(|_| entry)
    }

    pub(super) fn checked_fact(&self, scope: Scope, text: &str) -> Result<Entry> {
        let line = text::one_line(text, MAX_FACT_CHARS + 1);
        ensure!(line.chars().any(char::is_alphanumeric), "The fact is empty.");
        let length = line.chars().count();
        ensure!(length <= MAX_FACT_CHARS, "A fact has at most {MAX_FACT_CHARS} characters. Shorten it, or split it.");
        ensure!(
            self.redact(&line) == line,
            "That seems to hold a secret, so it was not saved. Note where the secret is kept instead."
        );
        Ok(Entry::fact(scope, &line, self.today()))
    }
}

fn find<'a>(notes: &'a Notes, which: &str) -> Result<&'a Entry> {
    if let Some(entry) = notes.entries.iter().find(|entry| entry.id == which) {
        return Ok(entry);
    }
    let all = terms::all(which);
    let rare = terms::rare(which);
    ensure!(!all.is_empty(), "Say which fact to forget, by its id or its words.");
    let facts: Vec<_> = notes.of(Kind::Fact).map(|fact| (fact, terms::all(&fact.text))).collect();
    let mut found: Vec<_> = facts.iter().filter(|(_, words)| *words == all).collect();
    if found.is_empty() {
        // Common words match a fact only if they make up most of it.
        let is_named = |words: &BTreeSet<_>| match rare.is_empty() {
            true => words.is_superset(&all) && all.len() * 2 > words.len(),
            false => words.is_superset(&rare),
        };
        found = facts.iter().filter(|(_, words)| is_named(words)).collect();
    }
    match (found.as_slice(), &notes.failure) {
        ([(only, _)], _) => Ok(only),
        ([], Some(failure)) => bail!("Nothing was forgotten: {failure}."),
        ([], None) if rare.is_empty() => bail!("Those words are too common to name a fact. Give others, or its id."),
        ([], None) => bail!("No fact has those words. Search for it, and give its id."),
        (several, _) => {
            let listed = several.iter().take(10).map(|(fact, _)| format!("\n{} {}", fact.id, fact.text));
            bail!("{} facts have those words. Give the id of one:{}", several.len(), listed.collect::<String>())
        }
    }
}
