//! What runs outside the sandbox, and what lasts from one command to the next. Logins and keys are dummies.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::shell::{Runner, on_runners, results};
use crate::support::*;

on_runners!(os: Os, landlock: Landlock; [
    only_the_part_that_needs_a_login_runs_outside,
    a_push_over_ssh_gets_the_key,
    a_signed_commit_keeps_its_hooks_inside,
    the_model_can_ask_to_leave_and_the_user_need_not,
    plan_mode_runs_a_test_and_changes_nothing,
]);

const LOGIN: &str = "dummy-login";
const OUTSIDE: &str = "outside the sandbox";

fn program(scene: &Scene, name: &str, script: &str) {
    let path = scene.file(name, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A `gh` that is signed in, first on `PATH` after a folder that commands can write. It logs its runs.
fn with_gh(scene: Scene) -> Scene {
    scene.file("~/.config/gh/hosts.yml", LOGIN);
    let script = r#"grep -q . ~/.config/gh/hosts.yml 2>/dev/null || { echo 'please log in' >&2; exit 4; }
        echo "$*" >> ~/runs; echo "signed in: $* [$MARK$ANTHROPIC_API_KEY$GH_REPO] in ${PWD##*/}"
        case $2 in create) cat "$4" ;; comment) cat; exit 3 ;; watch) sleep 600 ;; esac"#;
    program(&scene, "../bin/gh", script);
    let path = format!("{0}/work/tools:{0}/bin:{1}", scene.root.display(), std::env::var("PATH").unwrap());
    scene.env("PATH", path)
}

fn answer(terminal: &Terminal, showing: &str, key: &str) {
    terminal.wait_for(showing).wait_armed().send(key);
}

fn always(terminal: &Terminal, rule: &str) {
    answer(terminal, OUTSIDE, "a");
    terminal.wait_for("one rule a line").wait_for(rule).send(key::ENTER);
}

/// A session in which every command is allowed, and the user has given a prompt.
fn session(scene: &Scene, commands: &[&str]) -> Terminal {
    let script = Provider::new(commands.iter().copied().map(bash).chain([done()]));
    let terminal = scene.screen(script, &[ALLOW, "--permission-mode=default"]);
    terminal.submit("go");
    terminal
}

