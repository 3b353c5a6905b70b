//! The `hooks` of a `.claude` settings file or of a header. A hook is taken with all its fields, or not at all.

use anyhow::{Result, bail};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Reader, holds_guard, items, object, read};
use crate::config::{HOOK_EVENTS, own};
use crate::protocol::{GUARD_EVENTS, HookCommand, HookGroup};
use crate::sys::text;

/// Keys that only describe a hook or a group.
const NOTES: [&str; 7] = ["comment", "description", "id", "name", "note", "rewakeMessage", "rewakeSummary"];
/// The types of hook that other agents have.
const OTHER_TYPES: [&str; 4] = ["agent", "http", "mcp_tool", "prompt"];

impl<'a> Reader<'a> {
    pub(super) fn hooks(&mut self, raw: &'a RawValue) -> Result<()> {
        let Some(events) = object(raw) else {
            let problem = "`hooks` must have a key for each event, such as PreToolUse";
            return if items(raw).is_empty() { Ok(()) } else { self.reject(raw, problem, holds_guard("hooks", raw)) };
        };
        for (event, groups) in events {
            if !HOOK_EVENTS.contains(&event.as_str()) {
                self.skip_key(&event, groups, &HOOK_EVENTS)?;
                continue;
            }
            for raw in items(groups) {
                if let Some(group) = self.group(&event, raw)?.filter(|group| !group.hooks.is_empty()) {
                    self.assign(&format!("hooks.{event}"), toml::Value::try_from(group)?, raw);
                }
            }
        }
        Ok(())
    }

    fn group(&mut self, event: &str, raw: &'a RawValue) -> Result<Option<HookGroup>> {
        let (matcher, hooks) = match members_of_group(raw) {
            Ok(members) => members,
            Err(problem) => {
                let shape = r#"{"matcher": "Bash", "hooks": [{"type": "command", "command": "…"}]}"#;
                let problem = format!("{problem}. Each item of {event} has the form {shape}");
                return self.reject(raw, &problem, GUARD_EVENTS.contains(&event)).map(|()| None);
            }
        };
        let mut group = HookGroup { matcher, hooks: Vec::new() };
        for raw in hooks {
            let written = read::<Value>(raw).unwrap_or_default();
            let is_guard = GUARD_EVENTS.contains(&event) && written["async"] != true && written["asyncRewake"] != true;
            if let Some(kind) = written["type"].as_str().filter(|kind| OTHER_TYPES.contains(kind)) {
                let problem = format!("this {event} hook has the type `{kind}`, and only `command` hooks run here");
                self.reject(raw, &problem, is_guard && written["onFailure"] == "block")?;
                continue;
            }
            match command(written) {
                Ok(command) => group.hooks.push(command),
                Err(problem) => self.reject(raw, &format!("in this {event} hook, {problem}"), is_guard)?,
            }
        }
        Ok(Some(group))
    }

    /// A guard that cannot run is an error. Any other hook is left out with a warning.
    fn reject(&mut self, raw: &RawValue, problem: &str, is_guard: bool) -> Result<()> {
        let source = self.source(raw);
        if is_guard {
            bail!("{source}: {problem}. Correct or remove it.");
        }
        self.imported.warnings.push(format!("{source}: {problem}. It was left out."));
        Ok(())
    }
}

/// The matcher and the hooks.
fn members_of_group(raw: &RawValue) -> Result<(String, Vec<&RawValue>), String> {
    let mut matcher = String::new();
    let mut hooks = Vec::new();
    for (key, value) in object(raw).ok_or("this is not an object")? {
        match key.as_str() {
            "matcher" => matcher = read::<Option<String>>(value).ok_or("`matcher` is not text")?.unwrap_or_default(),
            "hooks" => hooks.extend(items(value)),
            _ if is_note(&key) => {}
            _ => return Err(format!("the key `{}` is not understood here", text::one_line(&text::reveal(&key), 60))),
        }
    }
    Ok((matcher, hooks))
}

fn command(written: Value) -> Result<HookCommand, String> {
    let Value::Object(fields) = written else { return Err("an object with a `command` is needed".to_owned()) };
    let mut fields: Map<_, _> = fields.into_iter().filter(|(key, value)| !is_note(key) && !value.is_null()).collect();
    if let Some(seconds) = fields.get("timeout").and_then(|it| it.as_str()?.parse::<f64>().ok()) {
        fields.insert("timeout".to_owned(), seconds.into());
    }
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let explained = own::explain(&error.inner().to_string());
        let explained = explained.trim_end_matches('.');
        match error.path().to_string().as_str() {
            "." => explained.to_owned(),
            field if explained.starts_with("unknown key") => {
                format!("the field `{}` is not understood", text::one_line(&text::reveal(field), 60))
            }
            field => format!("`{}` is wrong: {explained}", text::one_line(field, 60)),
        }
    })
}

fn is_note(key: &str) -> bool {
    NOTES.contains(&key) || key.starts_with(['_', '/', '$', '#'])
}
