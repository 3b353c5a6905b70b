//! Where the panes go: side by side when there is room, and as tabs when there is not.

use ratatui::layout::{Position, Rect};

use super::keymap::Action;

/// From this width on, all panes show at once.
const WIDE: u16 = 120;
/// A border, and one row inside it.
pub const MIN_PANE_ROWS: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PaneId {
    Conversation,
    Todos,
    Tools,
    Diff,
}

impl PaneId {
    pub const ALL: [Self; 4] = [Self::Conversation, Self::Todos, Self::Tools, Self::Diff];

    pub fn title(self) -> &'static str {
        ["Conversation", "Todos", "Tools", "Diff"][self as usize]
    }

    pub fn focus_action(self) -> Action {
        [Action::FocusConversation, Action::FocusTodos, Action::FocusTools, Action::FocusDiff][self as usize]
    }
}

pub struct Layout {
    /// The pane that has the keyboard, if the composer has not.
    pub focus: Option<PaneId>,
    pub enlarged: bool,
    hidden: [bool; 4],
    /// The Conversation's part of the width, in percent.
    share: u16,
    /// The rows that the user has given a side pane. The last one takes what is left.
    heights: [Option<u16>; 4],
}

impl Default for Layout {
    fn default() -> Self {
        Self { focus: None, enlarged: false, hidden: [false; 4], share: 58, heights: [None; 4] }
    }
}

impl Layout {
    /// The pane that is enlarged, searched or scrolled.
    pub fn current(&self) -> PaneId {
        self.focus.unwrap_or(PaneId::Conversation)
    }

    pub fn set_focus(&mut self, focus: Option<PaneId>) {
        self.enlarged &= focus.is_some() || self.current() == PaneId::Conversation;
        self.focus = focus;
        self.hidden[self.current() as usize] = false;
    }

    /// Hides the focused side pane. Without one, hides them all, or brings back those that are hidden.
    pub fn hide(&mut self) {
        self.heights = [None; 4];
        match self.current() {
            PaneId::Conversation if self.hidden.contains(&true) => self.hidden = [false; 4],
            PaneId::Conversation => self.hidden = [false, true, true, true],
            side => {
                self.set_focus(None);
                self.hidden[side as usize] = true;
            }
        }
    }

    pub fn nudge_divider(&mut self, percent: i16) {
        self.share = self.share.saturating_add_signed(percent).clamp(25, 80);
    }

    pub fn drag_divider(&mut self, to: Position, width: u16) {
        self.share = ((u32::from(to.x) + 1) * 100).div_ceil(width.max(1).into()).min(100) as u16;
        self.nudge_divider(0);
    }

    /// Moves the lower edge of one of `panes`, as they were last arranged, to row `y`.
    pub fn drag_edge(&mut self, pane_id: PaneId, y: u16, panes: &[(PaneId, Rect)]) {
        for &(side, area) in panes.iter().skip(1) {
            self.heights[side as usize] =
                Some(if side == pane_id { (y + 1).saturating_sub(area.y) } else { area.height });
        }
    }

    /// Gives the focused side pane more rows or fewer, by its lower edge or, if it is the last, by its upper one.
    pub fn nudge_height(&mut self, rows: i16, panes: &[(PaneId, Rect)]) {
        let sides = panes.get(1..).unwrap_or_default();
        let Some(index) = sides.iter().position(|(pane_id, _)| Some(*pane_id) == self.focus) else { return };
        let (above, rows) = if index + 1 == sides.len() { (index.saturating_sub(1), -rows) } else { (index, rows) };
        let (pane_id, area) = sides[above];
        self.drag_edge(pane_id, (area.bottom() - 1).saturating_add_signed(rows), panes);
    }

    /// The panes that show, with their borders. A lone one has tabs for the others.
    pub fn arrange(&self, area: Rect, todo_rows: impl Fn(u16) -> u16) -> Vec<(PaneId, Rect)> {
        let sides: Vec<_> = PaneId::ALL.into_iter().skip(1).filter(|pane_id| !self.hidden[*pane_id as usize]).collect();
        if self.enlarged || sides.is_empty() || area.width < WIDE || area.height < MIN_PANE_ROWS * sides.len() as u16 {
            return vec![(self.current(), area)];
        }
        let left = (u32::from(area.width) * u32::from(self.share) / 100) as u16;
        let mut panes = vec![(PaneId::Conversation, Rect { width: left, ..area })];
        let mut rest = Rect { x: area.x + left, width: area.width - left, ..area };
        let todo_rows = todo_rows(rest.width - 4);
        for (pane_id, later) in sides.iter().copied().zip((0..sides.len() as u16).rev()) {
            let wanted = match (pane_id, self.focus) {
                (PaneId::Todos, Some(PaneId::Todos)) => todo_rows.saturating_add(2).min(area.height * 2 / 3),
                (PaneId::Todos, _) => todo_rows.saturating_add(2).min(area.height / 3),
                (_, Some(PaneId::Tools)) => rest.height * 2 / 3,
                (_, Some(PaneId::Diff)) => rest.height / 3,
                _ => rest.height * 9 / 20,
            };
            let wanted = if later == 0 { rest.height } else { self.heights[pane_id as usize].unwrap_or(wanted) };
            let height = wanted.clamp(MIN_PANE_ROWS, rest.height - later * MIN_PANE_ROWS);
            panes.push((pane_id, Rect { height, ..rest }));
            rest = Rect { y: rest.y + height, height: rest.height - height, ..rest };
        }
        panes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_panes_tile_the_area_at_every_size() {
        for (width, height) in [10, 80, 119, 120, 160].into_iter().flat_map(|w| (0..45).map(move |h| (w, h))) {
            for focus in PaneId::ALL {
                let area = Rect::new(0, 0, width, height);
                let panes = Layout { focus: Some(focus), ..Layout::default() }.arrange(area, |_| 30);
                assert_eq!(panes.iter().map(|(_, pane)| pane.area()).sum::<u32>(), area.area());
                assert_eq!(panes.len(), if width >= 120 && height >= 9 { 4 } else { 1 });
                assert!(panes.iter().any(|(pane_id, _)| *pane_id == focus));
            }
        }
    }

    #[test]
    fn a_hidden_pane_comes_back_when_it_is_focused() {
        let mut layout = Layout::default();
        let shown = |layout: &Layout| layout.arrange(Rect::new(0, 0, 160, 40), |_| 1).len();
        layout.hide();
        assert_eq!(shown(&layout), 1);
        layout.set_focus(Some(PaneId::Diff));
        assert_eq!(shown(&layout), 2);
        layout.hide();
        assert_eq!((shown(&layout), layout.focus), (1, None));
        layout.hide();
        assert_eq!(shown(&layout), 4);
    }
}
