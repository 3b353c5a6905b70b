//! The Tools pane: every call and hook run, with its state, duration and output. Rewound calls stay, since they ran.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::calls::{Calls, Detail};
use crate::protocol::Body;
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::pager::Pager;
use crate::tui::view::{Canvas, Gesture, Pane, View};

pub struct Tools {
    pub(super) pager: Pager,
    calls: Calls,
}

impl Default for Tools {
    fn default() -> Self {
        Self { pager: Pager::default(), calls: Calls::new(Detail::Full) }
    }
}

impl Pane for Tools {
    fn apply(&mut self, body: &Body) -> Vec<Effect> {
        self.calls.apply(body, &mut self.pager);
        Vec::new()
    }

    fn badge(&self) -> String {
        match (self.calls.running(), self.pager.document.len() / 2) {
            (0, 0) => String::new(),
            (0, all) => all.to_string(),
            (running, _) => format!("{running} running"),
        }
    }
}

impl View for Tools {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        self.calls.tick(&mut self.pager.document);
        let empty = "Each read, edit and command shows here as it runs.";
        self.pager.draw(area, canvas, |canvas| vec![Line::styled(empty, canvas.theme.muted)]);
    }

    fn actions(&self) -> Vec<Action> {
        self.pager.actions()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        self.pager.hints(&[(Action::Accept, "output")])
    }

    fn handle(&mut self, gesture: Gesture) -> Vec<Effect> {
        self.pager.handle(gesture)
    }
}
