//! The keys of a `.claude` settings file besides rules and hooks, each read into a key of ours.

use anyhow::{Result, bail};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use toml::Value;

use super::{Reader, items, object, read};
use crate::config::assignment::Assignment;
use crate::sys::text;

/// Their key, and ours, for text that is taken as it is.
const TEXTS: [(&str, &str); 3] = [
    ("model", "providers.anthropic.default_model"),
    ("apiKeyHelper", "providers.anthropic.api_key_command"),
    ("outputStyle", "output_style"),
];
/// The trust prompt covers the first two, and the last says only where plugins can be found.
const NEEDLESS: [&str; 3] = ["enableAllProjectMcpServers", "enabledMcpjsonServers", "extraKnownMarketplaces"];
/// A list of theirs that restricts the sandbox, and the deny rule that each item becomes.
const SANDBOX_LISTS: [(&str, &str, &str); 3] =
    [("filesystem", "denyRead", "Read"), ("filesystem", "denyWrite", "Edit"), ("network", "deniedDomains", "WebFetch")];

impl<'a> Reader<'a> {
    /// Returns whether the key is one of these.
    pub(super) fn preference(&mut self, key: &str, raw: &'a RawValue) -> Result<bool> {
        match key {
            _ if NEEDLESS.contains(&key) => {}
            _ if let Some((_, ours)) = TEXTS.iter().find(|(theirs, _)| *theirs == key) => self.text(ours, key, raw),
            "env" => self.table("env", key, raw, variable),
            "enabledPlugins" => self.table("plugins", key, raw, |value| value.as_bool().map(Value::from)),
            "disabledMcpjsonServers" => self.strings("mcp.disabled", raw, false)?,
            "statusLine" => match member(raw, "command") {
                Some(command) => self.text("ui.status_line", key, command),
                None => self.ignore(key, raw, "an object with a `command`"),
            },
            "attribution" => self.attribution(raw),
            "includeCoAuthoredBy" if raw.get() == "false" => self.no_attribution(raw),
            "includeCoAuthoredBy" => {
                self.skip(raw, "`includeCoAuthoredBy`: write the line to add in `attribution.commit`")
            }
            "sandbox" => self.sandbox(raw)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn text(&mut self, ours: &str, theirs: &str, raw: &RawValue) {
        match read::<Option<String>>(raw) {
            Some(Some(text)) if !text.trim().is_empty() => self.assign(ours, text.trim().into(), raw),
            Some(_) => {}
            None => self.ignore(theirs, raw, "text in quotes"),
        }
    }

    fn table(&mut self, ours: &str, theirs: &str, raw: &RawValue, convert: fn(Json) -> Option<Value>) {
        let Some(members) = object(raw) else { return self.ignore(theirs, raw, "an object") };
        for (name, raw) in members {
            let is_name = !name.is_empty() && !name.contains(['=', '\0']);
            match read(raw).and_then(convert).filter(|_| is_name) {
                Some(value) => {
                    let source = self.source(raw);
                    self.imported.assignments.push(Assignment { key: vec![ours.to_owned(), name], value, source });
                }
                None => self.ignore(&format!("{theirs}.{name}"), raw, "a plain name with a plain value"),
            }
        }
    }

    fn attribution(&mut self, raw: &RawValue) {
        if raw.get() == "false" {
            return self.no_attribution(raw);
        }
        for (key, raw) in object(raw).unwrap_or_default() {
            match (key.as_str(), read::<String>(raw)) {
                ("commit" | "pr", Some(text)) => self.assign(&format!("attribution.{key}"), text.into(), raw),
                _ => self.skip(raw, &format!("the key `attribution.{key}`")),
            }
        }
    }

    /// It goes first, since `attribution` beats it wherever that stands.
    fn no_attribution(&mut self, raw: &RawValue) {
        let none =
            ["attribution.commit", "attribution.pr"].map(|key| Assignment::new(key, "".into(), self.source(raw)));
        self.imported.assignments.splice(..0, none);
    }

    /// Takes only what makes ours stricter.
    fn sandbox(&mut self, raw: &'a RawValue) -> Result<()> {
        let Some(members) = object(raw) else {
            self.ignore("sandbox", raw, "an object");
            return Ok(());
        };
        for (key, raw) in members {
            match (key.as_str(), raw.get(), object(raw)) {
                ("enabled" | "allowUnsandboxedCommands", "true", _) => {}
                ("allowUnsandboxedCommands", "false", _) => self.assign("permissions.deny", "Outside".into(), raw),
                (.., Some(inner)) => {
                    inner.into_iter().try_for_each(|(list, raw)| self.sandbox_list(&key, &list, raw))?
                }
                _ => self.skip(raw, &format!("`sandbox.{key}`; longrein has its own, under [sandbox]")),
            }
        }
        Ok(())
    }

    fn sandbox_list(&mut self, table: &str, list: &str, raw: &RawValue) -> Result<()> {
        if (table, list) == ("filesystem", "allowRead") {
            self.imported.readable.extend(items(raw).into_iter().filter_map(read::<String>));
        }
        let Some((.., tool)) = SANDBOX_LISTS.iter().find(|it| (it.0, it.1) == (table, list)) else {
            self.skip(raw, &format!("`sandbox.{table}.{list}`; longrein has its own, under [sandbox]"));
            return Ok(());
        };
        for item in items(raw) {
            let Some(written) = read::<String>(item) else {
                bail!("{}: sandbox.{table}.{list} takes items in quotes.", self.source(item));
            };
            // Here one slash is the root of the file system, and in a rule two are.
            let lead = match table {
                "network" => "domain:",
                _ if written.starts_with('/') && !written.starts_with("//") => "/",
                _ => "",
            };
            let rule =
                Assignment::new("permissions.deny", format!("{tool}({lead}{written})").into(), self.source(item));
            match list {
                "denyRead" => self.imported.unreadable.push((written, rule)),
                _ => self.imported.assignments.push(rule),
            }
        }
        Ok(())
    }

    fn ignore(&mut self, key: &str, raw: &RawValue, expected: &str) {
        let key = text::one_line(key, 80);
        self.imported.warnings.push(format!("{}: `{key}` was ignored. It must be {expected}.", self.source(raw)));
    }
}

fn member<'a>(raw: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    object(raw)?.into_iter().rfind(|(key, _)| key == name).map(|(_, value)| value)
}

/// People write numbers and switches without quotes.
fn variable(value: Json) -> Option<Value> {
    match value {
        Json::String(text) => (!text.contains('\0')).then(|| text.into()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}
