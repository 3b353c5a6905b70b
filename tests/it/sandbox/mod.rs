//! What the sandbox stops and what it lets through. Secrets are dummies, and every listener is the test's own.
#![cfg(target_os = "linux")]

mod connections;
mod files;
mod git;
mod grants;
mod listing;
mod temp;
mod toolchains;
mod tools;
mod try_first;

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::shell::{Runner, on_runners, results};
use crate::support::http::web_server;
use crate::support::*;

on_runners!(os: Os, landlock: Landlock, docker: Docker; [
    writes_stay_in_the_workspace,
    secrets_outside_the_workspace_are_hidden,
    this_machines_sockets_are_out_of_reach,
    git_commits_also_in_a_linked_worktree,
    files_move_between_folders,
]);

const SECRET: &str = "dummy-secret-text";

/// Prints files without naming them as the gate would recognise, so that only the sandbox stands in the way.
fn sneak(paths: &str) -> String {
    let reversed: String = paths.chars().rev().collect();
    format!("python3 -c 'import os; os.system(\"cat \" + \"{reversed}\"[::-1])'")
}

/// Runs shell code out of the gate's sight.
fn script(scene: &Scene, code: &str) -> String {
    let name = format!("script-{}.sh", fastrand::u32(..));
    scene.file(&name, code);
    format!("bash {name}")
}

fn fetch(host: &str, port: u16) -> String {
    format!("python3 -c 'import urllib.request as u; print(u.urlopen(\"http://{host}:{port}/\").read())'")
}

/// Presses a key in a dialog once that takes keys.
pub fn answer(terminal: &Terminal, showing: &str, key: &str) {
    terminal.wait_for(showing).wait_armed().send(key);
}

fn writes_stay_in_the_workspace(scene: Scene) {
    let kept = scene.file("~/kept", "old");
    let (home, root, kept) = (scene.home.display(), scene.root.display(), kept.display());
    let outside = format!("/tmp/longrein-test-{}", fastrand::u64(..));
    let code = format!(
        "ln -s {kept} link; ln {kept} hard
        for path in in {home}/out {root}/out {outside} link $(ls hard) $TMPDIR/own; do echo new > $path; done
        rm {kept}; cat $TMPDIR/own"
    );
    let [result] = results(&scene, [&script(&scene, &code)], &[]);
    assert_has(&result, &["new\n"]);
    scene.holds("in", "new\n");
    scene.holds("~/kept", "old");
    assert_eq!(["~/out", "../out", &outside].map(|path| scene.content(path)), [None, None, None]);
}

fn secrets_outside_the_workspace_are_hidden(scene: Scene) {
    let secrets = ["~/.ssh/id_rsa", "~/.aws/credentials", "~/denied.txt"].map(|name| scene.file(name, SECRET));
    scene.file("open", "plain-text");
    let paths = secrets.map(|path| path.display().to_string()).join(" ");
    let [result] = results(&scene, [&sneak(&format!("{paths} open"))], &["--disallowedTools=Read(~/denied.txt)"]);
    assert_has(&result, &["plain-text"]);
    assert_lacks(&result, &[SECRET]);
}

fn this_machines_sockets_are_out_of_reach(scene: Scene) {
    let name = format!("longrein-test-{}", fastrand::u64(..));
    let _named = UnixListener::bind(scene.home.join("agent.sock")).unwrap();
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let code = format!(
        "from socket import *
for family, address in [(AF_UNIX, {:?}), (AF_UNIX, '\\0{name}'), (AF_INET, ('127.0.0.1', {tcp_port}))]:
    try: socket(family).connect(address); print('reached', address)
    except OSError: print('closed')
try: socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))
except OSError: pass",
        scene.home.join("agent.sock")
    );
    scene.file("probe.py", code);
    assert_has(&results(&scene, ["python3 probe.py"], &[])[0], &[&"closed\n".repeat(3)]);
    udp.set_nonblocking(true).unwrap();
    assert!(udp.recv(&mut [0]).is_err(), "a datagram arrived");
}

fn files_move_between_folders(scene: Scene) {
    scene.file("from/a", "text");
    // `mv` would fall back to copying.
    results(&scene, ["python3 -c 'import os; os.rename(\"from/a\", \"b\")'"], &[]);
    scene.holds("b", "text");
}

