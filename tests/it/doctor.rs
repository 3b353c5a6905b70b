//! `longrein doctor` names what is broken, and the way to mend it.

use crate::support::*;

/// The status and detail of each finding, and the exit code.
fn findings(scene: &Scene, flags: &[&str]) -> (String, i32) {
    let provider = Provider::new([]).route("/v1/models", json!({"data": []}));
    let run = scene.start(provider, &[&["doctor", "--json", "--trust"], flags].concat()).finish();
    let line =
        |it: &serde_json::Value| format!("{} {}: {}\n", it["status"], it["check"], it["detail"]).replace('"', "");
    (run.json().as_array().unwrap().iter().map(line).collect(), run.code)
}

#[test]
fn a_sound_set_up_has_no_error() {
    let (scene, server) = (Scene::new(), McpServer::new([mcp_tool("greet")]).http());
    scene.command(&["mcp", "add", "near", &server.url()]).ok();
    let (found, code) = findings(&scene, &[]);
    assert_has(&found, &["ok Service anthropic", " near: ", "ok Sessions", "ok Theme and keys"]);
    assert_eq!(code, 0, "{found}");
}

#[test]
fn each_fault_is_an_error_with_its_fix() {
    let cases: [(Scene, &[&str], &[&str]); 7] = [
        (Scene::new().without_keys(), &[], &["error Model", "ANTHROPIC_API_KEY"]),
        (Scene::new(), &["--model=novel"], &["error Model", "PROVIDER/ID"]),
        (Scene::new(), &["--set=sandbox.runner=direct", "--permission-mode=sandboxed"], &["error Mode", "acceptEdits"]),
        (Scene::new(), &["--set=agents.runner=docker"], &["error Agents' containers", "sandbox.image"]),
        (Scene::new(), &["--set=memory.backend=redis"], &["LONGREIN_MEMORY_URL"]),
        (Scene::new(), &["--set=theme=novel"], &["error Theme and keys", "novel"]),
        (Scene::new(), &["--set=keys.palete=f1"], &["error Theme and keys", "palette"]),
    ];
    for (scene, flags, expected) in cases {
        let (found, code) = findings(&scene, flags);
        assert_has(&found, expected);
        assert_eq!(code, 1, "{found}");
    }
}

#[test]
fn broken_servers_and_files_are_named() {
    let scene = Scene::new().env("OTEL_EXPORTER_OTLP_ENDPOINT", "nowhere");
    scene.file(".mcp.json", r#"{"mcpServers": {"lost": {"command": "./absent"}}}"#);
    scene.file(".claude/agents/critic.md", "---\nmaxTurns: many\n---\n");
    let expected = ["error lost", "install it", "in .mcp.json", "critic.md: maxTurns", "OTEL_EXPORTER_OTLP_ENDPOINT"];
    assert_has(&findings(&scene, &[]).0, &expected);
}

#[test]
fn doctor_lists_what_claude_files_hold_that_we_lack() {
    let scene = Scene::new();
    scene.file("~/.claude/settings.json", r#"{"spinnerVerbs": [], "permissions": {"allow": ["TaskStop", "Bash(x"]}}"#);
    scene.file(".longrein/config.toml", "hooks.Stop = [{ hooks = [{ command = 'true' }] }]");
    assert_has(&scene.run([done()], &[]).ok().err, &["rules, 1 hook. Skipped 3 settings"]);
    assert_has(&scene.command(&["doctor"]).out, &["spinnerVerbs", "TaskStop", "Bash(x"]);
}
