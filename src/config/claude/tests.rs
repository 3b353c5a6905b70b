//! Guards that stand where they are not read.

use std::path::Path;

use crate::config::Config;
use crate::sys::header::Header;

const GROUPS: &str = r#"[{"hooks": [{"type": "command", "command": "exit 2"}]}]"#;

fn error_of_settings(json: &str) -> Option<String> {
    super::file("settings.json", &json.replace("GROUPS", GROUPS)).err().map(|error| error.to_string())
}

fn error_of_header(text: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let (header, _) = Header::split(text).unwrap();
    let paths = Config::for_test(folder.path()).paths;
    paths.read_guards(Path::new("a.md"), &header).err().map(|error| error.to_string())
}

#[test]
fn a_key_that_stands_for_a_guard_stops_the_start() {
    let table = [
        (r#"{"hooks": {"PreTool": GROUPS}}"#, "Write `PreToolUse`"),
        (r#"{"hooks": {"PreToolCall": GROUPS}}"#, "Write `PreToolUse`"),
        (r#"{"hooks": {"PreToolUse:Bash": GROUPS}}"#, "`matcher`"),
        (r#"{"hooks": {"AfterTool": GROUPS}}"#, "Write `PostToolUse`"),
        (r#"{"hooks.PreToolUse": GROUPS}"#, r#""hooks": {"PreToolUse""#),
        (r#"{"PreToolUse": GROUPS}"#, "Move it into `hooks`"),
        (r#"{"permissions.deny": ["Bash"]}"#, r#""permissions": {"deny""#),
        (r#"{"permissions": {"disallow": ["Bash"]}}"#, "Write `deny`"),
        (r#"{"permissions": {"block": ["Bash"]}}"#, "Write `deny`"),
        (r#"{"permissions": {"confirm": ["Bash"]}}"#, "Write `ask`"),
        (r#"{"settings": {"permissions": {"deny": ["Bash"]}}}"#, "top level"),
    ];
    for (json, fix) in table {
        let error = error_of_settings(json).unwrap_or_else(|| panic!("{json} was taken"));
        assert!(error.contains("settings.json:1") && error.contains(fix), "{json}: {error}");
    }
    let harmless = [
        r#"{"hooks": {"PostToolBatch": GROUPS, "PermissionDenied": GROUPS, "UserPromptExpansion": GROUPS}}"#,
        r#"{"hooks": {"PostCompact": GROUPS, "_PreToolUse": GROUPS, "PreToolUse_disabled": GROUPS, "PreTool": []}}"#,
        r#"{"permissions.allow": ["Bash"], "permissions": {"block": [], "disableAutoMode": "disable"}}"#,
        r#"{"disabledMcpjsonServers": ["a"], "deniedMcpServers": [{"serverName": "a"}], "prompt": "a"}"#,
    ];
    for json in harmless {
        assert_eq!(error_of_settings(json), None, "{json}");
    }
}

#[test]
fn a_guard_in_a_header_that_is_not_at_the_top_is_an_error() {
    let openings =
        ["<!-- c -->\n---", "# Title\n\n---", "Copied from a page.\n---", "----", "—", "", "---\na: b\n---\n---"];
    let guards =
        [("permissionMode: plan", 0), ("disallowed-tools: Bash", 0), ("tools: Read", 0), ("hooks:\n  PreToolUse:", 1)];
    for opening in openings {
        for (guard, offset) in guards {
            let text = format!("{opening}\nname: a\n{guard}\n---\nWork.\n");
            let error = error_of_header(&text).unwrap_or_else(|| panic!("{text} was taken"));
            let line = opening.split('\n').count() + 2 + offset;
            assert!(error.contains(&format!("line {line} ")) && error.contains("start the file"), "{text}: {error}");
        }
    }
}

#[test]
fn a_guard_under_another_key_is_an_error() {
    let table = [
        ("disallowed tools: Bash", 3, "disallowedTools"),
        ("permission mode: plan", 3, "permissionMode"),
        ("permissionMode = plan", 3, "permissionMode"),
        ("denied-tools:\n  - Bash", 3, "disallowedTools"),
        ("permissions:\n  deny: [Bash]", 4, "disallowedTools"),
        ("permissions: {deny: [Bash]}", 3, "disallowedTools"),
        ("permissions.deny: Bash", 3, "disallowedTools"),
        ("metadata:\n  disallowed-tools: Bash", 4, "disallowedTools"),
        ("metadata: {a: b, permissionMode: plan}", 3, "permissionMode"),
        ("metadata:\n  hooks:\n    PreToolUse:", 5, "hooks"),
        ("description: |\n  Text.\npermission mode: plan", 5, "permissionMode"),
    ];
    for (lines, line, key) in table {
        let error = error_of_header(&format!("---\nname: a\n{lines}\n---\nWork.\n"));
        let error = error.unwrap_or_else(|| panic!("{lines} was taken"));
        assert!(error.contains(&format!("line {line},")) && error.contains(&format!("`{key}:`")), "{lines}: {error}");
    }
}

#[test]
fn a_mention_of_a_guard_is_no_error() {
    let texts = [
        "# Agents\n\nWrite this:\n\n```yaml\n---\nname: a\npermissionMode: plan\n---\n```\n",
        "# Agents\n\n    ---\n    permissionMode: plan\n    ---\n",
        "# Agents\n\n---\n\nPermission mode: plan is the safest.\n\n---\n",
        "Set permissionMode: plan in the header.\n\n---\nMore.\n",
        "---\nname: a\n---\nAn example:\n\n---\nname: b\npermissionMode: plan\n---\n",
        "---\ndescription: |\n  Explains\n  permissionMode: plan\n# denied-tools: Bash\n---\nWork.\n",
        "---\ndescription: Sets hooks, permissionMode: plan\nmetadata:\n  hooks: useState\n---\nWork.\n",
        "---\npermissions:\n  allow: [Read]\n  deny: []\n---\nWork.\n",
        "<!-- c -->\n---\nname: a\n---\nWork.\n",
    ];
    for text in texts {
        assert_eq!(error_of_header(text), None, "{text}");
    }
}
