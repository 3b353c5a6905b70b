//! An administrator's lists of the servers that may and may not be used.

use serde_json::Value;

use super::Definition;
use super::endpoint::Endpoint;
use crate::config::Config;

/// A denial wins. Where an allow list names commands or addresses, a server of that kind must fit one of those, since
/// anybody can choose a name.
pub fn permits(config: &Config, definition: &Definition) -> bool {
    let endpoint = Endpoint::expanded(&definition.written, &config.env).ok();
    let field = if matches!(endpoint, Some(Endpoint::Stdio { .. })) { "serverCommand" } else { "serverUrl" };
    let has_name =
        |entry: &Value| entry["serverName"].as_str().is_some_and(|name| super::names::plain(name) == definition.name);
    let has_target = |entry: &Value| match (&endpoint, &entry[field]) {
        (Some(Endpoint::Stdio { command, args, .. }), Value::Array(words)) => {
            words.iter().eq([command].into_iter().chain(args))
        }
        (Some(Endpoint::Http { url, .. }), Value::String(pattern)) => fits(pattern, url),
        _ => false,
    };
    let admits = |list: &Vec<Value>| match list.iter().any(|entry| !entry[field].is_null()) {
        true => list.iter().any(has_target),
        false => list.iter().any(has_name),
    };
    let managed = &config.managed;
    managed.allowed_servers.iter().all(admits)
        && !managed.denied_servers.iter().any(|it| has_name(it) || has_target(it))
}

/// A `*` in the host stands for a part of the host alone, and one in the path for anything.
fn fits(pattern: &str, url: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(url) else { return false };
    let host_start = pattern.find("://").map_or(0, |at| at + "://".len());
    let (origin, path) =
        pattern.split_at(pattern.split_at(host_start).1.find('/').map_or(pattern.len(), |at| host_start + at));
    let matches = |pattern: &str, text: &str| {
        regex::Regex::new(&format!("(?i)^{}$", regex::escape(pattern).replace(r"\*", ".*")))
            .is_ok_and(|it| it.is_match(text))
    };
    matches(origin, &url.origin().ascii_serialization()) && (path.is_empty() || matches(path, url.path()))
}
