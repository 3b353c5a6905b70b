//! The `longrein` program, which does all the work.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

const MISSING: &str = "longrein is neither beside this program nor on the PATH. Install it first";

/// It is stopped when this is dropped.
pub struct Dashboard {
    server: Child,
    address: String,
}

impl Dashboard {
    pub fn start() -> Result<Self> {
        let mut server =
            program().arg("dashboard").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context(MISSING)?;
        let mut address = String::new();
        BufReader::new(server.stdout.take().context("it has no output")?).read_line(&mut address)?;
        if address.is_empty() {
            let mut cause = String::new();
            server.stderr.take().context("it has no output")?.read_to_string(&mut cause)?;
            server.wait()?;
            bail!(cause);
        }
        Ok(Self { server, address: address.trim().to_owned() })
    }

    pub fn address(&self, session: Option<&str>) -> String {
        format!("{}{}", self.address, session.map(|id| format!("#/live/{id}")).unwrap_or_default())
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// Returns its id.
pub fn start_session(folder: &Path) -> Result<String> {
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let output = program().arg("--bg").current_dir(folder).output().context(MISSING)?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// A launcher's `PATH` often lacks the folder that both were installed in.
fn program() -> Command {
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name("longrein")).filter(|path| path.is_file());
    let mut command = Command::new(beside.unwrap_or("longrein".into()));
    command.stdin(Stdio::null());
    command
}
