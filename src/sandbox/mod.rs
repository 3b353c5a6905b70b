//! Where commands run: directly, in the operating system's sandbox, or in a container.

mod direct;
mod runner;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

pub use runner::*;

use crate::config::Config;

/// What no command may see.
#[derive(Clone)]
pub struct Limits {
    /// Files and folders outside the workspace.
    pub hidden: Vec<PathBuf>,
    /// Whether a path inside the workspace is hidden, by its name alone.
    pub hides: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
    pub key_variables: Vec<String>,
}

/// The runner that the settings choose. Whatever it needs is started with its first command.
pub fn runner(config: &Config, limits: Limits) -> Result<Arc<dyn Runner>> {
    Ok(Arc::new(direct::Direct::new(config, &limits, "it is still being built")))
}

/// The exit code, if this process was started as the sandbox's helper and has done that job.
pub fn helper_main() -> Option<ExitCode> {
    None
}
