//! `longrein memory`: what is remembered, from the shell.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use super::{CliResult, Failure, print};
use crate::config::{Config, MemoryBackend};
use crate::host::DigestWriter;
use crate::memory::{Entry, Kind, Memory};
use crate::provider::Models;
use crate::sys::clock::Clock;
use crate::sys::text::{counted, one_line};

#[derive(Debug, clap::Subcommand)]
pub enum MemoryCommand {
    /// List the facts and the digests
    List,
    /// Search facts, digests and archived conversations
    Search {
        /// What to look for
        #[arg(required = true)]
        words: Vec<String>,
        /// How many to list at most
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: u16,
    },
    /// Forget an entry by its id, or a fact by words that only it has
    Forget {
        /// The id, or the words
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Digest finished days, and distil the digests into facts
    Dream,
    /// Erase the facts about you, and all of this project's memory
    Reset {
        /// Confirm it
        #[arg(long)]
        yes: bool,
    },
    /// Add the facts about you, and this project's memory, to another store
    ///
    /// A database's address is LONGREIN_MEMORY_URL. LONGREIN_MEMORY_COPY_URL, if set, is that of the target.
    Copy {
        /// The store to read
        #[arg(value_parser = persistent_store())]
        from: MemoryBackend,
        /// The store to add to
        #[arg(value_parser = persistent_store())]
        to: MemoryBackend,
    },
}

pub async fn run(config: &Config, command: Option<&MemoryCommand>, json: bool) -> CliResult {
    let command = command.unwrap_or(&MemoryCommand::List);
    let backend = if let MemoryCommand::Copy { from, .. } = command { *from } else { config.settings.memory.backend };
    let models = Arc::new(Models::new(config).map_err(Failure::Usage)?);
    let warn = Arc::new(|warning: String| print::warning(&warning));
    let memory = Memory::new(config, backend, models.secrets(), Clock::default(), warn);
    let (value, words) = match command {
        MemoryCommand::List => {
            let notes = memory.notes().await;
            let entries: Vec<_> =
                notes.of(Kind::Fact).chain(notes.of(Kind::Digest)).map(|it| notes.shown(it)).collect();
            return list(&entries, notes.failure.is_none(), "Nothing is remembered yet.", json);
        }
        MemoryCommand::Search { words, limit } => {
            let notes = memory.notes().await;
            let found = memory.search(&notes, &words.join(" "), (*limit).into()).await;
            return list(&found, notes.failure.is_none(), "Nothing was found.", json);
        }
        MemoryCommand::Forget { words } => {
            let gone = memory.forget(&words.join(" ")).await?;
            (json!({ "forgotten": gone }), format!("Forgotten: {}", one_line(&gone.text, 200)))
        }
        MemoryCommand::Dream => dream(config, models, &memory).await?,
        MemoryCommand::Reset { yes: false } => {
            let error = anyhow!("this erases the facts about you and all of this project's memory; add --yes to do it");
            return Err(Failure::Usage(error));
        }
        MemoryCommand::Reset { yes: true } => {
            memory.reset().await?;
            (json!({ "reset": true }), "The facts about you and this project's memory are erased.".to_owned())
        }
        MemoryCommand::Copy { to, .. } => {
            let copied = memory.copy_to(config, *to).await.context("the copy is not complete")?;
            (json!({ "copied": copied }), format!("Copied {} to {}.", counted(copied, "note"), to.name()))
        }
    };
    if json {
        print::json(&value)?
    } else {
        print::line(&words)?
    }
    Ok(0)
}

/// If the list is incomplete, a warning has already been printed.
fn list(entries: &[Entry], is_complete: bool, empty: &str, json: bool) -> CliResult {
    let row = |it: &Entry| [it.id.clone(), it.day.to_string(), it.label().to_owned(), one_line(&it.text, 1_000)];
    if json {
        print::json(&entries)?;
    } else if entries.is_empty() && is_complete {
        print::line(empty)?;
    } else {
        print::table(&entries.iter().map(row).collect::<Vec<_>>())?;
    }
    Ok((!is_complete).into())
}

async fn dream(config: &Config, models: Arc<Models>, memory: &Memory) -> Result<(Value, String), Failure> {
    let model = match &config.settings.model {
        Some(written) => models.resolve(written),
        None => models.default_model().context("a dream needs a model. Set an API key, or name one with --model"),
    };
    let writer = DigestWriter::new(models, model.map_err(Failure::Usage)?, config.settings.max_budget_usd);
    let upkeep = memory.digest(&writer).await;
    upkeep.failure.map_or(Ok(()), Err)?;
    let record = memory.dream(&writer).await?;
    let spend = writer.spend();
    let what = record.as_ref().map_or("changed no fact", |record| &record.text);
    let mut lines = vec![format!("Digested {}, {what} ({spend}).", counted(upkeep.digests, "day"))];
    if let Some(record) = &record {
        lines.extend(memory.notes().await.changes_of(record));
    }
    let (added, removed) = record.and_then(|it| it.dream).map(|it| (it.added, it.removed)).unwrap_or_default();
    let value = json!({ "digests": upkeep.digests, "added": added, "removed": removed, "cost_usd": spend.cost_usd() });
    Ok((value, lines.join("\n")))
}

fn persistent_store() -> impl TypedValueParser<Value = MemoryBackend> {
    let persistent = || MemoryBackend::ALL.into_iter().filter(|backend| backend.is_persistent());
    let names = PossibleValuesParser::new(persistent().map(MemoryBackend::name));
    names.try_map(move |name: String| {
        persistent().find(|backend| backend.name() == name).ok_or("there is no such store")
    })
}
