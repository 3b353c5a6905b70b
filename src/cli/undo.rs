//! `undo` and `redo`.

use clap::ValueHint;

use super::{Outcome, opening, print};
use crate::config::Config;
use crate::protocol::{ChangeKind, Restore, RestoredFile};
use crate::sys::{paths, text};
use crate::workspace::Checkpoints;

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Show what would change, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,

    /// Leave this file as it is. Repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    leave_out: Vec<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(config: &Config, restore: &Restore, flags: &Flags) -> Outcome {
    let places = &config.places;
    let checkpoints = Checkpoints::open(config, &places.root, &opening::latest(config)?);
    let mut plan = checkpoints.plan(restore)?;
    let mut leave_out = Vec::new();
    for written in &flags.leave_out {
        // Listings name files from the root, and a shell completes them from the working directory.
        let names = [paths::shown(&places.absolute(written), &places.root), written.clone()];
        let name = names.into_iter().find(|name| plan.files.iter().any(|file| file.diff.path == *name));
        let unknown = || anyhow::anyhow!("{written} is not among the files to restore; --dry-run lists them");
        leave_out.push(name.ok_or_else(|| super::Failure::Usage(unknown()))?);
    }
    plan.files.retain(|file| !leave_out.contains(&file.diff.path));
    let blocked = plan.files.iter().any(|file| file.conflict.is_some());
    let applied = !blocked && !flags.dry_run;
    if applied {
        plan = checkpoints.restore(restore, &leave_out)?;
    }
    if flags.json {
        let file = |RestoredFile { diff, uncertain, conflict }: &RestoredFile| {
            serde_json::json!({
                "path": diff.path, "kind": diff.kind, "added": diff.added, "removed": diff.removed,
                "uncertain": uncertain, "conflict": conflict,
            })
        };
        let files: Vec<_> = plan.files.iter().map(file).collect();
        print::json(&serde_json::json!({ "applied": applied, "files": files, "not_covered": plan.not_covered }))?;
        return Ok(blocked.into());
    }
    print::table(&plan.files.iter().map(|file| row(file, applied)).collect::<Vec<_>>())?;
    for gap in &plan.not_covered {
        print::line(&format!("Not recorded, and so left as it is: {gap}"))?;
    }
    if blocked {
        let conflicts = plan.files.iter().filter(|file| file.conflict.is_some());
        let names: Vec<&str> = conflicts.map(|file| file.diff.path.as_str()).take(5).collect();
        let advice = "nothing was changed. To restore the rest, add --leave-out FILE";
        return Err(anyhow::anyhow!("cannot restore {}, so {advice}", names.join(", ")).into());
    }
    let files = text::counted(plan.files.len(), "file");
    print::line(&match restore {
        _ if !applied => format!("{files} would change."),
        Restore::Redo => format!("Redid the changes to {files}."),
        _ => format!("Undid the changes to {files}. `longrein redo` brings them back."),
    })?;
    Ok(0)
}

fn row(RestoredFile { diff, uncertain, conflict }: &RestoredFile, applied: bool) -> [String; 3] {
    let (done, planned) = match diff.kind {
        _ if conflict.is_some() => ("conflict", "conflict"),
        ChangeKind::Created => ("created", "create"),
        ChangeKind::Modified => ("changed", "change"),
        ChangeKind::Deleted => ("removed", "remove"),
    };
    let counts = (diff.added + diff.removed > 0).then(|| format!("+{} -{}", diff.added, diff.removed));
    let doubt = uncertain.then(|| "changed while a command ran".to_owned());
    let details = || counts.into_iter().chain(diff.notes.clone()).chain(doubt).collect::<Vec<_>>().join("; ");
    let verb = if applied { done } else { planned };
    [verb.to_owned(), text::reveal(&diff.path).into_owned(), conflict.clone().unwrap_or_else(details)]
}
