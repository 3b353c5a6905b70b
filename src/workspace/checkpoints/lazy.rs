//! Contents that stay in the store until they are needed, so that a restore's memory does not grow with its size.

use std::io::{self, Write};
use std::sync::Arc;

use super::change::Blob;
use super::store::PackReader;
use crate::protocol::Node;
use crate::workspace::content::Content;

pub type LazyNode = Node<LazyContent>;

#[derive(Clone)]
pub struct LazyContent {
    pub blob: Blob,
    size: u64,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Pack(PackReader),
    /// What the store does not have: a user's later edit, or the result of a merge.
    Memory(Arc<[u8]>),
}

impl LazyContent {
    /// Reads it once, to fail now if it is damaged.
    pub fn stored(blob: Blob, reader: PackReader) -> io::Result<Self> {
        Ok(Self { blob, size: reader.copy_to(blob, &mut io::sink())?, source: Source::Pack(reader) })
    }

    pub fn in_memory(&self) -> Option<&[u8]> {
        if let Source::Memory(bytes) = &self.source { Some(bytes) } else { None }
    }
}

impl PartialEq for LazyContent {
    fn eq(&self, other: &Self) -> bool {
        self.blob == other.blob
    }
}

impl Content for LazyContent {
    fn size(&self) -> u64 {
        self.size
    }

    fn load(&self) -> io::Result<Arc<[u8]>> {
        if let Source::Memory(bytes) = &self.source {
            return Ok(bytes.clone());
        }
        // Filled in place, since a `Vec` would be copied.
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, self.size as usize).collect();
        self.write_to(&mut Arc::make_mut(&mut bytes))?;
        Ok(bytes)
    }

    fn write_to(&self, output: &mut dyn Write) -> io::Result<()> {
        match &self.source {
            Source::Pack(reader) => reader.copy_to(self.blob, output).map(drop),
            Source::Memory(bytes) => output.write_all(bytes),
        }
    }
}

impl From<Node> for LazyNode {
    fn from(node: Node) -> Self {
        match node {
            Node::Absent => Self::Absent,
            Node::File { bytes, mode } => {
                let blob = blake3::hash(&bytes).into();
                Self::File { bytes: LazyContent { blob, size: bytes.size(), source: Source::Memory(bytes) }, mode }
            }
            Node::Link { target } => Self::Link { target },
            Node::Folder { mode } => Self::Folder { mode },
        }
    }
}
