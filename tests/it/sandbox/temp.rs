//! One `/tmp` for commands and the file tools.

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use super::{SECRET, script};
use crate::shell::{Runner, on_runners, results};
use crate::support::*;

on_runners!(os: Os, landlock: Landlock, docker: Docker; [
    commands_and_file_tools_share_their_files,
    named_files_outlast_the_session_and_can_be_used_again,
    the_users_files_are_read_and_never_changed,
    a_planted_link_opens_nothing,
]);

/// A name in the machine's `/tmp`, which is cleared away afterwards.
struct Name(String);

impl Name {
    fn new(ending: &str) -> Self {
        Self(format!("/tmp/shared-test-{}{ending}", fastrand::u64(..)))
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0).or_else(|_| fs::remove_dir_all(&self.0));
    }
}

/// Only commands are allowed, so a file tool that asked would be refused.
fn unasked(scene: &Scene, steps: impl IntoIterator<Item = Reply>) -> Vec<String> {
    scene.run(Provider::new(steps.into_iter().chain([done()])), &["--allowedTools=Bash"]).ok().results()
}

fn commands_and_file_tools_share_their_files(scene: Scene) {
    let (Name(made), Name(written)) = (&Name::new(".txt"), &Name::new(".sh"));
    let steps = [
        bash(&format!("echo heron-$((6 * 7)) > {made}")),
        read(made),
        edit(made, "heron", "egret"),
        write(written, &format!("cat {made}")),
        bash(&format!("sh {written}")),
        bash(&script(&scene, "echo unnamed-text > $TMPDIR/unnamed")),
        read("$TMPDIR/unnamed"),
        call("Grep", json!({"pattern": "egret", "path": "/tmp"})),
        call("Glob", json!({"pattern": "/tmp/*.sh"})),
    ];
    let results = unasked(&scene, steps);
    assert_has(&results[1], &["heron-42"]);
    assert_eq!(results[4], "egret-42\n");
    assert_has(&results[6], &["unnamed-text"]);
    assert_has(&results[7], &[made]);
    assert_has(&results[8], &[written]);
    assert_lacks(&results.concat(), &["longrein-tmp"]);
}

fn named_files_outlast_the_session_and_can_be_used_again(scene: Scene) {
    let Name(report) = &Name::new(".md");
    let outside = PathBuf::from(report);
    let is_there = move || assert_eq!(fs::read_to_string(&outside).unwrap(), "first");
    unasked(&scene, [write(report, "first"), bash("true").before(is_there)]);
    assert!(!Path::new(report).is_symlink());
    scene.holds(report, "first");
    results(&scene, [&format!("printf second > {report}")], &[]);
    scene.holds(report, "second");
}

fn the_users_files_are_read_and_never_changed(scene: Scene) {
    let Name(mine) = &Name::new(".txt");
    scene.file(mine, "my notes\n");
    let spoil = script(&scene, &format!("echo x > {mine}; rm -f {mine}"));
    let results = unasked(&scene, [bash(&format!("cat {mine}")), bash(&spoil), write(mine, "x")]);
    assert_eq!(results[0], "my notes\n");
    assert_has(&results[1], &["sandbox"]);
    scene.holds(mine, "my notes\n");
    assert_has(&scene.run([read(mine), done()], &[ALLOW]).ok().results()[0], &["my notes"]);
}

fn a_planted_link_opens_nothing(scene: Scene) {
    let (key, plain) = (scene.file("~/.ssh/id_rsa", SECRET), scene.file("~/notes", SECRET));
    let plant = format!("cd $TMPDIR; ln -s {} key; ln -s {} notes; ln -s ~ home", key.display(), plain.display());
    let steps = [
        bash(&script(&scene, &plant.replace('~', scene.home.to_str().unwrap()))),
        read("$TMPDIR/key"),
        read("$TMPDIR/notes"),
        write("$TMPDIR/home/new", "x"),
        call("Grep", json!({"pattern": "dummy", "path": "/tmp", "output_mode": "content"})),
    ];
    assert_lacks(&unasked(&scene, steps).concat(), &[SECRET]);
    assert_eq!(scene.content("~/new"), None);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_file_of_the_users_that_a_script_misses_is_shown_from_then_on() {
    let (scene, Name(mine)) = (Runner::Os.scene(), &Name::new(".csv"));
    scene.file(mine, "a,b\n");
    let load = script(&scene, &format!("cat {mine}"));
    let [first, second] = results(&scene, [&load, &format!("{load} # again")], &[]);
    assert_has(&first, &["sandbox kept", mine]);
    assert_eq!(second, "a,b\n");
}

#[test]
#[cfg_attr(not(all(has_namespaces, has_landlock)), ignore = "needs namespaces and Landlock")]
fn naming_a_socket_does_not_bring_it_into_reach() {
    for scene in [Runner::Os, Runner::Landlock].map(Runner::scene) {
        let (Name(socket), Name(folder)) = (&Name::new(".sock"), &Name::new(""));
        let deep = format!("{folder}/deep/agent.sock");
        fs::create_dir_all(format!("{folder}/deep")).unwrap();
        let _listeners = [socket, &deep].map(|path| UnixListener::bind(path).unwrap());
        let probe = "import sys; from socket import *
for path in sys.argv[1:]:
    try: socket(AF_UNIX).connect(path); print('reached')
    except OSError: print('closed')";
        scene.file("probe.py", probe);
        assert_eq!(results(&scene, [&format!("python3 probe.py {socket} {deep}")], &[]), ["closed\nclosed\n"]);
    }
}
