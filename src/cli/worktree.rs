//! `--worktree`: running the whole session in one.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::args::Args;
use super::print;
use crate::config::Config;
use crate::host::Project;
use crate::policy::Policy;
use crate::worktree::{Worktree, Worktrees};

/// Points `config.paths` at the worktree that the flags ask for, if any.
pub async fn enter(args: &Args, config: &mut Config) -> Result<Option<Worktree>> {
    let Some(name) = &args.worktree else { return Ok(None) };
    let name = name.clone().unwrap_or_else(|| format!("session-{:06x}", fastrand::u32(..1 << 24)));
    let policy = Policy::new(config)?;
    let worktree = Worktrees::new(config, Arc::new(move |path: &Path| policy.hides(path))).open(&name).await?;
    config.paths = worktree.paths();
    Ok(Some(worktree))
}

pub async fn leave(project: &Project) {
    for kept in project
        .sandbox_notices()
        .into_iter()
        .chain(project.unmerged_work_notices())
        .chain(project.leave_worktree().await)
    {
        print::warning(&kept);
    }
}
