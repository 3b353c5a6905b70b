//! Real hooks, through a real shell.

use serde_json::json;

use super::*;
use crate::config::HOOK_EVENTS;
use crate::policy::Policy;
use crate::protocol::{AgentId, CallId, HookCommand, HookGroup, Mode, ToolCall, ToolView};

struct Fixture {
    _folder: tempfile::TempDir,
    config: Config,
}

impl Fixture {
    /// The same hooks for every event.
    fn new(matcher: &str, commands: &[&str], timeout: Option<f64>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::for_test(folder.path());
        let hook = |command: &&str| HookCommand { command: (*command).to_owned(), timeout, ..HookCommand::default() };
        let group = HookGroup { matcher: matcher.to_owned(), hooks: commands.iter().map(hook).collect() };
        config.settings.hooks = HOOK_EVENTS.iter().map(|event| ((*event).to_owned(), vec![group.clone()])).collect();
        Self { _folder: folder, config }
    }

    async fn run(&self, event: HookEvent<'_>) -> HookOutcome {
        let session = SessionId::new("s");
        let transcript = "/log".into();
        let cwd = self.config.paths.cwd.clone();
        let caller = Caller { session, agent: AgentId::lead(), transcript, cwd, mode: Mode::Plan };
        self.hooks().unwrap().run(&caller, event).await
    }

    fn hooks(&self) -> Result<Hooks> {
        Hooks::new(&self.config, &Policy::new(&self.config)?)
    }
}

fn call(name: &str) -> ToolCall {
    let input = json!({"file_path": "src/../a.txt", "content": "x".repeat(200_000)}).as_object().unwrap().clone();
    ToolCall { id: CallId::new("c"), name: name.into(), input, malformed: None, opaque: None }
}

fn result(outcome: Outcome) -> CallResult {
    let view = ToolView::Text { summary: String::new() };
    let call = CallId::new("c");
    let tool = "Write".into();
    let text = "said".into();
    CallResult {
        call,
        tool,
        outcome,
        text,
        images: vec![],
        view,
        blob: None,
        seen: vec![],
        decision: None,
        duration_ms: 0,
    }
}

async fn before_call(commands: &[&str]) -> HookOutcome {
    Fixture::new("", commands, None).run(HookEvent::PreToolUse(&call("Write"))).await
}

fn says(reply: Value) -> String {
    format!("echo '{reply}'")
}

#[tokio::test]
async fn every_event_is_told_its_own_fields() {
    let fixture = Fixture::new("", &["cat > \"$CLAUDE_PROJECT_DIR/seen\""], None);
    let call = call("Write");
    let done = result(Outcome::Done);
    let failed = result(Outcome::Failed);
    let path = json!(fixture.config.paths.absolute("a.txt"));
    let env_file = fixture.config.paths.absolute("env.sh");
    let table = [
        (HookEvent::PreToolUse(&call), "/tool_input/file_path", path.clone()),
        (HookEvent::PostToolUse(&call, &done), "/tool_response/filePath", path),
        (HookEvent::PostToolUse(&call, &failed), "/error", json!("said")),
        (HookEvent::PermissionRequest(&call), "/tool_name", json!("Write")),
        (HookEvent::UserPromptSubmit("$(p)"), "/prompt", json!("$(p)")),
        (HookEvent::Stop { active: true }, "/stop_hook_active", json!(true)),
        (HookEvent::SubagentStart { agent_type: "t" }, "/agent_type", json!("t")),
        (HookEvent::SubagentStop { agent_type: "t", active: false }, "/stop_hook_active", json!(false)),
        (HookEvent::SessionStart { source: "resume", env_file: &env_file }, "/source", json!("resume")),
        (HookEvent::SessionEnd { reason: "clear" }, "/reason", json!("clear")),
        (HookEvent::PreCompact { manual: true, focus: "" }, "/trigger", json!("manual")),
        (HookEvent::Notification { kind: "k", message: "m" }, "/message", json!("m")),
    ];
    for ((event, field, expected), name) in table.into_iter().zip(HOOK_EVENTS) {
        fixture.run(event).await;
        let seen: Value =
            serde_json::from_slice(&std::fs::read(fixture.config.paths.absolute("seen")).unwrap()).unwrap();
        assert_eq!((seen.pointer(field), &seen["hook_event_name"]), (Some(&expected), &json!(name)));
        assert_eq!((&seen["session_id"], &seen["permission_mode"]), (&json!("s"), &json!("plan")));
    }
}

#[tokio::test]
async fn matchers_are_names_or_a_regex() {
    let table =
        [("*", "Read", 1), ("Edit|Write", "Write", 1), ("Write", "TodoWrite", 0), ("mcp__s__.*", "mcp__s__t", 1)];
    for (matcher, tool, runs) in table {
        let outcome = Fixture::new(matcher, &["true", "true"], None).run(HookEvent::PreToolUse(&call(tool))).await;
        assert_eq!(outcome.runs.len(), runs, "{matcher} {tool}");
    }
    assert!(Fixture::new("Bash(", &["true"], None).hooks().is_err());
}

#[tokio::test]
async fn the_exit_code_decides() {
    let outcome = before_call(&["echo fine"]).await;
    assert!(
        outcome.permission.is_none()
            && outcome.block.is_none()
            && outcome.context.is_empty()
            && outcome.notices.is_empty()
    );
    assert_eq!(before_call(&["echo no >&2; exit 2"]).await.block.as_deref(), Some("no"));
    for failing in ["exit 1", "no-such-program", "kill -9 $$", "echo '{broken'"] {
        let outcome = before_call(&[failing]).await;
        assert_eq!(
            (outcome.block, outcome.notices.len(), outcome.runs[0].outcome),
            (None, 1, Outcome::Failed),
            "{failing}"
        );
    }
    let fixture = Fixture::new("", &["echo note", "exit 2"], None);
    let env_file = fixture.config.paths.absolute("env.sh");
    let outcome = fixture.run(HookEvent::SessionStart { source: "startup", env_file: &env_file }).await;
    assert_eq!((outcome.context, outcome.block, outcome.notices.len()), (vec!["note".to_owned()], None, 1));
}

