//! The one place where the user's files are written.
//!
//! A file is replaced by renaming a complete temporary file over it, so that neither a failure nor a kill leaves half
//! of it. Where that would lose something (other hard links, the owner, extended attributes) or is not allowed, it is
//! written in place, and the old bytes are restored if that fails.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use super::content::{self, Content};
use super::format_size;
use crate::protocol::{FileChange, Node};
use crate::sys::{files, open_file, paths, spelling};

const TEMP_PREFIX: &str = ".longrein-draft-";

#[derive(Debug, thiserror::Error)]
#[error("Cannot write {}: {cause}. {}", path.display(), self.rollback_note())]
pub struct WriteError {
    path: PathBuf,
    cause: io::Error,
    /// The changed paths that could not be rolled back.
    not_rolled_back: Vec<String>,
}

impl WriteError {
    pub fn changed_nothing(&self) -> bool {
        self.not_rolled_back.is_empty()
    }

    fn rollback_note(&self) -> String {
        match self.changed_nothing() {
            true => "Nothing was changed.".to_owned(),
            false => format!("These were changed, and could not be put back: {}.", self.not_rolled_back.join(", ")),
        }
    }
}

/// What is at `path` itself. A path that leads to a file of another name, by a link or by its spelling, counts as absent.
pub fn read_node(path: &Path, max_bytes: u64) -> io::Result<Node> {
    let metadata = match fs::symlink_metadata(path) {
        Err(error) if is_not_found(&error) => return Ok(Node::Absent),
        _ if !is_own_name(path) => return Ok(Node::Absent),
        metadata => metadata?,
    };
    if metadata.is_symlink() {
        return Ok(Node::Link { target: path.read_link()? });
    }
    if metadata.is_dir() {
        return Ok(Node::Folder { mode: mode_of(&metadata) });
    }
    if metadata.len() > max_bytes {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {}", format_size(max_bytes))));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    open_regular(path, &metadata)?.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok(Node::File { bytes: bytes.into(), mode: mode_of(&metadata) })
}

/// Never waits on a pipe or opens a device.
pub fn open_regular(path: &Path, metadata: &Metadata) -> io::Result<File> {
    if !metadata.is_file() {
        return Err(io::Error::other("it is a pipe, socket or device, not a regular file"));
    }
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)
}

