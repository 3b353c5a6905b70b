//! The `longrein` program, which does all the work.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// Runs the dashboard until its input closes, which it also does if the window is killed.
const SERVE: &str = r#""$0" dashboard & exec >/dev/null 2>&1; read -r _; kill $!"#;

/// It is stopped when this is dropped.
pub struct Dashboard {
    _server: Child,
    address: String,
}

impl Dashboard {
    pub fn start() -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SERVE]).arg(program()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server = shell.spawn()?;
        let mut address = String::new();
        BufReader::new(server.stdout.take().context("it has no output")?).read_line(&mut address)?;
        if address.is_empty() {
            let mut cause = String::new();
            server.stderr.take().context("it has no output")?.read_to_string(&mut cause)?;
            bail!("longrein did not start. It must be beside this program, or on the PATH.\n\n{cause}");
        }
        Ok(Self { _server: server, address: address.trim().to_owned() })
    }

    pub fn address(&self, session: Option<&str>) -> String {
        format!("{}{}", self.address, session.map(|id| format!("#/live/{id}")).unwrap_or_default())
    }
}

/// Returns its id.
pub fn start_session(folder: &Path) -> Result<String> {
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let output = Command::new(program()).arg("--bg").current_dir(folder).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// A launcher's `PATH` often lacks the folder that both were installed in.
fn program() -> PathBuf {
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name("longrein")).filter(|path| path.is_file());
    beside.unwrap_or("longrein".into())
}
