//! What a folder's own files may decide.
//!
//! Whatever is not known to be harmless is a grant, so a new key is safe until someone lists it here. A grant is a line
//! of text, the very one that the prompt shows, and trust is the set of fingerprints of the lines that the user has
//! accepted. So a changed hook is a new grant, and saving one rule vouches for that rule alone. New wording for a
//! grant would bring the prompt back for everyone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::assignment::{Assignment, Source, spelt};
use super::{Config, Paths, Settings, file, own};
use crate::protocol::{HookCommand, HookGroup, HookShell};
use crate::sys::{files, text};

const FORMAT_VERSION: u32 = 1;
const FILE: &str = "trust.json";

/// Keys, and tables of keys, that only tighten or are a matter of taste.
const HARMLESS: [&str; 11] = [
    "context",
    "context_window",
    "effort",
    "fallback_models",
    "model",
    "permissions.ask",
    "permissions.deny",
    "stream_idle_seconds",
    "theme",
    "tools.disabled",
    "ui",
];

#[derive(Clone)]
pub(super) enum Trust {
    /// `--trust`.
    ThisRun,
    Remembered(Record),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    version: u32,
    /// The user has said yes to the prompt, and has not only saved a rule.
    accepted: bool,
    grants: BTreeSet<String>,
}

impl Config {
    /// Whether something that the folder's files ask for may take effect. If not, the trust prompt lists it.
    ///
    /// Every kind of grant comes through here before that prompt: settings, and anything else in a project that runs or
    /// permits something. `grant` must spell out all that it does, since it is both shown and fingerprinted.
    pub fn admit(&mut self, grant: &str) -> bool {
        let Trust::Remembered(record) = &self.trust else { return true };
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

    /// Trusts one grant that the user has made themselves.
    pub fn vouch_for(&self, grant: &str) -> Result<()> {
        let _lock = file::lock(&self.paths)?;
        update(&self.paths, |record| record.grants.extend([fingerprint(&line_of(grant))]))
    }

    /// Remembers the grants that were shown, whatever the files say by now. Load again for them to take effect.
    pub fn trust_folder(&self) -> Result<()> {
        let _lock = file::lock(&self.paths)?;
        update(&self.paths, |record| {
            record.accepted = true;
            record.grants.extend(self.untrusted.iter().map(|line| fingerprint(line)));
        })
    }
}

impl Trust {
    pub fn recall(paths: &Paths) -> Result<Self> {
        read(paths).map(Self::Remembered)
    }

    pub fn is_given(&self) -> bool {
        !matches!(self, Self::Remembered(Record { accepted: false, .. }))
    }
}

pub(super) fn is_harmless(assignment: &Assignment, earlier: &[Assignment]) -> bool {
    let lowers = |key: &str, default: f64| {
        let current = || earlier.iter().rfind(|each| each.is_at(key)).and_then(|each| own::number(&each.value));
        assignment.is_at(key) && own::number(&assignment.value).is_some_and(|it| it <= current().unwrap_or(default))
    };
    HARMLESS.iter().any(|key| assignment.is_under(key))
        || lowers("max_turns", Settings::default().max_turns.into())
        || lowers("max_budget_usd", f64::INFINITY)
}

pub(super) fn grant_of(assignment: &Assignment) -> String {
    match HookGroup::deserialize(assignment.value.clone()).ok().filter(|_| assignment.is_under("hooks")) {
        Some(group) => grant_of_hooks(&assignment.name(), &group),
        None => format!("{} = {}", assignment.name(), spelt(&assignment.value)),
    }
}

/// Whether the user has chosen or accepted this item of a list, in the project whose state folder is `project`.
pub fn is_vouched(project: &Path, key: &str, item: toml::Value) -> bool {
    let grant = grant_of(&Assignment::new(key, item, Source::Default));
    let content = std::fs::read(project.join(FILE)).unwrap_or_default();
    serde_json::from_slice(&content).is_ok_and(|record: Record| record.grants.contains(&fingerprint(&line_of(&grant))))
}

/// Names all that decides what runs. The other fields of a hook only say when, or how it is waited for.
pub(super) fn grant_of_hooks(key: &str, group: &HookGroup) -> String {
    let quoted = |text: &String| spelt(&text.as_str().into());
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
pub(super) fn vouch(paths: &Paths, assignment: &Assignment) -> Result<()> {
    update(paths, |record| record.grants.extend([fingerprint(&line_of(&grant_of(assignment)))]))
}

fn line_of(grant: &str) -> String {
    text::reveal(grant).replace('\n', "<U+000A>")
}

fn fingerprint(line: &str) -> String {
    blake3::hash(line.as_bytes()).to_hex().to_string()
}

fn path(paths: &Paths) -> PathBuf {
    paths.project.join(FILE)
}

/// A damaged record trusts nothing, which only brings the prompt back.
fn read(paths: &Paths) -> Result<Record> {
    let content = file::read_text(&path(paths), paths)?.unwrap_or_default();
    let record: Record = serde_json::from_str(&content).unwrap_or_default();
    if record.version > FORMAT_VERSION {
        bail!("{} was written by a newer longrein. Upgrade, or delete that file.", paths.shown(&path(paths)));
    }
    Ok(record)
}

fn update(paths: &Paths, change: impl FnOnce(&mut Record)) -> Result<()> {
    let mut record = read(paths)?;
    record.version = FORMAT_VERSION;
    change(&mut record);
    let path = path(paths);
    files::save(&path, &serde_json::to_vec_pretty(&record)?)
        .with_context(|| format!("cannot save {}", paths.shown(&path)))
}
