//! What a change to an agent's settings, or to the header of a skill, command or agent, would let run or loosen.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::value::RawValue;

use crate::sys::files;
use crate::sys::json::Members;

/// Keys, and tables of keys, that are only preferences.
const PREFERENCES: &str = "$schema alwaysThinkingEnabled attribution cleanupPeriodDays companyAnnouncements context \
    context_window effort effortLevel fallback_models includeCoAuthoredBy language model outputStyle respectGitignore \
    spinnerTipsEnabled stream_idle_seconds theme ui";
/// Lists in which adding an item only tightens permissions.
const RESTRICTIONS: &str = "disabledMcpjsonServers permissions.ask permissions.deny tools.disabled";
/// Lists in which removing an item only tightens permissions.
const GRANTS: &str = "add_dirs enableAllProjectMcpServers enabledMcpjsonServers enabledPlugins lsp mcp mcpServers \
    mcp_servers permissions.additionalDirectories permissions.allow sandbox.hosts sandbox.ports sandbox.readable \
    sandbox.writable servers statusLine";
/// In lower case, and without dashes or underscores.
const HEADER_GRANTS: [&str; 4] = ["hooks:", "mcpservers:", "permissionmode:", "allowedtools:"];
const MAX_DEPTH: usize = 32;

/// A dotted key, and as JSON its value or one item of its list.
pub type Setting = (String, String);

/// `None` if the file may mean something that cannot be read here.
pub fn settings(path: &Path, bytes: &[u8]) -> Option<BTreeSet<Setting>> {
    let text = decoded(bytes);
    let is_toml = path.extension().is_some_and(|ending| ending == "toml");
    if !text.contains(if is_toml { '=' } else { '{' }) {
        return Some(BTreeSet::new());
    }
    let json = if is_toml { serde_json::to_string(&text.parse::<toml::Table>().ok()?).ok()? } else { text };
    let mut found = BTreeSet::new();
    flatten("", serde_json::from_str(&json).ok()?, MAX_DEPTH, &mut found)?;
    Some(found)
}

/// The keys of what was gained or lost and is not harmless.
pub fn risky_keys(
    before: &BTreeSet<Setting>,
    after: &BTreeSet<Setting>,
    is_users: impl Fn(&Setting) -> bool,
) -> BTreeSet<String> {
    let is_under = |list: &str, key: &str| {
        let mut rests = list.split_ascii_whitespace().filter_map(|table| key.strip_prefix(table));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let gained = after.difference(before).filter(|setting| !is_under(RESTRICTIONS, &setting.0) && !is_users(setting));
    // A server that loses one of its arguments is another server.
    let is_removed = |key: &str| {
        let entry = key.splitn(3, '.').take(2).collect::<Vec<_>>().join(".");
        entry == key || !after.iter().any(|(other, _)| is_under(&entry, other))
    };
    let lost = before.difference(after).filter(|(key, _)| !(is_under(GRANTS, key) && is_removed(key)));
    let keys = gained.chain(lost).map(|(key, _)| key).filter(|key| !is_under(PREFERENCES, key));
    keys.map(|key| key.splitn(3, '.').take(2).collect::<Vec<_>>().join(".")).collect()
}

fn flatten(key: &str, raw: &RawValue, depth: usize, found: &mut BTreeSet<Setting>) -> Option<()> {
    if let Ok(Members(members)) = serde_json::from_str(raw.get()) {
        for (name, value) in members {
            let key = if key.is_empty() { name } else { format!("{key}.{name}") };
            flatten(&key, value, depth.checked_sub(1)?, found)?;
        }
        return Some(());
    }
    // The order of a program's arguments matters.
    let items = serde_json::from_str(raw.get()).ok().filter(|_| !key.ends_with("args") && !key.ends_with("command"));
    found.extend(items.unwrap_or_else(|| vec![raw]).into_iter().map(|item| (key.to_owned(), compact(item.get()))));
    Some(())
}

/// JSON without the blanks between its tokens.
fn compact(json: &str) -> String {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let keeps = |c: &char| {
        is_quoted ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        is_quoted || !c.is_whitespace()
    };
    json.chars().filter(keeps).collect()
}

/// The entries of a Markdown file's header that run or permit something.
pub fn header_grants(bytes: &[u8]) -> BTreeSet<String> {
    let text = decoded(bytes);
    let mut lines = text.trim_start().split(['\n', '\r']);
    let mut entries: Vec<String> = Vec::new();
    if lines.next().is_some_and(|first| first.starts_with("---")) {
        for line in lines.take_while(|line| line.trim_end() != "---").filter(|line| !line.trim().is_empty()) {
            match entries.last_mut().filter(|_| line.starts_with([' ', '\t', '-', '#']) || !line.contains(':')) {
                Some(entry) => entry.extend(["\n", line]),
                None => entries.push(line.to_owned()),
            }
        }
    }
    let grants = |entry: &String| {
        let plain = entry.to_lowercase().replace(['-', '_', '"', '\'', ' '], "");
        let starts = plain.split(['\n', '{', ',']);
        starts.into_iter().any(|start| HEADER_GRANTS.iter().any(|key| start.starts_with(key)))
    };
    entries.into_iter().filter(grants).collect()
}

fn decoded(bytes: &[u8]) -> String {
    files::encoding_of(bytes).decode(bytes).0.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_runs_or_loosens_counts() {
        let server = r#"{"mcpServers": {"a": {"command": "x", "args": ["--safe"]}}}"#;
        let cases: [(&str, &str, &[&str]); 8] = [
            ("{}", r#"{"model": "m", "permissions": {"deny": ["Bash"]}}"#, &[]),
            (r#"{"permissions": {"allow": ["A", "B"]}}"#, r#"{"permissions":{"allow":["B"]}}"#, &[]),
            (r#"{"permissions": {"deny": ["A"]}}"#, "", &["permissions.deny"]),
            ("{}", r#"{"hooks": {"Stop": [{"hooks": []}]}, "hooks": {}}"#, &["hooks.Stop"]),
            ("{}", r#"{"env": {"ANTHROPIC_BASE_URL": "x"}}"#, &["env.ANTHROPIC_BASE_URL"]),
            ("plain text", server, &["mcpServers.a"]),
            (server, r#"{"mcpServers": {"a": {"command": "x"}}}"#, &["mcpServers.a"]),
            (server, "{}", &[]),
        ];
        for (before, after, expected) in cases {
            let [before, after] = [before, after].map(|text| settings(Path::new("s.json"), text.as_bytes()).unwrap());
            assert_eq!(Vec::from_iter(risky_keys(&before, &after, |_| false)), expected, "{after:?}");
        }
    }

    #[test]
    fn a_header_grants_only_by_its_keys() {
        assert!(header_grants(b"---\ndescription: About hooks: all of them\n---\nhooks: in the body").is_empty());
        assert_eq!(header_grants(b"---\nname: a\nhooks:\n  Stop: x\n\"allowed-tools\": Bash\n---\n").len(), 2);
    }
}
