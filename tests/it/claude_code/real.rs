//! What the real Claude Code writes. `.ci/suites/claude-code` installs it.

use std::process::Stdio;

use super::plugins::{is_in_use, plugin};
use super::*;

/// Whatever it sends to another host goes to the fake provider, as its proxy.
fn claude(scene: &Scene, script: impl Into<Provider>, arguments: &[&str]) -> String {
    let provider = script.into();
    let mut command = scene.program(&from_suite("CLAUDE_CODE"), &provider);
    command.envs(["HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name, provider.url()))).env("NO_PROXY", "127.0.0.1");
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("DISABLE_AUTOUPDATER", "1");
    let output = command.args(arguments).stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{output:?}\n{:?}", provider.refusals());
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
#[ignore = "needs Claude Code"]
fn its_session_goes_on_as_a_copy_on_every_dialect_and_after_a_compaction() {
    let scene = Scene::new();
    let flags = ["--model", MODEL, "--allowedTools=Bash", "--output-format=json"];
    let script = [bash("seq 4711 4712").and(bash("seq 815 816")), say("Counted.")];
    let result: Value = claude(&scene, script, &[&["-p", "Count the bees"], &flags[..]].concat()).parse().unwrap();
    let id = result["session_id"].as_str().unwrap();
    let folder = scene.path("~/.claude/projects").read_dir().unwrap().next().unwrap().unwrap().path();
    let file = folder.join(format!("{id}.jsonl"));
    let original = scene.content(&file).unwrap();
    for dialect in Dialect::ALL {
        let run = scene.run([done()], &["--resume", id, "--model", dialect.model()]).ok();
        assert_has(&run.sent(), &["Count the bees", "4711\n4712", "815\n816", "Counted."]);
    }
    scene.holds(&file, original);

    scene.file(".claude/commands/weigh.md", "Weigh the $ARGUMENTS.");
    claude(&scene, [done()], &["-p", "/weigh drones", "--model", MODEL]);
    scene.screen([], &["--resume"]).wait_for("Claude Code: /weigh drones");

    claude(
        &scene,
        Provider::with(|_| say("<summary>Bees were counted.</summary>")),
        &["-p", "/compact", "-r", id, "--model", MODEL],
    );
    claude(&scene, [say("Weighed.")], &["-p", "Weigh them", "-r", id, "--model", MODEL]);
    let sent = scene.run([done()], &["--resume", id]).ok().sent();
    assert_has(&sent, &["Bees were counted.", "Weigh them", "Weighed."]);
    assert_lacks(&sent, &["Count the bees"]);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_plugin_that_it_installed_is_used_after_a_yes() {
    let scene = Scene::new();
    plugin(&scene, "~/farm/bees");
    let marketplace =
        json!({"name": "farm", "owner": {"name": "test"}, "plugins": [{"name": "bees", "source": "./bees"}]});
    scene.file("~/farm/.claude-plugin/marketplace.json", marketplace.to_string());
    claude(&scene, [], &["plugin", "marketplace", "add", &scene.path("~/farm").to_string_lossy()]);
    claude(&scene, [], &["plugin", "install", "bees@farm"]);
    assert!(!is_in_use(&scene, &[]));
    scene.command(&["plugin", "add", "bees@farm", "--yes"]).ok();
    assert!(is_in_use(&scene, &[]));
}
