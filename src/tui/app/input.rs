//! Who gets a key: a modal of the user's, else a dialog that is armed, else the focused pane, else the composer.
//! A key that its view has no action for may be one of those that work anywhere.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};

use super::{App, Damage, Origin, Task, place};
use crate::protocol::{AgentId, Notice, Request};
use crate::sys::text::counted;
use crate::tui::answering::Answering;
use crate::tui::effect::{Effect, Query};
use crate::tui::keymap::Action::{self, *};
use crate::tui::keymap::Keymap;
use crate::tui::layout::Slot;
use crate::tui::modals::pickers;
use crate::tui::terminal::{Incoming, MAX_PASTE_BYTES};
use crate::tui::view::{Gesture, Modal};

const ALWAYS: [Action; 4] = [Abort, Suspend, Redraw, ToggleMouse];
/// These work unless a modal of the user's is open.
const ON_SCREEN: [Action; 4] = [NextMode, Palette, PageUp, PageDown];
const LAYOUT: [Action; 10] =
    [FocusConversation, FocusTodos, FocusTools, FocusDiff, Enlarge, Hide, Narrow, Widen, Shorten, Lengthen];
/// These work unless any modal or dialog has the keyboard.
const AT_WORK: [Action; 4] = [Interrupt, Background, Search, Quit];

const DOUBLE_ESCAPE: Duration = Duration::from_millis(700);

