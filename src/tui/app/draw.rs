//! The frame: the panes with their titles, and the dialogs below or over them.
//!
//! If only the draft has changed, and not its height, nothing above it is drawn. If only a reply has grown, nothing else is.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};

use super::{App, Damage, Origin, Task};
use crate::tui::composer::Composer;
use crate::tui::key_debouncer::KeyDebouncer;
use crate::tui::keymap::Action;
use crate::tui::layout::{MIN_PANE_ROWS, PaneId};
use crate::tui::status;
use crate::tui::terminal::Drawn;
use crate::tui::text::{Wrap, wrap};
use crate::tui::ui::{self, Anchor};

const MAX_DRAFT_ROWS: u16 = 12;
const MAX_SUGGESTION_ROWS: usize = 8;

/// Where things were in the last frame.
#[derive(Default)]
pub struct Areas {
    pub screen: Rect,
    pub panes: Vec<(PaneId, Rect)>,
    pub titles: Vec<(PaneId, Rect)>,
    pub divider: Rect,
    pub layer: Option<(u64, Rect)>,
    pub composer: Rect,
    pub draft: Rect,
    /// The caret of a pane or a modal.
    pub caret: Option<Position>,
    /// The conversation had room for its text.
    has_conversation: bool,
    /// Where the frame left the caret.
    last_caret: Option<Position>,
    layout_key: LayoutKey,
}

/// While this is unchanged, the area above the composer need not be redrawn.
#[derive(Default, PartialEq)]
struct LayoutKey {
    composer: Rect,
    keyboard_focus: Option<Origin>,
    suggesting: bool,
    awaits_choice: bool,
}

impl App {
    /// Also returns the tasks that the visible panes request.
    pub fn draw(&mut self, damage: Damage, buffer: &mut Buffer, now: Instant) -> (Drawn, Vec<Task>) {
        self.now = now;
        let screen = buffer.area;
        // Too small for borders, there is one pane and one row of the draft.
        let has_borders = screen.height >= 10 && screen.width >= 24;
        self.focus_guard.show(self.dialog().map(|dialog| dialog.id).filter(|_| has_borders), now);

        let margin = if has_borders { Margin::new(2, 1) } else { Margin::new(0, 0) };
        let most = if has_borders { (screen.height / 3).min(MAX_DRAFT_ROWS) } else { 1 };
        let rows =
            self.composer.field.rows(Composer::text_area(screen.inner(margin)).width, most) + margin.vertical * 2;
        let status_rows =
            if has_borders { 1 + (self.custom_status.lines.len() as u16).min(screen.height / 10) } else { 0 };
        let top = screen.height.saturating_sub(rows + status_rows);
        let composer = Rect::new(0, top, screen.width, rows).intersection(screen);

        let suggesting = self.composer.completion.is_open() && self.keyboard_focus() == Origin::Composer;
        let awaits_choice = self.dialog().is_some() && self.focus_guard.awaits_choice(self.composer.is_empty());
        let layout_key = LayoutKey { composer, keyboard_focus: Some(self.keyboard_focus()), suggesting, awaits_choice };
        let has_same_layout = !suggesting && layout_key == self.areas.layout_key;
        if damage == Damage::Reply
            && has_same_layout
            && let Some(areas) = self.draw_reply(buffer)
        {
            self.frames.mark_drawn(Damage::Reply, now);
            return (Drawn { areas, caret: self.areas.last_caret }, Vec::new());
        }
        let whole = damage != Damage::Prompt || !has_same_layout;
        if whole {
            buffer.reset();
            self.areas = Areas { screen, composer, layout_key, ..Areas::default() };
            self.draw_above(Rect { height: top, ..screen }, has_borders, buffer);
        } else {
            ui::clear(Rect { y: top, ..screen }, buffer);
        }
        let caret = self.draw_composer(composer.inner(margin), has_borders, buffer).or(self.areas.caret);
        self.areas.last_caret = caret;

        self.frames.mark_drawn(if whole { Damage::All } else { Damage::Prompt }, now);
        self.frames.set_timer(self.timer());
        let changed = if whole { screen } else { Rect { y: top, height: screen.height - top, ..screen } };
        (Drawn { areas: vec![changed], caret }, std::mem::take(&mut self.tasks))
    }

