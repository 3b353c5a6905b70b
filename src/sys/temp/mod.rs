//! The `/tmp` that sandboxed commands and the file tools share.
//!
//! Each name in `/tmp` belongs to either the session or the user. The session's entries live in a private folder, which
//! is mounted as `/tmp` for commands. Those that a command or a file tool names are symlinked from the host's `/tmp`,
//! so that programs outside the sandbox find them, and move there when the session ends. A user's entry becomes visible
//! to commands, read-only, once it is named.

mod cleanup;
mod mentions;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

pub use cleanup::remove;

use self::mentions::{MentionKind, mentions};
use super::platform::Platform;
use super::{lock, paths};

pub const TMP: &str = "/tmp";
const REAL_TMP: &str = Platform::BUILT.real_tmp();
/// A private folder is `<base>/<PREFIX><random>/<FILES>`.
const PREFIX: &str = "longrein-tmp-";
const FILES: &str = "files";
/// How many of the user's entries commands are shown, and how many of them a wildcard may add.
const MAX_SHOWN: usize = 128;
const MAX_MATCHES: usize = 64;
/// Entries that hold sockets, tickets or the files of other sessions.
const NEVER_SHOWN: [&str; 5] = ["longrein-", "ssh-", "tmux-", "krb5cc", ".X"];

/// Until [`Temp::enable`] is called, `/tmp` is the machine's and nothing is mapped.
#[derive(Debug, Default)]
pub struct Temp {
    private: OnceLock<Private>,
    names: Mutex<Names>,
}

#[derive(Debug)]
struct Private {
    folder: PathBuf,
    /// Whether commands see it as `/tmp`. Otherwise they reach it by its own path and through the links.
    is_mounted: bool,
}

#[derive(Debug, Default)]
struct Names {
    /// To be linked from the machine's `/tmp` while the session has them.
    named: BTreeSet<OsString>,
    /// The user's entries that commands can see. The private folder has only mount points under these names.
    shown: BTreeSet<OsString>,
}

impl Temp {
    /// Chooses a private folder in `base`. It is created when it is first needed.
    pub fn enable(&self, base: &Path, is_mounted: bool) {
        let folder = base.join(format!("{PREFIX}{:016x}", fastrand::u64(..))).join(FILES);
        let _ = self.private.set(Private { folder, is_mounted });
    }

    pub fn folder(&self) -> Option<&Path> {
        self.private.get().map(|private| private.folder.as_path())
    }

    /// What `$TMPDIR` is for commands.
    pub fn variable(&self) -> &Path {
        self.private.get().filter(|private| !private.is_mounted).map_or(Path::new(TMP), |private| &private.folder)
    }

    pub fn create(&self) -> io::Result<()> {
        let Some(folder) = self.folder().filter(|folder| !folder.is_dir()) else { return Ok(()) };
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // As /tmp is, for a command that changes its user. The folder above keeps other users out.
        fs::set_permissions(folder, Permissions::from_mode(0o1777))
    }

    /// Whether a resolved path is among the session's own temporary files.
    pub fn holds(&self, resolved: &Path) -> bool {
        self.folder().is_some_and(|folder| resolved.starts_with(folder))
    }

