//! Reading a `.claude` settings file.
//!
//! The format is not ours, so what we lack is skipped and noted. Only what could make a deny rule, an ask rule or a
//! guarding hook vanish is fatal.

mod header;
mod hooks;
mod near_miss;
mod preferences;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use toml::Value;

use super::assignment::{Assignment, Lines, Source, nearest};
use super::paths::Paths;
use crate::protocol::{GUARD_EVENTS, HookGroup, Mode};
use crate::sys::json::Members;
use crate::sys::{json, text};

#[derive(Default)]
pub(super) struct Imported {
    pub assignments: Vec<Assignment>,
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
    /// The paths of `sandbox.filesystem.denyRead`, each with its rule, and those of `allowRead`.
    unreadable: Vec<(String, Assignment)>,
    readable: Vec<String>,
}

impl Imported {
    /// A deny rule has no exceptions, so a folder with a readable one inside it cannot become one.
    pub fn with_read_denials(mut self, paths: &Paths) -> Self {
        let place = |written: &str| paths.absolute(written.trim_end_matches('*'));
        for (written, rule) in std::mem::take(&mut self.unreadable) {
            match self.readable.iter().any(|readable| place(readable).starts_with(place(&written))) {
                true => self.warnings.push(format!(
                    "{}: {} is not hidden, since `allowRead` opens a part of it. Deny its other parts by name.",
                    rule.source,
                    text::one_line(&written, 200)
                )),
                false => self.assignments.push(rule),
            }
        }
        self
    }
}

/// Keys of managed settings that `config::managed` reads.
const LOCKS: [&str; 5] = [
    "allowManagedHooksOnly",
    "allowManagedPermissionRulesOnly",
    "allowedMcpServers",
    "deniedMcpServers",
    "disableBypassPermissionsMode",
];

pub(super) fn file(name: &str, written: &str) -> Result<Imported> {
    read_file(name, written, false)
}

pub(super) fn managed_file(name: &str, written: &str) -> Result<Imported> {
    read_file(name, written, true)
}

type HooksByEvent = Vec<(String, HookGroup)>;

/// Hooks as a plugin or a header gives them. Also returns warnings.
pub(super) fn hooks_of(
    name: &str,
    first_line: usize,
    events: &serde_json::Value,
) -> Result<(HooksByEvent, Vec<String>)> {
    let content = events.to_string();
    let mut reader = Reader { first_line, ..Reader::new(name, &content, None) };
    reader.hooks(serde_json::from_str::<&RawValue>(&content)?)?;
    let Imported { assignments, skipped, warnings, .. } = reader.imported;
    let group = |each: Assignment| Ok((each.key.last().cloned().unwrap_or_default(), each.value.try_into()?));
    let skipped = skipped.into_iter().map(|line| format!("{line} is no event here."));
    Ok((assignments.into_iter().map(group).collect::<Result<_>>()?, warnings.into_iter().chain(skipped).collect()))
}

fn read_file(name: &str, written: &str, is_managed: bool) -> Result<Imported> {
    let content = json::strict(written);
    let mut reader = Reader { is_managed, ..Reader::new(name, &content, Some(Lines::of(written))) };
    match serde_json::from_str::<Members>(&content) {
        Ok(members) => reader.top(members)?,
        Err(_) if content.trim().is_empty() && !written.contains("/*") => {}
        Err(error) if mentions(written, &["deny", "ask", "hooks"]) => {
            let line = written.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            let hidden = line.chars().find(|c| text::is_hidden(*c));
            let hint = hidden.map(|c| format!(" This line hides a U+{:04X}.", u32::from(c))).unwrap_or_default();
            bail!(
                "{name}:{}: this is not a valid JSON object ({error}), so its rules and hooks cannot be read.{hint} Correct it.",
                error.line()
            )
        }
        Err(error) => {
            reader.imported.warnings.push(format!("{name} was ignored: it is not a valid JSON object ({error})."))
        }
    }
    Ok(reader.imported)
}

/// Whether text that we cannot read holds one of these words.
fn mentions(content: &str, words: &[&str]) -> bool {
    content.split(|c: char| !c.is_alphanumeric()).any(|found| words.iter().any(|word| found.eq_ignore_ascii_case(word)))
}

struct Reader<'a> {
    name: Arc<str>,
    content: &'a str,
    /// `None` if `content` was converted from another format, so that its lines are not those of the file.
    lines: Option<Lines>,
    /// Where such content starts in the file.
    first_line: usize,
    is_managed: bool,
    imported: Imported,
}

impl<'a> Reader<'a> {
    fn new(name: &str, content: &'a str, lines: Option<Lines>) -> Self {
        Self { name: name.into(), content, lines, first_line: 1, is_managed: false, imported: Imported::default() }
    }