    /// Draws the conversation's text over the last frame. `None` if that takes a whole one.
    fn draw_reply(&mut self, buffer: &mut Buffer) -> Option<Vec<Rect>> {
        let is_plain =
            self.areas.layer.is_none() && self.keyboard_focus() == Origin::Composer && !self.session.is_fresh;
        let pane = &mut self.session.panes[PaneId::Conversation as usize];
        (self.areas.has_conversation && is_plain).then(|| pane.draw_text(&mut self.ui.canvas(buffer, false)))?
    }

    /// When the screen next changes without a message: a dialog takes focus, or the spinner advances.
    fn timer(&self) -> Option<(Instant, Damage)> {
        if !self.session.dialogs.is_empty() {
            return self.focus_guard.ready_at().filter(|at| *at > self.now).map(|at| (at, Damage::Prompt));
        }
        let since_tick =
            Duration::from_millis((self.busy_for()?.as_millis() % status::SPINNER_INTERVAL.as_millis()) as u64);
        // The panes count the seconds of running calls.
        let whole = self.frames.since_whole(self.now) + status::SPINNER_INTERVAL >= Duration::from_secs(1);
        Some((self.now + status::SPINNER_INTERVAL - since_tick, if whole { Damage::All } else { Damage::Prompt }))
    }

    pub(super) fn busy_for(&self) -> Option<Duration> {
        let others = self.session.others.values().filter_map(|agent| agent.state.busy_since);
        self.session.lead.state.busy_since.or(others.min()).map(|since| self.now - since)
    }

    /// The queue, a toast and a dialog shrink the panes, so that the end of the conversation stays visible. Only modals
    /// that the user opens overlap them.
    fn draw_above(&mut self, mut available: Rect, has_borders: bool, buffer: &mut Buffer) {
        let queue = self.queue_lines(available.width).into_iter().rev().take(if has_borders {
            usize::from(available.height / 4)
        } else {
            0
        });
        for line in queue.chain(self.toast_lines(available.width).into_iter().rev()).take(available.height.into()) {
            available.height -= 1;
            buffer.set_line(1, available.height, &line, available.width - 1);
        }
        if self.dialog().is_some() {
            self.draw_layer(available, has_borders, buffer);
            let height = self.areas.layer.map_or(0, |(_, area)| area.y);
            if height >= MIN_PANE_ROWS {
                self.draw_panes(Rect { height, ..available }, has_borders, buffer);
            }
        } else {
            self.draw_panes(available, has_borders, buffer);
            if let Some(layer) = self.modals.last() {
                if !layer.modal.is_previewing() {
                    buffer.set_style(available, Modifier::DIM);
                }
                self.draw_layer(available, has_borders, buffer);
            }
        }
        if self.areas.layout_key.suggesting && has_borders {
            let height = (self.composer.completion.rows().min(MAX_SUGGESTION_ROWS) as u16 + 2).min(available.height);
            let beside = self.areas.panes.first().filter(|(_, area)| area.width >= 60 && self.dialog().is_none());
            let area =
                Rect::new(0, available.height - height, beside.map_or(available.width, |(_, area)| area.width), height);
            ui::clear(area, buffer);
            let inner = self.ui.border(area, false, buffer);
            self.composer.completion.draw(inner, &mut self.ui.canvas(buffer, true));
        }
    }

    fn draw_panes(&mut self, available: Rect, has_borders: bool, buffer: &mut Buffer) {
        let panes =
            self.layout.arrange(available, |width| self.session.panes[PaneId::Todos as usize].wanted_rows(width));
        let keyboard_focus = self.keyboard_focus();
        for &(pane_id, area) in &panes {
            let focused = keyboard_focus == Origin::Pane(pane_id);
            let inner = if has_borders { self.ui.border(area, focused, buffer) } else { area };
            let shows_welcome = pane_id == PaneId::Conversation
                && self.session.is_fresh
                && self.session.caught_up
                && self.session.watched.is_lead();
            let inner = if shows_welcome { self.draw_welcome(inner, buffer) } else { inner };
            let pane = &mut self.session.panes[pane_id as usize];
            if !inner.is_empty() {
                let mut canvas = self.ui.canvas(buffer, focused);
                pane.draw(inner, &mut canvas);
                self.areas.has_conversation |= pane_id == PaneId::Conversation;
                self.areas.caret = self.areas.caret.or(canvas.caret.filter(|_| focused));
            }
            if has_borders && focused {
                self.ui.hints_in_border(&pane.hints(), area, buffer);
            }
            // What a pane fetched during a replay would be stale with the next entry.
            let effects = if self.session.caught_up { pane.drawn() } else { Vec::new() };
            self.perform(Origin::Pane(pane_id), effects);
            if has_borders {
                self.draw_titles(pane_id, panes.len() == 1, area, buffer);
            }
        }
        if let [(_, left), _, ..] = panes.as_slice() {
            self.areas.divider = Rect { x: left.right() - 1, width: 2, ..*left };
        }
        self.areas.panes = panes;
    }

