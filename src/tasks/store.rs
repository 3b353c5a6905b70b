//! The task files.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::graph::Graph;
use crate::protocol::{SessionId, WorkStatus};
use crate::sys::files;

const FORMAT_VERSION: u32 = 1;

pub struct Store {
    pub folder: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredTask {
    pub version: u32,
    /// Stored as the file's name.
    #[serde(skip)]
    pub id: u64,
    pub subject: String,
    #[serde(default)]
    pub description: String,
    pub status: WorkStatus,
    pub owner: Option<String>,
    /// The session in which the owner has claimed it.
    pub holder: Option<SessionId>,
    #[serde(default)]
    pub depends_on: BTreeSet<u64>,
    pub worktree: Option<PathBuf>,
}

impl StoredTask {
    pub fn new(id: u64, subject: &str, description: &str) -> Self {
        Self {
            version: FORMAT_VERSION,
            id,
            subject: subject.to_owned(),
            description: description.to_owned(),
            status: WorkStatus::Pending,
            owner: None,
            holder: None,
            depends_on: BTreeSet::new(),
            worktree: None,
        }
    }
}

impl Store {
    pub fn of(project: &Path) -> Self {
        Self { folder: project.join("tasks") }
    }

    pub fn lock(&self) -> Result<File> {
        files::lock_file(&self.folder.join(".lock")).with_context(|| format!("cannot lock {}", self.folder.display()))
    }

    /// Needs no lock, since each file is replaced whole.
    pub fn load(&self) -> Graph {
        let mut graph = Graph::default();
        let mut alive = HashMap::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let id = entry.file_name().to_str().and_then(|name| name.strip_suffix(".json")?.parse().ok());
            let Some(id) = id else { continue };
            match read(&entry.path()) {
                Ok(mut task) => {
                    task.id = id;
                    if task
                        .holder
                        .take_if(|holder| !*alive.entry(holder.clone()).or_insert_with(|| self.is_alive(holder)))
                        .is_some()
                    {
                        task.status = WorkStatus::Pending;
                        graph.abandoned.insert(id, task.owner.take());
                    }
                    graph.tasks.insert(id, task);
                }
                Err(error) => {
                    drop(graph.damaged.insert(id, format!("{} cannot be read: {error:#}", entry.path().display())))
                }
            }
        }
        graph
    }

    pub fn save(&self, task: &StoredTask) -> Result<()> {
        let path = self.folder.join(format!("{}.json", task.id));
        files::save(&path, &serde_json::to_vec_pretty(task)?).with_context(|| format!("cannot save {}", path.display()))
    }

    /// While the returned file is open, the holder counts as alive.
    pub fn hold(&self, holder: &SessionId) -> Result<File> {
        files::lock_file(&self.liveness_file(holder)).context("cannot take a claim")
    }

    fn is_alive(&self, holder: &SessionId) -> bool {
        File::open(self.liveness_file(holder)).is_ok_and(|liveness_file| {
            let is_free = liveness_file.try_lock_shared().is_ok();
            // A child that is being forked right now must not keep the probe's lock.
            let _ = liveness_file.unlock();
            !is_free
        })
    }

    fn liveness_file(&self, holder: &SessionId) -> PathBuf {
        self.folder.join(".holders").join(holder.as_str().replace('/', "-"))
    }
}

fn read(path: &Path) -> Result<StoredTask> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let text = files::read_text_file(path)?.context("it has just been deleted")?;
    let Versioned { version } = serde_json::from_str(&text)?;
    ensure!(version <= FORMAT_VERSION, "it has task format {version}; upgrade longrein to open it");
    Ok(serde_json::from_str(&text)?)
}
