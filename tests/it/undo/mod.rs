//! `longrein undo` and `longrein redo`, after real turns.

#[cfg(target_os = "linux")]
mod crashes;
mod differential;
mod tree;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::edits::after_saving;
use crate::support::*;

#[test]
fn a_turn_is_undone_and_redone_without_git_whichever_tool_made_it() {
    let scene = Scene::new();
    scene.file("a", "old\n");
    fs::set_permissions(scene.file("gone", b"\0\xff"), fs::Permissions::from_mode(0o755)).unwrap();
    scene.run([bash("echo new > a; rm gone; mkdir d; echo x > d/made"), write("e/f", "y\n"), done()], &[ALLOW]).ok();

    assert_has(&scene.command(&["undo", "--dry-run"]).ok().out, &["remove  d/made", "4 files would change"]);
    scene.holds("a", "new\n");
    assert_has(&scene.command(&["undo"]).ok().out, &["changed  a", "created  gone", "removed  d/made", "removed  e/f"]);
    scene.holds("a", "old\n");
    scene.holds("gone", b"\0\xff");
    assert_eq!(scene.path("gone").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert_eq!(fs::read_dir(&scene.work).unwrap().count(), 2);

    assert_eq!(scene.command(&["redo", "--json"]).ok().json()["files"].as_array().unwrap().len(), 4);
    assert_eq!(["a", "gone", "e/f"].map(|name| scene.content(name)), [Some("new\n".into()), None, Some("y\n".into())]);
}

#[test]
fn the_users_files_and_repository_are_left_alone() {
    let scene = Scene::new();
    scene.file("a", "old\n");
    scene.commit_all();
    scene.file("a", "stashed\n");
    scene.git(&["stash"]);
    let script = [bash("echo new > a"), read("x"), after_saving(&scene, "x", "mine\n", bash("touch made")), done()];
    scene.run(script, &[ALLOW]).ok();
    scene.commit_all();
    let repository = || (scene.git(&["show-ref", "--head"]), fs::read(scene.path(".git/index")).unwrap());
    let before = repository();

    scene.command(&["undo"]).ok();
    assert_eq!(["a", "x", "made"].map(|name| scene.content(name)), [Some("old\n".into()), Some("mine\n".into()), None]);
    assert_eq!(repository(), before);
    scene.command(&["redo"]).ok();
    assert_eq!(scene.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_conflict_stops_everything_until_the_file_is_left_out() {
    let scene = Scene::new();
    scene.file("merges", "old\nrest\n");
    scene.file("clashes", "old\n");
    scene.run([edit("merges", "old", "new"), bash("echo new > clashes"), done()], &[ALLOW]).ok();
    scene.file("merges", "new\nmine\n");
    scene.file("clashes", "new, reworded\n");

    let run = scene.command(&["undo"]);
    assert_eq!(run.code, 1);
    assert_has(&run.err, &["clashes", "nothing was changed", "--leave-out"]);
    assert_eq!(scene.command(&["undo", "--leave-out", "misspelt"]).code, 2);
    scene.holds("merges", "new\nmine\n");
    scene.command(&["undo", "--leave-out", "./clashes"]).ok();
    scene.holds("merges", "old\nmine\n");
    scene.holds("clashes", "new, reworded\n");
}

#[test]
fn turns_are_undone_one_by_one_and_the_model_is_told() {
    let scene = Scene::new();
    let todos = call("TodoWrite", json!({"todos": [{"content": "Make two", "status": "completed"}]}));
    scene.prompt("make one", [write("first.txt", "x"), done()], &[ALLOW]).ok();
    scene.prompt("make two", [write("second.txt", "x").and(todos), done()], &[ALLOW, "--continue"]).ok();
    assert_has(&scene.command(&["undo"]).ok().out, &["Undid the turn \"make two\" in 1 file"]);
    assert_eq!(scene.command(&["undo", "--dry-run", "--json"]).ok().json()["prompt"], "make one");
    assert_eq!(["first.txt", "second.txt"].map(|name| scene.path(name).exists()), [true, false]);
    assert_has(&scene.run([done()], &["--continue"]).ok().turn(0).last(), &["reverted: second.txt", "now has 0 items"]);
    assert_lacks(&scene.run([done()], &["--continue"]).ok().turn(0).last(), &["reverted"]);
}

#[test]
fn a_last_turn_that_changed_nothing_is_passed_over_only_on_request() {
    let scene = Scene::new();
    scene.prompt("make it", [write("made", "x"), done()], &[ALLOW]).ok();
    scene.prompt("why?", [done()], &["--continue"]).ok();
    let run = scene.command(&["undo"]);
    assert_eq!((run.code, scene.path("made").exists()), (1, true));
    assert_has(&run.err, &["last turn, \"why?\"", "--earlier", "\"make it\""]);
    scene.command(&["undo", "--earlier"]).ok();
    assert_eq!(scene.command(&["redo", "--earlier"]).code, 2);
    assert!(!scene.path("made").exists());
}

#[test]
fn what_a_command_had_changed_when_longrein_was_killed_is_undone() {
    let scene = Scene::new();
    scene.file("a", "old\n");
    let script = [bash("echo new > b; mv b a; sleep 600")];
    let run = scene.start(script, &scene.with_usual(&["-p", "go", ALLOW]));
    eventually("the change is recorded", || scene.command(&["undo", "--dry-run"]).out.contains("change  a"));
    run.signal(Signal::KILL);
    run.finish();
    scene.file("mine", "mine\n");
    assert_has(&scene.command(&["undo"]).ok().out, &["last moments"]);
    assert_eq!(["a", "mine"].map(|name| scene.content(name)), [Some("old\n".into()), Some("mine\n".into())]);
}

#[test]
fn undo_says_what_it_cannot_do() {
    let scene = Scene::new();
    let refusal = |subcommand| {
        let run = scene.command(&[subcommand]);
        assert_eq!(run.code, 1);
        run.err
    };
    assert_has(&refusal("undo"), &["no earlier session"]);
    scene.run([done()], &[]).ok();
    assert_has(&refusal("undo"), &["nothing to undo"]);
    assert_has(&refusal("redo"), &["nothing to redo"]);

    let script = [bash("head -c 2000000 /dev/zero > big; touch small"), done()];
    let run = scene.run(script, &[ALLOW, "--set=checkpoints.max_file_mib=1"]).ok();
    assert_has(&run.err, &["Undo does not cover big"]);
    assert_has(&scene.command(&["undo"]).ok().out, &["removed  small", "left as it is: big"]);
    assert!(scene.path("big").exists());
}

#[test]
fn a_turn_of_which_nothing_can_be_undone_fails_until_it_is_passed_over() {
    for script in ["rm big", "mv big small", "mv big big.bak; echo new > big"] {
        let scene = Scene::new();
        scene.file("big", vec![0; 1_100_000]);
        scene.file("small", "x");
        let flags = [ALLOW, "--set=checkpoints.max_file_mib=1", "--continue"];
        scene.run([write("made", "x"), done()], &flags[..2]).ok();
        scene.run([bash(script), done()], &flags).ok();
        let run = scene.command(&["undo"]);
        assert_eq!(run.code, 1, "{script}");
        assert_has(&run.err, &["nothing could be undone"]);
        assert_eq!(scene.command(&["undo", "--json"]).json()["applied"], false);
        assert_has(&scene.command(&["undo", "--earlier"]).ok().out, &["removed  made"]);
    }
}

#[test]
fn an_undo_that_is_killed_halfway_can_be_run_again() {
    let scene = Scene::new();
    let names: Vec<String> = (100..400).map(|number| format!("d/{number}")).collect();
    for name in &names {
        scene.file(name, "old\n");
    }
    scene.run([bash("for f in d/*; do echo new > $f; done"), done()], &[ALLOW]).ok();
    let undo = scene.start([], &["undo"]);
    eventually("the first file is restored", || scene.content(&names[0]).as_deref() == Some("old\n"));
    undo.signal(Signal::KILL);
    undo.finish();

    // If it had just finished, there is nothing left to undo.
    scene.command(&["undo"]);
    names.iter().for_each(|name| scene.holds(name, "old\n"));
    assert_eq!(fs::read_dir(scene.path("d")).unwrap().count(), names.len());
    scene.command(&["redo"]).ok();
    names.iter().for_each(|name| scene.holds(name, "new\n"));
}

#[test]
fn what_an_undo_removed_comes_back_after_another_session() {
    let scene = Scene::new();
    scene.run([write("made", "x"), done()], &[ALLOW]).ok();
    scene.command(&["undo"]).ok();
    scene.run([done()], &[]).ok();
    scene.command(&["redo"]).ok();
    scene.holds("made", "x");
}

#[test]
fn a_session_in_a_worktree_is_reached_by_its_name() {
    let scene = Scene::new();
    scene.file("a", "old\n");
    scene.commit_all();
    scene.run([write("made", "x"), done()], &[ALLOW, "--worktree=side"]).ok();
    assert_has(&scene.command(&["undo", "-w", "other"]).err, &["no worktree other"]);
    assert_has(&scene.command(&["undo", "-w", "side"]).ok().out, &["removed  made"]);
}

#[test]
fn commits_go_back_only_when_that_is_asked_for() {
    let scene = Scene::new();
    scene.file("a", "old\n");
    scene.commit_all();
    let commits = || scene.git(&["rev-list", "--count", "HEAD"]);
    scene.run([bash("echo new > a; git commit -qam Second"), done()], &[ALLOW]).ok();
    scene.command(&["undo"]).ok();
    assert_eq!((commits(), scene.git(&["status", "--porcelain"])), ("2\n".into(), " M a\n".into()));
    scene.command(&["redo"]).ok();
    scene.command(&["undo", "--git"]).ok();
    assert_eq!((commits(), scene.git(&["status", "--porcelain"])), ("1\n".into(), String::new()));
}

#[cfg(target_os = "linux")]
#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn what_filled_the_disk_goes() {
    let cases = [("echo new > a; cat /dev/urandom > junk", "removed  junk"), ("cat /dev/urandom >> a", "changed  a")];
    for (command, row) in cases {
        let said = undo_on_a_small_disk(command);
        assert_has(&said, &[row, "gone for good", "left: a old\n"]);
        assert_lacks(&said, &["brings the changes back"]);
    }
}

#[cfg(target_os = "linux")]
fn undo_on_a_small_disk(command: &str) -> String {
    let scene = crate::shell::Runner::Os.scene();
    let provider = Provider::new([bash(command), done()]);
    let flags = scene.with_usual(&[ALLOW, "--set=sandbox.runner=direct"]).join(" ");
    let script = format!(
        "mount -t tmpfs -o size=8m tmpfs . && cd \"$PWD\" && mkdir data work && cd work && echo old > a || exit
        export XDG_DATA_HOME=$OLDPWD/data; \"$0\" -p go {flags}; \"$0\" undo; echo left: * $(cat a)"
    );
    let output = scene.program("unshare", &provider).args(["-Urm", "bash", "-c", &script, BINARY]).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}
