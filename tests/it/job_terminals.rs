//! Commands with a terminal, and waiting for jobs.

use serde_json::Value;

use crate::support::*;

const ALLOW_JOBS: &str = "--allowedTools=Bash,Job";

fn with_terminal(command: &str) -> Reply {
    call("Bash", json!({"command": command, "tty": true, "run_in_background": true}))
}

fn job(action: &str, mut more: Value) -> Reply {
    (more["action"], more["id"]) = (action.into(), "1".into());
    call("Job", more)
}

/// The end of a job may start one more turn.
fn then_done(script: Vec<Reply>) -> Provider {
    Provider::with(move |request| script.get(request.results().len()).cloned().unwrap_or_else(done))
}

#[test]
fn the_model_stages_one_hunk_with_git_add_p() {
    let scene = Scene::new();
    let text = |top: &str, end: &str| format!("{top}\n{}{end}\n", "same\n".repeat(20));
    scene.file("a.txt", text("top", "end"));
    scene.commit_all();
    scene.file("a.txt", text("TOP", "END"));
    let script = vec![
        with_terminal("git add -p"),
        job("input", json!({"text": "n"})),
        job("input", json!({"keys": "y Enter"})),
        job("wait", json!({})),
    ];
    let run = scene.run(then_done(script), &[ALLOW_JOBS]).ok();
    assert_has(&run.results().concat(), &["(2/2) Stage this hunk", "exit code 0"]);
    assert_lacks(&run.results().concat(), &["\x1b"]);
    assert_eq!(scene.git(&["show", ":a.txt"]), text("top", "END"));
}

#[test]
fn a_wait_ends_with_a_pattern_a_timeout_or_the_job() {
    let scene = Scene::new();
    let script = vec![
        call(
            "Bash",
            json!({"command": "seq 50000; echo listening; seq 50000; read -r line; echo \"got $line\"", "run_in_background": true}),
        ),
        job("wait", json!({"pattern": "^listen"})),
        job("wait", json!({"pattern": "never", "timeout": 1})),
        job("input", json!({"text": "heron"})),
        job("wait", json!({})),
    ];
    let results = scene.run(then_done(script), &[ALLOW_JOBS]).ok().results();
    assert_has(&results[1], &["pattern has appeared"]);
    assert_has(&results[2], &["timed out"]);
    assert_has(&results[4], &["got heron", "exit code 0"]);
}

#[test]
fn after_keys_only_new_lines_are_shown_and_waited_for() {
    let script = vec![
        with_terminal("echo banner; echo READY; while read -rp '> ' _; do :; done"),
        job("wait", json!({"pattern": "^>"})),
        job("input", json!({"text": "READY"})),
        job("wait", json!({"pattern": "READY", "timeout": 1})),
    ];
    let results = Scene::new().run(then_done(script), &[ALLOW_JOBS]).ok().results();
    assert_lacks(&results[2], &["banner"]);
    assert_has(&results[3], &["banner", "timed out"]);
}

#[test]
fn the_user_types_a_password_that_the_model_and_the_log_never_see() {
    let scene = Scene::new();
    let script = vec![with_terminal("read -rsp 'Password: ' word; echo \"${#word} letters\"; cat"), say("Type it in.")];
    let terminal = scene.screen(script, &[ALLOW_JOBS]);
    terminal.submit("go").wait_for("Type it in.").submit("/terminal").wait_for("you have the keyboard");
    terminal.send("hunter").send("2").send(key::ENTER).wait_for("7 letters");
    terminal.send("\x1d").wait_gone("you have the keyboard");
    // Ctrl+C is the job's while the user has its keyboard.
    terminal.submit("/terminal 1").wait_for("you have the keyboard").send(key::ctrl('c')).wait_for("· ended");
    assert_has(&terminal.provider.turn(2).text(), &["7 letters"]);
    assert_lacks(&terminal.provider.sent(), &["hunter"]);
    let found = std::process::Command::new("grep").args(["-rl", "hunter"]).arg(&scene.home).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}
