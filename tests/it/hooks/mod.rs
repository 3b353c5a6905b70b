//! The fields of a hook, through the whole program.

mod headers;

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::*;

const CLAUDE: &str = ".claude/settings.json";

fn set_hooks(scene: &Scene, event: &str, hooks: Value) {
    scene.file(CLAUDE, json!({ "hooks": { event: [{ "hooks": hooks }] } }).to_string());
}

fn with_hooks(event: &str, hooks: Value) -> Scene {
    let scene = Scene::new();
    set_hooks(&scene, event, hooks);
    scene
}

#[test]
fn a_hook_with_args_runs_its_script_and_not_its_input() {
    let scene = with_hooks("PreToolUse", json!([{ "command": "bash", "args": ["guard.sh"] }]));
    scene.file("guard.sh", "echo not-on-fridays >&2; exit 2\n");
    let run = scene.run([write("notes.txt", "$(touch ~/marker)"), done()], &[ALLOW]).ok();
    assert_has(&run.results()[0], &["not-on-fridays"]);
    assert_eq!((scene.content("~/marker"), scene.content("notes.txt")), (None, None));
}

#[test]
fn args_pass_no_shell_and_tell_two_hooks_apart() {
    let touch = |name: &str| json!({ "command": "touch", "args": [name] });
    let scene = with_hooks("SessionStart", json!([touch("${CLAUDE_PROJECT_DIR}/a b"), touch("$(echo c); *")]));
    scene.run([done()], &[]).ok();
    scene.holds("a b", "");
    scene.holds("$(echo c); *", "");
}

#[test]
fn a_hook_whose_args_cannot_be_read_does_not_run_without_them() {
    let scene = with_hooks("Stop", json!([{ "command": "touch ~/marker", "args": "lint.sh" }]));
    let run = scene.run([done()], &[]).ok();
    assert_has(&run.err, &[".claude/settings.json:1", "`args`"]);
    assert_eq!(scene.content("~/marker"), None);
}

