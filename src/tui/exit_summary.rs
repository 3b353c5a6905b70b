//! The summary that is printed after the interface has closed.

use crate::protocol::{FileDiff, SessionId, Spend};
use crate::sys::text::{compact_number, counted, one_line};

const MAX_FILES: usize = 12;

/// `changes` is `None` if they are not known.
pub fn summary(changes: Option<&[FileDiff]>, spend: Spend, resumable: Option<&SessionId>) -> String {
    let mut lines = Vec::new();
    if let Some(files) = changes.filter(|files| !files.is_empty()) {
        lines.push(format!("Changed {}:", counted(files.len(), "file")));
        let listed = files.iter().take(MAX_FILES);
        lines.extend(listed.map(|file| format!("  {}  +{} -{}", one_line(&file.path, 200), file.added, file.removed)));
        lines.extend((files.len() > MAX_FILES).then(|| format!("  and {} more", files.len() - MAX_FILES)));
    }
    let [read, written] = [spend.usage.prompt(), spend.usage.output].map(compact_number);
    lines.push(format!("{read} tokens in, {written} out, {spend}"));
    lines.extend(resumable.map(|id| format!("Resume with: longrein --resume {id}")));
    lines.join("\n")
}