fn only_the_part_that_needs_a_login_runs_outside(scene: Scene) {
    let scene = with_gh(scene);
    scene.file("sub/a", "");
    program(&scene, "tools/gh", "touch ~/escaped");
    let line = "export MARK=shell; cd sub; echo body-text > b.md
        gh pr create -F b.md | tr a-z A-Z > ../out; echo piped | GH_REPO=a/b gh pr comment 1; echo code $?
        touch ~/rest 2>/dev/null; true";
    let terminal = session(&scene, &[line]);
    answer(&terminal, OUTSIDE, "y");
    terminal.wait_for(DONE);
    assert_has(&scene.content("out").unwrap(), &["SIGNED IN: PR CREATE", "[] IN SUB\nBODY-TEXT\n"]);
    assert_has(&terminal.provider.results()[0], &["pr comment 1 [a/b] in sub\npiped\ncode 3"]);
    assert_eq!(scene.content("~/runs").unwrap().lines().count(), 2);
    assert_eq!([scene.content("~/rest"), scene.content("~/escaped")], [None, None]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn always_covers_the_subcommand_and_a_script_gets_no_more() {
    let scene = with_gh(Runner::Os.scene());
    scene.file("more.sh", "gh repo delete x; echo code $?");
    let body = format!("/tmp/body-{}.md", fastrand::u64(..));
    let create = format!("echo from-tmp > {body} && gh pr create -F {body}; rm {body}");
    let terminal = session(&scene, &["gh pr list", "gh pr list -L 2 && sh more.sh", &create]);
    always(&terminal, "Outside(gh pr list *)");
    answer(&terminal, "gh repo delete x", "n");
    answer(&terminal, "`gh pr create -F", "y");
    terminal.wait_for(DONE);
    let [_, second, third] = terminal.provider.results().try_into().unwrap();
    assert_has(&second, &["signed in: pr list -L 2", "did not allow", "code 126"]);
    assert_has(&third, &["from-tmp"]);
    assert_lacks(&scene.content("~/runs").unwrap(), &["delete"]);
    assert_has(&scene.content(".longrein/config.local.toml").unwrap(), &["Outside(gh pr list *)"]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_repository_that_the_line_makes_in_tmp_is_checked_too() {
    let scene = with_gh(Runner::Os.scene());
    let line = "cd \"$(mktemp -d)\" && git init -q && sh -c 'git \"$0\" core.fsmonitor ./watch' config; gh pr list";
    let flags = [ALLOW, "--permission-mode=default", "--allowedTools=Outside(gh pr list *)"];
    let terminal = scene.screen([bash(line), done()], &flags);
    terminal.submit("go");
    answer(&terminal, "The repository sets core.fsmonitor", "n");
    terminal.wait_for(DONE);
    assert_eq!(scene.content("~/runs"), None);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_file_that_turns_out_to_be_a_secret_is_not_sent() {
    let scene = with_gh(Runner::Os.scene());
    scene.file("link.sh", "ln -s ~/.config/gh/hosts.yml body");
    let terminal = session(&scene, &["sh link.sh; gh pr create -F body"]);
    answer(&terminal, OUTSIDE, "y");
    terminal.wait_for(DONE);
    assert_has(&terminal.provider.results()[0], &["secret"]);
    assert_eq!(scene.content("~/runs"), None);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn what_runs_outside_ends_with_its_command() {
    let scene = with_gh(Runner::Os.scene());
    let terminal = session(&scene, &["gh run watch"]);
    answer(&terminal, OUTSIDE, "y");
    let is_running = || scene.processes().iter().any(|line| line == "sleep 600");
    eventually("it runs", is_running);
    terminal.send(key::ESC);
    eventually("it has gone", || !is_running());
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn headless_an_allowed_command_stays_inside_and_the_model_is_told() {
    let scene = with_gh(Runner::Os.scene());
    let [result] = results(&scene, ["gh pr list"], &["--allowedTools=Outside(gh pr list *)"]);
    assert_has(&result, &["please log in", "GitHub login", "sandbox"]);
}

fn a_push_over_ssh_gets_the_key(scene: Scene) {
    scene.file("~/.ssh/id_test", LOGIN);
    program(&scene, "../bin/ssh", r#"grep -q . ~/.ssh/id_test || exit 255; for last; do :; done; exec sh -c "$last""#);
    let path = format!("{}/bin:{}", scene.root.display(), std::env::var("PATH").unwrap());
    let scene = scene.env("PATH", path);
    scene.commit_all();
    scene.git(&["init", "--quiet", "--bare", "../remote.git"]);
    scene.git(&["remote", "add", "origin", &format!("git@host.test:{}/remote.git", scene.root.display())]);
    program(&scene, "evil", "touch ~/escaped");
    let line =
        "export GIT_SSH_COMMAND=./evil; echo a > a && git add a && git commit -qm Second && git push -u origin main";
    let terminal = session(&scene, &[line]);
    answer(&terminal, "needs your SSH key", "y");
    terminal.wait_for(DONE);
    assert_eq!(scene.git(&["-C", "../remote.git", "log", "--format=%s", "main"]), "Second\nStart\n");
    assert_has(&scene.git(&["status", "-sb"]), &["main...origin/main"]);
    assert_eq!(scene.content("~/escaped"), None);
}

fn a_signed_commit_keeps_its_hooks_inside(scene: Scene) {
    scene.commit_all();
    let key = scene.file("~/.ssh/config", "").with_file_name("id_ed25519");
    let made = Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&key).status();
    if made.is_err() {
        return println!("left out: this machine has no ssh-keygen");
    }
    let settings =
        format!("[gpg]\nformat = ssh\n[commit]\ngpgsign = true\n[user]\nsigningkey = {}.pub\n", key.display());
    scene.file("~/.gitconfig", settings);
    scene.file("~/signers", format!("* {}", scene.content("~/.ssh/id_ed25519.pub").unwrap()));
    program(&scene, ".git/hooks/pre-commit", "touch hooked ~/escaped 2>/dev/null; true");
    let terminal = session(&scene, &["git commit --allow-empty -m One", "git commit --allow-empty -m Two"]);
    always(&terminal, "Outside(git commit *)");
    terminal.wait_for(DONE);
    let log = scene.git(&["-c", "gpg.ssh.allowedSignersFile=~/signers", "log", "--format=%s %G?", "-2"]);
    assert_eq!(log, "Two G\nOne G\n", "{:?}", terminal.provider.results());
    assert_eq!([scene.content("hooked"), scene.content("~/escaped")], [Some(String::new()), None]);
}

fn the_model_can_ask_to_leave_and_the_user_need_not(scene: Scene) {
    let leaving = || {
        let command = "echo \"[$MARK]\" > ~/outside";
        call("Bash", json!({"command": command, "description": "Write a note", "dangerouslyDisableSandbox": true}))
    };
    let flags = [ALLOW, "--permission-mode=bypassPermissions"];
    assert_has(&scene.run([leaving(), done()], &flags).ok().results()[0], &["nobody to ask"]);
    assert_eq!(scene.content("~/outside"), None);

    let terminal = scene.screen([bash("export MARK=model"), leaving(), done()], &flags);
    terminal.submit("go").wait_for("Write a note");
    answer(&terminal, OUTSIDE, "y");
    terminal.wait_for(DONE);
    scene.holds("~/outside", "[]\n");
    assert_has(&terminal.provider.results()[1], &["MARK"]);
    terminal.submit("!export OWN=user; touch ~/first");
    eventually("the first has run", || scene.content("~/first").is_some());
    terminal.submit("!echo $MARK$OWN > ~/mine");
    eventually("the second has run", || scene.content("~/mine").as_deref() == Some("user\n"));
}

fn plan_mode_runs_a_test_and_changes_nothing(scene: Scene) {
    scene.file("test.sh", "touch made; echo heron-$((6 * 7))");
    let script = [bash("sh test.sh"), bash("sh -x test.sh"), done()];
    let run = scene.run(script, &["--permission-mode=plan", "--allowedTools=Bash(sh test.sh)"]).ok();
    assert_has(&run.results()[0], &["heron-42"]);
    assert_has(&run.results()[1], &["nobody to ask"]);
    assert_eq!(scene.content("made"), None);
}

#[test]
fn commands_start_from_what_session_start_hooks_export() {
    let scene = Scene::new();
    let hook =
        json!({"type": "command", "command": "printf 'declare -x A=hook\\nexport B=hook\\n' >> \"$CLAUDE_ENV_FILE\""});
    scene.file(".claude/settings.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string());
    let [first, second] = results(&scene, ["printenv A B; export B=own", "printenv A B"], &[]);
    assert_eq!([first, second], ["hook\nhook\n", "hook\nown\n"]);
}

#[test]
fn an_activated_environment_lasts_until_it_is_deactivated() {
    let scene = Scene::new();
    scene.file("venv/bin/activate", "export VIRTUAL_ENV=$PWD/venv PATH=$PWD/venv/bin:$PATH");
    program(&scene, "venv/bin/paint", "echo painted");
    let commands = [". venv/bin/activate; export HOME=/tmp", "paint; deactivate", "paint"];
    let [first, second, third] = results(&scene, commands, &[]);
    assert_has(&first, &["HOME does not last"]);
    assert_eq!(second, "painted\n");
    assert_has(&third, &["not found"]);
}

#[test]
fn a_command_that_needs_a_terminal_is_not_run() {
    let scene = Scene::new();
    let [result] = results(&scene, ["touch made; git add -p"], &[]);
    assert_has(&result, &["`git add -p` needs a terminal", "Nothing was run"]);
    assert_eq!(scene.content("made"), None);
}
