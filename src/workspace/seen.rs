//! What a model knows of a file, so that it cannot overwrite what it has not seen.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use super::codec::Codec;
use super::{MAX_EDITABLE_BYTES, WriteResult, read_node};
use crate::protocol::{LineKind, Node, SeenFile};
use crate::sys::lock;

/// Contents lately seen, by hash, so that a refusal can show what has changed since. Only a cache.
static RECENT: Mutex<VecDeque<(String, Arc<[u8]>)>> = Mutex::new(VecDeque::new());
const MAX_RECENT_BYTES: usize = 2 << 20;
const MAX_RECENT_FILES: usize = 200;

/// What the model knows once its own edit is written. `None` if it knows no more than before.
pub fn seen_after(result: &WriteResult, before: Option<&SeenFile>) -> Option<SeenFile> {
    let (Some(Node::File { bytes, .. }), Some(diff)) = (&result.written, &result.diff) else { return None };
    let codec = Codec::detect(bytes)?;
    let total_lines = codec.lines(&bytes[codec.bom..]).len();
    let before = match &result.before {
        Node::File { bytes, .. } if !bytes.is_empty() => Some(before.filter(|seen| seen.hash == hash_of(bytes))?),
        _ => None,
    };
    let shown = match before {
        _ if !result.is_text_complete => Vec::new(),
        Some(before) if !is_whole(before) => {
            let mut known = vec![false; before.total_lines];
            for (start, end) in &before.shown {
                known.get_mut(*start..*end)?.fill(true);
            }
            let mut old = known.into_iter();
            let mut new = Vec::new();
            for hunk in &diff.hunks {
                new.extend(old.by_ref().take((hunk.new_start - 1).saturating_sub(new.len())));
                for line in hunk.lines.iter() {
                    let known = line.kind == LineKind::Added || old.next()?;
                    new.extend((line.kind != LineKind::Removed).then_some(known));
                }
            }
            new.into_iter().chain(old).enumerate().filter(|(_, known)| *known).map(|(at, _)| (at, at + 1)).collect()
        }
        _ => vec![(0, total_lines)],
    };
    Some(seen(&result.path, bytes, shown, total_lines))
}

/// Finds the files that the model knows and that change while a command of its own, or a hook on its call, runs.
pub struct SeenWatch(Vec<(PathBuf, String, Option<FileVersion>)>);

/// The inode, the size and the time of the last change.
type FileVersion = (u64, u64, i64, i64);

impl SeenWatch {
    pub fn start<'a>(files: impl Iterator<Item = &'a SeenFile>) -> Self {
        Self(files.map(|seen| (seen.path.clone(), seen.hash.clone(), version_of(&seen.path))).collect())
    }

    pub fn removed(&self) -> Vec<PathBuf> {
        self.0
            .iter()
            .filter(|(path, _, before)| before.is_some() && !path.exists())
            .map(|(path, ..)| path.clone())
            .collect()
    }

    /// The changed files as the model now knows them: it may edit each, but has seen none of its lines.
    pub fn finish(self) -> Vec<SeenFile> {
        let touched = self.0.into_iter().filter(|(path, _, before)| version_of(path) != *before);
        let changed = |(path, hash, _): (PathBuf, String, _)| {
            let Node::File { bytes, .. } = read_node(&path, MAX_EDITABLE_BYTES).ok()? else { return None };
            let lines = bytes.split_inclusive(|byte| *byte == b'\n').count();
            Some(seen(&path, &bytes, Vec::new(), lines)).filter(|now| now.hash != hash)
        };
        let mut changed: Vec<_> = touched.filter_map(changed).collect();
        changed.sort_by(|a, b| a.path.cmp(&b.path));
        changed
    }
}

fn version_of(path: &Path) -> Option<FileVersion> {
    path.metadata().ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}

/// Whether the file was changed or removed after `since`, and is no longer as the model knows it.
pub fn changed_since(seen: &SeenFile, since: Timestamp) -> bool {
    // The removal of a file shows in the time of the nearest folder that is left.
    let changed = seen.path.ancestors().find_map(version_of).map(|(.., seconds, nanoseconds)| (seconds, nanoseconds));
    let is_known = |node: Node| matches!(node, Node::File { bytes, .. } if hash_of(&bytes) == seen.hash);
    changed >= Some((since.as_second(), since.subsec_nanosecond().into()))
        && !read_node(&seen.path, MAX_EDITABLE_BYTES).is_ok_and(is_known)
}

pub fn seen(path: &Path, bytes: &Arc<[u8]>, shown: Vec<(usize, usize)>, total_lines: usize) -> SeenFile {
    let hash = hash_of(bytes);
    remember(&hash, bytes);
    let mut seen = SeenFile { path: path.to_owned(), hash, shown: Vec::new(), total_lines };
    seen.add(&shown);
    seen
}

pub fn hash_of(bytes: &[u8]) -> String {
    format!("{:.32}", blake3::hash(bytes).to_hex().as_str())
}

pub fn is_whole(seen: &SeenFile) -> bool {
    first_unseen(seen) >= seen.total_lines
}

pub fn first_unseen(seen: &SeenFile) -> usize {
    seen.shown.first().filter(|(start, _)| *start == 0).map_or(0, |(_, end)| *end)
}

pub fn recall(seen: &SeenFile) -> Option<Arc<[u8]>> {
    lock(&RECENT).iter().find(|(hash, _)| *hash == seen.hash).map(|(_, bytes)| bytes.clone())
}

fn remember(hash: &str, bytes: &Arc<[u8]>) {
    if bytes.len() > MAX_RECENT_BYTES / 4 {
        return;
    }
    let mut recent = lock(&RECENT);
    recent.retain(|(known, _)| known != hash);
    recent.push_front((hash.to_owned(), bytes.clone()));
    recent.truncate(MAX_RECENT_FILES);
    while recent.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > MAX_RECENT_BYTES {
        recent.pop_back();
    }
}
