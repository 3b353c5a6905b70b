//! The mouse goes to what is under it, and a drag stays with what it began on.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::{App, Damage, Origin};
use crate::tui::layout::PaneId;
use crate::tui::view::InputEvent;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    View(Origin),
    Title(PaneId),
    Divider,
    /// The two borders between this side pane and the next.
    Edge(PaneId),
}

impl App {
    pub(super) fn mouse_event(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let target = match mouse.kind {
            MouseEventKind::Drag(_) => self.dragging,
            MouseEventKind::Up(_) => self.dragging.take(),
            _ => self.target_at(at),
        };
        let pressed = mouse.kind == MouseEventKind::Down(MouseButton::Left);
        if pressed {
            self.dragging = target;
            self.note_user_input();
            self.cancel_pending_key();
            self.frames.damage(Damage::All);
        }
        let wheel = matches!(mouse.kind, MouseEventKind::ScrollUp | MouseEventKind::ScrollDown);
        match target {
            Some(Target::Title(pane_id)) if pressed && self.modals.is_empty() => self.layout.set_focus(Some(pane_id)),
            Some(Target::Divider) if matches!(mouse.kind, MouseEventKind::Drag(_)) => {
                self.layout.drag_divider(at, self.areas.screen.width);
                self.frames.damage(Damage::All);
            }
            Some(Target::Edge(pane_id)) if matches!(mouse.kind, MouseEventKind::Drag(_)) => {
                self.layout.drag_edge(pane_id, at.y, &self.areas.panes);
                self.frames.damage(Damage::All);
            }
            Some(Target::View(Origin::Composer)) if pressed => {
                let text = self.areas.draft;
                self.layout.set_focus(None);
                self.focus_guard.typed(self.now);
                self.composer.field.click(Position::new(at.x.saturating_sub(text.x), at.y.saturating_sub(text.y)));
                self.compose(InputEvent::Mouse(mouse));
            }
            // A click on an unfocused dialog only switches to it, as Tab does.
            Some(Target::View(layer @ Origin::Layer(_))) if self.keyboard_focus() != layer && pressed => {
                self.focus_guard.choose(self.now)
            }
            Some(Target::View(layer @ Origin::Layer(_))) if self.keyboard_focus() != layer && !wheel => {}
            Some(Target::View(view @ (Origin::Pane(_) | Origin::Layer(_)))) => {
                self.dispatch(view, InputEvent::Mouse(mouse))
            }
            _ => {}
        }
    }

    fn target_at(&self, at: Position) -> Option<Target> {
        let areas = &self.areas;
        let layer = areas.layer.map(|(id, area)| (Target::View(Origin::Layer(id)), area));
        let titles = areas.titles.iter().map(|(pane_id, area)| (Target::Title(*pane_id), *area));
        let panes = areas.panes.iter().map(|(pane_id, area)| (Target::View(Origin::Pane(*pane_id)), *area));
        let others = [(Target::Divider, areas.divider), (Target::View(Origin::Composer), areas.composer)];
        let edge = |[(pane_id, area), _]: &[(PaneId, Rect); 2]| {
            (Target::Edge(*pane_id), Rect { y: area.bottom() - 1, height: 2, ..*area })
        };
        let edges = areas.panes.array_windows().skip(1).map(edge);
        let mut front_to_back = layer.into_iter().chain(titles).chain(others).chain(edges).chain(panes);
        front_to_back.find(|(_, area)| area.contains(at)).map(|(target, _)| target)
    }
}
