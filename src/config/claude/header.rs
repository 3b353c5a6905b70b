//! What the header of an agent or a skill restricts: `hooks`, `permissionMode` and `disallowed-tools`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{meant_by, mentions, near_miss};
use crate::config::{Config, HOOK_EVENTS, Paths, trust};
use crate::protocol::{Guards, Mode};
use crate::sys::header::{Header, Line};
use crate::sys::{paths, text};

const KEYS: [&str; 3] = ["hooks", "permissionMode", "disallowedTools"];
/// Keys that only describe the file.
const NOTES: [&str; 7] = ["name", "description", "author", "version", "license", "metadata", "compatibility"];

impl Paths {
    /// Also returns warnings, of hooks that were left out. After an error the file must not be used.
    pub fn read_guards(&self, path: &Path, header: &Header) -> Result<(Guards, Vec<String>)> {
        check_keys(header)?;
        check_unread(header)?;
        let mut guards = Guards {
            file: self.shown(path),
            denied: header.rules("disallowedTools"),
            mode: header.word("permissionMode").filter(|word| word != "inherit").as_deref().map(mode).transpose()?,
            ..Guards::default()
        };
        let Some((line, yaml)) = header.yaml("hooks") else { return Ok((guards, Vec::new())) };
        let hooks: Value = serde_saphyr::from_str(&yaml).map_err(|error| {
            let cause = error.to_string();
            anyhow!("`hooks` at line {line} is not valid YAML ({})", cause.lines().next().unwrap_or_default())
        })?;
        let (hooks, warnings) = super::hooks_of(&guards.file, line, &hooks)?;
        guards.hooks = hooks;
        Ok((guards, warnings))
    }

    /// A line for `doctor` if the header has keys besides `known` and the guards.
    pub fn unread_keys(&self, path: &Path, header: &Header, known: &[&str]) -> Option<String> {
        let is_read = |key: &&str| known.iter().chain(&KEYS).chain(&NOTES).any(|it| Header::is_same_key(key, it));
        let unread: Vec<_> =
            header.keys().filter(|key| !is_read(key)).map(|key| format!("`{}`", text::one_line(key, 60))).collect();
        (!unread.is_empty()).then(|| format!("{}: {} in its header", self.shown(path), text::listed(unread, 10)))
    }
}

impl Config {
    /// Takes out the hooks that managed settings forbid, and those of the project that the user has not trusted.
    pub fn keep_trusted_hooks(&mut self, path: &Path, in_project: bool, guards: &mut Guards) {
        if self.managed.only_own_hooks {
            guards.hooks.clear();
        }
        if !in_project {
            return;
        }
        let file = paths::shown(path, &self.paths.root);
        guards.hooks.retain(|(event, group)| self.admit(&trust::grant_of_hooks(&format!("{file} {event}"), group)));
    }
}

/// Other keys are ignored, so one that is nearly ours, repeated or wrongly indented would lose its guard in silence.
fn check_keys(header: &Header) -> Result<()> {
    let mut seen = Vec::new();
    for key in header.keys() {
        ensure!(!HOOK_EVENTS.contains(&key), "`{key}` must be indented below `hooks`");
        let Some(meant) = meant_by(key, &KEYS) else { continue };
        if !Header::is_same_key(key, meant) {
            // Among short words, too many are one letter from `hooks`.
            ensure!(meant == "hooks" && !key.eq_ignore_ascii_case("hook"), "there is no key `{key}`; write `{meant}`");
            continue;
        }
        ensure!(!seen.contains(&meant), "`{key}` is given twice; join them");
        seen.push(meant);
    }
    if let Some(key) = KEYS.iter().find(|key| !seen.contains(key) && header.is_indented(key)) {
        bail!("`{key}` is indented, so it belongs to the key above it; start it at the margin");
    }
    Ok(())
}

/// Refuses a guard in a line that is not read as one of our keys.
fn check_unread(header: &Header) -> Result<()> {
    let displaced = header.displaced();
    let limits_tools = |line: &&Line| line.text.split_once(':').is_some_and(|(key, _)| key == "tools");
    if let Some(line) = displaced.iter().find(|line| guard_in(line).is_some() || limits_tools(line)) {
        bail!(
            "line {} is not in a header, so what it restricts would be ignored; \
             start the file with a line of ---, then all the keys, then another line of ---",
            line.number
        );
    }
    let is_read = |line: &&Line| line.key.is_some_and(|key| KEYS.iter().any(|ours| Header::is_same_key(key, ours)));
    for line in header.lines().iter().filter(|line| !is_read(line)) {
        if let Some(meant) = guard_in(line) {
            let shown = text::one_line(&text::reveal(line.text.trim()), 60);
            bail!(
                "line {}, `{shown}`, is not read, so what it restricts would be ignored; write it under `{meant}:`, at the margin",
                line.number
            );
        }
    }
    Ok(())
}

/// The key of ours that a line stands for, if it would restrict something there.
fn guard_in(line: &Line) -> Option<&'static str> {
    if line.text.trim_start().starts_with('#') || line.text.trim_end().ends_with("[]") {
        return None;
    }
    let is_permissions = |key: &str| meant_by(key, &["permissions"]).is_some();
    if line.key.is_some_and(is_permissions) && mentions(line.text, &["deny", "ask"]) {
        return Some("disallowedTools");
    }
    let has_flow_mapping = line.text.split_once(':').is_some_and(|(_, value)| value.trim_start().starts_with('{'));
    let mut entries = line.text.split(|c| has_flow_mapping && matches!(c, '{' | ','));
    entries.find_map(|entry| {
        let (key, _) = entry.split_once([':', '：', '='])?;
        let key = key.trim().rsplit('.').next()?;
        match meant_by(key, &["permissionMode", "defaultMode", "disallowedTools"]) {
            Some("disallowedTools") => Some("disallowedTools"),
            Some(_) => Some("permissionMode"),
            None if near_miss::names_denied_tools(key) || key == "deny" => Some("disallowedTools"),
            None => HOOK_EVENTS.contains(&key).then_some("hooks"),
        }
    })
}

fn mode(written: &str) -> Result<Mode> {
    let by_name = Mode::ALL.into_iter().find(|mode| Header::is_same_key(mode.name(), written));
    by_name.or_else(|| serde_json::from_value(written.into()).ok()).with_context(|| {
        let modes = Mode::ALL.map(Mode::name).join(", ");
        format!("there is no permissionMode `{}`; write one of {modes}", text::one_line(written, 60))
    })
}
