//! `longrein devices`.

use anyhow::anyhow;
use serde_json::json;

use super::{CliResult, Failure, print};
use crate::config::Paths;
use crate::dashboard::{Device, Devices};
use crate::sys::text::head;

#[derive(Debug, clap::Subcommand)]
pub enum DevicesCommand {
    /// Take all access from a device, at once
    Revoke {
        /// Its name
        name: String,
    },
}

pub fn run(paths: &Paths, command: Option<&DevicesCommand>, json: bool) -> CliResult {
    let devices = Devices::of(paths);
    if let Some(DevicesCommand::Revoke { name }) = command {
        if !devices.revoke(name)? {
            return Err(Failure::Usage(anyhow!("no device is called {name}; `longrein devices` lists them")));
        }
        print::line(&format!("Revoked {name}."))?;
        return Ok(0);
    }
    let all = devices.list()?;
    if json {
        let entry =
            |it: &Device| json!({ "name": it.name, "session": it.session, "access": it.access, "paired": it.paired });
        print::json(&all.iter().map(entry).collect::<Vec<_>>())?;
    } else if all.is_empty() {
        print::line("No device is paired. Type /remote in a session.")?;
    } else {
        let row = |it: Device| {
            let session = format!("session {}", head(it.session.as_str(), 8));
            [it.name, it.paired.strftime("%Y-%m-%d").to_string(), session, it.access.words().to_owned()]
        };
        print::table(&all.into_iter().map(row).collect::<Vec<_>>())?;
    }
    Ok(0)
}
