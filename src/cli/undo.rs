//! `undo` and `redo`.

use anyhow::Context;
use clap::ValueHint;

use super::{CliResult, print, session_target};
use crate::config::Config;
use crate::protocol::{AgentId, ChangeKind, Record, Restore, RestorePlan, RestoredFile, Seq, SessionId, Source};
use crate::session::Sessions;
use crate::sys::{paths, text};
use crate::workspace::{Checkpoints, DISCARD_NOTE};

const PROMPT_CHARS: usize = 60;

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Show what would change, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,

    /// Leave this file as it is. Repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    leave_out: Vec<String>,

    /// Also restore the files that are left out by default, such as those that a background job changed
    #[arg(long)]
    all: bool,

    /// Take the last session that ran in this worktree
    #[arg(short, long, value_name = "NAME")]
    worktree: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
pub struct UndoFlags {
    /// If the last turn changed nothing that can be undone, undo the last one that did
    #[arg(long)]
    earlier: bool,

    /// Also take back what the turn did to git: commits, branches, the index and deleted objects
    #[arg(long)]
    git: bool,

    #[command(flatten)]
    shared: Flags,
}

pub fn undo(config: &Config, flags: &UndoFlags) -> CliResult {
    let restore = if flags.git { Restore::UndoWithGit } else { Restore::Undo };
    run(config, &restore, &flags.shared, flags.earlier)
}

pub fn redo(config: &Config, flags: &Flags) -> CliResult {
    run(config, &Restore::Redo, flags, false)
}

fn run(config: &Config, restore: &Restore, flags: &Flags, may_go_earlier: bool) -> CliResult {
    let config = &in_worktree(config, flags.worktree.as_deref())?;
    let paths = &config.paths;
    let session = session_for(config, restore)?;
    let checkpoints = Checkpoints::open(config, &paths.root, &session);
    let prompts = prompts(config, &session);
    // An undo passes over a turn in which only jobs or other sessions changed files.
    let last_turn = prompts.last().map(|(turn, _)| Restore::Since { turn: *turn });
    let has_files = |restore: &Restore| checkpoints.plan(restore).is_ok_and(|plan| !plan.files.is_empty());
    let last_turn = last_turn.filter(|since| flags.all && *restore == Restore::Undo && has_files(since));
    let restore = last_turn.as_ref().unwrap_or(restore);
    let mut plan = checkpoints.plan(restore)?;
    while may_go_earlier && !flags.dry_run && is_unrecorded(&plan) {
        // This changes no file, and marks the turn as undone.
        checkpoints.restore(restore, &[])?;
        plan = checkpoints.plan(restore)?;
    }
    let prompt = prompts.iter().rfind(|(turn, _)| Some(*turn) <= plan.turn).map(|(_, prompt)| prompt.as_str());
    let turn = prompt.map_or_else(|| "the last turn".to_owned(), |prompt| format!("the turn \"{prompt}\""));
    // There is no preview here, and a script that undoes a failed run must not lose the good one before it.
    if let Some((last, last_prompt)) = prompts.last()
        && plan.turn.is_some_and(|turn| turn < *last)
        && !may_go_earlier
        && checkpoints.undone_turns()?.last() < Some(last)
    {
        let files = text::counted(plan.files.len(), "file");
        let gaps: String = plan.not_covered.iter().map(|gap| format!("\nNot recorded: {gap}")).collect();
        return Err(anyhow::anyhow!(
            "there is nothing to undo in the last turn, \"{last_prompt}\". `longrein undo --earlier` takes back {turn}, which \
             changed {files}.{gaps}"
        )
        .into());
    }
    let cannot_be_undone = is_unrecorded(&plan);
    let mut leave_out = Vec::new();
    for written in &flags.leave_out {
        // Listings name files from the root, and a shell completes them from the working directory.
        let names = [paths::shown(&paths.absolute(written), &paths.root), written.clone()];
        let name = names.into_iter().find(|name| plan.files.iter().any(|file| file.diff.path == *name));
        let unknown = || anyhow::anyhow!("{written} is not among the files to restore; --dry-run lists them");
        leave_out.push(name.ok_or_else(|| super::Failure::Usage(unknown()))?);
    }
    plan.files.retain(|file| !leave_out.contains(&file.diff.path));
    let unselected: Vec<_> = plan.files.extract_if(.., |file| file.unselected.is_some() && !flags.all).collect();
    leave_out.extend(unselected.iter().map(|file| file.diff.path.clone()));
    let blocked = plan.files.iter().any(|file| file.conflict.is_some());
    let is_all_left_out = plan.files.is_empty() && !unselected.is_empty();
    let fails = blocked || is_all_left_out || cannot_be_undone;
    let applied = !fails && !flags.dry_run;
    if applied {
        // Its hunks may be large, and the restore works them out again.
        drop(plan);
        plan = checkpoints.restore(restore, &leave_out)?;
    }
    if flags.json {
        print::json(&as_json(&plan, &unselected, prompt, applied))?;
        return Ok(fails.into());
    }
    print::table(&plan.files.iter().map(|file| row(file, applied)).collect::<Vec<_>>())?;
    for file in &unselected {
        let why = file.unselected.as_deref().unwrap_or_default();
        print::line(&format!("Left as it is: {}: {why}", text::reveal(&file.diff.path)))?;
    }
    for gap in &plan.not_covered {
        print::line(&format!("Not recorded, and so left as it is: {gap}"))?;
    }
    if cannot_be_undone {
        let advice = "`longrein undo --earlier` passes over it";
        return Err(anyhow::anyhow!("nothing could be undone in {turn}. {advice}").into());
    }
    if is_all_left_out {
        let branch = plan.other_branch.map(|warning| format!(" {warning}")).unwrap_or_default();
        return Err(anyhow::anyhow!("nothing was changed.{branch} To restore these files anyway, add --all").into());
    }
    if blocked {
        let conflicts = plan.files.iter().filter(|file| file.conflict.is_some());
        let names: Vec<&str> = conflicts.map(|file| file.diff.path.as_str()).take(5).collect();
        let advice = "nothing was changed. To restore the rest, add --leave-out FILE";
        return Err(anyhow::anyhow!("cannot restore {}, so {advice}", names.join(", ")).into());
    }
    let files = text::counted(plan.files.len(), "file");
    let discarded = plan.files.iter().filter(|file| file.diff.notes.iter().any(|note| note == DISCARD_NOTE));
    let discarded = discarded.count();
    print::line(&match restore {
        Restore::Redo if applied => format!("Redid the changes to {files}."),
        Restore::Redo => format!("{files} would change."),
        _ if applied && plan.files.is_empty() => format!("No file was changed, and {turn} now counts as undone."),
        _ if applied && discarded > 0 => format!("Undid {turn} in {files}. What filled the disk is gone for good."),
        _ if applied => format!("Undid {turn} in {files}. `longrein redo` brings the changes back."),
        _ => format!("{files} would change, to undo {turn}."),
    })?;
    Ok(0)
}

