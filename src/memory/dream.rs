//! A *dream* has the model turn digests into long-term facts. It is stored with its changes, so it can be reverted.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use jiff::civil::Date;
use serde::Deserialize;

use super::entry::{Change, Dream};
use super::{Entry, Kind, Memory, Notes, Scope, Summarizer};
use crate::sys::text::counted;

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/dream.md");

const MAX_ADDED: usize = 50;

/// What the model answers.
#[derive(Deserialize)]
struct Proposal {
    #[serde(default)]
    add: Vec<Proposed>,
    #[serde(default)]
    remove: Vec<String>,
}

#[derive(Deserialize)]
struct Proposed {
    #[serde(default)]
    scope: Scope,
    text: String,
}

impl Memory {
    /// Returns the dream's entry, or `None` if it changed nothing.
    pub async fn dream(&self, writer: &dyn Summarizer) -> Result<Option<Entry>> {
        let notes = self.notes().await.checked()?;
        let (input, days) = input(&notes, writer.max_input_bytes());
        if days.is_empty() && notes.of(Kind::Fact).nth(1).is_none() {
            return Ok(None);
        }
        let answer = writer.write(INSTRUCTIONS, input).await?;
        let Some(proposal) = parse(&answer) else {
            // Record the failure, so that it is retried once a day and not at every startup.
            self.apply(vec![Change::Put(self.event(Kind::Dream, "failed".to_owned()))]).await?;
            bail!("the model's answer was not a list of changes, so no fact was changed");
        };

        // Reload, since the user may have forgotten a fact during the request.
        let notes = self.notes().await.checked()?;
        let mut removed: Vec<_> = notes.of(Kind::Fact).filter(|it| proposal.remove.contains(&it.id)).cloned().collect();
        let facts = proposal.add.iter().filter_map(|fact| self.checked_fact(fact.scope, &fact.text).ok());
        let mut added: Vec<_> = facts.take(MAX_ADDED).collect();
        // A fact that is both removed and added simply stays.
        removed.retain(|old| added.iter().all(|new| new.id != old.id));
        let mut known: HashSet<_> = notes.of(Kind::Fact).map(|fact| fact.id.clone()).collect();
        added.retain(|new| known.insert(new.id.clone()) && !notes.says_forgotten(Date::MIN, &new.text));

        let has_changes = !added.is_empty() || !removed.is_empty();
        let mut changes = swap(&removed, &added);
        let summary = format!("added {} and removed {}", counted(added.len(), "fact"), removed.len());
        let record =
            Entry { dream: Some(Box::new(Dream { days, added, removed })), ..self.event(Kind::Dream, summary) };
        changes.push(Change::Put(record.clone()));
        self.apply(changes).await?;
        Ok(has_changes.then_some(record))
    }

    /// Reverts one dream. Facts that were forgotten since are not restored.
    pub async fn revert(&self, id: &str) -> Result<()> {
        let notes = self.notes().await.checked()?;
        let mut record = notes.of(Kind::Dream).find(|it| it.id == id).cloned();
        let dream = record.as_mut().and_then(|record| Some((record.day, record.dream.as_mut()?)));
        let (day, dream) = dream.context("That dream is no longer there.")?;
        dream.removed.retain(|fact| !notes.says_forgotten(day, &fact.text));
        let mut changes = swap(&std::mem::take(&mut dream.added), &std::mem::take(&mut dream.removed));
        // Its days stay on record, or the next dream would do the same again.
        changes.extend(record.map(|record| Change::Put(Entry { text: "reverted".to_owned(), ..record })));
        self.apply(changes).await.map(drop)
    }
}

impl Notes {
    /// Whether digests wait for a dream, and there has been none today.
    pub(super) fn needs_dream(&self) -> bool {
        self.unread_digests().next().is_some() && self.of(Kind::Dream).all(|dream| dream.day < self.today)
    }

    /// The digests that no dream has read.
    fn unread_digests(&self) -> impl Iterator<Item = &Entry> {
        let dreamt: HashSet<_> = self.of(Kind::Dream).flat_map(|it| &it.dream).flat_map(|dream| &dream.days).collect();
        self.of(Kind::Digest).filter(move |digest| !dreamt.contains(&digest.day))
    }

    /// A line for each fact that a dream added or removed.
    pub fn changes_of(&self, record: &Entry) -> Vec<String> {
        let line =
            |sign, fact: &Entry| format!("{sign} {} ({})", self.since(record.day, &fact.text), fact.scope.name());
        let lines = |dream: &Dream| -> Vec<_> {
            dream.removed.iter().map(|it| line('-', it)).chain(dream.added.iter().map(|it| line('+', it))).collect()
        };
        record.dream.as_deref().map(lines).unwrap_or_default()
    }
}

fn swap(old: &[Entry], new: &[Entry]) -> Vec<Change> {
    old.iter().cloned().map(Change::Remove).chain(new.iter().cloned().map(Change::Put)).collect()
}

/// The input for a dream: as many of the newest facts and oldest unread digests as fit. Also returns the digests' days.
fn input(notes: &Notes, max_input_bytes: usize) -> (String, Vec<Date>) {
    let mut facts = String::new();
    let mut digests = String::new();
    let mut days = Vec::new();
    for fact in notes.of(Kind::Fact).rev() {
        if facts.len() < max_input_bytes / 2 {
            facts += &format!("{} ({}, {}): {}\n", fact.id, fact.scope.name(), fact.day, fact.text);
        }
    }
    for digest in notes.unread_digests() {
        if digests.len() < max_input_bytes / 2 {
            digests += &format!("{}:\n{}\n\n", digest.day, notes.shown(digest).text);
            days.push(digest.day);
        }
    }
    (format!("<facts>\n{facts}</facts>\n\n<digests>\n{digests}</digests>\n\nAnswer with the JSON object."), days)
}

/// Models like to put words or a code fence around JSON.
fn parse(answer: &str) -> Option<Proposal> {
    let from_brace = answer.get(answer.find('{')?..)?;
    serde_json::Deserializer::from_str(from_brace).into_iter().next()?.ok()
}
