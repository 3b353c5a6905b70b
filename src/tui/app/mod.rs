//! The state of the interface. [`App::update`] takes a message and returns tasks; it does no I/O and reads no clock.
//!
//! - `input` decides who gets a key, a paste or the mouse, and `arming` when a dialog may have one.
//! - `events` follows the session, `prompt` sends the draft, `slash` is the table of commands, and
//!   `deferred` holds those that wait for a turn's end.
//! - `pace` says when a frame is due, and `draw`, `footer`, `place` and `welcome` make it.

mod arming;
mod deferred;
mod draw;
mod events;
mod footer;
mod input;
mod mouse;
mod pace;
mod place;
mod prompt;
mod slash;
#[cfg(test)]
mod tests;
mod welcome;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

pub use arming::Arming;
use deferred::Deferred;
use draw::Areas;
use pace::{Damage, Pace};
use place::Place;
pub use slash::offer_fork;

use super::answering::Answering;
use super::composer::Composer;
use super::effect::{Effect, Fetched, Query};
use super::export::Transcript;
use super::keymap::Action;
use super::layout::{Layout, Slot};
use super::look::Look;
use super::panes::{Conversation, DiffPane, OldTasks, Todos, Tools};
use super::review::Questions;
use super::terminal::Incoming;
use super::view::{Modal, Pane, View};
use crate::protocol::{AgentId, Ask, Event, Mode, Notice, Request, Seq, SessionId, SessionInfo, SessionSummary};
use crate::view::AgentView;

pub struct App {
    pub look: Look,
    pub pace: Pace,
    session: Session,
    layout: Layout,
    composer: Composer,
    deferred: Deferred,
    place: Place,
    /// The mode that approving a plan returns to: the last that the user worked in or chose, not one stepped through.
    mode_before_plan: Option<Mode>,
    /// Opened by the user. The last has the keyboard.
    modals: Vec<Layer>,
    arming: Arming,
    /// The layer that had the last key, and what is held back of its keys.
    answering: Option<(u64, Answering)>,
    toast: Option<Notice>,
    areas: Areas,
    /// Who has the mouse until its button comes up.
    dragging: Option<mouse::Target>,
    mouse: bool,
    window_focused: bool,
    /// The user has been told what to do if a copy does not arrive.
    has_explained_copying: bool,
    /// The time of the message in hand.
    now: Instant,
    last_input: Instant,
    /// The last key, if it does more when it is pressed again at once.
    repeatable: Option<(Action, Instant)>,
    layers_opened: u64,
    tasks: Vec<Task>,
}

/// All that is replaced when another session opens.
struct Session {
    about: Arc<SessionInfo>,
    lead: AgentView,
    others: BTreeMap<AgentId, AgentView>,
    transcript: Transcript,
    /// The agent whose events fill the panes.
    watched: AgentId,
    /// By [`Slot`].
    panes: [Box<dyn Pane>; 4],
    old_tasks: OldTasks,
    questions: Questions,
    /// Raised by the agents. The first shows, unless the user is in a pane or a modal.
    dialogs: VecDeque<Layer>,
    caught_up: bool,
    /// Queued input that goes back to the draft once it is withdrawn.
    recalled: Vec<Seq>,
    /// Nothing has been asked or run in it yet.
    is_fresh: bool,
    /// For the first screen.
    recent: Vec<SessionSummary>,
}

struct Layer {
    id: u64,
    modal: Box<dyn Modal>,
    ask: Option<Arc<Ask>>,
}

pub enum Message {
    Terminal(Incoming),
    Event(Event),
    Fetched(Origin, Fetched),
    Toast(Notice),
    /// A copy is over, and a helper has or has not `confirmed` it.
    Copied {
        lines: usize,
        confirmed: bool,
    },
    Opened(Arc<SessionInfo>),
    /// The session could not be opened, since it is open elsewhere.
    InUse(SessionId),
    /// A prompt from the command line.
    Prompt(String),
    /// A worker has something new to draw.
    Repaint,
    /// [`App::deadline`] has come, and no key is waiting.
    Tick,
}

