//! Plugins in Claude Code's format: those of `--plugin-dir`, those that the user added, and those installed for Claude
//! Code, which count once the user has said yes to what they run.

mod contents;
mod record;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use contents::{Contents, from_marketplace};
pub use record::{add, answer, folder, remove};

use self::record::Record;
use super::{Config, Paths};
use crate::sys::{files, json, paths};

#[derive(Clone)]
pub struct Plugin {
    /// Its name, or for one of Claude Code's `NAME@MARKETPLACE`.
    pub id: String,
    /// Where it came from.
    pub source: String,
    pub state: PluginState,
    /// `None` if it is broken.
    pub contents: Option<Contents>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PluginState {
    InUse,
    /// The user has not been asked about it, or about what it now runs.
    Waiting,
    Declined,
    /// Another of its name is in use.
    Replaced,
    Broken {
        cause: String,
        /// It would be in use.
        is_wanted: bool,
        may_guard: bool,
    },
}

impl PluginState {
    pub fn words(&self) -> String {
        match self {
            Self::InUse => "in use".to_owned(),
            Self::Waiting => "not used until you say yes".to_owned(),
            Self::Declined => "declined".to_owned(),
            Self::Replaced => "not used, since another has its name".to_owned(),
            Self::Broken { cause, .. } => format!("broken: {cause}"),
        }
    }
}

/// Those of `given` first. It fails only if one of them is no folder.
pub fn all(config: &Config, given: &[String]) -> Result<Vec<Plugin>> {
    let paths = &config.paths;
    let record = Record::load(paths)?;
    let mut plugins = Vec::new();
    for written in given {
        let root = paths::resolve(&paths.absolute(written));
        ensure!(root.is_dir(), "--plugin-dir: {} is not a folder; check the path", paths.shown(&root));
        plugins.push(read(paths, &root, None, "--plugin-dir".to_owned(), true));
    }
    for (name, source) in &record.added {
        plugins.push(read(paths, &folder(paths).join(name), Some(name), source.clone(), true));
    }
    for (id, root) in installed(config) {
        let answer = record.answers.get(&id);
        let is_managed = config.is_managed_plugin(&id);
        let is_wanted = is_managed || answer.is_some_and(Option::is_some);
        let mut plugin = read(paths, &root, Some(&id), "Claude Code".to_owned(), is_wanted);
        if let Some(contents) = &plugin.contents {
            plugin.state = match answer {
                _ if is_managed => PluginState::InUse,
                Some(Some(fingerprint)) if *fingerprint == contents.fingerprint(paths) => PluginState::InUse,
                Some(None) => PluginState::Declined,
                _ => PluginState::Waiting,
            };
        }
        plugins.push(plugin);
    }
    let mut taken = Vec::new();
    for plugin in &mut plugins {
        let Some(name) = plugin.contents.as_ref().map(|contents| &contents.dirs.name) else { continue };
        if taken.contains(&name) {
            plugin.state = PluginState::Replaced;
        } else if plugin.state == PluginState::InUse {
            taken.push(name);
        }
    }
    Ok(plugins)
}

fn read(paths: &Paths, root: &Path, id: Option<&str>, source: String, is_wanted: bool) -> Plugin {
    let name = id.and_then(|id| id.split('@').next());
    match Contents::read(paths, root, name) {
        Ok(contents) => {
            let id = id.unwrap_or(&contents.dirs.name).to_owned();
            Plugin { id, source, state: PluginState::InUse, contents: Some(contents) }
        }
        Err(error) => {
            let may_guard = contents::may_hold_a_guard(root);
            let state = PluginState::Broken { cause: format!("{error:#}"), is_wanted, may_guard };
            Plugin { id: id.map_or_else(|| paths.shown(root), str::to_owned), source, state, contents: None }
        }
    }
}

/// Those that Claude Code has installed for this user or this project, and that its settings switch on.
fn installed(config: &Config) -> Vec<(String, PathBuf)> {
    let paths = &config.paths;
    let enabled: Vec<_> = config.settings.plugins.iter().filter(|(_, is_on)| **is_on).map(|(id, _)| id).collect();
    if enabled.is_empty() {
        return Vec::new();
    }
    let list = files::read_text_file(&paths.claude.join("plugins/installed_plugins.json")).ok().flatten();
    let list = list.and_then(|text| json::object(&text).ok()).map(Value::Object).unwrap_or_default();
    let applies = |copy: &&Value| copy["projectPath"].as_str().is_none_or(|project| paths.cwd.starts_with(project));
    let root_of = |id: &String| {
        let copies = &list["plugins"][id];
        let copy = copies.as_array().map_or(Some(copies), |copies| copies.iter().rfind(applies));
        let missing = || paths.claude.join("plugins/cache").join(id);
        copy.and_then(|copy| copy["installPath"].as_str()).map_or_else(missing, PathBuf::from)
    };
    enabled.into_iter().map(|id| (id.clone(), root_of(id))).collect()
}

impl Config {
    /// Puts the plugins' folders and hooks in force.
    pub fn load_plugins(&mut self, given: &[String]) -> Result<()> {
        self.plugins = all(self, given)?;
        for Plugin { id, state, contents, .. } in &self.plugins {
            match (state, contents) {
                (PluginState::Broken { cause, is_wanted: true, may_guard: true }, _) => {
                    let problem = format!("the plugin {id} may hold a guard, and cannot be read. Mend or remove it");
                    return Err(anyhow::anyhow!(cause.clone())).context(problem);
                }
                (PluginState::Broken { cause, is_wanted: false, .. }, _) => {
                    self.skipped.push(format!("the plugin {id}: {cause}"))
                }
                (PluginState::Broken { cause, .. }, _) => {
                    self.warnings.push(format!("The plugin {id} is left out: {cause}."))
                }
                (PluginState::InUse, Some(contents)) => {
                    self.paths.plugins.push(contents.dirs.clone());
                    let runs_hooks = !self.managed.only_own_hooks || self.is_managed_plugin(id);
                    self.more_hooks.extend(runs_hooks.then(|| contents.hooks.clone()));
                    self.skipped.extend(contents.skipped.iter().map(|line| format!("the plugin {id}: {line}")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn waiting_plugins(&self) -> Vec<&Plugin> {
        self.plugins.iter().filter(|plugin| plugin.state == PluginState::Waiting).collect()
    }
}
