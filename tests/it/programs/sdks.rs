//! The official Claude Agent SDKs, which `.ci/suites/claude-code` installs. Both programs in `.ci/claude-code` do the same.

use super::*;

fn drive(program: &[&str]) {
    let scene = Scene::new();
    let provider = Provider::new([
        write("yes.txt", "1").and(write("no.txt", "2")).and(bash("touch hooked")),
        say("First done."),
        call("mcp__hive__count", json!({"frames": 6})),
        say("Second done."),
        say("Once upon a time").delta_chars(1).stall(4, &Gate::default()),
        say("Fourth done."),
    ]);
    let output = scene.program(program[0], &provider).args(&program[1..]).arg(BINARY).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let seen: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(seen["answers"], json!(["First done.", "Second done.", null, "Fourth done."]), "{seen:#}");
    assert_eq!(seen["asked"], json!(["Write", "Write", "mcp__hive__count"]));
    assert_eq!(seen["hooked"], json!(["touch hooked"]));
    assert_eq!(["yes.txt", "no.txt", "hooked"].map(|name| scene.content(name).is_some()), [true, false, false]);
    assert_has(&provider.results().concat(), &["Not that file.", "No commands today.", "6000 bees"]);
    assert_has(&provider.turn(5).text(), &["You keep bees.", "First done."]);
    assert_eq!(provider.turn(0).dialect, Dialect::Chat);
}

#[test]
#[ignore = "needs the Python SDK"]
fn the_python_sdk_holds_a_conversation() {
    drive(&[&from_suite("SDK_PYTHON"), &from_suite("SDK_PYTHON_PROGRAM")]);
}

#[test]
#[ignore = "needs the TypeScript SDK"]
fn the_typescript_sdk_holds_a_conversation() {
    drive(&["node", &from_suite("SDK_NODE_PROGRAM")]);
}
