//! The general dialogs. Those for reviewing changes are in `review`.

mod confirm;
pub mod help;
mod job_terminal;
mod pairing;
mod picker;
pub mod pickers;
mod prompt;
mod report;
mod side_question;

pub use confirm::Confirm;
use crossterm::event::MouseEventKind;
pub use job_terminal::JobTerminal;
pub use pairing::Pairing;
pub use picker::{Item, Picker};
pub use prompt::TextPrompt;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
pub use report::ReportView;
pub use side_question::SideQuestion;

use super::keymap::Action;
use super::text::{Wrap, wrap};
use super::view::{Canvas, InputEvent};
use crate::sys::text::sanitize;

/// Wide enough to read, and narrow enough to leave the panes in sight.
const WIDTH: u16 = 84;
const SCROLLING: [Action; 6] =
    [Action::Up, Action::Down, Action::PageUp, Action::PageDown, Action::Top, Action::Bottom];

/// How many rows an input scrolls by, where `page` rows are visible.
fn movement(input: &InputEvent, page: u16) -> isize {
    let page = page.max(2) as isize - 1;
    match input {
        InputEvent::Action(Action::Up | Action::Previous) => -1,
        InputEvent::Action(Action::Down | Action::Next) => 1,
        InputEvent::Action(Action::PageUp) => -page,
        InputEvent::Action(Action::PageDown) => page,
        InputEvent::Action(Action::Top) => isize::MIN,
        InputEvent::Action(Action::Bottom) => isize::MAX,
        InputEvent::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => -1,
        InputEvent::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => 1,
        _ => 0,
    }
}

/// The further rows of an item of a list are indented under its text.
fn paragraphs(text: &str, width: u16) -> Vec<Line<'static>> {
    let rows = |text: &str, width: u16| wrap(&Span::raw(text).into(), width.into(), Wrap::Words);
    let paragraph = |text: &str| match text.strip_prefix("• ") {
        Some(item) => {
            let marks = std::iter::once("• ").chain(std::iter::repeat("  ")).map(Span::raw);
            let marked = rows(item, width.saturating_sub(2)).into_iter().zip(marks);
            marked.map(|(row, mark)| std::iter::once(mark).chain(row.spans).collect()).collect()
        }
        None => rows(text, width),
    };
    sanitize(text).split('\n').flat_map(paragraph).collect()
}

/// The rows of the text above a field, with the blank one after it.
fn intro_rows(intro: &str, width: u16) -> u16 {
    if intro.is_empty() { 0 } else { paragraphs(intro, width).len() as u16 + 1 }
}

fn draw_intro(intro: &str, area: Rect, canvas: &mut Canvas) {
    for (line, row) in paragraphs(intro, area.width).iter().zip(area.rows()) {
        canvas.buffer.set_line(row.x, row.y, line, row.width);
    }
}

/// Draws `rows` from `top`, which is kept within them, and says in the last row if there are more.
fn draw_rows(rows: &[Line], top: &mut usize, area: Rect, canvas: &mut Canvas) {
    *top = (*top).min(rows.len().saturating_sub(area.height.into()));
    let below = rows.len().saturating_sub(*top + usize::from(area.height));
    let more = Line::styled(format!("↓ {} more", below + 1), canvas.theme.muted);
    for (row, line) in rows.iter().skip(*top).zip(area.rows()) {
        let cut = below > 0 && area.height > 2 && line.bottom() == area.bottom();
        canvas.buffer.set_line(line.x, line.y, if cut { &more } else { row }, line.width);
    }
}
