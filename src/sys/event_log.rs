//! The project's `events.jsonl`: a line for every change in the life of a task, a teammate or a worktree.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::files;

const FORMAT_VERSION: u32 = 1;
/// Past this size the file is set aside, in place of the one before.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct ProjectEventLog(PathBuf);

impl ProjectEventLog {
    pub fn of(project: &Path) -> Self {
        Self(project.join("events.jsonl"))
    }

    /// `details` is an object. Nothing is read back from here, so a failure costs the record and not the work.
    pub fn note(&self, event: &str, details: Value) {
        let mut line = json!({ "version": FORMAT_VERSION, "at": jiff::Timestamp::now(), "event": event });
        if let (Some(line), Value::Object(details)) = (line.as_object_mut(), details) {
            line.extend(details);
        }
        if fs::metadata(&self.0).is_ok_and(|found| found.len() > MAX_BYTES) {
            let _ = fs::rename(&self.0, self.0.with_extension("old.jsonl"));
        }
        if let Err(error) = files::append_line(&self.0, &line.to_string()) {
            tracing::warn!("cannot write {}: {error}", self.0.display());
        }
    }
}
