//! `--demo`: the scripted tour.

use std::fs;

use crate::review::press;
use crate::support::*;

/// A scene without keys, whose temporary folder is its own.
fn newcomer() -> Scene {
    let scene = Scene::new().without_keys();
    let temporary = scene.root.join("tmp");
    fs::create_dir(&temporary).unwrap();
    scene.env("TMPDIR", temporary.to_string_lossy())
}

#[track_caller]
fn assert_nothing_is_left(scene: &Scene) {
    for folder in [&scene.home, &scene.work, &scene.root.join("tmp")] {
        let left: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

fn at_the_proposal(scene: &Scene) -> Terminal {
    let terminal = scene.terminal([], &[BINARY, "--demo", ASK_ABOUT_COMMANDS], (80, 24));
    terminal.wait_for("scripted tour").wait_for("y allow").send("y").wait_for("y apply");
    terminal
}

#[test]
fn it_shows_a_rejected_hunk_and_an_undo() {
    let scene = newcomer();
    let mut terminal = at_the_proposal(&scene);
    assert_has(&terminal.text(), &["Reject this hunk: j, Space, then y"]);
    assert_lacks(&terminal.text(), &["No rule allows", "↓ more"]);
    press(&terminal, &[("j", "▎[x] test.sh"), (" ", "left out"), ("y", "y allow"), ("y", "as strict as before")]);
    terminal.wait_for("Describe a task").submit("/undo").wait_for("Enter undo").send(key::ENTER).wait_for("Restored");
    terminal.submit("and now?").wait_for("The undo worked").wait_for("Describe a task").send(key::ctrl('d'));
    assert_eq!(terminal.finish(), 0);
    assert!(terminal.provider.requests().is_empty());
    assert_nothing_is_left(&scene);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn in_the_full_sandbox_only_the_change_is_asked_about() {
    let scene = newcomer();
    let terminal = scene.terminal([], &[BINARY, "--demo"], (80, 24));
    terminal.wait_for("y apply");
    press(&terminal, &[("j", "▎[x] test.sh"), (" ", "left out"), ("y", "as strict as before")]);
}

#[test]
fn it_answers_to_what_the_user_did() {
    let scene = newcomer();
    let mut terminal = at_the_proposal(&scene);
    terminal.send("n").wait_for("Nothing was written").wait_for("Describe a task").submit("again").wait_for("y apply");
    press(&terminal, &[("y", "y allow"), ("y", "proves nothing")]);
    terminal.wait_for("Describe a task").submit("and now?").wait_for("The faulty line is gone");
    terminal.signal(Signal::TERM);
    assert_eq!(terminal.finish(), 143);
    assert_nothing_is_left(&scene);
}

#[test]
fn it_runs_headless_whatever_the_users_settings() {
    let scene = newcomer();
    assert_has(&scene.command(&["--demo", "-p"]).ok().out, &["The discount is fixed", "as strict as before"]);
    assert_nothing_is_left(&scene);

    scene.file("~/.config/longrein/config.toml", "not even TOML");
    assert_eq!(scene.command(&["--demo", "-p", "--output-format=json"]).ok().json()["subtype"], "success");
}
