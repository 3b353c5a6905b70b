//! The copy of the guarded files on disk, from which changes are reverted after a kill.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Baseline;
use super::content::Content;
use super::reverted::RevertedChange;
use super::scope::GuardScope;
use super::snapshot::{GuardedFile, Kind, Snapshot, Source};
use crate::sys::files;

const FORMAT_VERSION: u32 = 1;
/// In the project's state folder. Each process has a lock file there, which says whether commands run, and a copy.
const FOLDER: &str = "guard";
const NOTICES: &str = "notices";
const RUNNING: u8 = b'1';

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    scope: GuardScope,
    sources: BTreeSet<Source>,
    files: Vec<(OsString, Kind, Content)>,
}

pub struct BaselineStore {
    lock: File,
    path: PathBuf,
}

impl BaselineStore {
    pub fn create(state: &Path) -> io::Result<Self> {
        let path = state.join(FOLDER).join(format!("{:016x}.lock", fastrand::u64(..)));
        files::create_private_dir(&state.join(FOLDER))?;
        // Under its final name only once it is locked, or another process could take it for a dead one's.
        let draft = tempfile::NamedTempFile::new_in(state.join(FOLDER))?;
        draft.as_file().lock()?;
        Ok(Self { lock: draft.persist(&path)?, path })
    }

    pub fn save(&self, Baseline { scope, sources, snapshot }: &Baseline) -> io::Result<()> {
        let files = snapshot.files.iter().map(|(path, file)| (path.into(), file.kind, file.content.clone())).collect();
        let stored = Stored { version: FORMAT_VERSION, scope: scope.clone(), sources: sources.clone(), files };
        let draft = self.path.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(&stored)?)?;
        fs::rename(draft, self.path.with_extension("json"))
    }

    pub fn set_running(&self, is_running: bool) -> io::Result<()> {
        self.lock.write_all_at(&[if is_running { RUNNING } else { b'0' }], 0)
    }

    pub fn remove(self) {
        remove(&self.path);
    }
}

fn remove(lock: &Path) {
    ["draft", "json", "lock"].iter().for_each(|ending| drop(fs::remove_file(lock.with_extension(ending))));
}

/// Reverts what the commands of killed processes changed in the project whose state folder this is.
pub fn recover(state: &Path) {
    let paths = fs::read_dir(state.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in paths.filter(|path| path.extension().is_some_and(|ending| ending == "lock")) {
        let Some(lock) = File::open(&path).ok().filter(|lock| lock.try_lock().is_ok()) else { continue };
        let mut flag = [0];
        if lock.read_exact_at(&mut flag, 0).is_ok()
            && flag == [RUNNING]
            && let Some(mut baseline) = load(&path.with_extension("json"))
        {
            save_notices(state, &baseline.enforce(|_| false));
        }
        remove(&path);
    }
}

fn load(path: &Path) -> Option<Baseline> {
    let Stored { version, scope, sources, files } = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    let files =
        files.into_iter().map(|(path, kind, content)| (path.into(), GuardedFile { kind, content, stamp: None }));
    (version == FORMAT_VERSION).then(|| Baseline { scope, sources, snapshot: Snapshot { files: files.collect() } })
}

/// For changes that were reverted when nobody could be told.
pub fn save_notices(state: &Path, reverted: &[RevertedChange]) {
    reverted
        .iter()
        .for_each(|reverted| drop(files::append_line(&state.join(FOLDER).join(NOTICES), &reverted.notice())));
}

/// What was reverted after a session's last call, or after a kill. Each notice is returned once.
pub fn take_notices(state: &Path) -> Vec<String> {
    let path = state.join(FOLDER).join(NOTICES);
    let Ok(notices) = fs::read_to_string(&path) else { return Vec::new() };
    let _ = fs::remove_file(path);
    notices.lines().map(str::to_owned).collect()
}
