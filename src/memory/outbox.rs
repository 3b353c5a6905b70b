//! Changes on their way to a database: a folder with one file for each batch, named so that they sort by time.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::entry::{Change, FORMAT_VERSION, check_version};
use super::store::Store;
use crate::sys::{self, files};

pub struct Outbox(PathBuf);

#[derive(Default)]
pub struct Pending {
    pub changes: Vec<Change>,
    pub damage: Vec<String>,
    files: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Batch {
    version: u32,
    changes: Vec<Change>,
}

impl Outbox {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub async fn add(&self, changes: Vec<Change>) -> Result<()> {
        let name = format!("{:020}-{:08x}.json", jiff::Timestamp::now().as_nanosecond(), fastrand::u32(..));
        let path = self.0.join(name);
        let bytes = serde_json::to_vec(&Batch { version: FORMAT_VERSION, changes })?;
        sys::blocking(move || files::save(&path, &bytes).with_context(|| format!("cannot write {}", path.display())))
            .await
    }

    pub async fn waiting(&self) -> Pending {
        let folder = self.0.clone();
        sys::blocking(move || {
            let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
            paths.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
            paths.sort();
            let mut waiting = Pending::default();
            for path in paths {
                match read(&path) {
                    Ok(changes) => {
                        waiting.changes.extend(changes);
                        waiting.files.push(path);
                    }
                    Err(error) if path.exists() => waiting.damage.push(format!("{}: {error}", path.display())),
                    // Another process has delivered it meanwhile.
                    Err(_) => {}
                }
            }
            waiting
        })
        .await
    }

    /// Returns the batches that cannot be read. They stay where they are.
    pub async fn deliver(&self, store: &dyn Store) -> Result<Vec<String>> {
        let before_lock = self.waiting().await;
        if before_lock.files.is_empty() {
            return Ok(before_lock.damage);
        }
        // Concurrent deliveries could write a fact after its removal.
        let lock = self.0.join("lock");
        let _lock = sys::blocking(move || files::lock_file(&lock)).await?;
        let Pending { changes, damage, files } = self.waiting().await;
        store.append(&changes).await?;
        files.iter().try_for_each(fs::remove_file)?;
        Ok(damage)
    }
}

fn read(path: &Path) -> Result<Vec<Change>> {
    let batch: Batch = serde_json::from_slice(&fs::read(path)?)?;
    check_version(&batch.version.to_string()).map(|()| batch.changes)
}
