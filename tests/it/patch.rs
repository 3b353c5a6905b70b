//! `apply_patch`, and the profiles that choose a model's tools.

use serde_json::Value;

use crate::review::press;
use crate::support::*;

const GPT: &str = "--model=openai/gpt-6.2-sol";
const ACCEPT: &str = "--permission-mode=acceptEdits";
const THREE_FILES: &str = "*** Update File: a.txt\n*** Move to: b.txt\n@@\n-amber\n+violet\n\
    *** Add File: docs/new.txt\n+new\n*** Delete File: old.txt";

fn patch(body: &str) -> Reply {
    call("apply_patch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch\n")}))
}

fn project() -> Scene {
    let scene = Scene::new();
    scene.file("a.txt", "first\r\namber\r\n");
    scene.file("old.txt", "old\n");
    scene
}

#[track_caller]
fn assert_untouched(scene: &Scene) {
    scene.holds("a.txt", "first\r\namber\r\n");
    scene.holds("old.txt", "old\n");
    assert!(!scene.path("b.txt").exists() && !scene.path("docs").exists());
}

fn hook(scene: &Scene, event: &str, matcher: &str, script: &str) {
    let hooks = json!({"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": script}]}]}});
    scene.file(".claude/settings.json", hooks.to_string());
}

#[test]
fn a_patch_is_a_custom_tool_or_a_function_and_is_undone_whole() {
    for (model, kind) in [(GPT, json!("custom")), ("--model=openrouter/openai/gpt-6.2-sol", Value::Null)] {
        let scene = project();
        let run = scene.run([patch(THREE_FILES), done()], &[model, ACCEPT]).ok();
        let first = run.turn(0);
        assert_eq!(first.tools().iter().find(|tool| tool["name"] == "apply_patch").unwrap()["type"], kind);
        assert!(!first.tool_names().contains(&"Edit") && !first.tool_names().contains(&"Write"));
        assert_eq!(run.results(), ["Success. Updated the following files:\nM b.txt\nA docs/new.txt\nD old.txt"]);
        scene.holds("b.txt", "first\r\nviolet\r\n");
        scene.holds("docs/new.txt", "new\n");
        assert_eq!([scene.content("a.txt"), scene.content("old.txt")], [None, None]);

        scene.command(&["undo"]).ok();
        assert_untouched(&scene);
    }
}

#[test]
fn one_file_that_fails_or_is_refused_stops_them_all() {
    let bad_chunk = format!("{THREE_FILES}\n*** Update File: b.txt\n@@\n-ochre\n+teal");
    let cases: [(&str, &[&str], &str); 6] = [
        (&bad_chunk, &[ACCEPT], "No file was changed"),
        (THREE_FILES, &[ACCEPT, "--disallowedTools=Edit(old.txt)"], "old.txt"),
        (THREE_FILES, &[ACCEPT, "--disallowedTools=Write"], "Write"),
        (THREE_FILES, &["--allowedTools=Edit(docs/**)"], "nobody to ask"),
        (THREE_FILES, &[ACCEPT, "--set=permissions.ask=['Read(a.txt)']"], "nobody to ask"),
        (THREE_FILES, &["--permission-mode=plan"], "lan"),
    ];
    for (body, flags, cause) in cases {
        let scene = project();
        let run = scene.run([patch(body), done()], &[&[GPT], flags].concat()).ok();
        assert_has(&run.results()[0], &[cause]);
        assert_untouched(&scene);
    }
}

#[test]
fn leave_to_write_covers_a_patch_and_the_shell_names_the_tool() {
    let scene = project();
    let in_shell = bash("cd . && apply_patch <<'EOF'\n*** Begin Patch\n*** End Patch\nEOF\ntouch ran");
    let script =
        [in_shell, patch("*** Update File: a.txt\n@@\n-amber\n+violet"), patch("*** Delete File: old.txt"), done()];
    let run = scene.run(script, &[GPT, "--allowedTools=Write,Bash"]).ok();
    assert_has(&run.results()[0], &["Nothing ran"]);
    scene.holds("a.txt", "first\r\nviolet\r\n");
    scene.holds("old.txt", "old\n");
}

