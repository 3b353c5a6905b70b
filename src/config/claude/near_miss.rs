//! Keys that are not typos of ours, but clearly mean one: synonyms, dotted paths, the wrong level.

use super::meant_by;
use crate::config::HOOK_EVENTS;

/// Words for `deny`.
const DENYING: &str = "ban banned blacklist block blocked blocklist denied deny denylist disable disabled disallow disallowed \
    exclude excluded forbid forbidden never reject restricted";
const ASKING: &str = "asklist confirm prompt requireapproval requireconfirmation";
/// Endings with which people switch a key off.
const SWITCHED_OFF: [&str; 5] = ["backup", "bak", "disabled", "off", "old"];

/// The key of ours that this one stands for, and the fix. `known` are the keys that belong where it stands.
pub(super) fn of_key(key: &str, known: &[&str]) -> Option<(&'static str, String)> {
    if key.starts_with(['_', '/', '#']) {
        return None;
    }
    let is_in_permissions = known.contains(&"deny");
    match (key, key.split_once('.')) {
        ("deny" | "ask", _) => Some(("deny", "Move it into `permissions`.".to_owned())),
        ("hooks", _) => Some(("hooks", "Move it to the top level.".to_owned())),
        ("permissions", _) => Some(("permissions", "Move it to the top level.".to_owned())),
        ("settings", _) => Some(("permissions", "Move its keys to the top level.".to_owned())),
        (_, Some((outer @ ("permissions" | "hooks"), inner))) => {
            let meant = if outer == "hooks" { event(inner) } else { list(inner) }?;
            Some((meant, format!("Write it as \"{outer}\": {{\"{meant}\": […]}}.")))
        }
        _ if matches!(key, "denied" | "denyList") || names_denied_tools(key) => {
            Some(("deny", "Move its rules into `deny`, inside `permissions`.".to_owned()))
        }
        _ if is_in_permissions && list(key).is_some() => list(key).map(|meant| (meant, format!("Write `{meant}`."))),
        _ if known.contains(&"PreToolUse") => {
            event(key).map(|meant| (meant, format!("Write `{meant}`, and name tools in a `matcher`.")))
        }
        _ => event(key).map(|meant| (meant, format!("Move it into `hooks`, as `{meant}`."))),
    }
}

/// `denied-tools`, `blockedTools`, `tools_deny` and their like.
pub(super) fn names_denied_tools(key: &str) -> bool {
    let key = letters(key);
    let word = key.strip_suffix("tools").or_else(|| key.strip_prefix("tools"));
    word.is_some_and(|word| is_among(DENYING, word))
}

fn list(key: &str) -> Option<&'static str> {
    match meant_by(key, &["allow", "ask", "deny"]) {
        None if is_among(DENYING, &letters(key)) => Some("deny"),
        None if is_among(ASKING, &letters(key)) => Some("ask"),
        meant => meant,
    }
}

fn event(key: &str) -> Option<&'static str> {
    let name = letters(key);
    // `PostToolBatch` is an event of its own in other agents.
    if name == "posttoolbatch" || SWITCHED_OFF.iter().any(|ending| name.ends_with(ending)) {
        return None;
    }
    let is_about_calls = |times: [&str; 2]| {
        let rest = times.iter().find_map(|time| name.strip_prefix(time));
        rest.is_some_and(|rest| ["tool", "bash", "shell", "command"].iter().any(|what| rest.starts_with(what)))
    };
    let without_matcher = key.split([':', '(', '[', '.']).next().unwrap_or(key);
    meant_by(without_matcher, &HOOK_EVENTS)
        .or(is_about_calls(["pre", "before"]).then_some("PreToolUse"))
        .or(is_about_calls(["post", "after"]).then_some("PostToolUse"))
}

fn letters(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_ascii_whitespace().any(|it| it == word)
}
