//! A home folder, a project and an environment of one test's own, and headless runs in them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::ops::Deref;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

pub use rustix::process::Signal;
use serde_json::Value;

use super::{Provider, Terminal, comes_true};

pub const BINARY: &str = env!("CARGO_BIN_EXE_longrein");
pub const MODEL: &str = "claude-sonnet-4-5";
/// The value of every provider's key.
pub const KEY: &str = "dummy-key-0123456789";
pub const ALLOW: &str = "--allowedTools=Bash,Read,Edit,Write";
/// Keeps the interface from starting in `review`, which it does only where the full sandbox works.
pub const ASK_ABOUT_COMMANDS: &str = "--set=permissions.exec=ask";

const HOSTED: [&str; 7] = ["ANTHROPIC", "GEMINI", "OPENAI", "DEEPSEEK", "OPENROUTER", "GROQ", "MISTRAL"];
const LOCAL: [&str; 3] = ["OLLAMA", "LLAMACPP", "LMSTUDIO"];

/// Nothing of the real user's reaches a run but `PATH`, and every address that it knows is the test's own.
pub struct Scene {
    pub root: PathBuf,
    pub home: PathBuf,
    pub work: PathBuf,
    /// Where runs start. At first it is `work`.
    pub cwd: PathBuf,
    env: BTreeMap<String, String>,
    trusted: bool,
    _folder: tempfile::TempDir,
}

impl Default for Scene {
    fn default() -> Self {
        // Not in /tmp, which the sandbox treats specially, nor in the build folder, which is inside a repository.
        let folder = tempfile::tempdir_in("/var/tmp").or_else(|_| tempfile::tempdir()).expect("a temporary folder");
        let root = folder.path().canonicalize().expect("the folder exists");
        let (home, work, docker) = (root.join("home"), root.join("work"), root.join("docker.sock"));
        fs::create_dir(&home).and_then(|()| fs::create_dir(&work)).expect("folders for the scene");
        // Closed at once, so it refuses connections as a stopped daemon does.
        UnixListener::bind(&docker).expect("a socket in the scene");
        let fixed = [
            ("PATH", std::env::var("PATH").unwrap_or_default()),
            ("HOME", home.display().to_string()),
            ("DOCKER_HOST", format!("unix://{}", docker.display())),
            ("SHELL", "/bin/bash".into()),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm-256color".into()),
            ("TZ", "UTC".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            // No chain of credentials may ask a cloud's metadata service.
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("NO_GCE_CHECK", "true".into()),
            // The default, but chosen, so that no screen asks where memory should live.
            ("LONGREIN_MEMORY_BACKEND", "files".into()),
            // A language server that happens to be installed would add to what the model is told.
            ("LONGREIN_AIDS_DIAGNOSTICS", "false".into()),
        ];
        let mut env: BTreeMap<_, _> = fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        // `.ci/suites/socket` runs the same tests over the other transport.
        env.extend(std::env::var("LONGREIN_TRANSPORT").map(|transport| ("LONGREIN_TRANSPORT".to_owned(), transport)));
        env.extend(HOSTED.map(|name| (format!("{name}_API_KEY"), KEY.to_owned())));
        for name in ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"] {
            env.insert(format!("GIT_{name}"), "test@example.com".into());
        }
        Self { root, home, cwd: work.clone(), work, env, trusted: true, _folder: folder }
    }
}

impl Scene {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    pub fn without_keys(mut self) -> Self {
        self.env.retain(|name, _| !name.ends_with("_API_KEY"));
        self
    }

    /// Leaves `--trust` out of the usual flags.
    pub fn untrusted(self) -> Self {
        Self { trusted: false, ..self }
    }

