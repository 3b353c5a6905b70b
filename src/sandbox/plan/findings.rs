//! What a command ran into among the files that its plan hides or leaves out.

use std::path::{Path, PathBuf};

use super::dotenv::is_dotenv;
use super::opens::is_in_passing;
use super::{Plan, devices, git};
use crate::protocol::Grant;
use crate::sandbox::{Attempt, SandboxDenial};
use crate::sys::{lock, text};

const NPM_LOGIN_SIGNS: [&str; 3] = ["E401", "ENEEDAUTH", "ERR_PNPM_FETCH_401"];

impl Plan {
    pub fn obstacle(&self, attempt: &Attempt) -> Option<SandboxDenial> {
        let decisive = |what: String, grant| Some(SandboxDenial { what, grant, decisive: true });
        let opened = self.opened_stand_in(attempt);
        // Git only warns of this, and goes on.
        let busy: Vec<_> = attempt.output.lines().filter(|line| line.contains("resource busy")).collect();
        let is_named = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            busy.iter().any(|line| line.contains(&*name))
        };
        if let Some(path) = self.secrets.iter().find(is_named) {
            let what = format!("replacing or removing {}, which it hides. That file is as it was", self.name(path));
            return decisive(what, None);
        }
        let may_have_failed = !attempt.succeeded || attempt.command.contains(['|', ';', '\n']);
        if let Some(device) = may_have_failed.then(|| devices::missed(attempt.output, &self.devices)).flatten() {
            return decisive(format!("the device {}", device.display()), Some(Grant::Write(device)));
        }
        let lacks_token = self.redacted.iter().any(|copy| copy.name == ".npmrc");
        if may_have_failed && lacks_token && NPM_LOGIN_SIGNS.iter().any(|sign| attempt.output.contains(sign)) {
            return decisive("the token in ~/.npmrc".to_owned(), None);
        }
        opened
    }

    /// The user is asked about a file once. After a no, it is only named when a command fails.
    fn opened_stand_in(&self, attempt: &Attempt) -> Option<SandboxDenial> {
        let opened = self.take_opened();
        if is_in_passing(attempt.command, attempt.succeeded) {
            return None;
        }
        let mut opens = lock(&self.opens);
        let may_offer = |path: &&PathBuf| self.offered.contains(path) && !opens.asked.contains(*path);
        let offer = opened.iter().find(may_offer).cloned();
        let path = offer.as_ref().or(opened.first().filter(|_| !attempt.succeeded))?;
        let what = format!("a read of {}: it is hidden, so the program found it empty", self.name(path));
        let grant = self.offered.contains(path).then(|| Grant::Read(path.clone()));
        opens.asked.extend(offer.clone());
        Some(SandboxDenial { what, grant, decisive: offer.is_some() })
    }

    /// For what goes on running, about which nobody is asked.
    pub fn remarks_on_jobs(&self) -> Vec<String> {
        let remark = |path: &PathBuf| {
            let name = self.name(path);
            format!(
                "A job opened {name}, which the sandbox hides, and found it empty. To let commands read it, the user \
                 can add it to sandbox.readable, or allow it when a command in the foreground opens it."
            )
        };
        self.take_opened().iter().filter(|path| is_dotenv(path)).map(remark).collect()
    }

    /// Git compares a tracked file with the index, which is no use of it.
    fn take_opened(&self) -> Vec<PathBuf> {
        let opened = lock(&self.opens).take();
        let is_gits_look = |path: &PathBuf| opened.by_git_too && git::is_tracked(path);
        opened.files.iter().filter(|path| !is_gits_look(path)).cloned().collect()
    }

    fn name(&self, path: &Path) -> String {
        let inside = self.workspace.first().and_then(|root| path.strip_prefix(root).ok());
        text::one_line(&inside.unwrap_or(path).to_string_lossy(), 200)
    }
}
