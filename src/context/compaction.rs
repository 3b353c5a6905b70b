//! Deciding what leaves a window that is filling up. Nothing here does I/O.
//!
//! Each change to the history costs the prompt cache, so changes come rarely and in bulk. First old tool output
//! gives way to pointers. When that is not enough, older steps give way to a progress note and a summary. A cut
//! falls only before a reply or after the last result, so it never parts a call from its result.

use crate::protocol::Seq;
use crate::session::{History, Item, Part};

/// Shares of the window, in percent.
const PRUNE_AT: u64 = 65;
const SUMMARIZE_AT: u64 = 82;
const SMALLEST_BATCH: u64 = 10;
const RECENT: u64 = 20;

/// A model's context window, in tokens.
#[derive(Clone, Copy, Debug)]
pub struct Window(pub u64);

impl Window {
    pub fn percent(self, share: u64) -> u64 {
        self.0.saturating_mul(share) / 100
    }

    /// The same share, in bytes of text.
    pub fn bytes(self, share: u64) -> usize {
        usize::try_from(self.percent(share).saturating_mul(7) / 2).unwrap_or(usize::MAX)
    }

    pub fn is_filling(self, used: u64) -> bool {
        used >= self.percent(PRUNE_AT)
    }

    pub fn is_full(self, used: u64) -> bool {
        used >= self.percent(SUMMARIZE_AT)
    }
}

/// The entry before which output is worth pruning. What the model has not seen yet always stays.
pub fn prune_point(history: &History, window: Window) -> Option<Seq> {
    let last_reply = history.items.iter().rposition(Item::is_reply)?;
    let (old, kept) = history.items.split_at(recent_start(&history.items, window).min(last_reply));
    let freed: u64 = old.iter().map(Item::prunable_tokens).sum();
    (freed >= window.percent(SMALLEST_BATCH).max(1)).then(|| first_seq(kept))?
}

/// Splits the items into those to summarise and the entry from which all are kept. `next` is the next entry's
/// number. With `keep_recent` off, only input that has had no reply stays. `None` if there is nothing to summarise.
pub fn cut(history: &History, window: Window, keep_recent: bool, next: Seq) -> Option<(&[Item], Seq)> {
    let items = &history.items;
    let unanswered = Some(waiting_start(items, window)).filter(|start| *start > 0)?;
    let first_reply = items.iter().position(Item::is_reply).unwrap_or(items.len());
    // The last step has a larger allowance, since its results are what the model is waiting for.
    let last_step =
        items.iter().rposition(Item::is_reply).filter(|at| tokens(&items[*at..]) <= window.percent(2 * RECENT));
    let recent = (recent_start(items, window)..items.len()).find(|at| *at > first_reply && items[*at].is_reply());
    let kept_step = recent.or(last_step.filter(|at| *at > first_reply)).filter(|_| keep_recent);
    let (old, kept) = items.split_at(kept_step.unwrap_or(unanswered));
    Some((old, first_seq(kept).unwrap_or(next)))
}

/// Where the input begins that waits for a reply. Earlier input that was too long to get one waits no more, or it
/// would stand in the way of every later prompt.
fn waiting_start(items: &[Item], window: Window) -> usize {
    let start = items.iter().rposition(|item| !matches!(item.part, Part::Input(_))).map_or(0, |at| at + 1);
    let last_prompt = items.iter().rfind(|item| item.is_prompt()).map_or(0, |item| item.seq);
    let end = start + items[start..].iter().take_while(|item| item.seq < last_prompt).count();
    if tokens(&items[start..end]) > window.percent(2 * RECENT) { end } else { start }
}

/// Where the newest items begin that fit in the share kept for recent work.
fn recent_start(items: &[Item], window: Window) -> usize {
    let mut total = 0;
    let too_old = items.iter().rposition(|item| {
        total += item.tokens;
        total > window.percent(RECENT)
    });
    too_old.map_or(0, |at| at + 1)
}

fn tokens(items: &[Item]) -> u64 {
    items.iter().map(|item| item.tokens).sum()
}

fn first_seq(items: &[Item]) -> Option<Seq> {
    items.iter().map(|item| item.seq).min()
}
