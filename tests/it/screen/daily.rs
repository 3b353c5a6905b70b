//! The screen over a day's work: what stays in sight, what is folded, and the commands about the session itself.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

const AT_REST: &str = "Describe a task";

/// On the branch `topic`, one commit past where `main` was when it left. `main` has moved on too.
fn on_a_branch() -> Scene {
    let scene = Scene::new();
    scene.file("a.txt", "amber\n");
    scene.commit_all();
    scene.git(&["checkout", "-qB", "main"]);
    scene.git(&["branch", "topic"]);
    scene.file("theirs.txt", "teammate\n");
    scene.commit_all();
    scene.git(&["checkout", "-q", "topic"]);
    scene.file("b.txt", "committed\n");
    scene.commit_all();
    scene
}

fn narrow(scene: &Scene, script: impl Into<Provider>, flags: &[&str]) -> Terminal {
    scene.terminal(script, &[&[BINARY, ASK_ABOUT_COMMANDS], &*scene.with_usual(flags)].concat(), (80, 24))
}

#[test]
fn the_first_screen_says_where_you_are_and_gives_way_to_the_conversation() {
    let scene = on_a_branch();
    scene.file("AGENTS.md", "Be brief.\n");
    scene.prompt("count the herons", [done()], &[]).ok();
    let terminal = narrow(&scene, [say("Painted.")], &[]);
    for shown in [
        "longrein",
        "Folder",
        "Branch     topic",
        "Mode       default",
        "Ctrl+P",
        "count the herons",
        "Loaded AGENTS.md",
    ] {
        terminal.wait_for(shown);
    }
    terminal.submit("paint").wait_for("Painted.").wait_gone("count the herons").wait_for(" · topic ╮");
    terminal.wait_for(AT_REST).submit("!git checkout -q main").wait_for(" · main ╮");
}

#[test]
fn a_running_job_stays_in_sight_and_quitting_warns_of_it() {
    let scene = Scene::new();
    let job = call("Bash", json!({"command": "sleep 600", "run_in_background": true}));
    let mut terminal = scene.screen([job, done()], &[ALLOW, "go"]);
    terminal.wait_for(DONE).wait_for("· 1 job ╮").wait_for(AT_REST);
    assert_lacks(&terminal.text(), &["The Job tool"]);
    terminal.submit("/exit").wait_for("• sleep 600").send("n").wait_gone("• sleep 600");
    terminal.submit("/jobs").wait_for("x stop").send("x").wait_gone("· 1 job ╮").wait_for("Stopped job 1");
    terminal.send(key::ESC).wait_for(AT_REST).submit("/exit");
    assert_eq!(terminal.finish(), 0);
}

#[test]
fn changes_are_shown_against_head_and_against_a_branch() {
    let scene = on_a_branch();
    scene.file("a.txt", "violet\n");
    scene.file("new.txt", "untracked\n");
    let terminal = scene.screen([], &[]);
    let cases = [
        ("/diff HEAD", "Against HEAD · 2 files +2 -1"),
        ("/review main", "Against main as it was when HEAD left it · 3 files +3 -1"),
        ("/diff main..", "Against main · 4 files +3 -2"),
        ("/diff --output=x", "git knows no branch, tag or commit"),
    ];
    for (command, heading) in cases {
        terminal.wait_for(AT_REST).submit(command).wait_for(heading).send(key::ESC).wait_gone(heading);
    }
}

#[test]
fn comparing_runs_no_program_that_the_repository_names() {
    let scene = on_a_branch();
    let program = scene.file("~/program", "#!/bin/sh\ntouch ~/ran\ncat\n");
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    // A file that is no older than the index is read even to be listed.
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(3_600);
    std::fs::File::open(scene.path("b.txt")).unwrap().set_modified(later).unwrap();
    scene.git(&["add", "b.txt"]);
    scene.file("a.txt", "violet\n");
    scene.file(".git/info/attributes", "* filter=a=b diff=d\n");
    for key in ["filter.a=b.clean", "filter.a=b.smudge", "diff.d.textconv", "diff.external", "core.fsmonitor"] {
        scene.git(&["config", key, program.to_str().unwrap()]);
    }
    scene.git(&["config", "filter.a=b.required", "true"]);
    scene.screen([], &[]).wait_for(AT_REST).submit("/diff HEAD").wait_for("Against HEAD · 1 file +1 -1");
    assert_eq!(scene.content("~/ran"), None);
}