    /// The host path of the file that commands see as the absolute `path`. Symlinks are followed as in the sandbox, so
    /// the result can be anywhere, and is the path to check permissions on.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.locate(&paths::resolve_with(path, &|link| self.locate(link).read_link()))
    }

    fn locate(&self, path: &Path) -> PathBuf {
        match (self.folder(), path.strip_prefix(REAL_TMP)) {
            (Some(folder), Ok(inside)) if inside.iter().next().is_none_or(|name| !self.is_users(name)) => {
                folder.join(inside).components().collect()
            }
            _ => path.to_owned(),
        }
    }

    fn is_users(&self, name: &OsStr) -> bool {
        let is_private = self.folder().is_some_and(|folder| folder.join(name).symlink_metadata().is_ok());
        let is_own_folder = self.folder().is_some_and(|folder| top_name(folder) == Some(name));
        is_own_folder || (!is_private || lock(&self.names).shown.contains(name)) && is_foreign(name)
    }

    /// Notes that a file tool is about to read `path`.
    pub fn will_read(&self, path: &Path) {
        top_name(path).into_iter().for_each(|name| self.note(name));
    }

    /// Notes that a file tool is about to write `path`. The symlink is created first, so that it works as soon as the
    /// file exists.
    pub fn will_write(&self, path: &Path) -> io::Result<()> {
        self.will_read(path);
        if self.holds(&self.resolve(path)) {
            self.create()?;
            top_name(path).filter(|name| !self.is_users(name)).into_iter().for_each(|name| self.link(name));
        }
        Ok(())
    }

    /// Makes each `/tmp/NAME` in a command mean the same file inside the sandbox and outside it. Call it before the
    /// command starts in `cwd`, wherever it is to run.
    pub fn share(&self, command: &str, cwd: &Path) {
        let Some(Private { folder, is_mounted }) = self.private.get() else { return };
        for (name, usage) in mentions(command, cwd) {
            if usage == MentionKind::Pattern {
                self.users_files(&name).iter().filter_map(|path| path.file_name()).for_each(|name| self.show(name));
                continue;
            }
            let name = OsStr::new(&name);
            self.note(name);
            // Without a mount, a command can create in /tmp only through a link that is there already.
            if !is_mounted && usage != MentionKind::Other && !self.is_users(name) && self.create().is_ok() {
                if usage == MentionKind::NewFolder {
                    let _ = fs::create_dir(folder.join(name));
                }
                self.link(name);
            }
        }
        self.publish();
    }

    fn note(&self, name: &OsStr) {
        let Some(folder) = self.folder() else { return };
        let may_move_in = self.is_users(name) && !lock(&self.names).shown.contains(name);
        if may_move_in && cleanup::is_unchanged_leftover(name) && self.create().is_ok() {
            let _ = fs::rename(Path::new(TMP).join(name), folder.join(name)).map(|()| self.link(name));
        }
        if self.is_users(name) {
            self.show(name);
        } else {
            lock(&self.names).named.insert(name.to_owned());
        }
    }

    fn show(&self, name: &OsStr) {
        if may_be_shown(name) && lock(&self.names).shown.len() < MAX_SHOWN {
            lock(&self.names).shown.insert(name.to_owned());
        }
    }

    /// Marks the `/tmp` entry that contains `path` as the user's. A workspace or home folder in `/tmp` needs this.
    pub fn reserve(&self, path: &Path) {
        lock(&self.names).shown.extend(top_name(path).filter(|name| is_foreign(name)).map(OsStr::to_owned));
    }

    /// The user's entries that commands are to see.
    pub fn shown(&self) -> Vec<PathBuf> {
        let Some(folder) = self.folder() else { return Vec::new() };
        let mut names = lock(&self.names);
        for gone in names.shown.extract_if(.., |name| !is_foreign(name)) {
            let point = folder.join(gone);
            let _ = fs::remove_dir(&point).or_else(|_| fs::remove_file(&point));
        }
        names.shown.iter().map(|name| Path::new(TMP).join(name)).filter(|path| !path.is_symlink()).collect()
    }

    /// The user's entries that `output` names, each with whether commands could already see it. All become visible.
    pub fn users_entries_in(&self, output: &str) -> Vec<(PathBuf, bool)> {
        let is_mounted = self.private.get().is_some_and(|private| private.is_mounted);
        let names: BTreeSet<_> = mentions(output, Path::new("/")).into_iter().map(|(name, _)| name).collect();
        let names = names.iter().map(OsStr::new).filter(|name| is_mounted && self.is_users(name) && may_be_shown(name));
        let entry = |name: &OsStr| {
            let was_shown = lock(&self.names).shown.contains(name);
            self.show(name);
            (Path::new(TMP).join(name), was_shown)
        };
        names.map(entry).collect()
    }

    /// The user's plain files directly in `/tmp` whose names match `pattern`, up to a limit.
    pub fn users_files(&self, pattern: &str) -> Vec<PathBuf> {
        let Ok(glob) = globset::Glob::new(pattern).map(|glob| glob.compile_matcher()) else { return Vec::new() };
        let entries = fs::read_dir(TMP).into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let names = files.map(|entry| entry.file_name()).filter(|name| glob.is_match(name));
        let names = names.filter(|name| self.is_users(name) && may_be_shown(name));
        names.take(MAX_MATCHES).map(|name| Path::new(TMP).join(name)).collect()
    }

    /// Updates the symlinks in the host's `/tmp` to match the session's named entries.
    pub fn publish(&self) {
        let Some(Private { folder, is_mounted }) = self.private.get() else { return };
        let named: Vec<_> = {
            let names = lock(&self.names);
            names.named.difference(&names.shown).cloned().collect()
        };
        for name in named {
            let link = Path::new(TMP).join(&name);
            match folder.join(&name).symlink_metadata() {
                Ok(found) if found.is_file() || found.is_dir() => self.link(&name),
                Err(_) if !is_mounted => {}
                _ if link.read_link().is_ok_and(|target| target.starts_with(folder)) => drop(fs::remove_file(link)),
                _ => {}
            }
        }
    }

    /// It fails, and changes nothing, if the name is taken.
    fn link(&self, name: &OsStr) {
        let _ = self.folder().map(|folder| symlink(folder.join(name), Path::new(TMP).join(name)));
    }
}

/// The name by which commands know a path in a private folder.
pub fn public_name(path: &Path) -> Option<PathBuf> {
    let is_private = |name: &&OsStr| name.as_encoded_bytes().starts_with(PREFIX.as_bytes());
    let mut rest = path.iter().skip_while(|name| !is_private(name)).skip(1);
    (rest.next()? == FILES).then(|| [OsStr::new(TMP)].into_iter().chain(rest).collect())
}

fn top_name(path: &Path) -> Option<&OsStr> {
    path.strip_prefix(TMP).or_else(|_| path.strip_prefix(REAL_TMP)).ok()?.iter().next()
}

/// Whether the machine's `/tmp` has this entry, other than as the link of some session.
fn is_foreign(name: &OsStr) -> bool {
    let path = Path::new(TMP).join(name);
    path.symlink_metadata().is_ok() && !path.read_link().is_ok_and(|target| public_name(&target).is_some())
}

fn may_be_shown(name: &OsStr) -> bool {
    let path = Path::new(TMP).join(name);
    let is_socket = |entry: fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_socket());
    let holds_no_socket = || fs::read_dir(&path).is_ok_and(|entries| !entries.flatten().any(is_socket));
    !NEVER_SHOWN.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        && path.symlink_metadata().is_ok_and(|found| found.is_file() || found.is_dir() && holds_no_socket())
}
