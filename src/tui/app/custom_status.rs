//! The output of the user's `ui.status_line` command. It runs when the status changes, one at a time, and on no timer.

use ratatui::text::Line;

use super::{App, Damage, Origin, Task};
use crate::tui::effect::Query;
use crate::tui::status;

const MAX_LINES: usize = 3;

#[derive(Default)]
pub struct CustomStatus {
    pub lines: Vec<Line<'static>>,
    is_running: bool,
    /// The status has changed since the running command started.
    is_stale: bool,
}

impl App {
    pub(super) fn refresh_custom_status(&mut self) {
        if self.ui.config.settings.ui.status_line.is_none() || !self.session.caught_up {
            return;
        }
        self.custom_status.is_stale = std::mem::replace(&mut self.custom_status.is_running, true);
        if !self.custom_status.is_stale {
            self.tasks.push(Task::Fetch(Origin::App, Query::StatusLine));
        }
    }

    pub(super) fn set_custom_status(&mut self, printed: anyhow::Result<String>) {
        let theme = &self.ui.theme;
        self.custom_status.is_running = false;
        self.custom_status.lines = match printed {
            Ok(printed) => {
                printed.trim_end().lines().take(MAX_LINES).map(|line| status::coloured(line, theme)).collect()
            }
            Err(error) => vec![Line::styled(crate::sys::text::one_line(&format!("{error:#}"), 400), theme.warning)],
        };
        self.frames.damage(Damage::All);
        if self.custom_status.is_stale {
            self.refresh_custom_status();
        }
    }
}
