//! Changes as they are stored, with contents replaced by their hashes. This is a stored format.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::protocol::ChangeKind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Absolute in memory. On disk it is relative to the root, if inside it.
    #[serde(serialize_with = "save_path", deserialize_with = "load_path")]
    pub path: PathBuf,
    pub before: StoredNode,
    pub after: StoredNode,
    /// The path became a hard link to another file, which a revert must not write through to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub linked: bool,
    #[serde(default, skip_serializing_if = "FileClass::is_source")]
    pub class: FileClass,
    /// The path before a command renamed it. Set only for a file without a stored copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<PathBuf>,
    /// Another session recorded the same change first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
    /// Another session had a command running at the time of the change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlapped: bool,
    /// The new content was moved in from an untracked location.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moved_in: bool,
}

/// What kind of file a recorded path is. A file that goes from one to another counts as the earlier in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileClass {
    /// Git does not ignore it.
    #[default]
    Source,
    Ignored,
    /// One of git's own: refs, the index, objects.
    Git,
}

impl FileClass {
    pub fn is_source(&self) -> bool {
        *self == Self::Source
    }
}

/// What is at a path, with its content as a hash into the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredNode {
    Absent,
    File {
        blob: Blob,
        mode: u32,
    },
    Link {
        blob: Blob,
    },
    Folder {
        mode: u32,
    },
    /// Something exists here, but the store has no copy of it.
    #[serde(rename = "not")]
    NotStored(SkipReason),
}

/// Why something was not copied to the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    Ignored,
    Special,
    TooLarge,
    NoRoom,
    Unreadable,
    MovedIn,
}

/// The first half of a content's BLAKE3 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Blob(pub [u8; 16]);

impl Change {
    pub fn new(path: &Path, before: StoredNode, after: StoredNode, class: FileClass) -> Self {
        Self {
            path: path.to_owned(),
            before,
            after,
            linked: false,
            class,
            moved_from: None,
            foreign: false,
            overlapped: false,
            moved_in: false,
        }
    }

    /// Whether to list it for the user. Tests and git change ignored files and git's own all the time.
    pub fn is_listed(&self) -> bool {
        !self.foreign
            && (self.class == FileClass::Source || self.class == FileClass::Ignored && self.after == StoredNode::Absent)
    }

    pub fn kind(&self) -> ChangeKind {
        match (self.before, self.after) {
            (StoredNode::Absent | StoredNode::NotStored(SkipReason::MovedIn), _) => ChangeKind::Created,
            (_, StoredNode::Absent) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }

    /// Why one side was not stored, in which case the change cannot be reverted.
    pub fn skip_reason(&self) -> Option<SkipReason> {
        [self.before, self.after]
            .into_iter()
            .find_map(|stored| if let StoredNode::NotStored(why) = stored { Some(why) } else { None })
    }

    pub fn adds_or_removes_folder(&self) -> bool {
        matches!(
            (self.before, self.after),
            (StoredNode::Absent, StoredNode::Folder { .. }) | (StoredNode::Folder { .. }, StoredNode::Absent)
        )
    }
}

impl StoredNode {
    pub fn blob(self) -> Option<Blob> {
        match self {
            Self::File { blob, .. } | Self::Link { blob } => Some(blob),
            _ => None,
        }
    }
}

impl SkipReason {
    /// Whether a user would have expected undo to cover it.
    pub fn needs_warning(self) -> bool {
        !matches!(self, Self::Ignored | Self::Special)
    }

    pub fn explain(self, path: &Path, root: &Path) -> String {
        let reason = match self {
            Self::Ignored => "it is ignored",
            Self::Special => "it is a pipe, socket or device",
            Self::TooLarge => "it is larger than checkpoints.max_file_mib",
            Self::NoRoom => "there was no room for it, on disk or within checkpoints.max_total_mib",
            Self::Unreadable => "it could not be read",
            Self::MovedIn => "it was moved here from a place that is not recorded",
        };
        format!("{}: {reason}", crate::sys::paths::shown(path, root))
    }
}

impl From<blake3::Hash> for Blob {
    fn from(hash: blake3::Hash) -> Self {
        Self(std::array::from_fn(|at| hash.as_bytes()[at]))
    }
}

impl From<Blob> for String {
    fn from(blob: Blob) -> Self {
        format!("{:032x}", u128::from_be_bytes(blob.0))
    }
}

impl TryFrom<String> for Blob {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&hex, 16).map(|number| Self(number.to_be_bytes()))
    }
}

/// A file name need not be UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Name {
    Text(String),
    Bytes(Vec<u8>),
}

fn save_path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    let bytes = || Name::Bytes(path.as_os_str().as_bytes().to_vec());
    path.to_str().map_or_else(bytes, |text| Name::Text(text.to_owned())).serialize(serializer)
}

fn load_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    Ok(match Name::deserialize(deserializer)? {
        Name::Text(text) => text.into(),
        Name::Bytes(bytes) => OsString::from_vec(bytes).into(),
    })
}