    /// A path in the project, or in the home folder if it starts with `~/`.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        let name = name.as_ref();
        name.strip_prefix("~").map_or_else(|_| self.work.join(name), |rest| self.home.join(rest))
    }

    /// Writes a file and the folders above it.
    pub fn file(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("folders for the file");
        fs::write(&path, content).expect("a writable file");
        path
    }

    /// `None` if there is no such file.
    pub fn content(&self, name: impl AsRef<Path>) -> Option<String> {
        fs::read(self.path(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    #[track_caller]
    pub fn holds(&self, name: impl AsRef<Path>, expected: impl AsRef<[u8]>) {
        let spelt = |bytes: &[u8]| bytes.escape_ascii().to_string();
        assert_eq!(fs::read(self.path(name)).ok().as_deref().map(spelt), Some(spelt(expected.as_ref())));
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        let output = git.args(arguments).current_dir(&self.work).env_clear().envs(&self.env).output().expect("git");
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Makes the project a repository, if it is none, and commits all of it.
    pub fn commit_all(&self) {
        self.git(&["init", "--quiet", "--initial-branch=main"]);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Start"]);
    }

    /// A headless run with the prompt "go".
    #[track_caller]
    pub fn run(&self, script: impl Into<Provider>, flags: &[&str]) -> Run {
        self.prompt("go", script, flags)
    }

    /// A headless run with the usual flags: `--trust`, and [`MODEL`] unless `flags` name another.
    #[track_caller]
    pub fn prompt(&self, prompt: &str, script: impl Into<Provider>, flags: &[&str]) -> Run {
        self.start(script, &[&["-p", prompt], &*self.with_usual(flags)].concat()).finish()
    }

    /// A run with these arguments alone, such as a subcommand.
    #[track_caller]
    pub fn command(&self, arguments: &[&str]) -> Run {
        self.start([], arguments).finish()
    }

    /// Starts a run with these arguments alone.
    pub fn start(&self, script: impl Into<Provider>, arguments: &[&str]) -> Running {
        let provider = script.into();
        let mut command = self.program(BINARY, &provider);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().expect("the binary starts");
        let printed = vec![collect(child.stdout.take()), collect(child.stderr.take())];
        Running { provider, child, printed }
    }

    /// The interface, starting in the `default` mode on every machine unless a mode is set.
    #[track_caller]
    pub fn screen(&self, script: impl Into<Provider>, flags: &[&str]) -> Terminal {
        self.screen_as_shipped(script, &[&[ASK_ABOUT_COMMANDS], flags].concat())
    }

    /// The full-screen interface at 120x36, with the usual flags, once it has drawn something.
    #[track_caller]
    pub fn screen_as_shipped(&self, script: impl Into<Provider>, flags: &[&str]) -> Terminal {
        let terminal = self.terminal(script, &[&[BINARY], &*self.with_usual(flags)].concat(), (120, 36));
        terminal.wait_until("something is drawn", |screen| !screen.trim().is_empty());
        terminal
    }

    /// Any program with its arguments, on a terminal of so many columns and rows.
    pub fn terminal(&self, script: impl Into<Provider>, argv: &[&str], size: (u16, u16)) -> Terminal {
        let provider = script.into();
        Terminal::start(self.program(argv[0], &provider).args(&argv[1..]), provider, &self.root, size)
    }

    /// A program in this scene's folder and environment, for a test that handles its pipes itself.
    pub fn program(&self, program: &str, provider: &Provider) -> Command {
        let (mut command, url) = (Command::new(program), provider.url());
        command.current_dir(&self.cwd).env_clear();
        command.envs(HOSTED.iter().chain(&LOCAL).map(|name| (format!("{name}_BASE_URL"), format!("{url}/v1"))));
        command.envs(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"].map(|name| (name, &url)));
        command.env_remove("GEMINI_BASE_URL").envs(&self.env);
        command
    }

    pub fn with_usual<'a>(&self, flags: &[&'a str]) -> Vec<&'a str> {
        let has_model = flags.iter().any(|flag| flag.starts_with("--model"));
        let model: &[&str] = if has_model { &[] } else { &["--model", MODEL] };
        let trust: &[&str] = if self.trusted { &["--trust"] } else { &[] };
        [model, trust, flags].concat()
    }

    /// The command lines of the living processes that have this scene's home.
    #[cfg(target_os = "linux")]
    pub fn processes(&self) -> Vec<String> {
        let ours = format!("HOME={}", self.home.display());
        let command_line = |process: fs::DirEntry| {
            let text = |name| fs::read_to_string(process.path().join(name)).ok();
            text("environ")?.split('\0').find(|variable| *variable == ours)?;
            Some(text("cmdline")?.replace('\0', " ").trim().to_owned())
        };
        fs::read_dir("/proc").expect("/proc is mounted").flatten().filter_map(command_line).collect()
    }

    #[cfg(not(target_os = "linux"))]
    pub fn processes(&self) -> Vec<String> {
        let ours = format!("HOME={}", self.home.display());
        let is_argument = |word: &&str| !word.starts_with(char::is_uppercase) && !word.starts_with("_=");
        let listing = listed_by_ps(&["-E"]);
        let lines = listing.lines().filter(|line| line.split(' ').any(|word| word == ours));
        let arguments = |line: &str| line.split_whitespace().take_while(is_argument).collect::<Vec<_>>().join(" ");
        lines.map(arguments).collect()
    }
}

/// The command line of every process, where there is no `/proc`.
pub fn listed_by_ps(flags: &[&str]) -> String {
    let output = Command::new("ps").args(["-axww", "-o", "command="]).args(flags).output().expect("ps");
    assert!(output.status.success(), "ps failed");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Killed when dropped. Its standard input stays open until [`input`](Self::input) or [`finish`](Self::finish).
pub struct Running {
    pub provider: Provider,
    child: Child,
    printed: Vec<JoinHandle<String>>,
}

impl Running {
    /// Sends all of its standard input.
    pub fn input(mut self, bytes: impl AsRef<[u8]>) -> Self {
        // A run that refuses its input may end before it has read it all.
        drop(self.child.stdin.take().expect("input is sent once").write_all(bytes.as_ref()));
        self
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(self.child.id(), signal);
    }

    #[track_caller]
    pub fn finish(mut self) -> Run {
        self.child.stdin = None;
        let ended = comes_true(|| matches!(self.child.try_wait(), Ok(Some(_))));
        drop(self.child.kill());
        let status = self.child.wait().expect("an exit status");
        let mut printed = self.printed.drain(..).map(|reader| reader.join().unwrap_or_default());
        let (out, err) = (printed.next().unwrap_or_default(), printed.next().unwrap_or_default());
        assert!(ended, "the run did not end\n{out}\n{err}");
        let signalled = std::os::unix::process::ExitStatusExt::signal(&status).map(|signal| -signal);
        Run { code: status.code().or(signalled).unwrap_or(-1), out, err, provider: self.provider.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

/// A finished run. It derefs to its provider, for `results()`, `sent()` and `turns()`.
pub struct Run {
    /// Negative if a signal killed it.
    pub code: i32,
    pub out: String,
    pub err: String,
    pub provider: Provider,
}

impl Run {
    /// Asserts that it succeeded, that no request was refused and that the whole script was used.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.refusals(), [""; 0], "requests were refused");
        assert_eq!(self.code, 0, "the run failed\n{}\n{}", self.out, self.err);
        assert_eq!(self.steps_left(), 0, "it ended before the script did\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.out.parse().unwrap_or_else(|error| panic!("{error} in:\n{}\n{}", self.out, self.err))
    }
}

impl Deref for Run {
    type Target = Provider;

    fn deref(&self) -> &Provider {
        &self.provider
    }
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        drop(pipe.expect("the stream is piped").read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

pub(super) fn send_signal(process: u32, signal: Signal) {
    let pid = rustix::process::Pid::from_raw(process.cast_signed()).expect("a process id");
    rustix::process::kill_process(pid, signal).expect("the process is alive");
}
