//! Rows of text in a window that scrolls, and that says so whenever it hides any.

use std::ops::Range;

use crossterm::event::MouseEventKind;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::sys::text::counted;
use crate::tui::keymap::Action;
use crate::tui::text::{Wrap, wrap};
use crate::tui::view::{Canvas, InputEvent};

const WHEEL_ROWS: usize = 3;

#[derive(Default)]
pub struct Scroller {
    top: usize,
    /// As last drawn.
    window: usize,
    total: usize,
    saved_top: usize,
}

impl Scroller {
    /// Starts at the last rows, where a command's output usually has its result.
    pub fn at_end() -> Self {
        Self { top: usize::MAX, ..Self::default() }
    }

    /// The columns that rows may take in an area this wide.
    pub fn columns(width: u16) -> usize {
        width.saturating_sub(2).max(1).into()
    }

    pub fn save_state(&mut self) {
        self.saved_top = self.top;
    }

    pub fn restore_state(&mut self) {
        self.top = self.saved_top;
    }

    pub fn overflows(&self) -> bool {
        self.total > self.window
    }

    /// If everything is visible it takes no actions, so the keys scroll the pane behind.
    pub fn actions(&self) -> Vec<Action> {
        use Action::*;
        if self.overflows() { vec![Up, Down, PageUp, PageDown, Top, Bottom] } else { Vec::new() }
    }

    pub fn handle(&mut self, input: &InputEvent) {
        let page = self.window.saturating_sub(1).max(1);
        let top = match input {
            InputEvent::Action(Action::Up) => self.top.saturating_sub(1),
            InputEvent::Action(Action::Down) => self.top.saturating_add(1),
            InputEvent::Action(Action::PageUp) => self.top.saturating_sub(page),
            InputEvent::Action(Action::PageDown) => self.top.saturating_add(page),
            InputEvent::Action(Action::Top) => 0,
            InputEvent::Action(Action::Bottom) => usize::MAX,
            InputEvent::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => self.top.saturating_sub(WHEEL_ROWS),
            InputEvent::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => self.top.saturating_add(WHEEL_ROWS),
            _ => return,
        };
        self.top = top.min(self.total.saturating_sub(self.window));
    }

    pub fn draw(&mut self, rows: &[Line], area: Rect, canvas: &mut Canvas) {
        self.draw_showing(rows, None, area, canvas);
    }

    /// Scrolls as little as it takes to show the `wanted` rows, or else their start.
    pub fn draw_showing(&mut self, rows: &[Line], wanted: Option<Range<usize>>, area: Rect, canvas: &mut Canvas) {
        let height = usize::from(area.height);
        let area = area.inner(Margin::new(1, 0));
        self.total = rows.len();
        self.window = if self.total > height && height > 1 { height - 1 } else { height };
        if let Some(wanted) = wanted {
            self.top = self.top.max(wanted.end.saturating_sub(self.window)).min(wanted.start);
        }
        self.top = self.top.min(self.total.saturating_sub(self.window));

        let below = self.total.saturating_sub(self.top + self.window);
        let hidden = [(self.top, "↑", "above", canvas.theme.muted), (below, "↓", "below", canvas.theme.warning)];
        let hidden = hidden.into_iter().filter(|(count, ..)| *count > 0);
        let notice: Line = hidden
            .map(|(count, arrow, side, style)| {
                Span::styled(format!("{arrow} {} {side}  ", counted(count, "row")), style)
            })
            .collect();
        for (row, line) in area.rows().zip(rows.iter().skip(self.top).take(self.window).chain([&notice])) {
            line.render(row, canvas.buffer);
        }
    }
}

/// Draws `rows` at the top of `area` and returns the rest, which is `reserved` rows or at least half of it.
pub fn draw_above(rows: &[Line], reserved: u16, area: Rect, canvas: &mut Canvas) -> Rect {
    let height = rows.len().min(area.height.saturating_sub(reserved).max(area.height / 2).into()) as u16;
    Scroller::default().draw(rows, Rect { height, ..area }, canvas);
    Rect { y: area.y + height, height: area.height - height, ..area }
}

/// Wraps words, with `marker` before the first row and as many spaces before the others.
pub fn hanging(marker: Span<'static>, text: Line, columns: usize) -> Vec<Line<'static>> {
    let indent = marker.width();
    let markers = [marker].into_iter().chain(std::iter::repeat(Span::raw(" ".repeat(indent))));
    let rows = wrap(&text, columns.saturating_sub(indent).max(2), Wrap::Words);
    markers.zip(rows).map(|(marker, row)| [marker].into_iter().chain(row).collect()).collect()
}
