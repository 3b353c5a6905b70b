//! The progress note that follows a compaction. It holds the facts that must survive even a poor summary.

use std::path::Path;

use super::compaction::ContextWindow;
use super::transcript::clip;
use crate::protocol::Seq;
use crate::session::State;

/// The share of the window, in percent, that the user's earlier requests may take.
const REQUESTS_SHARE: u64 = 25;
const SHORTEST_REQUEST_BYTES: usize = 200;
const MAX_CHANGED_FILES: usize = 100;

/// `archive` is the folder where the removed steps are kept as text.
pub fn progress_note(state: &State, keep_from: Seq, window: ContextWindow, jobs: &[String], archive: &Path) -> String {
    let requests: Vec<&str> =
        state.requests.iter().filter(|(seq, _)| *seq < keep_from).map(|(_, text)| &**text).collect();
    let todos = state.todos.iter().map(|todo| format!("[{}] {}", todo.status.words(), todo.content));
    let mut files: Vec<_> = state.changed_files.iter().take(MAX_CHANGED_FILES).cloned().collect();
    if state.changed_files.len() > files.len() {
        files.push(format!("and {} more", state.changed_files.len() - files.len()));
    }
    let sections = [
        (
            "The user's requests, oldest first, word for word",
            fit(&requests, window.bytes(REQUESTS_SHARE)).join("\n---\n"),
        ),
        ("Pinned by the user", bullets(state.pinned.iter().cloned())),
        ("The plan", state.plan.as_deref().unwrap_or_default().to_owned()),
        ("Todos", bullets(todos)),
        ("Files changed so far", bullets(files)),
        ("Jobs still running", bullets(jobs.iter().cloned())),
    ];
    let mut note = format!(
        "Earlier steps were removed to make room. Go on with the work from here. They are kept in full in {}, where Grep and Read find them.",
        archive.display()
    );
    for (heading, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
        note += &format!("\n\n# {heading}\n{body}");
    }
    note
}

fn bullets(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("- {line}")).collect::<Vec<_>>().join("\n")
}

/// Fits the requests into `budget` bytes. First the longest, usually pasted logs, lose their middles. If that is not
/// enough, the oldest are dropped, except the first.
fn fit(requests: &[&str], budget: usize) -> Vec<String> {
    let size = |requests: &[&str], cap: usize| requests.iter().map(|text| text.len().min(cap)).sum::<usize>();
    let mut cap = budget.max(SHORTEST_REQUEST_BYTES);
    while size(requests, cap) > budget && cap > SHORTEST_REQUEST_BYTES {
        cap = (cap * 9 / 10).max(SHORTEST_REQUEST_BYTES);
    }
    let mut kept: Vec<_> = requests.iter().map(|text| clip(text, cap).into_owned()).collect();
    let mut excess = size(requests, cap).saturating_sub(budget);
    let middle = requests.get(1..requests.len().saturating_sub(1)).unwrap_or_default();
    let dropped = middle.iter().take_while(|text| {
        let needed = excess > 0;
        excess = excess.saturating_sub(text.len().min(cap));
        needed
    });
    if let dropped @ 1.. = dropped.count() {
        kept.splice(1..=dropped, [format!("[{dropped} requests left out]")]);
    }
    kept
}
