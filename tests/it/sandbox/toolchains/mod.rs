//! Real toolchains give the same exit codes and leave the same files inside the sandbox as outside it.
//!
//! `.ci/suites/toolchains` installs them and runs these tests. Every registry and remote is `registry.py`.

mod git;
mod packages;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::shell::Runner;
use crate::support::*;

/// What differs between any two runs, since it holds times or random names.
const UNSTEADY: [&str; 5] = [".git", "__pycache__", "target", "_remote.repositories", "uv_cache.json"];
/// All of a repository that a user would miss. With fixed dates, equal commits have equal ids.
const GIT_STATE: &str =
    "git status --short --branch; git for-each-ref; git stash list; git config --local --list | sort
    git ls-files --stage; git worktree list; ls .git/hooks";

/// `$REGISTRY` is the server's address, and `$SERVED` the folder that it serves repositories from.
struct Case {
    /// Shell code that runs outside the sandbox first.
    setup: &'static str,
    /// Each is one command of the model's. It must succeed, unless it starts with `: fails;`.
    steps: &'static [&'static str],
    /// How many questions the user may get. Each is answered with yes, for once.
    questions: usize,
}

/// What a case left behind.
struct Outcome {
    codes: Vec<i32>,
    tree: BTreeMap<String, String>,
    printed: String,
}

struct Registry {
    server: Child,
    url: String,
}

impl Registry {
    fn start(folder: &Path) -> Self {
        let mut command = Command::new("python3");
        command.args(["-c", include_str!("registry.py")]).arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().expect("the registry starts").unwrap();
        Self { server, url }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        drop(self.server.kill().and_then(|()| self.server.wait()));
    }
}

impl Case {
    /// All three runs use the same paths, so that files which name them are equal too.
    fn compare(&self) {
        let served = tempfile::tempdir_in("/var/tmp").unwrap();
        let registry = Registry::start(served.path());
        let date = "2020-01-01T00:00:00Z";
        let scene = Scene::new().env("REGISTRY", &registry.url).env("SERVED", served.path().to_str().unwrap());
        let scene = scene.env("GIT_AUTHOR_DATE", date).env("GIT_COMMITTER_DATE", date);
        // A program that has lost its settings must not find the public registries.
        let scene = ["http_proxy", "https_proxy"].into_iter().fold(scene, |scene, name| scene.env(name, &registry.url));
        let scene = scene.env("no_proxy", "localhost,127.0.0.1,127.0.0.2");
        let outside = self.outside(&scene);
        for (step, code) in self.steps.iter().zip(&outside.codes) {
            assert_eq!(*code != 0, step.starts_with(": fails;"), "outside the sandbox: {step}\n{}", outside.printed);
        }
        for runner in [Runner::Os, Runner::Landlock] {
            let inside = self.inside(&scene, runner);
            assert_eq!(inside.codes, outside.codes, "exit codes with {runner:?}\n{}", inside.printed);
            for name in inside.tree.keys().chain(outside.tree.keys()) {
                assert_eq!(inside.tree.get(name), outside.tree.get(name), "{name} with {runner:?}\n{}", inside.printed);
            }
        }
    }

    fn set_up(&self, scene: &Scene) {
        let afresh = "cd ..; chmod -R u+w home work; rm -rf home work beside \"$SERVED/git\"; mkdir home work; cd work";
        let (code, printed) = shell(scene, &format!("set -e; {afresh}\n{}", self.setup));
        assert_eq!(code, 0, "the set-up failed\n{printed}");
    }

    fn outside(&self, scene: &Scene) -> Outcome {
        self.set_up(scene);
        let (codes, printed): (_, Vec<_>) = self.steps.iter().map(|step| shell(scene, step)).unzip();
        Outcome { codes, tree: tree(scene), printed: printed.join("\n---\n") }
    }

    fn inside(&self, scene: &Scene, runner: Runner) -> Outcome {
        self.set_up(scene);
        let script = Provider::new(self.steps.iter().map(|step| bash(step)).chain([done()]));
        let choice = format!("--set=sandbox.runner={runner:?}").to_lowercase();
        let mut terminal = scene.screen(script, &[ALLOW, "--permission-mode=default", &choice]);
        terminal.submit("go");
        let asks = |screen: &str| screen.contains("peek behind") && !screen.contains("One moment…");
        let mut questions = Vec::new();
        loop {
            let steps_left = terminal.provider.steps_left();
            let has_gone_on = || terminal.provider.steps_left() < steps_left;
            terminal.wait_until("the next step", |screen| asks(screen) || screen.contains(DONE) || has_gone_on());
            let screen = terminal.text();
            if asks(&screen) {
                questions.push(screen);
                assert!(
                    questions.len() <= self.questions,
                    "too many questions with {runner:?}\n{}",
                    questions.concat()
                );
                terminal.send("y").wait_until("the answer is taken", |screen| !asks(screen));
            } else if screen.contains(DONE) {
                break;
            }
        }
        terminal.submit("/exit");
        terminal.finish();
        let results = terminal.provider.results();
        let code = |result: &String| {
            let stated = result.lines().find_map(|line| line.strip_prefix("[Exit code ")?.split(['.', ',']).next());
            stated.map_or(0, |code| code.parse().unwrap())
        };
        let printed = results.join("\n---\n");
        assert_lacks(&printed, &["Timed out", "Ended with", "did not run", "The sandbox blocked"]);
        Outcome { codes: results.iter().map(code).collect(), tree: tree(scene), printed }
    }
}

fn shell(scene: &Scene, code: &str) -> (i32, String) {
    let mut command = scene.program("bash", &Provider::new([]));
    let output = command.env("GIT_EDITOR", ":").arg("-c").arg(format!("exec 2>&1\n{code}")).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The project, the folder `beside` it, and the state of its repository and of the remote.
fn tree(scene: &Scene) -> BTreeMap<String, String> {
    let remote = "git -C \"$SERVED/git/remote\" for-each-ref";
    let mut tree = BTreeMap::from([("git".to_owned(), shell(scene, &format!("{GIT_STATE}; {remote}")).1)]);
    let mut folders = vec![scene.work.clone(), scene.root.join("beside")];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
            let path = entry.path();
            let found = entry.metadata().unwrap();
            let content = if UNSTEADY.iter().any(|name| entry.file_name() == *name) {
                String::new()
            } else if found.is_dir() {
                folders.push(path.clone());
                String::new()
            } else if found.is_symlink() {
                path.read_link().unwrap().display().to_string()
            } else {
                let bytes = fs::read(&path).unwrap();
                String::from_utf8(bytes).unwrap_or_else(|error| blake3::hash(error.as_bytes()).to_string())
            };
            tree.insert(path.display().to_string(), format!("{:o} {content}", found.permissions().mode()));
        }
    }
    tree
}
