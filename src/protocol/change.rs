//! Changes to files: exact, as [`FileChange`], and readable, as [`FileDiff`].

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// A change that has not been written yet. Edits, tried commands and merges all take this form, so that they share
/// one review and one writer.
#[derive(Clone, Debug, PartialEq)]
pub struct FileChange<C = Arc<[u8]>> {
    /// Absolute, and not through a link.
    pub path: PathBuf,
    pub before: Node<C>,
    pub after: Node<C>,
    /// Taken whole or not at all, even if it is text. Changes that name the same group go together.
    pub group: Option<String>,
}

/// What a command changed on an overlay.
#[derive(Debug, Default)]
pub struct TriedChanges {
    pub changes: Vec<FileChange>,
    /// The modification time of each file that it wrote or touched.
    pub times: Vec<(PathBuf, SystemTime)>,
}

/// What is at a path. `C` holds the bytes of a file.
#[derive(Clone, Debug, PartialEq)]
pub enum Node<C = Arc<[u8]>> {
    Absent,
    File { bytes: C, mode: u32 },
    Link { target: PathBuf },
    Folder { mode: u32 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FileDiff {
    /// Relative to the workspace if inside it, otherwise absolute.
    pub path: String,
    pub kind: ChangeKind,
    /// What hunks cannot show: "mode 644 → 755", "binary, 3 KB", "link to x".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Without hunks, the change is taken whole or not at all.
    pub hunks: Vec<Hunk>,
    pub added: usize,
    pub removed: usize,
    /// What a language server finds wrong after the change, and did not before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Hunk {
    /// The numbers, from 1, that the first old and the first new line have.
    pub old_start: usize,
    pub new_start: usize,
    /// Shared, since the review, the log and each pane hold the same diff.
    pub lines: Arc<[DiffLine]>,
    #[serde(skip)]
    pub preceding: HunkContext,
}

/// The text before a hunk, from which a highlighter learns whether the hunk starts inside a string or a comment.
/// It is not stored, and no part of the change: any two are equal.
#[derive(Clone, Debug, Default)]
pub struct HunkContext {
    /// Each is a range of a text that the hunks of a file share.
    pub old: (Arc<str>, Range<usize>),
    pub new: (Arc<str>, Range<usize>),
}

impl HunkContext {
    pub fn bytes(&self) -> usize {
        self.old.1.len() + self.new.1.len()
    }
}

impl PartialEq for HunkContext {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DiffLine {
    pub kind: LineKind,
    /// Decoded, with its line ending if it has one. Not sanitised.
    pub text: Box<str>,
    /// Byte ranges of the words that changed.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub changed: Box<[(usize, usize)]>,
}

impl DiffLine {
    /// For `chunk_by`. A block is a line of context, or removed lines and the added ones that take their place.
    pub fn shares_block(&self, next: &Self) -> bool {
        use LineKind::{Added, Removed};
        matches!((self.kind, next.kind), (Removed, Removed | Added) | (Added, Added))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    Context,
    Removed,
    Added,
}

/// The files of a checkout against a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Compared {
    /// The commit, in words.
    pub base: String,
    pub files: Vec<FileDiff>,
}

/// Part of a reviewed change that the user did not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Rejection {
    /// Index into the files that were shown.
    pub file: usize,
    /// Index into that file's hunks; `None` is the whole file.
    pub hunk: Option<usize>,
    pub comment: Option<String>,
}

/// One file that a call changed, as recorded for undo.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ChangedFile {
    pub path: String,
    pub kind: ChangeKind,
}
