//! `longrein mcp`, and the files that name servers.

use super::*;

fn listed(scene: &Scene) -> Vec<String> {
    let servers = scene.command(&["mcp", "list", "--json"]).json();
    let line = |server: &Value| format!("{} {}", server["name"], server["status"]).replace('"', "");
    servers.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn servers_are_added_listed_and_removed() {
    let (scene, http) = (Scene::new().untrusted(), server(["greet"]).http());
    scene.file(".mcp.json", r#"{"note": "kept", "mcpServers": {"theirs": {"command": "true"}}}"#);
    scene.command(&["mcp", "add", "--transport", "http", "near", &http.url(), "-H", "X-Team: ${TEAM:-a}"]).ok();
    scene.command(&["mcp", "add", "-s", "project", "shared", &http.url()]).ok();
    scene.command(&["mcp", "add", "-s", "user", "-e", "A=b", "mine", "--", "false", "--flag"]).ok();
    assert_eq!(listed(&scene), ["mine failed", "near connected", "shared connected", "theirs untrusted"]);
    assert_has(&scene.content(".mcp.json").unwrap(), &["kept", "theirs", "shared"]);

    for refused in [&["near", "true"][..], &["a b", "true"], &["x", "ftp://host"], &["-e", "A", "x", "true"]] {
        assert_eq!(scene.command(&[&["mcp", "add"], refused].concat()).code, 2, "{refused:?}");
    }
    for name in ["near", "shared", "mine"] {
        scene.command(&["mcp", "remove", name]).ok();
    }
    assert_eq!(scene.command(&["mcp", "remove", "near"]).code, 1);
    assert_eq!(listed(&scene), ["theirs untrusted"]);
}

#[test]
fn a_damaged_or_newer_file_is_named_and_left_as_it_is() {
    let (scene, fixture) = (Scene::new(), include_str!("../../fixtures/mcp/servers-v1.json"));
    scene.file("~/.config/longrein/mcp.json", fixture);
    assert_eq!(listed(&scene), ["kept failed"]);
    let cases = [
        ("~/.config/longrein/mcp.json", "user", fixture.replace(": 1", ": 2"), "a newer longrein"),
        (".mcp.json", "project", "{\n\"mcpServers\": {".to_owned(), "line 2"),
    ];
    for (file, scope, content, problem) in cases {
        scene.file(file, &content);
        assert_has(&scene.run([done()], &[]).ok().err, &[file, problem]);
        assert_has(&scene.command(&["mcp", "add", "-s", scope, "new", "true"]).err, &[file, problem]);
        scene.holds(file, &content);
    }
    for given in ["missing.json", ".mcp.json", "{"] {
        let run = scene.run([], &["--mcp-config", given]);
        assert_eq!(run.code, 2);
        assert_has(&run.err, &["--mcp-config"]);
    }
}
