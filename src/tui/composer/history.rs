//! Earlier prompts of this project, kept in one file that all its sessions append to.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Paths;
use crate::sys::files;
use crate::sys::text::sanitize;

const VERSION: u32 = 1;
/// A longer prompt can be recalled in this session only.
const MAX_STORED_BYTES: usize = 64 << 10;
/// Past this size, the older half of the file is dropped.
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct History {
    /// Oldest first.
    prompts: Vec<String>,
    /// The index of the prompt being shown, and the draft that it replaced.
    browsing: Option<(usize, String)>,
}

#[derive(Serialize, Deserialize)]
struct StoredPrompt {
    version: u32,
    text: String,
}

impl History {
    pub fn loaded(&mut self, earlier: Vec<String>) {
        if let Some((index, _)) = &mut self.browsing {
            *index += earlier.len();
        }
        self.prompts.splice(..0, earlier);
    }

    /// Returns the prompt if it is worth storing.
    pub fn add(&mut self, prompt: &str) -> Option<String> {
        self.browsing = None;
        let new = !prompt.trim().is_empty() && self.prompts.last().is_none_or(|last| last != prompt);
        self.prompts.extend(new.then(|| prompt.to_owned()));
        (new && prompt.len() <= MAX_STORED_BYTES).then(|| prompt.to_owned())
    }

    /// Without duplicates.
    pub fn newest_first(&self) -> impl Iterator<Item = &str> {
        let mut seen = std::collections::HashSet::new();
        self.prompts.iter().rev().map(String::as_str).filter(move |prompt| seen.insert(*prompt))
    }

    /// Whether `draft` is a recalled prompt, unchanged.
    pub fn is_showing(&self, draft: &str) -> bool {
        self.browsing.as_ref().is_some_and(|(index, _)| self.prompts[*index] == draft)
    }

    /// The next older or newer prompt. After the newest comes the draft that was put aside.
    pub fn step(&mut self, older: bool, draft: String) -> Option<String> {
        let from = self.browsing.as_ref().map_or(self.prompts.len(), |(index, _)| *index);
        let to = if older { from.checked_sub(1)? } else { self.browsing.as_ref().map(|_| from + 1)? };
        let saved_draft = self.browsing.take().map_or(draft, |(_, saved_draft)| saved_draft);
        let Some(prompt) = self.prompts.get(to) else { return Some(saved_draft) };
        self.browsing = Some((to, saved_draft));
        Some(prompt.clone())
    }
}

pub fn path(paths: &Paths) -> PathBuf {
    paths.project.join("prompts.history")
}

/// Lines that are damaged, or of a later version, are passed over and left in the file.
pub fn load(path: &Path) -> Vec<String> {
    let text = files::read_text_file(path).ok().flatten().unwrap_or_default();
    let stored = text.lines().filter_map(|line| serde_json::from_str::<StoredPrompt>(line).ok());
    stored.filter(|stored| stored.version <= VERSION).map(|stored| sanitize(&stored.text).into_owned()).collect()
}

pub fn append(path: &Path, text: String) -> io::Result<()> {
    let _lock = files::lock_file(&path.with_extension("lock"))?;
    let mut file = files::open_append(path)?;
    // The line end comes first, so that a torn line cannot take the next one with it.
    file.write_all(format!("\n{}", serde_json::to_string(&StoredPrompt { version: VERSION, text })?).as_bytes())?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        let bytes = std::fs::read(path)?;
        let newer = &bytes[bytes.len() - (MAX_FILE_BYTES / 2) as usize..];
        files::save(path, &newer[newer.iter().position(|byte| *byte == b'\n').unwrap_or(0)..])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_is_still_read() {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/prompts-v1.history");
        assert_eq!(load(&fixture), ["fix the test", "two\nlines"]);
    }

    #[test]
    fn the_file_stays_bounded_and_keeps_the_newest() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history");
        let prompt = |n: usize| format!("{n} {}", "é".repeat(20_000));
        (0..40).for_each(|n| append(&path, prompt(n)).unwrap());
        let kept = load(&path);
        assert!(path.metadata().unwrap().len() <= MAX_FILE_BYTES && kept.len() >= 12);
        assert_eq!(kept, (40 - kept.len()..40).map(prompt).collect::<Vec<_>>());
    }

    #[test]
    fn browsing_ends_at_the_draft_that_was_put_aside() {
        let mut history = History::default();
        history.add("second");
        history.loaded(vec!["first".into()]);
        let seen = [true, true, true, false, false, false].map(|older| history.step(older, "draft".into()));
        assert_eq!(
            seen.each_ref().map(Option::as_deref),
            [Some("second"), Some("first"), None, Some("second"), Some("draft"), None]
        );
    }
}
