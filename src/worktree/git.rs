//! Running git on longrein's own behalf, outside the sandbox.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::sys::process::Supervised;
use crate::sys::text;

const TIMEOUT: Duration = Duration::from_secs(600);
/// Disables programs that a repository can configure, and background processes that would outlive the command.
const SETTINGS: [&str; 5] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "commit.gpgSign=false", "gc.auto=0", "maintenance.auto=false"];
const INHERITED: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Runs git in one checkout.
#[derive(Clone, Debug)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), variables: Vec::new() }
    }

    pub fn moved_to(&self, folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..self.clone() }
    }

    pub fn with(&self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut git = self.clone();
        git.variables.push((variable, value.as_ref().to_owned()));
        git
    }

    /// What it printed, without the last line end.
    pub async fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments, &[]).await?).trim_end().to_owned())
    }

    /// For a command that ends each path with a zero byte.
    pub async fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        let printed = self.bytes(arguments, &[]).await?;
        let names = printed.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        Ok(names.map(|name| OsString::from_vec(name.to_vec()).into()).collect())
    }

    pub async fn bytes(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        for variable in INHERITED {
            command.env_remove(variable);
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).arg("--literal-pathspecs").args(arguments);
        command.current_dir(&self.folder).envs(self.variables.iter().cloned());
        let what =
            format!("git {}", arguments.first().map(|first| first.as_ref().to_string_lossy()).unwrap_or_default());
        run(command, input, &what).await
    }

    /// The same checkout, with a name to commit under if the user has set none.
    pub async fn with_identity(self) -> Self {
        if self.text(&["var", "GIT_COMMITTER_IDENT"]).await.is_ok() {
            return self;
        }
        let name = "longrein";
        let address = "longrein@localhost";
        self.with("GIT_AUTHOR_NAME", name)
            .with("GIT_AUTHOR_EMAIL", address)
            .with("GIT_COMMITTER_NAME", name)
            .with("GIT_COMMITTER_EMAIL", address)
    }
}

/// Returns the command's stdout. An error quotes the end of its stderr.
pub async fn run(mut command: Command, input: &[u8], what: &str) -> Result<Vec<u8>> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = Supervised::spawn(command).with_context(|| format!("cannot run {what}"))?;
    let pipes = process.stdin.take().zip(process.stdout.take()).zip(process.stderr.take());
    let ((mut stdin, mut stdout), mut stderr) = pipes.context("the command has no pipes")?;
    let mut printed = Vec::new();
    let mut errors = Vec::new();
    let feed = async move { stdin.write_all(input).await };
    let all =
        async { tokio::join!(feed, stdout.read_to_end(&mut printed), stderr.read_to_end(&mut errors), process.wait()) };
    let (_, read, _, status) =
        tokio::time::timeout(TIMEOUT, all).await.with_context(|| format!("{what} did not end in ten minutes"))?;
    read?;
    let errors = String::from_utf8_lossy(if errors.is_empty() { &printed } else { &errors });
    ensure!(status?.success(), "{what} failed: {}", text::sanitize(text::tail(errors.trim(), 2_000)));
    Ok(printed)
}
