//! Routes a key to the top modal, else a dialog that accepts keys, else the focused pane, else the composer. A key that
//! the view does not bind falls through to the global actions.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};

use super::{App, Damage, Origin, Task, workspace_status};
use crate::protocol::{AgentId, Notice, Request};
use crate::sys::text::counted;
use crate::tui::effect::{Effect, Query};
use crate::tui::key_debouncer::KeyDebouncer;
use crate::tui::keymap::Action::{self, *};
use crate::tui::keymap::Keymap;
use crate::tui::layout::PaneId;
use crate::tui::modals::pickers;
use crate::tui::terminal::{MAX_PASTE_BYTES, TerminalEvent};
use crate::tui::view::{InputEvent, Modal};

const ALWAYS: [Action; 4] = [Abort, Suspend, Redraw, ToggleMouse];
/// These work unless a modal that the user opened is showing.
const OUTSIDE_MODALS: [Action; 4] = [NextMode, Palette, PageUp, PageDown];
const LAYOUT: [Action; 10] =
    [FocusConversation, FocusTodos, FocusTools, FocusDiff, Enlarge, Hide, Narrow, Widen, Shorten, Lengthen];
/// These work unless any modal or dialog has the keyboard.
const OUTSIDE_DIALOGS: [Action; 4] = [Interrupt, Background, Search, Quit];

const DOUBLE_ESCAPE_INTERVAL: Duration = Duration::from_millis(700);

impl App {
    pub(super) fn incoming(&mut self, incoming: TerminalEvent) {
        match incoming {
            TerminalEvent::Key(key) => self.key(key),
            // Several characters at once never answer a dialog, since they may be an unmarked paste.
            TerminalEvent::Burst(text)
                if self.dialog().is_some() || self.is_typing() || self.modal_takes_single_keys() =>
            {
                self.paste(text)
            }
            TerminalEvent::Burst(text) => text.chars().for_each(|c| self.key(KeyCode::Char(c).into())),
            TerminalEvent::Paste(text) => self.paste(text),
            TerminalEvent::PasteTooLarge => {
                self.show_error(format!(
                    "That paste is over {} MiB. Save it to a file, and mention that with @.",
                    MAX_PASTE_BYTES >> 20
                ));
            }
            TerminalEvent::Mouse(mouse) => self.mouse_event(mouse),
            TerminalEvent::Focus(focused) => {
                self.window_focused = focused;
                self.refresh_branch();
            }
            TerminalEvent::Background(background) if !self.ui.set_background(background) => {}
            TerminalEvent::Background(_) | TerminalEvent::Resized => self.frames.damage(Damage::All),
            TerminalEvent::Exit(code) => self.tasks.push(Task::Quit(code)),
        }
    }

    /// The view that receives keys.
    pub(super) fn keyboard_focus(&self) -> Origin {
        let ready =
            self.dialog().filter(|dialog| self.focus_guard.accepts_keys(dialog.id, self.composer.is_empty(), self.now));
        let layer = self.modals.last().or(ready).map(|layer| Origin::Layer(layer.id));
        layer.or(self.layout.focus.map(Origin::Pane)).unwrap_or(Origin::Composer)
    }

    fn is_typing(&self) -> bool {
        self.keyboard_focus() == Origin::Composer && !self.composer.is_vim_command_mode()
    }

    fn modal_takes_single_keys(&self) -> bool {
        self.modals.last().is_some_and(|layer| layer.modal.takes_single_keys())
    }

    pub(super) fn note_user_input(&mut self) {
        if self.now - std::mem::replace(&mut self.last_input, self.now) >= workspace_status::BRANCH_STALE_TIMEOUT {
            self.refresh_branch();
        }
        self.frames.damage(if self.toast.take().is_some() { Damage::All } else { Damage::Prompt });
    }