pub fn is_not_found(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// Whether no folder on the way to `path` is a link, or is stored in another spelling.
pub fn has_no_symlink_parent(path: &Path) -> bool {
    path.parent().is_none_or(|folder| paths::resolve(folder) == folder)
}

/// Whether whatever is at `path` has that very path.
pub fn is_own_name(path: &Path) -> bool {
    has_no_symlink_parent(path) && spelling::stored_name(path).is_none()
}

/// The mode that other programs would give a new file.
pub fn new_file_mode() -> u32 {
    0o666 & !files::umask()
}

/// Makes all the changes or none. The caller has checked that each `before` is what is there.
///
/// Returns what was done: missing folders are created too, and a folder that is not empty stays. A file is detached
/// from its other hard links if `unshare` says so. With `opens_folders`, read-only parents are made writable meanwhile.
pub fn commit<C: Content>(
    changes: &[FileChange<C>],
    opens_folders: bool,
    unshare: impl Fn(&Path) -> bool,
) -> Result<Vec<FileChange<C>>, WriteError> {
    let mut ordered: Vec<&FileChange<C>> = changes.iter().collect();
    // Removals go from the leaves up, and then the rest from the root down.
    ordered.sort_by(|a, b| match (a.after == Node::Absent, b.after == Node::Absent) {
        (true, true) => b.path.cmp(&a.path),
        (a_goes, b_goes) => b_goes.cmp(&a_goes).then_with(|| a.path.cmp(&b.path)),
    });
    // Folders are made writable for their owner. If that fails and matters, a write below reports it.
    for change in &ordered {
        if let Node::Folder { mode } = change.before {
            let _ = set_mode(&change.path, mode | 0o700);
        }
    }
    let closed = if opens_folders { open_parents(changes) } else { Vec::new() };
    let mut done = Vec::new();
    let outcome = ordered
        .iter()
        .try_for_each(|change| apply(change, unshare(&change.path), &mut done).map_err(|error| (&change.path, error)));
    let mut not_rolled_back = Vec::new();
    for change in done.iter().rev().filter(|_| outcome.is_err()) {
        if put(&change.path, &change.after, &change.before, false).is_err() {
            not_rolled_back.push(change.path.display().to_string());
        }
    }
    for change in ordered.iter().rev() {
        let wanted = if outcome.is_err() || change.after == Node::Absent { &change.before } else { &change.after };
        if let Node::Folder { mode } = wanted
            && change.path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
        {
            let _ = set_mode(&change.path, *mode);
        }
    }
    for (folder, mode) in closed {
        let _ = set_mode(folder, mode);
    }
    outcome.map(|()| done).map_err(|(path, error)| {
        // A file that is written in place may be left in neither state.
        let failed = changes.iter().find(|change| change.path == *path);
        let is_torn = failed.is_some_and(|change| read_node(path, u64::MAX).is_ok_and(|now| is_torn(&now, change)));
        not_rolled_back.extend(is_torn.then(|| path.display().to_string()));
        WriteError { path: path.clone(), cause: error, not_rolled_back }
    })
}

fn is_torn(now: &Node, change: &FileChange<impl Content>) -> bool {
    matches!(change.before, Node::File { .. } | Node::Link { .. })
        && !content::load(&change.before).is_ok_and(|before| before == *now)
}

/// Makes the read-only folders that hold `changes` writable, and returns them with their modes.
fn open_parents<C>(changes: &[FileChange<C>]) -> Vec<(&Path, u32)> {
    let parents: HashSet<&Path> = changes.iter().filter_map(|change| change.path.parent()).collect();
    let opened = |folder| {
        let mode = mode_of(&Path::symlink_metadata(folder).ok().filter(Metadata::is_dir)?);
        (mode & 0o200 == 0 && set_mode(folder, mode | 0o200).is_ok()).then_some((folder, mode))
    };
    parents.into_iter().filter_map(opened).collect()
}

pub fn is_temp_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes()))
}

/// Removes a temporary file unless a running process is writing it.
pub fn remove_abandoned(temp: &Path) {
    let opened = temp.symlink_metadata().and_then(|metadata| open_regular(temp, &metadata));
    if !opened.is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))) {
        let _ = fs::remove_file(temp);
    }
}

/// Removes the temporary files that a killed process left in `folder`.
pub fn remove_temp_files(folder: &Path) {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| is_temp_file(path)).for_each(|temp| remove_abandoned(&temp));
}

/// The creation of the folders that `changes` need and do not make themselves.
pub fn missing_folders(changes: &[FileChange]) -> Vec<FileChange> {
    let named: HashSet<&Path> = changes.iter().map(|change| change.path.as_path()).collect();
    let mut missing = BTreeMap::new();
    for change in changes.iter().filter(|change| change.after != Node::Absent) {
        let above = change.path.ancestors().skip(1).take_while(|folder| !named.contains(folder));
        let absent = |folder: &&Path| folder.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        missing.extend(above.take_while(absent).map(|folder| (folder, change.group.clone())));
    }
    let creation = |(path, group): (&Path, _)| {
        // A folder takes over the set-group bit of the one that it is made in.
        let inherited = path.ancestors().find_map(|above| above.metadata().ok()).map_or(0, |it| it.mode() & 0o2000);
        let after = Node::Folder { mode: 0o777 & !files::umask() | inherited };
        FileChange { path: path.to_owned(), before: Node::Absent, after, group }
    };
    missing.into_iter().map(creation).collect()
}

