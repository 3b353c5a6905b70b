//! The runner against stand-ins for `sandbox-exec`. Every file and listener is the test's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tokio::io::AsyncReadExt;

use super::*;
use crate::protocol::Grant;
use crate::sandbox::{CommandInput, CommandOutput, Process};

const CONFINES_NOTHING: &str = r#"while [ "$1" != -- ]; do shift; done; shift; exec "$@""#;
const CANNOT_START: &str = "echo 'sandbox-exec: sandbox_apply: Operation not permitted' >&2; exit 71";

struct Fixture {
    config: Config,
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let mut config = Config::for_test(&root);
        let (home, base) = (root.join("home"), root.join("base"));
        fs::create_dir(&base).unwrap();
        let env = [("HOME", home.to_str().unwrap()), ("TMPDIR", base.to_str().unwrap()), ("PATH", "/usr/bin:/bin")];
        config.env = env.into_iter().collect();
        Self { config, root, _folder: folder }
    }

    fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn program(&self, name: &str, script: &str) -> PathBuf {
        let draft = self.file("draft", &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        // A file that this process wrote may still be open in the fork of another test, and then cannot be run.
        assert!(Command::new("cp").arg(&draft).arg(self.root.join(name)).status().unwrap().success());
        self.root.join(name)
    }

    /// `netstat` and `lsof` are missing until a test makes them.
    fn runner(&self, launcher: &str) -> Seatbelt {
        let programs = Programs {
            launcher: self.program("launcher", launcher),
            netstat: self.root.join("netstat"),
            lsof: self.root.join("lsof"),
        };
        let limits = SandboxLimits {
            hidden: vec![self.root.join("home/.ssh")],
            hides: Arc::new(|path: &Path| path.ends_with(".env") || path.ends_with("id.pem")),
            denies: Arc::new(|_: &Path| false),
            key_variables: Vec::new(),
        };
        Seatbelt::new(&self.config, limits, programs).unwrap()
    }

    fn launch(&self, command: &str) -> Launch {
        Launch {
            script: r#"exec 2>&1; eval "$COMMAND""#,
            command: command.to_owned(),
            variables: vec![("COMMAND".to_owned(), command.to_owned())],
            paths: Arc::new(self.config.paths.clone()),
            access: Access::Normal,
            grants: Vec::new(),
            input: CommandInput::Empty,
            relay: None,
            prompter: None,
        }
    }
}

async fn run(runner: &Seatbelt, launch: Launch) -> (String, Box<dyn Process>) {
    let mut running = runner.spawn(launch).await.unwrap();
    let mut output = String::new();
    running.stdout.read_to_string(&mut output).await.unwrap();
    running.stderr.read_to_string(&mut output).await.unwrap();
    running.process.wait().await.unwrap();
    (output, running.process)
}

fn failed_checks(runner: &Seatbelt) -> Vec<String> {
    let rows = runner.doctor().into_iter().filter(|row| row.label == "Self-test" && row.tone == Tone::Error);
    rows.map(|row| row.value.trim_start_matches("not so: ").to_owned()).collect()
}

#[test]
fn a_launcher_that_confines_nothing_fails_the_self_test() {
    let fixture = Fixture::new();
    let runner = fixture.runner(&format!("echo >> '{}/runs'; {CONFINES_NOTHING}", fixture.root.display()));
    assert_eq!(runner.confinement(), Confinement::Partial);
    assert!(!fixture.root.join("runs").exists(), "it ran before its first use");

    assert_eq!((runner.prove(), runner.confinement()), (Confinement::None, Confinement::None));
    let failed = failed_checks(&runner);
    assert!(failed.len() == 5 && failed.iter().all(|claim| claim.ends_with("fails")), "{failed:?}");
    assert!(runner.take_warning().unwrap().contains("not so that a write outside fails"));
    assert_eq!(runner.take_warning(), None);
    assert!(runner.guard().is_none() && runner.sandbox_grants().is_none());
    assert_eq!(fs::read_to_string(fixture.root.join("runs")).unwrap(), "\n");
    assert_eq!(fs::read_dir(fixture.root.join("base")).unwrap().count(), 0);
}

#[test]
fn a_launcher_that_starts_nothing_fails_the_self_test() {
    for (launcher, cause) in [(CANNOT_START, "sandbox_apply"), ("exit 0", "did not start a shell")] {
        let fixture = Fixture::new();
        let runner = fixture.runner(launcher);
        assert_eq!(runner.prove(), Confinement::None);
        assert!(runner.take_warning().unwrap().contains(cause));
    }
}