#[test]
fn reads_and_searches_share_a_row_and_so_do_the_edits_of_a_file() {
    let scene = Scene::new();
    scene.file("a.txt", "one\ntwo\nthree\n");
    scene.file("b.txt", "heron\n");
    let search = call("Grep", json!({"pattern": "her.n", "output_mode": "content"}));
    let edits = edit("a.txt", "one", "1").and(edit("a.txt", "two", "2")).and(edit("a.txt", "three", "3"));
    let mixed = edit("b.txt", "egret", "x").and(edit("b.txt", "heron", "stork"));
    let terminal = scene.screen([read("a.txt").and(read("b.txt")), search, edits, mixed, done()], &[ALLOW, "go"]);
    let screen = terminal.wait_for(DONE).text();
    assert_has(
        &screen,
        &["✓ 2 reads, 1 search: a.txt, b.txt, her.n", "Edit a.txt  +3 -3 · 3 edits", "✗ Edit b.txt", "✓ Edit b.txt"],
    );
    assert_has(&screen, &["✓ Grep her.n", "heron"]);
    assert_lacks(&screen, &["together with", "Read a.txt"]);
    assert_eq!(screen.matches("Edit a.txt").count(), 1, "{screen}");
}

#[test]
fn the_reason_for_a_no_stays_in_the_conversation_and_the_models_advice_does_not() {
    let scene = Scene::new();
    let plan = call("ExitPlanMode", json!({"plan": "Paint it."}));
    let mut terminal = scene.screen([plan, done()], &["--permission-mode=plan", "go"]);
    terminal.wait_for("y yes").paste("Actually no").wait_for("› Actually no").send(key::ENTER);
    terminal.wait_for(DONE).wait_for("You said no: Actually no");
    assert_lacks(&terminal.text(), &["Plan mode is still on", "The user"]);
    assert_has(&terminal.provider.results()[0], &["Actually no"]);
    terminal.submit("/exit");
    terminal.finish();
    scene.screen([], &["--continue"]).wait_for("You said no: Actually no");
}

#[test]
fn a_command_whose_changes_were_taken_back_says_so_in_the_users_terms() {
    let scene = Scene::new();
    scene.file("fmt.sh", "echo printed; echo violet > a.txt\n");
    let terminal = scene.screen_as_shipped([bash("sh fmt.sh"), done()], &["go"]);
    // Only the full sandbox has the review mode.
    if terminal.wait_for(" mode ").text().contains("review mode") {
        terminal.wait_for("n take back").send("n").wait_for("changes taken back").wait_for("Done in");
        assert_lacks(&terminal.text(), &["The user", "file changed"]);
    }
}

#[test]
fn a_command_typed_during_a_turn_outlasts_an_interrupt() {
    let scene = Scene::new();
    let terminal = scene.screen([bash("sleep 600")], &[ALLOW, "go"]);
    terminal.wait_for("running").submit("!touch typed").wait_for("Queued     !touch typed");
    terminal.send(key::ESC).wait_for("Enter go on with the queue").send(key::ENTER).wait_for("✓ Bash touch typed");
    scene.holds("typed", "");
}

