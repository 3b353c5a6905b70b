//! What keys and the mouse do in a pager.

use std::ops::Range;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::Pager;
use super::document::{RowId, RowRef};
use super::search::Search;
use super::selection::{Selection, TextPosition, extent, word};
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::markdown;
use crate::tui::view::InputEvent;

const WHEEL_ROWS: isize = 3;
const DOUBLE_CLICK_INTERVAL: Duration = Duration::from_millis(400);

impl Pager {
    pub fn is_typing(&self) -> bool {
        self.search.as_ref().is_some_and(|search| search.is_typing)
    }

    pub fn actions(&self) -> Vec<Action> {
        use Action::*;
        let mut actions = vec![Accept, Cancel, Search, PageUp, PageDown];
        if !self.is_typing() {
            actions.extend([Up, Down, Left, Right, Top, Bottom, Toggle, Select, Copy, Source]);
            actions.extend(self.search.iter().flat_map(|_| [NextMatch, PreviousMatch]));
        }
        actions
    }

    /// `more` are the pane's own, shown when nothing else is going on.
    pub fn hints(&self, more: &[(Action, &'static str)]) -> Vec<(Action, &'static str)> {
        use Action::*;
        if self.is_typing() {
            vec![(Accept, "go through matches"), (Cancel, "close")]
        } else if self.is_selecting {
            vec![(Copy, "copy"), (Down, "more rows"), (Right, "by character"), (Cancel, "drop")]
        } else if self.search.is_some() {
            vec![(NextMatch, "earlier"), (PreviousMatch, "later"), (Search, "edit"), (Cancel, "close")]
        } else {
            [&[(Cancel, "back"), (Select, "select"), (Copy, "copy")], more, &[(Search, "search")]].concat()
        }
    }

    pub fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        let effect = match input {
            InputEvent::Action(action) => self.handle_action(action),
            InputEvent::Mouse(event) => self.handle_mouse(event),
            _ if self.is_typing() => {
                self.type_query(&input);
                None
            }
            InputEvent::Key(KeyEvent { code: KeyCode::Char(c), modifiers, .. })
                if KeyModifiers::SHIFT.contains(modifiers) =>
            {
                Some(Effect::Draft(c.into()))
            }
            InputEvent::Paste(text) => Some(Effect::Draft(text)),
            InputEvent::Edit(_) | InputEvent::Key(_) => None,
        };
        if self.is_selecting
            && let Some(at) = self.cursor()
            && let Some(selection) = &mut self.selection
        {
            selection.head = extent(&at, self.column);
        }
        effect.into_iter().collect()
    }

    fn handle_action(&mut self, action: Action) -> Option<Effect> {
        match action {
            Action::Up | Action::Down => self.move_cursor(if action == Action::Up { -1 } else { 1 }),
            Action::Left | Action::Right => self.move_sideways(action == Action::Left),
            Action::PageUp => self.scroll(-(self.page() - 1).max(1)),
            Action::PageDown => self.scroll((self.page() - 1).max(1)),
            Action::Top => (self.top, self.cursor) = (Some(RowId::default()), Some(RowId::default())),
            Action::Bottom => (self.top, self.cursor) = (None, None),
            Action::Accept if self.is_typing() => self.search.as_mut()?.is_typing = false,
            Action::Accept | Action::Toggle => {
                let cell = self.cursor().map(|at| at.cell).filter(|cell| self.document.can_fold(*cell))?;
                self.toggle_fold(cell);
            }
            Action::Select if self.is_selecting => self.drop_selection(),
            Action::Select => {
                let at = self.cursor()?;
                self.selection = Some(Selection::of(extent(&at, self.column)));
                self.is_selecting = true;
                self.set_cursor(at);
            }
            Action::Copy => return self.copy(),
            Action::Source => self.document.toggle_diagram_source(),
            Action::Search if self.is_typing() => self.next_match(true),
            Action::Search => {
                let origin = self.visible().0.last().map_or((0, 0), |at| (at.cell, at.row().source.end));
                self.search.get_or_insert_with(|| Search::new(origin)).is_typing = true;
            }
            Action::NextMatch | Action::PreviousMatch => self.next_match(action == Action::NextMatch),
            Action::Cancel if self.is_selecting => self.drop_selection(),
            Action::Cancel => {
                // Closing a search that was gone through leaves the reader in the pane, at the match.
                let stays = self.search.take().is_some_and(|search| !search.is_typing);
                self.drop_selection();
                self.cursor.take_if(|_| !stays);
                return (!stays).then_some(Effect::Close);
            }
            _ => {}
        }
        None
    }

    fn move_cursor(&mut self, rows: isize) {
        let Some(at) = self.cursor() else { return };
        if rows > 0 && !self.is_selecting && self.document.next(&at).is_none() {
            self.top = None;
            self.cursor = None;
        } else {
            let moved = self.document.step(at, rows);
            self.set_cursor(moved);
        }
    }

    fn move_sideways(&mut self, is_left: bool) {
        let Some(at) = self.cursor() else { return };
        let columns: Vec<_> =
            at.row().glyphs().filter(|glyph| glyph.source.is_some()).map(|glyph| glyph.column).collect();
        let moved = match self.column {
            None if is_left => columns.last(),
            None => columns.first(),
            Some(now) if is_left => columns.iter().rfind(|column| **column < now),
            Some(now) => columns.iter().find(|column| **column > now),
        };
        if let (None, Some(selection)) = (self.column, &mut self.selection) {
            // Begun on a whole row, it keeps only the end of that row that is further away.
            let far = if selection.head.start < selection.anchor.start {
                selection.anchor.end
            } else {
                selection.anchor.start
            };
            selection.anchor = far..far;
        }
        self.column = moved.copied().or(self.column);
        self.set_cursor(at);
    }

    /// The selection, or else the block of code or the cell under the cursor.
    fn copy(&mut self) -> Option<Effect> {
        let text = match &self.selection {
            Some(selection) => selection.text(&mut self.document),
            None => {
                let at = self.cursor()?;
                let (text, blocks) = self.document.blocks(at.cell);
                markdown::code_at(text, blocks, at.block).unwrap_or_else(|| text.trim_end().to_owned())
            }
        };
        self.drop_selection();
        (!text.is_empty()).then_some(Effect::Copy(text))
    }

    fn drop_selection(&mut self) {
        self.selection = None;
        self.is_selecting = false;
        self.column = None;
    }

    fn type_query(&mut self, input: &InputEvent) {
        if let InputEvent::Edit(action @ (Action::Previous | Action::Next)) = input {
            return self.next_match(*action == Action::Previous);
        }
        let Some(search) = &mut self.search else { return };
        let before = search.field.text();
        search.field.handle(input);
        if search.field.text() != before {
            search.run(&mut self.document);
            self.show_match();
        }
    }

    fn next_match(&mut self, is_backwards: bool) {
        self.search.iter_mut().for_each(|search| search.step(&mut self.document, is_backwards));
        self.show_match();
    }

    fn handle_mouse(&mut self, event: MouseEvent) -> Option<Effect> {
        let position = Position::new(event.column, event.row);
        match event.kind {
            MouseEventKind::ScrollUp => self.scroll(-WHEEL_ROWS),
            MouseEventKind::ScrollDown => self.scroll(WHEEL_ROWS),
            MouseEventKind::Down(MouseButton::Left) => {
                self.drop_selection();
                self.was_following = self.top.is_none();
                // What is on the screen counts, even if more has arrived since.
                self.top = self.top.or(self.drawn.first().map(RowRef::row_id));
                self.press = self.extent_at(position).map(Selection::of);
            }
            MouseEventKind::Drag(MouseButton::Left) => {
                let anchor = self.press.as_ref()?.anchor.clone();
                if !(self.area.top()..self.area.bottom()).contains(&position.y) {
                    self.scroll(if position.y < self.area.y { -1 } else { 1 });
                    self.drawn = self.visible().0;
                }
                self.selection = Some(Selection { anchor, head: self.extent_at(position)? });
            }
            MouseEventKind::Up(MouseButton::Left) => {
                self.press.take()?;
                if self.selection.is_none() {
                    self.click(position);
                }
                let text = self.selection.as_ref()?.text(&mut self.document);
                return (!text.is_empty()).then_some(Effect::Copy(text));
            }
            _ => {}
        }
        None
    }

    /// One click folds or unfolds a headline or a preview, and two select a word.
    fn click(&mut self, position: Position) {
        let now = Instant::now();
        let is_double = self
            .last_click
            .replace((now, position))
            .is_some_and(|(then, at)| at == position && now - then < DOUBLE_CLICK_INTERVAL);
        let Some(at) = self.drawn.get(usize::from(position.y.saturating_sub(self.area.y))).cloned() else {
            self.top = None;
            return;
        };
        let is_open = self.document.get(at.cell).is_some_and(|cell| cell.is_open);
        if self.document.can_fold(at.cell) && (!is_open || self.document.group(at.cell).start == at.cell) {
            self.toggle_fold(at.cell);
        } else if is_double {
            self.selection = word(&at, position.x.saturating_sub(self.area.x).into());
        } else if self.was_following {
            // It may have been meant only to focus the window.
            self.top = None;
        }
    }

    fn extent_at(&self, position: Position) -> Option<Range<TextPosition>> {
        let row = usize::from(position.y.saturating_sub(self.area.y));
        let at = self.drawn.get(row).or(self.drawn.last())?;
        let start = (at.cell, at.row().source.start);
        Some(match position.x.checked_sub(self.area.x) {
            _ if row >= self.drawn.len() => extent(at, Some(usize::MAX)),
            Some(column) => extent(at, Some(column.into())),
            None => start..start,
        })
    }
}
