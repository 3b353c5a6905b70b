//! Keeps a dialog that opened by itself from stealing keys.
//!
//! It takes focus only after [`FOCUS_DELAY`] on screen with no typing, so that keys in flight cannot answer it. While the
//! draft has text, keys stay there until the user switches to the dialog.

use std::time::{Duration, Instant};

const FOCUS_DELAY: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct FocusGuard {
    /// The dialog on screen, and since when it has been there without typing.
    shown: Option<(u64, Instant)>,
    chosen: bool,
}

impl FocusGuard {
    /// Called with every frame. A dialog that leaves the screen starts over when it comes back.
    pub fn show(&mut self, dialog: Option<u64>, now: Instant) {
        if self.shown.map(|(id, _)| id) != dialog {
            *self = Self { shown: dialog.map(|id| (id, now)), chosen: false };
        }
    }

    /// Restarts the delay, since a key or a paste went elsewhere.
    pub fn typed(&mut self, now: Instant) {
        *self = Self { shown: self.shown.map(|(id, _)| (id, now)), chosen: false };
    }

    /// The user switched to the dialog. During typing that key may have been meant for the draft, so the delay
    /// restarts.
    pub fn choose(&mut self, now: Instant) {
        if self.ready_at().is_some_and(|quiet| now < quiet) {
            self.typed(now);
        }
        self.chosen = true;
    }

    /// Whether the draft keeps the keys until the user switches to the dialog.
    pub fn awaits_choice(&self, draft_is_empty: bool) -> bool {
        !draft_is_empty && !self.chosen
    }

    pub fn accepts_keys(&self, dialog: u64, draft_is_empty: bool, now: Instant) -> bool {
        !self.awaits_choice(draft_is_empty)
            && self.shown.is_some_and(|(id, since)| id == dialog && now >= since + FOCUS_DELAY)
    }

    pub fn ready_at(&self) -> Option<Instant> {
        self.shown.map(|(_, since)| since + FOCUS_DELAY)
    }
}
