//! Reading the rules, mode, folders and hooks of a `.claude` settings file.
//!
//! The format is not ours, so what we lack is skipped and noted. Only what could make a deny or ask rule vanish is
//! fatal.

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use toml::Value;

use super::assignment::{Assignment, Lines, Source, nearest};
use super::{HOOK_EVENTS, HookCommand, HookGroup, HookKind};
use crate::protocol::Mode;
use crate::sys::text;

#[derive(Default)]
pub(super) struct Found {
    pub assignments: Vec<Assignment>,
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

pub(super) fn file(name: &str, content: &str) -> Result<Found> {
    let mut reader = Reader { name: name.into(), content, lines: Lines::of(content), found: Found::default() };
    match serde_json::from_str::<Members>(content) {
        Ok(members) => reader.top(members)?,
        Err(_) if content.trim().is_empty() => {}
        Err(error) if holds_limits(content) => bail!(
            "{name}:{}: this is not a valid JSON object ({error}), so its deny and ask rules cannot be read. Correct it.",
            error.line()
        ),
        Err(error) => {
            reader.found.warnings.push(format!("{name} was ignored: it is not a valid JSON object ({error})."))
        }
    }
    Ok(reader.found)
}

/// Whether text that we cannot read may hold a deny or an ask rule.
fn holds_limits(content: &str) -> bool {
    content.split(|c: char| !c.is_alphanumeric()).any(|word| word == "deny" || word == "ask")
}

struct Reader<'a> {
    name: Arc<str>,
    content: &'a str,
    lines: Lines,
    found: Found,
}

impl<'a> Reader<'a> {
    fn top(&mut self, Members(members): Members<'a>) -> Result<()> {
        let hooks_are_off = members.iter().any(|(key, raw)| key == "disableAllHooks" && raw.get() == "true");
        for (key, raw) in members {
            match (key.as_str(), object(raw)) {
                ("permissions", Some(inner)) => self.permissions(inner)?,
                ("permissions", None) if holds_limits(raw.get()) => {
                    bail!("{}: `permissions` must be an object, such as {{\"deny\": [\"RULE\"]}}.", self.source(raw));
                }
                ("hooks", Some(events)) if !hooks_are_off => self.hooks(events)?,
                ("$schema" | "disableAllHooks", _) => {}
                _ => self.skip_key(&key, raw, &["permissions", "hooks"]),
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
                        let (source, modes) = (self.source(raw), Mode::ALL.map(Mode::name).join(", "));
                        let written = text::one_line(raw.get(), 60);
                        self.found
                            .warnings
                            .push(format!("{source}: the mode {written} was ignored. The modes are {modes}."));
                    }
                },
                _ => self.skip_key(&key, raw, &["allow", "ask", "deny"]),
            }
        }
        Ok(())
    }

    fn strings(&mut self, key: &str, raw: &'a RawValue, is_vital: bool) -> Result<()> {
        for item in items(raw) {
            match read::<String>(item) {
                Some(written) => self.assign(key, written.into(), item),
                None if is_vital => {
                    bail!("{}: {key} takes rules in quotes, such as [\"Bash(rm *)\"].", self.source(item));
                }
                None => self.skip(item, &format!("an item of {key} that is not text")),
            }
        }
        Ok(())
    }

    fn hooks(&mut self, events: Vec<(String, &'a RawValue)>) -> Result<()> {
        for (event, groups) in events {
            if !HOOK_EVENTS.contains(&event.as_str()) {
                self.skip_key(&event, groups, &HOOK_EVENTS);
                continue;
            }
            for raw in items(groups) {
                match self.group(raw) {
                    Some(group) if group.hooks.is_empty() => {}
                    Some(group) => self.assign(&format!("hooks.{event}"), Value::try_from(group)?, raw),
                    None => self.skip(raw, &format!("a {event} hook of an unknown shape")),
                }
            }
        }
        Ok(())
    }

    fn group(&mut self, raw: &'a RawValue) -> Option<HookGroup> {
        let mut group = HookGroup::default();
        for (key, raw) in object(raw)? {
            match key.as_str() {
                "matcher" => group.matcher = read::<Option<String>>(raw)?.unwrap_or_default(),
                "hooks" => {
                    for hook in items(raw) {
                        match self.command(hook) {
                            Some(command) => group.hooks.push(command),
                            None => self.skip(hook, "a hook that is not a command"),
                        }
                    }
                }
                _ => self.skip_key(&key, raw, &["matcher", "hooks"]),
            }
        }
        Some(group)
    }

    fn command(&mut self, raw: &'a RawValue) -> Option<HookCommand> {
        let (mut command, mut timeout, mut others) = (None, None, Vec::new());
        let mut args = None;
        for (key, raw) in object(raw)? {
            match (key.as_str(), raw.get().trim_matches('"').parse::<f64>().ok()) {
                ("type", _) => drop(read::<HookKind>(raw)?),
                ("command", _) => command = read(raw),
                ("args", _) => match read(raw) {
                    Some(words) => args = words,
                    None => {
                        let problem = "a hook was left out, because its `args` is not a list of words in quotes";
                        self.found.warnings.push(format!("{}: {problem}.", self.source(raw)));
                        return None;
                    }
                },
                ("timeout", Some(seconds)) if seconds > 0.0 => timeout = Some(seconds),
                _ => others.push((key, raw)),
            }
        }
        let command = HookCommand { kind: HookKind::Command, command: command?, args, timeout };
        for (key, raw) in others {
            self.skip_key(&key, raw, &[]);
        }
        Some(command)
    }

    /// A raw value is a slice of the file, so its address tells its line.
    fn source(&self, raw: &RawValue) -> Source {
        let offset = raw.get().as_ptr().addr().saturating_sub(self.content.as_ptr().addr());
        Source::Foreign(self.name.clone(), self.lines.at(offset))
    }

    fn assign(&mut self, key: &str, value: Value, raw: &RawValue) {
        self.found.assignments.push(Assignment::new(key, value, self.source(raw)));
    }

    fn skip(&mut self, raw: &RawValue, what: &str) {
        self.found.skipped.push(format!("{}: {}", self.source(raw), text::one_line(what, 100)));
    }

    /// A key that is nearly one of ours is a slip and not a feature, so the user hears of it at once.
    fn skip_key(&mut self, key: &str, raw: &RawValue, known: &[&str]) {
        let (source, shown) = (self.source(raw), text::one_line(key, 60));
        if let Some((meant, _)) =
            nearest(key, known.iter().copied()).filter(|(it, slips)| *slips <= 1 + key.len() / 8 && *it != key)
        {
            self.found.warnings.push(format!("{source}: `{shown}` was ignored. Did you mean `{meant}`?"));
        } else if matches!(key, "deny" | "ask") {
            self.found.warnings.push(format!("{source}: `{key}` was ignored. Move it into `permissions`."));
        }
        self.skip(raw, &format!("the key `{shown}`"));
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

/// An object's members in order. Unlike a map it keeps both of two `deny` lists that a merge left behind.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
