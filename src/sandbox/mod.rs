//! Runs commands: directly, in the sandbox of Linux or macOS, or in a Docker container. Each is a [`Runner`].
//!
//! A sandboxed command goes through these steps:
//!
//! 1. `plan` works out what it may write and read, from the workspace, the secret paths and the user's `grants`.
//! 2. `os`, `seatbelt` or `docker` enforces it: other files are read-only, secrets are hidden, the network is closed.
//! 3. Outside Docker, a connection that no grant covers is held while the user is asked, and `relay` runs single
//!    programs that need a login, such as `git push`, outside the sandbox.
//! 4. When it ends, `denial` looks in its output for errors that the sandbox caused, and finds the grant to offer.
//! 5. `guard` reverts its changes to git hooks and agent settings, which would later run outside the sandbox, until
//!    the user accepts them.
//!
//! Whether a command may run at all is decided earlier, in `policy`. `docs/sandbox.md` lists the guarantees.

mod caches;
mod denial;
mod direct;
mod docker;
mod ecosystems;
mod effects;
mod grants;
mod guard;
mod net;
#[cfg(target_os = "linux")]
mod os;
mod passing;
mod plan;
mod relay;
mod runner;
mod seatbelt;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

pub use ecosystems::widen;
pub use grants::SandboxGrants;
pub use guard::{Guard, GuardToken, RevertedChange, recover, take_notices};
pub use plan::local_git_folder;
pub use relay::{Outside, Relay, ShellEnd, Stub, StubRequest, is_relay_folder};
pub use runner::*;

use crate::config::{Config, RunnerKind};
use crate::sys::env::Env;
use crate::sys::temp::TMP;

/// What no command may see.
#[derive(Clone)]
pub struct SandboxLimits {
    /// Files and folders outside the workspace.
    pub hidden: Vec<PathBuf>,
    /// Whether a path inside the workspace is hidden, by its name alone.
    pub hides: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
    /// Whether a rule of the user's denies reading a path. No grant opens it then.
    pub denies: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
    pub key_variables: Vec<String>,
}

/// The runner that the settings choose. Whatever it needs is started with its first command.
pub fn runner(config: &Config, limits: SandboxLimits) -> Result<Arc<dyn Runner>> {
    let direct = |reason: &str| Ok(Arc::new(direct::Direct::new(config, &limits, reason)) as _);
    let seatbelt = |limits| -> Result<Arc<dyn Runner>> {
        // A socket's path holds 104 bytes on macOS, and the usual TMPDIR there takes more than half of them.
        let short: Env = [("TMPDIR", TMP)].into_iter().collect();
        share_temp(config, &short, false);
        Ok(Arc::new(seatbelt::Seatbelt::new(config, limits, seatbelt::Programs::default())?))
    };
    match config.settings.sandbox.runner {
        RunnerKind::Seatbelt => seatbelt(limits),
        RunnerKind::Direct => direct("sandbox.runner is \"direct\""),
        RunnerKind::Docker => {
            share_temp(config, &config.env, true);
            Ok(Arc::new(docker::Docker::new(config, limits)?))
        }
        #[cfg(target_os = "linux")]
        kind @ (RunnerKind::Os | RunnerKind::Landlock) => match os::Backend::best(kind == RunnerKind::Os) {
            Ok(method) => {
                share_temp(config, &config.env, method.has_namespaces());
                Ok(Arc::new(os::Os::new(config, limits, method)?))
            }
            Err(reason) => direct(&reason),
        },
        #[cfg(target_os = "macos")]
        RunnerKind::Os | RunnerKind::Landlock => seatbelt(limits),
        #[cfg(not(any(target_os = "linux", target_os = "macos")))]
        RunnerKind::Os | RunnerKind::Landlock => {
            direct("there is none for this system; sandbox.runner can be \"docker\"")
        }
    }
}

/// Gives commands and the file tools a private `/tmp`, unless commands may write the machine's own.
fn share_temp(config: &Config, env: &Env, is_mounted: bool) {
    let paths = &config.paths;
    let granted = config.settings.sandbox.writable.iter().map(|written| paths.absolute(written));
    if !paths.workspace().map(Path::to_owned).chain(granted).any(|folder| Path::new(TMP).starts_with(folder)) {
        paths.temp.enable(&plan::Scratch::base(env, paths), is_mounted);
        paths.workspace().chain([&*paths.home, &*paths.data]).for_each(|folder| paths.temp.reserve(folder));
    }
}

/// The exit code, if this process was started as the sandbox's helper or as a stub, and has done that job.
pub fn helper_main() -> Option<ExitCode> {
    let helper = cfg_select! {
        target_os = "linux" => { os::helper_main() }
        _ => { None }
    };
    helper.or_else(docker::helper_main).or_else(relay::stub_main)
}
