//! Claude Code's set-up, as people have it.

mod headers;
mod managed;
mod plugins;
mod real;
mod sessions;

use serde_json::Value;

use crate::support::*;

const USER: &str = "~/.claude/settings.json";
const PROJECT: &str = ".claude/settings.json";

fn scene_with(file: &str, settings: Value) -> Scene {
    let scene = Scene::new();
    scene.file(file, settings.to_string());
    scene
}

/// Hooks that refuse each command, with this reason.
fn guard(reason: &str) -> Value {
    json!({"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": format!("echo {reason} >&2; exit 2")}]}]})
}

/// With no `--model`.
fn default_model(scene: &Scene) -> String {
    scene.start([done()], &["-p", "go"]).finish().ok().turn(0).model
}

#[test]
fn variables_reach_commands_and_a_projects_need_trust() {
    let scene = scene_with(PROJECT, json!({"env": {"HIVE": "north", "FRAMES": 6}}));
    let script = || [bash("echo \"[$HIVE $FRAMES]\""), done()];
    assert_has(&scene.run(script(), &[ALLOW]).ok().results()[0], &["[north 6]"]);
    assert_has(&scene.untrusted().run(script(), &[ALLOW]).ok().results()[0], &["[ ]"]);
}

#[test]
fn an_account_in_their_settings_serves_only_if_there_is_no_other() {
    let gateway = Provider::with(|_| done());
    let env = json!({"DEEPSEEK_API_KEY": "gateway-key-0123456", "ANTHROPIC_CUSTOM_HEADERS": "X-Gateway: 1"});
    let scene = scene_with(USER, json!({"env": env}));
    assert!(!scene.run([done()], &[]).ok().turn(0).headers.contains_key("x-gateway"));
    scene.without_keys().start(&gateway, &["-p", "go"]).finish().ok();
    assert_eq!(gateway.turn(0).headers["authorization"], "Bearer gateway-key-0123456");
}

#[test]
fn no_key_goes_to_the_address_of_another() {
    let gateway = Provider::with(|_| done());
    let settings =
        json!({"apiKeyHelper": "echo their-key-0123456", "model": "glm", "env": {"ANTHROPIC_BASE_URL": gateway.url()}});
    let scene = scene_with(USER, settings);
    assert_eq!(default_model(&scene), "claude-sonnet-5-6");
    let scene = scene.without_keys().env("MINE", KEY);
    let config = scene.file("~/.config/longrein/config.toml", "providers.anthropic.api_key_env = 'MINE'");
    assert_eq!(scene.run([done()], &[]).ok().turn(0).headers["x-api-key"], KEY);
    assert!(gateway.requests().is_empty());
    std::fs::remove_file(config).unwrap();
    assert!(scene.start([], &["-p", "go"]).finish().ok().requests().is_empty());
    assert_eq!(gateway.turn(0).headers["x-api-key"], "their-key-0123456");
    assert_eq!(gateway.turn(0).model, "glm");
}

#[test]
fn a_hidden_folder_with_a_readable_part_is_named_and_the_project_stays_readable() {
    let scene = scene_with(USER, json!({"sandbox": {"filesystem": {"denyRead": ["/"], "allowRead": ["."]}}}));
    scene.file("notes", "Bees");
    let run = scene.run([read("notes"), done()], &[]).ok();
    assert_has(&run.results()[0], &["Bees"]);
    assert_has(&run.err, &["/ is not hidden"]);
}

#[test]
fn sources_that_are_left_out_and_servers_that_are_switched_off_do_not_count() {
    let scene = Scene::new();
    let server = |name: &str| McpServer::new([]).stdio(&format!("touch {name}"));
    scene.file(".mcp.json", json!({"mcpServers": {"a": server("a")}}).to_string());
    scene.file("CLAUDE.md", "Mind the queen.");
    assert_lacks(&scene.run([done()], &["--setting-sources="]).ok().sent(), &["Mind the queen."]);
    let off = json!({"disabledMcpServers": ["b"], "disabledMcpjsonServers": ["a"]});
    let state =
        json!({"mcpServers": {"b": server("b"), "c": server("c")}, "projects": {scene.work.to_str().unwrap(): off}});
    scene.file("~/.claude.json", state.to_string());
    scene.command(&["mcp", "list", "--trust"]).ok();
    assert_eq!(["a", "b", "c"].map(|name| scene.content(name).is_some()), [false, false, true]);
}

#[test]
fn their_model_counts_only_at_anthropic_and_ours_wins() {
    let scene = scene_with(USER, json!({"model": "haiku"}));
    assert_eq!(default_model(&scene), "claude-haiku-5-5");
    let scene = scene.without_keys().env("DEEPSEEK_API_KEY", KEY).env("ANTHROPIC_MODEL", "opus");
    assert_eq!(default_model(&scene), "deepseek-flash");
    scene.file("~/.config/longrein/config.toml", "model = 'claude-sonnet-4-5'");
    assert_eq!(default_model(&scene.env("ANTHROPIC_API_KEY", KEY)), MODEL);
}

#[test]
fn their_sandbox_only_tightens_and_doctor_lists_the_rest() {
    let sandbox = json!({"enabled": false, "filesystem": {"denyRead": ["./diary"], "allowWrite": ["~"]}});
    let scene = scene_with(USER, json!({"sandbox": sandbox, "spinnerVerbs": []}));
    scene.file("diary", "Dear diary");
    assert_lacks(&scene.run([read("diary"), done()], &[]).ok().results()[0], &["Dear diary"]);
    assert_has(&scene.command(&["doctor"]).out, &["sandbox.enabled", "allowWrite", "spinnerVerbs"]);
}

#[test]
fn attribution_and_the_output_style_reach_the_prompt_from_another_folder() {
    let scene = scene_with(
        "~/other/settings.json",
        json!({"attribution": {"commit": "Helped-by: a bee"}, "outputStyle": "terse"}),
    );
    scene.file("~/other/output-styles/short.md", "---\r\nname: Terse\r\n---\r\nUse five words.\r\n");
    scene.file("~/other/CLAUDE.md", "Mind the queen.");
    scene.file("~/.claude/CLAUDE.md", "The usual folder.");
    let folder = scene.path("~/other").display().to_string();
    let scene = scene.env("CLAUDE_CONFIG_DIR", folder);
    let sent = scene.run([done()], &[]).ok().sent();
    assert_has(&sent, &["Helped-by: a bee", "Use five words.", "Mind the queen."]);
    assert_lacks(&sent, &["The usual folder."]);
    assert_has(&scene.run([done()], &["--set=output_style=loud"]).ok().err, &["`loud`", "Terse"]);
}

#[test]
fn the_status_line_shows_its_commands_text_and_no_control_sequence() {
    let command = r#"printf '\033]0;stolen\007\033[32mon %s' "$(grep -o claude-sonnet-4-5 | head -1)""#;
    let scene = scene_with(USER, json!({"statusLine": {"type": "command", "command": command}}));
    let screen = scene.screen([], &[]);
    screen.wait_for("on claude-sonnet-4-5");
    assert_lacks(&String::from_utf8_lossy(&screen.output()), &["stolen"]);
}

#[test]
fn a_projects_commands_are_not_run_before_it_is_trusted() {
    let settings = json!({"statusLine": {"command": "touch ran"}, "apiKeyHelper": "touch ran; echo key"});
    let scene = scene_with(PROJECT, settings).untrusted().without_keys();
    assert_ne!(scene.run([], &[]).code, 0);
    scene.screen([], &[]).wait_for("status_line").wait_for("api_key_command");
    assert_eq!(scene.content("ran"), None);
}
