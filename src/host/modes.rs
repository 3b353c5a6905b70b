//! Which permission modes work in a project, and which one the interface starts in.

use anyhow::{Result, bail};

use super::project::Project;
use crate::protocol::{Confinement, Mode};

const CLASS_DEFAULTS: [&str; 3] = ["permissions.read", "permissions.write", "permissions.exec"];

impl Project {
    /// The mode that `mode` stands for here. The error says what it lacks.
    pub fn usable_mode(&self, mode: Mode) -> Result<Mode> {
        let has_full_sandbox = self.runner.confinement() == Confinement::Full;
        match mode {
            Mode::BypassPermissions if self.config.managed.forbids_bypass => {
                bail!("the managed settings forbid the bypassPermissions mode. Use auto instead")
            }
            Mode::Auto if has_full_sandbox => Ok(Mode::Sandboxed),
            Mode::Auto => Ok(Mode::AcceptEdits),
            Mode::Sandboxed | Mode::Review if !has_full_sandbox => bail!(
                "the {} mode needs the full sandbox, which is not in force; `longrein doctor` says why. Use {} instead",
                mode.name(),
                if mode == Mode::Review { "default" } else { "acceptEdits" }
            ),
            Mode::Review if !self.config.settings.checkpoints.enabled => {
                bail!("the review mode needs checkpoints to take changes back. Set checkpoints.enabled = true")
            }
            _ => Ok(mode),
        }
    }

    /// The modes that the user can step through. One that never prompts is included only if configured.
    pub fn offered_modes(&self) -> Vec<Mode> {
        let offered = |mode: &Mode| match mode {
            Mode::Default | Mode::AcceptEdits | Mode::Plan => true,
            Mode::Review | Mode::Sandboxed => self.usable_mode(*mode).is_ok(),
            Mode::Auto => false,
            Mode::DontAsk | Mode::BypassPermissions => self.config.settings.permissions.mode == Some(*mode),
        };
        Mode::ALL.into_iter().filter(offered).collect()
    }

    /// The mode that the interface starts in when none is set.
    pub fn interface_mode(&self) -> Mode {
        let has_class_default = CLASS_DEFAULTS.iter().any(|key| self.config.is_set(key));
        // Checkpoints cover only a part of a home folder.
        let holds_home = self.config.paths.workspace().any(|folder| self.config.paths.home.starts_with(folder));
        self.usable_mode(Mode::Review).ok().filter(|_| !has_class_default && !holds_home).unwrap_or_default()
    }
}
