//! Text that is kept beside the log, where the model can read it when it is not in the window.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use super::worker::Worker;
use crate::protocol::Seq;
use crate::sys::{self, files};

impl Worker {
    /// Names the file that holds an entry's text.
    pub fn blob_namer(&self) -> impl Fn(Seq) -> PathBuf + Send + use<> {
        let (services, id) = (self.services.clone(), self.profile.id.clone());
        move |seq| services.folder.blob(&id, seq)
    }

    /// The place for any other text of this agent's.
    pub fn blob_called(&self, name: &str) -> PathBuf {
        self.services.folder.blobs().join(format!("{}-{name}.txt", self.profile.id))
    }
}

/// Writes blobs. One that exists may be linked from a fork, so it is replaced and not written into.
pub async fn keep(copies: Vec<(PathBuf, Arc<str>)>) -> anyhow::Result<()> {
    sys::blocking(|| {
        copies.into_iter().try_for_each(|(path, text)| {
            let _ = std::fs::remove_file(&path);
            let written = files::open_append(&path).and_then(|mut file| file.write_all(text.as_bytes()));
            written.with_context(|| format!("cannot write {}", path.display()))
        })
    })
    .await
}
