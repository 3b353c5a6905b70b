//! Looking back at recorded changes, and taking them back.

use serde::{Deserialize, Serialize};

use super::{FileDiff, Seq};

/// Which recorded changes to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum DiffScope {
    /// The last turn that changed anything.
    Turn,
    Session,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Restore {
    /// Takes back the last turn that changed anything and is not undone yet.
    Undo,
    /// The same, with what the turn did to git's branches, index and objects.
    UndoWithGit,
    /// Takes back the last restore.
    Redo,
    /// Takes back this turn and all later ones.
    Since { turn: Seq },
    /// Takes back one file as it was shown, or one of its hunks. Refused if it no longer looks like that.
    Part { extent: DiffScope, shown: FileDiff, hunk: Option<usize> },
}

/// What a [`Restore`] would do, or did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RestorePlan {
    /// The earliest turn that it takes back. A redo, and the revert of a part, have none.
    pub turn: Option<Seq>,
    pub files: Vec<RestoredFile>,
    /// Changes that were not recorded, and so stay, each with its reason.
    pub not_covered: Vec<String>,
    /// Says that the changes belong to another branch than the one that is checked out.
    pub other_branch: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RestoredFile {
    /// From the file as it is to the file as it will be.
    pub diff: FileDiff,
    /// It changed while a command ran, so the change could be the user's own.
    pub uncertain: bool,
    /// Why it cannot be restored. While such a file is included, nothing is restored.
    pub conflict: Option<String>,
    /// Why it is left out unless the user asks for it.
    pub unselected: Option<String>,
}
