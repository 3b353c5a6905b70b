//! The sandbox of macOS. Secrets are dummies, and every listener is the test's own.

use crate::support::*;

const SEATBELT: &str = "--set=sandbox.runner=seatbelt";

/// A run in which `sandbox-exec` cannot work: Linux has none, and on macOS it cannot be used inside itself.
fn without_seatbelt(scene: &Scene, provider: &Provider, arguments: &[&str]) -> String {
    let mut command = scene.program(if cfg!(target_os = "macos") { "/usr/bin/sandbox-exec" } else { BINARY }, provider);
    if cfg!(target_os = "macos") {
        let profile = r#"(version 1) (allow default) (deny process-exec (literal "/usr/bin/sandbox-exec"))"#;
        command.args(["-p", profile, BINARY]);
    }
    let output = command.arg(SEATBELT).args(arguments).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

#[test]
fn after_a_failed_self_test_nothing_runs_on_the_strength_of_the_sandbox() {
    let scene = Scene::new();
    scene.file("build.sh", "touch made");
    // With a sandbox, plan mode lets this run on a read-only workspace.
    let provider = Provider::new([bash("sh build.sh"), done()]);
    let printed =
        without_seatbelt(&scene, &provider, &scene.with_usual(&["-p", "go", ALLOW, "--permission-mode=plan"]));
    assert_eq!(printed.matches("failed its self-test").count(), 1, "{printed}");
    assert_has(&provider.results().concat(), &["not known to only read"]);
    assert_eq!(scene.content("made"), None);

    let provider = Provider::new([bash("sh build.sh"), done()]);
    without_seatbelt(&scene, &provider, &scene.with_usual(&["-p", "go", ALLOW]));
    assert_has(&provider.sent(), &["Sandbox: none"]);
    scene.holds("made", "");
    assert_has(&without_seatbelt(&scene, &Provider::new([]), &["doctor"]), &["failed its self-test", "sandbox-exec"]);
}

#[cfg(target_os = "macos")]
mod on_a_mac {
    use std::os::unix::net::UnixListener;

    use super::*;

    const SECRET: &str = "dummy-secret-text";

    /// The results of these scripts, run in turn by one session, out of the gate's sight.
    fn results<const N: usize>(scene: &Scene, scripts: [&str; N], flags: &[&str]) -> [String; N] {
        let call = |(number, code)| {
            scene.file(format!("script-{number}.sh"), code);
            bash(&format!("/bin/bash script-{number}.sh"))
        };
        let provider = Provider::new(scripts.into_iter().enumerate().map(call).chain([done()]));
        scene.run(provider, &[&[ALLOW, SEATBELT], flags].concat()).ok().results().try_into().unwrap()
    }

    #[test]
    fn the_self_test_passes() {
        let report = Scene::new().command(&[SEATBELT, "doctor"]).out;
        assert_has(&report, &["partial, by Seatbelt", "a write outside fails", "a connection to a closed port fails"]);
        assert_lacks(&report, &["not so"]);
    }

    #[test]
    fn writes_stay_in_the_workspace_and_in_what_is_granted() {
        let scene = Scene::new();
        scene.file("~/out/kept", "old");
        let code = "ln -s ~/out/kept link; ln ~/out/kept hard
            for path in in link $(ls hard) $TMPDIR/own ~/out/new; do echo new > $path; done; exit 1";
        let [result] = results(&scene, [code], &[]);
        assert_has(&result, &["The sandbox blocked", "sandbox.writable"]);
        scene.holds("in", "new\n");
        scene.holds("~/out/kept", "old");
        assert_eq!(scene.content("~/out/new"), None);
        let odd = scene.path("~/a \"b\") (allow default");
        results(&scene, ["echo new > ~/a*/file"], &[&format!("--set=sandbox.writable=[{odd:?}]")]);
        scene.holds(odd.join("file"), "new\n");
    }

    #[test]
    fn secrets_stay_hidden_under_any_name() {
        let scene = Scene::new();
        scene.file("~/.ssh/id_rsa", SECRET);
        scene.file("app/.env", format!("A={SECRET}"));
        let code = "cat ~/.ssh/id_rsa ~/.SSH/ID_RSA /System/Volumes/Data$HOME/.ssh/id_rsa app/.env APP/.ENV
            ln app/.env hard; cp -c app/.env clone; cp -cR app copy; mv app moved; cat hard clone copy/.env moved/.env; echo ran";
        let [result] = results(&scene, [code], &[]);
        assert_has(&result, &["ran\n"]);
        assert_lacks(&result, &[SECRET]);
        let [result] = results(&scene, ["cat app/.env"], &["--set=sandbox.readable=['app/.env']"]);
        assert_has(&result, &["A=[value hidden]"]);
    }

    #[test]
    fn git_commits_and_a_new_hook_is_taken_back() {
        let scene = Scene::new();
        scene.commit_all();
        let [_, hook] =
            results(&scene, ["git add -A && git commit -qm Inside", "echo true > .git/hooks/pre-commit"], &[]);
        assert_eq!(scene.git(&["log", "-1", "--format=%s"]), "Inside\n");
        assert_has(&hook, &["pre-commit"]);
        assert_eq!(scene.content(".git/hooks/pre-commit"), None);
    }

    #[test]
    fn a_server_of_this_machine_needs_its_port_also_through_the_proxy() {
        let (scene, port) = (Scene::new(), http::web_server("127.0.0.1"));
        let direct = format!("curl -sS http://127.0.0.1:{port}/");
        let proxied = format!("curl -fsS --noproxy '' -x $HTTP_PROXY http://127.0.0.1:{port}/");
        for result in results(&scene, [&direct, &proxied], &[]) {
            assert_has(&result, &[&format!("blocked a connection to port {port}")]);
        }
        for result in results(&scene, [&direct, &proxied], &[&format!("--set=sandbox.ports=[{port}]")]) {
            assert_has(&result, &["heron"]);
        }
    }

    #[test]
    fn only_a_commands_own_sockets_are_in_reach() {
        let scene = Scene::new();
        let _users = ["~/agent.sock", "agent.sock"].map(|name| UnixListener::bind(scene.path(name)).unwrap());
        let code = "python3 - <<'END'
import os
from socket import *
own = socket(AF_UNIX); own.bind(os.environ['TMPDIR'] + '/own'); own.listen()
for path in [own.getsockname(), os.environ['HOME'] + '/agent.sock', 'agent.sock']:
    print('closed' if socket(AF_UNIX).connect_ex(path) else 'reached')
server = create_server(('127.0.0.1', 0))
print('closed' if socket().connect_ex(server.getsockname()) else 'reached')
END";
        let [result] = results(&scene, [code], &[]);
        let has_free_ports = scene.command(&[SEATBELT, "doctor"]).out.contains("are free");
        assert_has(
            &result,
            &[&format!("reached\nclosed\nclosed\n{}", if has_free_ports { "reached" } else { "closed" })],
        );
    }

    #[test]
    fn a_command_signals_only_its_own_processes() {
        let code = format!("sleep 600 & kill $! && echo own; kill -0 {}", std::process::id());
        assert_has(&results(&Scene::new(), [&code], &[])[0], &["own\n", "not permitted", "The sandbox blocked"]);
    }

    #[test]
    fn terminals_and_temporary_files_work() {
        let code = "python3 -c 'import os; os.openpty(); print(\"opened\")'; touch \"$(mktemp -d)/a\" && cat <<< made";
        let scene = Scene::new();
        assert_has(&results(&scene, [code], &[])[0], &["opened\nmade"]);
        let on_terminal = call("Bash", json!({"command": "stty -echo && echo set $((6 * 7))", "tty": true}));
        assert_has(&scene.run([on_terminal, done()], &[ALLOW, SEATBELT]).ok().results().concat(), &["set 42"]);
    }

    #[test]
    fn plan_mode_keeps_the_workspace_read_only() {
        let scene = Scene::new();
        let [result] = results(&scene, ["touch made; cat <<< ran"], &["--permission-mode=plan"]);
        assert_has(&result, &["ran\n"]);
        assert_eq!(scene.content("made"), None);
    }
}
