//! The theme, keymap and settings that all drawing shares, and the borders and hints around panes and modals.

use anyhow::{Result, ensure};
use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::{Margin, Position, Rect, Size};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use super::key_debouncer::PendingAnswer;
use super::keymap::{Action, Keymap};
use super::text::{self, clip, clip_line};
use super::theme::{Background, Theme};
use super::view::{Canvas, Modal};
use crate::config::Config;
use crate::sys::text::one_line;
use crate::view::highlight::Highlighter;

const HINT_GAP: &str = "   ";
const MAX_HINT_ROWS: usize = 2;

pub struct UiContext {
    pub theme: Theme,
    pub keys: Keymap,
    pub config: Config,
    highlighter: Highlighter,
    background: Background,
}

/// Where a modal goes within the room that it has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    Middle,
    /// Across the whole width.
    Bottom,
    /// Bottom right, where it covers the least text.
    Corner,
}

impl UiContext {
    pub fn new(config: &Config, highlighter: Highlighter) -> Result<Self> {
        let background = Background::from_env(&config.env).unwrap_or_default();
        let theme = Theme::load(config.settings.theme.as_deref(), config, background)?;
        Ok(Self { theme, keys: Keymap::new(&config.settings.keys)?, config: config.clone(), highlighter, background })
    }

    /// Applies settings that may have changed, as they do when a folder becomes trusted.
    pub fn configure(&mut self, config: &Config) -> Result<()> {
        let old = std::mem::replace(&mut self.config, config.clone()).settings;
        if old.keys != config.settings.keys {
            self.keys = Keymap::new(&config.settings.keys)?;
        }
        if old.theme == config.settings.theme { Ok(()) } else { self.show_theme(None) }
    }

    pub fn check_setting(&self, key: &str, value: &str) -> Result<()> {
        ensure!(key != "keys" && !key.starts_with("keys."), "Keys are bound in the settings file, under [keys].");
        if key == "theme" { Theme::load(Some(value), &self.config, self.background).map(drop) } else { Ok(()) }
    }

    /// Without a name, the theme of the settings.
    pub fn show_theme(&mut self, name: Option<&str>) -> Result<()> {
        self.theme = Theme::load(name.or(self.config.settings.theme.as_deref()), &self.config, self.background)?;
        Ok(())
    }

    /// Returns whether the theme has changed.
    pub fn set_background(&mut self, background: Background) -> bool {
        std::mem::replace(&mut self.background, background) != background && self.show_theme(None).is_ok()
    }

    pub fn canvas<'a>(&'a self, buffer: &'a mut Buffer, focused: bool) -> Canvas<'a> {
        Canvas { buffer, theme: &self.theme, highlighter: &self.highlighter, keys: &self.keys, focused, caret: None }
    }

    /// Draws a border, and returns the padded area inside it.
    pub fn border(&self, area: Rect, focused: bool, buffer: &mut Buffer) -> Rect {
        let style = if focused { self.theme.border_focused } else { self.theme.border };
        Block::bordered().border_type(BorderType::Rounded).border_style(style).render(area, buffer);
        area.inner(Margin::new(2, 1))
    }

