//! The bytes of a file, which need not be in memory until they are compared or written.

use std::io::{self, Write};
use std::sync::Arc;

use crate::protocol::{FileChange, Node};

pub trait Content: Clone + PartialEq {
    fn size(&self) -> u64;
    fn load(&self) -> io::Result<Arc<[u8]>>;
    /// Holds only a small part in memory at a time.
    fn write_to(&self, output: &mut dyn Write) -> io::Result<()>;
}

impl Content for Arc<[u8]> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn load(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn write_to(&self, output: &mut dyn Write) -> io::Result<()> {
        output.write_all(self)
    }
}

pub fn load(node: &Node<impl Content>) -> io::Result<Node> {
    Ok(match node {
        Node::Absent => Node::Absent,
        Node::File { bytes, mode } => Node::File { bytes: bytes.load()?, mode: *mode },
        Node::Link { target } => Node::Link { target: target.clone() },
        Node::Folder { mode } => Node::Folder { mode: *mode },
    })
}

pub fn load_change(FileChange { path, before, after, group }: &FileChange<impl Content>) -> io::Result<FileChange> {
    Ok(FileChange { path: path.clone(), before: load(before)?, after: load(after)?, group: group.clone() })
}