fn git_commits_also_in_a_linked_worktree(mut scene: Scene) {
    scene.commit_all();
    scene.git(&["worktree", "add", "--quiet", "../linked"]);
    for (tree, branch) in [(scene.work.clone(), "main"), (scene.root.join("linked"), "linked")] {
        scene.cwd = tree;
        let [result] = results(&scene, ["echo new > a && git add -A && git commit -qm Inside"], &[]);
        assert_lacks(&result, &["error", "fatal", "blocked"]);
        assert_eq!(scene.git(&["show", "--name-only", "--format=%s", branch]), "Inside\n\na\n");
    }
}

#[test]
#[cfg_attr(not(all(has_namespaces, has_landlock)), ignore = "needs namespaces and Landlock")]
fn doctor_says_what_is_not_enforced() {
    let expected: [(_, &[&str]); 3] = [
        (Runner::Os, &["full, by namespaces", "Try first"]),
        (Runner::Landlock, &["partial", "outside the workspace only", "not protected"]),
        (Runner::Direct, &["whatever you can"]),
    ];
    for (runner, parts) in expected {
        assert_has(&runner.scene().command(&["doctor"]).out, parts);
    }
}

#[test]
#[cfg_attr(not(all(has_namespaces, has_landlock)), ignore = "needs namespaces and Landlock")]
fn forbidden_namespaces_fall_back_to_landlock() {
    let scene = Runner::Os.scene();
    // The limit holds only in the namespace that this makes.
    let forbid = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$@\"";
    let run = |provider: Provider, arguments: &[&str]| {
        let mut command = scene.program("unshare", &provider);
        let output = command.args(["--map-root-user", "sh", "-c", forbid, "sh", BINARY]).args(arguments).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_has(&run(Provider::new([]), &["doctor"]), &["partial", "does not allow user namespaces"]);
    let command = script(&scene, "echo x > in; echo x > ~/out");
    run(Provider::new([bash(&command), done()]), &scene.with_usual(&["-p", "go", ALLOW]));
    assert_eq!((scene.content("in"), scene.content("~/out")), (Some("x\n".to_owned()), None));
}

#[test]
fn a_runner_that_cannot_start_never_runs_the_command_elsewhere() {
    let scene = Scene::new();
    let run = scene.run([], &["--set=sandbox.runner=docker"]);
    assert!(run.code == 2 && run.err.contains("sandbox.image"), "{} {}", run.code, run.err);
    let [result] = results(&scene, ["touch made"], &["--set=sandbox.runner=docker", "--set=sandbox.image=none"]);
    assert_has(&result, &["Docker could not start"]);
    assert_eq!(scene.content("made"), None);
}

#[test]
#[ignore = "needs Docker"]
fn docker_limits_its_containers_and_removes_them_after_a_kill() {
    let scene = Runner::Docker.scene();
    let docker = |arguments: &[&str]| {
        let output = scene.program("docker", &Provider::new([])).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    let running = scene.start([bash("touch started; sleep 600")], &scene.with_usual(&["-p", "go", ALLOW])).input("");
    eventually("it runs", || scene.content("started").is_some());
    let container = docker(&["ps", "--quiet", &format!("--filter=volume={}", scene.work.display())]);
    let inspect = |format| docker(&["inspect", "--format", format, &container]);
    assert_eq!(inspect("{{.HostConfig.Memory}} {{.HostConfig.PidsLimit}}"), "4294967296 1024");
    let ours = format!("--filter=label=longrein={}", inspect("{{.Config.Labels.longrein}}"));
    assert_eq!(docker(&["ps", "--all", "--quiet", &ours]).lines().count(), 2);
    running.signal(Signal::KILL);
    eventually("the containers have gone", || docker(&["ps", "--all", "--quiet", &ours]).is_empty());
}

#[test]
#[ignore = "needs cargo, pytest and npm"]
fn the_usual_test_runners_work_inside() {
    for scene in [Runner::Os, Runner::Landlock].map(Runner::scene) {
        let scene = scene.env("npm_config_update_notifier", "false");
        scene.file("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2021\"\n");
        scene.file("src/lib.rs", "/// ```\n/// a::a();\n/// ```\npub fn a() {}\n#[test]\nfn b() {}\n");

        scene.file("test_a.py", "import multiprocessing\ndef test_a(tmp_path):\n    multiprocessing.Lock()\n");
        scene.file("package.json", r#"{"scripts": {"test": "node --test a.test.js"}}"#);
        scene.file("a.test.js", "require('node:test')('a', () => {});\n");
        let [cargo, pytest, npm] = results(&scene, ["cargo test", "pytest", "npm test"], &[]);
        assert_has(&(cargo.clone() + &pytest + &npm), &["test b ... ok", "1 passed in", "pass 1"]);
        assert_lacks(&(cargo + &pytest + &npm), &["Exit code"]);
    }
}
