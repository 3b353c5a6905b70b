//! The frame: panes, then the queue, the composer and the status line, with whatever floats above the panes.
//!
//! The buffer still holds the last frame. If only the draft has changed, and not its height, nothing above it is
//! touched.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::{Line, Span};

use super::{App, Damage, Origin, Task};
use crate::protocol::{Tone, When};
use crate::sys::text::{one_line, sanitize};
use crate::tui::composer::Composer;
use crate::tui::keymap::Action;
use crate::tui::layout::Slot;
use crate::tui::look::{self, Anchor};
use crate::tui::status;
use crate::tui::terminal::Drawn;
use crate::tui::text::{Wrap, clip_line, wrap};

const MAX_DRAFT_ROWS: u16 = 12;
const MAX_QUEUE_ROWS: usize = 3;
const MAX_SUGGESTION_ROWS: usize = 8;
const MAX_TOAST_ROWS: usize = 4;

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
    /// What, beside the composer's area, must be the same for the rest of the last frame to stand.
    overlays: (bool, Option<Origin>, bool),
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
        let overlays = (
            suggesting,
            Some(self.listener()),
            self.dialog().is_some() && self.arming.awaits_choice(self.composer.is_empty()),
        );
        let whole = damage != Damage::Prompt
            || suggesting
            || (overlays, composer) != (self.areas.overlays, self.areas.composer);
        if whole {
            buffer.reset();
            self.areas = Areas { screen, composer, overlays, ..Areas::default() };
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

    fn busy_for(&self) -> Option<Duration> {
        let others = self.session.others.values().filter_map(|agent| agent.busy_since);
        self.session.lead.busy_since.or(others.min()).map(|since| self.now - since)
    }

    fn draw_above(&mut self, mut room: Rect, roomy: bool, buffer: &mut Buffer) {
        if roomy {
            for line in self.queue_lines(room.width).iter().rev().take(usize::from(room.height / 4)) {
                room.height -= 1;
                buffer.set_line(0, room.height, line, room.width);
            }
        }
        self.draw_panes(room, roomy, buffer);
        let toast = self.toast_lines(room.width);
        let toast_rows = (toast.len() as u16).min(room.height);
        let above_toast = Rect { height: room.height - toast_rows, ..room };
        self.draw_layer(above_toast, roomy, buffer);

        if self.areas.overlays.0 && roomy {
            let height = (self.composer.completion.rows().min(MAX_SUGGESTION_ROWS) as u16 + 2).min(above_toast.height);
            let area = Rect::new(0, above_toast.height - height, room.width.min(96), height);
            look::clear(area, buffer);
            let inner = self.look.border(area, false, buffer);
            self.composer.completion.draw(inner, &mut self.look.canvas(buffer, true));
        }
        look::clear(Rect { y: above_toast.height, height: toast_rows, ..room }, buffer);
        for (line, y) in toast.iter().zip(above_toast.height..room.height) {
            buffer.set_line(1, y, line, room.width - 1);
        }
    }

    fn draw_panes(&mut self, room: Rect, roomy: bool, buffer: &mut Buffer) {
        let panes = self.layout.arrange(room, |width| self.session.panes[Slot::Todos as usize].wanted_rows(width));
        let listener = self.listener();
        for &(slot, area) in &panes {
            let focused = listener == Origin::Pane(slot);
            let pane = &mut self.session.panes[slot as usize];
            let inner = if roomy { self.look.border(area, focused, buffer) } else { area };
            if !inner.is_empty() {
                let mut canvas = self.look.canvas(buffer, focused);
                pane.draw(inner, &mut canvas);
                self.areas.caret = self.areas.caret.or(canvas.caret.filter(|_| focused));
            }
            if roomy && focused {
                self.look.hints_in_border(&pane.hints(), area, buffer);
            }
            let effects = pane.drawn();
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
            let mut line = Line::from_iter(key.map(|key| Span::styled(format!(" {key}"), theme.muted)));
            line.push_span(if tabs && slot == shown && detail > 1 { " " } else { "" });
            line.push_span(Span::styled(format!(" {} ", slot.title()), style));
            line.push_span(if tabs && slot == shown && badge.is_some() { " " } else { "" });
            line.spans.extend(badge.map(|badge| Span::styled(badge + " ", theme.muted)));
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
            (Some(modal), _) => (modal, Anchor::Middle),
            (None, Some(dialog)) if shows_dialog => (dialog, Anchor::Bottom),
            _ => return,
        };
        if roomy {
            let (area, caret) = self.look.modal(layer.modal.as_mut(), (room, anchor), waiting, buffer);
            (self.areas.layer, self.areas.caret) = (Some((layer.id, area)), caret);
        } else {
            look::clear(room, buffer);
            let plea = Line::styled("Enlarge the window to answer.", theme.warning);
            for (line, row) in wrap(&plea, room.width.into(), Wrap::Words).iter().zip(room.rows()) {
                buffer.set_line(row.x, row.y, line, row.width);
            }
        }
    }

    fn queue_lines(&self, width: u16) -> Vec<Line<'static>> {
        let (queue, theme) = (&self.session.lead.queue, &self.look.theme);
        let earlier = queue.len().saturating_sub(MAX_QUEUE_ROWS);
        let more = (earlier > 0).then(|| Line::styled(format!("  and {earlier} before these"), theme.muted));
        let lines = queue.iter().skip(earlier).map(|waiting| {
            let when = if waiting.when == When::Steer { "  Next step  " } else { "  Queued     " };
            let line = Line::from(vec![Span::styled(when, theme.muted), Span::raw(one_line(&waiting.input.text, 400))]);
            clip_line(&line, width.saturating_sub(2).into())
        });
        more.into_iter().chain(lines).collect()
    }

    fn toast_lines(&self, width: u16) -> Vec<Line<'static>> {
        let Some(toast) = &self.toast else { return Vec::new() };
        let (theme, sign) =
            (&self.look.theme, if matches!(toast.tone, Tone::Warning | Tone::Error) { "! " } else { "" });
        let line = Line::styled(format!("{sign}{}", sanitize(&toast.text)), theme.tone(toast.tone));
        wrap(&line, width.saturating_sub(2).max(1).into(), Wrap::Words).into_iter().take(MAX_TOAST_ROWS).collect()
    }

    /// Returns the caret, if the draft has the keyboard.
    fn draw_composer(&mut self, inner: Rect, roomy: bool, buffer: &mut Buffer) -> Option<Position> {
        let (area, focused, theme) = (self.areas.composer, self.listener() == Origin::Composer, &self.look.theme);
        let lead = &self.session.lead;
        if roomy {
            self.look.border(area, focused, buffer);
            let helpers = self.session.others.values().filter(|agent| agent.is_busy()).count();
            let activity = match self.session.dialogs.len() {
                0 => status::activity(&lead.activity, self.busy_for().unwrap_or_default(), helpers, theme),
                _ if self.dialog().is_none() => Line::styled(
                    format!("A question is waiting: {} leads back to it", self.look.keys.label(Action::Cancel)),
                    theme.warning,
                ),
                1 => Line::styled("Waiting for your answer", theme.muted),
                count => Line::styled(format!("Waiting for {count} answers"), theme.muted),
            };
            look::label(&activity, area, area.y, buffer);
            if focused {
                self.look.hints_in_border(&self.composer_hints(), area, buffer);
            }
            let mouse_off = (self.look.config.settings.ui.mouse && !self.mouse).then_some("mouse off");
            let watching = Some(&self.session.watched)
                .filter(|id| !id.is_lead())
                .map(|id| format!("watching {}", one_line(id.as_str(), 40)));
            let labels = [
                watching.as_deref(),
                self.session.about.is_demo.then_some("scripted tour"),
                self.composer.vim_mode(),
                mouse_off,
            ];
            let labels: Vec<_> = labels.into_iter().flatten().collect();
            let line = status::line(lead.status.as_ref(), &labels, (area.width - 2).into(), theme);
            buffer.set_line(1, area.bottom(), &line, area.width - 2);
        }
        let placeholder = match () {
            _ if !focused || self.dialog().is_some() => "",
            _ if lead.is_busy() => "Type to steer the agent",
            _ => "Describe a task; @ for files, / for commands, ! for the shell",
        };
        self.areas.draft = Composer::text_area(inner);
        let mut canvas = self.look.canvas(buffer, focused);
        if !inner.is_empty() {
            self.composer.draw(inner, &mut canvas, placeholder);
        }
        canvas.caret
    }

    fn composer_hints(&self) -> Vec<(Action, &'static str)> {
        use Action::*;
        let (lead, empty) = (&self.session.lead, self.composer.is_empty());
        let mut hints = match (lead.is_busy(), empty) {
            _ if self.composer.completion.is_open() => vec![(Complete, "complete"), (Interrupt, "close")],
            _ if !self.session.watched.is_lead() => vec![(Interrupt, "back to the lead")],
            _ if self.dialog().is_some() => vec![(Interrupt, "interrupt")],
            (true, true) => vec![(Interrupt, "interrupt")],
            (true, false) => vec![(Submit, "steer"), (Complete, "queue"), (Interrupt, "interrupt")],
            (false, true) if !lead.queue.is_empty() => vec![(Submit, "go on with the queue")],
            (false, true) => vec![(Palette, "commands"), (NextMode, "mode"), (History, "history"), (Search, "search")],
            (false, false) => vec![(Submit, "send"), (Newline, "new line"), (Editor, "editor")],
        };
        hints.extend((empty && !lead.queue.is_empty()).then_some((Previous, "edit queued")));
        hints.extend(self.composer.has_chip().then_some((ExpandPaste, "expand paste")));
        hints.extend(self.layout.enlarged.then_some((Enlarge, "shrink")));
        hints
    }
}
