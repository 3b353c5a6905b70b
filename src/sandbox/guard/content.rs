//! What is at a guarded path, and putting something else there.

use std::ffi::OsString;
use std::fs::{self, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::protocol::Node;

/// A larger file is compared by its stamp, and no copy of it is kept.
const MAX_COPIED_BYTES: u64 = 16 << 20;
/// A file that changed more recently could change again and keep its ctime.
const CTIME_GRANULARITY: Duration = Duration::from_millis(20);

/// The inode, the size and the time of the last change, which no program can set.
pub type Stamp = (u64, u64, i64, i64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Content {
    #[default]
    Absent,
    File {
        #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
        bytes: Arc<[u8]>,
        mode: u32,
    },
    Link(OsString),
    Folder,
    /// Too large, unreadable, or not a regular file.
    Unknown(Stamp),
}

pub fn stamp(found: &Metadata) -> Stamp {
    (found.ino(), found.len(), found.ctime(), found.ctime_nsec())
}

/// `None` if the stamp may not show the next change.
pub fn reliable_stamp(found: &Metadata) -> Option<Stamp> {
    let changed = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
    // Some file systems keep whole seconds, or pairs of them.
    let step = if found.ctime_nsec() == 0 { Duration::from_secs(2) } else { CTIME_GRANULARITY };
    (SystemTime::UNIX_EPOCH + changed + step < SystemTime::now()).then(|| stamp(found))
}

impl Content {
    pub fn at(path: &Path) -> Self {
        path.symlink_metadata().map_or(Self::Absent, |found| Self::read(path, &found))
    }

    pub fn read(path: &Path, found: &Metadata) -> Self {
        let read = || {
            let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)?;
            let mut bytes = Vec::with_capacity(found.len() as usize + 1);
            file.take(MAX_COPIED_BYTES).read_to_end(&mut bytes)?;
            io::Result::Ok(Self::File { bytes: bytes.into(), mode: found.mode() & 0o7777 })
        };
        let known = match found.file_type() {
            kind if kind.is_dir() => Some(Self::Folder),
            kind if kind.is_symlink() => path.read_link().ok().map(|target| Self::Link(target.into())),
            kind if kind.is_file() && found.len() <= MAX_COPIED_BYTES => read().ok(),
            _ => None,
        };
        known.unwrap_or_else(|| Self::Unknown(stamp(found)))
    }

    /// A missing file counts as an empty one.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Absent => Some(&[]),
            Self::File { bytes, .. } => Some(bytes),
            _ => None,
        }
    }

    /// `None` for what cannot be shown or written.
    pub fn node(&self) -> Option<Node> {
        match self {
            Self::Absent => Some(Node::Absent),
            Self::File { bytes, mode } => Some(Node::File { bytes: bytes.clone(), mode: *mode }),
            Self::Link(target) => Some(Node::Link { target: target.into() }),
            Self::Folder | Self::Unknown(_) => None,
        }
    }

    /// Replaces what is at `path`, never through a link. Only an empty folder is replaced.
    pub fn put(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        if folder.ancestors().any(Path::is_symlink) {
            return Err(io::Error::other("a folder on the way to it has become a link"));
        }
        folder.ancestors().find(|folder| folder.exists()).into_iter().for_each(grant_owner_rwx);
        if Self::at(path) == Self::Folder {
            fs::remove_dir(path)?;
        }
        let mut temp_builder = tempfile::Builder::new();
        temp_builder.prefix(".longrein-draft-");
        match self {
            Self::File { bytes, mode } => {
                fs::create_dir_all(folder)?;
                let mut file = temp_builder.tempfile_in(folder)?;
                file.write_all(bytes)?;
                // Only root can change an owner, and it keeps the file with the folder's owner.
                let owner = folder.metadata()?;
                let _ = std::os::unix::fs::fchown(file.as_file(), Some(owner.uid()), Some(owner.gid()));
                file.as_file().set_permissions(Permissions::from_mode(*mode))?;
                file.persist(path).map(drop).map_err(|failure| failure.error)
            }
            Self::Link(target) => {
                fs::create_dir_all(folder)?;
                temp_builder.make_in(folder, |at| symlink(target, at))?.persist(path).map_err(|failure| failure.error)
            }
            _ if path.symlink_metadata().is_err() => Ok(()),
            _ => fs::remove_file(path),
        }
    }
}

/// A command can remove the permissions of a folder, to keep what is in it from being seen or removed.
pub fn grant_owner_rwx(folder: &Path) {
    if let Ok(found) = folder.symlink_metadata()
        && found.is_dir()
        && found.mode() & 0o700 != 0o700
    {
        let _ = fs::set_permissions(folder, Permissions::from_mode(found.mode() | 0o700));
    }
}

fn to_base64<S: Serializer>(bytes: &Arc<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Arc::from).map_err(serde::de::Error::custom)
}