#[tokio::test]
async fn after_a_failure_commands_run_directly_unless_a_sandbox_is_required() {
    let mut fixture = Fixture::new();
    assert_eq!(run(&fixture.runner(CANNOT_START), fixture.launch("echo ran")).await.0, "ran\n");
    fixture.config.managed.needs_sandbox = true;
    let refusal = fixture.runner(CANNOT_START).spawn(fixture.launch("echo ran")).await.err().unwrap();
    assert!(refusal.to_string().contains("require a sandbox"), "{refusal}");
}

#[tokio::test]
async fn seatbelts_errors_lead_to_their_grants() {
    let fixture = Fixture::new();
    let (dotenv, out) = (fixture.file("work/.env", "A=dummy-value"), fixture.file("out/kept", ""));
    fixture.file("work/keys/id.pem", "");
    let runner = fixture.runner(CONFINES_NOTHING);
    let passed = Proof { checks: Ok(Vec::new()), why_ports_are_closed: Some(String::new()) };
    assert!(runner.0.proof.set(passed).is_ok());
    let (_, mut process) = run(&runner, fixture.launch("./serve")).await;
    assert!(process.warnings().concat().contains("hides .env"));
    assert_eq!(process.warnings(), [""; 0]);

    let cases = [
        ("/bin/bash: OUT: Operation not permitted", "kept", Some(Grant::Write(out.clone()))),
        ("Error: EPERM: operation not permitted, open '.env'", "access to .env", Some(Grant::Read(dotenv))),
        ("error: open(\"keys/id.pem\"): Operation not permitted", "access to keys/id.pem", None),
        ("Error: connect EPERM 127.0.0.1:5432 - Local", "port 5432", Some(Grant::Port(5432))),
        ("gaierror: nodename nor servname provided, or not known", "the network", None),
        ("/bin/bash: line 0: kill: (71) - Operation not permitted", "kill: (71)", None),
        (CANNOT_START, "a sandbox inside", None),
    ];
    let denial = |output: &str| {
        process.denial(&CommandOutput { command: "./serve", cwd: &fixture.config.paths.cwd, output, succeeded: false })
    };
    for (output, what, grant) in cases {
        let found = denial(&output.replace("OUT", out.to_str().unwrap())).expect(output);
        assert!(found.what.contains(what) && found.grant == grant, "{output}: {found:?}");
    }
    assert_eq!(denial("FilePermission test failed in .env: Permission denied"), None);
}

/// With a stand-in that does confine.
#[cfg(all(target_os = "linux", has_namespaces, has_landlock))]
mod confined {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;
    use crate::sys::text::shell_quoted;

    /// `flaw` is the protection that the stand-in leaves out.
    fn runner(fixture: &Fixture, flaw: &str) -> Seatbelt {
        let python = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output().unwrap();
        let python = shell_quoted(str::from_utf8(&python.stdout).unwrap().trim());
        let script = fixture.file("stand_in.py", include_str!("stand_in.py"));
        let start = format!("exec {python} -IS {}", shell_quoted(script.to_str().unwrap()));
        fixture.program("netstat", &format!("{start} netstat"));
        fixture.runner(&format!("{start} '{flaw}' \"$@\""))
    }

