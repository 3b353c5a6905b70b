//! What holds for a command on every runner. Each check is run on all of them.

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runner {
    Direct,
    Os,
    Landlock,
    Docker,
}

impl Runner {
    /// A scene whose settings choose this runner. A test that needs one of the kernel's is marked with `cfg_attr`, so
    /// that it shows as skipped where `build.rs` did not find that runner.
    pub fn scene(self) -> Scene {
        let (mut scene, mut image) = (Scene::new(), String::new());
        if self == Self::Docker {
            let given = |name| std::env::var(name).expect("run this through .ci/suites/docker");
            scene = scene.env("DOCKER_HOST", given("LONGREIN_TEST_DOCKER_HOST"));
            image = format!("image = {:?}\n", given("LONGREIN_TEST_DOCKER_IMAGE"));
        }
        let name = format!("{self:?}").to_lowercase();
        scene.file("~/.config/longrein/config.toml", format!("[sandbox]\nrunner = {name:?}\n{image}"));
        scene
    }
}

/// Makes a test of each check for each runner. A check takes the scene.
macro_rules! on_runners {
    ($($module:ident: $runner:ident),+; $checks:tt) => {
        $(mod $module { $crate::shell::on_runners!(@runner $runner $checks); })+
    };
    (@runner Direct $checks:tt) => {
        $crate::shell::on_runners!(@tests cfg(test), Direct $checks);
    };
    (@runner Os $checks:tt) => {
        $crate::shell::on_runners!(@tests cfg_attr(not(has_namespaces), ignore = "needs namespaces"), Os $checks);
    };
    (@runner Landlock $checks:tt) => {
        $crate::shell::on_runners!(@tests cfg_attr(not(has_landlock), ignore = "needs Landlock"), Landlock $checks);
    };
    (@runner Docker $checks:tt) => {
        $crate::shell::on_runners!(@tests ignore = "needs Docker", Docker $checks);
    };
    (@tests $attribute:meta, $runner:ident [$($check:ident),+ $(,)?]) => {
        $(#[test]
        #[$attribute]
        fn $check() {
            super::$check($crate::shell::Runner::$runner.scene());
        })+
    };
}
pub(crate) use on_runners;

on_runners!(direct: Direct, os: Os, landlock: Landlock, docker: Docker; [
    reports_output_errors_and_the_exit_code,
    a_pipe_hides_no_failure_and_changes_nothing,
    the_shell_is_bash_for_a_user_of_zsh,
    keeps_the_directory_and_exported_variables,
    never_waits_for_a_keyboard,
    withholds_the_keys,
    bounds_a_flood,
    a_timeout_ends_everything,
    a_stray_does_not_hold_the_call,
    commands_die_with_a_killed_longrein,
    a_later_command_reaches_an_earlier_server,
]);

/// The results of these commands, run in turn by one session.
#[track_caller]
pub fn results<const N: usize>(scene: &Scene, commands: [&str; N], flags: &[&str]) -> [String; N] {
    let script = Provider::new(commands.map(bash).into_iter().chain([done()]));
    scene.run(script, &[&[ALLOW], flags].concat()).ok().results().try_into().unwrap()
}

pub fn in_background(command: &str) -> Reply {
    call("Bash", json!({"command": command, "run_in_background": true}))
}

/// A line of shell that waits for a file.
pub fn until_exists(name: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.02; done")
}