/// The view that an effect came from, and that its result goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    App,
    Composer,
    Pane(Slot),
    Layer(u64),
}

/// What the loop does for the app, in the world outside.
#[derive(Debug)]
pub enum Task {
    Send(Request),
    Fetch(Origin, Query),
    Edit {
        origin: Origin,
        text: String,
        name: String,
    },
    Copy(String),
    Export {
        path: PathBuf,
        text: String,
    },
    Remember(String),
    SaveSetting(&'static str, toml::Value),
    /// Sends a request that leads to another session, or opens this one anew.
    Switch(Request),
    /// On this port, or with 0 on any.
    Dashboard(u16),
    /// Delivers the session's events again, from its start.
    Replay,
    Mouse(bool),
    Notify(String),
    Redraw,
    Suspend,
    Quit(u8),
}

impl App {
    pub fn new(look: Look, opened: Arc<SessionInfo>, now: Instant) -> Self {
        let settings = &look.config.settings;
        Self {
            pace: Pace::new(now),
            session: Session::new(opened, OldTasks::default()),
            layout: Layout::default(),
            composer: Composer::new(look.config.paths.clone(), slash::suggestions(), settings.ui.vim),
            deferred: Deferred::default(),
            place: Place::default(),
            mode_before_plan: None,
            modals: Vec::new(),
            arming: Arming::default(),
            answering: None,
            toast: None,
            areas: Areas::default(),
            dragging: None,
            mouse: settings.ui.mouse,
            window_focused: true,
            has_explained_copying: false,
            now,
            last_input: now,
            repeatable: None,
            layers_opened: 0,
            tasks: vec![Task::Fetch(Origin::Composer, Query::History)],
            look,
        }
    }

    pub fn update(&mut self, message: Message, now: Instant) -> Vec<Task> {
        self.now = now;
        match message {
            Message::Terminal(incoming) => self.incoming(incoming),
            Message::Event(event) => self.event(event),
            Message::Fetched(_, Fetched::Branch(branch)) => self.found_branch(branch),
            Message::Fetched(origin, fetched) => self.fetched(origin, fetched),
            Message::Toast(notice) => self.toast(notice),
            Message::Copied { lines, confirmed } => self.copied(lines, confirmed),
            Message::Opened(opened) => {
                (self.session, self.modals) = (Session::new(opened, OldTasks::default()), Vec::new());
                self.place = Place::default();
                self.layout.set_focus(None);
                self.pace.damage(Damage::All);
            }
            Message::InUse(id) => self.open(Box::new(slash::offer_fork(vec![Effect::Run(format!("/fork {id}"))]))),
            Message::Prompt(text) => self.first_prompt(&text),
            Message::Tick => self.tick(),
            Message::Repaint => self.pace.damage(Damage::Stream),
        }
        std::mem::take(&mut self.tasks)
    }

    /// When there is something to do without any other message.
    pub fn deadline(&self) -> Option<Instant> {
        let answer = self.answering.as_ref().and_then(|(_, answering)| answering.deadline());
        answer.into_iter().chain(self.pace.deadline()).min()
    }

