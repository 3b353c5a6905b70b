//! Working out what a write or an edit would do, without doing it. Every error is written for the model.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::diff::{diff, unified};
use super::notebook::{self, CellEdit, Notebook, is_notebook};
use super::patch::{self, Chunk};
use super::review::MAX_FEEDBACK_BYTES;
use super::text::{Text, text_of};
use super::{MAX_EDITABLE_BYTES, format_size, lines, matching, read_node, seen, writer};
use crate::protocol::{FileChange, Node, SeenFile};
use crate::sys::paths;

/// A file that a model may change, since it is as the model last saw it.
pub struct EditTarget {
    path: PathBuf,
    name: String,
    /// As the earlier edits of the same reply would leave it.
    node: Node,
    /// Why the model may not replace all of it.
    unseen: Option<String>,
}

impl EditTarget {
    /// `path` is absolute, and `name` is what messages call it. The maps are by resolved path.
    pub fn open(
        path: &Path,
        name: String,
        seen: &HashMap<PathBuf, SeenFile>,
        staged: &HashMap<PathBuf, Node>,
    ) -> Result<Self> {
        let path = paths::resolve(path);
        let on_disk = read_node(&path, MAX_EDITABLE_BYTES)
            .map_err(|error| anyhow!("Cannot change {name}: {error}. Check the path, or use Bash."))?;
        let unseen = match &on_disk {
            Node::Absent => {
                let reached = path.ancestors().find(|folder| folder.exists()).filter(|folder| !folder.is_dir());
                ensure!(reached.is_none(), "Cannot create {name}: part of its path is a file. Choose another path.");
                None
            }
            Node::Folder { .. } => bail!("{name} is a folder. Give the path of a file."),
            Node::Link { .. } => bail!("{name} is a loop of links. Give the path of a file."),
            Node::File { bytes, mode } => {
                ensure!(
                    mode & 0o222 != 0 && rustix::fs::access(&path, rustix::fs::Access::WRITE_OK).is_ok(),
                    "{name} is read-only. It may be generated or protected: ask the user before making it writable."
                );
                match seen.get(&path) {
                    Some(seen) if seen.hash != seen::hash_of(bytes) => bail!(outdated(&name, seen, &on_disk, *mode)),
                    Some(seen) if !seen::is_whole(seen) => Some(format!(
                        "You have seen only part of {name}. Use Edit, or first Read the rest, from offset {}.",
                        seen::first_unseen(seen) + 1
                    )),
                    None if !bytes.is_empty() => {
                        Some(format!("{name} exists, and you have not read it. Read it first, or use Edit."))
                    }
                    _ => None,
                }
            }
        };
        Ok(Self { node: staged.get(&path).cloned().unwrap_or(on_disk), path, name, unseen })
    }

    pub fn write(self, content: &str) -> Result<FileChange> {
        let bytes = match (self.text()?, &self.unseen) {
            (_, Some(unseen)) => bail!("{unseen}"),
            (Some(text), None) => text.rewritten(content)?,
            (None, None) => content.into(),
        };
        self.change_to(bytes)
    }

    /// An empty `old` stands for a file that is empty or does not exist yet.
    pub fn edit(self, old: &str, new: &str, all: bool) -> Result<FileChange> {
        let name = &self.name;
        ensure!(old != new, "old_string and new_string are the same. Put the changed text in new_string.");
        let bytes = match self.text()? {
            None if old.is_empty() => new.into(),
            None => bail!("{name} does not exist. Check the path with Glob, or create the file with Write."),
            Some(text) if old.is_empty() => {
                ensure!(text.string.is_empty(), "old_string is empty. Give the text in {name} that is to be replaced.");
                text.encoded(new)?
            }
            Some(text) => {
                let growth = if all { text.string.matches(old).count().saturating_mul(new.len()) } else { 0 };
                self.ensure_fits(growth)?;
                // A notebook is read by cell, so that is how the model quotes it.
                let notebook = is_notebook(&self.path).then(|| Notebook::parse(&text.string).ok()).flatten();
                match notebook.map(|notebook| notebook.replace(old, new, all)).transpose()?.flatten() {
                    Some(changed) => text.encoded(&changed)?,
                    None => text.encoded(&matching::replace(&text.string, old, new, all)?)?,
                }
            }
        };
        ensure!(
            !matches!(&self.node, Node::File { bytes: old, .. } if **old == *bytes),
            "This would not change {name}, which keeps its own indentation and line endings. \
             To change those, give old_string exactly as it is in the file."
        );
        self.change_to(bytes)
    }

