//! Changes of a tool other than Edit and Write. Each file's is also spelt as a call of one of those, so that the hooks
//! and rules that a user wrote for them hold.

use std::path::PathBuf;

use super::{Arguments, Prepared, Work, edit, write};
use crate::config::Paths;
use crate::protocol::{Effect, FileChange, Node};
use crate::sys::{paths, text};
use crate::workspace::as_replacement;

/// They are written together or not at all.
#[derive(Default)]
pub struct FileEdits {
    pub files: Vec<FileEdit>,
    /// The old and new resolved path of each file that moves.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// The result, if all is written as proposed. Without one, the usual report.
    pub summary: Option<String>,
}

pub struct FileEdit {
    /// Absolute, with its links as the model wrote them.
    pub path: PathBuf,
    pub change: FileChange,
    /// The tool and arguments of the call that would make the same change.
    pub tool: &'static str,
    pub arguments: Arguments,
}

impl FileEdit {
    /// A deletion is an edit that removes all of the text.
    pub(super) fn new(path: PathBuf, change: FileChange) -> Self {
        let (old, new) = as_replacement(&change);
        let mut arguments = Arguments::from_iter([("file_path".to_owned(), path.to_string_lossy().into())]);
        let (tool, texts) = match change.before {
            Node::Absent => (write::DEFINITION, vec![("content", new)]),
            _ => (edit::DEFINITION, vec![("old_string", old), ("new_string", new)]),
        };
        arguments.extend(texts.into_iter().map(|(name, text)| (name.to_owned(), text.into())));
        Self { path, change, tool: tool.traits.name, arguments }
    }
}

impl FileEdits {
    pub(super) fn prepared(self, paths: &Paths) -> Prepared {
        let names: Vec<_> = self.files.iter().map(|file| paths::shown(&file.path, &paths.cwd)).collect();
        let effects = self.files.iter().map(|file| Effect::Write(file.path.clone())).collect();
        Prepared { title: text::one_line(&names.join(", "), 200), effects, work: Work::Edits(self) }
    }
}
