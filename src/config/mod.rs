//! Layered settings, resolved once into plain data.
//!
//! Every layer, whether a file, a variable or a flag, is read into a flat list of [`Assignment`]s. Trust filters that
//! list, folding it gives [`Settings`], and it stays in [`Config`] to say where each value came from.

mod assignment;
mod claude;
mod credentials;
mod extension_dirs;
mod file;
mod listing;
mod load;
mod managed;
mod output_style;
mod own;
mod paths;
pub mod plugins;
mod save;
mod settings;
#[cfg(test)]
mod tests;
mod trust;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

pub use assignment::{Source, nearest};
pub use credentials::save_credential;
pub use extension_dirs::ExtensionDir;
pub use file::LOCAL_FILE;
pub use load::Overrides;
pub use managed::Managed;
pub use paths::{Paths, PluginDirs, SettingSource};
pub use save::{remove_local_item, save_local_item, save_user_setting};
pub use settings::*;
pub use trust::is_trusted_item;

use self::assignment::Assignment;
use self::trust::Trust;
use crate::protocol::{Guards, Program, SessionId, ToolCatalog};
use crate::sys::env::Env;

/// The events that `hooks` may name.
pub const HOOK_EVENTS: [&str; 12] = [
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PermissionRequest",
    "UserPromptSubmit",
    "Stop",
    "SubagentStart",
    "SubagentStop",
    "SessionStart",
    "SessionEnd",
    "PreCompact",
    "Notification",
];

/// Whose value a setting has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Longrein,
    ClaudeCode,
    /// It is from managed settings, or from `--settings`.
    Imposed,
}

/// The resolved configuration that a session starts with.
#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    pub paths: Paths,
    /// The variables of the process, with those of the `env` setting on top.
    pub env: Env,
    /// Those of the process alone.
    pub process_env: Env,
    /// Keys from the credentials file, by provider.
    pub credentials: BTreeMap<String, String>,
    /// The user has trusted this folder and every grant in its files. For one grant, use [`Config::admit`].
    pub trusted: bool,
    /// What the folder would grant if it were trusted, one line each.
    pub untrusted: Vec<String>,
    /// Shown at startup.
    pub warnings: Vec<String>,
    /// Unsupported keys in other agents' files, for `doctor`.
    pub skipped: Vec<String>,
    /// What `--mcp-config` gave: paths, or JSON itself.
    pub mcp_configs: Vec<String>,
    /// The command of `--goal`.
    pub goal: Option<String>,
    /// Servers come from `--mcp-config` alone.
    pub only_given_servers: bool,
    /// Those of `--agents`, by name.
    pub agents: serde_json::Map<String, Value>,
    /// What the answer must fit.
    pub output_schema: Option<Value>,
    /// The id for the session that this run creates first.
    pub session_id: Option<SessionId>,
    pub program: Option<Arc<dyn Program>>,
    /// The hooks of plugins and of that program.
    pub more_hooks: Vec<Guards>,
    /// Those in use, and those of Claude Code that wait for a yes.
    pub plugins: Vec<plugins::Plugin>,
    /// The text of the output style.
    pub output_style: Option<String>,
    pub managed: Managed,
    pub tools: ToolCatalog,
    /// The assignments that took effect, in order.
    assignments: Vec<Assignment>,
    trust: Trust,
}

impl Config {
    fn empty(paths: Paths, env: Env) -> Self {
        Self {
            settings: Settings::default(),
            paths,
            process_env: env.clone(),
            env,
            credentials: BTreeMap::new(),
            trusted: true,
            untrusted: Vec::new(),
            warnings: Vec::new(),
            skipped: Vec::new(),
            mcp_configs: Vec::new(),
            goal: None,
            only_given_servers: false,
            agents: serde_json::Map::new(),
            output_schema: None,
            session_id: None,
            program: None,
            more_hooks: Vec::new(),
            plugins: Vec::new(),
            output_style: None,
            managed: Managed::default(),
            tools: ToolCatalog::default(),
            assignments: Vec::new(),
            trust: Trust::ThisRun,
        }
    }

    /// The items of an additive list, such as `permissions.deny`, each with its source.
    pub fn with_sources<'a, T>(&'a self, key: &'a str, items: &'a [T]) -> impl Iterator<Item = (&'a T, &'a Source)> {
        let sources = self.assignments.iter().filter(move |each| each.is_at(key)).map(|each| &each.source);
        items.iter().zip(sources.chain(std::iter::repeat(&Source::Default)))
    }

    /// The number of permission rules and of hooks that come from files.
    pub fn rules_and_hooks_from_files(&self) -> (usize, usize) {
        let filed =
            self.assignments.iter().filter(|each| matches!(each.source, Source::File(..) | Source::Foreign(..)));
        let lists = ["permissions.allow", "permissions.ask", "permissions.deny"];
        let rules = filed.clone().filter(|each| lists.iter().any(|list| each.is_at(list)));
        let groups = filed.filter(|each| each.is_under("hooks"));
        (rules.count(), groups.filter_map(|group| Some(group.value.get("hooks")?.as_array()?.len())).sum())
    }

    /// Whether any file, flag or variable sets this key.
    pub fn is_set(&self, key: &str) -> bool {
        self.assignments.iter().any(|each| each.is_at(key))
    }

    /// `None` if nothing sets this key.
    pub fn owner(&self, key: &[&str]) -> Option<Owner> {
        Some(match &self.assignments.iter().rfind(|each| each.key == key)?.source {
            Source::Foreign(name, _) if **name == *load::SETTINGS_FLAG || self.managed.files.contains(name) => {
                Owner::Imposed
            }
            Source::Foreign(..) => Owner::ClaudeCode,
            _ => Owner::Longrein,
        })
    }

    /// Whether managed settings switch this plugin on.
    pub fn is_managed_plugin(&self, id: &str) -> bool {
        let assigned = self.assignments.iter().rfind(|each| each.key == ["plugins", id]);
        assigned.is_some_and(|it| matches!(&it.source, Source::Foreign(name, _) if self.managed.files.contains(name)))
    }

    /// Whether a flag or an environment variable sets this key.
    pub fn is_overridden(&self, key: &str) -> bool {
        let for_this_run = |each: &Assignment| matches!(each.source, Source::Flag(_) | Source::Variable(_));
        self.assignments.iter().any(|each| each.is_at(key) && for_this_run(each))
    }

    /// Default settings for `root/work`, with `root/home` as the home folder. Both are created.
    #[cfg(test)]
    pub fn for_test(root: &std::path::Path) -> Self {
        let root = root.canonicalize().unwrap();
        let work = root.join("work");
        let home = root.join("home");
        for folder in [&work, &home] {
            std::fs::create_dir_all(folder).unwrap();
        }
        let env: Env = [("HOME", home.to_str().unwrap())].into_iter().collect();
        Self { tools: tests::catalog(), ..Self::empty(Paths::find(&work, &env).unwrap(), env) }
    }
}