    /// Draws the pane's title, or with `tabs` those of all panes. Keys and then badges are dropped to fit.
    fn draw_titles(&mut self, shown: PaneId, tabs: bool, area: Rect, buffer: &mut Buffer) {
        let theme = &self.ui.theme;
        let title = |pane_id: PaneId, detail: u8| {
            let style = match () {
                _ if tabs && pane_id == shown => theme.badge,
                _ if self.layout.focus == Some(pane_id) => theme.title_focused,
                _ => theme.title,
            };
            let key = self.ui.keys.labels(pane_id.focus_action()).min_by_key(String::len).filter(|_| detail > 1);
            let badge =
                Some(self.session.panes[pane_id as usize].badge()).filter(|badge| detail > 0 && !badge.is_empty());
            let beside = if style == theme.badge { style } else { theme.muted };
            let mut line = Line::from_iter(key.map(|key| Span::styled(format!(" {key}"), beside)));
            line.push_span(Span::styled(format!(" {} ", pane_id.title()), style));
            line.spans.extend(badge.map(|badge| Span::styled(badge + " ", beside)));
            (pane_id, line)
        };
        let all = |detail| {
            PaneId::ALL
                .into_iter()
                .filter(|pane_id| tabs || *pane_id == shown)
                .map(|pane_id| title(pane_id, detail))
                .collect()
        };
        let fits = |titles: &Vec<(PaneId, Line)>| {
            titles.iter().map(|(_, line)| line.width() + 1).sum::<usize>() < area.width.into()
        };
        let titles = [2, 1, 0].into_iter().map(all).find(fits).unwrap_or_else(|| vec![title(shown, 0)]);
        let mut x = area.x + 1;
        for (pane_id, line) in titles {
            let width = (line.width() as u16).min(area.right().saturating_sub(x + 1));
            let title_area = Rect::new(x, area.y, width, 1);
            ui::clear(title_area, buffer);
            buffer.set_line(x, area.y, &line, width);
            self.areas.titles.push((pane_id, title_area));
            x += width + 1;
        }
    }

    fn draw_layer(&mut self, available: Rect, has_borders: bool, buffer: &mut Buffer) {
        let theme = &self.ui.theme;
        let keys = &self.ui.keys;
        let waiting = match self.keyboard_focus() {
            Origin::Layer(_) => None,
            _ if self.focus_guard.awaits_choice(self.composer.is_empty()) => Some(Line::from(vec![
                Span::styled(keys.label(Action::Complete), theme.key),
                Span::styled(" to answer. Until then, keys go to your draft.", theme.muted),
            ])),
            _ => Some(self.ui.guard_notice()),
        };
        let shows_dialog = self.dialog().is_some();
        let (layer, anchor) = match (self.modals.last_mut(), self.session.dialogs.front_mut()) {
            (Some(layer), _) if layer.modal.is_previewing() => (layer, Anchor::Corner),
            (Some(layer), _) => (layer, Anchor::Middle),
            (None, Some(dialog)) if shows_dialog => (dialog, Anchor::Bottom),
            _ => return,
        };
        if has_borders {
            let pending = match &self.debouncer {
                Some((id, debouncer)) if *id == layer.id => debouncer.pending(layer.modal.as_ref()),
                _ => KeyDebouncer::default().pending(layer.modal.as_ref()),
            };
            let (area, caret) = self.ui.modal(layer.modal.as_mut(), (available, anchor), waiting, pending, buffer);
            self.areas.layer = Some((layer.id, area));
            self.areas.caret = caret;
        } else {
            ui::clear(available, buffer);
            let message = Line::styled("Enlarge the window to answer.", theme.warning);
            for (line, row) in wrap(&message, available.width.into(), Wrap::Words).iter().zip(available.rows()) {
                buffer.set_line(row.x, row.y, line, row.width);
            }
        }
    }
}