/// Whether the turn changed only what cannot be restored. A killed undo that wrote its last file has no files either.
fn is_unrecorded(plan: &RestorePlan) -> bool {
    plan.turn.is_some() && plan.files.is_empty() && !plan.not_covered.is_empty()
}

/// The settings as a session in the worktree `name` had them.
fn in_worktree(config: &Config, name: Option<&str>) -> anyhow::Result<Config> {
    let mut config = config.clone();
    let Some(name) = name else { return Ok(config) };
    let root = config.paths.project.join("worktrees").join(name);
    let last = Sessions::of(&config.paths.project).list().find(|session| session.cwd.starts_with(&root));
    let gone = || format!("there is no worktree {name} with a session; `git worktree list` shows them");
    config.paths.cwd = last.filter(|_| root.is_dir()).with_context(gone)?.cwd;
    config.paths.root = root;
    Ok(config)
}

/// The folder's last. For a redo, the last that has anything to redo, so that a new session puts nothing out of reach.
fn session_for(config: &Config, restore: &Restore) -> anyhow::Result<SessionId> {
    let paths = &config.paths;
    let sessions = Sessions::of(&paths.project);
    let mut here = sessions.list().filter(|session| session.cwd == paths.cwd).map(|session| session.id);
    let can_redo = |session: &SessionId| Checkpoints::open(config, &paths.root, session).can_redo();
    (*restore == Restore::Redo)
        .then(|| here.find(can_redo))
        .flatten()
        .map_or_else(|| session_target::latest(config), Ok)
}

/// The turns that the user began, each with the start of its prompt. A damaged log gives those before the damage.
fn prompts(config: &Config, session: &SessionId) -> Vec<(Seq, String)> {
    let log = Sessions::of(&config.paths.project).find(session).and_then(|folder| folder.entries(&AgentId::lead()));
    let mut prompts = Vec::new();
    let mut turn = None;
    for entry in log.into_iter().flatten().map_while(Result::ok) {
        match entry.record {
            Record::TurnStarted => turn = Some(entry.seq),
            Record::Input { input, .. } if input.source == Source::User => {
                prompts.extend(turn.take().map(|turn| (turn, text::one_line(&input.text, PROMPT_CHARS))));
            }
            _ => {}
        }
    }
    prompts
}

fn as_json(plan: &RestorePlan, unselected: &[RestoredFile], prompt: Option<&str>, applied: bool) -> serde_json::Value {
    let file = |RestoredFile { diff, uncertain, conflict, .. }: &RestoredFile| {
        serde_json::json!({
            "path": diff.path, "kind": diff.kind, "added": diff.added, "removed": diff.removed,
            "uncertain": uncertain, "conflict": conflict,
        })
    };
    let files: Vec<_> = plan.files.iter().map(file).collect();
    let left_out = |file: &RestoredFile| serde_json::json!({ "path": file.diff.path, "reason": file.unselected });
    serde_json::json!({
        "applied": applied, "prompt": prompt, "files": files, "not_covered": plan.not_covered,
        "left_out": unselected.iter().map(left_out).collect::<Vec<_>>(), "other_branch": plan.other_branch,
    })
}

fn row(RestoredFile { diff, uncertain, conflict, .. }: &RestoredFile, applied: bool) -> [String; 3] {
    let (done, planned) = match diff.kind {
        _ if conflict.is_some() => ("conflict", "conflict"),
        ChangeKind::Created => ("created", "create"),
        ChangeKind::Modified => ("changed", "change"),
        ChangeKind::Deleted => ("removed", "remove"),
    };
    let counts = (diff.added + diff.removed > 0).then(|| format!("+{} -{}", diff.added, diff.removed));
    let caveat = uncertain.then(|| "changed while a command ran".to_owned());
    let details = || counts.into_iter().chain(diff.notes.clone()).chain(caveat).collect::<Vec<_>>().join("; ");
    let verb = if applied { done } else { planned };
    [verb.to_owned(), text::reveal(&diff.path).into_owned(), conflict.clone().unwrap_or_else(details)]
}
