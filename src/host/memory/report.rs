//! `/memory`: what is remembered, and what the user can do about it.

use anyhow::{Context, Result, bail};

use super::MemoryHandle;
use crate::config::{self, MemoryBackend};
use crate::memory::{Entry, Kind, Memory, Notes, Scope};
use crate::protocol::{Report, Row, RowAction, RowOption, Tone};
use crate::sys::text::{counted, one_line};
use crate::sys::{self, lock};

/// Of each kind, the newest. `longrein memory list` has them all.
const MAX_ROWS: usize = 200;

impl MemoryHandle {
    pub async fn report(&self) -> Report {
        self.report_of(MAX_ROWS).await
    }

    /// For a page that searches it. The store in use is marked.
    pub async fn whole_report(&self) -> Report {
        let mut report = self.report_of(usize::MAX).await;
        let in_use = RowAction::ChooseMemory { backend: self.memory().backend.name().to_owned() };
        let offers = report.rows.iter_mut().flat_map(|row| &mut row.offers);
        offers.filter(|offer| offer.act == in_use).for_each(|offer| offer.label += " (in use)");
        report
    }

    async fn report_of(&self, max_facts: usize) -> Report {
        let memory = self.memory();
        let notes = memory.notes().await;
        let choices = MemoryBackend::ALL.into_iter().zip("fprin".chars()).map(|(backend, key)| {
            offer(key, backend.name(), RowAction::ChooseMemory { backend: backend.name().to_owned() })
        });
        let dream = self.in_use().map(|_| offer('d', "dream now", RowAction::Dream));
        let mut rows =
            vec![Row { offers: choices.chain(dream).collect(), ..health("Store", &memory.location(), &notes) }];
        rows.extend(damage_rows("Store", &notes));
        for (scope, section) in [(Scope::User, "Facts about you"), (Scope::Project, "Facts about this project")] {
            let facts: Vec<_> = notes.of(Kind::Fact).rev().filter(|fact| fact.scope == scope).collect();
            rows.extend(facts.iter().take(max_facts).map(|fact| fact_row(section, fact)));
            if facts.len() > max_facts {
                rows.push(Row::new(section, "Older", "`longrein memory list` shows them all"));
            }
        }
        rows.extend(notes.of(Kind::Dream).rev().filter_map(|dream| dream_row(&notes, dream)).take(MAX_ROWS));
        rows.extend(notes.of(Kind::Digest).rev().take(MAX_ROWS).map(|digest| digest_row(notes.shown(digest))));
        Report { title: "Memory".to_owned(), rows, empty: String::new() }
    }

    pub async fn doctor(&self) -> Vec<Row> {
        let memory = self.memory();
        let notes = memory.notes().await;
        let row = health("Storage", &memory.location(), &notes);
        let row = match (&notes.failure, memory.check_writable().await) {
            (None, Ok(())) => Row { tone: Tone::Good, ..row },
            (None, Err(error)) => Row { tone: Tone::Error, value: format!("{error}. {}", hint(&memory)), ..row },
            (Some(failure), _) => Row { value: format!("{failure}. {}", hint(&memory)), ..row },
        };
        std::iter::once(row).chain(damage_rows("Storage", &notes)).collect()
    }

    /// Runs any row action but `Dream`, which needs a session's model. Returns a message for the user.
    pub async fn act(&self, act: RowAction, text: Option<String>) -> Result<String> {
        let memory = self.memory();
        match act {
            RowAction::ChooseMemory { backend } => self.set_backend(&backend).await,
            RowAction::EditFact { id } => {
                memory.correct(&id, &text.unwrap_or_default()).await.map(|()| "The fact is corrected.".to_owned())
            }
            RowAction::Forget { id } => {
                let gone = memory.forget(&id).await?;
                let done = format!("Forgotten: {}", one_line(&gone.text, 80));
                lock(&self.forgotten).extend((gone.kind == Kind::Fact).then_some(gone));
                Ok(done)
            }
            RowAction::RestoreFact { id } => {
                let gone = lock(&self.forgotten).iter().rfind(|gone| gone.id == id).cloned();
                let gone = gone.context("That fact was not forgotten in this run.")?;
                memory.save(gone.scope, &gone.text).await.map(|_| "The fact is back.".to_owned())
            }
            RowAction::RevertDream { id } => memory.revert(&id).await.map(|()| "The dream is reverted.".to_owned()),
            _ => bail!("That needs an open session."),
        }
    }

