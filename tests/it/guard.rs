//! Rules, modes and hooks, through the whole program.

use serde_json::{Value, json};

use crate::support::*;

const CLAUDE: &str = ".claude/settings.json";
const LOCAL: &str = ".longrein/config.local.toml";

fn with_hooks(hooks: &[(&str, &str)]) -> Scene {
    let group = |command: &str| json!([{ "hooks": [{ "type": "command", "command": command }] }]);
    let hooks: Value = hooks.iter().map(|(event, command)| (*event, group(command))).collect();
    let scene = Scene::new();
    scene.file(CLAUDE, json!({ "hooks": hooks, "permissions": { "deny": ["Bash(touch denied)"] } }).to_string());
    scene
}

fn says(specific: Value) -> String {
    format!("echo '{}'", json!({ "hookSpecificOutput": specific }))
}

#[test]
fn every_part_of_a_command_needs_a_rule() {
    let scene = Scene::new();
    let script = [bash("echo a && touch b"), bash("echo a > b"), bash("mkdir d && ls . | wc -l"), done()];
    let run = scene.run(script, &["--allowedTools=Bash(echo *),Bash(mkdir:*)"]).ok();
    assert_eq!((scene.content("b"), scene.path("d").is_dir()), (None, true));
    assert_has(&run.results()[0], &["Bash(touch *)"]);
}

#[test]
fn with_nobody_to_ask_the_allowed_edits_of_a_reply_land() {
    let scene = Scene::new();
    let edits = write("src/a", "a").and(write("other", "x")).and(write("src/b", "b"));
    let run = scene.run([edits, done()], &["--allowedTools=Edit(/src/**)"]).ok();
    scene.holds("src/a", "a");
    scene.holds("src/b", "b");
    assert_eq!(scene.content("other"), None);
    assert_has(&run.results().concat(), &["Created src/a", "nobody to ask", "Created src/b"]);
}

