//! Folder trust: which of a project's settings may take effect.
//!
//! Any setting not listed as harmless is a *grant* and needs trust, so a new key is safe by default. A grant is the
//! line of text that the trust prompt shows, and the trust record holds the hash of each accepted line. So a changed
//! hook is a new grant, and saving one rule trusts only that rule. Rewording a grant would prompt every user again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::assignment::{Assignment, Source, format_value};
use super::{Config, Paths, Settings, file, own};
use crate::protocol::{HookCommand, HookGroup, HookShell};
use crate::sys::{files, text};

const FORMAT_VERSION: u32 = 1;
const FILE: &str = "trust.json";

/// Keys and tables that only add restrictions or set preferences.
const HARMLESS: [&str; 18] = [
    "aids",
    "attribution",
    "context",
    "context_window",
    "effort",
    "fallback_models",
    "mcp.disabled",
    "model",
    "output_style",
    "permissions.ask",
    "permissions.deny",
    "providers.anthropic.default_model",
    "stream_idle_seconds",
    "theme",
    "tools.disabled",
    "ui.mouse",
    "ui.notifications",
    "ui.vim",
];

#[derive(Clone)]
pub(super) enum Trust {
    /// `--trust`.
    ThisRun,
    Stored(TrustRecord),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TrustRecord {
    version: u32,
    /// The user accepted the trust prompt. Saving a rule does not set this.
    accepted: bool,
    grants: BTreeSet<String>,
}

impl Config {
    /// Whether a grant from the folder's files may take effect. If not, it is added to the trust prompt.
    ///
    /// Everything in a project that runs or permits something must pass through here before that prompt. `grant` must
    /// describe all that it does, since it is both shown and hashed.
    pub fn admit(&mut self, grant: &str) -> bool {
        let Trust::Stored(record) = &self.trust else { return true };
        let line = line_of(grant);
        let is_granted = record.grants.contains(&fingerprint(&line));
        if !is_granted {
            self.trusted = false;
            self.untrusted.push(line);
        }
        is_granted
    }

    /// Whether `--trust` admits everything, so that there is no need to look for grants.
    pub fn admits_all(&self) -> bool {
        matches!(self.trust, Trust::ThisRun)
    }

    /// Trusts one grant that the user created.
    pub fn vouch_for(&self, grant: &str) -> Result<()> {
        let _lock = file::lock(&self.paths)?;
        update(&self.paths, |record| record.grants.extend([fingerprint(&line_of(grant))]))
    }

    /// Trusts the grants that were shown, even if the files have changed since. They take effect at the next load.
    pub fn trust_folder(&self) -> Result<()> {
        let _lock = file::lock(&self.paths)?;
        update(&self.paths, |record| {
            record.accepted = true;
            record.grants.extend(self.untrusted.iter().map(|line| fingerprint(line)));
        })
    }
}

impl Trust {
    pub fn load(paths: &Paths) -> Result<Self> {
        read(paths).map(Self::Stored)
    }

    pub fn is_accepted(&self) -> bool {
        !matches!(self, Self::Stored(TrustRecord { accepted: false, .. }))
    }
}

pub(super) fn is_harmless(assignment: &Assignment, earlier: &[Assignment]) -> bool {
    let lowers = |key: &str, default: f64| {
        let current = || earlier.iter().rfind(|each| each.is_at(key)).and_then(|each| own::number(&each.value));
        assignment.is_at(key) && own::number(&assignment.value).is_some_and(|it| it <= current().unwrap_or(default))
    };
    HARMLESS.iter().any(|key| assignment.is_under(key))
        // Switching a plugin on still takes the user's yes. Switching one off could drop a guard.
        || (assignment.is_under("plugins") && assignment.value.as_bool() == Some(true))
        || lowers("max_turns", Settings::default().max_turns.into())
        || lowers("max_budget_usd", f64::INFINITY)
        || lowers("max_seconds", f64::INFINITY)
}

pub(super) fn grant_of(assignment: &Assignment) -> String {
    match HookGroup::deserialize(assignment.value.clone()).ok().filter(|_| assignment.is_under("hooks")) {
        Some(group) => grant_of_hooks(&assignment.name(), &group),
        None => format!("{} = {}", assignment.name(), format_value(&assignment.value)),
    }
}

/// Whether the user has chosen or accepted this item of a list, in the project whose state folder is `project`.
pub fn is_trusted_item(project: &Path, key: &str, item: toml::Value) -> bool {
    let grant = grant_of(&Assignment::new(key, item, Source::Default));
    let content = std::fs::read(project.join(FILE)).unwrap_or_default();
    serde_json::from_slice(&content)
        .is_ok_and(|record: TrustRecord| record.grants.contains(&fingerprint(&line_of(&grant))))
}

/// Includes every field that decides what runs. A hook's other fields only control timing.
pub(super) fn grant_of_hooks(key: &str, group: &HookGroup) -> String {
    let quoted = |text: &String| format_value(&text.as_str().into());
    let command = |hook: &HookCommand| {
        let args: Vec<_> = hook.args.iter().flatten().map(quoted).collect();
        let how = match hook.shell {
            _ if !args.is_empty() => format!(" with the arguments {}", args.join(" ")),
            Some(HookShell::PowerShell) => " in PowerShell".to_owned(),
            None | Some(HookShell::Bash) => String::new(),
        };
        quoted(&hook.command) + &how
    };
    let subject = if group.matcher.is_empty() { String::new() } else { format!(" for {}", quoted(&group.matcher)) };
    format!("{key}{subject} runs {}", group.hooks.iter().map(command).collect::<Vec<_>>().join(" and "))
}

/// Trusts one thing that the user chose. The caller holds the lock.
pub(super) fn trust_assignment(paths: &Paths, assignment: &Assignment) -> Result<()> {
    update(paths, |record| record.grants.extend([fingerprint(&line_of(&grant_of(assignment)))]))
}

fn line_of(grant: &str) -> String {
    text::reveal(grant).replace('\n', "<U+000A>")
}

pub(super) fn fingerprint(line: &str) -> String {
    blake3::hash(line.as_bytes()).to_hex().to_string()
}

fn path(paths: &Paths) -> PathBuf {
    paths.project.join(FILE)
}

/// A damaged record counts as empty, so the prompt appears again.
fn read(paths: &Paths) -> Result<TrustRecord> {
    let content = file::read_text(&path(paths), paths)?.unwrap_or_default();
    let record: TrustRecord = serde_json::from_str(&content).unwrap_or_default();
    if record.version > FORMAT_VERSION {
        bail!("{} was written by a newer longrein. Upgrade, or delete that file.", paths.shown(&path(paths)));
    }
    Ok(record)
}

fn update(paths: &Paths, change: impl FnOnce(&mut TrustRecord)) -> Result<()> {
    let mut record = read(paths)?;
    record.version = FORMAT_VERSION;
    change(&mut record);
    let path = path(paths);
    files::save(&path, &serde_json::to_vec_pretty(&record)?)
        .with_context(|| format!("cannot save {}", paths.shown(&path)))
}