    fn top(&mut self, Members(members): Members<'a>) -> Result<()> {
        let hooks_are_off = members.iter().any(|(key, raw)| key == "disableAllHooks" && raw.get() == "true");
        for (key, raw) in members {
            match (key.as_str(), object(raw)) {
                ("permissions", Some(inner)) => self.permissions(inner)?,
                ("permissions", None) if holds_guard("permissions", raw) => {
                    bail!("{}: `permissions` must be an object, such as {{\"deny\": [\"RULE\"]}}.", self.source(raw));
                }
                ("hooks", _) if hooks_are_off => self.skip(raw, "the key `hooks`"),
                ("hooks", _) => self.hooks(raw)?,
                ("$schema" | "disableAllHooks", _) => {}
                (lock, _) if self.is_managed && LOCKS.contains(&lock) => {}
                _ if self.preference(&key, raw)? => {}
                _ => self.skip_key(&key, raw, &["permissions", "hooks"])?,
            }
        }
        Ok(())
    }

    fn permissions(&mut self, members: Vec<(String, &'a RawValue)>) -> Result<()> {
        for (key, raw) in members {
            match key.as_str() {
                "deny" | "ask" => self.strings(&format!("permissions.{key}"), raw, true)?,
                "allow" => self.strings("permissions.allow", raw, false)?,
                "additionalDirectories" => self.strings("add_dirs", raw, false)?,
                "defaultMode" => match read::<Mode>(raw) {
                    Some(mode) => self.assign("permissions.mode", mode.name().into(), raw),
                    None if raw.get() == "null" => {}
                    None => {
                        let source = self.source(raw);
                        let modes = Mode::ALL.map(Mode::name).join(", ");
                        let written = text::one_line(raw.get(), 60);
                        self.imported
                            .warnings
                            .push(format!("{source}: the mode {written} was ignored. The modes are {modes}."));
                    }
                },
                "disableBypassPermissionsMode" if self.is_managed => {}
                "disableBypassPermissionsMode" => {
                    self.imported
                        .warnings
                        .push(format!("{}: `{key}` counts only in managed settings.", self.source(raw)));
                }
                _ => self.skip_key(&key, raw, &["allow", "ask", "deny"])?,
            }
        }
        Ok(())
    }

    fn strings(&mut self, key: &str, raw: &'a RawValue, is_guard: bool) -> Result<()> {
        for item in items(raw) {
            match read::<String>(item) {
                Some(written) => self.assign(key, written.into(), item),
                None if is_guard => {
                    bail!("{}: {key} takes rules in quotes, such as [\"Bash(rm *)\"].", self.source(item));
                }
                None => self.skip(item, &format!("an item of {key} that is not text")),
            }
        }
        Ok(())
    }

    /// A raw value is a slice of the file, so its address tells its line.
    fn source(&self, raw: &RawValue) -> Source {
        let offset = raw.get().as_ptr().addr().saturating_sub(self.content.as_ptr().addr());
        Source::Foreign(self.name.clone(), self.lines.as_ref().map_or(self.first_line, |lines| lines.at(offset)))
    }

    fn assign(&mut self, key: &str, value: Value, raw: &RawValue) {
        self.imported.assignments.push(Assignment::new(key, value, self.source(raw)));
    }

    fn skip(&mut self, raw: &RawValue, what: &str) {
        self.imported.skipped.push(format!("{}: {}", self.source(raw), text::one_line(what, 100)));
    }

    /// Skips an unknown key. One that looks like a misspelt or misplaced key of ours gives a warning, or an error if it
    /// restricts something.
    fn skip_key(&mut self, key: &str, raw: &RawValue, known: &[&str]) -> Result<()> {
        let shown = text::one_line(&text::reveal(key), 60);
        let misspelt = meant_by(key, known).filter(|meant| *meant != key);
        let misspelt = misspelt.map(|meant| (meant, format!("Did you mean `{meant}`?")));
        if let Some((meant, fix)) = misspelt.or_else(|| near_miss::of_key(key, known)) {
            let source = self.source(raw);
            if holds_guard(meant, raw) {
                bail!("{source}: what `{shown}` restricts would be ignored. {fix}");
            }
            self.imported.warnings.push(format!("{source}: `{shown}` was ignored. {fix}"));
        }
        self.skip(raw, &format!("the key `{shown}`"));
        Ok(())
    }
}

/// The known key that `key` matches, ignoring case, punctuation and a typo or two.
fn meant_by<'k>(key: &str, known: &[&'k str]) -> Option<&'k str> {
    let letters: String = key.chars().filter(|c| c.is_alphanumeric()).collect();
    // A leading `_` or `//` is how people switch a key off.
    let is_off = key.starts_with(['_', '/', '#']);
    let (meant, typos) = nearest(&letters, known.iter().copied())?;
    (!is_off && typos <= 1 + letters.len() / 8).then_some(meant)
}

/// Whether the value would restrict something under this key of ours.
fn holds_guard(key: &str, raw: &RawValue) -> bool {
    match key {
        "permissions" => mentions(raw.get(), &["deny", "ask"]),
        "hooks" => mentions(raw.get(), &GUARD_EVENTS),
        _ => (matches!(key, "deny" | "ask") || GUARD_EVENTS.contains(&key)) && !items(raw).is_empty(),
    }
}

fn read<T: DeserializeOwned>(raw: &RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

fn object(raw: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    serde_json::from_str::<Members>(raw.get()).ok().map(|members| members.0)
}

/// A lone value counts as a list of one, and null as an empty list.
fn items(raw: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str::<Option<Vec<_>>>(raw.get()).map_or_else(|_| vec![raw], Option::unwrap_or_default)
}
