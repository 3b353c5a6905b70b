//! When a dialog that the user did not ask for may take keys.
//!
//! It must have been on screen for [`DELAY`] with no typing, so that keys in flight cannot answer it. While the
//! draft holds text they keep going there, until the user chooses the dialog.

use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Arming {
    /// The dialog on screen, and since when it has been there without typing.
    shown: Option<(u64, Instant)>,
    chosen: bool,
}

impl Arming {
    /// Called with every frame. A dialog that leaves the screen starts over when it comes back.
    pub fn show(&mut self, dialog: Option<u64>, now: Instant) {
        if self.shown.map(|(id, _)| id) != dialog {
            *self = Self { shown: dialog.map(|id| (id, now)), chosen: false };
        }
    }

    /// A key or a paste went elsewhere.
    pub fn typed(&mut self, now: Instant) {
        *self = Self { shown: self.shown.map(|(id, _)| (id, now)), chosen: false };
    }

    /// In the midst of typing, the key may have been meant for the draft, so the pause is still to come.
    pub fn choose(&mut self, now: Instant) {
        if self.quiet_at().is_some_and(|quiet| now < quiet) {
            self.typed(now);
        }
        self.chosen = true;
    }

    /// Whether the draft still comes first.
    pub fn awaits_choice(&self, draft_is_empty: bool) -> bool {
        !draft_is_empty && !self.chosen
    }

    pub fn is_armed(&self, dialog: u64, draft_is_empty: bool, now: Instant) -> bool {
        !self.awaits_choice(draft_is_empty)
            && self.shown.is_some_and(|(id, since)| id == dialog && now >= since + DELAY)
    }

    pub fn quiet_at(&self) -> Option<Instant> {
        self.shown.map(|(_, since)| since + DELAY)
    }
}
