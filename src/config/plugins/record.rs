//! The plugins that the user has added, and their answers about Claude Code's. It holds for all projects.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Contents;
use crate::config::{Paths, file};
use crate::sys::files;

const FORMAT_VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    version: u32,
    /// Where each came from, by name.
    pub added: BTreeMap<String, String>,
    /// By id: the fingerprint of what the user said yes to, or `None` for a no.
    pub answers: BTreeMap<String, Option<String>>,
}

impl Record {
    pub fn load(paths: &Paths) -> Result<Self> {
        let path = path(paths);
        let Some(content) = file::read_text(&path, paths)? else { return Ok(Self::default()) };
        let name = paths.shown(&path);
        let record: Self =
            serde_json::from_str(&content).with_context(|| format!("{name} is damaged. Mend or delete it"))?;
        ensure!(
            record.version <= FORMAT_VERSION,
            "{name} was written by a newer longrein. Upgrade, or delete that file."
        );
        Ok(record)
    }
}

/// Holds a copy of each plugin that was added.
pub fn folder(paths: &Paths) -> PathBuf {
    paths.config.join("plugins")
}

/// Moves `copy`, which is in [`folder`], into place. It replaces a plugin of that name.
pub fn add(paths: &Paths, name: &str, copy: &Path, source: &str) -> Result<()> {
    update(paths, |record| {
        let place = folder(paths).join(name);
        files::remove_tree(&place);
        fs::rename(copy, &place).with_context(|| format!("cannot move it to {}", place.display()))?;
        record.added.insert(name.to_owned(), source.to_owned());
        Ok(())
    })
}

/// Returns whether there was one of that name.
pub fn remove(paths: &Paths, name: &str) -> Result<bool> {
    let was_added = update(paths, |record| Ok(record.added.remove(name).is_some()))?;
    if was_added {
        files::remove_tree(&folder(paths).join(name));
    }
    Ok(was_added)
}

/// For a plugin of Claude Code's: a yes to these contents, or without any a no.
pub fn answer(paths: &Paths, id: &str, approved: Option<&Contents>) -> Result<()> {
    update(paths, |record| {
        record.answers.insert(id.to_owned(), approved.map(|contents| contents.fingerprint(paths)));
        Ok(())
    })
}

fn path(paths: &Paths) -> PathBuf {
    paths.config.join("plugins.json")
}

fn update<T>(paths: &Paths, change: impl FnOnce(&mut Record) -> Result<T>) -> Result<T> {
    let _lock = file::lock(paths)?;
    let mut record = Record { version: FORMAT_VERSION, ..Record::load(paths)? };
    let outcome = change(&mut record)?;
    let path = path(paths);
    files::save(&path, &serde_json::to_vec_pretty(&record)?)
        .with_context(|| format!("cannot save {}", paths.shown(&path)))?;
    Ok(outcome)
}
