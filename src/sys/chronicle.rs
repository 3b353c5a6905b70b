//! The project's `events.jsonl`: a line for every change in the life of a task, a teammate or a worktree.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::files;

const FORMAT_VERSION: u32 = 1;
/// Past this size the file is set aside, in place of the one before.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Chronicle(PathBuf);

impl Chronicle {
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
        if let Err(error) = append_line(&self.0, &line.to_string()) {
            tracing::warn!("cannot write {}: {error}", self.0.display());
        }
    }
}

/// Appends a line to a file that other processes append to as well, on a fresh line even after a torn one.
pub fn append_line(path: &Path, line: &str) -> io::Result<File> {
    let mut file = files::open_append(path)?;
    let mut last = [b'\n'];
    if let Some(at) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, at)?;
    }
    file.write_all(format!("{}{line}\n", if last == [b'\n'] { "" } else { "\n" }).as_bytes())?;
    Ok(file)
}
