//! Compaction keeps a conversation within the model's context window. This file decides when to compact and where to
//! cut, and does no I/O. Before each request there are two stages:
//!
//! 1. From `PRUNE_AT` percent of the window, old tool output is replaced by the path of a file that holds it.
//! 2. From `SUMMARIZE_AT` percent, older steps are replaced by a progress note (`progress_note.rs`), which is built
//!    from the log, and a summary (`summary.rs`), which the model writes.
//!
//! The newest steps stay verbatim, and a cut never separates a tool call from its result. Each stage is appended to the
//! log as a record, so a resumed session rebuilds the same history. Editing the history invalidates the prompt cache,
//! so compaction runs rarely and frees much at once.

use crate::protocol::Seq;
use crate::session::{History, Item, Part};

/// Percentages of the context window.
const PRUNE_AT: u64 = 65;
const SUMMARIZE_AT: u64 = 82;
const MIN_PRUNE: u64 = 10;
const KEEP_RECENT: u64 = 20;

/// A model's context window, in tokens.
#[derive(Clone, Copy, Debug)]
pub struct ContextWindow(pub u64);

impl ContextWindow {
    pub fn percent(self, share: u64) -> u64 {
        self.0.saturating_mul(share) / 100
    }

    /// `share` percent of the window, in bytes of text.
    pub fn bytes(self, share: u64) -> usize {
        usize::try_from(self.percent(share).saturating_mul(7) / 2).unwrap_or(usize::MAX)
    }

    pub fn should_prune(self, used: u64) -> bool {
        used >= self.percent(PRUNE_AT)
    }

    pub fn should_summarize(self, used: u64) -> bool {
        used >= self.percent(SUMMARIZE_AT)
    }
}

/// The entry before which tool output should be pruned, if that frees enough. Output that the model has not seen yet is
/// never pruned.
pub fn prune_point(history: &History, window: ContextWindow) -> Option<Seq> {
    let last_reply = history.items.iter().rposition(Item::is_reply)?;
    let (old, kept) = history.items.split_at(recent_start(&history.items, window).min(last_reply));
    let freed: u64 = old.iter().map(Item::prunable_tokens).sum();
    (freed >= window.percent(MIN_PRUNE).max(1)).then(|| first_seq(kept))?
}

/// The same for a request of `used` tokens that was refused without a cause. `None` unless pruning takes out a quarter.
pub fn trial_prune_point(history: &History, used: u64) -> Option<Seq> {
    let (old, kept) = history.items.split_at(history.items.iter().rposition(Item::is_reply)?);
    (old.iter().map(Item::prunable_tokens).sum::<u64>() > used / 4).then(|| first_seq(kept))?
}

/// Returns the items to summarise and the first entry to keep, or `None` if there is nothing to summarise. `next` is
/// the next entry's number. With `keep_recent` off, only unanswered input is kept.
pub fn cut(history: &History, window: ContextWindow, keep_recent: bool, next: Seq) -> Option<(&[Item], Seq)> {
    let items = &history.items;
    let unanswered = Some(unanswered_start(items, window)).filter(|start| *start > 0)?;
    let first_reply = items.iter().position(Item::is_reply).unwrap_or(items.len());
    // The last step has a larger allowance, since its results are what the model is waiting for.
    let last_step =
        items.iter().rposition(Item::is_reply).filter(|at| tokens(&items[*at..]) <= window.percent(2 * KEEP_RECENT));
    let recent = (recent_start(items, window)..items.len()).find(|at| *at > first_reply && items[*at].is_reply());
    let kept_step = recent.or(last_step.filter(|at| *at > first_reply)).filter(|_| keep_recent);
    let (old, kept) = items.split_at(kept_step.unwrap_or(unanswered));
    Some((old, first_seq(kept).unwrap_or(next)))
}

/// The index of the first unanswered input. Earlier input that was too long to get a reply is excluded, or it would
/// make every later request overflow.
fn unanswered_start(items: &[Item], window: ContextWindow) -> usize {
    let start = items.iter().rposition(|item| !matches!(item.part, Part::Input(_))).map_or(0, |at| at + 1);
    let last_prompt = items.iter().rfind(|item| item.is_prompt()).map_or(0, |item| item.seq);
    let end = start + items[start..].iter().take_while(|item| item.seq < last_prompt).count();
    if tokens(&items[start..end]) > window.percent(2 * KEEP_RECENT) { end } else { start }
}

/// The index of the oldest item within the `KEEP_RECENT` share of the window.
fn recent_start(items: &[Item], window: ContextWindow) -> usize {
    let mut total = 0;
    let too_old = items.iter().rposition(|item| {
        total += item.tokens;
        total > window.percent(KEEP_RECENT)
    });
    too_old.map_or(0, |at| at + 1)
}

fn tokens(items: &[Item]) -> u64 {
    items.iter().map(|item| item.tokens).sum()
}

fn first_seq(items: &[Item]) -> Option<Seq> {
    items.iter().map(|item| item.seq).min()
}
