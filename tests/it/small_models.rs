//! The slips of small models, and the servers that run them.

use crate::support::*;

const LOCAL: &str = "--model=llamacpp/tiny";

#[test]
fn plain_slips_are_repaired_before_the_gate_and_unknown_arguments_are_named() {
    let scene = Scene::new();
    scene.file("a.txt", "amber\nviolet\nochre\n");
    let script = [
        call("read", json!({"path": "a.txt", "offset": "2", "limit": "1"})),
        call("Bash", json!({"cmd": "touch denied"})),
        call("Bash", json!({"command": "touch elsewhere", "cwd": "/"})),
        call("Grep", json!({"pattern": "amber", "invert": true})),
        done(),
    ];
    let results = scene.run(script, &[ALLOW, "--disallowedTools=Bash(touch denied)"]).ok().results();
    assert_has(&results[0], &["violet"]);
    assert_lacks(&results[0], &["amber", "ochre"]);
    assert_has(&results[1], &["Bash(touch denied)"]);
    assert_has(&results[2], &["did not run", "no argument cwd"]);
    assert_has(&results[3], &["Ignored", "no argument invert"]);
    assert_eq!([scene.content("denied"), scene.content("elsewhere")], [None, None]);
}

#[test]
fn a_printed_call_runs_and_an_example_does_not() {
    let printed = json!({"name": "Write", "arguments": {"file_path": "a.txt", "content": "x"}});
    for text in [printed.to_string(), format!("Hm.\n</think>\n<tool_call>{printed}</tool_call>")] {
        let scene = Scene::new();
        assert_eq!(scene.run([say(&text), done()], &[ALLOW, LOCAL]).ok().out.trim(), DONE);
        scene.holds("a.txt", "x");
        let scene = Scene::new();
        scene.run([say(&text)], &[ALLOW, LOCAL, "--set=aids.text_calls=false"]).ok();
        assert_eq!(scene.content("a.txt"), None);
    }
    let scene = Scene::new();
    scene.run([say(format!("Like `<tool_call>{printed}</tool_call>`, for example."))], &[ALLOW, LOCAL]).ok();
    assert_eq!(scene.content("a.txt"), None);
}

#[test]
fn a_model_whose_template_has_no_tools_is_told_of_them_in_words() {
    let scene = Scene::new();
    scene.file("a.txt", "marmalade\n");
    let provider = Provider::new([]).aside(|request| match request.last().contains("marmalade") {
        true => done(),
        false => say(r#"<tool_call>{"name": "Read", "arguments": {"file_path": "a.txt"}}</tool_call>"#),
    });
    let run = scene.run(provider, &[LOCAL, r#"--set=models."llamacpp/tiny".native_tools=false"#]).ok();
    assert_eq!(run.out.trim(), DONE);
    let last = run.requests().pop().unwrap();
    assert_eq!(
        last.history().iter().map(|it| it["role"].as_str().unwrap()).collect::<Vec<_>>(),
        ["system", "user", "assistant", "user"]
    );
}
