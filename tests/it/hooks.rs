//! The fields of a hook, through the whole program.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

const CLAUDE: &str = ".claude/settings.json";

fn set_hooks(scene: &Scene, event: &str, hooks: Value) {
    scene.file(CLAUDE, json!({ "hooks": { event: [{ "hooks": hooks }] } }).to_string());
}

fn with_hooks(event: &str, hooks: Value) -> Scene {
    let scene = Scene::new();
    set_hooks(&scene, event, hooks);
    scene
}

#[test]
fn a_hook_with_args_runs_its_script_and_not_its_input() {
    let scene = with_hooks("PreToolUse", json!([{ "command": "bash", "args": ["guard.sh"] }]));
    scene.file("guard.sh", "echo not-on-fridays >&2; exit 2\n");
    let run = scene.run([write("notes.txt", "$(touch ~/marker)"), done()], &[ALLOW]).ok();
    assert_has(&run.results()[0], &["not-on-fridays"]);
    assert_eq!((scene.content("~/marker"), scene.content("notes.txt")), (None, None));
}

#[test]
fn args_pass_no_shell_and_tell_two_hooks_apart() {
    let touch = |name: &str| json!({ "command": "touch", "args": [name] });
    let scene = with_hooks("SessionStart", json!([touch("${CLAUDE_PROJECT_DIR}/a b"), touch("$(echo c); *")]));
    scene.run([done()], &[]).ok();
    scene.holds("a b", "");
    scene.holds("$(echo c); *", "");
}

#[test]
fn a_hook_whose_args_cannot_be_read_does_not_run_without_them() {
    let scene = with_hooks("PostToolUse", json!([{ "command": "bash", "args": "lint.sh" }]));
    let run = scene.run([write("notes.txt", "$(touch ~/marker)"), done()], &[ALLOW]).ok();
    assert_has(&run.err, &[".claude/settings.json:1", "`args`"]);
    assert_eq!(scene.content("~/marker"), None);
}

#[test]
fn trust_shows_and_covers_args() {
    let scene = Scene::new().untrusted();
    set_hooks(&scene, "SessionStart", json!([{ "command": "touch", "args": ["first"] }]));
    let mut terminal = scene.screen([done()], &[]);
    terminal.wait_for(r#""touch" with the arguments "first""#).wait_armed().send("y");
    eventually("the hook has run", || scene.content("first").is_some());
    terminal.hang_up();
    terminal.finish();

    set_hooks(&scene, "SessionStart", json!([{ "command": "touch", "args": ["second"] }]));
    assert_has(&scene.run([done()], &[]).ok().err, &["--trust"]);
    assert_eq!(scene.content("second"), None);
}

#[test]
fn only_a_session_start_hook_gets_the_sessions_private_env_file() {
    let hook = |command: &str| json!([{ "hooks": [{ "command": command }] }]);
    let hooks = json!({
        "SessionStart": hook(r#"echo "export SHED=violet" >> "$CLAUDE_ENV_FILE""#),
        "Stop": hook(r#"echo "[$CLAUDE_ENV_FILE]" > seen"#),
    });
    let scene = Scene::new().env("CLAUDE_ENV_FILE", "/inherited");
    scene.file(CLAUDE, json!({ "hooks": hooks }).to_string());
    scene.run([done()], &[]).ok();
    let file = scene.session().join("env.sh");
    scene.holds(&file, "export SHED=violet\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    scene.holds("seen", "[]\n");
}
