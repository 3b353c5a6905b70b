//! Reading and editing a settings file. An edit locks, rereads, changes the document and replaces the file atomically.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use toml_edit::{DocumentMut, Item};

use super::Paths;
use super::assignment::Lines;
use crate::sys::files;

pub(super) const USER_FILE: &str = "config.toml";
pub const LOCAL_FILE: &str = ".longrein/config.local.toml";

pub(super) fn read_text(path: &Path, paths: &Paths) -> Result<Option<String>> {
    files::read_text_file(path).map_err(|error| anyhow!("cannot read {}: {error}", paths.shown(path)))
}

/// One lock for all settings, kept out of the user's project.
pub(super) fn lock(paths: &Paths) -> Result<File> {
    let path = paths.data.join("settings.lock");
    files::lock_file(&path).with_context(|| format!("cannot lock {}", path.display()))
}

/// The caller holds the lock. A file that does not parse is left as it is.
pub(super) fn edit(path: &Path, paths: &Paths, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    let name = paths.shown(path);
    let old = read_text(path, paths)?.unwrap_or_default();
    let mut document: DocumentMut = old.parse().map_err(|error: toml_edit::TomlError| {
        let line = Lines::of(&old).at(error.span().map_or(0, |span| span.start));
        anyhow!("{name}:{line}: {}. Nothing was saved; correct that line first.", error.message())
    })?;
    change(&mut document).with_context(|| format!("cannot change {name}"))?;
    let mut new = document.to_string();
    if fs::read(path).is_ok_and(|bytes| bytes.windows(2).any(|pair| pair == b"\r\n")) {
        new = new.replace('\n', "\r\n");
    }
    files::save(path, new.as_bytes()).with_context(|| format!("cannot save {name}"))
}

/// The item at `key`, creating any missing parent tables.
pub(super) fn slot<'a>(document: &'a mut DocumentMut, key: &[String]) -> Result<&'a mut Item> {
    key.iter().try_fold(document.as_item_mut(), |item, name| {
        if item.is_none() {
            let mut table = toml_edit::Table::new();
            table.set_implicit(true);
            *item = Item::Table(table);
        }
        item.get_mut(name.as_str()).with_context(|| format!("what should hold `{name}` is not a table"))
    })
}
