//! What a model knows of a file, so that it cannot overwrite what it has not seen.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::WriteResult;
use super::codec::Codec;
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
                for line in &hunk.lines {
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