    pub fn patch(self, chunks: &[Chunk]) -> Result<FileChange> {
        let text = self.existing_text()?;
        let patched =
            patch::apply(&lines::with_lf(&text.string), chunks).with_context(|| format!("In {}", self.name))?;
        let bytes = text.rewritten(&patched)?;
        self.change_to(bytes)
    }

    pub fn edit_cell(self, edit: &CellEdit) -> Result<FileChange> {
        let text = self.existing_text()?;
        let notebook =
            Notebook::parse(&text.string).with_context(|| format!("{} is not a valid notebook", self.name))?;
        let bytes = text.encoded(&notebook.edit(edit)?)?;
        self.change_to(bytes)
    }

    /// `change` gets the text with the file's own line endings, and returns it so.
    pub fn change_text(self, change: impl FnOnce(&str) -> Result<String>) -> Result<FileChange> {
        let text = self.existing_text()?;
        let bytes = text.encoded(&change(&text.string)?)?;
        self.change_to(bytes)
    }

    pub fn delete(self) -> Result<FileChange> {
        ensure!(self.node != Node::Absent, "{} does not exist. Check the path with Glob.", self.name);
        Ok(FileChange { path: self.path, before: self.node, after: Node::Absent, group: None })
    }

    /// Puts a file that comes from elsewhere here, with its mode.
    pub fn receive(self, file: Node) -> Result<FileChange> {
        ensure!(self.node == Node::Absent, "{} exists. Delete it first, or move the file elsewhere.", self.name);
        Ok(FileChange { path: self.path, before: Node::Absent, after: file, group: None })
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    fn existing_text(&self) -> Result<Text<'_>> {
        self.text()?.with_context(|| format!("{} does not exist. Check the path with Glob.", self.name))
    }

    fn text(&self) -> Result<Option<Text<'_>>> {
        let Node::File { bytes, .. } = &self.node else { return Ok(None) };
        Text::of(bytes).map(Some).with_context(|| format!("{} is a binary file. Change it with Bash.", self.name))
    }

    fn ensure_fits(&self, bytes: usize) -> Result<()> {
        let name = &self.name;
        let limit = format_size(MAX_EDITABLE_BYTES);
        ensure!(bytes as u64 <= MAX_EDITABLE_BYTES, "{name} would be larger than {limit}. Generate it with Bash.");
        Ok(())
    }

    fn change_to(self, bytes: Vec<u8>) -> Result<FileChange> {
        self.ensure_fits(bytes.len())?;
        let mode = if let Node::File { mode, .. } = self.node { mode } else { writer::new_file_mode() };
        let after = Node::File { bytes: bytes.into(), mode };
        let change = FileChange { path: self.path, before: self.node, after, group: None };
        notebook::ensure_valid(&change).map(|()| change)
    }
}

/// A text that occurs once in the file, and what the change makes of it.
pub fn as_replacement(change: &FileChange) -> (String, String) {
    let [before, after] =
        [&change.before, &change.after].map(|node| lines::with_lf(&text_of(node).unwrap_or_default()));
    let old = lines::split(&before);
    let new = lines::split(&after);
    let mut start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let mut end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let mut step = 1;
    loop {
        let replaced = old[start..old.len() - end].concat();
        if start + end == 0 || (!replaced.is_empty() && before.find(&replaced) == before.rfind(&replaced)) {
            return (replaced, new[start..new.len() - end].concat());
        }
        start = start.saturating_sub(step);
        end = end.saturating_sub(step);
        step *= 2;
    }
}

fn outdated(name: &str, seen: &SeenFile, now: &Node, mode: u32) -> String {
    let since = seen::recall(seen).map(|bytes| {
        let path = seen.path.clone();
        let before = Node::File { bytes, mode };
        unified(
            &diff(&FileChange { path, before, after: now.clone(), group: None }, &seen.path).hunks,
            MAX_FEEDBACK_BYTES,
        )
    });
    format!(
        "{name} has changed since you read it, so nothing was written.\n{}Read it again, and keep those changes.",
        since.unwrap_or_default()
    )
}
