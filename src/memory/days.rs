//! The life of a day: archived as it goes, digested once it is over, and removed when it has expired.

use std::collections::BTreeSet;
use std::fs::TryLockError;

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;

use super::entry::Change;
use super::{Entry, Kind, Memory, Notes, Writer};
use crate::sys::{files, text};

const INSTRUCTIONS: &str = include_str!("../../assets/prompts/digest.md");

const MAX_DIGEST_CHARS: usize = 2_000;
/// Of a prompt, and of an answer.
const MAX_ARCHIVED_BYTES: usize = 4_000;
const ANSWER_MARK: &str = "\nAssistant: ";

/// What [`Memory::digest`] did.
#[derive(Default)]
pub struct Upkeep {
    pub digests: usize,
    /// There are new digests, or older ones that a dream failed to read.
    pub dream_is_due: bool,
    /// Why the other days have to wait.
    pub failure: Option<anyhow::Error>,
}

impl Memory {
    /// Waits for no network: [`Memory::flush`] delivers it.
    pub async fn archive(&self, prompt: &str, answer: &str) {
        // Cutting first could leave half of a secret, which no longer looks like one.
        let kept = |text: &str| {
            let clean = self.redact(&text::sanitize(text::head(text.trim(), MAX_ARCHIVED_BYTES * 4)));
            text::head(&clean, MAX_ARCHIVED_BYTES).to_owned()
        };
        let entry = self.event(Kind::Exchange, format!("User: {}{ANSWER_MARK}{}", kept(prompt), kept(answer)));
        if let Err(error) = self.keep(vec![Change::Put(entry)]).await {
            self.warn_once("store", format!("Memory: {error:#}. This conversation is not archived."));
        }
    }

    /// Removes what has expired, and digests each finished day that has no digest, the latest first.
    pub async fn digest(&self, writer: &dyn Writer) -> Upkeep {
        let mut upkeep = Upkeep::default();
        upkeep.failure = self.catch_up(writer, &mut upkeep).await.err();
        upkeep
    }

    /// Makes the next search by meaning quick.
    pub async fn prepare_search(&self) {
        if self.embedder.is_some()
            && let Ok(notes) = self.notes().await.whole()
        {
            self.index(&notes).await;
        }
    }

    async fn catch_up(&self, writer: &dyn Writer, upkeep: &mut Upkeep) -> Result<()> {
        // A store that cannot be read has been warned of.
        let Ok(mut notes) = self.notes().await.whole() else { return Ok(()) };
        self.apply(notes.expired.drain(..).map(Change::Remove).collect()).await?;
        if undigested(&notes).is_empty() {
            upkeep.dream_is_due = notes.await_a_dream();
            return Ok(());
        }
        let turn = files::open_append(&self.upkeep_lock)?;
        match turn.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(()),
            locked => locked?,
        }
        // Another process may have done it all just before.
        let notes = self.notes().await.whole()?;
        for day in undigested(&notes).into_iter().rev() {
            let answer = writer.write(INSTRUCTIONS, material(&notes, day, writer.room())).await;
            let answer = answer.with_context(|| format!("the digest of {day} has to wait"))?;
            let digest: String = self.redact(&text::sanitize(answer.trim())).chars().take(MAX_DIGEST_CHARS).collect();
            ensure!(!digest.is_empty(), "the digest of {day} has to wait: the model wrote nothing");
            self.apply(vec![Change::Put(Entry::digest(day, digest))]).await?;
            upkeep.digests += 1;
            upkeep.dream_is_due = true;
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

/// Every exchange of a long day is shortened alike, so that the morning counts as much as the evening.
fn material(notes: &Notes, day: Date, room: usize) -> String {
    let exchanges: Vec<_> =
        notes.of(Kind::Exchange).filter(|it| it.day == day).map(|it| notes.shown(it).text).collect();
    let mut whole = exchanges.join("\n\n");
    let mut chars = MAX_ARCHIVED_BYTES;
    while whole.len() > room && chars > 40 {
        chars = chars * 2 / 3;
        whole = exchanges.iter().map(|exchange| outline(exchange, chars)).collect::<Vec<_>>().join("\n");
    }
    format!("<conversations day=\"{day}\">\n{}\n</conversations>\n\nWrite the digest.", text::tail(&whole, room))
}
