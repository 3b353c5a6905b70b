//! The live sessions of all of the user's processes, without a daemon.
//!
//! Each process has a folder, which it keeps locked, with a file for each session and perhaps a socket. A folder that
//! is not locked was left by a crash, and whoever lists it removes it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::net::UnixListener;

use super::{Client, Connection, socket};
use crate::config::Paths;
use crate::protocol::{ClientRole, LiveSession, SessionId};
use crate::sys::{files, unix_socket};

const FOLDER: &str = "live";
const LOCK: &str = "lock";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// This process's folder. Dropping it removes that.
pub struct LiveFolder {
    path: PathBuf,
    _lock: File,
}

pub struct Listed {
    pub session: LiveSession,
    folder: PathBuf,
}

impl LiveFolder {
    pub fn create(paths: &Paths) -> io::Result<Self> {
        let name = format!("{:08x}", fastrand::u32(..));
        let all = paths.private().join(FOLDER);
        // Listings pass over this name, so none can find the folder unlocked.
        let draft = all.join(format!(".{name}"));
        files::create_private_dir(&draft)?;
        let lock = File::create(draft.join(LOCK))?;
        lock.lock()?;
        let path = all.join(name);
        fs::rename(draft, &path)?;
        Ok(Self { path, _lock: lock })
    }

    pub fn listen(&self) -> io::Result<UnixListener> {
        unix_socket::listen(&self.path)
    }

    /// It is not synced, since it means nothing once the process is gone.
    pub fn publish(&self, session: &LiveSession) -> io::Result<()> {
        let draft = self.path.join("draft");
        fs::write(&draft, serde_json::to_vec(session)?)?;
        fs::rename(draft, self.file(&session.id))
    }

    pub fn withdraw(&self, id: &SessionId) -> io::Result<()> {
        fs::remove_file(self.file(id))
    }

    fn file(&self, id: &SessionId) -> PathBuf {
        self.path.join(format!("{id}.json"))
    }
}

impl Drop for LiveFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Those that wait come first, then those that work.
pub fn list(paths: &Paths) -> Vec<Listed> {
    let mut found = Vec::new();
    for folder in entries(&paths.private().join(FOLDER)).filter(|folder| is_live(folder)) {
        let files = entries(&folder).filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        let sessions = files.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok());
        found.extend(sessions.map(|session| Listed { session, folder: folder.clone() }));
    }
    found.sort_by_key(|it| (it.session.state, it.session.cwd.clone(), it.session.id.to_string()));
    found
}

/// By its id, or by a start of it that no other has.
pub fn find(paths: &Paths, id: &SessionId) -> Result<Option<Listed>> {
    let mut found = list(paths);
    found.retain(|it| !id.as_str().is_empty() && it.session.id.as_str().starts_with(id.as_str()));
    ensure!(found.len() < 2, "{} live sessions start with {id}; give more of the id", found.len());
    Ok(found.pop())
}

impl Listed {
    pub async fn connect(&self) -> Result<Connection> {
        let LiveSession { takes_clients, process, .. } = self.session;
        ensure!(takes_clients, "a script or an editor runs that session, as process {process}; end it there");
        Ok(socket::connect(unix_socket::connect(&self.folder).await.context("cannot reach that session")?))
    }

    /// The client leaves when it and its subscriptions are dropped.
    pub async fn join(&self, role: ClientRole) -> Result<Client> {
        let connection = self.connect().await?;
        match tokio::time::timeout(ANSWER_TIMEOUT, connection.join(self.session.id.clone(), role)).await {
            Ok(joined) => Ok(joined?),
            Err(_) => bail!("process {} does not answer. If it is suspended, resume it with fg", self.session.process),
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path())
}

fn is_live(folder: &Path) -> bool {
    let Ok(lock) = File::open(folder.join(LOCK)) else { return false };
    let locking = lock.try_lock_shared();
    if locking.is_ok() {
        let _ = fs::remove_dir_all(folder);
    }
    matches!(locking, Err(TryLockError::WouldBlock))
}