fn apply<C: Content>(change: &FileChange<C>, unshare: bool, done: &mut Vec<FileChange<C>>) -> io::Result<()> {
    if !has_no_symlink_parent(&change.path) {
        return Err(io::Error::other("a folder on the way to it has become a link, or is spelt differently"));
    }
    if let Some(stored) = spelling::stored_name(&change.path).filter(|_| change.before != change.after) {
        return Err(io::Error::other(format!("this file system takes it for {}, which exists", stored.display())));
    }
    let missing = change.path.ancestors().skip(1).take_while(|folder| folder.symlink_metadata().is_err());
    for path in missing.map(PathBuf::from).collect::<Vec<_>>().into_iter().rev() {
        fs::create_dir(&path)?;
        let after = Node::Folder { mode: mode_of(&path.metadata()?) };
        done.push(FileChange { path, before: Node::Absent, after, group: change.group.clone() });
    }
    match put(&change.path, &change.before, &change.after, unshare) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && change.after == Node::Absent => Ok(()),
        outcome => outcome.map(|()| done.push(change.clone())),
    }
}

/// A folder is left writable for its owner, so that it can be filled.
fn put<C: Content>(path: &Path, before: &Node<C>, after: &Node<C>, unshare: bool) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    match (before, after) {
        (Node::Folder { .. }, Node::Folder { mode }) => set_mode(path, mode | 0o700),
        (Node::Folder { .. }, _) => fs::remove_dir(path).and_then(|()| put(path, &Node::Absent, after, unshare)),
        (Node::Absent, Node::Absent) => Ok(()),
        (_, Node::Absent) => fs::remove_file(path),
        (_, Node::Folder { mode }) => {
            put(path, before, &Node::Absent, unshare)?;
            fs::create_dir_all(path).and_then(|()| set_mode(path, mode | 0o700))
        }
        (_, Node::Link { target }) => {
            let temp = tempfile::Builder::new().prefix(TEMP_PREFIX).make_in(folder, |temp| symlink(target, temp))?;
            temp.persist(path).map_err(|failure| failure.error)
        }
        (Node::File { bytes: old, .. }, Node::File { bytes, mode }) if !unshare => {
            let metadata = fs::symlink_metadata(path)?;
            if old != bytes && (metadata.nlink() > 1 || !replace(path, folder, bytes, *mode, Some(&metadata))?) {
                overwrite(path, &metadata, &old.load()?, &bytes.load()?)?;
            }
            set_mode(path, *mode)
        }
        (_, Node::File { bytes, mode }) => replace(path, folder, bytes, *mode, None).map(drop),
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    if mode_of(&path.symlink_metadata()?) == mode {
        Ok(())
    } else {
        fs::set_permissions(path, Permissions::from_mode(mode))
    }
}

/// Writes a temporary file and renames it to `path`. Returns `false`, with nothing changed, if that cannot preserve the
/// `original`'s metadata or is not allowed.
fn replace(
    path: &Path,
    folder: &Path,
    bytes: &impl Content,
    mode: u32,
    original: Option<&Metadata>,
) -> io::Result<bool> {
    let attempt = || {
        let mut temp = tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(folder)?;
        // The lock tells other processes that it is not abandoned.
        let _ = temp.as_file().try_lock();
        bytes.write_to(temp.as_file_mut())?;
        if let Some(original) = original {
            fchown(temp.as_file(), Some(original.uid()), Some(original.gid()))
                .and_then(|()| copy_attributes(path, temp.as_file()))
                .map_err(|_| ErrorKind::Unsupported)?;
            open_file::sync(temp.as_file())?;
        }
        // Some file systems have no modes.
        let _ = temp.as_file().set_permissions(Permissions::from_mode(mode));
        temp.persist(path).map(drop).map_err(|failure| failure.error)
    };
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy, Unsupported};
    attempt().map(|()| true).or_else(|error| match error.kind() {
        PermissionDenied | ResourceBusy | CrossesDevices | ReadOnlyFilesystem | Unsupported if original.is_some() => {
            Ok(false)
        }
        _ => Err(error),
    })
}