#[test]
fn a_side_question_sees_the_running_turn_and_leaves_no_trace() {
    let scene = Scene::new();
    let script = [bash("sleep 600"), say("It **sleeps**."), done()];
    let terminal = scene.screen(script, &[ALLOW, "count the herons"]);
    terminal.wait_for("running").submit("/btw what now?").wait_for("It sleeps.").send(key::ESC).wait_gone("It sleeps.");
    terminal.send(key::ESC).wait_for(AT_REST).submit("more").wait_for(DONE);
    assert_has(&terminal.provider.turn(1).text(), &["count the herons", "has not ended", "what now?"]);
    assert_lacks(&terminal.provider.turn(2).text(), &["what now?", "sleeps"]);
}

#[test]
fn a_title_is_kept_and_listed() {
    let scene = Scene::new();
    let terminal = scene.screen([done()], &[]);
    terminal.submit("/rename heron census").wait_for("now called").submit("go").wait_for(DONE);
    terminal.submit("/status").wait_for("Sandbox").wait_for("heron census");
    assert_eq!(scene.command(&["sessions", "--json"]).ok().json()[0]["title"], "heron census");
}

#[test]
fn a_setting_is_shown_with_its_source_and_only_a_valid_value_is_saved() {
    let scene = Scene::new();
    let file = "~/.config/longrein/config.toml";
    scene.file(file, "effort = \"low\"\n");
    let terminal = scene.screen([], &[]);
    terminal.submit("/config").wait_for("config.toml").wait_for("\"low\"").send(key::ESC);
    for (value, news, saved) in [("eleven", "eleven", "low"), ("high", "Saved effort", "high")] {
        terminal.wait_for(AT_REST).submit(&format!("/config effort {value}")).wait_for(AT_REST).wait_for(news);
        scene.holds(file, format!("effort = \"{saved}\"\n"));
    }
}

#[test]
fn an_added_folder_is_open_to_edits_and_commands_and_covered_by_undo() {
    let scene = Scene::new();
    let library = scene.file("~/library/a.txt", "amber\n").parent().unwrap().display().to_string();
    let work = write(&format!("{library}/new.txt"), "x\n").and(bash(&format!("echo violet > {library}/a.txt")));
    let terminal = scene.screen([say("Nine herons."), work, done()], &["--allowedTools=Bash", "count"]);
    terminal.wait_for("Nine herons.").wait_for(AT_REST).submit("/add-dir ~/missing").wait_for("is not a folder");
    while !terminal.text().contains("acceptEdits mode") {
        let before = terminal.text().lines().last().unwrap().to_owned();
        terminal.send(key::SHIFT_TAB).wait_gone(&before);
    }
    terminal
        .submit("/add-dir ~/library")
        .wait_for("is now part of")
        .wait_for("acceptEdits mode")
        .submit("go")
        .wait_for(DONE);
    scene.holds("~/library/a.txt", "violet\n");
    scene.holds("~/library/new.txt", "x\n");
    assert_has(&terminal.provider.turn(1).text(), &["Nine herons.", "library to the workspace"]);
    terminal
        .wait_for(AT_REST)
        .submit("/undo")
        .wait_for("2 files will change")
        .send(key::ENTER)
        .wait_for("Restored 2 files");
    scene.holds("~/library/a.txt", "amber\n");
}

#[test]
fn a_dumb_terminal_is_told_the_way_out() {
    let scene = Scene::new().env("TERM", "dumb");
    let mut terminal = scene.screen([], &[]);
    assert_eq!(terminal.finish(), 2);
    assert_has(&terminal.text(), &["dumb terminal"]);
    assert!(!terminal.output().contains(&0x1b));
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_stage_of_a_pipeline_is_waited_for() {
    let scene = Scene::new();
    let line = "(until [ -e ready ]; do sleep 0.1; done; echo marmalade) | \"$0\" \"$@\"";
    let argv = [&["sh", "-c", line, BINARY][..], &scene.with_usual(&["-p", "explain"])].concat();
    let terminal = scene.terminal([done()], &argv, (120, 24));
    terminal.wait_for("waiting for the command");
    scene.file("ready", "");
    assert_has(&terminal.wait_for(DONE).provider.turn(0).text(), &["marmalade"]);
}
