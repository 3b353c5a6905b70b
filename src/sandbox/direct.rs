//! The runner without a sandbox.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::process::Command;

use super::caches::Caches;
use super::{Launch, Outside, PipeEnds, Process, Runner, Running, SandboxGrants, SandboxLimits, Streams};
use crate::config::{Config, Paths};
use crate::protocol::{Confinement, Row, Tone};
use crate::sys::env::Env;
use crate::sys::process::Supervised;

pub type Variables = BTreeMap<String, String>;

/// Nobody is at the keyboard, so nothing may wait for a key, and output should arrive as it is printed.
pub const NON_INTERACTIVE_VARIABLES: [(&str, &str); 10] = [
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", ":"),
    ("GIT_SEQUENCE_EDITOR", ":"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Withheld like a key, since it is a way to the user's terminal.
const GPG_TTY_VARIABLE: &str = "GPG_TTY";

/// Shorter than any real key, and longer than a word that another variable might hold by chance.
const MIN_SECRET_MATCH_BYTES: usize = 12;

pub struct Direct {
    env: Env,
    key_variables: Vec<String>,
    /// Why there is no sandbox.
    reason: String,
}

impl Direct {
    pub fn new(config: &Config, limits: &SandboxLimits, reason: impl Into<String>) -> Self {
        Self { env: config.env.clone(), key_variables: limits.key_variables.clone(), reason: reason.into() }
    }

    pub fn variables(&self, launch: &Launch) -> Variables {
        self.users_variables().into_iter().chain(launch.variables.iter().cloned()).collect()
    }

    /// The user's environment without the keys, under whatever name they are held.
    pub fn users_variables(&self) -> Variables {
        let keys = self.key_variables.iter().filter_map(|name| self.env.get(name));
        let keys: Vec<_> = keys.filter(|key| key.len() >= MIN_SECRET_MATCH_BYTES).collect();
        let is_secret = |name: &str, value: &str| {
            name == GPG_TTY_VARIABLE || self.key_variables.iter().any(|key| key == name) || keys.contains(&value.trim())
        };
        let kept = self.env.iter().filter(|(name, value)| !is_secret(name, value)).chain(NON_INTERACTIVE_VARIABLES);
        kept.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// For programs that run outside a sandbox. An agent in a worktree shares its sandbox with the one in the
    /// checkout, so `agents` are the paths of both.
    pub fn outside(&self, agents: &[&Paths; 2], grants: &SandboxGrants) -> Outside {
        let mut writable = Caches::prepare(&self.env, &agents[0].home).writable;
        let folders = agents.iter().flat_map(|paths| paths.workspace().chain(paths.temp.folder()));
        writable.extend(folders.map(ToOwned::to_owned).chain(grants.with(&[]).paths().cloned()));
        Outside::new(self.users_variables(), writable)
    }

    /// Models write for bash, whatever the user's own shell is.
    pub fn shell(&self) -> PathBuf {
        let path = format!("/bin:{}", self.env.get("PATH").unwrap_or_default());
        crate::sys::paths::programs("bash", &path).next().unwrap_or_else(|| "/bin/sh".into())
    }
}

#[async_trait]
impl Runner for Direct {
    fn confinement(&self) -> Confinement {
        Confinement::None
    }

    fn doctor(&self) -> Vec<Row> {
        let value = format!("none: {}. A command can do whatever you can", self.reason);
        vec![Row { tone: Tone::Warning, ..Row::new("Sandbox", "Confinement", value) }]
    }

    async fn spawn(&self, launch: Launch) -> Result<Running> {
        let (shell, pipes) = start_shell(Command::new(self.shell()), &launch, self.variables(&launch))?;
        Ok(pipes.of(shell))
    }
}

/// `command` is the shell, or a program whose last argument is the shell.
pub(super) fn start_shell(
    mut command: Command,
    launch: &Launch,
    variables: Variables,
) -> Result<(Supervised, PipeEnds)> {
    let Streams { theirs: [stdin, stdout, stderr], ours } = Streams::open(launch)?;
    command.args(["-c", launch.script]).env_clear().envs(variables).current_dir(&launch.paths.cwd);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let cwd = launch.paths.cwd.display();
    let spawn = if launch.has_terminal() { Supervised::spawn_in_terminal } else { Supervised::spawn };
    Ok((spawn(command).with_context(|| format!("cannot start a shell in {cwd}"))?, ours))
}

#[async_trait]
impl Process for Supervised {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        Supervised::wait(self).await
    }

    fn terminate(&mut self) {
        Supervised::terminate(self);
    }

    async fn kill(&mut self) {
        Supervised::kill(self).await;
    }

    fn has_running_children(&mut self) -> bool {
        Supervised::has_running_children(self)
    }
}
