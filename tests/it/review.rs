//! The review dialogs, on a terminal, down to the bytes that they let through.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

/// Presses keys one at a time, each with the text that shows once it has had its effect.
#[track_caller]
pub fn press(terminal: &Terminal, steps: &[(&str, &str)]) {
    for (keys, effect) in steps {
        terminal.send(keys).wait_for(effect);
    }
}

fn two_hunks(top: &str, end: &str) -> String {
    format!("top {top}\n{}end {end}\n", (0..12).map(|n| format!("keep {n}\n")).collect::<String>())
}

/// A session at 80x24 whose first prompt has been sent.
fn session(scene: &Scene, script: impl Into<Provider>, flags: &[&str]) -> Terminal {
    let argv = [&[BINARY, ASK_ABOUT_COMMANDS][..], &scene.with_usual(flags)].concat();
    let terminal = scene.terminal(script, &argv, (80, 24));
    terminal.wait_for("Conversation").submit("repaint it");
    terminal
}

fn rewrite(scene: &Scene, flags: &[&str]) -> Terminal {
    scene.file("f.txt", two_hunks("old", "old"));
    session(scene, [read("f.txt"), write("f.txt", &two_hunks("fresh", "fresh")), done(), say("Noted.")], flags)
}

#[test]
fn one_hunk_is_taken_and_the_model_hears_why_the_other_is_not() {
    let scene = Scene::new();
    let terminal = rewrite(&scene, &[]);
    terminal.wait_for("y apply");
    scene.holds("f.txt", two_hunks("old", "old"));
    press(&terminal, &[("j", "▎  [x] hunk 2"), (" ", "left out"), ("c", "Why is")]);
    terminal.submit("too bold").wait_for("left out: too bold");
    let dialog = terminal.text().lines().take_while(|row| !row.starts_with('╰')).collect::<Vec<_>>().join("\n");
    insta::assert_snapshot!(dialog);

    terminal.send("y").wait_for(DONE);
    scene.holds("f.txt", two_hunks("fresh", "old"));
    assert_has(&terminal.provider.results()[1], &["end fresh", "too bold"]);
}

#[test]
fn a_proposal_is_edited_and_shown_again_before_it_lands() {
    let scene = Scene::new();
    let editor =
        scene.file("~/editor", "#!/bin/sh\nsed 's/top fresh/top mine/' \"$1\" > \"$1.new\" && mv \"$1.new\" \"$1\"\n");
    std::fs::set_permissions(&editor, std::fs::Permissions::from_mode(0o755)).unwrap();
    let scene = scene.env("EDITOR", editor.to_string_lossy());
    let terminal = rewrite(&scene, &[]);
    terminal.wait_for("y apply");
    press(&terminal, &[("j", "▎  [x] hunk 2"), (" ", "left out"), ("e", "top mine")]);
    terminal.wait_for("y apply").send("y").wait_for(DONE);
    scene.holds("f.txt", two_hunks("mine", "old"));
}

#[test]
fn the_conversation_scrolls_behind_a_question() {
    let scene = Scene::new();
    let story: String = (1..=40).map(|n| format!("- point {n}.\n")).collect();
    let terminal = session(&scene, [say(story).and(bash("touch made")), done()], &[]);
    terminal.wait_for("y allow").wait_for("point 40.");
    terminal.send(key::PAGE_UP.repeat(9)).wait_for("point 1.").send("n").wait_gone("Run this command?");
    assert_eq!(scene.content("made"), None);
}

#[test]
fn always_saves_the_rule_as_it_was_edited() {
    let scene = Scene::new();
    let terminal = session(&scene, [bash("touch one"), bash("touch two"), done()], &[]);
    terminal.wait_for("y allow").send("a").wait_for("one rule a line");
    terminal.send(key::ctrl('u')).submit("Bash(touch t*)").wait_for(DONE);
    scene.holds("two", "");
    assert_has(&scene.content(".longrein/config.local.toml").unwrap(), &["Bash(touch t*)"]);
}

#[test]
fn a_high_risk_command_waits_for_the_word() {
    let scene = Scene::new();
    scene.file("a.txt", "old\n");
    scene.commit_all();
    scene.file("a.txt", "mine\n");
    let terminal = session(&scene, [bash("git reset --hard"), done()], &[ALLOW]);
    terminal.wait_for("High risk").wait_for("y allow").send("y").wait_for("Type \"confirm\"");
    terminal.submit("yes").wait_for("Not allowed yet");
    scene.holds("a.txt", "mine\n");
    terminal.submit("confirm").wait_for(DONE);
    scene.holds("a.txt", "old\n");
}

#[test]
fn one_key_approves_a_plan_and_its_edits() {
    let scene = Scene::new();
    let script = [call("ExitPlanMode", json!({"plan": "1. Write **notes**"})), write("notes", "x\n"), done()];
    let terminal = session(&scene, script, &["--permission-mode=plan"]);
    terminal.wait_for("auto-accept edits").send("a").wait_for(DONE);
    scene.holds("notes", "x\n");
}

