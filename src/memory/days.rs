//! Conversations by day: archived as they happen, digested once the day is over, and removed when they expire.

use std::collections::BTreeSet;
use std::fs::TryLockError;

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;

use super::entry::Change;
use super::{Entry, Kind, Memory, Notes, Summarizer};
use crate::sys::{files, text};

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/digest.md");

const MAX_DIGEST_CHARS: usize = 2_000;
/// The limit for the prompt, and again for the answer.
const MAX_ARCHIVED_BYTES: usize = 4_000;
const ANSWER_MARK: &str = "\nAssistant: ";

/// What [`Memory::digest`] did.
#[derive(Default)]
pub struct DigestOutcome {
    pub digests: usize,
    /// There are new digests, or older ones that a dream failed to read.
    pub dream_is_due: bool,
    /// Why the remaining days were not digested.
    pub failure: Option<anyhow::Error>,
}

impl Memory {
    /// Does not wait for the network. [`Memory::flush`] delivers the entry to a database.
    pub async fn archive(&self, prompt: &str, answer: &str) {
        // Cutting first could leave half of a secret, which no longer looks like one.
        let kept = |text: &str| {
            let clean = self.redact(&text::sanitize(text::head(text.trim(), MAX_ARCHIVED_BYTES * 4)));
            text::head(&clean, MAX_ARCHIVED_BYTES).to_owned()
        };
        let entry = self.event(Kind::Exchange, format!("User: {}{ANSWER_MARK}{}", kept(prompt), kept(answer)));
        if let Err(error) = self.persist(vec![Change::Put(entry)]).await {
            self.warn_once("store", format!("Memory: {error:#}. This conversation is not archived."));
        }
    }

    /// Removes what has expired, and digests each finished day that has no digest, the latest first.
    pub async fn digest(&self, writer: &dyn Summarizer) -> DigestOutcome {
        let mut outcome = DigestOutcome::default();
        outcome.failure = self.digest_pending(writer, &mut outcome).await.err();
        outcome
    }

    /// Embeds new entries, so that the next semantic search need not.
    pub async fn prepare_search(&self) {
        if self.embedder.is_some()
            && let Ok(notes) = self.notes().await.checked()
        {
            self.index(&notes).await;
        }
    }

    async fn digest_pending(&self, writer: &dyn Summarizer, outcome: &mut DigestOutcome) -> Result<()> {
        // Loading has already warned if the store is unreadable.
        let Ok(mut notes) = self.notes().await.checked() else { return Ok(()) };
        self.apply(notes.expired.drain(..).map(Change::Remove).collect()).await?;
        if undigested(&notes).is_empty() {
            outcome.dream_is_due = notes.needs_dream();
            return Ok(());
        }
        let lock = files::open_append(&self.digest_lock)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(()),
            locked => locked?,
        }
        // Reload, since another process may have written the digests before the lock was taken.
        let notes = self.notes().await.checked()?;
        for day in undigested(&notes).into_iter().rev() {
            let answer = writer.write(INSTRUCTIONS, input(&notes, day, writer.max_input_bytes())).await;
            let answer = answer.with_context(|| format!("the digest of {day} has to wait"))?;
            let digest: String = self.redact(&text::sanitize(answer.trim())).chars().take(MAX_DIGEST_CHARS).collect();
            ensure!(!digest.is_empty(), "the digest of {day} has to wait: the model wrote nothing");
            self.apply(vec![Change::Put(Entry::digest(day, digest))]).await?;
            outcome.digests += 1;
            outcome.dream_is_due = true;
        }
        Ok(())
    }
}

/// The finished days that have conversations and no digest.
pub fn undigested(notes: &Notes) -> BTreeSet<Date> {
    let days = |kind| notes.of(kind).map(|entry| entry.day).filter(|day| *day < notes.today).collect::<BTreeSet<_>>();
    &days(Kind::Exchange) - &days(Kind::Digest)
}

/// An exchange in one line, with at most so many characters of each side.
pub fn outline(exchange: &str, chars: usize) -> String {
    let sides = exchange.splitn(2, ANSWER_MARK).map(|side| text::one_line(side, chars));
    sides.collect::<Vec<_>>().join(" → ")
}

/// The input for a day's digest. If it is too long, every exchange is shortened equally.
fn input(notes: &Notes, day: Date, max_input_bytes: usize) -> String {
    let exchanges: Vec<_> =
        notes.of(Kind::Exchange).filter(|it| it.day == day).map(|it| notes.shown(it).text).collect();
    let mut joined = exchanges.join("\n\n");
    let mut chars = MAX_ARCHIVED_BYTES;
    while joined.len() > max_input_bytes && chars > 40 {
        chars = chars * 2 / 3;
        joined = exchanges.iter().map(|exchange| outline(exchange, chars)).collect::<Vec<_>>().join("\n");
    }
    format!(
        "<conversations day=\"{day}\">\n{}\n</conversations>\n\nWrite the digest.",
        text::tail(&joined, max_input_bytes)
    )
}
