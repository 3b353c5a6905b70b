//! Recording, for undo, what a command or a hook changes in the real files.

use super::turn_context::{TurnContext, TurnExit};
use crate::protocol::{CallId, ChangedFile, Notice, Record, SeenFile};
use crate::sys;
use crate::workspace::{Origin, Recorded, SeenWatch, Watch};

const MAX_NAMED_FILES: usize = 20;

/// From here until [`end_watch`], whatever changes in the workspace counts as the agent's doing.
/// `review` is the command, if the user is to review those changes.
pub async fn start_watch(cx: &TurnContext, review: Option<String>) -> Result<Watch, TurnExit> {
    let checkpoints = cx.checkpoints();
    let turn = cx.turn();
    cx.unless_interrupted(sys::blocking(move || checkpoints.watch(turn, Origin::Call, review))).await
}

pub async fn end_watch(cx: &TurnContext, watch: Watch) -> Result<Recorded, TurnExit> {
    let checkpoints = cx.checkpoints();
    let turn = cx.turn();
    let mut recorded = sys::blocking(move || checkpoints.after_command(watch, turn)).await;
    for warning in recorded.warnings.drain(..) {
        cx.notice(Notice::warning(warning)).await?;
    }
    Ok(recorded)
}

pub async fn log_changes(cx: &TurnContext, call: CallId, files: Vec<ChangedFile>) -> Result<(), TurnExit> {
    if !files.is_empty() {
        cx.commit(Record::Changed { call, files }).await?;
    }
    Ok(())
}

/// The files that the model knew and that have changed, as it now knows them, and a note that says so.
pub async fn changed_known_files(cx: &TurnContext, watch: SeenWatch, when: &str) -> Option<(Vec<SeenFile>, String)> {
    let (removed, changed) = sys::blocking(|| (watch.removed(), watch.finish())).await;
    let paths = cx.paths();
    let names = changed.iter().map(|seen| sys::paths::shown(&seen.path, &paths.cwd));
    let names = names.chain(removed.iter().map(|path| format!("{} (removed)", sys::paths::shown(path, &paths.cwd))));
    let names = Some(sys::text::listed(names, MAX_NAMED_FILES)).filter(|names| !names.is_empty())?;
    Some((changed, format!("Changed {when}, and so no longer as you read it: {names}.")))
}