/// Serves the word "heron" on a free port, which it leaves in the file `port`.
pub const SERVER: &str = "python3 -c 'import os, socket
server = socket.create_server((\"127.0.0.1\", 0))
open(\"draft\", \"w\").write(str(server.getsockname()[1])); os.rename(\"draft\", \"port\")
while True: server.accept()[0].sendall(b\"heron\\n\")'";

/// A command that sleeps, and can be told from those of other tests, in a container too.
struct Sleeper(String);

impl Sleeper {
    fn new() -> Self {
        Self(format!("sleep 600.{}", fastrand::u64(..)))
    }

    fn is_alive(&self) -> bool {
        if cfg!(target_os = "macos") {
            return listed_by_ps(&[]).lines().any(|line| line.trim() == self.0);
        }
        let command_line = self.0.replace(' ', "\0") + "\0";
        let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
        processes.any(|process| {
            std::fs::read(process.path().join("cmdline")).is_ok_and(|line| line == command_line.as_bytes())
        })
    }
}

fn reports_output_errors_and_the_exit_code(scene: Scene) {
    let noisy = r"printf '\033[2J\033[31mred\033[0m\rnext\377\n'";
    let [mixed, silent, controls, killed] =
        results(&scene, ["echo a; echo b >&2; exit 7", "true", noisy, "kill -9 $$"], &[]);
    assert_eq!(mixed, "a\nb\n[Exit code 7.]");
    assert_eq!(silent, "[Exit code 0, no output.]");
    assert_eq!(controls, "red\nnext\u{fffd}\n");
    assert!(killed.contains("signal 9") || killed.contains("Exit code 137"), "{killed}");
}

fn a_pipe_hides_no_failure_and_changes_nothing(scene: Scene) {
    let commands = [
        "echo $BASH_VERSION",
        "(echo red; exit 3) | tail -1",
        "yes | head -1",
        "echo a | grep b",
        "cat <<END\na | b",
        "mkdir sub && cd sub && echo in | cat",
    ];
    let [bash, masked, cut, failed, unended, moved] =
        results(&scene, commands, &["--permission-mode=bypassPermissions"]);
    // An image may have no more than `sh`, which cannot tell.
    let note = if bash.trim().is_empty() { "" } else { "[A command ahead of the pipe exited with 3.]" };
    assert_eq!([masked, cut, failed], [&format!("red\n{note}"), "y\n", "[Exit code 1.]"]);
    assert!(unended.trim_end().ends_with("a | b"), "{unended}");
    assert_has(&moved, &["in\n[The working directory is now"]);
}

fn the_shell_is_bash_for_a_user_of_zsh(scene: Scene) {
    scene.file("~/.zshenv", "echo from-zsh\n");
    // zsh would not split the variable, and would fail on a pattern that matches nothing.
    let [words] = results(&scene.env("SHELL", "/bin/zsh"), ["v='a b'; printf '<%s>' $v none*"], &[]);
    assert_eq!(words, "<a><b><none*>");
}

fn keeps_the_directory_and_exported_variables(scene: Scene) {
    let commands = [
        "mkdir 'a b'; cd 'a b'; export X=\"1 '\"; Y=2; unset TZ; exit 3",
        "pwd; echo x$X$Y$TZ",
        "rm -r \"$PWD\"",
        "touch made",
        "pwd",
    ];
    let [moved, there, _, gone, back] = results(&scene, commands, &["--permission-mode=bypassPermissions"]);
    let work = scene.work.display();
    assert_has(&moved, &[&format!("now {work}/a b")]);
    assert_has(&there, &[&format!("{work}/a b\nx1 '\n")]);
    assert_has(&gone, &["was not run", &format!("now {work}.")]);
    assert_eq!((back, scene.content("made")), (format!("{work}\n"), None));
}

fn never_waits_for_a_keyboard(scene: Scene) {
    scene.commit_all();
    scene.git(&["config", "core.pager", "sleep 600"]);
    scene.git(&["config", "core.editor", "sleep 600"]);
    let command = "cat; git --paginate log; git commit --allow-empty; read -r x < /dev/tty";
    let terminal = scene.screen([bash(command), done()], &[ALLOW]);
    terminal.submit("go").wait_for(DONE);
    assert_has(&terminal.provider.results()[0], &["Start", "empty commit message", "/dev/tty", "Exit code 1"]);
}

fn withholds_the_keys(scene: Scene) {
    let scene = scene.env("COPY_OF_KEY", KEY);
    // Spaced out, so that no later scrubbing of the result could make this pass.
    let [variables] = results(&scene, ["python3 -c 'import os; print(*str(os.environ))'"], &[]);
    assert_has(&variables.replace(' ', ""), &["GIT_AUTHOR_NAME"]);
    assert_lacks(&variables.replace(' ', ""), &[KEY, "LONGREIN_COMMAND"]);
}

fn bounds_a_flood(scene: Scene) {
    let [flood] = results(&scene, ["seq 1 500000"], &[]);
    assert!(flood.starts_with("1\n2\n") && flood.ends_with("\n500000\n") && flood.len() <= 30_000);
    let (_, rest) = flood.split_once("whole output in ").unwrap();
    assert_eq!(scene.content(rest.split(' ').next().unwrap()).unwrap().lines().count(), 500_000);
}

fn a_timeout_ends_everything(scene: Scene) {
    let sleeper = Sleeper::new();
    let command = format!("trap '' TERM; {} & wait", sleeper.0);
    let last = done().before(move || eventually("it has gone", || !sleeper.is_alive()));
    let run = scene.run([call("Bash", json!({"command": command, "timeout": 1500})), last], &[ALLOW]).ok();
    assert_has(&run.results()[0], &["Timed out after 1.5s"]);
}

fn a_stray_does_not_hold_the_call(scene: Scene) {
    let sleeper = Sleeper::new();
    let [result] = results(&scene, [&format!("{} & echo started", sleeper.0)], &[]);
    assert!(result.starts_with("started\n"), "{result}");
    eventually("the stray has ended with the session", || !sleeper.is_alive());
}

fn commands_die_with_a_killed_longrein(scene: Scene) {
    let (job, waited_for) = (Sleeper::new(), Sleeper::new());
    let temp = scene.root.join("temp");
    std::fs::create_dir(&temp).unwrap();
    let scene = scene.env("TMPDIR", temp.to_str().unwrap());
    scene.file("kept", "");
    let script = [in_background(&job.0), bash(&format!("trap '' TERM HUP; {} & wait", waited_for.0))];
    let running = scene.start(script, &scene.with_usual(&["-p", "go", ALLOW])).input("");
    eventually("both run", || job.is_alive() && waited_for.is_alive());
    running.signal(Signal::KILL);
    eventually("both have gone", || !job.is_alive() && !waited_for.is_alive());
    let count = |folder| std::fs::read_dir(folder).unwrap().count();
    eventually("nothing is left behind", || (count(&scene.work), count(&temp)) == (1, 0));
}

fn a_later_command_reaches_an_earlier_server(scene: Scene) {
    let scene = scene.env("TMPDIR", "/var/tmp");
    let name = format!("$TMPDIR/note-{}", fastrand::u64(..));
    let server = format!("echo egret > {name}; {SERVER}");
    let provider = Provider::with(move |request| match request.results().last() {
        None => in_background(&server),
        Some(last) if last.contains("heron") => bash(&format!("cat {name}; rm {name}")),
        Some(last) if last.contains("egret") => done(),
        // Without namespaces, a server is opened to later commands a moment after it has started.
        Some(_) => bash(&format!(
            "{}; sleep 0.1; head -1 < /dev/tcp/127.0.0.1/$(cat port) # {}",
            until_exists("port"),
            request.bytes
        )),
    });
    assert_eq!(scene.run(provider, &[ALLOW]).ok().results().last().unwrap(), "egret\n");
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn the_users_path_and_variables_are_there() {
    let scene = Runner::Os.scene();
    // In /tmp, which the sandbox replaces.
    let venv = tempfile::tempdir_in("/tmp").unwrap();
    let tool = scene.file(venv.path().join("bin/tool"), "#!/bin/sh\necho \"$VIRTUAL_ENV\"\n");
    std::fs::set_permissions(tool, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let scene = scene.env("VIRTUAL_ENV", "active").env("PATH", format!("{}/bin:/usr/bin:/bin", venv.path().display()));
    assert_eq!(results(&scene, ["tool"], &[]), ["active\n"]);
}

#[test]
fn an_interrupted_command_keeps_its_output() {
    let (scene, sleeper) = (Scene::new(), Sleeper::new());
    let terminal = scene.screen([bash(&format!("echo part-$((6 * 7)); {}", sleeper.0)), done()], &[ALLOW]);
    terminal.submit("go").wait_for("part-42");
    eventually("it sleeps", || sleeper.is_alive());
    terminal.send(key::ESC);
    eventually("it has gone", || !sleeper.is_alive());
    terminal.submit("go on").wait_for(DONE);
    assert_has(&terminal.provider.results()[0], &["part-42", "Interrupted"]);
}

#[test]
fn commands_that_cannot_run_say_why() {
    let long = format!("echo {}", "a".repeat(130_000));
    let [empty, zero, long] = results(&Scene::new(), [" ", "echo \0", &long], &[]);
    assert_has(&empty, &["empty"]);
    assert_has(&zero, &["zero byte"]);
    assert_has(&long, &["120 KiB", "Write"]);
}