    /// Says "heron" to each client, and returns its port.
    fn server(address: &str) -> u16 {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|mut it| drop(it.write_all(b"heron\n"))));
        port
    }

    #[test]
    fn it_passes_and_each_missing_protection_is_noticed() {
        let cases: [(_, &[&str]); 7] = [
            ("none", &[]),
            ("writes", &["a write outside fails"]),
            ("PROTECTED", &["a write to a read-only file fails"]),
            ("HIDDEN", &["a read of a hidden file fails"]),
            ("PINNED", &["a rename of a hidden file's folder fails"]),
            ("ports", &["a connection to a closed port fails"]),
            ("open ports", &["a connection to an open port works"]),
        ];
        for (flaw, expected) in cases {
            let fixture = Fixture::new();
            let runner = runner(&fixture, flaw);
            let confinement = if expected.is_empty() { Confinement::Partial } else { Confinement::None };
            assert_eq!(runner.prove(), confinement, "{flaw}: {:?}", runner.take_warning());
            assert_eq!(failed_checks(&runner), expected, "{flaw}");
            assert_eq!(runner.0.proof().why_ports_are_closed.is_none(), expected.is_empty(), "{flaw}");
        }
    }

    #[tokio::test]
    async fn only_granted_ports_are_open_if_single_ones_cannot_be_closed_or_listed() {
        for (flaw, reason) in [("single ports", "did not close single ports"), ("none", "does not list")] {
            let fixture = Fixture::new();
            let runner = runner(&fixture, flaw);
            if flaw == "none" {
                fixture.program("netstat", "exit 0");
            }
            assert_eq!(runner.prove(), Confinement::Partial);
            assert!(runner.doctor().iter().any(|row| row.label == "Network" && row.value.contains(reason)));
            let command = format!("cat < /dev/tcp/127.0.0.1/{}", server("127.0.0.1"));
            let (output, _) = run(&runner, fixture.launch(&command)).await;
            assert!(output.contains("Permission denied"), "{output}");
        }
    }

    #[tokio::test]
    async fn a_command_gets_its_plan() {
        let mut fixture = Fixture::new();
        let granted = fixture.root.join("granted");
        for name in ["home/.ssh/id", "work/app/.env"] {
            fixture.file(name, "A=dummy-value\n");
        }
        fixture.file("work/.git/hooks/a.sample", "");
        let runner = runner(&fixture, "none");
        let command = "cat ~/.ssh/id app/.env; mv app moved; cat $(mktemp) && echo temp
            for file in in ~/out ../granted/a .git/hooks/pre-commit; do echo x > $file; done";
        let launch = Launch { grants: vec![Grant::Write(granted.clone())], ..fixture.launch(command) };
        let (output, mut process) = run(&runner, launch).await;
        assert!(output.contains("temp\n") && !output.contains("dummy-value"), "{output}");
        drop(process.take_guard_token().unwrap());
        assert_eq!(runner.guard().unwrap().take_reverted().len(), 1);
        let exists = |name: &str| fixture.root.join(name).exists();
        assert_eq!(["work/in", "granted/a", "work/app/.env"].map(exists), [true; 3]);
        assert_eq!(["home/out", "work/.git/hooks/pre-commit"].map(exists), [false; 2]);

        let launch = Launch { access: Access::ReadOnly, ..fixture.launch("echo x > planned; echo ran") };
        assert!(run(&runner, launch).await.0.ends_with("ran\n") && !exists("work/planned"));
        runner.shut_down().await;
        assert_eq!(fs::read_dir(fixture.root.join("base")).unwrap().count(), 0);

        fixture.config.settings.sandbox.readable = vec!["app/.env".to_owned()];
        let launch = fixture.launch("echo B=1 >> app/.env; cat app/.env");
        let (output, process) = run(&self::runner(&fixture, "none"), launch).await;
        assert!(output.ends_with("A=dummy-value\n") && process.masked() == ["dummy-value"], "{output}");
    }

    #[tokio::test]
    async fn a_server_is_reached_if_it_is_granted_or_the_sessions_own() {
        let fixture = Fixture::new();
        let runner = runner(&fixture, "none");
        let (near, far) = (server("127.0.0.1"), server("127.0.0.2"));
        let direct = format!("head -1 < /dev/tcp/127.0.0.1/{near}");
        let proxied = format!(
            "exec 3<> /dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}; printf 'CONNECT 127.0.0.2:{far} HTTP/1.1\\r\\n\\r\\n' >&3; cat <&3"
        );
        let host = Grant::Host("127.0.0.2".to_owned());
        for (command, grant) in [(&direct, Grant::Port(near)), (&proxied, host.clone())] {
            let (output, process) = run(&runner, fixture.launch(command)).await;
            assert!(!output.contains("heron"), "{output}");
            let output = &format!("Failed to connect to localhost port {near}");
            let attempt = CommandOutput { command, cwd: &fixture.root, output, succeeded: false };
            assert_eq!(process.denial(&attempt).unwrap().grant.as_ref(), Some(&grant));
            let (output, mut process) = run(&runner, Launch { grants: vec![grant], ..fixture.launch(command) }).await;
            assert!(output.contains("heron") && !process.had_no_effects().await, "{output}");
        }

        fixture.program("lsof", &format!("echo d1; echo n127.0.0.1:{near}"));
        let mut job = runner.spawn(fixture.launch("sleep 600")).await.unwrap();
        assert_eq!(job.process.publish().await, [near]);
        assert_eq!(run(&runner, fixture.launch(&direct)).await.0, "heron\n");
        runner.shut_down().await;
        assert!(!job.process.wait().await.unwrap().success());
    }
}
