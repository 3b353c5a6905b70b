//! Recording, for undo, what a command or a hook changes in the real files.

use super::turn_context::{TurnContext, TurnExit};
use crate::protocol::{CallId, ChangedFile, Notice, Record};
use crate::sys;
use crate::workspace::{Origin, Recorded, ReviewClaim, Watch};

/// From here until [`end_watch`], whatever changes in the workspace counts as the agent's doing.
/// `review` is the command, if the user is to review those changes.
pub async fn start_watch(cx: &TurnContext, review: Option<String>) -> Result<Watch, TurnExit> {
    let checkpoints = cx.checkpoints();
    let turn = cx.turn();
    cx.unless_interrupted(sys::blocking(move || checkpoints.watch(turn, Origin::Call, review))).await
}

/// Returns the files that changed, and their review if one is due.
pub async fn end_watch(cx: &TurnContext, watch: Watch) -> Result<(Vec<ChangedFile>, Option<ReviewClaim>), TurnExit> {
    let checkpoints = cx.checkpoints();
    let turn = cx.turn();
    let Recorded { files, warnings, review } = sys::blocking(move || checkpoints.after_command(watch, turn)).await;
    for warning in warnings {
        cx.notice(Notice::warning(warning)).await?;
    }
    Ok((files, review))
}

pub async fn log_changes(cx: &TurnContext, call: CallId, files: Vec<ChangedFile>) -> Result<(), TurnExit> {
    if !files.is_empty() {
        cx.commit(Record::Changed { call, files }).await?;
    }
    Ok(())
}