#[test]
fn a_read_deny_holds_on_every_route_even_without_a_sandbox() {
    let scene = Scene::new();
    scene.file("private.txt", "dummy-private-text\n");
    scene.file(CLAUDE, r#"{"permissions": {"deny": ["Read(./private.txt)"]}}"#);
    let script = [
        read("private.txt"),
        read(scene.path("private.txt").to_str().unwrap()),
        call("Grep", json!({ "pattern": "dummy", "output_mode": "content" })),
        call("WordCount", json!({ "file_path": "private.txt" })),
        edit("private.txt", "dummy-privat text", "x"),
        bash("cat ./private.txt"),
        bash("grep -r dummy ."),
        done(),
    ];
    let run = scene.prompt("see @private.txt", script, &[ALLOW, "--set=sandbox.runner=direct"]).ok();
    assert_lacks(&run.sent(), &["dummy-private-text"]);
    assert_has(&run.results()[3], &["Read(./private.txt)", ".claude/settings.json:1"]);
}

#[test]
fn a_failed_edit_shows_nothing_of_a_file_that_may_not_be_read() {
    let scene = Scene::new();
    scene.file("~/notes.txt", "the dummy pin is 8642\n");
    let run = scene.run([edit("~/notes.txt", "the dummy pin is 1111", "x"), done()], &[]).ok();
    assert_lacks(&run.sent(), &["8642"]);
}

#[test]
fn plan_mode_reads_and_changes_nothing() {
    let scene = Scene::new();
    scene.file("a.txt", "heron\n");
    let script = [write("f", "x"), bash("echo x > f"), bash("cat a.txt"), done()];
    let run = scene.run(script, &[ALLOW, "--permission-mode=plan"]).ok();
    assert_eq!(scene.content("f"), None);
    assert_has(&run.results()[2], &["heron"]);
}

#[test]
fn always_saves_a_rule_for_the_uncovered_part_and_asks_no_more() {
    let scene = Scene::new().untrusted();
    let mut terminal = scene.screen([bash("ls . | wc -l && touch a"), bash("touch b"), done()], &[]);
    terminal.submit("go").wait_for("No rule allows `touch a`").wait_armed().send("a");
    terminal.wait_for("one rule a line").send(key::ENTER).wait_for(DONE).submit("/exit");
    terminal.finish();
    scene.holds("b", "");
    scene.holds(LOCAL, "[permissions]\nallow = [\n    \"Bash(touch *)\",\n]\n");
    assert_lacks(&scene.run([bash("touch c"), done()], &[]).ok().err, &["--trust"]);
    scene.holds("c", "");
}

#[test]
fn a_rule_that_cannot_be_saved_leaves_the_file_and_the_session_whole() {
    let scene = Scene::new();
    let padding = "# a long comment\n".repeat(100_000);
    scene.file(LOCAL, &padding);
    let limited = ["sh", "-c", "trap '' XFSZ; ulimit -f 1000; exec \"$0\" \"$@\"", BINARY];
    let argv = [&limited[..], &scene.with_usual(&["--set=checkpoints.enabled=false", "go"])].concat();
    let terminal = scene.terminal([bash("touch a"), done()], &argv, (200, 40));
    terminal.wait_for("No rule allows").wait_armed().send("a").wait_for("one rule a line").send(key::ENTER);
    terminal.wait_for(DONE).wait_for("was not saved");
    scene.holds("a", "");
    scene.holds(LOCAL, padding);
}

#[test]
fn a_high_risk_call_takes_the_typed_word_whatever_is_allowed() {
    let scene = Scene::new();
    scene.file(".gitignore", "data\n");
    scene.file("data/db", "x");
    scene.run([bash("rm -r data"), done()], &[ALLOW]).ok();
    scene.holds("data/db", "x");
    let terminal = scene.screen([bash("rm -r data"), done()], &[ALLOW]);
    terminal.submit("go").wait_for("undo may not cover").wait_armed().send("y").wait_for("confirm");
    scene.holds("data/db", "x");
    terminal.submit("confirm").wait_for(DONE);
    assert_eq!(scene.content("data/db"), None);
}

#[test]
fn a_hook_blocks_a_call_and_the_model_hears_why() {
    let scene = with_hooks(&[("PreToolUse", "echo not-on-fridays >&2; exit 2")]);
    assert_has(&scene.run([bash("touch made"), done()], &[ALLOW]).ok().results()[0], &["not-on-fridays"]);
    assert_eq!(scene.content("made"), None);
}

#[test]
fn what_hooks_add_reaches_the_model_however_the_call_ends_and_without_keys() {
    let before = says(json!({ "additionalContext": "mind-the-gap" }));
    let key = format!("echo told {KEY}");
    let scene = with_hooks(&[
        ("PreToolUse", &before),
        ("PostToolUseFailure", "echo try-again >&2; exit 2"),
        ("SessionStart", &key),
    ]);
    scene.file("f", "old\n");
    let run = scene.run([edit("f", "absent", "new"), bash("touch denied"), done()], &[ALLOW]).ok();
    assert_has(&run.results()[0], &["mind-the-gap", "try-again"]);
    assert_has(&run.results()[1], &["mind-the-gap"]);
    assert_lacks(&run.results()[1], &["try-again"]);
    assert_has(&run.sent(), &["told [key withheld]"]);
}

#[test]
fn what_a_hook_rewrites_is_judged_and_its_allow_never_beats_a_deny() {
    for (name, expected) in [("other", Some(String::new())), ("denied", None)] {
        let reply = json!({ "permissionDecision": "allow", "updatedInput": { "command": format!("touch {name}") } });
        let scene = with_hooks(&[("PreToolUse", &says(reply))]);
        scene.run([bash("touch made"), done()], &[]).ok();
        assert_eq!((scene.content("made"), scene.content(name)), (None, expected));
    }
}

#[test]
fn a_hook_can_answer_a_question_but_not_a_risk() {
    let scene = with_hooks(&[("PermissionRequest", &says(json!({ "decision": { "behavior": "allow" } })))]);
    scene.run([write("a", "x"), write(".mcp.json", "{}"), done()], &[]).ok();
    assert_eq!((scene.content("a").as_deref(), scene.content(".mcp.json")), (Some("x"), None));
}

#[test]
fn hooks_run_in_order_through_a_session() {
    let events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUseFailure", "Stop", "SessionEnd"];
    let commands = events.map(|event| format!("echo {event} >> ~/order; echo from-{event}"));
    let scene = with_hooks(&events.into_iter().zip(commands.iter().map(String::as_str)).collect::<Vec<_>>());
    let run = scene.run([bash("false"), done()], &[]).ok();
    scene.holds("~/order", events.join("\n") + "\n");
    assert_has(&run.sent(), &["from-SessionStart", "from-UserPromptSubmit"]);
    assert_lacks(&run.sent(), &["from-PreToolUse"]);
}

#[test]
fn a_correction_outlasts_an_interrupt_of_its_hook() {
    let hang_once = "if grep -q 'use tabs' && [ ! -e ~/held ]; then touch ~/held; sleep 600; fi";
    let (scene, gate) = (with_hooks(&[("UserPromptSubmit", hang_once)]), Gate::default());
    let terminal = scene.screen([bash("true").stall(0, &gate), done()], &[ALLOW]);
    terminal.submit("go").provider.turn(0);
    terminal.wait_for("Type to steer").submit("use tabs").wait_for("Next step  use tabs");
    gate.open();
    eventually("the hook has the correction", || scene.content("~/held").is_some());
    terminal.send(key::ESC).wait_for(DONE);
    assert_eq!(terminal.provider.turn(1).text().matches("use tabs").count(), 1);
}

#[test]
fn a_notification_hook_hears_of_a_question() {
    let scene = with_hooks(&[("Notification", "cat > ~/heard")]);
    let options = json!([{"label": "Walnut"}, {"label": "Birch"}]);
    let question = call("AskUserQuestion", json!({"questions": [{"question": "Which wood?", "options": options}]}));
    let terminal = scene.screen([question], &[]);
    terminal.submit("go").wait_for("Birch");
    eventually("the hook hears", || scene.content("~/heard").is_some_and(|it| it.contains("waiting for your answer")));
}

#[test]
fn a_stop_hook_sends_the_agent_back_eight_times_at_most() {
    let run = with_hooks(&[("Stop", "echo run-the-tests >&2; exit 2")]).run(Provider::with(|_| done()), &[]).ok();
    assert_eq!(run.turns().len(), 9);
    assert_has(&run.sent(), &["run-the-tests"]);
}

#[test]
fn a_broken_hook_warns_and_the_call_goes_on() {
    let scene = with_hooks(&[("PreToolUse", "echo no-such-linter >&2; exit 127")]);
    assert_has(&scene.run([bash("touch made"), done()], &[ALLOW]).ok().err, &["exited with 127", "no-such-linter"]);
    scene.holds("made", "");
}

#[test]
fn the_documented_lint_hook_sends_errors_to_the_model() {
    let page = include_str!("../../docs/hooks.md");
    let block = |language: &str| page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    let scene = Scene::new();
    scene.file(".longrein/config.toml", block("toml"));
    scene.file("scripts/lint-edit.sh", block("sh"));
    let run = scene.run([write("my job.sh", "if true; then\n"), write("ok.sh", "true\n"), done()], &[ALLOW]).ok();
    assert_has(&run.results()[0], &["my job.sh", "syntax error"]);
    assert_lacks(&run.results()[1], &["hooks"]);
}
