//! What a shell is given before its command, and what is kept of it afterwards.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::Bash;
use super::denials::DenialHandler;
use super::execution::{CommandRequest, Execution};
use super::exports::Exports;
use super::outside::{OutsideRuns, RelayServer};
use crate::policy::{LoginParts, Permit, Placement};
use crate::protocol::Confinement;
use crate::sandbox::{Access, ShellEnd};
use crate::sys::text::shell_quoted;
use crate::sys::{blocking, lock};

/// With the exports it must fit in one variable.
const MAX_ENV_FILE_BYTES: usize = 48 << 10;

#[derive(Clone)]
pub struct Setup {
    /// The script that `SessionStart` hooks wrote, quoted as one word, or why it is left out.
    env_file: Result<String, String>,
    exports: Arc<Mutex<Exports>>,
    is_users: bool,
    is_confined: bool,
    logins: LoginParts,
    server: Option<Arc<RelayServer>>,
}

impl Bash {
    /// A try run has no permit.
    pub(super) async fn setup(
        &self,
        permit: Option<&Permit>,
        request: &CommandRequest,
        denials: &Arc<DenialHandler>,
    ) -> Setup {
        let is_users = permit.is_some_and(|permit| permit.placement() == Placement::User);
        let is_confined = self.runner.confinement() != Confinement::None;
        let logins = permit.map(|permit| permit.logins().clone()).unwrap_or_default();
        let server = RelayServer::new(&logins, &self.policy, &request.paths, &*self.runner, denials);
        // Without a sandbox there is nothing to keep apart.
        let exports = if is_users && is_confined { self.users_exports.clone() } else { self.exports.clone() };
        let path = self.env_file.clone();
        let env_file = if path.exists() { blocking(move || read_env_file(&path)).await } else { Ok(String::new()) };
        Setup { env_file, exports, is_users, is_confined, logins, server }
    }
}

fn read_env_file(path: &Path) -> Result<String, String> {
    let quoted = match std::fs::read(path) {
        Ok(bytes) if bytes.is_empty() => return Ok(String::new()),
        Ok(bytes) => shell_quoted(&String::from_utf8_lossy(&bytes).replace('\0', "")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
        Err(error) => return Err(format!("CLAUDE_ENV_FILE was not applied: {error}.")),
    };
    if quoted.len() > MAX_ENV_FILE_BYTES {
        return Err(format!(
            "CLAUDE_ENV_FILE was not applied, since it is longer than {} KiB.",
            MAX_ENV_FILE_BYTES >> 10
        ));
    }
    Ok(quoted)
}

impl Setup {
    /// The script that a shell runs first, and its end of the relay if a part of the command may run outside.
    pub fn script(&self, access: Access) -> Result<(String, Option<ShellEnd>)> {
        let server = self.server.as_ref().filter(|_| access != Access::Unconfined);
        let relay = server.map(RelayServer::listen).transpose()?;
        let mut script = relay.as_ref().map(|relay| relay.opening.clone()).unwrap_or_default();
        // It may well source a file of the project, which commands can change.
        if let Some(env_file) = self.env_file.as_ref().ok().filter(|it| !it.is_empty() && !self.is_outside(access)) {
            script += &format!("eval {env_file} </dev/null; set +aeux\n");
        }
        if self.has_exports(access) {
            script += "_variables '<'\n";
            script += &lock(&self.exports).script();
        }
        script.extend(relay.as_ref().map(|relay| relay.closing.as_str()));
        Ok((script, relay))
    }

    pub fn outside_runs(&self) -> OutsideRuns {
        self.server.as_ref().map(|server| server.runs()).unwrap_or_default()
    }

    fn is_outside(&self, access: Access) -> bool {
        self.is_confined && access == Access::Unconfined
    }

    fn has_exports(&self, access: Access) -> bool {
        self.is_users || !self.is_outside(access)
    }
}

impl Execution {
    /// Keeps the variables of a command that has ended, and returns what the model should know of its set-up.
    pub fn keep_variables(&self) -> Vec<String> {
        let Setup { env_file, exports, logins, server, is_confined, .. } = &self.setup;
        let mut notes: Vec<String> = env_file.clone().err().into_iter().collect();
        let mut exports = lock(exports);
        if !self.setup.has_exports(self.access) && !exports.names().is_empty() {
            let names = exports.names().join(", ");
            notes
                .push(format!("Outside the sandbox it had none of the changes that earlier commands made to {names}."));
        }
        if let Some((before, after)) = self.variables() {
            let mut updated = exports.clone();
            notes.extend(updated.update(before, after, *is_confined && self.access != Access::Unconfined));
            if self.access != Access::TryRun {
                *exports = updated;
            } else if updated != *exports {
                notes.push("It was only tried, so its variables do not last.".to_owned());
            }
        }
        if self.access == Access::Unconfined {
            return notes;
        }
        notes.extend(logins.withheld.clone());
        if logins.has_parts_outside() && server.is_none() {
            notes.push(
                "It all ran in the sandbox: the program is not installed beyond the reach of commands.".to_owned(),
            );
        } else if self.setup.outside_runs().has_started && !logins.dropped.is_empty() {
            notes.push(format!("The part that ran outside the sandbox did not get {}.", logins.dropped.join(", ")));
        }
        notes
    }
}
