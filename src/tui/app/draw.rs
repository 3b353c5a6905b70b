//! The frame: the panes with their titles, and the dialogs below or over them.
//!
//! If only the draft has changed, and not its height, nothing above it is drawn.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};

use super::{App, Damage, Origin, Task};
use crate::tui::answering::Answering;
use crate::tui::composer::Composer;
use crate::tui::keymap::Action;
use crate::tui::layout::{MIN_PANE_ROWS, Slot};
use crate::tui::look::{self, Anchor};
use crate::tui::status;
use crate::tui::terminal::Drawn;
use crate::tui::text::{Wrap, wrap};

const MAX_DRAFT_ROWS: u16 = 12;
const MAX_SUGGESTION_ROWS: usize = 8;

/// Where things were in the last frame.
#[derive(Default)]
pub struct Areas {
    pub screen: Rect,
    pub panes: Vec<(Slot, Rect)>,
    pub titles: Vec<(Slot, Rect)>,
    pub divider: Rect,
    pub layer: Option<(u64, Rect)>,
    pub composer: Rect,
    pub draft: Rect,
    /// That of a pane or a modal.
    pub caret: Option<Position>,
    standing: Standing,
}

/// What must stay the same for all above the composer to be left as it is.
#[derive(Default, PartialEq)]
struct Standing {
    composer: Rect,
    listener: Option<Origin>,
    suggesting: bool,
    awaits_choice: bool,
}

impl App {
    /// Returns what the panes want now that they have been seen.
    pub fn draw(&mut self, damage: Damage, buffer: &mut Buffer, now: Instant) -> (Drawn, Vec<Task>) {
        self.now = now;
        let screen = buffer.area;
        // Too small for borders, there is one pane and one row of the draft.
        let roomy = screen.height >= 10 && screen.width >= 24;
        self.arming.show(self.dialog().map(|dialog| dialog.id).filter(|_| roomy), now);

        let margin = if roomy { Margin::new(2, 1) } else { Margin::new(0, 0) };
        let most = if roomy { (screen.height / 3).min(MAX_DRAFT_ROWS) } else { 1 };
        let rows =
            self.composer.field.rows(Composer::text_area(screen.inner(margin)).width, most) + margin.vertical * 2;
        let top = screen.height.saturating_sub(rows + u16::from(roomy));
        let composer = Rect::new(0, top, screen.width, rows).intersection(screen);

        let suggesting = self.composer.completion.is_open() && self.listener() == Origin::Composer;
        let awaits_choice = self.dialog().is_some() && self.arming.awaits_choice(self.composer.is_empty());
        let standing = Standing { composer, listener: Some(self.listener()), suggesting, awaits_choice };
        let whole = damage != Damage::Prompt || suggesting || standing != self.areas.standing;
        if whole {
            buffer.reset();
            self.areas = Areas { screen, composer, standing, ..Areas::default() };
            self.draw_above(Rect { height: top, ..screen }, roomy, buffer);
        } else {
            look::clear(Rect { y: top, ..screen }, buffer);
        }
        let caret = self.draw_composer(composer.inner(margin), roomy, buffer).or(self.areas.caret);

        self.pace.drew(whole, now);
        self.pace.set_alarm(self.alarm());
        (Drawn { first_row: if whole { 0 } else { top }, caret }, std::mem::take(&mut self.tasks))
    }

    /// When the screen will change without any message: a dialog arms, or the time of work moves on.
    fn alarm(&self) -> Option<(Instant, Damage)> {
        if !self.session.dialogs.is_empty() {
            return self.arming.quiet_at().filter(|at| *at > self.now).map(|at| (at, Damage::Prompt));
        }
        let into_pulse = Duration::from_millis((self.busy_for()?.as_millis() % status::PULSE.as_millis()) as u64);
        // The panes count the seconds of running calls.
        let whole = self.pace.since_whole(self.now) + status::PULSE >= Duration::from_secs(1);
        Some((self.now + status::PULSE - into_pulse, if whole { Damage::All } else { Damage::Prompt }))
    }

    pub(super) fn busy_for(&self) -> Option<Duration> {
        let others = self.session.others.values().filter_map(|agent| agent.state.busy_since);
        self.session.lead.state.busy_since.or(others.min()).map(|since| self.now - since)
    }

    /// The queue, a toast and a dialog each take their rows from the panes, so that the end of the conversation
    /// stays in sight. Only what the user opens lies over them.
    fn draw_above(&mut self, mut room: Rect, roomy: bool, buffer: &mut Buffer) {
        let queue =
            self.queue_lines(room.width).into_iter().rev().take(if roomy { usize::from(room.height / 4) } else { 0 });
        for line in queue.chain(self.toast_lines(room.width).into_iter().rev()).take(room.height.into()) {
            room.height -= 1;
            buffer.set_line(1, room.height, &line, room.width - 1);
        }
        if self.dialog().is_some() {
            self.draw_layer(room, roomy, buffer);
            let height = self.areas.layer.map_or(0, |(_, area)| area.y);
            if height >= MIN_PANE_ROWS {
                self.draw_panes(Rect { height, ..room }, roomy, buffer);
            }
        } else {
            self.draw_panes(room, roomy, buffer);
            if let Some(layer) = self.modals.last() {
                if !layer.modal.is_previewing() {
                    buffer.set_style(room, Modifier::DIM);
                }
                self.draw_layer(room, roomy, buffer);
            }
        }
        if self.areas.standing.suggesting && roomy {
            let height = (self.composer.completion.rows().min(MAX_SUGGESTION_ROWS) as u16 + 2).min(room.height);
            let beside = self.areas.panes.first().filter(|(_, area)| area.width >= 60 && self.dialog().is_none());
            let area = Rect::new(0, room.height - height, beside.map_or(room.width, |(_, area)| area.width), height);
            look::clear(area, buffer);
            let inner = self.look.border(area, false, buffer);
            self.composer.completion.draw(inner, &mut self.look.canvas(buffer, true));
        }
    }