impl App {
    pub(super) fn incoming(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Key(key) => self.key(key),
            // Several characters at once never answer a dialog, since they may be an unmarked paste.
            Incoming::Burst(text) if self.dialog().is_some() || self.is_typing() || self.modal_takes_single_keys() => {
                self.paste(text)
            }
            Incoming::Burst(text) => text.chars().for_each(|c| self.key(KeyCode::Char(c).into())),
            Incoming::Paste(text) => self.paste(text),
            Incoming::PasteTooLarge => {
                self.fail(format!(
                    "That paste is over {} MiB. Save it to a file, and mention that with @.",
                    MAX_PASTE_BYTES >> 20
                ));
            }
            Incoming::Mouse(mouse) => self.mouse_event(mouse),
            Incoming::Focus(focused) => {
                self.window_focused = focused;
                self.look_for_branch();
            }
            Incoming::Background(background) if !self.look.set_background(background) => {}
            Incoming::Background(_) | Incoming::Resized => self.pace.damage(Damage::All),
            Incoming::End(code) => self.tasks.push(Task::Quit(code)),
        }
    }

    /// Who has the keyboard.
    pub(super) fn listener(&self) -> Origin {
        let armed = self.dialog().filter(|dialog| self.arming.is_armed(dialog.id, self.composer.is_empty(), self.now));
        let layer = self.modals.last().or(armed).map(|layer| Origin::Layer(layer.id));
        layer.or(self.layout.focus.map(Origin::Pane)).unwrap_or(Origin::Composer)
    }

    fn is_typing(&self) -> bool {
        self.listener() == Origin::Composer && !self.composer.takes_commands()
    }

    fn modal_takes_single_keys(&self) -> bool {
        self.modals.last().is_some_and(|layer| layer.modal.takes_single_keys())
    }

    pub(super) fn touched(&mut self) {
        if self.now - std::mem::replace(&mut self.last_input, self.now) >= place::ABSENCE {
            self.look_for_branch();
        }
        self.pace.damage(if self.toast.take().is_some() { Damage::All } else { Damage::Prompt });
    }

    fn key(&mut self, key: KeyEvent) {
        self.touched();
        let repeatable = self.repeatable;
        let listener = self.listener();
        let own = match self.view(listener) {
            Some(view) => view.actions(),
            None => self.composer_actions(key),
        };
        let mut shared = ALWAYS.to_vec();
        if self.modals.is_empty() {
            shared.extend(ON_SCREEN.into_iter().chain(LAYOUT));
        }
        if !matches!(listener, Origin::Layer(_)) {
            // Where they would do nothing, these keys keep their readline meaning.
            let applies = |action: &Action| match action {
                Background => self.is_busy(),
                Quit => self.composer.is_empty() && listener == Origin::Composer,
                _ => true,
            };
            shared.extend(AT_WORK.into_iter().filter(applies));
        }

        let (own, shared) = (self.look.keys.find(key, &own), self.look.keys.find(key, &shared));
        if listener == Origin::Composer && self.dialog().is_some() {
            if own == Some(Complete) && !self.composer.completion.is_open() {
                self.arming.choose(self.now);
                return self.pace.damage(Damage::All);
            }
            self.arming.typed(self.now);
        }
        let gesture = own.map_or_else(|| self.look.keys.gesture(key, &[]), Gesture::Action);
        let now = self.now;
        match (shared.filter(|_| own.is_none()), listener) {
            (Some(action), _) => {
                self.drop_held_key();
                self.press(action);
            }
            (None, Origin::Layer(id)) => {
                self.answer(id, |answering, modal, keys| answering.key(modal, (key, gesture), keys, now));
            }
            (None, _) => self.give(listener, gesture),
        }
        if self.repeatable == repeatable {
            self.repeatable = None;
        }
    }

    /// A pane gets a paste only while it shows a text field.
    fn paste(&mut self, text: String) {
        self.touched();
        self.repeatable = None;
        let listener = self.listener();
        if let Origin::Layer(id) = listener {
            let now = self.now;
            return self.answer(id, |answering, modal, _| answering.paste(modal, text, now));
        }
        let takes_it = listener != Origin::Composer && self.areas.caret.is_some();
        if !takes_it {
            self.arming.typed(self.now);
            if listener != Origin::Composer {
                self.close(Origin::App);
                self.pace.damage(Damage::All);
            }
        }
        self.give(if takes_it { listener } else { Origin::Composer }, Gesture::Paste(text));
    }

    /// A held key answers only the layer that it was pressed at, and only while that has the keyboard.
    pub(super) fn tick(&mut self) {
        let now = self.now;
        let Some((id, answering)) = &self.answering else { return };
        if self.listener() != Origin::Layer(*id) {
            self.answering = None;
        } else if answering.deadline().is_some_and(|deadline| now >= deadline) {
            self.answer(*id, |answering, modal, _| answering.tick(modal, now));
        }
    }

    pub(super) fn drop_held_key(&mut self) {
        self.answering = None;
    }

    fn answer(&mut self, id: u64, step: impl FnOnce(&mut Answering, &mut dyn Modal, &Keymap) -> Vec<Effect>) {
        let mut layers = self.modals.iter_mut().chain(&mut self.session.dialogs);
        let Some(layer) = layers.find(|layer| layer.id == id) else { return };
        self.answering.take_if(|(last, _)| *last != id);
        let (_, answering) = self.answering.get_or_insert_with(|| (id, Answering::default()));
        let effects = step(answering, layer.modal.as_mut(), &self.look.keys);
        self.pace.damage(Damage::All);
        self.perform(Origin::Layer(id), effects);
    }

    pub(super) fn give(&mut self, to: Origin, gesture: Gesture) {
        let Some(view) = self.view(to) else { return self.compose(gesture) };
        let effects = view.handle(gesture);
        self.pace.damage(Damage::All);
        self.perform(to, effects);
    }

    /// Does what an action does outside any view.
    pub(super) fn press(&mut self, action: Action) {
        self.pace.damage(Damage::All);
        match action {
            Interrupt => self.escape(),
            Abort => self.abort(),
            Quit => self.leave(Task::Quit(0)),
            Suspend => self.tasks.push(Task::Suspend),
            Redraw => self.tasks.push(Task::Redraw),
            Background => self.send(Request::Background),
            NextMode => self.next_mode(),
            ToggleMouse => {
                self.mouse = !self.mouse;
                self.tasks.push(Task::Mouse(self.mouse));
            }
            Palette => self.tasks.push(Task::Fetch(Origin::App, Query::Commands)),
            Search => {
                let searches = |slot: &Slot| self.session.panes[*slot as usize].actions().contains(&Search);
                let slot = self.layout.focus.filter(searches).unwrap_or(Slot::Conversation);
                self.layout.set_focus(Some(slot));
                self.give(Origin::Pane(slot), Gesture::Action(Search));
            }
            PageUp | PageDown | Top | Bottom => self.give(Origin::Pane(self.layout.current()), Gesture::Action(action)),
            FocusConversation | FocusTodos | FocusTools | FocusDiff => {
                let slot = Slot::ALL.into_iter().find(|slot| slot.focus_action() == action);
                self.layout.set_focus(slot.filter(|_| self.layout.focus != slot));
            }
            Enlarge => self.layout.enlarged = !self.layout.enlarged,
            Hide => self.layout.hide(),
            Narrow => self.layout.nudge_divider(-4),
            Widen => self.layout.nudge_divider(4),
            Shorten | Lengthen if self.layout.current() == Slot::Conversation => self.tell("Focus a side pane first."),
            Shorten => self.layout.nudge_height(-2, &self.areas.panes),
            Lengthen => self.layout.nudge_height(2, &self.areas.panes),
            _ => self.compose(Gesture::Action(action)),
        }
    }

    pub(super) fn open_palette(&mut self) {
        let actions = [&[Search, History, Editor, PasteImage, ToggleMouse, NextMode][..], &LAYOUT].concat();
        let palette = pickers::palette(self.composer.completion.commands(), &actions, &self.look.keys);
        self.open(Box::new(palette));
    }

    /// Returns whether `action` was also the last key, and recent.
    fn is_repeated(&mut self, action: Action, within: Duration) -> bool {
        let repeated = self.repeatable.is_some_and(|(last, at)| last == action && self.now - at <= within);
        self.repeatable = (!repeated).then_some((action, self.now));
        repeated
    }

    fn escape(&mut self) {
        // In vim, Esc leaves insert mode. With nothing typed, it interrupts all the same.
        let stops = self.is_busy() && self.composer.is_empty();
        if self.layout.focus.is_some() {
            self.layout.set_focus(None);
        } else if !self.session.watched.is_lead() {
            self.watch(AgentId::lead());
        } else if !stops && self.composer.escape() {
        } else if self.is_busy() {
            self.interrupt();
        } else if self.layout.enlarged {
            self.layout.enlarged = false;
        } else if self.is_repeated(Interrupt, DOUBLE_ESCAPE) {
            self.run_command("/rewind");
        }
    }

    fn abort(&mut self) {
        // For as long as the toast says so.
        if self.is_repeated(Abort, Duration::MAX) {
            return self.tasks.push(Task::Quit(0));
        }
        if self.modals.pop().is_some() {
            // It may have been previewing one.
            self.show_theme(None);
        } else if self.is_busy() {
            self.interrupt();
        } else {
            self.clear_draft();
        }
        let press = format!("Press {} again to quit", self.look.keys.label(Abort));
        self.toast(match self.place.jobs.as_slice() {
            [] => Notice::info(format!("{press}.")),
            [job] => Notice::warning(format!("{press}, which stops the job that is running: {}", job.title)),
            jobs => Notice::warning(format!("{press}, which stops the {} jobs that are running.", jobs.len())),
        });
    }

    /// An idle lead may still have agents at work.
    fn interrupt(&mut self) {
        self.deferred.is_paused = true;
        let others = self.session.others.iter().filter(|(_, agent)| agent.state.is_busy()).map(|(id, _)| id.clone());
        let agents = if self.session.lead.state.is_busy() { vec![AgentId::lead()] } else { others.collect() };
        agents.into_iter().for_each(|agent| self.send(Request::Interrupt { agent }));
    }

    fn next_mode(&mut self) {
        if self.repeatable.is_none_or(|(last, _)| last != NextMode) {
            self.settle_on(self.session.lead.state.status.as_ref().map(|status| status.mode));
        }
        self.repeatable = Some((NextMode, self.now));
        let (modes, Some(status)) = (&self.session.about.modes, &mut self.session.lead.state.status) else { return };
        let next = modes.iter().skip_while(|mode| **mode != status.mode).nth(1).or(modes.first());
        if let Some(&mode) = next {
            // Noted at once, so that a second press goes on from here.
            std::sync::Arc::make_mut(status).mode = mode;
            self.send(Request::SetMode(mode));
        }
    }

    pub(super) fn copied(&mut self, lines: usize, confirmed: bool) {
        let what = counted(lines.max(1), "line");
        if confirmed {
            return self.tell(format!("Copied {what}."));
        }
        if std::mem::replace(&mut self.has_explained_copying, true) {
            return self.tell(format!("Sent {what} to the terminal's clipboard."));
        }
        self.toast(Notice::warning(format!(
            "Sent {what} to the terminal, which cannot confirm a copy. If nothing arrived, {} lets you select with \
             the mouse, and /export saves to a file.",
            self.look.keys.label(ToggleMouse)
        )));
    }
}
