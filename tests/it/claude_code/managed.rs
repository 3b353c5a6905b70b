//! An administrator's settings.

use super::*;

const MANAGED: &str = "~/managed/managed-settings.json";

fn managed(settings: Value) -> Scene {
    let scene = scene_with(MANAGED, settings);
    let folder = scene.path("~/managed").display().to_string();
    scene.env("LONGREIN_MANAGED_DIR", folder)
}

#[test]
fn no_flag_loosens_their_rules_and_hooks() {
    let scene = managed(json!({"permissions": {"deny": ["Edit(./locked)"]}, "hooks": guard("Audited")}));
    let flags = ["--dangerously-skip-permissions", "--setting-sources=", r#"--settings={"disableAllHooks": true}"#];
    let run = scene.run([write("locked", "x"), bash("touch ran"), done()], &flags).ok();
    assert_has(&run.results()[1], &["Audited"]);
    assert_eq!(["locked", "ran"].map(|name| scene.content(name)), [None, None]);
}

#[test]
fn each_lock_holds() {
    let scene = managed(json!({"permissions": {"disableBypassPermissionsMode": "disable"}}));
    let run = scene.run([], &["--dangerously-skip-permissions"]);
    assert_eq!(run.code, 2);
    assert_has(&run.err, &["managed settings"]);

    let scene = managed(json!({"allowManagedPermissionRulesOnly": true}));
    assert_has(&scene.run([write("a", "x"), done()], &[ALLOW]).ok().err, &["managed settings forbid"]);
    assert_eq!(scene.content("a"), None);

    let scene = managed(json!({"allowManagedHooksOnly": true}));
    scene.file(USER, json!({"hooks": guard("Mine")}).to_string());
    assert_eq!(scene.run([bash("echo ran"), done()], &[ALLOW]).ok().results()[0].trim(), "ran");

    let scene = managed(json!({"deniedMcpServers": [{"serverName": "demo"}]}));
    let servers = json!({"mcpServers": {"demo": McpServer::new([]).stdio("touch started")}}).to_string();
    assert_has(&scene.run([done()], &["--mcp-config", &servers]).ok().err, &["forbid these MCP servers: demo"]);
    assert_eq!(scene.content("started"), None);
}

#[test]
fn their_address_beats_the_users() {
    let gateway = Provider::new([done()]);
    assert!(managed(json!({"env": {"ANTHROPIC_BASE_URL": gateway.url()}})).run([], &[]).ok().requests().is_empty());
    assert_eq!(gateway.steps_left(), 0);
}

#[test]
fn their_plugin_needs_no_yes_and_cannot_be_removed() {
    let scene = managed(json!({"enabledPlugins": {"bees@farm": true}, "allowManagedHooksOnly": true}));
    plugins::install(&scene);
    assert_eq!(scene.command(&["plugin", "remove", "bees"]).code, 2);
    assert!(plugins::is_in_use(&scene, &[]));
}

#[test]
fn a_file_that_cannot_be_read_stops_the_start() {
    let scene = managed(json!({}));
    scene.file("~/managed/managed-settings.d/10.json", "{\"model\": ");
    let run = scene.run([], &[]);
    assert_eq!(run.code, 2);
    assert_has(&run.err, &["10.json"]);
    assert_has(&managed(json!({"deniedMcpServers": ["demo"]})).run([], &[]).err, &["serverName"]);
}
