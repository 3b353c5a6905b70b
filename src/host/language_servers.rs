//! How language servers are started, and where their errors show.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use super::extensions::NoticeSender;
use crate::config::{Config, Paths};
use crate::lsp::{LanguageServers, Launcher, MAX_DOCUMENT_BYTES, ServerProcess};
use crate::policy::Policy;
use crate::protocol::{Confinement, Mode, Notice, Row, Tone};
use crate::sandbox::{Access, CommandInput, Launch, Runner};
use crate::sys::blocking;
use crate::sys::text::shell_quoted;
use crate::workspace::read_text;

/// Cargo has to build a project's macros somewhere, and the workspace is read-only.
const SCRIPT: &str = concat!(
    r#"_command=$LONGREIN_COMMAND; cd -- "$LONGREIN_CWD" || exit; unset LONGREIN_COMMAND LONGREIN_CWD; "#,
    r#"export CARGO_TARGET_DIR="${TMPDIR:-/tmp}/longrein-lsp-$UID"; eval "exec $_command""#,
);

struct SandboxLauncher {
    runner: Arc<dyn Runner>,
    policy: Arc<Policy>,
    notices: NoticeSender,
    /// Whether the servers were chosen on the strength of a sandbox.
    needs_sandbox: bool,
}

pub fn new(
    config: &Config,
    runner: Arc<dyn Runner>,
    policy: Arc<Policy>,
    notices: NoticeSender,
) -> Result<LanguageServers> {
    // A server runs the project's code, such as build scripts. Unconfined, it does so only on the user's word. A
    // container has other programs than this machine.
    let bypasses = config.settings.permissions.mode == Some(Mode::BypassPermissions);
    let confinement = runner.confinement();
    let needs_sandbox = confinement != Confinement::None && !bypasses;
    let finds_installed = match confinement {
        Confinement::Full | Confinement::Partial => true,
        Confinement::None => bypasses,
        Confinement::Container => false,
    };
    LanguageServers::new(config, finds_installed, Arc::new(SandboxLauncher { runner, policy, notices, needs_sandbox }))
}

/// It blocks.
pub fn doctor(servers: &LanguageServers) -> Vec<Row> {
    let row = |(name, command): (&str, &[String])| {
        Row::new("Language servers", name, command.join(" ")).with_tone(Tone::Plain)
    };
    match servers.available().into_iter().map(row).collect::<Vec<_>>() {
        none if none.is_empty() => {
            vec![Row::new("Language servers", "None", "install one, or name it under [lsp.NAME]")]
        }
        rows => rows,
    }
}

#[async_trait]
impl Launcher for SandboxLauncher {
    async fn launch(&self, command: &[String], paths: &Arc<Paths>) -> Result<ServerProcess> {
        let runner = self.runner.clone();
        let is_confined = blocking(move || runner.prove()).await != Confinement::None;
        ensure!(is_confined || !self.needs_sandbox, "the sandbox failed its self-test; `longrein doctor` says why");
        let command = command.iter().map(|word| shell_quoted(word)).collect::<Vec<_>>().join(" ");
        paths.temp.share(&command, &paths.root);
        let variables =
            [("LONGREIN_COMMAND", command.clone()), ("LONGREIN_CWD", paths.root.to_string_lossy().into_owned())];
        let launch = Launch {
            script: SCRIPT,
            command,
            variables: variables.map(|(name, value)| (name.to_owned(), value)).into(),
            paths: paths.clone(),
            access: Access::ReadOnly,
            grants: Vec::new(),
            input: CommandInput::Pipe,
            relay: None,
            prompter: None,
        };
        let running = self.runner.spawn(launch).await?;
        let stdin = running.stdin.context("it has no input")?;
        Ok(ServerProcess { stdin, stdout: running.stdout, stderr: running.stderr, handle: Box::new(running.process) })
    }

    fn read(&self, path: &Path) -> Option<String> {
        self.policy.may_read(path).then(|| read_text(path, MAX_DOCUMENT_BYTES))?
    }

    fn notify(&self, notice: Notice) {
        self.notices.send(notice);
    }
}