    async fn set_backend(&self, name: &str) -> Result<String> {
        let backend = MemoryBackend::ALL.into_iter().find(|it| it.name() == name).context("There is no such store.")?;
        let old = self.memory().backend;
        let new = (self.open)(backend);
        if let Some(failure) = new.check().await {
            bail!("Memory stays where it is: {failure}.");
        }
        let paths = self.config.paths.clone();
        sys::blocking(move || config::save_user_setting(&paths, "memory.backend", backend.name().into())).await?;
        if old == backend {
            return Ok(format!("Memory stays with {name}."));
        }
        *lock(&self.current) = new;
        Ok(match (old.is_persistent(), backend.is_persistent()) {
            (true, true) => {
                format!("Memory is in {name}. `longrein memory copy {} {name}` brings the rest.", old.name())
            }
            _ => format!("The store is now {}.", self.memory().location()),
        })
    }
}

fn hint(memory: &Memory) -> &'static str {
    match memory.backend {
        MemoryBackend::Postgres | MemoryBackend::Redis => {
            "Start the server, correct LONGREIN_MEMORY_URL, or set memory.backend = \"files\"."
        }
        _ => "Mend that, or set memory.backend = \"none\".",
    }
}

fn health(section: &str, location: &str, notes: &Notes) -> Row {
    let count = |kind, noun| counted(notes.of(kind).count(), noun);
    let counts = [count(Kind::Fact, "fact"), count(Kind::Digest, "digest"), count(Kind::Exchange, "archived turn")];
    match &notes.failure {
        Some(failure) => Row { tone: Tone::Error, ..Row::new(section, "Memory", failure) },
        None => Row::new(section, "Memory", format!("{location} ({})", counts.join(", "))),
    }
}

fn damage_rows<'a>(section: &'a str, notes: &'a Notes) -> impl Iterator<Item = Row> + 'a {
    notes.damage.iter().take(20).map(move |damage| Row { tone: Tone::Warning, ..Row::new(section, "Skipped", damage) })
}

fn fact_row(section: &str, fact: &Entry) -> Row {
    let edit =
        RowOption { draft: Some(fact.text.clone()), ..offer('e', "edit", RowAction::EditFact { id: fact.id.clone() }) };
    let offers = vec![edit, offer('x', "forget", RowAction::Forget { id: fact.id.clone() })];
    Row { offers, ..Row::new(section, fact.day.to_string(), &fact.text) }
}

fn dream_row(notes: &Notes, dream: &Entry) -> Option<Row> {
    let changes = Some(notes.changes_of(dream)).filter(|changes| !changes.is_empty())?;
    let offers = vec![offer('u', "revert", RowAction::RevertDream { id: dream.id.clone() })];
    Some(Row { detail: Some(changes.join("\n")), offers, ..Row::new("Dreams", dream.day.to_string(), &dream.text) })
}

fn digest_row(digest: Entry) -> Row {
    let row = Row::new("Days", digest.day.to_string(), one_line(&digest.text, 80));
    // Not the key that forgets a fact: the cursor lands here once the last fact is gone.
    Row {
        detail: Some(digest.text),
        offers: vec![offer('X', "forget this day", RowAction::Forget { id: digest.id })],
        ..row
    }
}

fn offer(key: char, label: &str, act: RowAction) -> RowOption {
    RowOption { key, label: label.to_owned(), draft: None, act }
}
