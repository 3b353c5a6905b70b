//! What only mounts can do: guard and hide paths inside the workspace.

use std::fs;

use super::{SECRET, script, sneak};
use crate::shell::{Runner, on_runners, results};
use crate::support::*;

on_runners!(os: Os, docker: Docker; [
    the_git_folder_stays_and_commands_leave_no_litter,
    secrets_are_hidden_from_when_they_appear,
    hiding_never_changes_a_commit,
    a_copy_of_a_hidden_file_is_named,
    a_hidden_file_that_git_leaves_out_is_named,
]);

fn names_in(scene: &Scene, folder: &str) -> Vec<String> {
    let names =
        fs::read_dir(scene.path(folder)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| !name.starts_with("script-")).collect();
    names.sort();
    names
}

fn the_git_folder_stays_and_commands_leave_no_litter(scene: Scene) {
    scene.commit_all();
    let [listed] = results(&scene, [&script(&scene, "mv .git moved 2> /dev/null; ls -d .[a-z]*")], &[]);
    assert_eq!(listed, ".git\n");
    assert_eq!(names_in(&scene, "."), [".git"]);
}

fn secrets_are_hidden_from_when_they_appear(scene: Scene) {
    for name in [".env", "conf/private.txt", "vault/deep/a"] {
        scene.file(name, SECRET);
    }
    scene.file(".env.example", "plain-text");
    let late = scene.path("new/late.pem");
    let plant = move || fs::create_dir(late.parent().unwrap()).and_then(|()| fs::write(&late, SECRET)).unwrap();
    let steps = [
        bash(&sneak(".env conf/private.txt vault/deep/a .env.example")),
        bash(&script(&scene, "mv conf renamed")),
        bash(&sneak("new/late.pem renamed/private.txt")).before(plant),
        done(),
    ];
    let run = scene.run(steps, &[ALLOW, "--disallowedTools=Read(./conf/private.txt),Read(./vault/**)"]).ok();
    assert_has(&run.results()[0], &["plain-text", "# hidden"]);
    assert_eq!(run.results()[2].matches("# hidden").count(), 2, "{:?}", run.results());
    assert_lacks(&run.sent(), &[SECRET]);
}

fn hiding_never_changes_a_commit(scene: Scene) {
    let tracked = [".env", "a [b] é/test key.pem", "vault/deep/a", "edited.pem"];
    tracked.iter().for_each(|name| drop(scene.file(name, SECRET)));
    scene.file(".gitignore", "script-*\n");
    scene.commit_all();
    scene.file("untracked.pem", SECRET);
    scene.file("edited.pem", "the user's edit");
    let code =
        "echo new > new; git add -A && git commit -qam Inside && git add --renormalize . && git diff --cached --stat";
    let [result] = results(&scene, [&script(&scene, code)], &["--disallowedTools=Read(./vault/**)"]);
    assert_eq!(result, "[Exit code 0, no output.]");
    assert_eq!(scene.git(&["show", "--name-status", "--format=%s"]), "Inside\n\nA\tnew\n");
    assert_eq!(scene.git(&["status", "--porcelain"]), " M edited.pem\n?? untracked.pem\n");
    assert_lacks(&scene.content(".git/config").unwrap(), &["hidden"]);
}

fn a_copy_of_a_hidden_file_is_named(scene: Scene) {
    for name in ["server/.env", "certs/t.key", "vault/a", "plain/a"] {
        scene.file(name, SECRET);
    }
    let by_script = script(&scene, "cp -r certs /tmp/certs");
    let commands = ["cp -r server two", "tar cf a.tar server", "cp -a . /tmp/all", &by_script, "cp -r plain three"];
    let steps = Provider::new(commands.map(bash).into_iter().chain([done()]));
    let run = scene.run(steps, &[ALLOW, "--disallowedTools=Read(./vault/*)"]).ok();
    let results = run.results();
    for told in [&results[0], &results[1], &run.err] {
        assert_has(told, &["hides server/.env", "outside the sandbox"]);
    }
    assert_has(&results[2], &["and 1 more"]);
    assert_has(&results[3], &["a read of certs/t.key"]);
    assert_lacks(&results[4], &["sandbox"]);
}

fn a_hidden_file_that_git_leaves_out_is_named(scene: Scene) {
    scene.file(".gitignore", ".env\n");
    scene.file("tracked.key", SECRET);
    scene.commit_all();
    for name in [".env", "mine.pem", "tests/certs/t.key", "a", "b"] {
        scene.file(name, SECRET);
    }
    let commands = ["git status -s", "git add a && git commit -qm A", "git add -A && git commit -qm B"];
    let run = scene.run(Provider::new(commands.map(bash).into_iter().chain([done()])), &[ALLOW]).ok();
    let results = run.results();
    for told in [&results[0], &results[2], &run.err] {
        assert_has(told, &["hides mine.pem, tests/certs/t.key, which git", "permissions.secret_exceptions"]);
    }
    assert_lacks(&results[1], &["sandbox"]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn an_empty_folder_stays_empty_for_a_new_project() {
    let scene = Runner::Os.scene();
    assert_eq!(results(&scene, ["ls -A; git init -q"], &[]), ["[Exit code 0, no output.]"]);
    assert_eq!(names_in(&scene, "."), [".git"]);
}

#[test]
#[cfg_attr(not(all(has_namespaces, has_landlock)), ignore = "needs namespaces and Landlock")]
fn the_workspace_and_the_home_folder_may_lie_in_tmp() {
    for runner in [Runner::Os, Runner::Landlock] {
        let (scene, folder) = (runner.scene(), tempfile::tempdir_in("/tmp").unwrap());
        let settings = scene.path("~/.config");
        let mut scene = scene.env("XDG_CONFIG_HOME", settings.to_str().unwrap());
        (scene.home, scene.work, scene.cwd) = ["home", "work", "work"].map(|name| folder.path().join(name)).into();
        let home = scene.home.display().to_string();
        let scene = scene.env("HOME", home);
        scene.file("~/notes", "plain-text");
        scene.file("~/.ssh/id_rsa", SECRET);
        let [result] =
            results(&scene, [&script(&scene, "cat ~/notes ~/.ssh/id_rsa; echo x > in; echo x > ~/out")], &[]);
        assert_has(&result, &["plain-text", "blocked a write to"]);
        assert_lacks(&result, &[SECRET]);
        assert_eq!((scene.content("in"), scene.content("~/out")), (Some("x\n".to_owned()), None));
    }
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_forged_git_file_opens_no_other_repository() {
    let mut scene = Runner::Os.scene();
    scene.commit_all();
    scene.cwd = scene.root.join("other");
    scene.file("../other/.git", format!("gitdir: {}", scene.path(".git").display()));
    scene.file("../other/run.sh", "echo x > ../work/.git/planted");
    results(&scene, ["bash run.sh"], &[]);
    assert_eq!(scene.content(".git/planted"), None);
}