    fn perform(&mut self, origin: Origin, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Send(request) => self.send(request),
                Effect::Fetch(query) => self.tasks.push(Task::Fetch(origin, query)),
                Effect::Edit { text, name } => self.tasks.push(Task::Edit { origin, text, name }),
                Effect::Copy(text) => self.tasks.push(Task::Copy(text)),
                Effect::Toast(notice) => self.toast(notice),
                Effect::Open(modal) => self.open(modal),
                Effect::Close => self.close(origin),
                Effect::Draft(text) => self.draft(origin, text),
                Effect::Run(line) => self.run_command(&line),
                Effect::Press(action) => self.press(action),
                Effect::Start(task) => self.tasks.push(task),
                Effect::PreviewTheme(name) => _ = self.show_theme(name.as_deref()),
            }
        }
    }

    fn fetched(&mut self, origin: Origin, fetched: Fetched) {
        self.pace.damage(Damage::All);
        if matches!(fetched, Fetched::Restore(Ok(_))) {
            self.each_pane(|_, pane| pane.files_restored());
        }
        let effects = match origin {
            Origin::App => return self.offer_choice(fetched),
            Origin::Composer => self.composer.receive(fetched),
            _ => match (self.view(origin), fetched) {
                (Some(view), fetched) => view.receive(fetched),
                // The view was closed meanwhile, but a failure must still be heard of.
                (None, Fetched::Restore(Err(error)) | Fetched::RowAction(Err(error))) => {
                    return self.fail(format!("{error:#}"));
                }
                (None, _) => return,
            },
        };
        self.perform(origin, effects);
    }

    fn view(&mut self, origin: Origin) -> Option<&mut dyn View> {
        match origin {
            Origin::App | Origin::Composer => None,
            Origin::Pane(slot) => Some(self.session.panes[slot as usize].as_mut()),
            Origin::Layer(id) => {
                let layer = self.modals.iter_mut().chain(&mut self.session.dialogs).find(|layer| layer.id == id)?;
                Some(layer.modal.as_mut())
            }
        }
    }

    fn each_pane(&mut self, mut visit: impl FnMut(Slot, &mut dyn Pane) -> Vec<Effect>) {
        for slot in Slot::ALL {
            let effects = visit(slot, self.session.panes[slot as usize].as_mut());
            self.perform(Origin::Pane(slot), effects);
        }
    }

    fn open(&mut self, modal: Box<dyn Modal>) {
        self.add_layer(modal, None, |app, layer| app.modals.push(layer));
    }

    fn add_layer(&mut self, mut modal: Box<dyn Modal>, ask: Option<Arc<Ask>>, place: impl FnOnce(&mut Self, Layer)) {
        self.layers_opened += 1;
        let (id, effects) = (self.layers_opened, modal.start());
        place(self, Layer { id, modal, ask });
        self.pace.damage(Damage::All);
        self.perform(Origin::Layer(id), effects);
    }

    fn close(&mut self, origin: Origin) {
        if let Origin::Layer(id) = origin {
            self.modals.retain(|layer| layer.id != id);
            self.session.dialogs.retain(|layer| layer.id != id);
        } else {
            self.layout.set_focus(None);
        }
    }

    /// The dialog that is on screen, or will be with the next frame.
    fn dialog(&self) -> Option<&Layer> {
        self.session.dialogs.front().filter(|_| self.modals.is_empty() && self.layout.focus.is_none())
    }

    fn send(&mut self, request: Request) {
        self.tasks.push(Task::Send(request));
    }

    fn toast(&mut self, notice: Notice) {
        self.toast = Some(notice);
        self.pace.damage(Damage::All);
    }

    fn tell(&mut self, text: impl Into<String>) {
        self.toast(Notice::info(text));
    }

    fn fail(&mut self, text: impl Into<String>) {
        self.toast(Notice::error(text));
    }

    /// Returns whether it could be loaded.
    fn show_theme(&mut self, name: Option<&str>) -> bool {
        self.pace.damage(Damage::All);
        self.look.show_theme(name).map_err(|error| self.fail(format!("{error:#}"))).is_ok()
    }
}

impl Session {
    fn new(about: Arc<SessionInfo>, old_tasks: OldTasks) -> Self {
        Self {
            lead: AgentView::default(),
            others: BTreeMap::new(),
            transcript: Transcript::default(),
            watched: AgentId::lead(),
            panes: [
                Box::new(Conversation::new(about.tools.clone())),
                Box::new(Todos::new(old_tasks.clone())),
                Box::new(Tools::new(about.tools.clone())),
                Box::new(DiffPane::default()),
            ],
            old_tasks,
            questions: Questions::default(),
            dialogs: VecDeque::new(),
            caught_up: false,
            recalled: Vec::new(),
            is_fresh: true,
            recent: Vec::new(),
            about,
        }
    }
}