#[test]
fn hooks_see_each_file_as_an_edit_or_a_write() {
    for event in ["PreToolUse", "PostToolUse"] {
        let scene = project();
        hook(&scene, event, "*", "(cat; echo) >> ~/seen");
        scene
            .run(
                [patch("*** Update File: a.txt\n@@\n-amber\n+violet\n*** Add File: n.txt\n+new"), done()],
                &[GPT, ACCEPT],
            )
            .ok();
        let seen = scene.content("~/seen").unwrap();
        let seen: Vec<Value> = seen.lines().filter_map(|line| line.parse().ok()).collect();
        let calls: Vec<_> = seen.iter().map(|it| json!([it["tool_name"], it["tool_input"]])).collect();
        let edit = json!({"file_path": scene.path("a.txt"), "old_string": "amber\n", "new_string": "violet\n"});
        assert_eq!(
            calls,
            [json!(["Edit", edit]), json!(["Write", {"file_path": scene.path("n.txt"), "content": "new\n"}])]
        );
    }

    let scene = project();
    hook(&scene, "PreToolUse", "Edit", "if grep -q old.txt; then echo keep it >&2; exit 2; fi");
    let run = scene.run([patch(THREE_FILES), done()], &[GPT, ACCEPT]).ok();
    assert_has(&run.results()[0], &["No file was changed", "keep it"]);
    assert_untouched(&scene);

    let rewritten = json!({"hookSpecificOutput": {"updatedInput": {"file_path": "n.txt", "content": "the hook's\n"}}});
    scene.file("~/answer.json", rewritten.to_string());
    hook(&scene, "PreToolUse", "Write", "cat ~/answer.json");
    scene.run([patch("*** Add File: n.txt\n+new"), done()], &[GPT, ACCEPT]).ok();
    scene.holds("n.txt", "the hook's\n");
}

#[test]
fn the_user_takes_part_of_a_patch_and_a_rejected_move_keeps_its_file() {
    let scene = project();
    let terminal = scene.screen([patch(THREE_FILES), done()], &[GPT]);
    terminal.submit("go").wait_for("y apply").wait_for("moved from a.txt");
    press(&terminal, &[(" ", "left out")]);
    terminal.send("y").wait_for(DONE);
    scene.holds("a.txt", "first\r\namber\r\n");
    scene.holds("docs/new.txt", "new\n");
    assert_eq!([scene.content("b.txt"), scene.content("old.txt")], [None, None]);
    assert_lacks(&terminal.provider.results()[0], &["Success"]);
}

#[test]
fn every_profile_has_a_small_first_request_and_the_switches_hold() {
    let first = |flags: &[&str]| {
        let scene = project();
        scene.commit_all();
        scene.run([done()], flags).ok().turn(0)
    };
    for dialect in Dialect::ALL {
        let request = first(&["--model", dialect.model()]);
        assert!(request.bytes < 14_000, "{dialect:?}: {}", request.bytes);
        assert_has(&request.tool_names().join(" "), &["Calculate", "CurrentTime", "WordCount", "ToolSearch"]);
        assert_lacks(&request.tool_names().join(" "), &["NotebookEdit", "TaskCreate"]);
    }
    let small = first(&["--model=ollama/tiny", "--set=context_window=8192"]);
    assert_eq!(small.tool_names(), ["Bash", "Read", "Write", "Edit", "Grep", "Glob"]);
    assert!(small.bytes < 3_000, "{}", small.bytes);

    let plain = first(&[GPT, "--set=aids.apply_patch=false", "--set=aids.deferred_tools=false"]);
    assert_has(&plain.tool_names().join(" "), &[" Edit", "NotebookEdit"]);
    assert_lacks(&plain.tool_names().join(" "), &["apply_patch", "ToolSearch"]);
}
