//! Adding servers to files, and removing them.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::definitions::{self, Definitions, FORMAT_VERSION, KEY, Scope};
use super::endpoint::{self, Endpoint};
use super::{names, oauth};
use crate::config::{Config, Paths};
use crate::sys::files;

/// A server that the user adds to the project needs no further trust from them.
pub fn add(config: &Config, scope: Scope, name: &str, written: Value) -> Result<()> {
    ensure!(names::plain(name) == name, "a server's name takes letters, digits, - and _; try {}", names::plain(name));
    if let Endpoint::Http { url, .. } = Endpoint::of(&written)?
        && !url.contains("${")
    {
        endpoint::address(&url)?;
    }
    let grant = definitions::grant(&scope.file(&config.paths), &config.paths, name, &written);
    edit(&config.paths, scope, |servers| {
        ensure!(!servers.contains_key(name), "it has a server {name} already; `longrein mcp remove {name}` first");
        servers.insert(name.to_owned(), written);
        Ok(true)
    })?;
    if scope == Scope::Project { config.vouch_for(&grant) } else { Ok(()) }
}

/// Removes it from the first of `scopes` that has it, and says which that was.
pub async fn remove(config: &Config, scopes: &[Scope], name: &str) -> Result<Scope> {
    let definition = Definitions::load(config).servers.remove(name);
    for scope in scopes {
        if edit(&config.paths, *scope, |servers| Ok(servers.shift_remove(name).is_some()))? {
            if let Some(definition) = &definition {
                // Most servers have no sign-in to forget.
                drop(oauth::sign_out(definition, config).await);
            }
            return Ok(*scope);
        }
    }
    match definition {
        Some(found) => bail!("{name} is defined in {}; remove it there", found.source),
        None => bail!("there is no server {name}; `longrein mcp list` shows them"),
    }
}

/// Saves the file if `change` says that it changed anything. All else in it stays.
fn edit(paths: &Paths, scope: Scope, change: impl FnOnce(&mut Map<String, Value>) -> Result<bool>) -> Result<bool> {
    let file = scope.file(paths);
    let attempt = || -> Result<bool> {
        let _lock = files::lock_file(&paths.data.join("mcp.lock"))?;
        let mut document = definitions::read(&file)?.unwrap_or_else(|| json!({}));
        if scope != Scope::Project {
            document["longreinVersion"] = FORMAT_VERSION.into();
        }
        let fields = document.as_object_mut().context("it is not an object")?;
        let servers = fields.entry(KEY).or_insert_with(|| json!({})).as_object_mut();
        let is_changed = change(servers.with_context(|| format!("{KEY} is not an object; correct it"))?)?;
        if is_changed {
            files::save(&file, format!("{document:#}\n").as_bytes())?;
        }
        Ok(is_changed)
    };
    attempt().with_context(|| format!("cannot change {}", paths.shown(&file)))
}