fn overwrite(path: &Path, metadata: &Metadata, old: &[u8], new: &[u8]) -> io::Result<()> {
    let open = || OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW).open(path);
    let file = open().or_else(|error| {
        set_mode(path, mode_of(metadata) | 0o200).map_err(|_| error)?;
        let opened = open();
        set_mode(path, mode_of(metadata)).and(opened)
    })?;
    let fill = |bytes: &[u8]| file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64));
    // Growing comes first: a full disk then shows before any old byte is gone.
    let grown = file.write_all_at(new.get(old.len()..).unwrap_or_default(), old.len() as u64);
    grown.and_then(|()| fill(new)).and_then(|()| open_file::sync(&file)).inspect_err(|_| {
        let _ = file.set_len(old.len() as u64).and_then(|()| fill(old));
    })
}

/// Access control lists and security labels are attributes too.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn copy_attributes(from: &Path, to: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr, listxattr};
    /// The kernel's limit for a value, and for the list of names.
    const MAX_BYTES: usize = 64 << 10;

    #[cfg(target_os = "macos")]
    open_file::copy_access_list(from, to)?;
    // The temporary file may have inherited an ACL that the original does not have.
    let _ = fremovexattr(to, "system.posix_acl_access");
    let mut names = vec![0; MAX_BYTES];
    let mut value = vec![0; MAX_BYTES];
    let length = match listxattr(from, &mut names[..]) {
        Err(rustix::io::Errno::NOTSUP) => 0,
        listed => listed?,
    };
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let length = getxattr(from, name, &mut value[..])?;
        fsetxattr(to, name, &value[..length], XattrFlags::empty())?;
    }
    Ok(())
}

/// Writing in place keeps them.
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn copy_attributes(_from: &Path, _to: &File) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::file_node;

    fn change(path: PathBuf, after: Node) -> FileChange {
        FileChange { before: read_node(&path, u64::MAX).unwrap(), path, after, group: None }
    }

    fn folder() -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        (folder, path)
    }

    #[test]
    fn hard_links_stay_one_file() {
        let (_guard, root) = folder();
        fs::write(root.join("a"), "a longer text").unwrap();
        fs::hard_link(root.join("a"), root.join("b")).unwrap();
        for text in ["short", "longer than it ever was"] {
            commit(&[change(root.join("a"), file_node(text))], false, |_| false).unwrap();
            assert_eq!(fs::read_to_string(root.join("b")).unwrap(), text);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_owner_and_the_attributes_stay() {
        let (_guard, root) = folder();
        let path = root.join("f");
        fs::write(&path, "old").unwrap();
        // Only root can give a file away, and not every file system has attributes.
        let _ = std::os::unix::fs::chown(&path, Some(1234), Some(4321));
        let _ = rustix::fs::setxattr(&path, "user.colour", b"red", rustix::fs::XattrFlags::empty());
        let properties = || {
            let metadata = path.metadata().unwrap();
            let mut value = [0; 3];
            let _ = rustix::fs::getxattr(&path, "user.colour", &mut value);
            (metadata.uid(), metadata.gid(), metadata.mode(), value)
        };
        set_mode(&path, 0o2750).unwrap();
        let before = properties();
        commit(&[change(path.clone(), Node::File { bytes: b"new"[..].into(), mode: 0o2750 })], false, |_| false)
            .unwrap();
        assert_eq!((properties(), fs::read(&path).unwrap()), (before, b"new".to_vec()));
    }

    #[test]
    fn a_failure_takes_back_what_was_done() {
        let (_guard, root) = folder();
        for name in ["edited", "gone", "z"] {
            fs::write(root.join(name), "old").unwrap();
        }
        let changes = [
            change(root.join("edited"), file_node("new")),
            change(root.join("gone"), Node::Absent),
            change(root.join("made/deep/f"), file_node("new")),
            change(root.join("z/inside a file"), file_node("new")),
        ];
        assert!(commit(&changes, false, |_| false).unwrap_err().to_string().contains("Nothing was changed"));
        let left = fs::read_dir(&root).unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
        assert_eq!(left.collect::<Vec<_>>(), ["old"; 3]);
    }
}
