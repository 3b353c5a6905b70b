//! Moving through a diff. The cursor is always in view, so a key never acts on something that cannot be seen.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::DiffView;
use super::outline::{ItemKind, Part};
use crate::tui::keymap::Action;
use crate::tui::theme::Theme;
use crate::tui::view::InputEvent;

const WHEEL_ROWS: isize = 3;

/// A row of an item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowPosition {
    pub item: usize,
    pub row: usize,
}

impl DiffView {
    /// The actions of [`DiffView::handle`]. While everything shows, the page keys are left to what is behind.
    pub fn actions(&self) -> Vec<Action> {
        use Action::*;
        let mut actions = vec![NextHunk, PreviousHunk, NextFile, PreviousFile, Split, Up, Down, Top, Bottom];
        actions.extend(self.selection.iter().flat_map(|_| [Toggle, ToggleFile]));
        if self.overflows() {
            actions.extend([PageUp, PageDown]);
        }
        actions
    }

    pub fn handle(&mut self, input: &InputEvent) {
        let Some(part) = self.part() else { return };
        let page = self.window().saturating_sub(2).max(1);
        match input {
            InputEvent::Action(action) => match (action, &mut self.selection) {
                (Action::Toggle, Some(selection)) => selection.toggle(part, &self.files),
                (Action::ToggleFile, Some(selection)) => selection.toggle_file(part.file, &self.files),
                (Action::Split, _) => self.split = Some(!self.side_by_side),
                (Action::NextHunk, _) => _ = self.next_part(part, 1) || self.scroll(WHEEL_ROWS),
                (Action::PreviousHunk, _) => _ = self.next_part(part, -1) || self.scroll(-WHEEL_ROWS),
                (Action::NextFile, _) => self.go_to_file(part.file + 1),
                (Action::PreviousFile, _) => self.go_to_file(part.file.saturating_sub(1)),
                (Action::Down, _) => self.arrow(part, 1),
                (Action::Up, _) => self.arrow(part, -1),
                (Action::PageDown, _) => _ = self.scroll(page),
                (Action::PageUp, _) => _ = self.scroll(-page),
                (Action::Top, _) => self.cursor = RowPosition::default(),
                (Action::Bottom, _) => self.cursor = self.end(),
                _ => {}
            },
            InputEvent::Mouse(mouse) => self.mouse(*mouse),
            InputEvent::Edit(_) | InputEvent::Key(_) | InputEvent::Paste(_) => {}
        }
        self.clamp_positions();
    }

    pub fn go_to_file(&mut self, file: usize) {
        if file < self.files.len() {
            self.go_to(self.start_of_file(file));
        }
    }

    /// Whether there is more than the window holds.
    pub fn overflows(&self) -> bool {
        !self.items.is_empty() && self.last_top() > RowPosition::default()
    }

    /// Whether the window ends before the diff does.
    pub fn has_more_below(&self) -> bool {
        !self.items.is_empty() && self.top < self.last_top()
    }

    /// The index of a file's heading, or the number of items for a file past the last.
    pub(super) fn start_of_file(&self, file: usize) -> usize {
        self.items.partition_point(|item| item.part.file < file)
    }

    /// Clamps `top` and `cursor` to the current size, and scrolls the cursor into view.
    pub(super) fn clamp_positions(&mut self) {
        self.top = self.step(self.top, 0);
        self.cursor = self.step(self.cursor, 0);
        let lowest = self.step(self.cursor, 1 - self.window());
        self.top = self.top.min(self.top_for(self.cursor)).max(lowest).min(self.last_top());
    }

    /// Whether the file's heading is repeated over the first row when the window starts here.
    pub(super) fn pins_heading(&self, top: RowPosition) -> bool {
        self.window() > 2 && self.items[top.item].kind != ItemKind::File
    }

    fn arrow(&mut self, part: Part, rows: isize) {
        if self.by_line {
            self.cursor = self.step(self.cursor, rows);
        } else if !self.scroll(rows) {
            self.next_part(part, rows);
        }
    }

    /// Goes to the part after or before `part`, if there is one.
    fn next_part(&mut self, part: Part, direction: isize) -> bool {
        let beside = match direction > 0 {
            true => Some(self.items.partition_point(|item| item.part <= part)),
            false => self.items.partition_point(|item| item.part < part).checked_sub(1),
        };
        let Some(next) = beside.and_then(|item| self.items.get(item)).map(|item| item.part) else { return false };
        self.go_to(self.items.partition_point(|item| item.part < next));
        true
    }

    /// Puts the cursor on the first item of a part, and scrolls unless the whole part shows.
    fn go_to(&mut self, item: usize) {
        self.cursor = RowPosition { item, row: 0 };
        let part = self.items[item].part;
        let last = RowPosition { item: self.items.partition_point(|item| item.part <= part) - 1, row: usize::MAX };
        self.top = self.top.max(self.step(last, 1 - self.window())).min(self.top_for(self.cursor));
    }

    /// Moves the window, which drags the cursor along. Returns whether it moved.
    fn scroll(&mut self, rows: isize) -> bool {
        let before = self.top;
        self.top = self.step(self.top, rows).min(self.last_top());
        let first = self.step(self.top, self.pins_heading(self.top).into());
        self.cursor = self.cursor.min(self.step(self.top, self.window() - 1)).max(first);
        self.top != before
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let (list, first_listed) = self.list;
        match mouse.kind {
            MouseEventKind::ScrollDown => _ = self.scroll(WHEEL_ROWS),
            MouseEventKind::ScrollUp => _ = self.scroll(-WHEEL_ROWS),
            MouseEventKind::Down(MouseButton::Left) if list.contains(at) => {
                self.go_to_file(first_listed + usize::from(at.y - list.y));
            }
            MouseEventKind::Down(MouseButton::Left) if self.body.contains(at) => {
                self.cursor = self.step(self.top, (at.y - self.body.y) as isize);
            }
            _ => {}
        }
    }

    /// The last start of the window at which `position` is not under a pinned heading.
    fn top_for(&self, position: RowPosition) -> RowPosition {
        self.step(position, -isize::from(self.pins_heading(position)))
    }

    fn last_top(&self) -> RowPosition {
        self.step(self.end(), 1 - self.window())
    }

    fn end(&self) -> RowPosition {
        self.step(RowPosition { item: usize::MAX, row: usize::MAX }, 0)
    }

    fn window(&self) -> isize {
        self.body.height.max(1) as isize
    }

    /// The nearest valid position that is `rows` further on.
    fn step(&self, from: RowPosition, rows: isize) -> RowPosition {
        let theme = Theme::default();
        let renderer = self.renderer(&theme, self.body.width);
        let height = |item: usize| self.rows_of(self.items[item], &renderer) as isize;
        let mut item = from.item.min(self.items.len() - 1);
        let mut here = height(item);
        let mut row = from.row.min(here as usize - 1) as isize + rows;
        while row < 0 && item > 0 {
            item -= 1;
            here = height(item);
            row += here;
        }
        while row >= here && item + 1 < self.items.len() {
            row -= here;
            item += 1;
            here = height(item);
        }
        RowPosition { item, row: row.clamp(0, here - 1) as usize }
    }
}
