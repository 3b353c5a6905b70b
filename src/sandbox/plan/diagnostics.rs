//! Denials and warnings about the files that a command's plan hides.

use std::path::{Path, PathBuf};

use super::dotenv::is_dotenv;
use super::opens::{copies_folders, is_incidental_read};
use super::{Plan, devices, git};
use crate::protocol::Grant;
use crate::sandbox::{CommandOutput, SandboxDenial};
use crate::sys::{lock, text};

const NPM_LOGIN_SIGNS: [&str; 3] = ["E401", "ENEEDAUTH", "ERR_PNPM_FETCH_401"];
/// How many files one warning names.
const MAX_NAMED: usize = 3;

impl Plan {
    pub fn denial(&self, attempt: &CommandOutput) -> Option<SandboxDenial> {
        let decisive = |what: String, grant| Some(SandboxDenial { what, grant, decisive: true });
        let opened = self.opened_placeholder(attempt);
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

    /// The user is asked or told about a file once. After that, it is only named when a command fails.
    fn opened_placeholder(&self, attempt: &CommandOutput) -> Option<SandboxDenial> {
        let opened = self.take_opened();
        if is_incidental_read(attempt.command, attempt.succeeded) {
            return None;
        }
        let mut opens = lock(&self.opens);
        let may_offer = |path: &&PathBuf| self.offered.contains(path) && !opens.asked.contains(*path);
        let offer = opened.iter().find(may_offer).cloned();
        let is_due = |path: &&PathBuf| !attempt.succeeded || !opens.asked.contains(*path);
        let path = offer.as_ref().or(opened.iter().find(is_due))?;
        let what = format!("a read of {}: it is hidden, so the program found it empty", self.name(path));
        let grant = self.offered.contains(path).then(|| Grant::Read(path.clone()));
        opens.asked.insert(path.clone());
        Some(SandboxDenial { what, grant, decisive: offer.is_some() })
    }

    /// The secret of the workspace that one of these error messages names.
    pub fn refused_secret(&self, errors: &[&str], attempt: &CommandOutput) -> Option<SandboxDenial> {
        let is_named = |path: &&PathBuf| {
            let words =
                errors.iter().flat_map(|line| line.split(|c: char| c.is_whitespace() || "'\"`‘’():,".contains(c)));
            words
                .map(Path::new)
                .any(|word| word.file_name().is_some() && path.ends_with(word.strip_prefix(".").unwrap_or(word)))
        };
        let path = self.refused.iter().find(is_named)?;
        let grant = self.offered.contains(path).then(|| Grant::Read(path.clone()));
        let decisive = grant.is_some() && !is_incidental_read(attempt.command, attempt.succeeded);
        Some(SandboxDenial { what: format!("access to {}, which it hides", self.name(path)), grant, decisive })
    }

    /// Many programs pass over a `.env` file that they cannot open, so each is named once, at the first that may have.
    pub fn refused_dotenv_warning(&self, command: &str) -> Option<String> {
        if is_incidental_read(command, false) {
            return None;
        }
        let is_new = |path: &&PathBuf| lock(&self.opens).asked.insert((*path).clone());
        Some(format!(
            "The sandbox hides {}, and a program that cannot open such a file may go on without a word. \
             The user can let commands read it with /sandbox or sandbox.readable.",
            self.names(&self.offered.iter().filter(is_new).cloned().collect::<Vec<_>>())?
        ))
    }

    /// For the user and the model. Call it before [`Self::denial`], which forgets what was opened.
    pub fn take_warnings(&mut self, has_ended: bool) -> Vec<String> {
        let mut warnings = std::mem::take(&mut self.warnings);
        if has_ended {
            warnings.extend(self.copy_warning());
            warnings.extend(self.git_warning());
        } else {
            warnings.extend(self.job_warnings());
        }
        warnings
    }

    fn copy_warning(&self) -> Option<String> {
        if !copies_folders(&self.command) {
            return None;
        }
        let opened: Vec<_> = lock(&self.opens).peek().files.iter().cloned().collect();
        Some(format!(
            "The sandbox hides {}: a copy or archive that this command made has a comment in place of the content. \
             For a true copy, run it outside the sandbox, with `!` or dangerouslyDisableSandbox.",
            self.names(&opened)?
        ))
    }

    /// A file is named once, and again whenever `git add` would have taken it.
    fn git_warning(&self) -> Option<String> {
        let added = git::arguments_of(&self.command, "add").concat();
        let is_added = |path: &Path| {
            let is_wide = |word: &str| ["-A", "--all", ".", "./", "..", ":/"].contains(&word) || word.contains('*');
            let is_above = |word: &str| path.ancestors().any(|folder| folder.ends_with(word.trim_start_matches("./")));
            added.iter().any(|word| is_wide(word) || is_above(word))
        };
        let is_new = |path: &Path| lock(&self.opens).named_as_left_out.insert(path.to_owned());
        let due: Vec<_> = self.left_out.iter().filter(|path| is_new(path) || is_added(path)).cloned().collect();
        Some(format!(
            "The sandbox hides {}, which git therefore does not list, add or commit. To commit such a file, the user can \
             run `!git add` on it or list it in permissions.secret_exceptions. A real secret belongs in .gitignore.",
            self.names(&due)?
        ))
    }

    /// The warnings for background jobs, which get no prompt.
    pub(super) fn job_warnings(&self) -> Vec<String> {
        let warning = |path: &PathBuf| {
            let name = self.name(path);
            format!(
                "A job opened {name}, which the sandbox hides, and found it empty. To let commands read it, the user \
                 can add it to sandbox.readable, or allow it when a command in the foreground opens it."
            )
        };
        self.take_opened().iter().filter(|path| is_dotenv(path)).map(warning).collect()
    }

    /// The hidden files that were opened, without folders and without tracked files that git only compared with the
    /// index.
    fn take_opened(&self) -> Vec<PathBuf> {
        let opened = lock(&self.opens).take();
        let is_git_status_read = |path: &PathBuf| opened.by_git_too && git::is_tracked(path);
        opened.files.iter().filter(|path| !path.is_dir() && !is_git_status_read(path)).cloned().collect()
    }

    /// `None` if there are none.
    fn names(&self, paths: &[PathBuf]) -> Option<String> {
        let named: Vec<_> = paths.iter().take(MAX_NAMED).map(|path| self.name(path)).collect();
        let more =
            if paths.len() > MAX_NAMED { format!(" and {} more", paths.len() - MAX_NAMED) } else { String::new() };
        (!named.is_empty()).then(|| named.join(", ") + &more)
    }

    fn name(&self, path: &Path) -> String {
        let inside = self.workspace.first().and_then(|root| path.strip_prefix(root).ok());
        text::one_line(&inside.unwrap_or(path).to_string_lossy(), 200)
    }
}