#[tokio::test]
async fn json_replies_add_up_and_the_strictest_wins() {
    let decides =
        |word: &str| says(json!({"hookSpecificOutput": {"permissionDecision": word, "permissionDecisionReason": "r"}}));
    assert_eq!(before_call(&[&decides("allow")]).await.permission, Some(PermissionLevel::Allow));
    assert_eq!(before_call(&[&decides("ask"), &decides("allow")]).await.permission, Some(PermissionLevel::Ask));
    let outcome = before_call(&[&decides("deny"), &decides("allow")]).await;
    assert_eq!((outcome.permission, outcome.block.as_deref()), (Some(PermissionLevel::Deny), Some("r")));

    let specific = json!({"updatedInput": {"a": 1}, "additionalContext": "c"});
    let reply = json!({"continue": false, "stopReason": "s", "systemMessage": "m", "hookSpecificOutput": specific});
    let outcome = before_call(&[&says(reply)]).await;
    assert_eq!(
        (outcome.halt.as_deref(), &outcome.notices[0].text, &outcome.context[0]),
        (Some("s"), &"m".into(), &"c".into())
    );
    assert_eq!(outcome.input.unwrap()["a"], 1);
    let rewriting = says(json!({"hookSpecificOutput": {"decision": {"behavior": "allow", "updatedInput": {}}}}));
    let outcome = Fixture::new("", &[&rewriting], None).run(HookEvent::PermissionRequest(&call("Write"))).await;
    assert_eq!((outcome.permission, outcome.input), (Some(PermissionLevel::Ask), None));
    let blocking = says(json!({"decision": "block", "reason": "go on", "continue": "oops"}));
    assert_eq!(
        Fixture::new("", &[&blocking], None).run(HookEvent::Stop { active: false }).await.block.unwrap(),
        "go on"
    );
}

#[tokio::test]
async fn time_and_output_are_limited() {
    let outcome = Fixture::new("", &["yes"], Some(0.2)).run(HookEvent::UserPromptSubmit("")).await;
    assert!(outcome.notices[0].text.contains("timed out after 0.2 s") && outcome.context.is_empty());
    let outcome = Fixture::new("", &["printf '\\033[2J'; seq 900000", "sleep 600 &"], None)
        .run(HookEvent::UserPromptSubmit(""))
        .await;
    assert!(
        outcome.context[0].starts_with("1\n2\n") && outcome.context[0].len() < 11_000 && outcome.notices.is_empty()
    );
}

#[test]
fn a_matcher_that_cannot_match_stops_the_start_or_warns() {
    let warnings = |matcher: &str| Fixture::new(matcher, &["true"], None).hooks().map(|hooks| hooks.skipped().len());
    let paths = [r".*\.env", r"\.py$", "src/**", r"Edit|\.py$", r"^(Edit|.*\.py)$", r"git\s+push"];
    let lists = ["Bash;Write", "Bash/Write", "Bash+Write", "Bash,Write.*", "Bash\nWrite", "Bash & Write"];
    for matcher in paths.into_iter().chain(lists).chain(["/Bash/", "tool:Bash", "tool_name=Bash", "<Bash>"]) {
        assert!(warnings(matcher).is_err(), "{matcher}");
    }
    for matcher in ["touch.*", "Jupyter.*", "Jupyter(Edit|Read)"] {
        assert!(warnings(matcher).unwrap() > 0, "{matcher}");
    }
    for matcher in ["mcp__.*", ".*", ".*delete.*", "Edit|Notebook.*", "^Task$", r"(?i)^bash\s*$", r"mcp__[^_]+__\w+"] {
        assert_eq!(warnings(matcher).unwrap(), 0, "{matcher}");
    }
}

#[tokio::test]
async fn a_matcher_that_is_warned_of_still_holds_for_an_mcp_tool() {
    let outcome = Fixture::new("touch.*", &["exit 2"], None).run(HookEvent::PreToolUse(&call("mcp__fs__touch"))).await;
    assert!(outcome.block.is_some());
}

#[tokio::test]
async fn among_other_output_only_what_restricts_counts() {
    let specific = |word: &str| json!({"hookSpecificOutput": {"permissionDecision": word}});
    let table = [
        (json!({"decision": "block"}), Some(PermissionLevel::Deny), false),
        (json!({"permissionDecision": "deny"}), Some(PermissionLevel::Deny), false),
        (specific("ask"), Some(PermissionLevel::Ask), false),
        (specific("allow"), None, false),
        (json!({"continue": false}), None, true),
    ];
    for (reply, permission, halts) in table {
        for (before, after) in [("echo hi", "echo bye"), ("echo hi", ":"), (":", "echo bye"), ("echo {}", ":")] {
            let command = format!("{before}; echo '{reply:#}'; {after}");
            let outcome = before_call(&[&command]).await;
            assert_eq!((outcome.permission, outcome.halt.is_some()), (permission, halts), "{command}");
            assert!(outcome.block.is_some() || !outcome.notices.is_empty(), "{command}");
        }
    }
    let example = r#"printf 'Answer with\n```\n{"decision": "block"}\n```\n'"#;
    let outcome = Fixture::new("", &[example], None).run(HookEvent::UserPromptSubmit("")).await;
    assert_eq!((outcome.block, outcome.context.len()), (None, 1));
}