#[test]
fn a_choice_reaches_the_model() {
    let options = json!([{"label": "Amber", "description": "warm"}, {"label": "Violet", "description": "cool"}]);
    let question = call("AskUserQuestion", json!({"questions": [{"question": "Which colour?", "options": options}]}));
    let scene = Scene::new();
    let terminal = session(&scene, [question, done()], &[]);
    terminal.wait_for("Enter choose").send("2").wait_for(DONE);
    assert_has(&terminal.provider.results()[0], &["Violet"]);
}

#[test]
fn after_the_write_a_hunk_is_reverted_and_a_line_commented_on() {
    let scene = Scene::new();
    let terminal = rewrite(&scene, &[ALLOW]);
    terminal.wait_for(DONE).wait_for("Describe a task").submit("/review").wait_for("Whole session · 1 file +2 -2");
    press(&terminal, &[("j", "›  hunk 2"), ("r", "Revert hunk 2 of f.txt?"), (key::ENTER, "1 file +1 -1")]);
    scene.holds("f.txt", two_hunks("fresh", "old"));

    press(&terminal, &[(key::HOME, "›f.txt"), ("c", "Comment on line 1")]);
    terminal.submit("why fresh?").wait_for("1 comment").send(key::ENTER).wait_for("Noted.");
    assert_has(&terminal.provider.turn(3).text(), &["f.txt:1", "why fresh?"]);
}

#[test]
fn an_open_review_follows_the_agents_work() {
    let (scene, gate) = (Scene::new(), Gate::default());
    let later = write("b.txt", "violet\n").and(write("c.txt", "x\n")).stall(0, &gate);
    let terminal = session(&scene, [write("a.txt", "amber\n"), later, done()], &[ALLOW]);
    terminal.wait_for("✓ Write a.txt").submit("/review").wait_for("Whole session · 1 file");
    gate.open();
    terminal.wait_for("Whole session · 3 files").wait_for("+ violet");
}

#[test]
fn the_diff_pane_shows_what_a_command_changed_and_follows_an_undo() {
    let scene = Scene::new();
    scene.file("a.txt", "amber\n");
    let terminal = scene.screen([bash("tr a-z A-Z < a.txt > b.txt; echo violet > a.txt"), done()], &[ALLOW]);
    terminal.submit("go").wait_for(DONE).wait_for("+ AMBER").wait_for("- amber").wait_for("Describe a task");

    terminal.submit("/undo").wait_for("2 files will change").wait_for("uncertain");
    press(&terminal, &[(" ", "1 file will change"), (key::ENTER, "Restored 1 file")]);
    terminal.wait_gone("+ AMBER");
    scene.holds("a.txt", "violet\n");
    assert_eq!(scene.content("b.txt"), None);

    terminal.submit("/redo").wait_for("Enter redo").send(key::ENTER).wait_for("Brought back 1 file");
    scene.holds("b.txt", "AMBER\n");
}

#[test]
fn the_todos_follow_an_undo_and_a_redo() {
    let scene = Scene::new();
    let todo = |status| call("TodoWrite", json!({"todos": [{"content": "Paint", "status": status}]}));
    let script = [todo("pending"), say("Planned."), write("a", "x").and(todo("completed")), done()];
    let terminal = session(&scene, script, &[ALLOW]);
    terminal.wait_for("Planned.").wait_for("Describe a task").submit("do it").wait_for(DONE).wait_for("Todos 1/1");
    terminal.wait_for("Describe a task").submit("/undo").wait_for("Undo the changes of \"do it\"?");
    terminal.send(key::ENTER).wait_for("Todos 0/1");
    terminal.submit("/redo").wait_for("Enter redo").send(key::ENTER).wait_for("Todos 1/1");
}

#[test]
fn one_key_applies_an_edit_and_accepts_those_that_follow() {
    let scene = Scene::new();
    let terminal = session(&scene, [write("a", "x"), write("b", "y"), done()], &[]);
    terminal.wait_for("A apply, and stop asking about edits").send("A").wait_for(DONE).wait_for("acceptEdits mode");
    assert_eq!(["a", "b"].map(|name| scene.content(name)), [Some("x".into()), Some("y".into())]);
}

#[test]
fn a_rewind_takes_back_code_and_conversation_and_returns_the_prompt() {
    let scene = Scene::new();
    let terminal = rewrite(&scene, &[ALLOW]);
    terminal.wait_for(DONE).wait_for("Describe a task").submit("/rewind").wait_for("1. repaint it");
    press(&terminal, &[(key::ENTER, "Enter rewind"), (key::ENTER, "Rewound the conversation and 1 file")]);
    scene.holds("f.txt", two_hunks("old", "old"));

    terminal.submit(" again").wait_for("Noted.");
    let sent = terminal.provider.turn(3).text();
    assert_has(&sent, &["repaint it again"]);
    assert_lacks(&sent, &[DONE]);
}
