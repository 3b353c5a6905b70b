//! The layers of settings and folder trust, through the whole program.

use crate::support::*;

const PROJECT: &str = ".longrein/config.toml";
const GRANTS: &str =
    "permissions.allow = ['Bash']\nhooks.SessionStart = [{ hooks = [{ command = 'touch hooked' }] }]\n";

#[test]
fn config_shows_each_value_with_its_source() {
    let scene = Scene::new().env("LONGREIN_MAX_TURNS", "7");
    scene.file("~/.config/longrein/config.toml", "effort = 'low'\n");
    scene.file(PROJECT, "\u{feff}# ours\r\n[permissions]\r\ndeny = ['Bash(rm *)']\r\n");
    let listing = scene.command(&["config", "--json", "--set", "ui.vim=true"]).json();
    let expected = [
        ("effort", json!("low"), "~/.config/longrein/config.toml:1"),
        ("permissions.deny", json!(["Bash(rm *)"]), ".longrein/config.toml:3"),
        ("max_turns", json!(7), "LONGREIN_MAX_TURNS"),
        ("ui.vim", json!(true), "--set"),
        ("ui.mouse", json!(true), "default"),
        ("theme", json!(null), "default"),
    ];
    for (key, value, source) in expected {
        let line = json!({ "key": key, "value": value, "source": source });
        assert!(listing.as_array().unwrap().contains(&line), "{line} is not in {listing}");
    }
}

#[test]
fn a_deny_that_would_vanish_stops_the_start() {
    let table = [
        (PROJECT, "[permissions]\ndenny = ['Bash']", "Did you mean `deny`?"),
        (PROJECT, "[permissions]\ndeny = ['Bash(rm *']", "end it with `)`"),
        (".claude/settings.json", "{\"permissions\":\n{\"ask\": [\"bash(rm *)\"]}}", "write `Bash`"),
        (".claude/settings.json", "{\"permissions\":\n{\"deny\": [\"Bash\"}}", "not a valid JSON"),
    ];
    for (name, content, fix) in table {
        let scene = Scene::new().untrusted();
        scene.file(name, content);
        let run = scene.run([done()], &[]);
        assert_eq!((run.code, run.turns().len()), (2, 0));
        assert_has(&run.err, &[&format!("{name}:2"), fix]);
    }
}

#[test]
fn an_untrusted_folder_grants_nothing_headless() {
    let scene = Scene::new().untrusted();
    scene.file(PROJECT, GRANTS);
    assert_has(&scene.command(&["config"]).ok().err, &["lacks 2 grants"]);
    assert_has(&scene.run([bash("touch made"), done()], &[]).ok().err, &["--trust"]);
    assert_eq!((scene.content("made"), scene.content("hooked")), (None, None));
}

#[test]
fn trust_is_asked_once_and_again_when_a_grant_changes() {
    let scene = Scene::new().untrusted();
    scene.file(PROJECT, GRANTS);
    let mut terminal = scene.screen([done()], &[]);
    terminal.wait_for("Trust this folder?").wait_for("touch hooked").wait_armed().send("y").wait_for("Conversation");
    terminal.submit("/exit");
    terminal.finish();
    assert_lacks(&scene.run([bash("touch made"), done()], &[]).ok().err, &["--trust"]);
    scene.holds("made", "");
    scene.holds("hooked", "");

    scene.file(PROJECT, GRANTS.replace("hooked", "changed"));
    scene.screen([done()], &[]).wait_for("Trust this folder?").wait_for("touch changed");
    assert_eq!(scene.content("changed"), None);
}

#[test]
fn an_added_folder_counts_as_workspace() {
    let scene = Scene::new();
    scene.file("~/lib/a.txt", "heron\n");
    assert_lacks(&scene.run([read("~/lib/a.txt"), done()], &[]).ok().sent(), &["heron"]);
    assert_has(&scene.run([read("~/lib/a.txt"), done()], &["--add-dir=~/lib"]).ok().sent(), &["heron"]);
}

#[test]
fn the_manual_names_every_key() {
    let page = include_str!("../../docs/settings.md");
    for line in Scene::new().command(&["config", "--json"]).json().as_array().unwrap() {
        let key = line["key"].as_str().unwrap();
        let table = key.split_once('.').map_or(key.to_owned(), |(table, _)| format!("`{table}.*`"));
        assert!(page.contains(&format!("`{key}`")) || (key.contains('.') && page.contains(&table)), "{key}");
    }
}

#[test]
fn a_file_with_every_released_key_opens_and_a_newer_one_is_refused() {
    let (scene, fixture) = (Scene::new(), include_str!("../fixtures/config-v1.toml"));
    scene.file("~/.config/longrein/config.toml", fixture);
    let listing = scene.command(&["config", "--json"]).ok().json();
    let unset: Vec<_> = listing.as_array().unwrap().iter().filter(|line| line["source"] == "default").collect();
    assert!(unset.is_empty(), "add these keys to the fixture: {unset:?}");
    scene.file("~/.config/longrein/config.toml", fixture.replace("version = 1", "version = 2\nnovelty = true"));
    assert_has(&scene.command(&["config"]).err, &["config.toml:1", "newer longrein"]);
}

#[test]
fn disabling_takes_a_whole_server_and_names_a_misspelt_tool() {
    let (scene, server) = (Scene::new(), McpServer::new([mcp_tool("greet")]).http());
    scene.command(&["mcp", "add", "near", &server.url()]).ok();
    let script = [call("mcp__near__greet", json!({})), done()];
    let run = scene.run(script, &["--allowedTools=mcp__near", "--set=tools.disabled=['mcp__near', 'Webfetch']"]).ok();
    assert_has(&run.results()[0], &["Unknown tool"]);
    assert_has(&run.err, &["no tool `Webfetch`", "Did you mean `WebFetch`?"]);
}