    fn draw_panes(&mut self, room: Rect, roomy: bool, buffer: &mut Buffer) {
        let panes = self.layout.arrange(room, |width| self.session.panes[Slot::Todos as usize].wanted_rows(width));
        let listener = self.listener();
        for &(slot, area) in &panes {
            let focused = listener == Origin::Pane(slot);
            let inner = if roomy { self.look.border(area, focused, buffer) } else { area };
            let greets = slot == Slot::Conversation
                && self.session.is_fresh
                && self.session.caught_up
                && self.session.watched.is_lead();
            let inner = if greets { self.draw_welcome(inner, buffer) } else { inner };
            let pane = &mut self.session.panes[slot as usize];
            if !inner.is_empty() {
                let mut canvas = self.look.canvas(buffer, focused);
                pane.draw(inner, &mut canvas);
                self.areas.caret = self.areas.caret.or(canvas.caret.filter(|_| focused));
            }
            if roomy && focused {
                self.look.hints_in_border(&pane.hints(), area, buffer);
            }
            // What a pane fetched during a replay would be stale with the next entry.
            let effects = if self.session.caught_up { pane.drawn() } else { Vec::new() };
            self.perform(Origin::Pane(slot), effects);
            if roomy {
                self.draw_titles(slot, panes.len() == 1, area, buffer);
            }
        }
        if let [(_, left), _, ..] = panes.as_slice() {
            self.areas.divider = Rect { x: left.right() - 1, width: 2, ..*left };
        }
        self.areas.panes = panes;
    }

    /// The pane's title, or as `tabs` those of all panes. Keys and then badges give way when room is short.
    fn draw_titles(&mut self, shown: Slot, tabs: bool, area: Rect, buffer: &mut Buffer) {
        let theme = &self.look.theme;
        let title = |slot: Slot, detail: u8| {
            let style = match () {
                _ if tabs && slot == shown => theme.badge,
                _ if self.layout.focus == Some(slot) => theme.title_focused,
                _ => theme.title,
            };
            let key = self.look.keys.labels(slot.focus_action()).min_by_key(String::len).filter(|_| detail > 1);
            let badge = Some(self.session.panes[slot as usize].badge()).filter(|badge| detail > 0 && !badge.is_empty());
            let beside = if style == theme.badge { style } else { theme.muted };
            let mut line = Line::from_iter(key.map(|key| Span::styled(format!(" {key}"), beside)));
            line.push_span(Span::styled(format!(" {} ", slot.title()), style));
            line.spans.extend(badge.map(|badge| Span::styled(badge + " ", beside)));
            (slot, line)
        };
        let all = |detail| {
            Slot::ALL.into_iter().filter(|slot| tabs || *slot == shown).map(|slot| title(slot, detail)).collect()
        };
        let fits = |titles: &Vec<(Slot, Line)>| {
            titles.iter().map(|(_, line)| line.width() + 1).sum::<usize>() < area.width.into()
        };
        let titles = [2, 1, 0].into_iter().map(all).find(fits).unwrap_or_else(|| vec![title(shown, 0)]);
        let mut x = area.x + 1;
        for (slot, line) in titles {
            let width = (line.width() as u16).min(area.right().saturating_sub(x + 1));
            let place = Rect::new(x, area.y, width, 1);
            look::clear(place, buffer);
            buffer.set_line(x, area.y, &line, width);
            self.areas.titles.push((slot, place));
            x += width + 1;
        }
    }

    fn draw_layer(&mut self, room: Rect, roomy: bool, buffer: &mut Buffer) {
        let (theme, keys) = (&self.look.theme, &self.look.keys);
        let waiting = match self.listener() {
            Origin::Layer(_) => None,
            _ if self.arming.awaits_choice(self.composer.is_empty()) => Some(Line::from(vec![
                Span::styled(keys.label(Action::Complete), theme.key),
                Span::styled(" to answer. Until then, keys go to your draft.", theme.muted),
            ])),
            _ => Some(self.look.not_yet()),
        };
        let shows_dialog = self.dialog().is_some();
        let (layer, anchor) = match (self.modals.last_mut(), self.session.dialogs.front_mut()) {
            (Some(layer), _) if layer.modal.is_previewing() => (layer, Anchor::Corner),
            (Some(layer), _) => (layer, Anchor::Middle),
            (None, Some(dialog)) if shows_dialog => (dialog, Anchor::Bottom),
            _ => return,
        };
        if roomy {
            let pending = match &self.answering {
                Some((id, answering)) if *id == layer.id => answering.pending(layer.modal.as_ref()),
                _ => Answering::default().pending(layer.modal.as_ref()),
            };
            let (area, caret) = self.look.modal(layer.modal.as_mut(), (room, anchor), waiting, pending, buffer);
            (self.areas.layer, self.areas.caret) = (Some((layer.id, area)), caret);
        } else {
            look::clear(room, buffer);
            let plea = Line::styled("Enlarge the window to answer.", theme.warning);
            for (line, row) in wrap(&plea, room.width.into(), Wrap::Words).iter().zip(room.rows()) {
                buffer.set_line(row.x, row.y, line, row.width);
            }
        }
    }
}
