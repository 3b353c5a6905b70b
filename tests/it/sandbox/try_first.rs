//! Trying a command on an overlay first.

use std::os::unix::fs::PermissionsExt;

use super::{SECRET, answer, script, web_server};
use crate::shell::Runner;
use crate::support::*;

/// Starts a session whose one command has been tried, and waits in the review of what it changed.
fn tried(scene: &Scene, code: &str) -> Terminal {
    let command = script(scene, code);
    let terminal = scene.screen([bash(&command), done()], &[]);
    terminal.submit("go");
    answer(&terminal, "try first", "t");
    terminal
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn what_was_shown_lands_without_a_second_run() {
    let scene = Runner::Os.scene();
    for name in ["a.txt", "gone.txt", "old/deep/file", "swapped/before", "run.sh", "untouched"] {
        scene.file(name, "old\n");
    }
    scene.file(".gitignore", "build/\n");
    scene.commit_all();
    let code = "echo drawn-$RANDOM-$RANDOM | tee a.txt; rm gone.txt; mv old new; chmod 755 run.sh; touch untouched
        rm -r swapped; mkdir swapped build; echo x > swapped/after; printf '\\0' > build/out; ln -s a.txt link
        git commit -qam Tried";
    let terminal = tried(&scene, code);
    terminal.wait_for("Keep the result");
    let shown = regex::Regex::new(r"drawn-\d+-\d+").unwrap().find(&terminal.text()).unwrap().as_str().to_owned();
    assert_eq!(scene.git(&["status", "--porcelain", "--untracked-files=no"]), "");
    answer(&terminal, "Keep the result", "y");
    terminal.wait_for(DONE);
    scene.holds("link", format!("{shown}\n"));
    scene.holds("new/deep/file", "old\n");
    scene.holds("swapped/after", "x\n");
    scene.holds("build/out", "\0");
    assert!(["gone.txt", "old", "swapped/before"].iter().all(|name| !scene.path(name).exists()));
    assert_eq!(scene.path("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert_eq!(scene.git(&["log", "-1", "--format=%s"]), "Tried\n");
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn deleting_gits_own_files_takes_the_typed_word() {
    let scene = Runner::Os.scene();
    scene.file("a.txt", "old\n");
    scene.commit_all();
    let terminal = tried(&scene, "rm .git/index");
    answer(&terminal, "Keep the result", "y");
    terminal.wait_for("to go ahead").submit("confirm").wait_for(DONE);
    assert!(!scene.path(".git/index").exists());
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_rejected_try_leaves_no_trace_and_reached_nothing() {
    let scene = Runner::Os.scene();
    let port = web_server("127.0.0.1");
    scene.file(".longrein/config.toml", format!("[sandbox]\nports = [{port}]\nwritable = [\"~/open\"]\n"));
    scene.file("~/open/kept", "");
    scene.file(".env", SECRET);
    let code = format!(
        "exec 2> /dev/null; echo x > ~/open/out; echo x > .longrein/x; echo x > /tmp/note
        (exec 3< /dev/tcp/127.0.0.1/{port}) && echo reached-$((6 * 7)) > made; cat .env >> made; echo tried-$((6 * 7)) >> made"
    );
    let (command, later) = (script(&scene, &code), bash("ls /tmp/note"));
    let terminal =
        scene.screen([bash(&command), later, done()], &["--set=sandbox.try_first=true", "--allowedTools=Bash(ls *)"]);
    terminal.submit("go").wait_for("Keep the result").wait_for("tried-42");
    assert_lacks(&terminal.text(), &["reached-42", SECRET]);
    answer(&terminal, "tried-42", "n");
    terminal.wait_for(DONE);
    assert_eq!(["made", "~/open/out", ".longrein/x"].map(|name| scene.content(name)), [None, None, None]);
    assert_has(&terminal.provider.results()[1], &["No such file"]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_command_that_the_try_blocks_can_be_run_for_real() {
    let scene = Runner::Os.scene();
    scene.file(".longrein/config.toml", "[sandbox]\ntry_first = true\nwritable = [\"~/open\"]\n");
    scene.file("~/open/kept", "");
    let terminal = scene.screen([bash(&script(&scene, "echo x > ~/open/out")), done()], &[]);
    terminal.submit("go").wait_for("Trying it on a copy failed");
    assert_eq!(scene.content("~/open/out"), None);
    answer(&terminal, "Run this command?", "y");
    terminal.wait_for(DONE);
    scene.holds("~/open/out", "x\n");
}

#[test]
#[cfg_attr(not(has_landlock), ignore = "needs Landlock")]
fn it_is_not_offered_without_overlays() {
    let scene = Runner::Landlock.scene();
    let terminal = scene.screen([bash("touch made"), done()], &[]);
    terminal.submit("go").wait_for("allow").wait_armed();
    assert_lacks(&terminal.text(), &["try first"]);
}