    fn key(&mut self, key: KeyEvent) {
        self.note_user_input();
        let repeatable = self.repeatable;
        let keyboard_focus = self.keyboard_focus();
        if self.modals.last().is_some_and(|layer| layer.modal.takes_all_keys()) {
            return self.dispatch(keyboard_focus, InputEvent::Key(key));
        }
        let own = match self.view(keyboard_focus) {
            Some(view) => view.actions(),
            None => self.composer_actions(key),
        };
        let mut shared = ALWAYS.to_vec();
        if self.modals.is_empty() {
            shared.extend(OUTSIDE_MODALS.into_iter().chain(LAYOUT));
        }
        if !matches!(keyboard_focus, Origin::Layer(_)) {
            // Where they would do nothing, these keys keep their readline meaning.
            let applies = |action: &Action| match action {
                Background => self.is_busy(),
                Quit => self.composer.is_empty() && keyboard_focus == Origin::Composer,
                _ => true,
            };
            shared.extend(OUTSIDE_DIALOGS.into_iter().filter(applies));
        }

        let own = self.ui.keys.find(key, &own);
        let shared = self.ui.keys.find(key, &shared);
        if keyboard_focus == Origin::Composer && self.dialog().is_some() {
            if own == Some(Complete) && !self.composer.completion.is_open() {
                self.focus_guard.choose(self.now);
                return self.frames.damage(Damage::All);
            }
            self.focus_guard.typed(self.now);
        }
        let input = own.map_or_else(|| self.ui.keys.resolve(key, &[]), InputEvent::Action);
        let now = self.now;
        match (shared.filter(|_| own.is_none()), keyboard_focus) {
            (Some(action), _) => {
                self.cancel_pending_key();
                self.run_action(action);
            }
            (None, Origin::Layer(id)) => {
                self.answer(id, |debouncer, modal, keys| debouncer.key(modal, (key, input), keys, now));
            }
            (None, _) => self.dispatch(keyboard_focus, input),
        }
        if self.repeatable == repeatable {
            self.repeatable = None;
        }
    }

    /// A pane gets a paste only while it shows a text field.
    fn paste(&mut self, text: String) {
        self.note_user_input();
        self.repeatable = None;
        let keyboard_focus = self.keyboard_focus();
        if let Origin::Layer(id) = keyboard_focus {
            let now = self.now;
            return self.answer(id, |debouncer, modal, _| debouncer.paste(modal, text, now));
        }
        let takes_it = keyboard_focus != Origin::Composer && self.areas.caret.is_some();
        if !takes_it {
            self.focus_guard.typed(self.now);
            if keyboard_focus != Origin::Composer {
                self.close(Origin::App);
                self.frames.damage(Damage::All);
            }
        }
        self.dispatch(if takes_it { keyboard_focus } else { Origin::Composer }, InputEvent::Paste(text));
    }

    /// Fires a delayed answer, but only if the layer that it was pressed in still has focus.
    pub(super) fn tick(&mut self) {
        let now = self.now;
        self.frames.tick(now);
        let Some((id, debouncer)) = &self.debouncer else { return };
        if self.keyboard_focus() != Origin::Layer(*id) {
            self.debouncer = None;
        } else if debouncer.deadline().is_some_and(|deadline| now >= deadline) {
            self.answer(*id, |debouncer, modal, _| debouncer.tick(modal, now));
        }
    }

    pub(super) fn cancel_pending_key(&mut self) {
        self.debouncer = None;
    }

    fn answer(&mut self, id: u64, step: impl FnOnce(&mut KeyDebouncer, &mut dyn Modal, &Keymap) -> Vec<Effect>) {
        let mut layers = self.modals.iter_mut().chain(&mut self.session.dialogs);
        let Some(layer) = layers.find(|layer| layer.id == id) else { return };
        self.debouncer.take_if(|(last, _)| *last != id);
        let (_, debouncer) = self.debouncer.get_or_insert_with(|| (id, KeyDebouncer::default()));
        let effects = step(debouncer, layer.modal.as_mut(), &self.ui.keys);
        self.frames.damage(Damage::All);
        self.perform(Origin::Layer(id), effects);
    }

    pub(super) fn dispatch(&mut self, to: Origin, input: InputEvent) {
        let Some(view) = self.view(to) else { return self.compose(input) };
        let effects = view.handle(input);
        self.frames.damage(Damage::All);
        self.perform(to, effects);
    }