    /// The hints whose actions have keys, in rows of at most `width`. The `marked` one stands out.
    fn hints(&self, hints: &[(Action, &str)], marked: Option<Action>, width: u16) -> Vec<Line<'static>> {
        let mut rows: Vec<Line> = Vec::new();
        for (action, words) in hints {
            let key = self.keys.label(*action);
            if key.is_empty() {
                continue;
            }
            let style = |usual| if marked == Some(*action) { self.theme.badge } else { usual };
            let hint = Line::from(vec![
                Span::styled(key, style(self.theme.key)),
                Span::styled(format!(" {words}"), style(self.theme.muted)),
            ]);
            match rows.last_mut() {
                Some(row) if row.width() + HINT_GAP.len() + hint.width() <= width.into() => {
                    row.push_span(HINT_GAP);
                    row.spans.extend(hint.spans);
                }
                _ => rows.push(hint),
            }
        }
        rows
    }

    /// As many hints as fit in the bottom border of `area`.
    pub fn hints_in_border(&self, hints: &[(Action, &str)], area: Rect, buffer: &mut Buffer) {
        if let Some(row) = self.hints(hints, None, area.width.saturating_sub(4)).first() {
            label(row, area, area.bottom().saturating_sub(1), buffer);
        }
    }

    /// What a dialog says in place of its hints, until it takes keys.
    pub fn guard_notice(&self) -> Line<'static> {
        Line::styled("One moment…", self.theme.muted)
    }

    fn pending_line(&self, pending: PendingAnswer, hints: &[(Action, &str)]) -> Line<'static> {
        let [accept, cancel, left, right] =
            [Action::Accept, Action::Cancel, Action::Left, Action::Right].map(|action| self.keys.label(action));
        let words = |wanted| hints.iter().find(|(action, _)| *action == wanted).map_or("", |(_, words)| words);
        match pending {
            PendingAnswer::Nothing => Line::default(),
            PendingAnswer::Pickable => Line::styled(format!("{left}{right} pick an answer"), self.theme.muted),
            PendingAnswer::Picked(action) => Line::styled(format!("{accept}: {}", words(action)), self.theme.accent),
            PendingAnswer::Delayed(key, _) => {
                Line::styled(format!("{key}… {accept} answers now, {cancel} takes it back"), self.theme.accent)
            }
        }
    }

    /// Draws a modal with its border and hints. While it is `waiting` it has no keyboard, and that line stands in
    /// for the hints. Returns the area that it covers, and its caret.
    pub fn modal(
        &self,
        modal: &mut dyn Modal,
        (available, anchor): (Rect, Anchor),
        waiting: Option<Line>,
        pending: PendingAnswer,
        buffer: &mut Buffer,
    ) -> (Rect, Option<Position>) {
        let title = one_line(&modal.title(), 200);
        let hints = modal.hints();
        let inside = available.inner(Margin::new(2, 1)).as_size();
        let marked = match pending {
            PendingAnswer::Picked(action) => Some(action),
            PendingAnswer::Delayed(_, action) => action,
            PendingAnswer::Nothing | PendingAnswer::Pickable => None,
        };
        let mut rows = self.hints(&hints, marked, inside.width);
        rows.truncate(MAX_HINT_ROWS.min(usize::from(inside.height / 3)));
        // A blank row separates the hints from the content, where there is height to spare.
        let footer = rows.len() as u16 + u16::from(inside.height > 24);
        let most = Size::new(inside.width, inside.height.saturating_sub(footer));
        let wanted = modal.size(most);
        let widest = rows.iter().chain(&waiting).map(Line::width).max().unwrap_or(0).max(text::width(&title)) as u16;
        let width =
            if anchor == Anchor::Bottom { available.width } else { wanted.width.max(widest).min(most.width) + 4 };
        let spacer = u16::from(inside.height <= 24 && wanted.height < most.height);
        let height = wanted.height.clamp(1, most.height.max(1)) + footer + spacer + 2;
        let before = |spare: u16| if anchor == Anchor::Middle { spare / 2 } else { spare };
        let left = before(available.width.saturating_sub(width));
        let top = before(available.height.saturating_sub(height));
        let area = Rect::new(available.x + left, available.y + top, width, height).intersection(available);

        clear(area, buffer);
        let inner = self.border(area, waiting.is_none(), buffer);
        label(&Line::styled(clip(&title, inner.width.into()), self.theme.title_focused), area, area.y, buffer);
        if waiting.is_none() {
            label(&self.pending_line(pending, &hints), area, area.bottom().saturating_sub(1), buffer);
        }
        let mut canvas = self.canvas(buffer, waiting.is_none());
        let content = Rect { height: inner.height.saturating_sub(footer + spacer), ..inner };
        if !content.is_empty() {
            modal.draw(content, &mut canvas);
        }
        let caret = canvas.caret;
        let first = inner.bottom().saturating_sub(rows.len() as u16);
        for (y, row) in (first..inner.bottom()).zip(waiting.map_or(rows, |line| vec![line])) {
            buffer.set_line(inner.x, y, &clip_line(&row, inner.width.into()), inner.width);
        }
        (area, caret)
    }
}

/// Sets text into row `y` of the border of `area`, with a space on each side.
pub fn label(line: &Line, area: Rect, y: u16, buffer: &mut Buffer) {
    let available = area.width.saturating_sub(4);
    if available > 0 && area.height > 0 && line.width() > 0 {
        let line = clip_line(line, available.into());
        clear(Rect::new(area.x + 1, y, line.width() as u16 + 2, 1), buffer);
        buffer.set_line(area.x + 2, y, &line, available);
    }
}

/// Blanks an area, and any wide character that would reach into it.
pub fn clear(area: Rect, buffer: &mut Buffer) {
    let area = area.intersection(buffer.area);
    Clear.render(area, buffer);
    for y in area.top()..area.bottom() {
        if let Some(cell) = area.x.checked_sub(1).and_then(|x| buffer.cell_mut((x, y)))
            && cell.cell_width() > 1
        {
            cell.set_char(' ');
        }
    }
}

/// One row of a list: a marker if it is the current one, its label in a column, and a note.
pub fn list_row(canvas: &mut Canvas, area: Rect, current: bool, label: Span, column: usize, note: Span) {
    let name = clip(&label.content, column);
    let padding = " ".repeat(column.saturating_sub(text::width(&name)) + 2);
    let marker = Span::styled(if current { "› " } else { "  " }, canvas.theme.accent);
    let line = Line::from(vec![marker, Span::styled(name, label.style), Span::raw(padding), note]);
    let line = if line.spans[3].content.is_empty() { Line::from(line.spans[..2].to_vec()) } else { line };
    canvas.buffer.set_line(area.x, area.y, &clip_line(&line, area.width.into()), area.width);
    canvas.buffer.set_style(area, if current { canvas.theme.selection } else { Style::new() });
}

/// The first row to show of a list, moved no further from `top` than it takes to show `cursor`.
pub fn follow(top: usize, cursor: usize, height: u16) -> usize {
    top.clamp((cursor + 1).saturating_sub(height.max(1).into()), cursor)
}