#[test]
fn trust_shows_and_covers_args() {
    let scene = Scene::new().untrusted();
    set_hooks(&scene, "SessionStart", json!([{ "command": "touch", "args": ["first"] }]));
    let mut terminal = scene.screen([done()], &[]);
    terminal.wait_for(r#""touch" with the arguments "first""#).wait_armed().send("y");
    eventually("the hook has run", || scene.content("first").is_some());
    terminal.hang_up();
    terminal.finish();

    set_hooks(&scene, "SessionStart", json!([{ "command": "touch", "args": ["second"] }]));
    assert_has(&scene.run([done()], &[]).ok().err, &["--trust"]);
    assert_eq!(scene.content("second"), None);
}

#[test]
fn only_a_session_start_hook_gets_the_sessions_private_env_file() {
    let hook = |command: &str| json!([{ "hooks": [{ "command": command }] }]);
    let hooks = json!({
        "SessionStart": hook(r#"echo "export SHED=violet" >> "$CLAUDE_ENV_FILE""#),
        "Stop": hook(r#"echo "[$CLAUDE_ENV_FILE]" > seen"#),
    });
    let scene = Scene::new().env("CLAUDE_ENV_FILE", "/inherited");
    scene.file(CLAUDE, json!({ "hooks": hooks }).to_string());
    scene.run([done()], &[]).ok();
    let file = scene.session().join("env.sh");
    scene.holds(&file, "export SHED=violet\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    scene.holds("seen", "[]\n");
}

fn says(specific: Value) -> String {
    format!("echo '{}'", json!({ "hookSpecificOutput": specific }))
}

#[test]
fn a_hook_runs_only_for_a_call_that_its_rule_matches() {
    let block = |rule: &str| json!({ "command": "exit 2", "if": rule });
    let scene = with_hooks("PreToolUse", json!([block("Bash(touch no*)"), block("Edit(*.lock)")]));
    let script = [bash("true && env touch no"), write("a.lock", "x"), bash("touch yes"), write("a.txt", "x"), done()];
    scene.run(script, &[ALLOW]).ok();
    assert_eq!(["no", "a.lock", "yes", "a.txt"].map(|name| scene.content(name).is_some()), [false, false, true, true]);
}

#[test]
fn an_allow_does_not_cover_the_parts_that_its_rule_does_not_match() {
    let allow = says(json!({ "permissionDecision": "allow" }));
    let scene = with_hooks("PreToolUse", json!([{ "command": allow, "if": "Bash(touch wanted*)" }]));
    scene.run([bash("touch wanted && ls"), bash("touch wanted; mkdir other"), done()], &[]).ok();
    assert_eq!((scene.content("wanted").is_some(), scene.path("other").exists()), (true, false));
}

#[test]
fn a_failed_hook_blocks_when_told_to_but_never_at_a_stop() {
    let unknown = says(json!({ "permissionDecision": "perhaps" }));
    let late = format!("echo hello; {}", says(json!({ "permissionDecision": "deny" })));
    for command in ["exit 1", "./missing.sh", "sleep 600", "echo '{broken'", &unknown, &late] {
        let scene = with_hooks("PreToolUse", json!([{ "command": command, "onFailure": "block", "timeout": 0.5 }]));
        assert_has(&scene.run([bash("touch made"), done()], &[ALLOW]).ok().results()[0], &["A hook blocked"]);
        assert_eq!(scene.content("made"), None, "{command}");
    }
    let scene = with_hooks("Stop", json!([{ "command": "exit 1", "onFailure": "block" }]));
    assert_eq!(scene.run([done()], &[]).ok().turns().len(), 1);
}

#[test]
fn every_hook_that_masks_output_has_its_way() {
    let mask = |word: &str| {
        let filter = format!(
            "import json, sys; out = json.load(sys.stdin)['tool_response']; out['stdout'] = out['stdout'].replace('{word}', '***')
print(json.dumps({{'hookSpecificOutput': {{'updatedToolOutput': out}}}}))"
        );
        json!({ "command": "python3", "args": ["-c", filter] })
    };
    let scene = with_hooks("PostToolUse", json!([mask("heron"), mask("pike")]));
    scene.file("pond", "heron and pike\n");
    assert_has(&scene.run([bash("cat pond"), done()], &[ALLOW]).ok().results()[0], &["*** and ***"]);
}

#[test]
fn replaced_output_is_kept_nowhere_even_if_the_hook_ends_the_turn() {
    let reply = json!({ "continue": false, "hookSpecificOutput": { "updatedToolOutput": { "stdout": "[masked]" } } });
    let scene = with_hooks("PostToolUse", json!([{ "command": format!("echo '{reply}'") }]));
    scene.run([bash("yes heron-$((6 * 7)) | head -n 9000")], &[ALLOW]).ok();
    assert_eq!(scene.run([done()], &["--continue"]).ok().results(), ["[masked]"]);
    assert_eq!(scene.session().join("blobs").read_dir().unwrap().count(), 0);
}

#[test]
fn the_output_field_for_servers_leaves_other_tools_alone() {
    let masked = says(json!({ "updatedMCPToolOutput": [{ "type": "text", "text": "[masked]" }] }));
    let scene = with_hooks("PostToolUse", json!([{ "command": masked }]));
    let server = McpServer::new([mcp_tool("echo")]);
    scene.file(".mcp.json", format!("// ours\n{}", json!({ "mcpServers": { "pond": server.stdio("") } })));
    let script = [call("mcp__pond__echo", json!({})), bash("echo heron"), done()];
    let results = scene.run(script, &[ALLOW, "--allowedTools=mcp__pond"]).ok().results();
    assert_eq!((results[0].as_str(), results[1].trim()), ("[masked]", "heron"));
}

#[test]
fn an_async_hook_holds_nothing_up_and_its_context_comes_later() {
    let context = says(json!({ "additionalContext": "all-green" }));
    let command = format!("until [ -e made ]; do sleep 0.02; done; {context}");
    let scene = with_hooks("PreToolUse", json!([{ "command": command, "async": true, "once": true }]));
    let steps = AtomicUsize::new(0);
    let provider = Provider::with(move |request| match request.text().contains("all-green") {
        true => done(),
        false => bash(&format!("touch made; sleep 0.1; echo {}", steps.fetch_add(1, Ordering::Relaxed))),
    });
    assert_has(&scene.run(provider, &[ALLOW]).ok().out, &[DONE]);
}

#[test]
fn a_rewake_hook_starts_a_turn_eight_times_at_most() {
    let scene = with_hooks("Stop", json!([{ "command": "echo tests-failed >&2; exit 2", "asyncRewake": true }]));
    let terminal = scene.screen(Provider::with(|_| done()), &[]);
    terminal.submit("go").wait_for("8 times in a row");
    assert_eq!(terminal.provider.turns().len(), 9);
    assert_has(&terminal.provider.turn(1).text(), &["tests-failed"]);
}

#[test]
fn a_once_hook_runs_until_it_has_succeeded() {
    let scene = with_hooks("PreToolUse", json!([{ "command": "echo ran >> runs; [ -e ready ]", "once": true }]));
    scene.run([bash("touch ready"), bash("true"), bash("echo"), done()], &[ALLOW]).ok();
    scene.holds("runs", "ran\nran\n");
}

#[test]
fn a_slow_hook_shows_its_status_message() {
    let scene = with_hooks("UserPromptSubmit", json!([{ "command": "sleep 600", "statusMessage": "Counting herons" }]));
    scene.screen([], &[]).submit("go").wait_for("Counting herons");
}

#[test]
fn a_hook_for_powershell_is_not_given_to_bash() {
    let scene = with_hooks("SessionStart", json!([{ "command": "touch ran", "shell": "powershell" }]));
    let program = scene.file("~/bin/pwsh", "#!/bin/sh\necho \"$@\" > given\n");
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", scene.path("~/bin").display());
    let scene = scene.env("PATH", path);
    scene.run([done()], &[]).ok();
    scene.holds("given", "-NoProfile -NonInteractive -Command touch ran\n");
}

#[test]
fn a_matcher_holds_for_what_it_plainly_means() {
    for matcher in ["bash", "Edit Bash", "Ba\u{200b}sh", "“Bash”", "Edit | Bas.", "Bash|MultiEdit", "Bash(Output)?"]
    {
        let scene = Scene::new();
        let guard = json!([{ "matcher": matcher, "hooks": [{ "command": "exit 2", "description": "A note" }] }]);
        scene.file(CLAUDE, format!("{{\n// no commands\n/* today */ \"hooks\": {{\"PreToolUse\": {guard},}},\n}}"));
        scene.run([bash("touch made"), done()], &[ALLOW]).ok();
        assert_eq!(scene.content("made"), None, "{matcher}");
    }
}

#[test]
fn a_guard_that_cannot_hold_stops_the_start_with_its_place_and_fix() {
    let group = |group: Value| json!({ "hooks": { "PreToolUse": [group] } }).to_string();
    let matcher = |matcher: &str| group(json!({ "matcher": matcher, "hooks": [{ "command": "exit 2" }] }));
    let field = |name: &str, value: Value| group(json!({ "hooks": [{ "command": "exit 2", name: value }] }));
    let table = [
        (matcher("Bash(touch *)"), "its `if`"),
        (matcher("Edit|Bash(git push:*)"), "its `if`"),
        (matcher("Bahs"), "write `Bash`"),
        (matcher("Write.*\\.py"), "its `if`"),
        (matcher("^(edit|write)$"), "write `Edit`"),
        (matcher("$TOOL"), "variables"),
        (matcher("^(?!Read)"), "look ahead"),
        (field("unless", json!("x")), "`unless` is not understood"),
        (field("onFailure", json!("stop")), "continue, block"),
        (field("if", json!("Bash(rm *")), "end it with `)`"),
        (group(json!({ "matcher": "Edit", "hooks": [{ "command": "true", "if": "Bash" }] })), "leaves out `Bash`"),
        (group(json!({ "matcher": "Bash", "command": "exit 2" })), "has the form"),
        (matcher("Bash").replace("PreToolUse", "pre_tool_use"), "`PreToolUse`?"),
        (matcher("Bash").replacen("hooks", "Hooks", 1), "`hooks`?"),
        (matcher("Bash").replace("}]}]", "}]]"), "not a valid JSON"),
        (json!({ "deny": ["Bash"] }).to_string(), "Move it into `permissions`"),
    ];
    for (content, fix) in table {
        let scene = Scene::new();
        scene.file(CLAUDE, format!("/* two\nlines */ {content}"));
        let run = scene.run([done()], &[]);
        assert_eq!((run.code, run.turns().len()), (2, 0), "{content}");
        assert_has(&run.err, &[".claude/settings.json:2", fix]);
    }
}

#[test]
fn a_guard_for_what_is_not_here_only_warns() {
    let hooks = json!({
        "PreToolUse": [
            { "matcher": "TaskGet", "hooks": [{ "command": "exit 2" }] },
            { "hooks": [{ "type": "prompt", "prompt": "Is it safe?" }] },
        ],
        "Stop": [{ "hooks": [{ "command": "touch ran", "if": "Bash" }] }],
    });
    let scene = Scene::new();
    scene.file(CLAUDE, json!({ "hooks": hooks, "permissions": { "deny": ["TaskStop"] } }).to_string());
    assert_has(&scene.run([done()], &[]).ok().err, &["TaskGet", "`prompt`", "not about a call", "TaskStop"]);
    assert_eq!(scene.content("ran"), None);
}

#[test]
fn a_tool_that_is_denied_outright_is_not_offered() {
    let run = Scene::new().run([write("a", "x"), done()], &["--disallowedTools=WebFetch,Edit,Bash(rm *)"]).ok();
    let first = run.turn(0);
    let offered = ["WebFetch", "Edit", "Write", "Bash"].map(|tool| first.tool_names().contains(&tool));
    assert_eq!(offered, [false, false, false, true]);
    assert_has(&run.results()[0], &["the deny rule Edit"]);
}

#[test]
fn the_output_is_withheld_if_a_hook_that_must_not_fail_does() {
    let table = [
        ("PostToolUse", "cat f", "cat f >&2; exit 1"),
        ("PostToolUse", "cat f", "sleep 600"),
        ("PostToolUse", "cat f", "echo '{broken'"),
        ("PostToolUseFailure", "cat f; false", "exit 1"),
    ];
    for (event, command, hook) in table {
        let scene = with_hooks(event, json!([{ "command": hook, "onFailure": "block", "timeout": 0.5 }]));
        scene.file("f", "heron-42\n");
        let run = scene.run([bash(command), done()], &[ALLOW]).ok();
        assert_has(&run.results()[0], &["its output is withheld"]);
        assert_lacks(&run.sent(), &["heron-42"]);
    }
}

#[test]
fn an_if_takes_one_rule() {
    let scene = with_hooks("PreToolUse", json!([{ "command": "exit 2", "if": "Bash(rm *) || Bash(touch *)" }]));
    assert_has(&scene.run([done()], &[]).err, &[".claude/settings.json:1", "a hook of its own"]);
}