    /// Runs a global action.
    pub(super) fn run_action(&mut self, action: Action) {
        self.frames.damage(Damage::All);
        match action {
            Interrupt => self.escape(),
            Abort => self.abort(),
            Quit => self.confirm_stopping_jobs(Task::Quit(0)),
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
                let searches = |pane_id: &PaneId| self.session.panes[*pane_id as usize].actions().contains(&Search);
                let pane_id = self.layout.focus.filter(searches).unwrap_or(PaneId::Conversation);
                self.layout.set_focus(Some(pane_id));
                self.dispatch(Origin::Pane(pane_id), InputEvent::Action(Search));
            }
            PageUp | PageDown | Top | Bottom => {
                self.dispatch(Origin::Pane(self.layout.current()), InputEvent::Action(action))
            }
            FocusConversation | FocusTodos | FocusTools | FocusDiff => {
                let pane_id = PaneId::ALL.into_iter().find(|pane_id| pane_id.focus_action() == action);
                self.layout.set_focus(pane_id.filter(|_| self.layout.focus != pane_id));
            }
            Enlarge => self.layout.enlarged = !self.layout.enlarged,
            Hide => self.layout.hide(),
            Narrow => self.layout.nudge_divider(-4),
            Widen => self.layout.nudge_divider(4),
            Shorten | Lengthen if self.layout.current() == PaneId::Conversation => {
                self.show_info("Focus a side pane first.")
            }
            Shorten => self.layout.nudge_height(-2, &self.areas.panes),
            Lengthen => self.layout.nudge_height(2, &self.areas.panes),
            _ => self.compose(InputEvent::Action(action)),
        }
    }

    pub(super) fn open_palette(&mut self) {
        let actions = [&[Search, History, Editor, PasteImage, ToggleMouse, NextMode][..], &LAYOUT].concat();
        let palette = pickers::palette(self.composer.completion.commands(), &actions, &self.ui.keys);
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
        } else if self.is_repeated(Interrupt, DOUBLE_ESCAPE_INTERVAL) {
            self.run_command("/rewind");
        }
    }

    fn abort(&mut self) {
        // No time limit: a second press quits for as long as the toast is shown.
        if self.is_repeated(Abort, Duration::MAX) {
            return self.tasks.push(Task::Quit(0));
        }
        if self.modals.pop().is_some() {
            // The modal may have been previewing a theme.
            self.show_theme(None);
        } else if self.is_busy() {
            self.interrupt();
        } else {
            self.clear_draft();
        }
        let hint = format!("Press {} again to quit", self.ui.keys.label(Abort));
        self.toast(match self.workspace.jobs.as_slice() {
            [] => Notice::info(format!("{hint}.")),
            [job] => Notice::warning(format!("{hint}, which stops the job that is running: {}", job.title)),
            jobs => Notice::warning(format!("{hint}, which stops the {} jobs that are running.", jobs.len())),
        });
    }

    /// Interrupts the lead or, if it is idle, the agents that are still running.
    fn interrupt(&mut self) {
        self.deferred.is_paused = true;
        let others = self.session.others.iter().filter(|(_, agent)| agent.state.is_busy()).map(|(id, _)| id.clone());
        let agents = if self.session.lead.state.is_busy() { vec![AgentId::lead()] } else { others.collect() };
        agents.into_iter().for_each(|agent| self.send(Request::Interrupt { agent }));
    }

    fn next_mode(&mut self) {
        if self.repeatable.is_none_or(|(last, _)| last != NextMode) {
            self.remember_mode(self.session.lead.state.status.as_ref().map(|status| status.mode));
        }
        self.repeatable = Some((NextMode, self.now));
        let (modes, Some(status)) = (&self.session.info.modes, &mut self.session.lead.state.status) else { return };
        let next = modes.iter().skip_while(|mode| **mode != status.mode).nth(1).or(modes.first());
        if let Some(&mode) = next {
            // Updated locally, so that a second press continues from this mode.
            std::sync::Arc::make_mut(status).mode = mode;
            self.send(Request::SetMode(mode));
        }
    }

    pub(super) fn copied(&mut self, lines: usize, confirmed: bool) {
        let what = counted(lines.max(1), "line");
        if confirmed {
            return self.show_info(format!("Copied {what}."));
        }
        if std::mem::replace(&mut self.has_explained_copying, true) {
            return self.show_info(format!("Sent {what} to the terminal's clipboard."));
        }
        self.toast(Notice::warning(format!(
            "Sent {what} to the terminal, which cannot confirm a copy. If nothing arrived, {} lets you select with \
             the mouse, and /export saves to a file.",
            self.ui.keys.label(ToggleMouse)
        )));
    }
}
